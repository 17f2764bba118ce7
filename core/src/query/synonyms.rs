//! Groups of words or phrases that stand for each other.

use hashbrown::HashMap;

use super::Sequence;
use crate::analysis::{Analyzer, Word};

#[derive(Debug, Clone, Default)]
pub(crate) struct Synonyms {
    groups: Vec<Vec<Sequence>>,
    /// The groups that each member belongs to.
    by_member: HashMap<Sequence, Vec<usize>>,
    /// The most terms in a member.
    pub longest: usize,
}

impl Synonyms {
    pub fn new(analyzer: &Analyzer, groups: &[Vec<String>]) -> Self {
        let mut synonyms = Self::default();
        for (number, members) in groups.iter().enumerate() {
            let members = members.iter().map(|member| sequence(analyzer, member));
            let members: Vec<Sequence> = members.filter(|member| !member.is_empty()).collect();
            for member in &members {
                synonyms.longest = synonyms.longest.max(member.len());
                synonyms.by_member.entry(member.clone()).or_default().push(number);
            }
            synonyms.groups.push(members);
        }
        synonyms
    }

    /// All that `member` stands for, itself included, if it stands for anything else.
    pub fn of(&self, member: &Sequence) -> Option<Vec<Sequence>> {
        let groups = self.by_member.get(member)?;
        let mut all: Vec<Sequence> =
            groups.iter().flat_map(|&group| self.groups[group].clone()).collect();
        all.sort();
        all.dedup();
        (all.len() > 1).then_some(all)
    }
}

fn sequence(analyzer: &Analyzer, text: &str) -> Sequence {
    let tokens = analyzer.query_groups(text).concat();
    let mut word = Word::default();
    let term = |token: &crate::analysis::Token| {
        analyzer.analyze(&text[token.start..token.end], &mut word);
        (token.ordinal - tokens[0].ordinal, word.term.clone())
    };
    tokens.iter().map(term).collect()
}
