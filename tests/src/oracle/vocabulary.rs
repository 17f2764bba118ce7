//! Made-up text and queries, with words as unevenly common as real ones.

use fastrand::Rng;

use super::{Atom, Occur, Query, Settings};

/// This many word roots, each with English endings.
#[derive(Debug, Clone, Copy)]
pub struct Vocabulary(pub u32);

impl Vocabulary {
    /// The `rank`th commonest root, from 0: `bak`, `dak`, …, `babak`.
    pub fn root(mut rank: u32) -> String {
        let mut root = String::new();
        loop {
            root.push(b"bdfgkmnp"[rank as usize % 8].into());
            root.push(b"aoui"[rank as usize / 8 % 4].into());
            let Some(rest) = (rank / 32).checked_sub(1) else { return root + "k" };
            rank = rest;
        }
    }

    /// A word drawn by Zipf's law.
    pub fn word(self, rng: &mut Rng) -> String {
        let mut word = Self::root(f64::from(self.0 + 1).powf(rng.f64()) as u32 - 1);
        word.push_str(["s", "ing", "ed"].get(rng.usize(..12)).unwrap_or(&""));
        if rng.u8(..10) == 0 {
            word[..1].make_ascii_uppercase();
        }
        word
    }

    pub fn text(self, rng: &mut Rng, words: usize) -> String {
        let mut text = String::new();
        for _ in 0..words {
            text += &self.word(rng);
            text += [", ", ". ", "\n", "  "].get(rng.usize(..24)).unwrap_or(&" ");
        }
        text
    }

    /// A field: mostly near `typical` words long, at times NULL, empty, repetitive or very long.
    pub fn field(self, rng: &mut Rng, typical: usize) -> Option<String> {
        let words = match rng.u8(..200) {
            0..6 => return None,
            6..12 => 0,
            12 => return Some(Self(2).text(rng, 1).repeat(rng.usize(2..400))),
            13 => rng.usize(250..600),
            _ => rng.usize(1..=2 * typical),
        };
        Some(self.text(rng, words))
    }

    /// A query of any shape, at times with options.
    pub fn query(self, rng: &mut Rng, settings: &Settings) -> Query {
        let mut query = Query::default();
        let only_words = rng.bool();
        let clauses = if rng.u8(..5) == 0 { rng.usize(5..16) } else { rng.usize(1..5) };
        for _ in 0..clauses {
            let special = |rng: &mut Rng| !only_words && rng.usize(..clauses.max(3)) == 0;
            let occur = match (special(rng), rng.bool()) {
                (false, _) => Occur::Bare,
                (true, true) => Occur::Required,
                (true, false) => Occur::Excluded,
            };
            let atom = if special(rng) {
                // Phrases of rare words would hardly ever match.
                let common = Self(self.0.min(12));
                Atom::Phrase((0..rng.usize(1..4)).map(|_| common.word(rng)).collect())
            } else {
                // A few of these are in no row.
                Atom::Word(Self(self.0 + self.0 / 4 + 1).word(rng))
            };
            query.clauses.push((occur, atom));
        }
        query.match_all = clauses < 5 && rng.u8(..4) == 0;
        query.plain = rng.u8(..12) == 0;
        if rng.u8(..5) == 0 {
            query.k1 = rng.bool().then(|| k1(rng));
            query.b = rng.bool().then(|| b(rng));
            for (name, _) in &settings.fields {
                query.weights.extend(rng.bool().then(|| (*name, weight(rng))));
            }
        }
        query
    }
}

impl Settings {
    /// One to three fields, at times with unusual weights and parameters.
    pub fn random(rng: &mut Rng) -> Self {
        let mut settings = Self::new(&[("body", 1.0), ("title", 3.0), ("notes", 1.0)]);
        settings.fields.truncate(rng.usize(1..=3));
        if rng.bool() {
            settings.fields.iter_mut().for_each(|field| field.1 = weight(rng));
            (settings.k1, settings.b, settings.stems) = (k1(rng), b(rng), rng.u8(..4) > 0);
        }
        settings
    }
}

fn weight(rng: &mut Rng) -> f64 {
    rng.choice([1.0, 1.0, 2.0, 10.0, 0.5, 0.1, 2.7, 0.001, 1000.0]).unwrap()
}

fn k1(rng: &mut Rng) -> f64 {
    rng.choice([0.0, 0.3, 1.2, 2.0, 50.0]).unwrap()
}

fn b(rng: &mut Rng) -> f64 {
    rng.choice([0.0, 0.4, 0.75, 1.0]).unwrap()
}
