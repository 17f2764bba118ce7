//! Scores a text as if it were a row, for `inlay_bm25`.

use hashbrown::HashMap;

use super::finder::runs_of_any;
use super::{Finder, Passage};
use crate::Result;
use crate::common::effort::Effort;
use crate::reading::query::{Expansion, ExpansionId, Query, Words};
use crate::reading::search::{Search, closeness};
use crate::text::analysis::Word;

/// A member of an expansion in a text: its best grade, and the count of its term.
type Member = (f32, usize);

impl Finder {
    /// The sum over the scoring clauses of `search`, which must have the query that this was made
    /// from, and rank by the textbook's formula.
    pub fn score(&self, search: &Search, text: &str, effort: &Effort<'_>) -> Result<f64> {
        let ((passage, hidden), scorer) = (self.find_expansions(text, effort)?, &search.scorer);
        let weight = if let [only] = scorer.weights[..] { only } else { scorer.scale };
        let (norm, mut sum) = (scorer.norm(weight * passage.words() as f64), 0.0);
        for (scored, clause) in search.query.scored.iter().zip(&search.clauses) {
            let mut best = 0.0f64;
            for own in scored.pattern.iter().filter(|own| !passage.runs[own.expansion].is_empty()) {
                let found = (text, &passage, &hidden[..]);
                for (grade, count) in self.members(&search.query, own.expansion, found, effort)? {
                    let (closeness, tf) = (
                        closeness::of_relation(own.relation) * grade,
                        count as f32 * weight as f32,
                    );
                    best = best.max(clause.scorer.close_at_ratio(closeness, norm / tf));
                }
            }
            sum += best;
        }
        Ok(sum)
    }

    fn members(
        &self,
        query: &Query,
        id: ExpansionId,
        (text, passage, hidden): (&str, &Passage, &[(ExpansionId, String)]),
        effort: &Effort<'_>,
    ) -> Result<Vec<Member>> {
        let mut by_term = HashMap::<String, Member>::new();
        if let Some((_, sequences)) = self.sequences.iter().find(|own| own.0 == id) {
            let count = |one| {
                let mut runs = runs_of_any(one, &passage.runs, passage.words(), effort)?;
                runs.dedup_by_key(|run| run.ordinal);
                Ok((1.0, runs.len()))
            };
            return sequences.chunks(1).map(count).collect();
        } else if let Some((_, _, distance)) = self.joined.iter().find(|own| own.0 == id) {
            for (_, term) in hidden.iter().filter(|own| own.0 == id) {
                by_term.entry_ref(term).or_insert((distance.grade(term.as_bytes()), 0)).1 += 1;
            }
        } else if let Some((_, target)) = self.targets.iter().find(|own| own.0 == id) {
            let (expansion, mut word) = (&query.expansions[id], Word::default());
            let (mut whole, most_of_part) = (String::new(), closeness::most_of_part(expansion));
            self.analyzers[0].try_tokenize(text, |token| {
                self.analyzers[0].try_analyze(&text[token.start..token.end], &mut word, effort)?;
                if !token.is_part {
                    whole.clone_from(&word.term);
                }
                let most = if whole == word.term { 1.0 } else { most_of_part };
                let (grade, count) = by_term.entry_ref(&word.term).or_default();
                (*grade, *count) = (grade.max(target.grade(&word).min(most)), *count + 1);
                effort.spend(50)
            })?;
            if let Expansion::Words(Words { except: Some(except), .. }) = expansion {
                by_term.remove(except);
            }
        } else {
            return Ok(vec![(1.0, passage.runs[id].len())]);
        }
        Ok(by_term.into_values().collect())
    }
}
