//! The rows that hold a word of a query, in any of the ways that `docs/ranking.md` lists.

use inlay_core::analysis::{Analyzer, Word};
use inlay_tests::oracle::formula::{
    self, MISTYPED, PARTIAL, SYNONYM_OR_VARIANT, UNFINISHED_VARIANT,
};
use inlay_tests::oracle::is_near;

use super::concordance::{Concordance, Place, Term, by_row, following};

/// The closeness of a row's word that differs from the typed one only in its accents or its sign, if
/// the typed one has none and if it has some.
const ACCENTS_LEFT_OUT: f64 = 0.98;
const OTHER_ACCENTS: f64 = 0.8;

/// What some expansions find.
#[derive(Default, Clone)]
pub(super) struct Found {
    /// A row, and its closeness times its saturation by one expansion. A row may come again.
    pub rows: Vec<(u32, f64)>,
    /// The highest frequency that counts for the word's idf, and the one that counts if that is 0.
    pub df: [usize; 2],
}

const NEAR: usize = 0;
const FAR: usize = 1;

/// The terms of each other spelling of a word. They stand side by side.
pub(super) fn spellings_of(analyzer: &Analyzer, word: &Word) -> Vec<Vec<String>> {
    let spellings = analyzer.other_spellings(&word.spelling, 0..word.spelling.len()).into_iter();
    spellings.map(|terms| terms.into_iter().map(|(_, term)| term).collect()).collect()
}

impl Found {
    pub fn extend(&mut self, other: &Self) {
        self.rows.extend(&other.rows);
        self.df = [NEAR, FAR].map(|at| self.df[at].max(other.df[at]));
    }

    /// Adds the rows that have a place of some closeness. All of a row's places count in its `tf`.
    /// Returns their number.
    fn add(
        &mut self,
        all: &Concordance,
        places: &[Place],
        closeness: impl Fn(&Place) -> f64,
    ) -> usize {
        let before = self.rows.len();
        for places in by_row(places) {
            let best = places.iter().map(&closeness).fold(0.0, f64::max);
            self.rows.extend((best > 0.0).then(|| (places[0].row, best * all.saturation(places))));
        }
        self.rows.len() - before
    }

    /// The same, by the closeness of each form.
    fn add_forms(
        &mut self,
        all: &Concordance,
        term: &Term,
        closeness: impl Fn(&Word) -> f64,
    ) -> usize {
        let of_forms: Vec<f64> = term.forms.iter().map(closeness).collect();
        self.add(all, &term.places, |place| {
            of_forms[usize::from(place.form)].min(if place.is_part { PARTIAL } else { 1.0 })
        })
    }

    fn count(&mut self, kind: usize, rows: usize) {
        self.df[kind] = self.df[kind].max(rows);
    }

    /// Adds a term, whose forms are all as close.
    pub fn add_term(&mut self, all: &Concordance, term: &str) {
        let rows = self.add(all, &all.term(term).places, |_| 1.0);
        self.count(NEAR, rows);
    }

    /// Adds the forms of a word, in a query of so many distinct `words`.
    pub fn add_word(&mut self, all: &Concordance, word: &Word, words: usize) {
        let rows = self.add_forms(all, all.term(&word.term), |form| match () {
            () if form.spelling == word.spelling => 1.0,
            () if form.folded != word.folded => formula::of_form(&word.folded, &form.folded, words),
            () if word.spelling == word.folded => ACCENTS_LEFT_OUT,
            () => OTHER_ACCENTS,
        });
        self.count(NEAR, rows);
    }

    /// Adds the words that start with `start`. `of_same` is the closeness of that word itself.
    pub fn add_prefix(&mut self, all: &Concordance, start: &str, of_same: f64) {
        let starts = |form: &Word| form.folded.starts_with(start);
        for term in all.terms_of(all.words.starting(start)) {
            self.add_forms(all, term, |form| match form.folded == start {
                true => of_same,
                false => f64::from(starts(form)) * PARTIAL,
            });
            let mut rows = vec![[(0, None); 2]; term.forms.len()];
            for place in &term.places {
                let (count, last) =
                    &mut rows[usize::from(place.form)][usize::from(place.is_in_title())];
                *count += usize::from(last.replace(place.row) != Some(place.row));
            }
            for (_, fields) in term.forms.iter().zip(rows).filter(|(form, _)| starts(form)) {
                self.count(NEAR, fields[0].0.max(fields[1].0));
            }
        }
    }

