//! Finds the commonest entries of several segments' dictionaries, reading few of the others.
//!
//! Each dictionary is visited best first. An entry is counted over all segments when any meets it,
//! and the search stops once the dictionaries' next ranks show that nothing unseen can win.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use hashbrown::HashSet;

use super::Candidate;
use crate::Result;
use crate::store::tree::{BestFirst, Rank};

/// The best candidates so far.
pub(super) struct Leaders {
    pub wanted: usize,
    /// What other fields have already made a candidate need.
    least: u64,
    best: BTreeSet<(Reverse<u64>, Vec<u8>, Vec<u8>)>,
}

impl Leaders {
    pub fn new(wanted: usize, least: u64) -> Self {
        Self { wanted, least, best: BTreeSet::new() }
    }

    /// The count and value to beat; with too few candidates yet, any value will do.
    fn last(&self) -> (u64, Option<&[u8]>) {
        match self.best.last().filter(|_| self.best.len() == self.wanted) {
            Some((Reverse(count), value, _)) => (*count, Some(value)),
            None => (self.least, None),
        }
    }

    pub fn could_take(&self, count: u64) -> bool {
        count >= self.last().0
    }

    pub fn offer(&mut self, candidate: Candidate) {
        self.best.insert((Reverse(candidate.count), candidate.value, candidate.key));
        if self.best.len() > self.wanted {
            self.best.pop_last();
        }
    }

    pub fn into_candidates(self) -> impl Iterator<Item = Candidate> {
        self.best.into_iter().map(|(Reverse(count), value, key)| Candidate { count, value, key })
    }
}

/// One field's dictionaries.
pub(super) trait Dictionary {
    /// The key of the entry that a segment's [`BestFirst`] gave.
    fn key(&mut self, segment: usize, id: u32) -> Result<Vec<u8>>;

    /// No entry of this rank's count that is still to come is spelled below this.
    fn least_spelling(&mut self, segment: usize, rank: Rank) -> Result<Vec<u8>>;

    /// Counts an entry over all segments, and offers it if it is wanted.
    fn consider(&mut self, key: Vec<u8>, leaders: &mut Leaders) -> Result<()>;
}

pub(super) struct Source<'a> {
    pub segment: usize,
    /// Whether its ranks bound counts over the whole index, rather than over its own segment.
    pub is_counted: bool,
    pub entries: BestFirst<'a>,
}

pub(super) fn search(
    dictionary: &mut dyn Dictionary,
    mut sources: Vec<Source<'_>>,
    leaders: &mut Leaders,
) -> Result<()> {
    let mut seen = HashSet::new();
    // For each source, a rank and the least spelling at it.
    let mut spellings: Vec<Option<(Rank, Vec<u8>)>> = vec![None; sources.len()];
    loop {
        let heads = || {
            sources
                .iter()
                .enumerate()
                .filter_map(|(at, source)| Some((at, source.is_counted, source.entries.peek()?)))
        };
        let counted = heads().filter(|head| head.1).map(|head| head.2.count).max().unwrap_or(0);
        let unseen = heads()
            .filter(|head| !head.1)
            .fold(counted, |sum, head| sum.saturating_add(head.2.count));
        let (least, last_value) = leaders.last();
        let mut next =
            heads().max_by_key(|head| head.2.count).filter(|_| unseen >= least).map(|head| head.0);
        if let Some(last_value) = last_value.filter(|_| unseen == least) {
            // Only a tie is left to win. An entry that ties is at the head's count in a counted
            // source, and in every other one: so it is spelled no lower than their heads.
            let (mut lowest_counted, mut highest_other) = (None, None);
            for (at, is_counted, rank) in heads().filter(|head| !head.1 || head.2.count == counted)
            {
                if spellings[at].as_ref().is_none_or(|known| known.0 != rank) {
                    spellings[at] =
                        Some((rank, dictionary.least_spelling(sources[at].segment, rank)?));
                }
                let spelling = |at: usize| spellings[at].as_ref().map(|known| &known.1);
                if is_counted && lowest_counted.is_none_or(|lowest| spelling(at) < spelling(lowest))
                {
                    lowest_counted = Some(at);
                } else if !is_counted
                    && highest_other.is_none_or(|highest| spelling(at) > spelling(highest))
                {
                    highest_other = Some(at);
                }
            }
            let can_win = |at: &usize| {
                spellings[*at].as_ref().is_some_and(|known| known.1[..] <= *last_value)
            };
            let contenders = || lowest_counted.iter().chain(&highest_other);
            next = contenders().next().copied().filter(|_| contenders().all(can_win));
        }
        let Some(source) = next.map(|at| &mut sources[at]) else { return Ok(()) };
        if let Some(id) = source.entries.step()? {
            let key = dictionary.key(source.segment, id)?;
            if seen.insert(key.clone()) {
                dictionary.consider(key, leaders)?;
            }
        }
    }
}
