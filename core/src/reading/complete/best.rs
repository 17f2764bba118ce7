//! Finds the commonest entries of several fields' dictionaries, reading few of the others.
//!
//! This is the threshold algorithm of Fagin, Lotem and Naor, "Optimal Aggregation Algorithms for
//! Middleware" (PODS 2001). Each segment's dictionary is a *source*, visited best first. An entry
//! is counted over all segments, in a batch, when any source meets it. The search stops once the
//! sources' next counts show that no unseen entry can win.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use hashbrown::HashSet;

use super::Context;
use super::keys::SmallestKeys;
use super::scan::Scanned;
use super::sorted::Matches;
use crate::Result;
use crate::common::effort::Effort;
use crate::common::rows::RowSet;
use crate::storage::file::tree::{BestFirst, Rank, Ranking};
use crate::storage::searcher::Holdings;

/// The most entries that are counted together, and the most steps taken to meet them.
const BATCH: usize = 32;
const BATCH_STEPS: usize = 4 * BATCH;

/// A value or word of one field.
pub(super) struct Candidate {
    pub count: u64,
    pub value: Vec<u8>,
    /// Its field's place among those completed, which are in order of name.
    pub field: usize,
    /// Its key in the field's dictionary.
    pub key: Vec<u8>,
    pub places: Places,
}

/// Where a candidate's rows are.
pub(super) enum Places {
    Value(Holdings),
    /// The word's term, and the segments that may have it.
    Word(Vec<u8>, Vec<usize>),
}

/// Limits how far a source advances at once. It always takes one step.
#[derive(Clone, Copy)]
pub(super) struct StepLimit {
    /// It stops when its next count is no longer above this.
    above: u64,
    /// It stops when it has met this many new entries.
    entries: usize,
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

/// For each field, the keys of the entries that earlier passes have given.
pub(super) type Given = [HashSet<Vec<u8>>];

/// A top-k collector of candidates.
pub(super) struct TopCandidates<'a> {
    pub wanted: usize,
    given: &'a Given,
    /// A heap with the worst candidate on top.
    best: BinaryHeap<Candidate>,
}

impl<'a> TopCandidates<'a> {
    pub fn new(wanted: usize, given: &'a Given) -> Self {
        Self { wanted, given, best: BinaryHeap::with_capacity(wanted.min(64) + 1) }
    }

    /// How many of a field's best entries are sure to include all that are wanted.
    pub fn needed_of(&self, field: usize) -> usize {
        self.wanted.saturating_add(self.given[field].len())
    }

    /// The candidate to beat, once there are enough.
    fn last(&self) -> Option<&Candidate> {
        debug_assert!(self.best.len() <= self.wanted);
        if self.best.len() == self.wanted { self.best.peek() } else { None }
    }

    /// The threshold: no lower count can win.
    pub fn least(&self) -> u64 {
        self.last().map_or(1, |last| last.count)
    }

    pub fn offer(&mut self, candidate: Candidate) {
        if self.given[candidate.field].contains(&candidate.key) {
            return;
        }
        self.best.push(candidate);
        if self.best.len() > self.wanted {
            self.best.pop();
        }
    }

    pub fn into_sorted(self) -> Vec<Candidate> {
        self.best.into_sorted_vec()
    }
}

