//! Groups of words or phrases that stand for each other.

use hashbrown::HashMap;

use super::Sequence;
use crate::analysis::{Analyzer, Token, Word};
use crate::{Error, Result, limits};

/// The terms that some member starts with: a node of the trie.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Start(usize);

#[derive(Debug, Default)]
pub(crate) struct Synonyms {
    groups: Vec<Vec<Sequence>>,
    /// A trie of the members.
    steps: HashMap<(Start, (u32, String)), Start>,
    /// The groups that have a member with just these terms.
    ending_at: HashMap<Start, Vec<usize>>,
}

impl Synonyms {
    pub(super) fn new(analyzer: &Analyzer, groups: &[Vec<String>]) -> Result<Self> {
        let (mut synonyms, mut words) = (Self::default(), 0);
        for (number, texts) in groups.iter().enumerate() {
            let mut members = Vec::new();
            for text in texts {
                let tokens = analyzer.query_groups(text).concat();
                words += tokens.len();
                check_words(words)?;
                members.extend((!tokens.is_empty()).then(|| sequence(analyzer, text, &tokens)));
            }
            members.sort();
            members.dedup();
            for member in &members {
                let end = member.iter().fold(Start::default(), |start, term| {
                    let new = Start(synonyms.steps.len() + 1);
                    *synonyms.steps.entry((start, term.clone())).or_insert(new)
                });
                synonyms.ending_at.entry(end).or_default().push(number);
            }
            synonyms.groups.push(members);
        }
        Ok(synonyms)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// `start` and one more term, if a member starts so.
    pub(super) fn step(&self, start: Start, term: &(u32, String)) -> Option<Start> {
        self.steps.get(&(start, term.clone())).copied()
    }

    /// The members of each group that has one with just these terms.
    pub(super) fn members(&self, start: Start) -> impl Iterator<Item = &Sequence> {
        self.ending_at.get(&start).into_iter().flatten().flat_map(|&group| &self.groups[group])
    }
}

pub(super) fn check_words(words: usize) -> Result<()> {
    if words > limits::SYNONYM_WORDS {
        return Err(Error::Limit(format!(
            "the synonyms come to more than the limit of {} words; pass fewer",
            limits::SYNONYM_WORDS
        )));
    }
    Ok(())
}

fn sequence(analyzer: &Analyzer, text: &str, tokens: &[Token]) -> Sequence {
    let mut word = Word::default();
    let term = |token: &Token| {
        analyzer.analyze(&text[token.start..token.end], &mut word);
        (token.ordinal - tokens[0].ordinal, word.term.clone())
    };
    tokens.iter().map(term).collect()
}
