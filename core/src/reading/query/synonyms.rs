//! Groups of words or phrases that stand for each other.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use hashbrown::HashMap;

use super::Sequence;
use crate::common::effort::Effort;
use crate::common::{budget, limits};
use crate::text::analysis::{Analyzer, Word};
use crate::{Error, Result};

/// A node of the trie: a sequence of terms that some member starts with. The default is the root.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Start(usize);

/// The option `synonyms`, which is read in each language when a query first needs that.
#[derive(Debug)]
pub(crate) struct Thesaurus {
    groups: Vec<Vec<String>>,
    read: RefCell<Vec<(Analyzer, Rc<Synonyms>)>>,
}

/// The groups in one language.
#[derive(Debug, Default)]
pub(super) struct Synonyms {
    /// Each member with the node at which it ends.
    groups: Vec<Vec<(Start, Sequence)>>,
    /// A trie of the members.
    steps: HashMap<(Start, (u32, String)), Start>,
    /// The same steps by the folded word, in order, for a word that is still being typed.
    steps_by_word: BTreeMap<(Start, u32, String), Start>,
    /// The groups that have a member with just these terms.
    ending_at: HashMap<Start, Vec<usize>>,
}

/// An index's default synonyms, with the analyzer that read them.
#[derive(Default)]
pub(crate) struct SynonymCache(RefCell<Option<(Analyzer, Rc<Thesaurus>)>>);

impl SynonymCache {
    pub(super) fn get(&self, analyzer: Analyzer) -> Option<Rc<Thesaurus>> {
        let kept = self.0.borrow();
        kept.as_ref().filter(|(own, _)| *own == analyzer).map(|(_, synonyms)| synonyms.clone())
    }

    pub(super) fn set(&self, analyzer: Analyzer, synonyms: Rc<Thesaurus>) {
        self.0.replace(Some((analyzer, synonyms)));
    }
}

impl Thesaurus {
    /// Reads the groups in the default language at once, to fail if they are over a limit.
    pub(super) fn new(
        default: Analyzer,
        groups: Vec<Vec<String>>,
        effort: &Effort<'_>,
    ) -> Result<Self> {
        let thesaurus = Self { groups, read: RefCell::default() };
        if !thesaurus.is_empty() {
            thesaurus.read_by(default, effort)?;
        }
        Ok(thesaurus)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub(super) fn read_by(&self, analyzer: Analyzer, effort: &Effort<'_>) -> Result<Rc<Synonyms>> {
        if let Some((_, known)) = self.read.borrow().iter().find(|(own, _)| *own == analyzer) {
            return Ok(known.clone());
        }
        let synonyms = Rc::new(Synonyms::new(&analyzer, &self.groups, effort)?);
        self.read.borrow_mut().push((analyzer, synonyms.clone()));
        Ok(synonyms)
    }
}

impl Synonyms {
    fn new(analyzer: &Analyzer, groups: &[Vec<String>], effort: &Effort<'_>) -> Result<Self> {
        let (mut synonyms, mut words, mut word) = (Self::default(), 0, Word::default());
        for (number, texts) in groups.iter().enumerate() {
            let mut members = Vec::new();
            for text in texts {
                if text.len() > limits::QUERY_BYTES {
                    return Err(Error::Limit(format!(
                        "a synonym is over the limit of {} bytes; shorten it",
                        limits::QUERY_BYTES
                    )));
                }
                budget::claim(text.len() * Analyzer::GROUP_BYTES_PER_BYTE)?;
                effort.spend(10 + text.len())?;
                let tokens = analyzer.query_groups(text).concat();
                words += tokens.len();
                check_words(words)?;
                let (mut member, mut end) = (Sequence::new(), Start::default());
                for token in &tokens {
                    analyzer.try_analyze(&text[token.start..token.end], &mut word, effort)?;
                    let distance = token.ordinal - tokens[0].ordinal;
                    let step = member.push_mut((distance, word.term.clone())).clone();
                    let (start, new) = (end, Start(synonyms.steps.len() + 1));
                    end = *synonyms.steps.entry((start, step)).or_insert(new);
                    synonyms.steps_by_word.insert((start, distance, word.folded.clone()), end);
                    effort.spend(40)?;
                }
                if !member.is_empty() {
                    let groups = synonyms.ending_at.entry(end).or_default();
                    if groups.last() != Some(&number) {
                        groups.push(number);
                        members.push((end, member));
                    }
                }
            }
            synonyms.groups.push(members);
        }
        Ok(synonyms)
    }

    /// The node after `start` and one more term, if any member goes on so.
    pub(super) fn step(&self, start: Start, term: &(u32, String)) -> Option<Start> {
        self.steps.get(&(start, term.clone())).copied()
    }

    /// The same for a folded word.
    pub(super) fn step_by_word(&self, start: Start, distance: u32, folded: &str) -> Option<Start> {
        self.steps_by_word.get(&(start, distance, folded.to_owned())).copied()
    }

    /// The nodes after `start` and one more word, which is longer than `folded` and starts with it.
    pub(super) fn steps_to_longer(
        &self,
        start: Start,
        distance: u32,
        folded: &str,
    ) -> impl Iterator<Item = Start> {
        let key = |end: char| (start, distance, format!("{folded}{end}"));
        self.steps_by_word.range(key('\0')..key(char::MAX)).map(|(_, &next)| next)
    }

    /// The other members of each group that has one with just the terms that lead to `end`.
    pub(super) fn others(&self, end: Start) -> impl Iterator<Item = &Sequence> {
        let groups = self.ending_at.get(&end).into_iter().flatten();
        let members = groups.flat_map(|&group| &self.groups[group]);
        members.filter(move |member| member.0 != end).map(|member| &member.1)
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
