//! Tantivy at its best: one field, one segment, and no keys fetched.
//! Like the others, it is timed from the query's text.

use std::path::PathBuf;

use anyhow::{Context, Result};
use tantivy::collector::{Count, TopDocs};
use tantivy::indexer::NoMergePolicy;
use tantivy::query::QueryParser;
use tantivy::schema::{FAST, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::{Index, IndexWriter, Searcher, doc};

use super::{Ask, Prepared};
use crate::corpus::{Passage, Query};

const WRITER_BYTES: usize = 1 << 30;

pub struct TantivyStore {
    pub(super) folder: PathBuf,
    index: Index,
    searcher: Searcher,
}

impl TantivyStore {
    pub fn create(folder: PathBuf) -> Result<Self> {
        super::empty_folder(&folder)?;
        let indexing = TextFieldIndexing::default()
            .set_tokenizer("en_stem")
            .set_index_option(IndexRecordOption::WithFreqsAndPositions);
        let mut schema = Schema::builder();
        schema.add_i64_field("id", FAST);
        schema.add_text_field("text", TextOptions::default().set_indexing_options(indexing));
        Index::create_in_dir(&folder, schema.build())?;
        Self::open(folder)
    }

    pub fn open(folder: PathBuf) -> Result<Self> {
        let index = Index::open_in_dir(&folder)?;
        Ok(Self { folder, searcher: index.reader()?.searcher(), index })
    }

    pub fn index(&mut self, passages: &[Passage]) -> Result<()> {
        let schema = self.index.schema();
        let (id, text) = (schema.get_field("id")?, schema.get_field("text")?);
        let mut writer: IndexWriter = self.index.writer_with_num_threads(1, WRITER_BYTES)?;
        writer.set_merge_policy(Box::new(NoMergePolicy));
        for (Passage { title, body }, number) in passages.iter().zip(1i64..) {
            writer
                .add_document(doc!(id => number, text => title.as_str(), text => body.as_str()))?;
        }
        writer.commit()?;
        let segments = self.index.searchable_segment_ids()?;
        if segments.len() > 1 {
            writer.merge(&segments).wait()?;
            writer.garbage_collect_files().wait()?;
        }
        writer.wait_merging_threads()?;
        self.searcher = self.index.reader()?.searcher();
        Ok(())
    }

    /// Its hits hold document numbers: see [`TantivyStore::id`].
    pub fn prepare(&self, query: &Query, ask: Ask) -> Result<Prepared<'_>> {
        let parser =
            QueryParser::for_index(&self.index, vec![self.index.schema().get_field("text")?]);
        let text = query.web_syntax();
        Ok(Box::new(move || {
            let query = parser.parse_query(&text)?;
            let Ask::Top(limit) = ask else {
                return Ok(vec![(self.searcher.search(&query, &Count)? as i64, 0.0)]);
            };
            let best =
                self.searcher.search(&query, &TopDocs::with_limit(limit).order_by_score())?;
            Ok(best.iter().map(|(score, at)| (at.doc_id.into(), f64::from(*score))).collect())
        }))
    }

    pub fn searcher(&self) -> &Searcher {
        &self.searcher
    }

    pub fn id(&self, document: i64) -> Result<i64> {
        let ids = self.searcher.segment_reader(0).fast_fields().i64("id")?;
        ids.first(document.try_into()?).context("a document has no id")
    }
}
