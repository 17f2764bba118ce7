//! Marks what a query asks for in a text, or in its best passage.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::{Rc, Weak};

use hashbrown::HashSet;

use super::finder::check_matches;
use super::markup::{Markup, take_string};
use super::snippet::{self, Match};
use super::{Finder, Passage, Run, follow};
use crate::effort::Effort;
use crate::memo::Request;
use crate::options::Options;
use crate::query::{Pattern, Phrase, Query, SearchOptions};
use crate::view::View;
use crate::{OpenIndex, Result};

const SNIPPET_WORDS: usize = 24;

/// How much of a text to show.
#[derive(Clone, Copy)]
pub(crate) enum Extent {
    Whole,
    Snippet,
}

pub(crate) struct Highlighter {
    options: SearchOptions,
    markup: Markup,
    /// The most words to show, and what stands for the others.
    words: usize,
    ellipsis: String,
    /// All the queries' patterns, and as `sought` their distinct words and phrases.
    query: Query,
    finder: Finder,
    /// By clause. Worked out when a text first holds two.
    weights: OnceCell<Vec<u64>>,
    /// The rows that any of this depends on.
    view: OnceCell<Weak<View>>,
}

impl OpenIndex {
    pub(crate) fn highlight(
        &self,
        request: Request<'_>,
        text: &str,
        extent: Extent,
    ) -> Result<String> {
        let is_current = |kept: &Highlighter| {
            let is_same = |then: &Weak<View>| {
                self.view().is_ok_and(|now| std::ptr::eq(then.as_ptr(), Rc::as_ptr(now)))
            };
            kept.view.get().is_none_or(is_same)
        };
        let make = || Highlighter::new(self, request, extent);
        let memo = &self.index().highlighters[extent as usize];
        memo.get_or_make(request, is_current, make)?.show(self, text)
    }
}

impl Highlighter {
    fn new(index: &OpenIndex, [text, options]: Request<'_>, extent: Extent) -> Result<Self> {
        let mut options = Options::parse(options)?;
        let markup = Markup::parse(&mut options)?;
        let (words, ellipsis) = match extent {
            Extent::Whole => (usize::MAX, String::new()),
            Extent::Snippet => (
                options.take_count("words", 1)?.unwrap_or(SNIPPET_WORDS),
                take_string(&mut options, "ellipsis", "…")?,
            ),
        };
        let (options, view) = (SearchOptions::parse(index.index(), options)?, OnceCell::new());
        let mut queries = Query::parse_all(index.index(), text.unwrap_or_default(), &options)?;
        if let Some(key) = &options.like {
            queries.push(Query::empty().with_any_of(index.telling_terms(key, &options)?));
            let now = index.view()?;
            view.get_or_init(|| Rc::downgrade(now));
        }
        let (mut query, mut seen) = (Query::empty(), HashSet::new());
        for from in &queries {
            for phrase in &from.sought {
                let phrase = query.adopt_phrase(phrase, &from.patterns);
                query
                    .sought
                    .extend(seen.insert((phrase.parts.clone(), phrase.slop)).then_some(phrase));
            }
        }
        let finder = Finder::new(index.index().definition().language, &query.patterns);
        Ok(Self { options, markup, words, ellipsis, query, finder, weights: OnceCell::new(), view })
    }

    fn show(&self, index: &OpenIndex, text: &str) -> Result<String> {
        let effort = Effort::new(index.host());
        let passage = self.finder.find(text, &effort)?;
        let (mut matches, mut marks) = (Vec::new(), Vec::new());
        for (clause, phrase) in self.query.sought.iter().enumerate() {
            let found = |run| matches.push(Match { clause, run });
            find_phrase(&passage, phrase, &effort, found, &mut marks)?;
            check_matches(marks.len(), passage.words.len())?;
        }
        let (words, mut out) = (&passage.words, String::new());
        if words.len() <= self.words {
            self.markup.write(text, 0..text.len(), marks, &mut out)?;
            return Ok(out);
        }
        let alike;
        let weights = if matches.iter().all(|other| other.clause == matches[0].clause) {
            alike = vec![1; self.query.sought.len()];
            &alike
        } else {
            self.weights(index)?
        };
        let chosen = snippet::best_words(text, words, &matches, weights, self.words);
        out.extend((chosen.start > 0).then_some(self.ellipsis.as_str()));
        self.markup.write(text, snippet::bytes_of(text, words, &chosen), marks, &mut out)?;
        out.extend((chosen.end < words.len()).then_some(self.ellipsis.as_str()));
        Ok(out)
    }

    /// The sum of the idfs of each clause's words as typed, in thousandths.
    fn weights(&self, index: &OpenIndex) -> Result<&Vec<u64>> {
        if let Some(weights) = self.weights.get() {
            return Ok(weights);
        }
        let mut typed = Query::empty();
        let summand = |pattern: &Pattern| {
            let term = match pattern {
                Pattern::Term(term) | Pattern::Words { term: Some(term), .. } => term,
                Pattern::Words { folded, .. } => folded,
                Pattern::OneOf(members) => &members[0][0].1,
            };
            typed.score_term(term.clone())
        };
        let summands: Vec<usize> = self.query.patterns.iter().map(summand).collect();
        let search = index.start(typed, &self.options)?;
        self.view.get_or_init(|| Rc::downgrade(&search.view));
        let idf = |&(_, pattern): &(u32, usize)| {
            (search.scorer.idf(search.summands[summands[pattern]].df) * 1000.0) as u64 + 1
        };
        let weight = |phrase: &Phrase| phrase.parts.iter().map(idf).sum();
        Ok(self.weights.get_or_init(|| self.query.sought.iter().map(weight).collect()))
    }
}

/// Visits each run of a phrase, and marks it: whole, or word by word if it has slop.
fn find_phrase(
    passage: &Passage,
    phrase: &Phrase,
    effort: &Effort<'_>,
    mut visit: impl FnMut(Run),
    marks: &mut Vec<Range<usize>>,
) -> Result<()> {
    let parts = phrase.parts.iter().map(|&(distance, id)| (distance, &passage.runs[id][..]));
    let (later, bytes) = (parts.skip(1), |run: Run| run.start as usize..run.end as usize);
    let (mut path, mut marked) = (Vec::new(), HashSet::new());
    for &first in &passage.runs[phrase.parts[0].1] {
        if let Some(whole) = follow(first, later.clone(), phrase.slop, &mut path) {
            visit(whole);
            marks.push(bytes(if phrase.slop == 0 { whole } else { first }));
            if phrase.slop > 0 {
                let words = later.clone().zip(&path).map(|((_, runs), &at)| bytes(runs[at]));
                marks.extend(words.filter(|word| marked.insert(word.clone())));
            }
        }
        effort.spend(5 + 5 * path.len())?;
    }
    Ok(())
}
