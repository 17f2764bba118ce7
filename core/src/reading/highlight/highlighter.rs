//! Marks what a query asks for in a text, or in its best passage.

use std::cell::OnceCell;
use std::rc::{Rc, Weak};

use hashbrown::HashSet;
use smallvec::smallvec;

use super::Finder;
use super::finder::check_matches;
use super::markers::{Markers, take_string};
use super::phrases::PhraseRuns;
use super::snippet::{self, Match};
use crate::Result;
use crate::common::budget;
use crate::common::effort::Effort;
use crate::common::options::Options;
use crate::reading::query::{
    Distinct, Expansion, Pattern, Phrase, Query, SearchOptions, Statistics,
};
use crate::reading::reader::IndexReader;
use crate::reading::search::{Search, idf};
use crate::storage::searcher::Searcher;
use crate::text::visible::VisibleText;

const SNIPPET_WORDS: usize = 24;

/// How much of a text to show.
#[derive(Clone, Copy)]
pub(crate) enum Extent {
    Whole,
    Snippet,
}

/// How a text is shown.
#[derive(Clone)]
pub(crate) struct Style {
    markers: Markers,
    /// The most words to show, and what stands for the others.
    words: usize,
    ellipsis: String,
}

impl Style {
    pub fn take(options: &mut Options, extent: Extent) -> Result<Self> {
        let markers = Markers::parse(options)?;
        let (words, ellipsis) = match extent {
            Extent::Whole => (usize::MAX, String::new()),
            Extent::Snippet => (
                options.take_count("words", 1)?.unwrap_or(SNIPPET_WORDS),
                take_string(options, "ellipsis", "…")?,
            ),
        };
        Ok(Self { markers, words, ellipsis })
    }
}

/// A query and its options, prepared once and kept for as long as the same ones are asked for.
pub(crate) struct Highlighter {
    options: SearchOptions,
    /// The text field that the texts come from, if the caller has named it.
    field: Option<u8>,
    style: Style,
    /// Those of all shards.
    statistics: Option<Statistics>,
    /// All the queries' patterns, and as `sought` their distinct words and phrases.
    query: Query,
    finder: Finder,
    /// The weight of each word or phrase in choosing a snippet. They need statistics, so they are
    /// worked out only when a text first holds two different ones.
    weights: OnceCell<Vec<u64>>,
    /// The searcher that the query's terms or the weights came from, if either did.
    searcher: OnceCell<Weak<Searcher>>,
}

impl Highlighter {
    /// `options` are those of `inlay_highlight` or `inlay_snippet`.
    pub fn new(
        index: &IndexReader,
        text: Option<&str>,
        options: Option<&str>,
        extent: Extent,
    ) -> Result<Self> {
        let mut options = Options::parse(options)?;
        let field = index.definition().take_text_field(&mut options)?;
        let style = Style::take(&mut options, extent)?;
        Self::with_style(
            index,
            (text.unwrap_or_default(), index.text_options(options)?),
            field,
            style,
        )
    }

    pub fn with_style(
        index: &IndexReader,
        (text, mut options): (&str, SearchOptions),
        field: Option<u8>,
        style: Style,
    ) -> Result<Self> {
        let (statistics, searcher) = (options.statistics.take(), OnceCell::new());
        let mut queries = index.queries(text, &options)?;
        if let Some(key) = &options.like {
            queries.push(Query::empty().with_any_of(index.interesting_terms(key, &options)?));
        }
        let (schema, analyzers) = (index.schema()?, &queries[0].analyzers);
        if options.like.is_some() || queries[0].depends_on_rows(schema) {
            let now = index.searcher()?;
            searcher.get_or_init(|| Rc::downgrade(now));
        }
        let (mut query, mut seen) = (Query::empty(), HashSet::new());
        for from in &queries {
            for phrase in &from.sought {
                if field.is_some_and(|field| !phrase.fields.contains(field)) {
                    continue;
                }
                let phrase = query.adopt_phrase(phrase, from);
                if seen.insert((phrase.parts.clone(), phrase.slop)) {
                    query.sought.push(phrase);
                }
            }
        }
        let analyzers = match schema.language_of_field(field) {
            Some(language) => smallvec![schema.analyzer.in_language(language)],
            None => analyzers.clone(),
        };
        let finder = Finder::new(analyzers, &query);
        Ok(Self {
            options,
            field,
            style,
            statistics,
            query,
            finder,
            weights: OnceCell::new(),
            searcher,
        })
    }

