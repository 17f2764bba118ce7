//! The right answers, by scoring every row. Only the tokens come from Inlay.

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};
use inlay_core::analysis::{Analyzer, Language, Word};
use inlay_tests::oracle::agree;
use serde::{Deserialize, Serialize};

use crate::corpus::{Passage, Query, QueryKind};
use crate::engines::Hit;

pub const K1: f64 = 1.2;
pub const B: f64 = 0.75;
/// Page 50, at ten rows a page.
pub const DEEPEST: usize = 500;
/// Added to positions in the body, so that no phrase reaches it from the title.
const BODY: u32 = 1 << 30;

/// A query and its right answer.
pub type Case = (Query, Expected);

#[derive(Debug, Serialize, Deserialize)]
pub struct Expected {
    pub count: usize,
    /// The [`DEEPEST`] best rows, and any that all but tie with the last.
    best: Vec<Hit>,
}

impl Expected {
    /// From every match, in order of id.
    pub fn new(mut best: Vec<Hit>) -> Self {
        let count = best.len();
        let by_score = |a: &Hit, b: &Hit| b.1.total_cmp(&a.1);
        if count > DEEPEST {
            let last = best.select_nth_unstable_by(DEEPEST - 1, by_score).1.1;
            best.retain(|hit| hit.1 >= last * (1.0 - 2e-4));
        }
        best.sort_by(by_score);
        Self { count, best }
    }

    pub fn best(&self) -> &[Hit] {
        &self.best
    }

    /// Checks the scores alone, which stay the same when rows trade their texts.
    pub fn check_scores(&self, hits: &[Hit], limit: usize) -> Result<()> {
        ensure!(hits.len() == self.count.min(limit), "{} rows of {}", hits.len(), self.count);
        for (hit, right) in hits.iter().zip(&self.best) {
            ensure!(agree(hit.1, right.1), "{hit:?} stands where {right:?} belongs");
        }
        let in_order = |a: &Hit, b: &Hit| a.1 > b.1 || a.1 == b.1 && a.0 < b.0;
        ensure!(hits.is_sorted_by(in_order), "out of order: {hits:?}");
        Ok(())
    }

    /// `holder` gives the row that now has the text that a row had at first.
    pub fn check(&self, hits: &[Hit], limit: usize, holder: impl Fn(i64) -> i64) -> Result<()> {
        self.check_scores(hits, limit)?;
        let least = hits.last().map_or(0.0, |hit| hit.1 * (1.0 - 2e-4));
        let in_reach = self.best.iter().take_while(|hit| hit.1 >= least);
        let mut left: HashMap<i64, f64> = in_reach.map(|hit| (holder(hit.0), hit.1)).collect();
        let mut last = None;
        for &(id, score) in hits {
            let right = left.remove(&id);
            ensure!(right.is_some_and(|r| agree(score, r)), "row {id}: {score}, not {right:?}");
            last = right.map(|right| (id, right));
        }
        let skipped =
            |&(&id, &score): &(&i64, &f64)| last.is_some_and(|l| score == l.1 && id < l.0);
        let skipped = left.iter().find(skipped);
        ensure!(skipped.is_none(), "{skipped:?} ties with {last:?} and has the smaller key");
        Ok(())
    }
}

/// What the corpus holds of the queries' terms, which are numbered.
struct Table {
    /// Each row's weighted length.
    lengths: Vec<f64>,
    /// Each row's occurrences, as term and position, sorted.
    occurrences: Vec<Box<[(u32, u32)]>>,
    /// Each term's rows, with its weighted frequency.
    postings: Vec<Vec<(u32, f32)>>,
}

/// Gives `digest` the number of each query, and all its matches in order of id.
pub fn answers<T>(
    passages: &[Passage],
    queries: &[Query],
    title_weight: f64,
    digest: impl Fn(usize, Vec<Hit>) -> T,
) -> Vec<T> {
    let analyzer = Analyzer::new(Language::English);
    let mut numbers: HashMap<String, u32> = HashMap::default();
    let mut number = |word: &String| {
        let next = numbers.len() as u32;
        *numbers.entry(term(&analyzer, word.trim_start_matches(['+', '-']))).or_insert(next)
    };
    let terms: Vec<Vec<u32>> =
        queries.iter().map(|query| query.words.iter().map(&mut number).collect()).collect();
    let table = Table::read(passages, &analyzer, &numbers, title_weight);
    (0..queries.len()).map(|at| digest(at, table.matches(&queries[at], &terms[at]))).collect()
}

