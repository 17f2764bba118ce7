//! Every place of every word in a table. Only the words, and how they join, come from Inlay.

use foldhash::{HashMap, HashSet};
use inlay_core::analysis::{Analyzer, Joiner, Language, Token, Word};
use inlay_tests::oracle::formula;

use super::dictionary::Dictionary;
use crate::corpus::Passage;

pub const K1: f64 = 1.2;
const B: f64 = 0.75;
/// Added to positions in the body, so that no phrase reaches it from the title.
const BODY: u32 = 1 << 30;
/// A longer field is not compared with the whole query.
const WHOLE_FIELD_WORDS: u32 = 16;
const WHOLE_FIELD_BYTES: usize = 1024;

pub struct Concordance {
    pub(super) analyzer: Analyzer,
    pub(super) title_weight: f64,
    /// Each row's weighted length.
    lengths: Vec<f64>,
    average_length: f64,
    numbers: HashMap<String, usize>,
    terms: Vec<Term>,
    /// The number of each folded word's term.
    pub(super) words: Dictionary<usize>,
    /// The runs of words that punctuation joins, by the word that they spell and by its term.
    pub(super) joined: Dictionary<Vec<Place>>,
    /// The short fields, by [`compared`].
    pub(super) fields: Dictionary<Vec<Place>>,
}

#[derive(Default)]
pub(super) struct Term {
    pub forms: Vec<Word>,
    /// In order of row and position.
    pub places: Vec<Place>,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub row: u32,
    pub position: u32,
    pub form: u16,
    /// Whether the term is only a part of the word that stands here.
    pub is_part: bool,
}

impl Place {
    pub fn is_in_title(&self) -> bool {
        self.position < BODY
    }
}

/// Reads one passage after another.
struct Reader<'a> {
    analyzer: Analyzer,
    wanted: Option<&'a HashSet<String>>,
    /// Each token's term and form, if the term is wanted.
    known: HashMap<&'a str, Option<(usize, u16)>>,
    numbers: HashMap<String, usize>,
    terms: Vec<Term>,
    joined: HashMap<String, Vec<Place>>,
    fields: HashMap<String, Vec<Place>>,
}

impl Concordance {
    /// With `wanted` it keeps only those terms, and so cannot answer prefixes or typing errors.
    pub fn new(passages: &[Passage], title_weight: f64, wanted: Option<&HashSet<String>>) -> Self {
        let (known, numbers, terms, joined, fields) = Default::default();
        let analyzer = Analyzer::new(Language::English);
        let mut reader = Reader { analyzer, wanted, known, numbers, terms, joined, fields };
        let mut lengths = Vec::new();
        for (Passage { title, body }, row) in passages.iter().zip(0..) {
            lengths.push(reader.read(title, row, 0) * title_weight + reader.read(body, row, BODY));
        }
        let words = reader.terms.iter().enumerate().flat_map(|(number, term)| {
            term.forms.iter().map(move |form| (form.folded.clone(), number))
        });
        Self {
            analyzer,
            title_weight,
            average_length: lengths.iter().sum::<f64>() / lengths.len() as f64,
            lengths,
            words: words.collect(),
            numbers: reader.numbers,
            terms: reader.terms,
            joined: reader.joined.into_iter().collect(),
            fields: reader.fields.into_iter().collect(),
        }
    }

    pub(super) fn rows(&self) -> usize {
        self.lengths.len()
    }

    pub(super) fn term(&self, text: &str) -> &Term {
        static ABSENT: Term = Term { forms: Vec::new(), places: Vec::new() };
        self.numbers.get(text).map_or(&ABSENT, |&number| &self.terms[number])
    }

    /// The places of the terms that pass a test, in order.
    pub(super) fn places_where(&self, test: impl Fn(&str) -> bool) -> Vec<Place> {
        let terms = self.numbers.iter().filter(|(term, _)| test(term));
        let mut places = Vec::from_iter(terms.flat_map(|(_, &at)| &self.terms[at].places).copied());
        places.sort_by_key(|place| (place.row, place.position));
        places
    }

