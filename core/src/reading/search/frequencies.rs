//! Finds the document frequency that a scoring clause scores by: that of its commonest expansion.
//!
//! If a rare word that starts with `amst` had its own idf, it would outrank `Amsterdam`.

use hashbrown::HashSet;

use super::Search;
use crate::Result;
use crate::common::effort::Effort;
use crate::host::ReadHost;
use crate::reading::query::{Alternative, Expansion, Frequencies, Reach, Relation, Scored};
use crate::storage::file::tree::{BestFirst, Within};
use crate::storage::segment::words::{self, ByCount};

/// Which frequencies to list.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Listed {
    /// Enough to tell the highest.
    Highest,
    /// Enough to tell the highest once those of other shards are added.
    All,
}

impl Search {
    pub(super) fn frequencies(
        &self,
        (host, effort): (&dyn ReadHost, &Effort<'_>),
        scored: &Scored,
        listed: Listed,
    ) -> Result<Frequencies> {
        let (mut frequencies, mut far) = (Frequencies::default(), Vec::new());
        let own = self.query.expansions[scored.pattern[0].expansion].term();
        for &Alternative { expansion: id, relation } in &scored.pattern {
            match (&self.query.expansions[id], relation) {
                // The rows that have the same letters with other tones say nothing of this word.
                (Expansion::Forms(word), Relation::Typed) if word.has_tones => {
                    let mut key = Vec::new();
                    words::put_key(&mut key, word);
                    for (field, (name, _)) in (0..=u8::MAX).zip(self.definition.text_fields()) {
                        let rows = self.rows_with_word((host, effort), &key, field)?;
                        frequencies
                            .near
                            .extend((rows > 0).then(|| (name_of_word(name, &key), rows)));
                    }
                    far.push(id);
                }
                (expansion, Relation::Typed) if own.is_some() && expansion.term() == own => {
                    frequencies.df = 0;
                    self.count_members((host, effort), id, |_, rows| frequencies.df += rows)?;
                }
                (Expansion::Words(words), Relation::Typed) if words.reach == Reach::Longer => {
                    let prefix = words.folded.as_bytes();
                    self.count_words((host, effort), prefix, listed, &mut frequencies)?;
                }
                // The words that start with it are counted, and they include it.
                (Expansion::Words(_), Relation::Typed) => {}
                (_, Relation::Typed | Relation::Synonym) => {
                    frequencies.near.extend(self.rows_of_members((host, effort), id)?);
                }
                _ => far.push(id),
            }
        }
        if frequencies.commonest() == 0 {
            for id in far {
                frequencies.far.extend(self.rows_of_members((host, effort), id)?);
            }
        }
        Ok(frequencies)
    }

    /// How many live rows hold each member of an expansion, by a name that no other has.
    fn rows_of_members(
        &self,
        reading: (&dyn ReadHost, &Effort<'_>),
        expansion: usize,
    ) -> Result<impl Iterator<Item = (String, u64)>> {
        let mut rows = hashbrown::HashMap::<Vec<u8>, u64>::new();
        self.count_members(reading, expansion, |name, more| {
            *rows.entry_ref(name).or_default() += more
        })?;
        let named = move |(name, rows): (Vec<u8>, u64)| {
            (format!("{expansion} {}", String::from_utf8_lossy(&name)), rows)
        };
        Ok(rows.into_iter().filter(|(_, rows)| *rows > 0).map(named))
    }

    /// Visits the name and the number of live rows of each member in each segment.
    fn count_members(
        &self,
        (host, effort): (&dyn ReadHost, &Effort<'_>),
        expansion: usize,
        mut visit: impl FnMut(&[u8], u64),
    ) -> Result<()> {
        for segment in 0..self.searcher.segments.len() {
            let context = self.context(host, effort, segment);
            let members = context.members(expansion)?;
            for member in &members.terms {
                visit(&member.text, member.live_rows(context)?);
            }
            for run in &members.runs {
                let rows = run.places.chunk_by(|a, b| a.0 == b.0);
                let live = rows.filter(|places| context.live.is_live(places[0].0));
                visit(run.name.as_bytes(), live.count() as u64);
            }
        }
        Ok(())
    }

    /// Lists how many live rows have a word in one field, for the words that start with `prefix`.
    ///
    /// Each segment gives its words commonest first, until a word that none has given could not be
    /// the commonest of all: the threshold algorithm of Fagin, Lotem and Naor (PODS 2001).
    fn count_words(
        &self,
        (host, effort): (&dyn ReadHost, &Effort<'_>),
        prefix: &[u8],
        listed: Listed,
        frequencies: &mut Frequencies,
    ) -> Result<()> {
        let (segments, mut most) = (&self.searcher.segments, frequencies.commonest());
        for (field, (name, _)) in (0..=u8::MAX).zip(self.definition.text_fields()) {
            let source = |segment: usize| {
                BestFirst::new(
                    segments[segment].reader(host).words(),
                    Within::Prefix(prefix),
                    field,
                )
            };
            let mut sources: Vec<_> = (0..segments.len()).map(source).collect();
            let mut seen = HashSet::new();
            loop {
                let next = sources.iter().map(|source| source.peek().map_or(0, |rank| rank.count));
                let unseen = next.clone().fold(0, u64::saturating_add);
                let highest = next.zip(0..).max().map_or(0, |(_, segment)| segment);
                let too_few = if listed == Listed::All { 0 } else { most };
                if unseen <= too_few {
                    break;
                }
                effort.spend(50)?;
                let Some(ordinal) = sources[highest].step::<ByCount>()? else { continue };
                let key = segments[highest].reader(host).words().entry(ordinal)?.key().to_vec();
                if !seen.contains(&key) {
                    let rows = self.rows_with_word((host, effort), &key, field)?;
                    if rows > too_few {
                        frequencies.near.insert(name_of_word(name, &key), rows);
                        most = most.max(rows);
                    }
                    seen.insert(key);
                }
            }
        }
        Ok(())
    }

    /// How many live rows have a word in a field.
    fn rows_with_word(
        &self,
        (host, effort): (&dyn ReadHost, &Effort<'_>),
        key: &[u8],
        field: u8,
    ) -> Result<u64> {
        let (mut rows, mut term) = (0, Vec::new());
        for live in &self.searcher.segments {
            effort.spend(if live.is_whole() { 100 } else { 2000 })?;
            let Some(payload) = live.reader(host).words().get(key)? else { continue };
            let counts = live.holding_word(host, (key, &payload), Some(field), &mut term)?;
            rows += counts.first().map_or(0, |count| u64::from(count.1));
        }
        Ok(rows)
    }
}

/// What a word of one field is called among the frequencies.
fn name_of_word(field: &str, key: &[u8]) -> String {
    let spelling = String::from_utf8_lossy(words::spelling(key));
    match words::tag(key) {
        Some(tag) => format!("{field}:{spelling}@{tag}"),
        None => format!("{field}:{spelling}"),
    }
}