/// One field's dictionaries, as one pass searches them.
pub(super) trait Dictionary<'a> {
    /// The sources of the entries that match, the largest segment's first.
    fn sources(&self) -> Result<Vec<Source<'a>>>;

    /// The entries of one segment that match, of which about `wanted` will be needed.
    fn matches(&self, segment: usize, wanted: usize) -> Result<Box<dyn Matches + 'a>>;

    /// Counts and offers those of a segment's entries that are new.
    fn offer_at(
        &mut self,
        segment: usize,
        ascending: &[u32],
        top: &mut TopCandidates,
    ) -> Result<()>;

    /// Moves the source `at` on. The entries that are new are counted over all segments, and
    /// offered if they are wanted.
    fn step(
        &mut self,
        sources: &mut [Source<'_>],
        at: usize,
        limit: StepLimit,
        top: &mut TopCandidates,
    ) -> Result<()>;

    /// A lower bound on the spelling of the entries with this rank's count that are still to come.
    fn least_spelling(&mut self, segment: usize, rank: Rank) -> Result<Vec<u8>>;

    /// Offers the best entries by going through the rows that count, which takes about
    /// [`Dictionary::cost_of_tally`].
    fn tally(&mut self, top: &mut TopCandidates) -> Result<()>;

    /// Roughly the effort of a tally over this many rows.
    fn cost_of_tally(&self, rows: u64) -> u64;

    /// Offers `keys` the rows that hold `candidate`, until no smaller key can come.
    fn find_keys(&mut self, candidate: &Candidate, keys: &mut SmallestKeys<'_>) -> Result<()>;
}

/// One segment's matching entries, by descending stored count.
pub(super) struct Source<'a> {
    pub segment: usize,
    /// Whether its ranks bound counts over the whole index, rather than over its own segment.
    is_counted: bool,
    entries: Entries<'a>,
    /// How many of its entries can add up to one candidate.
    pub entries_per_candidate: u64,
    /// A rank, and the least spelling at it.
    spelling: (Option<Rank>, Vec<u8>),
}

pub(super) enum Entries<'a> {
    Ranked(BestFirst<'a>),
    Scanned(Scanned),
}

impl Entries<'_> {
    fn peek(&self) -> Option<Rank> {
        match self {
            Self::Ranked(entries) => entries.peek(),
            Self::Scanned(entries) => entries.peek(),
        }
    }

    fn step<R: Ranking>(&mut self) -> Result<Option<u32>> {
        match self {
            Self::Ranked(entries) => entries.step::<R>(),
            Self::Scanned(entries) => Ok(entries.step()),
        }
    }
}

impl<'a> Source<'a> {
    pub fn new(segment: usize, is_counted: bool, entries: Entries<'a>) -> Self {
        Self {
            segment,
            is_counted,
            entries,
            entries_per_candidate: 1,
            spelling: Default::default(),
        }
    }

    /// An upper bound on the stored counts of the entries still to come.
    pub fn count(&self) -> u64 {
        self.entries.peek().map_or(0, |rank| rank.count.saturating_mul(self.entries_per_candidate))
    }

    /// The numbers, ascending, of the next entries that are new.
    pub fn take<R: Ranking>(
        &mut self,
        limit: StepLimit,
        is_new: impl Fn(u32) -> bool,
    ) -> Result<Vec<u32>> {
        let mut met = Vec::new();
        for _ in 0..BATCH_STEPS {
            if let Some(number) = self.entries.step::<R>()?.filter(|&number| is_new(number))
                && let Err(at) = met.binary_search(&number)
            {
                met.insert(at, number);
            }
            if met.len() >= limit.entries || self.count() <= limit.above {
                break;
            }
        }
        debug_assert!(met.is_sorted());
        Ok(met)
    }
}

/// The search of one field.
struct Field<'f, 'a> {
    dictionary: &'f mut (dyn Dictionary<'a> + 'a),
    /// The largest segment first.
    sources: Vec<Source<'a>>,
    /// An upper bound on the whole count of any entry that no source has met.
    unseen: u64,
}

impl<'f, 'a> Field<'f, 'a> {
    fn new(dictionary: &'f mut (dyn Dictionary<'a> + 'a)) -> Result<Self> {
        let mut field = Self { sources: dictionary.sources()?, dictionary, unseen: 0 };
        field.update();
        Ok(field)
    }

