//! Reciprocal-rank fusion (Cormack, Clarke and Büttcher, SIGIR 2009).
//!
//! A row matches if any ranking has it. It scores `weight / (60 + rank)` for each ranking that has it
//! among its best `depth` rows. A row that none has so high scores for its best rank alone, with the
//! least weight, which puts it after all of those. Rankings are read past `depth` only when such a
//! row is asked for, and for a row far down only each row's best rank is kept, in eight bytes.

use std::cell::{OnceCell, Ref, RefCell};

use hashbrown::HashMap;
use serde_json::Value as Json;
use smallvec::SmallVec;

use super::Search;
use super::ranking::{Facts, Ranking};
use crate::Result;
use crate::common::budget;
use crate::common::effort::Effort;
use crate::host::ReadHost;
use crate::reading::query::Node;
use crate::storage::searcher::{RowId, Searcher};

/// Keeps the first few ranks of one ranking from outweighing all the others.
const DAMPING: f64 = 60.0;
/// Every vector has a nearest row, however far, whereas the first row by words has those words. So
/// where the two would tie, that one wins, by this fraction of a rank.
const LEAD_OF_WORDS: f64 = 1e-9;
/// Each time that the rankings are read further, they are read this many times as far.
const GROWTH: usize = 8;
/// [`Ranks`] takes over a hundred bytes a row, so it lists no more of a ranking than one in so many
/// of the index's rows. Past that, ranking them all takes less memory and not much more time.
const LISTED_SHARE: usize = 16;
/// In a small index it may list this many.
const ALWAYS_LISTED: usize = 4096;

/// The ranks that count for a row, from 1 and ascending, each with the index of its input.
type RowRanks = SmallVec<[(usize, usize); 2]>;

/// What a ranking goes by.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Basis {
    Query,
    Vector,
    /// The words of the row that `like` names.
    Like,
}

impl Basis {
    /// What `inlay_explain` calls it.
    fn name(self) -> &'static str {
        match self {
            Self::Query => "query",
            Self::Vector => "vector",
            Self::Like => "like",
        }
    }
}

/// One ranking to fuse.
pub(crate) struct FusionInput {
    pub basis: Basis,
    /// The query's text, the vector's field or the row's key, as `inlay_explain` shows it.
    pub label: Json,
    pub weight: f64,
    pub search: Search,
}

/// Several rankings as one.
pub(crate) struct Fusion {
    /// There is at least one, and all use the same searcher.
    inputs: Vec<FusionInput>,
    depth: usize,
    ranks: RefCell<Ranks>,
    /// For each row of each segment, its best rank and the input that gives it; rank 0 for none.
    best_ranks: OnceCell<Vec<Vec<(u32, u32)>>>,
}

/// What the rankings have given so far. Reading further only adds rows after the others.
struct Ranks {
    /// How many rows of each ranking were asked for; `None` if all have been read.
    rows_read: Option<usize>,
    by_row: HashMap<RowId, RowRanks>,
    /// Best first.
    order: Vec<(RowId, f64)>,
}

impl Fusion {
    /// It ranks nothing yet, since a count needs no ranks.
    pub fn new(inputs: Vec<FusionInput>, depth: usize) -> Self {
        let ranks = Ranks { rows_read: Some(0), by_row: HashMap::new(), order: Vec::new() };
        Self { inputs, depth, ranks: ranks.into(), best_ranks: OnceCell::new() }
    }

    /// The rows that any ranking has.
    pub fn matches(&self, host: &dyn ReadHost) -> Result<Node> {
        let (effort, mut sets) = (Effort::new(host), Vec::new());
        for (number, segment) in self.inputs[0].search.searcher.segments.iter().enumerate() {
            let set = sets.push_mut(segment.reader(host).range.empty_set());
            for input in &self.inputs {
                set.insert_set(&input.search.matches(host, &effort, number)?);
            }
        }
        Ok(Node::Within(sets.into()))
    }

