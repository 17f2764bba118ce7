//! Scores every row for a query, by the formula in `docs/ranking.md`.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use inlay_core::analysis::{Analyzer, Word};
use inlay_tests::oracle::formula;

use super::concordance::{Concordance, K1, Place, analyze, by_row, compared, following};
use super::expansions::{Found, spellings_of};
use crate::corpus::{Passage, Query, QueryKind, SearchOptions, popularity};
use crate::engines::Hit;

const LIKE_TERMS: usize = 25;
/// Up to so many words in a row are tried as one, or more if they are all digits.
const MOST_JOINED: usize = 3;
const MOST_DIGIT_GROUPS: usize = 6;
/// A shorter prefix has no variants, and starts no whole field.
const LEAST_PREFIX: usize = 3;

/// One word of a query.
pub(super) struct Item {
    word: Word,
    role: Role,
    ending: Ending,
    typos: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Plain,
    Required,
    Excluded,
    Quoted,
    /// It stands alone between operators, of which one is `OR`.
    Operand,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Ending {
    Finished,
    Star,
    /// The last word under the option `prefix`.
    BeingTyped,
}

/// Every row's score, and for each item whether each row holds it.
struct Scores {
    scores: Vec<f64>,
    held: Vec<Vec<bool>>,
}

impl Item {
    pub fn all_of(analyzer: &Analyzer, query: &Query, options: SearchOptions) -> Vec<Self> {
        let item = |(written, number): (&String, usize)| {
            let role = match (query.kind, written.chars().next()) {
                (QueryKind::Phrase, _) => Role::Quoted,
                (QueryKind::All, _) | (_, Some('+')) => Role::Required,
                (_, Some('-')) => Role::Excluded,
                _ => Role::Plain,
            };
            let word = analyze(analyzer, written.trim_start_matches(['+', '-']));
            let is_open = matches!(role, Role::Plain | Role::Required);
            let is_being_typed = is_open && options.prefix && number == query.words.len();
            let ending = if is_being_typed { Ending::BeingTyped } else { Ending::Finished };
            let is_fuzzy = is_open && options.fuzzy;
            let typos = if is_fuzzy { formula::typos_allowed(&word.folded) } else { 0 };
            Self { word, role, ending, typos }
        };
        query.words.iter().zip(1..).map(item).collect()
    }

    /// Items of one name are mentions of one word.
    fn name(&self) -> (&str, Ending, usize) {
        let is_term = self.ending == Ending::Finished && self.typos == 0;
        (if is_term { &self.word.term } else { &self.word.folded }, self.ending, self.typos)
    }
}

/// Each run of items that is tried as one word, single items included, with that word.
fn joinable(analyzer: &Analyzer, items: &[Item]) -> Vec<(Range<usize>, Word)> {
    let mut runs = Vec::new();
    for (start, first) in items.iter().enumerate() {
        if first.role != Role::Quoted && first.ending != Ending::Star {
            runs.push((start..start + 1, first.word.clone()));
        }
        let plain = items[start..].iter().take_while(|item| item.role == Role::Plain).count();
        for count in 2..=plain.min(MOST_DIGIT_GROUPS) {
            let run = start..start + count;
            let text: String = items[run.clone()].iter().map(|it| &it.word.folded[..]).collect();
            let is_number = text.bytes().all(|byte| byte.is_ascii_digit());
            if (count <= MOST_JOINED || is_number) && analyzer.can_join(&text) {
                runs.push((run, analyze(analyzer, &text)));
            }
        }
    }
    runs
}

/// The terms that some items can find, if they have no prefix and no typing errors.
pub(super) fn terms_of(analyzer: &Analyzer, items: &[Item]) -> Vec<String> {
    let joined = joinable(analyzer, items).into_iter().map(|(_, word)| word.term);
    let split = items.iter().flat_map(|item| analyzer.splits(&item.word.folded)).flatten();
    let respelled = items.iter().flat_map(|item| spellings_of(analyzer, &item.word)).flatten();
    items
        .iter()
        .map(|item| item.word.term.clone())
        .chain(joined)
        .chain(split)
        .chain(respelled)
        .collect()
}

/// Matches come in order of id.
impl Concordance {
    pub fn matches(&self, query: &Query, options: SearchOptions) -> Vec<Hit> {
        let items = Item::all_of(&self.analyzer, query, options);
        let Scores { scores, held } = self.score(&items, options.textbook);
        let with_phrase = (query.kind == QueryKind::Phrase).then(|| self.rows_with_phrase(&items));
        let matches = |row: usize| {
            let allows = |(item, held): (&Item, &Vec<bool>)| match item.role {
                Role::Required => held[row],
                Role::Excluded => !held[row],
                _ => true,
            };
            items.iter().zip(&held).all(allows)
                && with_phrase.as_ref().is_none_or(|rows| rows.contains(&row))
        };
        let mut hits = hits(scores, matches);
        for (id, score) in hits.iter_mut().filter(|_| options.boost) {
            *score *= formula::boost(popularity(*id as usize) as f64);
        }
        hits
    }