    pub fn add_mistyped(&mut self, all: &Concordance, typed: &str, typos: usize, is_prefix: bool) {
        let closeness = |form: &Word| {
            let grade = |is_prefix| {
                let is_within = |&errors: &usize| is_near(typed, &form.folded, errors, is_prefix);
                MISTYPED[(0..=typos).find(is_within).unwrap_or(0)]
            };
            match is_prefix {
                true if form.folded.starts_with(typed) => 0.0,
                true => grade(false).max(PARTIAL * grade(true)),
                false => grade(false),
            }
        };
        let near = all.words.maybe_near(typed, typos);
        for term in all.terms_of(near.filter(|word| is_near(typed, &word.0, typos, is_prefix))) {
            let rows = self.add_forms(all, term, closeness);
            self.count(FAR, rows);
        }
    }

    fn add_variant(&mut self, all: &Concordance, places: &[Place], closeness: f64) {
        let rows = self.add(all, places, |_| SYNONYM_OR_VARIANT * closeness);
        self.count(FAR, rows);
    }

    /// Adds each way to write a word as two.
    pub fn add_splits(&mut self, all: &Concordance, word: &Word) {
        for [left, right] in all.analyzer.splits(&word.folded) {
            let places = following(&all.term(&left).places, &all.term(&right).places);
            self.add_variant(all, &places, 1.0);
        }
    }

    /// Adds each way to read a word as one word and the start of the next.
    pub fn add_unfinished_splits(&mut self, all: &Concordance, word: &Word) {
        for split in all.analyzer.unfinished_splits(&word.folded) {
            let first = &all.term(&split.first).places;
            if !first.is_empty() {
                let places = following(first, &all.places_where(|term| split.may_end_in(term)));
                let rows = self.add(all, &places, |_| UNFINISHED_VARIANT);
                self.count(FAR, rows);
            }
        }
    }

    /// Adds a word's other spellings, such as `pdf` for `pdfs`.
    pub fn add_spellings(&mut self, all: &Concordance, word: &Word) {
        for terms in spellings_of(&all.analyzer, word) {
            let places = terms.iter().map(|term| all.term(term).places.clone());
            let places = places.reduce(|before, next| following(&before, &next));
            self.add_variant(all, &places.unwrap_or_default(), 1.0);
        }
    }

    /// Adds the runs that punctuation joins in a row, and that spell `word` without it.
    pub fn add_joined_in_rows(&mut self, all: &Concordance, word: &Word, is_prefix: bool) {
        self.add_variant(all, all.joined.get(&word.term).map_or(&[], Vec::as_slice), 1.0);
        for places in all.joined.longer(&word.folded).filter(|_| is_prefix) {
            self.add_variant(all, places, PARTIAL);
        }
    }

    /// Adds the whole fields and the mistyped runs that a query of one word may be.
    pub fn add_names(&mut self, all: &Concordance, word: &Word, is_prefix: bool, has_typos: bool) {
        let (typed, mistyped) = (&word.folded, f64::from(has_typos) * MISTYPED[1]);
        let near = (f64::from(is_prefix) * PARTIAL, mistyped);
        let closeness = |field: &str| formula::of_field(typed, field, near);
        for (places, closeness) in all.fields_near(typed, has_typos, closeness) {
            self.add_variant(all, places, closeness);
        }
        for (run, places) in
            has_typos.then(|| all.joined.maybe_near(typed, 1)).into_iter().flatten()
        {
            if run != typed && is_near(typed, run, 1, false) {
                self.add_variant(all, places, mistyped);
            }
        }
    }

    /// Adds the one word that several words of the query spell, unless the last is only an ending.
    pub fn add_joined_in_query(
        &mut self,
        all: &Concordance,
        word: &Word,
        is_ending: bool,
        is_prefix: bool,
    ) {
        if !is_ending {
            self.add_variant(all, &all.term(&word.term).places, 1.0);
        }
        let is_longer =
            |form: &Word| form.folded.starts_with(&word.folded) && form.term != word.term;
        for term in all.terms_of(all.words.starting(&word.folded).filter(|_| is_prefix)) {
            let rows = self.add_forms(all, term, |form| {
                f64::from(is_longer(form)) * SYNONYM_OR_VARIANT * PARTIAL
            });
            self.count(FAR, rows);
        }
    }
}
