//! Where a query's patterns occur in a text that is not in the index.

use hashbrown::HashMap;
use smallvec::SmallVec;

use crate::analysis::{Analyzer, Token, Word};
use crate::query::{Pattern, PatternId, Query};
use crate::search::typos::Target;
use crate::{Error, Result, limits};

/// A run of tokens: the first and the last.
pub(crate) type Run = (Token, Token);

pub(crate) struct Passage {
    pub tokens: Vec<Token>,
    /// By pattern, in order.
    pub runs: Vec<Vec<Run>>,
}

impl Passage {
    pub fn new(analyzer: &Analyzer, query: &Query, text: &str) -> Result<Self> {
        if text.len() > limits::FIELD_BYTES {
            let (bytes, limit) = (text.len(), limits::FIELD_BYTES);
            return Err(Error::Limit(format!(
                "the text's {bytes} bytes are over the limit of {limit}; pass a part of it"
            )));
        }
        // Each term that the query names gets a list of tokens, behind one for each pattern.
        let mut lists: HashMap<&str, usize> = HashMap::new();
        let mut targets = Vec::new();
        for (id, pattern) in query.patterns.iter().enumerate() {
            let mut name = |term| {
                let next = query.patterns.len() + lists.len();
                lists.entry(term).or_insert(next);
            };
            match pattern {
                Pattern::Term(term) => name(term),
                Pattern::OneOf(members) => members.iter().flatten().for_each(|part| name(&part.1)),
                Pattern::Words { folded, is_prefix, typos, term } => {
                    targets.push((id, Target::new(folded, *is_prefix, *typos), term))
                }
            }
        }
        let mut held: Vec<Vec<Token>> = vec![Vec::new(); query.patterns.len() + lists.len()];
        let (mut tokens, mut word) = (Vec::new(), Word::default());
        let mut known: HashMap<&str, SmallVec<[usize; 2]>> = HashMap::new();
        analyzer.tokenize(text, |token| {
            let written = &text[token.start..token.end];
            let found = known.entry(written).or_insert_with(|| {
                analyzer.analyze(written, &mut word);
                let near = targets.iter().filter(|(_, target, term)| {
                    term.as_ref() == Some(&word.term) || target.matches(word.folded.as_bytes())
                });
                near.map(|target| target.0).chain(lists.get(word.term.as_str()).copied()).collect()
            });
            found.iter().for_each(|&list| held[list].push(token));
            tokens.push(token);
        });
        let of_term = |term: &str| &held[lists[term]][..];
        let alone = |tokens: &[Token]| tokens.iter().map(|&token| (token, token)).collect();
        let runs = query.patterns.iter().enumerate().map(|(id, pattern)| match pattern {
            Pattern::Term(term) => alone(of_term(term)),
            Pattern::Words { .. } => alone(&held[id]),
            Pattern::OneOf(members) => {
                let mut runs: Vec<Run> = Vec::new();
                for member in members {
                    let at = |first: &Token, (distance, term): &(u32, String)| {
                        let tokens = of_term(term);
                        tokens
                            .binary_search_by_key(&(first.ordinal + distance), |token| {
                                token.ordinal
                            })
                            .ok()
                            .map(|at| tokens[at])
                    };
                    let run = |first: &Token| {
                        Some((
                            *first,
                            member[1..].iter().try_fold(*first, |_, part| at(first, part))?,
                        ))
                    };
                    runs.extend(of_term(&member[0].1).iter().filter_map(run));
                }
                runs.sort_by_key(|run| run.0.ordinal);
                runs
            }
        });
        Ok(Self { runs: runs.collect(), tokens })
    }

    /// The text's length.
    pub fn words(&self) -> u32 {
        self.tokens.last().map_or(0, |token| token.ordinal + 1)
    }

    pub fn count(&self, pattern: PatternId) -> usize {
        self.runs[pattern].len()
    }
}
