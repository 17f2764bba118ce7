//! Finds a query's patterns in one text after another.

use std::cell::RefCell;
use std::ops::Range;

use hashbrown::HashMap;
use smallvec::{SmallVec, smallvec};

use super::phrases::PhraseRuns;
use super::{Passage, Run};
use crate::common::effort::Effort;
use crate::common::{budget, limits};
use crate::reading::query::{Analyzers, Expansion, ExpansionId, Query, Reach};
use crate::reading::search::closeness::{self, Distance};
use crate::storage::segment::hidden;
use crate::text::analysis::{Joiner, Language, Needle, Token, UnfinishedSplit, Word};
use crate::{Error, Result};

/// Bounds the memory of words already seen.
const MAX_KNOWN: usize = 20_000;

/// Indexes of lists of runs. There is one for each expansion, then one for each other term that an
/// expansion names.
type Lists = SmallVec<[usize; 2]>;

/// Terms in a row, each as its distance from the first and its list.
pub(super) type Sequence = Vec<(u32, usize)>;

/// What a word of a text is compared with, other than a term.
pub(super) enum Target {
    /// A word as written, a prefix or a word with typing errors.
    Near(Distance),
    Within(Needle),
    /// The second word of a split.
    Unfinished(UnfinishedSplit),
}

impl Target {
    pub fn grade(&self, word: &Word) -> f32 {
        match self {
            Self::Near(distance) => distance.grade(word.folded.as_bytes()),
            Self::Within(needle) => closeness::within(needle, word.into()),
            Self::Unfinished(split) => split.may_end_in(&word.term).into(),
        }
    }
}

/// A query's patterns, prepared once to be found in any number of texts.
pub(crate) struct Finder {
    /// Those of the languages that a text may be in. The first finds its tokens.
    pub(super) analyzers: Analyzers,
    /// The expansions of each pattern.
    patterns: Vec<Lists>,
    lists: usize,
    of_term: HashMap<String, Lists>,
    pub(super) targets: Vec<(ExpansionId, Target)>,
    /// The lists that take no part of a word.
    whole_only: Lists,
    /// What is compared with the hidden terms of joined words and of the whole text.
    pub(super) joined: Vec<(ExpansionId, Reach, Distance)>,
    /// The synonyms of several words, and the ways to split a word.
    pub(super) sequences: Vec<(ExpansionId, Vec<Sequence>)>,
    /// By a token's first byte: whether its term could be one that the query names.
    initials: [bool; 256],
    /// The lists of each word as written, cached so that each is stemmed once.
    known: RefCell<HashMap<Box<str>, Lists>>,
}

impl Finder {
    pub fn new(analyzers: Analyzers, query: &Query) -> Self {
        let (mut of_term, mut whole_only) = (HashMap::<String, Lists>::new(), Lists::new());
        let (mut targets, mut joined, mut sequences) = (Vec::new(), Vec::new(), Vec::new());
        let mut unfinished = Vec::new();
        for (id, expansion) in query.expansions.iter().enumerate() {
            match expansion {
                Expansion::Term(term) | Expansion::Forms(Word { term, .. }) => {
                    of_term.entry_ref(term).or_default().push(id);
                }
                Expansion::Words(words) => {
                    targets.push((id, Target::Near(Distance::new(&words.folded, words.reach))));
                    whole_only.extend(words.is_whole.then_some(id));
                }
                Expansion::Within(needle) => targets.push((id, Target::Within(needle.clone()))),
                Expansion::Hidden(text, reach) => {
                    joined.push((id, *reach, Distance::new(text, *reach)))
                }
                Expansion::Run(terms) => sequences.push((id, vec![terms.clone()])),
                Expansion::UnfinishedSplit(folded, analyzer) => {
                    unfinished.push((id, analyzer.unfinished_splits(folded)))
                }
                Expansion::Split(folded, analyzer) => {
                    let splits = analyzer.splits(folded).into_iter();
                    sequences.push((id, splits.map(|pair| (0..).zip(pair).collect()).collect()));
                }
            }
        }
        let mut lists = query.expansions.len();
        let mut part = |(distance, term): (u32, String)| {
            let list = of_term.entry(term).or_insert_with(|| smallvec![lists])[0];
            lists = lists.max(list + 1);
            (distance, list)
        };
        let mut sequence = |terms: Vec<_>| terms.into_iter().map(&mut part).collect();
        let sequences = sequences.into_iter();
        let mut sequences: Vec<_> =
            sequences.map(|(id, all)| (id, all.into_iter().map(&mut sequence).collect())).collect();
        let mut starts = Vec::new();
        for (id, splits) in unfinished {
            let sequence = |split: UnfinishedSplit| {
                of_term.entry_ref(&split.first).or_default().push(lists);
                starts.push(split.start.clone());
                targets.push((lists + 1, Target::Unfinished(split)));
                lists += 2;
                vec![(0, lists - 2), (1, lists - 1)]
            };
            sequences.push((id, splits.into_iter().map(sequence).collect()));
        }

        let is_kept = |byte: usize| {
            analyzers.iter().all(|own| own.language().keeps_ascii_initials())
                && (byte as u8).is_ascii_alphanumeric()
        };
        let mut initials = std::array::from_fn(|byte| !is_kept(byte));
        for initial in of_term.keys().chain(&starts).filter_map(|term| term.bytes().next()) {
            initials[usize::from(initial)] = true;
            initials[usize::from(initial.to_ascii_uppercase())] = true;
        }
        let patterns = query.patterns.iter();
        let patterns = patterns.map(|all| all.iter().map(|own| own.expansion).collect()).collect();
        let known = RefCell::default();
        Self {
            analyzers,
            patterns,
            lists,
            of_term,
            targets,
            whole_only,
            joined,
            sequences,
            initials,
            known,
        }
    }

