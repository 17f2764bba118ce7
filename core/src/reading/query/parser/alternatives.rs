//! Finds what else can stand for the words of a query: their synonyms and their variants.

use super::Parser;
use super::signals::LEAST_PREFIX;
use super::words::{Ending, Unit};
use crate::Result;
use crate::reading::query::matching::Matching;
use crate::reading::query::synonyms::{self, Start};
use crate::reading::query::{Expansion, Pattern, Reach, Relation, Sequence, Words};
use crate::storage::segment::hidden;
use crate::text::analysis::{Analyzer, Needle, Word};

/// Up to this many units in a row are tried as one word, or more if they are all digits.
const MOST_JOINED: usize = 3;
const MOST_DIGIT_GROUPS: usize = 6;
/// Beside other words, a shorter one is seldom a name of three words or more.
const LEAST_NAME_BYTES: usize = 9;
/// One letter starts too many words for their synonyms to be meant.
const LEAST_SYNONYM_PREFIX: usize = 2;

impl Parser<'_> {
    /// For each of some units that stand side by side, what can stand for it, alone or together with
    /// its neighbours.
    pub(super) fn alternatives(&mut self, units: &[Unit]) -> Result<Vec<Pattern>> {
        let mut others = vec![Pattern::new(); units.len()];
        for language in 0..self.reading.analyzers.len() {
            let mut covered = 0;
            for start in 0..units.len() {
                let (units, others) = (&units[start..], &mut others[start..]);
                if start >= covered && !self.options.synonyms.is_empty() {
                    covered = start + self.add_synonyms(language, units, others)?;
                }
                self.add_variants(language, units, others);
                self.effort.spend(200)?;
            }
        }
        for (unit, to) in units.iter().zip(others.chunks_mut(1)) {
            for terms in unit.spellings.iter().filter(|_| unit.squashed.is_some()) {
                self.add_spelling(terms.clone(), to);
            }
        }
        Ok(others)
    }

    fn add(&mut self, expansion: Expansion, relation: Relation, to: &mut [Pattern]) {
        let alternative = self.query.alternative(expansion, relation);
        to.iter_mut().for_each(|pattern| pattern.push(alternative));
    }

    fn add_spelling(&mut self, terms: Sequence, to: &mut [Pattern]) {
        if terms.len() == 1 || (terms.len() > 1 && !self.schema.layout.is_minimal) {
            self.add(Expansion::of_sequence(terms), Relation::Variant, to);
        }
    }

    /// Adds the synonyms of the longest run at the start of `units` that has any, and returns its
    /// number of units.
    fn add_synonyms(
        &mut self,
        language: usize,
        units: &[Unit],
        others: &mut [Pattern],
    ) -> Result<usize> {
        let trie = self.options.synonyms.read_by(self.reading.analyzers[language], self.effort)?;
        let (mut node, mut next) = (Start::default(), 0);
        let (mut longest, mut longer) = (None, Vec::new());
        'units: for (count, unit) in (1..).zip(units).take_while(|(_, unit)| !unit.has_open_start) {
            let first = next;
            for (number, (ordinal, word)) in (1..).zip(unit.words_in(language)) {
                let distance = first + ordinal - unit.words[0].0;
                if unit.ending == Ending::BeingTyped
                    && number == unit.words.len()
                    && (distance > 0 || word.folded.chars().count() >= LEAST_SYNONYM_PREFIX)
                {
                    let ends = trie.steps_to_longer(node, distance, &word.folded);
                    longer.extend(ends.map(|end| (count, end, Relation::SynonymOfLonger)));
                }
                self.used.synonym_words += 1;
                let step = trie.step(node, &(distance, word.term.clone()));
                // Typed without its accents, or with others, a word may have another term.
                let Some(step) = step.or_else(|| trie.step_by_word(node, distance, &word.folded))
                else {
                    break 'units;
                };
                (node, next) = (step, distance + 1);
            }
            if trie.others(node).next().is_some() {
                longest = Some((count, node, Relation::Synonym));
            }
        }
        synonyms::check_words(self.used.synonym_words)?;
        for (count, end, relation) in longest.into_iter().chain(longer) {
            for member in trie.others(end) {
                self.used.synonym_words += member.len() * count;
                synonyms::check_words(self.used.synonym_words)?;
                self.add_synonym(member, relation, &mut others[..count])?;
            }
        }
        Ok(longest.map_or(0, |(count, ..)| count))
    }

    fn add_synonym(
        &mut self,
        member: &Sequence,
        relation: Relation,
        to: &mut [Pattern],
    ) -> Result<()> {
        if member.len() > 1 {
            let purpose = "a synonym of several words is a phrase, which";
            self.schema.definition().require_full(purpose, "the places of words")?;
        }
        self.add(Expansion::of_sequence(member.clone()), relation, to);
        self.effort.spend(50)
    }

    /// Adds the first of `units` split in two and in compounds, and each run that starts with it joined into one word.
    fn add_variants(&mut self, language: usize, units: &[Unit], others: &mut [Pattern]) {
        let (analyzer, mut joined) = (self.reading.analyzers[language], String::new());
        let mut has_decimal = false;
        for (count, unit) in (1..=MOST_DIGIT_GROUPS).zip(units) {
            let Some(squashed) = &unit.squashed else { return };
            joined.push_str(squashed);
            let is_number = joined.bytes().all(|byte| byte.is_ascii_digit());
            if count > MOST_JOINED && !is_number {
                return;
            }
            has_decimal |= unit.words.iter().any(|(_, word)| word.folded.contains('.'));
            let is_prefix =
                unit.ending == Ending::BeingTyped && joined.chars().count() >= LEAST_PREFIX;
            let to = &mut others[..count];
            if let (1, Some(word)) = (count, unit.likeliest_in(language)) {
                if !self.schema.layout.is_minimal && !analyzer.is_stop_word(word) {
                    self.add(
                        Expansion::Split(word.folded.clone(), analyzer),
                        Relation::Variant,
                        to,
                    );
                    if let Some(needle) = analyzer.constituent(word).map(Needle::Constituent) {
                        self.add(Expansion::Within(needle), Relation::Variant, to);
                    }
                    if is_prefix {
                        self.add_unfinished(analyzer, word, to);
                    }
                }
                self.add_hidden_joins(word, is_prefix, to);
                if self.is_one_item && self.signals.words == 1 {
                    self.add_names(unit, word, is_prefix, to);
                } else if word.folded.len() >= LEAST_NAME_BYTES {
                    self.add_name(word, Reach::Same, to);
                }
                continue;
            }
            // `3.5 mm` is `3.5mm`, and not `35mm`.
            let is_measure =
                has_decimal && !is_number && joined.starts_with(|c: char| c.is_ascii_digit());
            if has_decimal
                && !is_number
                && let [first, second] = &units[..count]
                && let ([(_, first)], [(_, second)]) = (&first.words[..], &second.words[..])
            {
                self.add_spelling(
                    analyzer.terms_of(&[&first.folded[..], &second.folded].concat()),
                    to,
                );
            }
            if !is_measure && analyzer.can_join(&joined) {
                let mut word = Word::default();
                analyzer.analyze(&joined, &mut word);
                self.add_hidden_joins(&word, is_prefix, to);
                if !only_inflects(analyzer, unit, &word) {
                    self.add(Expansion::Term(word.term.clone()), Relation::Variant, to);
                }
                if is_prefix {
                    let (folded, except) = (word.folded, Some(word.term));
                    let longer = Words { folded, reach: Reach::Longer, is_whole: false, except };
                    self.add(Expansion::Words(longer), Relation::Variant, to);
                }
            }
        }
    }

    /// Adds what the last word may become, split or in a compound. That is costly, and so is left out
    /// where other words keep its rows among the matches.
    fn add_unfinished(&mut self, analyzer: Analyzer, word: &Word, to: &mut [Pattern]) {
        if self.signals.words == 1 || self.options.matching != Matching::Any {
            let split = Expansion::UnfinishedSplit(word.folded.clone(), analyzer);
            let in_compound = analyzer.unfinished_constituent(word).map(Expansion::Within);
            for expansion in [split].into_iter().chain(in_compound) {
                self.add(expansion, Relation::UnfinishedVariant, to);
            }
        }
    }

    /// Adds what a query of one word may be with its spaces left out, and perhaps mistyped: a whole
    /// field, or words that punctuation joins.
    fn add_names(&mut self, unit: &Unit, word: &Word, is_prefix: bool, to: &mut [Pattern]) {
        self.add_name(word, Reach::Same, to);
        if is_prefix {
            self.add_name(word, Reach::Longer, to);
        }
        if self.typos_in(unit, word) > 0 && hidden::are_kept(self.schema) {
            let reach = Reach::Mistyped { typos: 1, is_prefix: false };
            self.add_name(word, reach, to);
            let joined = Expansion::Hidden(String::from(hidden::JOINED) + &word.folded, reach);
            self.add(joined, Relation::Variant, to);
        }
    }

    /// Adds the whole fields that `word` reaches once their spaces are left out.
    fn add_name(&mut self, word: &Word, reach: Reach, to: &mut [Pattern]) {
        if hidden::are_kept(self.schema) {
            let field = String::from(hidden::WHOLE_FIELD) + &hidden::of_field(&word.folded);
            self.add(Expansion::Hidden(field, reach), Relation::Variant, to);
        }
    }

    /// Adds the runs that punctuation joins in a row's text, and that spell `word` without it.
    fn add_hidden_joins(&mut self, word: &Word, is_prefix: bool, to: &mut [Pattern]) {
        if !hidden::are_kept(self.schema) {
            return;
        }
        let joined =
            |text: &str, reach| Expansion::Hidden(String::from(hidden::JOINED) + text, reach);
        self.add(joined(&word.term, Reach::Same), Relation::Variant, to);
        if is_prefix {
            self.add(joined(&word.folded, Reach::Longer), Relation::Variant, to);
        }
    }
}

/// Whether stemming takes the last word of `unit` off `joined` again. `model s` is no way to write
/// `models`, or every row with `model` would count as having both words.
fn only_inflects(analyzer: Analyzer, unit: &Unit, joined: &Word) -> bool {
    let before = unit.words.last().and_then(|(_, last)| joined.folded.strip_suffix(&last.folded));
    before.is_some_and(|before| {
        let mut word = Word::default();
        analyzer.analyze(before, &mut word);
        word.term == joined.term
    })
}
