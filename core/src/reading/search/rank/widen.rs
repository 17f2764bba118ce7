//! Opens the deferred expansions of a ranked segment, closest first, and ranks the rows that they
//! lead to.
//!
//! An expansion can only raise scores, so the threshold so far stays true. When it is above all that
//! a clause's deferred expansions could give a row, they are never looked up. Otherwise it lets a
//! [`Sieve`] read only a little of them.

use super::{Driver, LARGEST_BATCH, MAX_DRIVERS, Ranker};
use crate::Result;
use crate::reading::search::clause_lists::ClauseLists;
use crate::reading::search::sieve::Sieve;

/// New lists drive, unless they have more than this many rows and a quarter of those that drove
/// before. Then all clauses are ranked again.
const FEW_ROWS: u32 = 1024;

impl Ranker<'_, '_> {
    /// Returns false once no deferred expansion could change the best rows.
    pub fn widen(&mut self) -> Result<bool> {
        let wanting = self.wanting_clauses()?;
        let is_wanting =
            |clause: &&mut ClauseLists<'_>| wanting.binary_search(&clause.number).is_ok();
        let clauses = self.scorer.clauses.iter_mut().filter(is_wanting);
        let Some(closeness) = clauses.map(|own| own.closest_deferred()).reduce(f32::max) else {
            return Ok(false);
        };
        let (context, mut is_heavy) = (self.context, false);
        for clause in self.scorer.clauses.iter_mut().filter(is_wanting) {
            clause.open_kept(closeness)?;
            for alternative in clause.deferred_down_to(closeness) {
                is_heavy |= context.query.expansions[alternative.expansion].is_wide()
                    && context.members(alternative.expansion)?.are_worth_sieving();
            }
        }
        let (scoring, needed) = ((context, self.norms.scorer), self.needed(0));
        let mut sieve = Sieve::new(scoring, &self.scorer.clauses, &self.favoured, needed);
        if is_heavy {
            sieve.narrow(&mut self.scorer.clauses)?;
        }
        for clause in self.scorer.clauses.iter_mut().filter(is_wanting) {
            clause.open_down_to(closeness, Some(&sieve))?;
        }
        self.rank_new_lists()?;
        Ok(true)
    }

    /// The numbers, ascending, of the clauses by whose deferred expansions a row could be among the
    /// best.
    fn wanting_clauses(&mut self) -> Result<Vec<usize>> {
        let all: f64 = self.scorer.clauses.iter().map(ClauseLists::highest_of_all).sum();
        let needed = self.needed_with(0, self.first_factor);
        let mut wanting = Vec::new();
        for at in 0..self.scorer.clauses.len() {
            let clause = &self.scorer.clauses[at];
            let Some(deferred) = clause.highest_deferred() else { continue };
            let (number, lacking) =
                (clause.number, needed - (all - clause.highest_of_all() + deferred));
            if lacking <= 0.0 || self.may_raise_bonus_rows(at, deferred, lacking)? {
                wanting.push(number);
            }
        }
        wanting.sort_unstable();
        Ok(wanting)
    }

    /// Whether a row with at least this bonus has less than `deferred` from a clause.
    fn may_raise_bonus_rows(&mut self, clause: usize, deferred: f64, bonus: f64) -> Result<bool> {
        let (mut hits, mut words) = (Vec::new(), Vec::new());
        for batch in self.scorer.bonuses.chunks(LARGEST_BATCH / 4) {
            let rows: Vec<u32> =
                batch.iter().filter(|own| own.1 >= bonus).map(|own| own.0).collect();
            if rows.is_empty() {
                continue;
            }
            let (clause, mut norms) = (&mut self.scorer.clauses[clause], Default::default());
            self.norms.read(&rows, &mut norms)?;
            hits.clear();
            clause.find_hits((&rows, &norms), &mut self.scratch.probed, &mut hits)?;
            clause.score((&rows, &norms), &hits, &mut words)?;
            if words.iter().any(|word| word.score <= deferred) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Ranks the rows of the lists that have been opened since the last ranking.
    fn rank_new_lists(&mut self) -> Result<()> {
        let clauses = &mut self.scorer.clauses;
        clauses.sort_by_key(|clause| clause.rows);
        let (mut drivers, mut rows) = (Vec::new(), 0u32);
        for (clause, own) in clauses.iter_mut().enumerate() {
            for (list, new) in own.lists.iter_mut().enumerate().filter(|(_, own)| own.is_new) {
                drivers.push(Driver { clause, list });
                (new.is_new, rows) = (false, rows.saturating_add(new.rows));
            }
        }
        if drivers.is_empty() {
            return Ok(());
        }
        self.collector.start_over();
        let absent = clauses.partition_point(|clause| clause.rows == 0);
        let is_alone = absent + 1 == clauses.len();
        let are_few =
            rows <= FEW_ROWS.max(clauses[absent].rows / 4) && drivers.len() <= MAX_DRIVERS;
        let is_filtered = self.residual.max_matches < rows / 4;
        if !self.has_ranked || is_filtered || !(is_alone || are_few) {
            return self.rank_all();
        }
        self.is_exact = self.scorer.estimates_are_exact();
        self.rank_favoured_again(&drivers)?;
        for driver in drivers {
            if is_alone {
                self.rank_single_term(driver)?;
            } else {
                let others = (absent..self.scorer.clauses.len()).filter(|&at| at != driver.clause);
                self.rank_driven_by(driver, others)?;
            }
        }
        self.score_waiting()
    }
}
