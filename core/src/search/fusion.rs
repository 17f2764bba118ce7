//! Reciprocal-rank fusion: a row scores `1 / (60 + rank)` for each ranking that has it among its
//! best rows.

use std::cmp::Reverse;

use hashbrown::HashMap;
use serde_json::Value as Json;

use super::Search;
use super::ranking::{Facts, Ranking};
use crate::Result;
use crate::effort::Effort;
use crate::host::Host;
use crate::view::{RowId, View};

/// Keeps the first few ranks of one ranking from outweighing all the others.
const DAMPING: f64 = 60.0;

/// One ranking to fuse.
pub(crate) struct Voter {
    /// The option that asked for it and its value, as `inlay_explain` shows them.
    pub label: (&'static str, Json),
    pub search: Search,
}

pub(crate) struct Fusion {
    voters: Vec<Voter>,
    /// Each row's ranks from 1, with the voter that gave each.
    votes: HashMap<RowId, Vec<(usize, usize)>>,
    /// Best first.
    order: Vec<(RowId, f64)>,
}

impl Fusion {
    /// Fuses the best `depth` rows of each voter. All of them search `view`.
    pub fn new(view: &View, host: &dyn Host, voters: Vec<Voter>, depth: usize) -> Result<Self> {
        let (effort, mut votes) = (Effort::new(host), HashMap::<_, Vec<_>>::new());
        for (number, voter) in voters.iter().enumerate() {
            host.check_interrupt()?;
            for (rank, (id, _)) in (1..).zip(voter.search.top(host, depth)?) {
                votes.entry(id).or_default().push((rank, number));
                effort.spend(10)?;
            }
        }
        // Summed in order of rank, the same ranks give the same bits whoever gave them.
        votes.values_mut().for_each(|ranks| ranks.sort_unstable());
        let mut ids: Vec<RowId> = votes.keys().copied().collect();
        ids.sort_by_cached_key(RowId::order);
        let (mut keys, mut order) = (view.keys(host), Vec::with_capacity(ids.len()));
        for id in ids {
            order.push((Reverse(total(&votes[&id]).to_bits()), keys.of(id)?, id));
            effort.spend(50)?;
        }
        order.sort_unstable();
        let order = order.into_iter().map(|(Reverse(bits), _, id)| (id, f64::from_bits(bits)));
        Ok(Self { voters, votes, order: order.collect() })
    }

    /// The rows that have a rank.
    pub fn rows(&self) -> impl Iterator<Item = RowId> {
        self.order.iter().map(|&(id, _)| id)
    }

    fn votes(&self, id: RowId) -> &[(usize, usize)] {
        self.votes.get(&id).map_or(&[], Vec::as_slice)
    }
}

impl Ranking for Fusion {
    fn top(&self, among: &Search, host: &dyn Host, wanted: usize) -> Result<Vec<(RowId, f64)>> {
        let effort = Effort::new(host);
        let segments = 0..among.view.segments.len();
        let matches = segments.map(|segment| among.matches(host, &effort, segment));
        let matches = matches.collect::<Result<Vec<_>>>()?;
        let best = self.order.iter().filter(|(id, _)| matches[id.segment].contains(id.row));
        Ok(best.take(wanted).copied().collect())
    }

    fn scores(&self, _: &dyn Host, ids: &[RowId]) -> Result<Vec<f64>> {
        Ok(ids.iter().map(|&id| total(self.votes(id))).collect())
    }

    fn explain(&self, host: &dyn Host, id: RowId) -> Result<Facts> {
        let explain = |(number, voter): (usize, &Voter)| {
            let rank = self.votes(id).iter().find(|vote| vote.1 == number).map(|vote| vote.0);
            let mut facts = voter.search.explain(host, id)?;
            facts.insert(voter.label.0.into(), voter.label.1.clone());
            facts.insert("rank".into(), rank.into());
            facts.insert("share".into(), rank.map_or(0.0, share).into());
            Ok(facts)
        };
        let rankings = self.voters.iter().enumerate().map(explain).collect::<Result<Json>>()?;
        Ok(Facts::from_iter([("rankings".into(), rankings)]))
    }
}

fn share(rank: usize) -> f64 {
    1.0 / (DAMPING + rank as f64)
}

fn total(votes: &[(usize, usize)]) -> f64 {
    votes.iter().fold(0.0, |sum, vote| sum + share(vote.0))
}
