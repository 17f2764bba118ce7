//! Gathers what the natural ranking needs besides the words: which of them stand side by side, and
//! the query as one text, to compare with whole fields.

use smallvec::SmallVec;

use super::Parser;
use crate::reading::query::{Expansion, ExpansionId, Neighbours, Reach};
use crate::storage::segment::hidden;

/// A longer query is a pasted text, whose later neighbours cost more than they tell.
const MOST_NEIGHBOURS: usize = 100;
/// Too many fields start with fewer characters for that to mean anything.
pub(super) const LEAST_PREFIX: usize = 3;

/// A word's own term in each of the query's languages.
pub(super) type OwnTerms = SmallVec<[ExpansionId; 2]>;

#[derive(Default)]
pub(super) struct Signals {
    /// The last word, if the next may be its neighbour: its scoring clause and its terms.
    previous: Option<(usize, OwnTerms)>,
    /// The text that is not negated, squashed.
    squashed: String,
    /// How many words the query has had so far.
    pub words: usize,
    pub ends_in_prefix: bool,
    pub ends_in_letter: bool,
    pub has_typos: bool,
    pub has_or: bool,
}

impl Signals {
    /// Keeps the words before and after from being neighbours.
    pub fn interrupt(&mut self) {
        self.previous = None;
    }
}

impl Parser<'_> {
    /// Adds the text of an item that is not negated.
    pub(super) fn add_text(&mut self, text: &str) {
        if self.options.is_natural && self.signals.squashed.len() < hidden::MOST_FIELD_BYTES {
            let start = &text[..text.floor_char_boundary(hidden::MOST_FIELD_BYTES)];
            self.schema.analyzer.squash(start, &mut self.signals.squashed);
        }
    }

    /// Makes a word the neighbour of the one `distance` before it. `None` stands for a word that can
    /// have none.
    pub(super) fn follow_with(&mut self, word: Option<(usize, OwnTerms)>, distance: u32) {
        let previous = std::mem::replace(&mut self.signals.previous, word.clone());
        let known = &mut self.query.neighbours;
        if let Some(((first, its_terms), (second, terms))) = previous.zip(word)
            && self.options.is_natural
            && distance > 0
            && known.len() < MOST_NEIGHBOURS * terms.len()
        {
            let clauses = |pair: &Neighbours| (pair.words.map(|word| word.0), pair.distance);
            if known.iter().all(|other| clauses(other) != ([first, second], distance)) {
                let pair =
                    |(one, other)| Neighbours { words: [(first, one), (second, other)], distance };
                known.extend(its_terms.into_iter().zip(terms).map(pair));
            }
        }
    }

    pub(super) fn add_whole_field(&mut self) {
        let Signals { ref squashed, ends_in_prefix, has_or, .. } = self.signals;
        // A lone letter starts the next word: `paris t` is not `Paris` mistyped.
        let has_typos = self.signals.has_typos && !(ends_in_prefix && self.signals.ends_in_letter);
        let has_signal = self.options.is_natural && hidden::are_kept(self.schema);
        if !has_signal || has_or || squashed.is_empty() || !self.query.has_words() {
            return;
        }
        let text = String::from(hidden::WHOLE_FIELD) + &hidden::of_field(squashed);
        let reaches = [
            (Reach::Same, true),
            (Reach::Longer, ends_in_prefix && squashed.chars().count() >= LEAST_PREFIX),
            (Reach::Mistyped { typos: 1, is_prefix: false }, has_typos),
        ];
        for (reach, _) in reaches.into_iter().filter(|(_, applies)| *applies) {
            let expansion = self.query.expansions.intern(Expansion::Hidden(text.clone(), reach));
            self.query.whole_field.push(expansion);
        }
    }
}