    /// How many rows match plain or required words in a minimal index. It has no places, and so of
    /// all variants finds only a query's words joined, and other spellings of one word.
    pub(super) fn count_in_minimal(&self, query: &Query) -> usize {
        let items = Item::all_of(&self.analyzer, query, SearchOptions::DEFAULT);
        let (mut found, mut held) = (vec![Found::default(); items.len()], vec![0; self.rows()]);
        for (run, word) in joinable(&self.analyzer, &items) {
            found[run].iter_mut().for_each(|own| own.add_term(self, &word.term));
        }
        for (mut own, item) in found.into_iter().zip(&items) {
            for terms in spellings_of(&self.analyzer, &item.word) {
                if let [only] = &terms[..] {
                    own.add_term(self, only);
                }
            }
            let rows: HashSet<u32> = own.rows.iter().map(|(row, _)| *row).collect();
            rows.into_iter().for_each(|row| held[row as usize] += 1);
        }
        let needed = if query.kind == QueryKind::All { items.len() } else { 1 };
        held.into_iter().filter(|&words| words >= needed).count()
    }

    /// `start*`
    pub fn matches_of_prefix(&self, start: &str) -> Vec<Hit> {
        let word = analyze(&self.analyzer, start);
        let item = Item { word, role: Role::Plain, ending: Ending::Star, typos: 0 };
        hits(self.score(&[item], false).scores, |_| true)
    }

    /// `(a OR b) AND c NOT d`
    pub fn matches_of_boolean(&self, words: &[String; 4]) -> Vec<Hit> {
        let roles = [Role::Operand, Role::Operand, Role::Operand, Role::Excluded];
        let item = |(word, role): (&String, Role)| Item {
            word: analyze(&self.analyzer, word),
            role,
            ending: Ending::Finished,
            typos: 0,
        };
        let items: Vec<Item> = words.iter().zip(roles).map(item).collect();
        let Scores { scores, held } = self.score(&items, false);
        hits(scores, |row| (held[0][row] || held[1][row]) && held[2][row] && !held[3][row])
    }

    /// The option `like`, for the passage of this row.
    pub fn matches_of_like(&self, passages: &[Passage], liked: usize) -> Vec<Hit> {
        let (Passage { title, body }, mut tfs) = (&passages[liked], HashMap::default());
        for (text, weight) in [(title, self.title_weight), (body, 1.0)] {
            self.analyzer.tokenize(text, |token| {
                let word = analyze(&self.analyzer, &text[token.start..token.end]);
                *tfs.entry(word.term).or_insert(0.0) += weight;
            });
        }
        let worth = |(term, tf): (String, f64)| {
            let df = by_row(&self.term(&term).places).count();
            (df > 1).then(|| (tf * formula::idf(self.rows(), df), term))
        };
        let mut terms: Vec<(f64, String)> = tfs.into_iter().filter_map(worth).collect();
        terms.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        let mut scores = vec![0.0; self.rows()];
        for (_, term) in terms.iter().take(LIKE_TERMS) {
            let mut found = Found::default();
            found.add_term(self, term);
            add_best(&mut scores, self.idf(&found), &found.rows);
        }
        hits(scores, |row| row != liked)
    }

