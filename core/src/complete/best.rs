//! Finds the commonest entries of several fields' dictionaries, reading few of the others.
//!
//! Each segment's dictionary is visited best first. An entry is counted over all segments when any
//! meets it, and the search stops once the next ranks show that nothing unseen can win.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use super::keys::SmallestKeys;
use crate::Result;
use crate::effort::Effort;
use crate::store::tree::{BestFirst, Rank};
use crate::view::Holdings;

/// A value or word of one field.
pub(super) struct Candidate {
    pub count: u64,
    pub value: Vec<u8>,
    /// Its field's place among those completed, which are in order of name.
    pub field: usize,
    /// In its dictionary.
    pub key: Vec<u8>,
    /// Only of a value.
    pub holdings: Holdings,
}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        (Reverse(self.count), &self.value, self.field, &self.key).cmp(&(
            Reverse(other.count),
            &other.value,
            other.field,
            &other.key,
        ))
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Candidate {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Candidate {}

/// The best candidates so far.
pub(super) struct Leaders {
    pub wanted: usize,
    /// The worst on top.
    best: BinaryHeap<Candidate>,
}

impl Leaders {
    pub fn new(wanted: usize) -> Self {
        Self { wanted, best: BinaryHeap::with_capacity(wanted.min(64) + 1) }
    }

    /// The candidate to beat, once there are enough.
    fn last(&self) -> Option<&Candidate> {
        self.best.peek().filter(|_| self.best.len() == self.wanted)
    }

    /// No lower count can win.
    pub fn least(&self) -> u64 {
        self.last().map_or(1, |last| last.count)
    }

    pub fn offer(&mut self, candidate: Candidate) {
        self.best.push(candidate);
        if self.best.len() > self.wanted {
            self.best.pop();
        }
    }

    pub fn into_sorted(self) -> Vec<Candidate> {
        self.best.into_sorted_vec()
    }
}

/// One field's dictionaries.
pub(super) trait Dictionary {
    /// Moves the source `at` on. An entry that is new is counted over all segments, and offered if it
    /// is wanted.
    fn step(&mut self, sources: &mut [Source<'_>], at: usize, leaders: &mut Leaders) -> Result<()>;

    /// No entry of this rank's count that is still to come is spelled below this.
    fn least_spelling(&mut self, segment: usize, rank: Rank) -> Result<Vec<u8>>;

    /// Offers the best entries by going through the rows that count, which takes about
    /// [`Dictionary::cost_of_tally`].
    fn tally(&mut self, leaders: &mut Leaders) -> Result<()>;

    fn cost_of_tally(&self, rows: u64) -> u64;

    fn find_keys(&mut self, candidate: &Candidate, keys: &mut SmallestKeys<'_>) -> Result<()>;
}

pub(super) struct Source<'a> {
    pub segment: usize,
    /// Whether its ranks bound counts over the whole index, rather than over its own segment.
    is_counted: bool,
    pub entries: BestFirst<'a>,
    /// A rank, and the least spelling at it.
    spelling: (Option<Rank>, Vec<u8>),
}

impl<'a> Source<'a> {
    pub fn new(segment: usize, is_counted: bool, entries: BestFirst<'a>) -> Self {
        Self { segment, is_counted, entries, spelling: Default::default() }
    }

    /// No entry still to come has a higher one.
    pub fn count(&self) -> u64 {
        self.entries.peek().map_or(0, |rank| rank.count)
    }
}

/// The search of one field.
pub(super) struct Field<'a> {
    pub dictionary: Box<dyn Dictionary + 'a>,
    /// The largest segment first.
    sources: Vec<Source<'a>>,
    /// No entry still unseen has a higher count.
    unseen: u64,
}

impl<'a> Field<'a> {
    pub fn new(dictionary: impl Dictionary + 'a, sources: Vec<Source<'a>>) -> Self {
        let mut field = Self { dictionary: Box::new(dictionary), sources, unseen: 0 };
        field.update();
        field
    }

    fn update(&mut self) {
        let (mut counted, mut others) = (0, 0u64);
        for source in &self.sources {
            match source.is_counted {
                true => counted = source.count().max(counted),
                false => others = others.saturating_add(source.count()),
            }
        }
        self.unseen = others.saturating_add(counted);
    }

    /// The source whose next count is highest. Of equals, the largest counted segment most likely
    /// has the winners, and the smallest other one is soonest out of the sum.
    fn highest(&self) -> Option<usize> {
        (0..self.sources.len()).max_by_key(|&at| {
            let source = &self.sources[at];
            (source.count(), if source.is_counted { -(at as isize) } else { at as isize })
        })
    }

    /// The source to go on with when only a tie is left to win, if one can be. An entry that ties
    /// is at the head's count in a counted source, and in every other one: so it is spelled no
    /// lower than their heads.
    fn tying(&mut self, last: &Candidate) -> Result<Option<usize>> {
        let counted =
            self.sources.iter().filter(|source| source.is_counted).map(Source::count).max();
        let (mut lowest_counted, mut highest_other) = (None, None);
        for at in 0..self.sources.len() {
            let source = &mut self.sources[at];
            let is_counted = source.is_counted;
            let rank =
                source.entries.peek().filter(|rank| !is_counted || Some(rank.count) == counted);
            let Some(rank) = rank else { continue };
            if source.spelling.0 != Some(rank) {
                source.spelling =
                    (Some(rank), self.dictionary.least_spelling(source.segment, rank)?);
            }
            let spelling = |at: usize| &self.sources[at].spelling.1;
            if is_counted && lowest_counted.is_none_or(|lowest| spelling(at) < spelling(lowest)) {
                lowest_counted = Some(at);
            } else if !is_counted
                && highest_other.is_none_or(|highest| spelling(at) > spelling(highest))
            {
                highest_other = Some(at);
            }
        }
        let mut contenders = lowest_counted.iter().chain(&highest_other);
        let can_win = contenders.all(|&at| self.sources[at].spelling.1 <= last.value);
        Ok(lowest_counted.or(highest_other).filter(|_| can_win))
    }
}

/// Returns false if it gave up, having spent `budget`.
pub(super) fn search(
    fields: &mut [Field<'_>],
    leaders: &mut Leaders,
    effort: &Effort<'_>,
    budget: u64,
) -> Result<bool> {
    let deadline = effort.spent().saturating_add(budget);
    while effort.spent() < deadline {
        let most_promising = fields.iter_mut().max_by_key(|field| field.unseen);
        let Some(field) = most_promising.filter(|field| field.unseen >= leaders.least()) else {
            return Ok(true);
        };
        let next = match leaders.last() {
            Some(last) if last.count == field.unseen => field.tying(last)?,
            _ => field.highest(),
        };
        match next {
            Some(at) => field.dictionary.step(&mut field.sources, at, leaders)?,
            None => field.sources.clear(),
        }
        field.update();
        effort.spend(30)?;
    }
    Ok(false)
}
