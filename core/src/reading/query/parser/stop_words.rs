//! Decides which words of a query are stop words, where its languages disagree: `war` is one in
//! German, and `the` is none.
//!
//! A word has one weight in all rows, so weights and highlights go by the language that fits the
//! whole query best. `"match": "keywords"` goes by each row's own language.

use super::{Distinct, Operand, Parser};
use crate::Result;
use crate::reading::query::Node;
use crate::reading::query::lexer::{Item, Lexeme};
use crate::reading::query::matching::Matching;
use crate::text::analysis::{Analyzer, Language, Word};

/// The words in this much of a query tell its language.
const TELLING_BYTES: usize = 200;

/// A bit for each of [`StopWords::rows`]. All are set for what holds in every row.
pub(super) type Languages = u64;

pub(super) struct StopWords {
    /// The language that the query seems to be in.
    of_query: Analyzer,
    /// Under `"match": "keywords"`, if rows may differ in language: the rows that are in each of the
    /// query's.
    pub rows: Vec<Node>,
}

impl StopWords {
    pub fn new(of_query: Analyzer) -> Self {
        Self { of_query, rows: Vec::new() }
    }
}

impl Parser<'_> {
    /// Chooses among the query's languages. With only one, this need not be called.
    pub(super) fn choose_stop_words(&mut self) -> Result<()> {
        self.stop_words.of_query = self.likeliest_language()?;
        if self.options.matching == Matching::Keywords
            && self.options.language.is_none()
            && self.schema.definition().language_field().is_some()
        {
            let mut rows_in = |own: &Analyzer| {
                Node::any(own.language().tags().map(|tag| self.query.rows_tagged(tag)).collect())
            };
            let others: Vec<Node> = self.reading.analyzers[1..].iter().map(&mut rows_in).collect();
            // The default language also has the rows of every tag that has no stemmer.
            self.stop_words.rows = [vec![Node::any(others.clone()).not()], others].concat();
        }
        Ok(())
    }

    /// The language whose rows hold the most of the query's words, and hold them most often. A tie
    /// goes to the first.
    fn likeliest_language(&self) -> Result<Analyzer> {
        let (first, words) = (self.reading.analyzers[0], self.telling_words());
        // Names and codes say nothing of a language.
        let is_candidate = |own: &&Analyzer| **own == first || own.language() != Language::None;
        let candidates = self.reading.analyzers.iter().filter(is_candidate);
        let is_disputed = |word: &Word| {
            candidates.clone().any(|own| own.is_stop_word(word) != first.is_stop_word(word))
        };
        let is_typed_keyword = self.options.prefix && self.options.matching == Matching::Keywords;
        if !is_typed_keyword && !words.iter().any(is_disputed) {
            return Ok(first);
        }
        let (mut best, mut word) = ((first, (0, 0.0)), Word::default());
        for &analyzer in candidates {
            let mut fit = (0, 1.0);
            for typed in &words {
                analyzer.analyze(&typed.spelling, &mut word);
                let rows = self.reading.lexicon.rows_holding(&word.term)?;
                fit = (fit.0 + usize::from(rows > 0), fit.1 + libm::log1p(rows as f64));
            }
            if fit > best.1 {
                best = (analyzer, fit);
            }
        }
        Ok(best.0)
    }

    fn telling_words(&self) -> Vec<Word> {
        let (analyzer, mut words, mut left) =
            (self.reading.analyzers[0], Vec::new(), TELLING_BYTES);
        for (_, lexeme) in self.lexemes.clone() {
            if let Lexeme::Item(_, Item::Words(text, _) | Item::Phrase(text, _)) = lexeme {
                let text = &text[..text.floor_char_boundary(left)];
                left -= text.len();
                for token in analyzer.query_groups(text).concat() {
                    analyzer
                        .analyze(&text[token.start..token.end], words.push_mut(Word::default()));
                }
            }
        }
        words
    }

    pub(super) fn is_stop_word(&self, word: &Word) -> bool {
        self.stop_words.of_query.is_stop_word(word)
    }

    /// The languages whose rows can do without a word: it is a stop word there, or may become one.
    pub(super) fn doing_without(&self, word: &Word, is_being_typed: bool) -> Languages {
        let is_spared = |analyzer: &Analyzer| {
            analyzer.is_stop_word(word) || (is_being_typed && analyzer.starts_stop_word(word))
        };
        let (StopWords { of_query, rows }, definition) =
            (&self.stop_words, self.schema.definition());
        let is_in_every_row = definition.language_field().is_none()
            || definition.field_languages().any(|own| own == Some(of_query.language()));
        let is_spared_by_all = (is_in_every_row && is_spared(of_query))
            || (rows.is_empty()
                && definition.language_field().is_some()
                && is_spared(&self.reading.analyzers[0]));
        if is_spared_by_all {
            return Languages::MAX;
        }
        let of_rows = self.reading.analyzers.iter().take(rows.len());
        (0..).zip(of_rows).fold(0, |set, (bit, own)| set | Languages::from(is_spared(own)) << bit)
    }
}

/// What a row must have of some words that stand side by side, under `"match": "keywords"`.
/// `rows` are [`StopWords::rows`].
pub(super) fn keywords(operands: Vec<Operand>, has_required: bool, rows: &[Node]) -> Vec<Node> {
    let (sure, doubtful): (Vec<_>, Vec<_>) =
        operands.into_iter().partition(|own| own.spared_by == 0);
    let needed_in = |language: usize| {
        let those = |test: &dyn Fn(&Operand) -> bool| {
            Vec::from_iter((0..doubtful.len()).filter(|&at| test(&doubtful[at])))
        };
        let keywords = those(&|own| own.spared_by >> language & 1 == 0);
        if has_required || !sure.is_empty() || !keywords.is_empty() {
            return keywords;
        }
        let is_typing = doubtful.iter().any(|own| own.is_being_typed);
        those(&|own| own.is_being_typed || !is_typing)
    };
    let mut lists = Distinct::default();
    let list_of: Vec<_> = (0..rows.len().max(1)).map(|own| lists.intern(needed_in(own))).collect();
    let nodes = |list: &[usize]| Vec::from_iter(list.iter().map(|&at| doubtful[at].node.clone()));
    let branch = |(number, list): (usize, &Vec<usize>)| {
        let its_rows = rows.iter().zip(&list_of).filter(|(_, own)| **own == number);
        let its_rows = Node::any(its_rows.map(|(rows, _)| rows.clone()).collect());
        Node::all([nodes(list), vec![its_rows]].concat())
    };
    let others = match &lists[..] {
        [only] => nodes(only),
        _ => vec![Node::any(lists.iter().enumerate().map(branch).collect())],
    };
    sure.into_iter().map(|own| own.node).chain(others).collect()
}