    /// The terms of some of [`Concordance::words`], each once.
    pub(super) fn terms_of<'a>(
        &self,
        words: impl Iterator<Item = &'a (String, usize)>,
    ) -> impl Iterator<Item = &Term> {
        let numbers: HashSet<usize> = words.map(|word| word.1).collect();
        numbers.into_iter().map(|number| &self.terms[number])
    }

    /// The places of the whole fields that are near a squashed text, each with its closeness by
    /// [`formula::of_field`].
    pub(super) fn fields_near(
        &self,
        text: &str,
        has_typos: bool,
        closeness: impl Fn(&str) -> f64,
    ) -> Vec<(&[Place], f64)> {
        let mistyped = has_typos.then(|| self.fields.maybe_near(text, 1));
        let fields = self.fields.starting(text).chain(mistyped.into_iter().flatten());
        let graded = fields.map(|(field, places)| (&places[..], closeness(field)));
        graded.filter(|(_, closeness)| *closeness > 0.0).collect()
    }

    /// The weighted count of some places.
    pub(super) fn tf(&self, places: &[Place]) -> f64 {
        places.iter().map(|place| if place.is_in_title() { self.title_weight } else { 1.0 }).sum()
    }

    /// That of some places in one row.
    pub(super) fn saturation(&self, places: &[Place]) -> f64 {
        let length = self.lengths[places[0].row as usize] / self.average_length;
        formula::saturation(self.tf(places), length, (K1, B))
    }
}

impl<'a> Reader<'a> {
    /// Adds a field whose positions start at `first`, and returns its number of words.
    fn read(&mut self, text: &'a str, row: u32, first: u32) -> f64 {
        let place = |ordinal| Place { row, position: first + ordinal, form: 0, is_part: false };
        let (analyzer, mut joiner) = (self.analyzer, Joiner::default());
        let (mut words, mut whole, mut runs) = (0, None, Vec::new());
        analyzer.tokenize(text, |token| {
            words = token.ordinal + 1;
            runs.extend(joiner.push(text, token));
            let Some((term, form)) = self.look_up(&text[token.start..token.end]) else { return };
            if !token.is_part {
                whole = Some((token.ordinal, term));
            }
            let is_part = whole != Some((token.ordinal, term));
            self.terms[term].places.push(Place { form, is_part, ..place(token.ordinal) });
        });
        let with_inner = |run: Token| std::iter::once(run).chain(run.inner_runs(text));
        let runs = runs.into_iter().chain(joiner.finish()).flat_map(with_inner);
        for Token { start, end, ordinal, .. } in runs {
            let mut squashed = String::new();
            analyzer.squash(&text[start..end], &mut squashed);
            if analyzer.can_join(&squashed) {
                let Word { term, folded, .. } = analyze(&analyzer, &squashed);
                if folded != term {
                    self.joined.entry(folded).or_default().push(place(ordinal));
                }
                self.joined.entry(term).or_default().push(place(ordinal));
            }
        }
        if (1..=WHOLE_FIELD_WORDS).contains(&words) && text.len() <= WHOLE_FIELD_BYTES {
            self.fields.entry(compared(&analyzer, text)).or_default().push(place(0));
        }
        f64::from(words)
    }

    fn look_up(&mut self, token: &'a str) -> Option<(usize, u16)> {
        let Self { analyzer, wanted, known, numbers, terms, .. } = self;
        *known.entry(token).or_insert_with(|| {
            let word = analyze(analyzer, token);
            if wanted.is_some_and(|wanted| !wanted.contains(&word.term)) {
                return None;
            }
            let number = *numbers.entry(word.term.clone()).or_insert(terms.len());
            terms.resize_with(numbers.len(), Term::default);
            let forms = &mut terms[number].forms;
            let form = forms.iter().position(|form| *form == word).unwrap_or_else(|| {
                forms.push(word);
                forms.len() - 1
            });
            Some((number, form as u16))
        })
    }
}

pub(super) fn analyze(analyzer: &Analyzer, token: &str) -> Word {
    let mut word = Word::default();
    analyzer.analyze(token, &mut word);
    word
}

/// What a whole field and a whole query are compared by.
pub(super) fn compared(analyzer: &Analyzer, text: &str) -> String {
    let mut squashed = String::new();
    analyzer.squash(text, &mut squashed);
    squashed
}

pub(super) fn by_row(places: &[Place]) -> impl Iterator<Item = &[Place]> {
    places.chunk_by(|a, b| a.row == b.row)
}

/// Those of `second` that directly follow one of `first`, once for each position.
pub(super) fn following(first: &[Place], second: &[Place]) -> Vec<Place> {
    let mut before = first.iter().map(|place| (place.row, place.position + 1)).peekable();
    let follows = |place: &Place| {
        let own = (place.row, place.position);
        while before.next_if(|&wanted| wanted < own).is_some() {}
        before.peek() == Some(&own)
    };
    let mut found: Vec<Place> = second.iter().copied().filter(follows).collect();
    found.dedup_by_key(|place| (place.row, place.position));
    found
}
