//! Tells a query's parser which languages and words the live rows have.

use super::query::Lexicon;
use super::reader::IndexReader;
use crate::Result;
use crate::common::effort::Effort;
use crate::storage::file::forward_cursor::ForwardCursor;
use crate::storage::searcher::LiveSegment;
use crate::storage::segment::terms::Term;
use crate::storage::segment::{hidden, minimal, words};
use crate::text::analysis::{Language, Word};

impl Lexicon for IndexReader {
    fn languages(&self) -> Result<Vec<Language>> {
        let (host, start, mut languages) = (self.host(), [hidden::LANGUAGE as u8], Vec::new());
        for live in &self.searcher()?.segments {
            let mut terms = ForwardCursor::new(live.reader(host).terms())?;
            let mut has_term = terms.seek(&start)?;
            while has_term && let Some(tag) = terms.key().strip_prefix(&start) {
                let named = str::from_utf8(tag).ok().and_then(Language::from_name_or_tag);
                let language = named.unwrap_or(self.definition().language);
                if !languages.contains(&language)
                    && live.holding(host, terms.key(), &Term::parse(terms.shared_payload())?)? > 0
                {
                    languages.push(language);
                }
                has_term = terms.advance()?;
            }
        }
        languages.sort_by_key(|&language| language as u8);
        Ok(languages)
    }

    fn words_folding_to(&self, folded: &str) -> Result<Vec<Word>> {
        let (searcher, effort) = (self.searcher()?, Effort::new(self.host()));
        let mut keys = Vec::<Vec<u8>>::new();
        for live in &searcher.segments {
            let (reader, is_minimal) =
                (live.reader(self.host()), searcher.schema.layout.is_minimal);
            let mut entry =
                ForwardCursor::new(if is_minimal { reader.terms() } else { reader.words() })?;
            let mut has_word = entry.seek(folded.as_bytes())?;
            while has_word && words::folded(entry.key()) == folded.as_bytes() {
                if keys.iter().all(|key| key != entry.key()) && self.is_live(live, &entry)? {
                    keys.push(entry.key().to_vec());
                }
                effort.spend(if live.is_whole() { 20 } else { 2000 } + keys.len())?;
                has_word = entry.advance()?;
            }
        }
        // The order must not tell how rows lie in segments.
        keys.sort();
        let analyze = |key: &Vec<u8>| {
            let (analyzer, mut word) =
                (searcher.schema.analyzer.of_tag(words::tag(key)), Word::default());
            analyzer.analyze(&String::from_utf8_lossy(words::spelling(key)), &mut word);
            word
        };
        Ok(keys.iter().map(analyze).collect())
    }

    fn rows_holding(&self, term: &str) -> Result<u64> {
        let (host, effort, mut rows) = (self.host(), Effort::new(self.host()), 0);
        for live in &self.searcher()?.segments {
            let (reader, mut entries) = (live.reader(host), minimal::Words::new());
            if reader.meta.parts.is_minimal {
                reader.words_of_stem(term.as_bytes(), &mut entries)?;
            } else {
                entries.extend(reader.term(term.as_bytes())?.map(|entry| (term.into(), entry)));
            }
            for (text, entry) in entries {
                rows += u64::from(live.holding(host, &text, &entry)?);
            }
            effort.spend(if live.is_whole() { 100 } else { 2000 })?;
        }
        Ok(rows)
    }
}

impl IndexReader {
    /// Whether a live row of a segment holds the word of an entry in its dictionary.
    fn is_live(&self, live: &LiveSegment, word: &ForwardCursor<'_>) -> Result<bool> {
        if live.is_whole() {
            return Ok(true);
        }
        if live.segment.meta.parts.is_minimal {
            let term = Term::parse(word.shared_payload())?;
            return Ok(live.holding(self.host(), word.key(), &term)? > 0);
        }
        let entry = (word.key(), word.payload());
        Ok(!live.holding_word(self.host(), entry, None, &mut Vec::new())?.is_empty())
    }
}