    fn update(&mut self) {
        let (mut counted, mut others) = (0, 0u64);
        for source in &self.sources {
            if source.is_counted {
                counted = source.count().max(counted);
            } else {
                others = others.saturating_add(source.count());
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

    fn next_of_largest(&self) -> u64 {
        self.sources.first().map_or(0, Source::count)
    }

    /// The source to go on with, and how far it is likely to be worth following. `rival` is the
    /// bound of the best other field.
    fn next(&mut self, top: &TopCandidates, rival: u64) -> Result<Option<(usize, StepLimit)>> {
        if let Some(last) = top.last().filter(|last| last.count == self.unseen) {
            return Ok(self.tying(last)?.map(|at| (at, StepLimit { above: u64::MAX, entries: 1 })));
        }
        let Some(at) = self.highest() else { return Ok(None) };
        let summed = self
            .sources
            .iter()
            .enumerate()
            .filter(|(other, source)| *other != at && !source.is_counted);
        let (sum, most) = summed.fold((0u64, 0), |(sum, most), (_, source)| {
            (sum.saturating_add(source.count()), source.count().max(most))
        });
        if let Source { is_counted: true, entries: Entries::Ranked(entries), .. } =
            &mut self.sources[at]
        {
            entries.ignore_below(top.least().saturating_sub(sum));
        }
        let above = top.least().max(rival).saturating_sub(sum).max(most);
        Ok(Some((at, StepLimit { above, entries: top.wanted.min(BATCH) })))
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
        Ok(if can_win { lowest_counted.or(highest_other) } else { None })
    }
}

/// The commonest `wanted` entries of all `dictionaries`, in order.
pub(super) fn search<'a>(
    context: Context<'a>,
    dictionaries: &mut [Box<dyn Dictionary<'a> + 'a>],
    wanted: usize,
) -> Result<Vec<Candidate>> {
    let fields = dictionaries.iter_mut().map(|dictionary| Field::new(&mut **dictionary));
    let mut fields = fields.collect::<Result<Vec<_>>>()?;
    fields.retain(|field| !field.sources.is_empty());
    // Stored counts are poor bounds when few rows count, and then those are soon gone through.
    let budget = context.among.map_or(u64::MAX, |among| {
        let rows = among.iter().map(RowSet::len).sum();
        fields.iter().map(|field| field.dictionary.cost_of_tally(rows)).fold(0, u64::saturating_add)
    });
    let mut top = context.top(wanted);
    if !fields.is_empty() && !fill(&mut fields, &mut top, context.effort, budget)? {
        top = context.top(wanted);
        fields.iter_mut().try_for_each(|field| field.dictionary.tally(&mut top))?;
    }
    Ok(top.into_sorted())
}

/// Fills `top` with the best entries of all `fields`. Returns false if it gave up after spending
/// `budget`, and `top` is then incomplete.
fn fill(
    fields: &mut [Field<'_, '_>],
    top: &mut TopCandidates,
    effort: &Effort<'_>,
    budget: u64,
) -> Result<bool> {
    let deadline = effort.spent().saturating_add(budget);
    while effort.spent() < deadline {
        // The largest segment's best entries mostly are the index's, so they fill the collector
        // first.
        let missing = top.wanted - top.best.len();
        let is_seeding = missing > 0 && fields.iter().any(|field| field.next_of_largest() > 0);
        let promise =
            |at: usize| if is_seeding { fields[at].next_of_largest() } else { fields[at].unseen };
        let most_promising = (0..fields.len()).max_by_key(|&at| promise(at));
        let Some(at) = most_promising.filter(|&at| promise(at) >= top.least()) else {
            return Ok(true);
        };
        let rival = (0..fields.len()).filter(|&other| other != at).map(promise).max().unwrap_or(0);
        let field = &mut fields[at];
        let next = if is_seeding {
            Some((0, StepLimit { above: rival, entries: missing.min(BATCH) }))
        } else {
            field.next(top, rival)?
        };
        match next {
            Some((at, limit)) => field.dictionary.step(&mut field.sources, at, limit, top)?,
            None => field.sources.clear(),
        }
        field.update();
        effort.spend(30)?;
    }
    Ok(false)
}