    /// Whether it was made from what `index` now sees.
    pub fn is_current(&self, index: &IndexReader) -> bool {
        let is_same = |then: &Weak<Searcher>| {
            index.searcher().is_ok_and(|now| std::ptr::eq(then.as_ptr(), Rc::as_ptr(now)))
        };
        index
            .schema()
            .is_ok_and(|schema| schema.analyzer.rules() == self.finder.analyzers[0].rules())
            && self.searcher.get().is_none_or(is_same)
    }

    pub fn show(&self, index: &IndexReader, source: &str) -> Result<String> {
        let effort = Effort::new(index.host());
        let markup = index.definition().markup_of(self.field, source);
        let visible = VisibleText::new(markup, source.into(), &effort)?;
        let text = &*visible.text;
        let passage = self.finder.find(text, &effort)?;
        let (mut matches, mut marks) = (Vec::new(), Vec::new());
        for (clause, phrase) in self.query.sought.iter().enumerate() {
            let (first, Phrase { parts, slop, .. }) = (matches.len(), phrase);
            let runs =
                PhraseRuns { parts, lists: &passage.runs, slop: *slop, words: passage.words() };
            runs.for_each(&effort, &mut marks, |run| {
                if *slop > 0 || !visible.has_break_in(run.bytes()) {
                    matches.push(Match { clause, run });
                }
            })?;
            // A phrase with slop is marked word by word, and any other whole.
            if *slop == 0 {
                budget::claim(2 * size_of_val(&matches[first..]))?;
                marks.extend(matches[first..].iter().map(|found| found.run.bytes()));
            }
            check_matches(marks.len(), passage.words.len())?;
        }
        let (words, mut out) = (&passage.words, String::new());
        if words.len() <= self.style.words {
            self.style.markers.write(text, 0..text.len(), marks, &mut out, &effort)?;
            return Ok(out);
        }
        let alike;
        // A minimal index ranks nothing, so all its words weigh the same.
        let is_minimal = index.definition().is_minimal();
        let weights = if is_minimal || matches.iter().all(|other| other.clause == matches[0].clause)
        {
            alike = vec![1; self.query.sought.len()];
            &alike
        } else {
            self.weights(index)?
        };
        budget::claim(64 * matches.len())?;
        let chosen = snippet::best_words(text, words, &matches, weights, self.style.words);
        if chosen.start > 0 {
            out.push_str(&self.style.ellipsis);
        }
        self.style.markers.write(
            text,
            snippet::bytes_of(text, words, &chosen),
            marks,
            &mut out,
            &effort,
        )?;
        if chosen.end < words.len() {
            out.push_str(&self.style.ellipsis);
        }
        Ok(out)
    }

    /// What these rows add to the statistics that choose a snippet.
    pub fn statistics(&self, index: &IndexReader) -> Result<Statistics> {
        self.search_terms(index)?.0.statistics(index.host())
    }

    /// The sum of the idfs of each clause's words as typed, in thousandths.
    fn weights(&self, index: &IndexReader) -> Result<&Vec<u64>> {
        if let Some(weights) = self.weights.get() {
            return Ok(weights);
        }
        let (search, clauses) = self.search_terms(index)?;
        self.searcher.get_or_init(|| Rc::downgrade(&search.searcher));
        let weight = |&(_, pattern): &(u32, usize)| {
            let (clause, own) = (clauses[pattern], &search.figures);
            let shared = self
                .statistics
                .as_ref()
                .and_then(|all| all.of_term(&search.query.scored[clause].name));
            (idf(shared.unwrap_or((own.rows, own.dfs[clause]))) * 1000.0) as u64 + 1
        };
        let weight = |phrase: &Phrase| phrase.parts.iter().map(weight).sum();
        Ok(self.weights.get_or_init(|| self.query.sought.iter().map(weight).collect()))
    }

    /// A search for the terms of the words as typed, and which of its clauses each pattern has.
    fn search_terms(&self, index: &IndexReader) -> Result<(Search, Vec<usize>)> {
        let mut terms = Distinct::default();
        let clause = |pattern: &Pattern| {
            let term = match &self.query.expansions[pattern[0].expansion] {
                Expansion::Term(term)
                | Expansion::Hidden(term, _)
                | Expansion::Split(term, _)
                | Expansion::UnfinishedSplit(term, _) => term,
                Expansion::Forms(word) => &word.term,
                Expansion::Words(words) => &words.folded,
                Expansion::Run(terms) => &terms[0].1,
                Expansion::Within(needle) => needle.folded(),
            };
            terms.intern(term.clone())
        };
        let clauses: Vec<usize> = self.query.patterns.iter().map(clause).collect();
        Ok((index.start(Query::empty().with_any_of(terms.to_vec()), &self.options)?, clauses))
    }
}
