//! The right answers to queries with prefixes, typing errors and operators, by scoring every row.
//! Only the words come from Inlay.

use foldhash::HashMap;
use inlay_core::analysis::{Analyzer, Language, Word};
use inlay_tests::oracle::is_near;

use crate::corpus::Passage;
use crate::exact::{B, Expected, K1};

const LIKE_TERMS: usize = 25;

pub struct Concordance {
    analyzer: Analyzer,
    title_weight: f64,
    lengths: Vec<f64>,
    /// Each word as written, with a row and a weight for each occurrence.
    words: Vec<(Word, Vec<(u32, f32)>)>,
    of_term: HashMap<String, Vec<usize>>,
}

/// One summand of a score.
#[derive(PartialEq)]
pub struct Summand {
    words: Vec<usize>,
    /// The word as typed, if it stands for others too.
    exact: Option<Vec<usize>>,
}

impl Concordance {
    pub fn new(passages: &[Passage], title_weight: f64) -> Self {
        let analyzer = Analyzer::new(Language::English);
        let (lengths, words, of_term) = Default::default();
        let mut all = Self { analyzer, title_weight, lengths, words, of_term };
        let mut known: HashMap<&str, usize> = HashMap::default();
        for (passage, row) in passages.iter().zip(0..) {
            let mut length = 0.0;
            for (text, weight) in [(&passage.title, title_weight), (&passage.body, 1.0)] {
                let mut count = 0;
                analyzer.tokenize(text, |token| {
                    let number =
                        *known.entry(&text[token.start..token.end]).or_insert_with_key(|written| {
                            let word = all.analyze(written);
                            all.of_term.entry(word.term.clone()).or_default().push(all.words.len());
                            all.words.push((word, Vec::new()));
                            all.words.len() - 1
                        });
                    all.words[number].1.push((row, weight as f32));
                    count = token.ordinal + 1;
                });
                length += f64::from(count) * weight;
            }
            all.lengths.push(length);
        }
        all
    }

    pub fn word(&self, word: &str) -> Summand {
        self.term(&self.analyze(word).term)
    }

    /// `word*`
    pub fn prefix(&self, start: &str) -> Summand {
        let exact = Some(self.select(|word| word.folded == start));
        Summand { words: self.select(|word| word.folded.starts_with(start)), exact }
    }

    /// The last word under the option `prefix`, or a word with typing errors.
    pub fn near(&self, typed: &str, typos: usize, is_prefix: bool) -> Summand {
        let term = self.analyze(typed).term;
        let words =
            self.select(|word| word.term == term || is_near(typed, &word.folded, typos, is_prefix));
        Summand { words, exact: Some(self.term(&term).words) }
    }

    /// The terms that the option `like` searches for.
    pub fn like(&self, passage: &Passage) -> Vec<Summand> {
        let mut tfs: HashMap<String, f64> = HashMap::default();
        for (text, weight) in [(&passage.title, self.title_weight), (&passage.body, 1.0)] {
            self.analyzer.tokenize(text, |token| {
                *tfs.entry(self.analyze(&text[token.start..token.end]).term).or_default() += weight;
            });
        }
        let worth = |(term, tf): (String, f64)| {
            let df = holders(&self.tfs(&self.term(&term).words));
            (df > 1).then(|| (tf * self.idf(df), term))
        };
        let mut terms: Vec<(f64, String)> = tfs.into_iter().filter_map(worth).collect();
        terms.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        terms.iter().take(LIKE_TERMS).map(|(_, term)| self.term(term)).collect()
    }

    /// Whether each row holds a summand.
    pub fn held(&self, summand: &Summand) -> Vec<bool> {
        self.tfs(&summand.words).into_iter().map(|tf| tf > 0.0).collect()
    }

    /// Ranks the rows that hold any of `summands` and that `passes`.
    pub fn answer(&self, summands: &[Summand], passes: impl Fn(usize) -> bool) -> Expected {
        let average = self.lengths.iter().sum::<f64>() / self.lengths.len() as f64;
        let mut scores = vec![0.0; self.lengths.len()];
        for summand in summands {
            let (tfs, exact) =
                (self.tfs(&summand.words), summand.exact.as_ref().map(|words| self.tfs(words)));
            let idf = self.idf(holders(&tfs));
            for (row, &tf) in tfs.iter().enumerate().filter(|(_, tf)| **tf > 0.0) {
                let tf = f64::from(tf);
                let share = tf / (tf + K1 * (1.0 - B + B * self.lengths[row] / average));
                let share = exact
                    .as_ref()
                    .map_or(share, |exact| (share + f64::from(exact[row] > 0.0)) / 2.0);
                scores[row] += idf * (K1 + 1.0) * share;
            }
        }
        let matches =
            scores.into_iter().enumerate().filter(|&(row, score)| score > 0.0 && passes(row));
        Expected::new(matches.map(|(row, score)| (row as i64 + 1, score)).collect())
    }

    fn term(&self, term: &str) -> Summand {
        Summand { words: self.of_term.get(term).cloned().unwrap_or_default(), exact: None }
    }

    fn analyze(&self, written: &str) -> Word {
        let mut word = Word::default();
        self.analyzer.analyze(written, &mut word);
        word
    }

    fn select(&self, is_member: impl Fn(&Word) -> bool) -> Vec<usize> {
        (0..self.words.len()).filter(|&number| is_member(&self.words[number].0)).collect()
    }

    fn tfs(&self, words: &[usize]) -> Vec<f32> {
        let mut tfs = vec![0.0; self.lengths.len()];
        for &(row, weight) in words.iter().flat_map(|&word| &self.words[word].1) {
            tfs[row as usize] += weight;
        }
        tfs
    }

    fn idf(&self, df: usize) -> f64 {
        (1.0 + ((self.lengths.len() - df) as f64 + 0.5) / (df as f64 + 0.5)).ln()
    }
}

fn holders(tfs: &[f32]) -> usize {
    tfs.iter().filter(|&&tf| tf > 0.0).count()
}