    /// Reads the rankings until they have given enough, all that they have, or all that may be listed.
    fn read_until(
        &self,
        host: &dyn ReadHost,
        is_enough: impl Fn(&Ranks) -> bool,
    ) -> Result<Ref<'_, Ranks>> {
        let most = ALWAYS_LISTED.max(self.inputs[0].search.searcher.rows as usize / LISTED_SHARE);
        loop {
            let ranks = self.ranks.borrow();
            let Some(rows_read) = ranks.rows_read else { return Ok(ranks) };
            if is_enough(&ranks) || rows_read.saturating_mul(GROWTH) > most {
                return Ok(ranks);
            }
            drop(ranks);
            let further = self.depth.max(rows_read.saturating_mul(GROWTH));
            self.ranks.replace(Ranks::read(&self.inputs, host, self.depth, further)?);
        }
    }

    fn total(&self, ranks: &[(usize, usize)]) -> f64 {
        total(&self.inputs, self.depth, ranks)
    }

    /// A row's ranks, however far down they are.
    fn ranks_of(&self, host: &dyn ReadHost, listed: &Ranks, id: RowId) -> Result<RowRanks> {
        if let Some(ranks) = listed.by_row.get(&id) {
            return Ok(ranks.clone());
        }
        if listed.rows_read.is_none() {
            return Ok(RowRanks::new());
        }
        Ok(match self.best_ranks(host)?[id.segment][id.row as usize] {
            (0, _) => RowRanks::new(),
            (rank, input) => RowRanks::from_slice(&[(rank as usize, input as usize)]),
        })
    }

    /// Reads each ranking to its end, one at a time.
    fn best_ranks(&self, host: &dyn ReadHost) -> Result<&[Vec<(u32, u32)>]> {
        if let Some(best) = self.best_ranks.get() {
            return Ok(best);
        }
        let (effort, mut best) = (Effort::new(host), Vec::new());
        for live in &self.inputs[0].search.searcher.segments {
            let rows = live.segment.meta.parts.rows as usize;
            budget::claim(rows * size_of::<(u32, u32)>())?;
            best.push(vec![(0, 0); rows]);
        }
        for (number, input) in (0..).zip(&self.inputs) {
            for (rank, (id, _)) in (1..).zip(input.search.top(host, usize::MAX)?) {
                let known = &mut best[id.segment][id.row as usize];
                if known.0 == 0 || rank < known.0 {
                    *known = (rank, number);
                }
                effort.spend(2)?;
            }
        }
        Ok(self.best_ranks.get_or_init(|| best))
    }
}

impl Ranks {
    /// Ranks the first `rows_read` rows of each input afresh, and fuses them.
    fn read(
        inputs: &[FusionInput],
        host: &dyn ReadHost,
        depth: usize,
        rows_read: usize,
    ) -> Result<Self> {
        let (effort, mut has_more) = (Effort::new(host), false);
        let mut by_row = HashMap::<_, SmallVec<_>>::new();
        for (number, input) in inputs.iter().enumerate() {
            host.check_interrupt()?;
            let best = input.search.top(host, rows_read)?;
            debug_assert!(best.len() <= rows_read);
            has_more |= best.len() == rows_read;
            for (rank, (id, _)) in (1..).zip(best) {
                by_row.entry(id).or_default().push((rank, number));
                effort.spend(10)?;
            }
        }
        for ranks in by_row.values_mut() {
            // Summed in order of rank, the same ranks give the same bits whoever gave them.
            ranks.sort_unstable();
            ranks.truncate(ranks.partition_point(|&(rank, _)| rank <= depth).max(1));
        }
        let scored = by_row.iter().map(|(&id, ranks)| (id, total(inputs, depth, ranks))).collect();
        let order = in_order(&inputs[0].search.searcher, host, scored, &effort)?;
        Ok(Self { rows_read: has_more.then_some(rows_read), by_row, order })
    }
}