/// Changes when the tokens do, and with them the right answers.
pub fn sample_tokens(passages: &[Passage]) -> Vec<(String, u32)> {
    let analyzer = Analyzer::new(Language::English);
    let mut tokens = Vec::new();
    for Passage { body, .. } in passages {
        analyzer
            .tokenize(body, |t| tokens.push((term(&analyzer, &body[t.start..t.end]), t.ordinal)));
    }
    tokens
}

fn term(analyzer: &Analyzer, token: &str) -> String {
    let mut word = Word::default();
    analyzer.analyze(token, &mut word);
    word.term
}

impl Table {
    fn read(
        passages: &[Passage],
        analyzer: &Analyzer,
        numbers: &HashMap<String, u32>,
        title_weight: f64,
    ) -> Self {
        let postings = vec![Vec::new(); numbers.len()];
        let mut table = Self { lengths: Vec::new(), occurrences: Vec::new(), postings };
        let mut known: HashMap<&str, Option<u32>> = HashMap::default();
        for (passage, row) in passages.iter().zip(0..) {
            let (mut length, mut occurrences) = (0.0, Vec::new());
            for (text, weight, start) in
                [(&passage.title, title_weight, 0), (&passage.body, 1.0, BODY)]
            {
                let mut words = 0;
                analyzer.tokenize(text, |token| {
                    words = token.ordinal + 1;
                    let text = &text[token.start..token.end];
                    let look_up = || numbers.get(&term(analyzer, text)).copied();
                    let Some(number) = *known.entry(text).or_insert_with(look_up) else { return };
                    occurrences.push((number, start + token.ordinal));
                    match &mut table.postings[number as usize] {
                        postings if postings.last().is_some_and(|last| last.0 == row) => {
                            postings.last_mut().unwrap().1 += weight as f32;
                        }
                        postings => postings.push((row, weight as f32)),
                    }
                });
                length += f64::from(words) * weight;
            }
            table.lengths.push(length);
            occurrences.sort_unstable();
            table.occurrences.push(occurrences.into());
        }
        table
    }

    fn matches(&self, query: &Query, terms: &[u32]) -> Vec<Hit> {
        let rows = self.lengths.len() as f64;
        let average = self.lengths.iter().sum::<f64>() / rows;
        let signed = |sign| -> Vec<u32> {
            let words = query.words.iter().zip(terms);
            words.filter(|(word, _)| word.starts_with(sign)).map(|(_, &term)| term).collect()
        };
        let (required, excluded) = (signed('+'), signed('-'));
        let distinct: HashSet<u32> = terms.iter().copied().collect();
        let mut sums = vec![(0.0, 0); self.lengths.len()];
        for &term in &distinct {
            let postings = &self.postings[term as usize];
            let df = postings.len() as f64;
            let idf = (1.0 + (rows - df + 0.5) / (df + 0.5)).ln();
            for &(row, tf) in postings {
                let (tf, length) = (f64::from(tf), self.lengths[row as usize]);
                let (score, held) = &mut sums[row as usize];
                *score += idf * tf * (K1 + 1.0) / (tf + K1 * (1.0 - B + B * length / average));
                *held += 1;
            }
        }
        let matches = |row: usize, held: usize| match query.kind {
            QueryKind::All => held == distinct.len(),
            QueryKind::Phrase => held == distinct.len() && self.has_phrase(row, terms),
            _ => {
                let holds = |term: &u32| self.occurrences[row].iter().any(|o| o.0 == *term);
                held > 0 && required.iter().all(holds) && !excluded.iter().any(holds)
            }
        };
        let matching = sums.iter().enumerate().filter(|(row, sum)| matches(*row, sum.1));
        matching.map(|(row, sum)| (row as i64 + 1, sum.0)).collect()
    }

    fn has_phrase(&self, row: usize, phrase: &[u32]) -> bool {
        let occurrences = &self.occurrences[row];
        let mut starts = occurrences.iter().filter(|occurrence| occurrence.0 == phrase[0]);
        starts.any(|&(_, start)| {
            phrase.iter().copied().zip(start..).all(|o| occurrences.binary_search(&o).is_ok())
        })
    }
}