    fn score(&self, items: &[Item], is_textbook: bool) -> Scores {
        let scoring = || items.iter().filter(|item| item.role != Role::Excluded);
        let mut names = Vec::new();
        for name in scoring().map(Item::name) {
            names.extend((!names.contains(&name)).then_some(name));
        }
        let found = self.find(items, (!is_textbook).then_some(names.len()));
        let (mut scores, mut weights) = (vec![0.0; self.rows()], HashMap::default());
        for name in names {
            let (mut all, mut mentions, mut is_stop_word) = (Found::default(), 0, true);
            for (item, found) in items.iter().zip(&found) {
                if item.role != Role::Excluded && item.name() == name {
                    all.extend(found);
                    mentions += 1;
                    is_stop_word &=
                        item.ending == Ending::Finished && self.analyzer.is_stop_word(&item.word);
                }
            }
            let factor =
                formula::repeats(mentions) * if is_stop_word { formula::STOP_WORD } else { 1.0 };
            let weight = self.idf(&all) * if is_textbook { 1.0 } else { factor };
            add_best(&mut scores, weight, &all.rows);
            weights.insert(name, weight);
        }
        if !is_textbook {
            // A row that holds no word does not match, whatever its fields.
            let mut bonuses = vec![0.0; self.rows()];
            self.add_neighbours(&mut bonuses, items, |item| weights[&item.name()]);
            if items.iter().all(|item| item.role != Role::Operand) {
                let highest = (K1 + 1.0) * weights.values().sum::<f64>();
                let shares = self.whole_fields(&Vec::from_iter(scoring()));
                add_best(&mut bonuses, formula::WHOLE_FIELD * highest, &shares);
            }
            let matching = scores.iter_mut().zip(bonuses).filter(|(score, _)| **score > 0.0);
            matching.for_each(|(score, bonus)| *score += bonus);
        }
        let held = |found: &Found| {
            let mut held = vec![false; self.rows()];
            found.rows.iter().for_each(|&(row, _)| held[row as usize] = true);
            held
        };
        Scores { scores, held: found.iter().map(held).collect() }
    }

    /// What each item finds. Under the natural ranking, `words` is the number of distinct ones.
    fn find(&self, items: &[Item], words: Option<usize>) -> Vec<Found> {
        let own = |Item { word, ending, typos, .. }: &Item| {
            let mut found = Found::default();
            match words {
                _ if *ending == Ending::Star => {}
                Some(words) => found.add_word(self, word, words),
                None => found.add_term(self, &word.term),
            }
            if *ending != Ending::Finished {
                found.add_prefix(self, &word.folded, f64::from(*ending == Ending::Star));
            }
            if *typos > 0 {
                found.add_mistyped(self, &word.folded, *typos, *ending != Ending::Finished);
            }
            found
        };
        let mut found: Vec<Found> = items.iter().map(own).collect();
        for (run, word) in joinable(&self.analyzer, items) {
            let is_prefix = items[run.end - 1].ending == Ending::BeingTyped
                && word.folded.chars().count() >= LEAST_PREFIX;
            let mut variants = Found::default();
            variants.add_joined_in_rows(self, &word, is_prefix);
            if let [Item { role: Role::Plain, typos, .. }] = items {
                variants.add_names(self, &word, is_prefix, *typos > 0);
            } else if run.len() == 1 && word.folded.len() >= 9 {
                variants.add_names(self, &word, false, false);
            }
            if run.len() > 1 {
                let before = word.folded.strip_suffix(&items[run.end - 1].word.folded);
                let is_ending =
                    before.is_some_and(|own| analyze(&self.analyzer, own).term == word.term);
                variants.add_joined_in_query(self, &word, is_ending, is_prefix);
            } else if !self.analyzer.is_stop_word(&word) {
                variants.add_splits(self, &word);
                if is_prefix && items.len() == 1 {
                    variants.add_unfinished_splits(self, &word);
                }
            }
            if run.len() == 1 {
                variants.add_spellings(self, &word);
            }
            found[run].iter_mut().for_each(|own| own.extend(&variants));
        }
        found
    }