impl Ranking for Fusion {
    fn top(&self, among: &Search, host: &dyn ReadHost, wanted: usize) -> Result<Vec<(RowId, f64)>> {
        let effort = Effort::new(host);
        let matches = among.all_matches(host, &effort)?;
        let wanted = wanted.min(matches.iter().map(|rows| rows.len() as usize).sum());
        let best = |ranks: &Ranks| -> Vec<_> {
            let best = ranks.order.iter().filter(|(id, _)| matches[id.segment].contains(id.row));
            best.take(wanted).copied().collect()
        };
        let ranks = self.read_until(host, |ranks| best(ranks).len() == wanted)?;
        let mut best = best(&ranks);
        if best.len() < wanted {
            // The rest score by their best rank, or 0 if only an approximate ranking has them.
            let mut rest = Vec::new();
            for (segment, rows) in matches.iter().enumerate() {
                for id in rows.iter().map(|row| RowId { segment, row }) {
                    if !ranks.by_row.contains_key(&id) {
                        rest.push((id, self.total(&self.ranks_of(host, &ranks, id)?)));
                    }
                    effort.spend(10)?;
                }
            }
            // Keys break ties, and are read only for the rows that may be wanted.
            let last = wanted - best.len() - 1;
            let least = rest.select_nth_unstable_by(last, |a, b| b.1.total_cmp(&a.1)).1.1;
            rest.retain(|&(_, score)| score >= least);
            best.extend(in_order(&among.searcher, host, rest, &effort)?);
            best.truncate(wanted);
        }
        Ok(best)
    }

    fn scores(&self, host: &dyn ReadHost, ids: &[RowId]) -> Result<Vec<f64>> {
        let ranks =
            self.read_until(host, |ranks| ids.iter().all(|id| ranks.by_row.contains_key(id)))?;
        ids.iter().map(|&id| Ok(self.total(&self.ranks_of(host, &ranks, id)?))).collect()
    }

    fn explain(&self, host: &dyn ReadHost, id: RowId) -> Result<Facts> {
        let facts = self.inputs.iter().map(|input| input.search.explain(host, id));
        let mut rankings = facts.collect::<Result<Vec<_>>>()?;
        let is_match = rankings.iter().any(|facts| facts["matches"] == true);
        let ranks = self.read_until(host, |ranks| !is_match || ranks.by_row.contains_key(&id))?;
        let own = if is_match { self.ranks_of(host, &ranks, id)? } else { RowRanks::new() };
        for (number, (facts, input)) in rankings.iter_mut().zip(&self.inputs).enumerate() {
            let rank = own.iter().find(|entry| entry.1 == number).map(|entry| entry.0);
            facts.insert(input.basis.name().into(), input.label.clone());
            facts.insert("rank".into(), rank.into());
            facts.insert(
                "share".into(),
                rank.map_or(0.0, |rank| share(&self.inputs, self.depth, &own, (rank, number)))
                    .into(),
            );
        }
        Ok(Facts::from_iter([("rankings".into(), rankings.into())]))
    }
}

/// Sorts rows by descending score, then by key.
pub(super) fn in_order(
    searcher: &Searcher,
    host: &dyn ReadHost,
    mut rows: Vec<(RowId, f64)>,
    effort: &Effort<'_>,
) -> Result<Vec<(RowId, f64)>> {
    // Keys are read fastest in the order of their rows.
    rows.sort_unstable_by_key(|&(id, _)| id);
    budget::claim(rows.len() * 64)?;
    let (mut keys, mut keyed) = (searcher.keys(host), Vec::with_capacity(rows.len()));
    for (id, score) in rows {
        keyed.push((score, keys.of(id)?, id));
        effort.spend(50)?;
    }
    keyed.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    Ok(keyed.into_iter().map(|(score, _, id)| (id, score)).collect())
}

/// A row's score, given its [`RowRanks`].
fn total(inputs: &[FusionInput], depth: usize, ranks: &[(usize, usize)]) -> f64 {
    ranks.iter().fold(0.0, |sum, &own| sum + share(inputs, depth, ranks, own))
}

/// What one of a row's `ranks` adds to its score.
fn share(
    inputs: &[FusionInput],
    depth: usize,
    ranks: &[(usize, usize)],
    (rank, input): (usize, usize),
) -> f64 {
    // Past `depth` the least weight puts a row after all that some ranking has within it.
    let weights = inputs.iter().map(|input| input.weight);
    let weight = if rank > depth { weights.fold(f64::MAX, f64::min) } else { inputs[input].weight };
    // A row that is first by a query's words, and in no other ranking, could tie with the nearest one.
    let has_lead = ranks == [(1, input)]
        && inputs[input].basis == Basis::Query
        && inputs.iter().any(|other| other.basis == Basis::Vector);
    weight / (DAMPING + rank as f64 - if has_lead { LEAD_OF_WORDS } else { 0.0 })
}