    /// Finds every pattern in one pass over `text`. Fails if the text or its matches are over a
    /// limit.
    pub fn find(&self, text: &str, effort: &Effort<'_>) -> Result<Passage> {
        let (Passage { words, runs: lists }, _) = self.find_expansions(text, effort)?;
        let (mut runs, mut found) = (Vec::with_capacity(self.patterns.len()), 0);
        for expansions in &self.patterns {
            let own: &mut Vec<Run> =
                runs.push_mut(expansions.iter().flat_map(|&id| &lists[id]).copied().collect());
            own.sort();
            own.dedup();
            found += own.len();
            check_matches(found, words.len())?;
            effort.spend(expansions.len() + own.len())?;
        }
        Ok(Passage { words, runs })
    }

    /// The same with the runs of each list, and not of each pattern; and each hidden term that an
    /// expansion matched, as often as it did.
    pub(super) fn find_expansions(
        &self,
        text: &str,
        effort: &Effort<'_>,
    ) -> Result<(Passage, Vec<(ExpansionId, String)>)> {
        if text.len() > limits::FIELD_BYTES {
            let (bytes, limit) = (text.len(), limits::FIELD_BYTES);
            return Err(Error::Limit(format!(
                "the text's {bytes} bytes are over the limit of {limit}; pass a part of it"
            )));
        }
        budget::claim(2 * text.len())?;
        let (mut words, mut runs) =
            (Vec::with_capacity(text.len() / 5), vec![Vec::new(); self.lists]);
        let (mut found, mut joiner, mut joins) = (0, Joiner::default(), Vec::new());
        let (mut known, mut word) = (self.known.take(), Word::default());
        let outcome = self.analyzers[0].try_tokenize(text, |token| {
            let run =
                Run { ordinal: token.ordinal, start: token.start as u32, end: token.end as u32 };
            if run.ordinal as usize == words.len() {
                words.push(run.start..run.end);
            }
            if !self.joined.is_empty() {
                joins.extend(joiner.push(text, token));
            }
            let may_have_term = self.initials[usize::from(text.as_bytes()[token.start])];
            if !may_have_term && self.targets.is_empty() {
                return effort.spend(1);
            }
            let written = &text[token.start..token.end];
            let mut add = |lists: &Lists| {
                let takes = |list: &&usize| !token.is_part || !self.whole_only.contains(list);
                lists.iter().filter(takes).for_each(|&list| runs[list].push(run));
                found += lists.len();
                2 + lists.len()
            };
            let work = if let Some(lists) = known.get(written) {
                add(lists)
            } else {
                let lists = self.lists_of(written, may_have_term, &mut word, effort)?;
                let work = add(&lists) + (40 + 5 * self.targets.len()) * self.analyzers.len();
                if known.len() == MAX_KNOWN {
                    known.clear();
                }
                if written.len() <= limits::WORD_BYTES {
                    known.insert(written.into(), lists);
                }
                work
            };
            check_matches(found, words.len())?;
            effort.spend(work)
        });
        self.known.replace(known);
        outcome?;
        let mut hidden = Vec::new();
        joins.extend(joiner.finish());
        let with_inner = |run: Token| std::iter::once(run).chain(run.inner_runs(text));
        let joins = Vec::from_iter(joins.into_iter().flat_map(with_inner));
        for (run, term) in self.hidden_terms(text, &words, &joins) {
            for (id, reach, distance) in &self.joined {
                let typed = distance.matcher.text();
                if term.as_bytes()[0] == typed[0] && distance.grade(term.as_bytes()) > 0.0 {
                    let mut run = run;
                    if *reach == Reach::Longer {
                        run.end = self
                            .end_of(text, &words[run.ordinal as usize..], typed.len() - 1)
                            .min(run.end);
                    }
                    runs[*id].push(run);
                    hidden.push((*id, term.clone()));
                }
            }
            check_matches(found + hidden.len(), words.len())?;
            effort.spend(50 + 5 * self.joined.len())?;
        }
        for (id, sequences) in &self.sequences {
            runs[*id] = runs_of_any(sequences, &runs, words.len(), effort)?;
            found += runs[*id].len();
            check_matches(found, words.len())?;
        }
        Ok((Passage { words, runs }, hidden))
    }

