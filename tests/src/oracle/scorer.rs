//! Scores rows for one query, as `docs/ranking.md` has it.

use std::cell::Ref;
use std::collections::HashMap;

use super::lexicon::{Lexicon, Text};
use super::meaning::{Meaning, Neighbours, Summand};
use super::pattern::{Member, Role, Way, starts_run};
use super::{Oracle, Query, Row, Share, formula};

pub(super) struct Scorer<'a> {
    lexicon: Ref<'a, Lexicon>,
    field_weights: Vec<f64>,
    k1_and_b: (f64, f64),
    rows: usize,
    average_length: f64,
    pub meaning: Meaning,
    /// By summand.
    dfs: Vec<usize>,
    weights: Vec<f64>,
}

impl<'a> Scorer<'a> {
    pub fn new(oracle: &'a Oracle, query: &Query) -> Self {
        let (meaning, lexicon, rows) =
            (oracle.meaning(query), oracle.lexicon.borrow(), oracle.rows.values());
        let commonest = |way: &Way| {
            let mut counts = HashMap::<_, usize>::new();
            let holding = rows.clone().filter(|row| row.0.iter().any(|text| way.is_in(text)));
            for counted in holding.flat_map(|row| way.counted(row, &lexicon)) {
                *counts.entry(counted).or_default() += 1;
            }
            counts.into_values().max().unwrap_or(0)
        };
        let df = |summand: &Summand| {
            let most = |is_far: bool| {
                let ways = summand.pattern.iter().filter(|way| (way.role == Role::Far) == is_far);
                ways.map(commonest).max().filter(|&df| df > 0)
            };
            most(false).or_else(|| most(true)).unwrap_or(0)
        };
        let dfs: Vec<usize> = meaning.summands.iter().map(df).collect();
        let weight = |(summand, &df): (&Summand, &usize)| {
            let stop_word = if summand.is_stop_word { formula::STOP_WORD } else { 1.0 };
            let natural = formula::repeats(summand.mentions) * stop_word;
            formula::idf(rows.len(), df) * if query.textbook { 1.0 } else { natural }
        };
        let mut scorer = Self {
            field_weights: oracle.weights(query),
            k1_and_b: (
                query.k1.unwrap_or(oracle.settings.k1),
                query.b.unwrap_or(oracle.settings.b),
            ),
            rows: rows.len(),
            average_length: 0.0,
            weights: meaning.summands.iter().zip(&dfs).map(weight).collect(),
            lexicon,
            meaning,
            dfs,
        };
        scorer.average_length =
            rows.clone().map(|row| scorer.length(row)).sum::<f64>() / rows.len() as f64;
        scorer
    }

    pub fn matches(&self, row: &Row) -> bool {
        self.meaning.matches(row)
    }

    pub fn score(&self, row: &Row) -> f64 {
        let words: f64 = (0..self.dfs.len()).map(|at| self.best(row, at).0).sum();
        let of_pair = |pair: &Neighbours| {
            let [first, second] = pair.summands.map(|at| self.weights[at]);
            formula::NEIGHBOURS * first.min(second) * self.saturation(row, &self.pairs(row, pair))
        };
        words + self.meaning.neighbours.iter().map(of_pair).sum::<f64>() + self.whole_field(row)
    }

    pub fn shares(&self, row: &Row) -> Vec<Share> {
        let share = |(at, summand): (usize, &Summand)| {
            let (score, _) = self.best(row, at);
            let (df, weight) = (self.dfs[at], self.weights[at]);
            Share {
                term: summand.name.clone(),
                df,
                idf: formula::idf(self.rows, df),
                weight,
                score,
            }
        };
        self.meaning.summands.iter().enumerate().map(share).collect()
    }

    /// All that a row's score depends on.
    pub fn counts(&self, row: &Row) -> Vec<u64> {
        let mut counts: Vec<u64> = row.0.iter().map(|text| text.words.len() as u64).collect();
        for at in 0..self.dfs.len() {
            for member in self.best(row, at).1 {
                counts.push(member.closeness.to_bits());
                counts.extend(member.counts.into_iter().map(|count| count as u64));
            }
            counts.push(u64::MAX);
        }
        let pairs = self.meaning.neighbours.iter().flat_map(|pair| self.pairs(row, pair));
        counts.extend(pairs.map(|count| count as u64).chain([self.whole_field(row).to_bits()]));
        counts
    }

    /// A summand's score, which is that of the best of the members that the row has, and those.
    fn best(&self, row: &Row, at: usize) -> (f64, Vec<Member>) {
        let Summand { pattern, fields, .. } = &self.meaning.summands[at];
        let held = pattern.iter().filter(|way| row.0.iter().any(|text| way.is_in(text)));
        let members: Vec<Member> =
            held.flat_map(|way| way.members(row, fields, &self.lexicon)).collect();
        let scores = members.iter().map(|own| own.closeness * self.saturation(row, &own.counts));
        (self.weights[at] * scores.fold(0.0, f64::max), members)
    }

    /// How often a pair stands side by side in each field.
    fn pairs(&self, row: &Row, pair: &Neighbours) -> Vec<usize> {
        let count = |(field, text): (usize, &Text)| {
            let is_scored = |&at: &usize| self.meaning.summands[at].fields.contains(&field);
            let pairs = text.words.windows(2).filter(|words| starts_run(&pair.forms, words));
            if pair.summands.iter().all(is_scored) { pairs.count() } else { 0 }
        };
        row.0.iter().enumerate().map(count).collect()
    }

    fn whole_field(&self, row: &Row) -> f64 {
        let Some(whole) = &self.meaning.whole else { return 0.0 };
        let is_scored =
            |field: &usize| self.meaning.summands.iter().all(|own| own.fields.contains(field));
        let fields = || (0..row.0.len()).filter(is_scored);
        let heaviest = fields().map(|field| self.field_weights[field]).fold(0.0, f64::max);
        let share = |field: usize| {
            let text = row.0[field].whole.as_ref()?;
            let has_typos = whole.has_typos && !whole.ends_in_typed_letter;
            let closeness =
                formula::of_whole_field(&whole.letters, text, whole.is_prefix, has_typos);
            let alike = fields().filter(|&other| row.0[other].whole.as_ref() == Some(text));
            let weight: f64 = alike.map(|other| self.field_weights[other]).sum();
            Some(closeness * (weight / heaviest).min(1.0))
        };
        let highest = self.weights.iter().sum::<f64>() * (self.k1_and_b.0 + 1.0);
        formula::WHOLE_FIELD * highest * fields().filter_map(share).fold(0.0, f64::max)
    }

    fn saturation(&self, row: &Row, counts: &[usize]) -> f64 {
        let tf = counts.iter().zip(&self.field_weights).map(|(&n, weight)| n as f64 * weight).sum();
        formula::saturation(tf, self.length(row) / self.average_length, self.k1_and_b)
    }

    fn length(&self, row: &Row) -> f64 {
        let lengths = row.0.iter().map(|text| text.words.len() as f64);
        lengths.zip(&self.field_weights).map(|(length, weight)| length * weight).sum()
    }
}
