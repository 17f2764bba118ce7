//! Made-up text, with words as unevenly common as real ones.

use fastrand::Rng;

use super::Settings;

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

    /// A word drawn by Zipf's law. A few are stop words, or two common words run together.
    pub fn word(self, rng: &mut Rng) -> String {
        let mut word = match rng.u8(..40) {
            0 if self.0 > 4 => return rng.choice(["the", "of"]).unwrap().to_owned(),
            1 if self.0 > 4 => Self::root(rng.u32(..3)) + &Self::root(rng.u32(..3)),
            _ => Self::root(f64::from(self.0 + 1).powf(rng.f64()) as u32 - 1),
        };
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
            text += [", ", ". ", "\n", "  ", "-"].get(rng.usize(..24)).unwrap_or(&" ");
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

pub(super) fn weight(rng: &mut Rng) -> f64 {
    rng.choice([1.0, 1.0, 2.0, 10.0, 0.5, 0.1, 2.7, 0.001, 1000.0]).unwrap()
}

pub(super) fn k1(rng: &mut Rng) -> f64 {
    rng.choice([0.0, 0.3, 1.2, 2.0, 50.0]).unwrap()
}

pub(super) fn b(rng: &mut Rng) -> f64 {
    rng.choice([0.0, 0.4, 0.75, 1.0]).unwrap()
}
