//! The option `like`: chooses the terms that say most about a row, to search for others with, as
//! Lucene's `MoreLikeThis` does.

use hashbrown::HashMap;

use super::Scorer;
use crate::common::effort::Effort;
use crate::common::limits;
use crate::host::Row;
use crate::reading::query::SearchOptions;
use crate::reading::reader::IndexReader;
use crate::schema::Schema;
use crate::schema::definition::FieldKind;
use crate::text::analysis::Word;
use crate::{Key, Result};

/// More would be common words, which cost most and say least.
const MAX_TERMS: usize = 25;

impl IndexReader {
    /// The terms of a row with the highest `tf · idf`, among those that another row holds.
    pub(crate) fn interesting_terms(
        &self,
        key: &Key,
        options: &SearchOptions,
    ) -> Result<Vec<String>> {
        if let Some(field) = self.definition().text_left_out() {
            return Err(field.left_out("compared by \"like\""));
        }
        // The source is read as its owner, so only this check keeps a hidden row's words secret.
        if self.locate(key)?.is_none() {
            return Ok(Vec::new());
        }
        let (schema, host, searcher) = (&**self.schema()?, self.host(), self.searcher()?);
        let (effort, mut tfs) = (Effort::new(host), HashMap::new());
        host.fetch(std::slice::from_ref(key), &mut |row| {
            if row.key == *key {
                tfs = frequencies(schema, &row, &options.weights, &effort)?;
            }
            Ok(())
        })?;
        let (scorer, mut terms) =
            (Scorer::new(schema, &super::own_figures(searcher), options), Vec::new());
        for (text, tf) in tfs.into_iter().filter(|(_, tf)| *tf > 0.0) {
            let mut df = 0;
            for segment in &searcher.segments {
                if let Some(term) = segment.reader(host).term(text.as_bytes())? {
                    df += u64::from(segment.holding(host, text.as_bytes(), &term)?);
                }
                effort.spend(if segment.is_whole() { 100 } else { 2000 })?;
            }
            if df > 1 {
                terms.push((tf * scorer.idf(df), text));
            }
        }
        terms.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
        Ok(terms.into_iter().take(MAX_TERMS).map(|(_, term)| term).collect())
    }
}

/// Each term's `tf` in a row.
fn frequencies(
    schema: &Schema,
    row: &Row<'_>,
    weights: &[f64],
    effort: &Effort<'_>,
) -> Result<HashMap<String, f64>> {
    let fields = schema.definition().fields.iter().zip(row.fields);
    let texts = fields.filter(|(field, _)| matches!(field.kind, FieldKind::Text { .. }));
    let (mut tfs, mut word) = (HashMap::new(), Word::default());
    let language = schema.definition().language_of_row(row.fields);
    for ((field, value), weight) in texts.zip(weights) {
        let analyzer = schema.analyzer_of(field, language);
        let value = value.as_ref().ok().filter(|value| value.bytes() <= limits::FIELD_BYTES);
        let Some(value) = value else { continue };
        let text = field.visible_text(value, effort)?.text;
        let (mut written, mut counts) = (HashMap::<&str, u32>::new(), HashMap::new());
        analyzer.try_tokenize(&text, |token| {
            *written.entry(&text[token.start..token.end]).or_default() += 1;
            effort.spend(5)
        })?;
        for (token, count) in written {
            analyzer.try_analyze(token, &mut word, effort)?;
            *counts.entry_ref(&word.term).or_insert(0) += count;
            effort.spend(50)?;
        }
        for (term, count) in counts {
            *tfs.entry(term).or_insert(0.0) += f64::from(count) * weight;
            effort.spend(5)?;
        }
    }
    Ok(tfs)
}
