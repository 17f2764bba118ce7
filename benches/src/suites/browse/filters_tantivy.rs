//! Tantivy with the same values, indexed and as fast fields: one segment, and no keys fetched.

use std::fs;
use std::ops::{Bound, RangeInclusive};

use anyhow::Result;
use inlay_tests::Value;
use tantivy::aggregation::AggregationCollector;
use tantivy::aggregation::agg_req::Aggregations;
use tantivy::aggregation::agg_result::{AggregationResult, BucketResult};
use tantivy::collector::{Count, TopDocs};
use tantivy::indexer::NoMergePolicy;
use tantivy::query::{BooleanQuery, ConstScoreQuery, Query, QueryParser, RangeQuery, TermQuery};
use tantivy::schema::{
    FAST, Field, INDEXED, IndexRecordOption, STRING, Schema, TextFieldIndexing, TextOptions,
};
use tantivy::{Index, IndexWriter, Order, Searcher, Term, doc};

use super::filters::{COLUMNS, Work, attribute, spell};
use crate::workshop::Workshop;

const WRITER_BYTES: usize = 1 << 30;

pub struct Peer {
    searcher: Searcher,
    parser: QueryParser,
}

/// The schema has the columns in order, and then the text.
fn field(column: usize) -> Field {
    Field::from_field_id(column as u32)
}

impl Peer {
    /// Builds it, unless an earlier run has.
    pub fn open(shop: &Workshop) -> Result<Self> {
        let folder = shop.path(&format!("tantivy_valued{}", shop.rows()));
        if !folder.exists() {
            eprintln!("Tantivy: building valued{}", shop.rows());
            let partial = folder.with_extension("partial");
            if partial.exists() {
                fs::remove_dir_all(&partial)?;
            }
            fs::create_dir(&partial)?;
            fill(shop, &Index::create_in_dir(&partial, schema())?)?;
            fs::rename(partial, &folder)?;
        }
        let index = Index::open_in_dir(folder)?;
        let parser = QueryParser::for_index(&index, vec![field(COLUMNS.len())]);
        Ok(Self { searcher: index.reader()?.searcher(), parser })
    }

    /// Collects the best ten, the count and the aggregations in one pass. Returns the count.
    pub fn page(&self, text: &str, aggregations: &Aggregations) -> Result<usize> {
        let facets = AggregationCollector::from_aggs(aggregations.clone(), Default::default());
        let collectors = (TopDocs::with_limit(10).order_by_score(), Count, facets);
        Ok(self.searcher.search(&self.parser.parse_query(text)?, &collectors)?.1)
    }

    pub fn rows_found(&self, text: &str, work: &Work) -> Result<usize> {
        let (query, ten) = (self.parser.parse_query(text)?, TopDocs::with_limit(10));
        Ok(match work {
            Work::Filter(column, range) | Work::Where(column, range) => {
                let filter = Box::new(ConstScoreQuery::new(filter(*column, range), 0.0));
                let both: Box<dyn Query> = if text == "*" {
                    filter
                } else {
                    Box::new(BooleanQuery::intersection(vec![query, filter]))
                };
                self.searcher.search(&both, &ten.order_by_score())?.len()
            }
            Work::Sort(column) => self
                .searcher
                .search(&query, &ten.order_by_fast_field::<i64>(COLUMNS[*column].0, Order::Desc))?
                .len(),
            Work::Facets(column) => {
                let request = serde_json::json!({"top": {"terms": {"field": COLUMNS[*column].0, "size": 10}}});
                let collector = AggregationCollector::from_aggs(
                    serde_json::from_value(request)?,
                    Default::default(),
                );
                match self.searcher.search(&query, &collector)?.0.get("top") {
                    Some(AggregationResult::BucketResult(BucketResult::Terms {
                        buckets, ..
                    })) => buckets.len(),
                    _ => 0,
                }
            }
        })
    }
}

fn filter(column: usize, range: &RangeInclusive<i64>) -> Box<dyn Query> {
    let [low, high] = [range.start(), range.end()].map(|&number| match spell(column, number) {
        Value::Text(text) => Term::from_field_text(field(column), &text),
        _ => Term::from_field_i64(field(column), number),
    });
    match low == high {
        true => Box::new(TermQuery::new(low, IndexRecordOption::Basic)),
        false => Box::new(RangeQuery::new(Bound::Included(low), Bound::Included(high))),
    }
}

fn schema() -> Schema {
    let mut schema = Schema::builder();
    for (name, declared) in COLUMNS {
        match declared {
            "text" => schema.add_text_field(name, STRING | FAST),
            _ => schema.add_i64_field(name, INDEXED | FAST),
        };
    }
    let indexing = TextFieldIndexing::default()
        .set_tokenizer("en_stem")
        .set_index_option(IndexRecordOption::WithFreqsAndPositions);
    schema.add_text_field("text", TextOptions::default().set_indexing_options(indexing));
    schema.build()
}

fn fill(shop: &Workshop, index: &Index) -> Result<()> {
    let mut writer: IndexWriter = index.writer_with_num_threads(1, WRITER_BYTES)?;
    writer.set_merge_policy(Box::new(NoMergePolicy));
    let text = field(COLUMNS.len());
    for (id, passage) in (1..).zip(shop.passages()?) {
        let mut document = doc!(text => passage.title.as_str(), text => passage.body.as_str());
        for column in 0..COLUMNS.len() {
            match spell(column, attribute(id, column, false)) {
                Value::Text(value) => document.add_text(field(column), value),
                value => document.add_i64(field(column), value.integer()),
            }
        }
        writer.add_document(document)?;
    }
    writer.commit()?;
    let segments = index.searchable_segment_ids()?;
    if segments.len() > 1 {
        writer.merge(&segments).wait()?;
    }
    Ok(writer.wait_merging_threads()?)
}
