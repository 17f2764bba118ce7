//! Finds a field's values from what someone has typed, whatever its case, accents and separators.

use super::matcher::SegmentContext;
use super::tally::Tally;
use crate::Result;
use crate::storage::segment::values::{Start, ValuesReader};
use crate::text::scalar::search_text::{self, LATER_BYTES, Starts, cut};
use crate::text::scalar::{self, TEXT, hangul};

impl SegmentContext<'_> {
    /// The ordinals of the texts that are `typed`, or if it `is_start`, that start with it.
    pub fn values_as_typed(
        self,
        values: &ValuesReader<'_>,
        typed: &str,
        is_start: bool,
    ) -> Result<Vec<u32>> {
        let plain = |text: &str| {
            search_text::normalize(text, self.effort)
                .map(|text| text.trim_end().replace(['-', '_'], " "))
        };
        let texts = values.first_of(TEXT)?..values.dictionary.len();
        let mut ordinals = Vec::new();
        if values.dictionary.ordinals_of_path().is_some() {
            ordinals.extend(texts);
        } else {
            let starts =
                Starts::new(typed, true, self.searcher.schema.analyzer.rules(), self.effort)?;
            let (mut start, _) = starts.stored().next().unwrap_or_default();
            if is_start {
                start = start.trim_end();
            }
            self.for_each_starting(values, start, |ordinal| ordinals.push(ordinal))?;
            ordinals.retain(|ordinal| texts.contains(ordinal));
            ordinals.sort_unstable();
            ordinals.dedup();
        }
        let (wanted, mut cursor, mut found) =
            (plain(typed)?, values.dictionary.cursor(), Vec::new());
        for ordinal in ordinals {
            let key = cursor.move_to(ordinal)?.key();
            let text = plain(&String::from_utf8_lossy(&scalar::spelling(key)))?;
            let is_whole = text.len() == wanted.len() && !scalar::is_wide(key);
            if text.starts_with(&wanted) && (is_start || is_whole) {
                found.push(ordinal);
            }
            self.effort.spend(20)?;
        }
        Ok(found)
    }

    /// The ordinals of a tally's values that have a word that starts with `typed`, as a completion
    /// finds them. Only the start of a long prefix is compared.
    pub fn values_with_prefix(
        self,
        values: &ValuesReader<'_>,
        tally: &Tally,
        typed: &str,
    ) -> Result<Vec<u32>> {
        let written = search_text::normalize(typed, self.effort)?;
        let readings = search_text::readings(&written, self.effort)?;
        let mut prefixes: Vec<String> =
            readings.iter().map(|text| hangul::keystrokes(text)).collect();
        prefixes.push(written);
        let (prefixes, mut found) =
            (prefixes.iter().map(|text| cut(text, LATER_BYTES)), Vec::new());
        if values.dictionary.ordinals_of_path().is_none() {
            for prefix in prefixes {
                self.for_each_starting(values, prefix, |ordinal| found.push(ordinal))?;
            }
            found.sort_unstable();
            return Ok(found);
        }
        // A path has no stored starts.
        let (rules, mut cursor) =
            (self.searcher.schema.analyzer.rules(), values.dictionary.cursor());
        for &(ordinal, _) in tally {
            let key = cursor.move_to(ordinal)?.key();
            let text = scalar::spelling(key);
            let starts = Starts::new(
                &String::from_utf8_lossy(&text),
                scalar::is_text(key),
                rules,
                self.effort,
            )?;
            if starts.all().any(|start| prefixes.clone().any(|prefix| start.starts_with(prefix))) {
                found.push(ordinal);
            }
        }
        Ok(found)
    }

    fn for_each_starting(
        self,
        values: &ValuesReader<'_>,
        prefix: &str,
        mut visit: impl FnMut(u32),
    ) -> Result<()> {
        let starts = values.starts();
        let (range, mut cursor) = (starts.prefix_range(prefix.as_bytes())?, starts.cursor(0));
        for at in range {
            Start::parse(cursor.move_to(at)?.payload())
                .into_iter()
                .for_each(|start| visit(start.ordinal));
            self.effort.spend(3)?;
        }
        Ok(())
    }
}