    fn idf(&self, found: &Found) -> f64 {
        formula::idf(self.rows(), found.df.into_iter().find(|&df| df > 0).unwrap_or(0))
    }

    fn add_neighbours(&self, scores: &mut [f64], items: &[Item], weight: impl Fn(&Item) -> f64) {
        let may_neighbour = |item: &Item| matches!(item.role, Role::Plain | Role::Required);
        let mut seen = HashSet::default();
        for (first, second) in items.iter().zip(&items[1..]) {
            if may_neighbour(first)
                && may_neighbour(second)
                && seen.insert((first.name(), second.name()))
            {
                let weight = formula::NEIGHBOURS * weight(first).min(weight(second));
                let [first, second] = [first, second].map(|it| &self.term(&it.word.term).places);
                for places in by_row(&following(first, second)) {
                    scores[places[0].row as usize] += weight * self.saturation(places);
                }
            }
        }
    }

    /// The rows with a field that is the query or nearly so, each with its share of the bonus.
    fn whole_fields(&self, items: &[&Item]) -> Vec<(u32, f64)> {
        let text = String::from_iter(items.iter().map(|item| &item.word.folded[..]));
        let text = compared(&self.analyzer, &text);
        let is_prefix = items.last().is_some_and(|last| last.ending != Ending::Finished)
            && text.chars().count() >= LEAST_PREFIX;
        let is_typed_letter =
            |last: &&Item| last.ending != Ending::Finished && last.word.folded.chars().count() == 1;
        let has_typos =
            items.iter().any(|item| item.typos > 0) && !items.last().is_some_and(is_typed_letter);
        let closeness = |field: &str| formula::of_whole_field(&text, field, is_prefix, has_typos);
        let near = self.fields_near(&text, has_typos, closeness);
        let (heaviest, mut shares) = (self.title_weight.max(1.0), Vec::new());
        for (places, closeness) in near {
            let share = |places: &[Place]| closeness * (self.tf(places) / heaviest).min(1.0);
            shares.extend(by_row(places).map(|places| (places[0].row, share(places))));
        }
        shares
    }

    /// The rows that have these words in a row, each whole and as written.
    fn rows_with_phrase(&self, items: &[Item]) -> HashSet<usize> {
        let places = |Item { word, .. }: &Item| -> Vec<Place> {
            let term = self.term(&word.term);
            let is_written = |place: &Place| {
                !place.is_part && term.forms[usize::from(place.form)].folded == word.folded
            };
            term.places.iter().copied().filter(is_written).collect()
        };
        let ends = items.iter().map(places).reduce(|before, next| following(&before, &next));
        ends.into_iter().flatten().map(|place| place.row as usize).collect()
    }
}

/// Adds to each row's score `weight` times the best of its `values`.
fn add_best(scores: &mut [f64], weight: f64, values: &[(u32, f64)]) {
    let mut best = vec![0.0; scores.len()];
    for &(row, value) in values {
        best[row as usize] = value.max(best[row as usize]);
    }
    scores.iter_mut().zip(best).for_each(|(score, best)| *score += weight * best);
}

fn hits(scores: Vec<f64>, matches: impl Fn(usize) -> bool) -> Vec<Hit> {
    let matching =
        scores.into_iter().enumerate().filter(|&(row, score)| score > 0.0 && matches(row));
    matching.map(|(row, score)| (row as i64 + 1, score)).collect()
}