    /// The hidden terms that an index would have for a text's `joins`, and for the whole of it.
    fn hidden_terms<'t>(
        &'t self,
        text: &'t str,
        words: &[Range<u32>],
        joins: &'t [Token],
    ) -> impl Iterator<Item = (Run, String)> + use<'t> {
        let is_short = hidden::is_short_field(text, words.len());
        let whole = words.first().zip(words.last()).filter(|_| is_short && !self.joined.is_empty());
        let whole = whole.map(|(first, last)| {
            let term = String::from(hidden::WHOLE_FIELD) + &hidden::of_field(&self.squashed(text));
            (Run { ordinal: 0, start: first.start, end: last.end }, term)
        });
        let of_join = |join: &Token| {
            let (squashed, mut terms) = (self.squashed(&text[join.start..join.end]), Vec::new());
            for analyzer in self.analyzers.iter().filter(|analyzer| analyzer.can_join(&squashed)) {
                let mut word = Word::default();
                analyzer.analyze(&squashed, &mut word);
                terms.extend([word.term, word.folded]);
            }
            terms.sort_unstable();
            terms.dedup();
            let run = Run { ordinal: join.ordinal, start: join.start as u32, end: join.end as u32 };
            terms.into_iter().map(move |term| (run, String::from(hidden::JOINED) + &term))
        };
        joins.iter().flat_map(of_join).chain(whole)
    }

    /// The end of the first of `words` with which they have so many bytes, once squashed.
    fn end_of(&self, text: &str, words: &[Range<u32>], bytes: usize) -> u32 {
        let mut so_far = 0;
        let is_enough = |word: &&Range<u32>| {
            so_far += self.squashed(&text[word.start as usize..word.end as usize]).len();
            so_far >= bytes
        };
        words.iter().find(is_enough).map_or(u32::MAX, |word| word.end)
    }

    fn squashed(&self, text: &str) -> String {
        let mut squashed = String::new();
        self.analyzers[0].squash(text, &mut squashed);
        squashed
    }

    /// The lists that a word belongs in. It is stemmed only if `may_have_term`.
    fn lists_of(
        &self,
        written: &str,
        may_have_term: bool,
        word: &mut Word,
        effort: &Effort<'_>,
    ) -> Result<Lists> {
        let mut lists = Lists::new();
        for &analyzer in &self.analyzers {
            let analyzer =
                if may_have_term { analyzer } else { analyzer.in_language(Language::None) };
            analyzer.try_analyze(written, word, effort)?;
            let near = self.targets.iter().filter(|target| target.1.grade(word) > 0.0);
            let own = self.of_term.get(&word.term).filter(|_| may_have_term).into_iter().flatten();
            lists.extend(near.map(|target| target.0).chain(own.copied()));
        }
        lists.sort_unstable();
        lists.dedup();
        Ok(lists)
    }
}

/// Fails if a text's matches would take memory out of proportion to its words.
pub(super) fn check_matches(matches: usize, words: usize) -> Result<()> {
    if matches <= 4 * words + limits::EXTRA_MARKS {
        return Ok(());
    }
    Err(Error::Limit(
        "the query matches each word of this text too many times; shorten the query".into(),
    ))
}

/// The occurrences of any of some sequences, in order.
pub(super) fn runs_of_any(
    sequences: &[Sequence],
    lists: &[Vec<Run>],
    words: usize,
    effort: &Effort<'_>,
) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for parts in sequences {
        let member = PhraseRuns { parts, lists, slop: 0, words };
        member.for_each(effort, &mut Vec::new(), |run| runs.push(run))?;
    }
    runs.sort_unstable();
    Ok(runs)
}
