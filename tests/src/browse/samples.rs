//! Random rows and questions, made to collide: in counts, in spelling, and past the stored part.

use std::ops::Bound;

use fastrand::Rng;

use super::model::{Filter, Id, Query, Row, Scalar, VALUE_FIELDS};

const SYLLABLES: [&str; 12] =
    ["co", "lin", "Co", "del", "ge", "Gé", "ba", "king", "Ło", "maß", "a", "z"];
const GAPS: [&str; 10] = [" ", " ", " ", " ", "-", "-", "'", ". ", "/", " ("];
const LARGE: [i128; 5] =
    [1 << 53, (1 << 53) + 1, -(1 << 53) - 1, i64::MAX as i128, i64::MIN as i128];

pub struct Samples {
    pub rng: Rng,
    /// About how many different words there are.
    pub variety: u32,
    pub has_text_keys: bool,
    /// The share of texts that are long, and start alike.
    pub long_share: f64,
}

impl Samples {
    pub fn id(&mut self) -> Id {
        let number = self.rng.i64(-50..50_000);
        if self.has_text_keys { Id::Text(format!("k\"{number}")) } else { Id::Integer(number) }
    }

    pub fn row(&mut self) -> Row {
        let texts = [2, 6].map(|most| self.words(0, most).join(" "));
        let values = std::array::from_fn(|field| {
            let count = if VALUE_FIELDS[field] == "tags" { self.rng.usize(..4) } else { 1 };
            (self.rng.u8(..10) > 0).then(|| (0..count).map(|_| self.value(field)).collect())
        });
        Row { texts, values }
    }

    /// Low numbers are the likeliest.
    fn skewed(&mut self) -> u32 {
        let most = self.rng.u32(1..=self.variety);
        self.rng.u32(..most) >> self.rng.u8(..4)
    }

    fn words(&mut self, least: usize, most: usize) -> Vec<String> {
        let count = self.rng.usize(least..=most);
        let word = |_| {
            let rests = std::iter::successors(Some(self.skewed() as usize), |rest| {
                (*rest >= 12).then(|| rest / 12)
            });
            // A capital inside a word would split it into parts.
            let mut syllables = rests.map(|rest| SYLLABLES[rest % 12]);
            syllables.next().unwrap().to_owned() + &syllables.collect::<String>().to_lowercase()
        };
        (0..count).map(word).collect()
    }

    fn value(&mut self, field: usize) -> Scalar {
        match (VALUE_FIELDS[field], self.rng.u8(..20)) {
            ("amount", _) | ("tags", 0 | 1) => self.number(),
            ("seen", _) | ("tags", 2) => self.date(),
            (_, 3) => Scalar::Text(self.skewed().min(999).to_string()),
            (_, 4) => {
                let odd =
                    ["", " ", "Co  lin", " co", "(co)", "- -", "?", "co 1-2", "co 1.2", "colin 12"];
                Scalar::Text(self.rng.choice(odd).unwrap().to_owned())
            }
            _ => self.text(),
        }
    }

    fn text(&mut self) -> Scalar {
        let mut text = String::new();
        if self.rng.f64() < self.long_share {
            text += self.rng.choice(["", "ba "]).unwrap();
            text += &"mé".repeat(self.rng.choice([15, 23, 84, 85, 130]).unwrap());
        }
        let most = self.rng.choice([1, 1, 1, 2, 2, 12]).unwrap();
        for (at, word) in self.words(1, most).iter().enumerate() {
            text += if at == 0 { "" } else { self.rng.choice(GAPS).unwrap() };
            text += word;
        }
        Scalar::Text(text)
    }

    fn number(&mut self) -> Scalar {
        let small = i128::from(self.skewed().min(999)) * self.rng.choice([1, 1, -1]).unwrap();
        Scalar::Number(match self.rng.u8(..10) {
            0 => self.rng.choice(LARGE).unwrap() * 1000,
            1..4 => small * self.rng.choice([1, 100, 250]).unwrap(),
            _ => small * 1000,
        })
    }

    fn date(&mut self) -> Scalar {
        let (day, hour) = (1 + i64::from(self.skewed()) % 28, self.rng.choice([0, 2, 23]).unwrap());
        let at = (day * 24 + hour) * 60;
        let (at, time) = match self.rng.u8(..5) {
            0 => (day * 24 * 60, String::new()),
            1 => (at, format!(" {hour:02}:00:00")),
            2 => (at, format!("T{hour:02}:00:00Z")),
            3 => (at - 120, format!("T{hour:02}:00:00+02:00")),
            _ => (at + 60, format!("T{hour:02}:00-01:00")),
        };
        Scalar::Date(at, format!("2024-03-{day:02}{time}"))
    }

    pub fn query(&mut self) -> Query {
        match self.rng.u8(..6) {
            0 | 1 => Query::Every,
            2 => Query::Without(self.words(1, 1).remove(0)),
            3 => Query::All(self.words(2, 2)),
            _ => Query::Any(self.words(1, 3)),
        }
    }

    pub fn filter(&mut self, depth: u8) -> Filter {
        let field = self.rng.usize(..VALUE_FIELDS.len());
        let count = self.rng.choice([0, 1, 1, 1, 2, 2, 3]).unwrap();
        match self.rng.u8(..if depth == 0 { 6 } else { 10 }) {
            0..3 => {
                let value = |_| (self.rng.u8(..8) > 0).then(|| self.operand(field));
                Filter::AnyOf(field, (0..count * count).map(value).collect())
            }
            3..6 => self.range(field),
            6 | 7 => Filter::Not(self.filter(depth - 1).into()),
            8 => Filter::And((0..count).map(|_| self.filter(depth - 1)).collect()),
            _ => Filter::Or((0..count).map(|_| self.filter(depth - 1)).collect()),
        }
    }

    /// Mostly of the field's own kind.
    fn operand(&mut self, field: usize) -> Scalar {
        let like = if self.rng.u8(..5) == 0 { self.rng.usize(..VALUE_FIELDS.len()) } else { field };
        self.value(like)
    }

    fn range(&mut self, field: usize) -> Filter {
        let first = self.operand(field);
        let is_alike =
            |other: &Scalar| std::mem::discriminant(other) == std::mem::discriminant(&first);
        let second = std::iter::repeat_with(|| self.operand(field)).find(is_alike).unwrap();
        let [low, high] = [first.clone().min(second.clone()), first.max(second)].map(|edge| {
            if self.rng.bool() { Bound::Included(edge) } else { Bound::Excluded(edge) }
        });
        match self.rng.u8(..3) {
            0 => Filter::Between(field, low, Bound::Unbounded),
            1 => Filter::Between(field, Bound::Unbounded, high),
            _ => Filter::Between(field, low, high),
        }
    }

    /// A piece of a value, as someone might type it.
    pub fn prefix(&mut self, of: &str, with_errors: bool) -> String {
        let later = of.match_indices([' ', '-', '\'', '/', '(']).map(|(at, _)| at + 1);
        let starts: Vec<usize> = [0, 0].into_iter().chain(later).collect();
        let length =
            self.rng.choice([0, 1, 1, 2, 3, 4, 5, 6, 10, 36, 47, 48, 49, 170, 240, 999]).unwrap();
        let mut typed: Vec<char> =
            of[self.rng.choice(starts).unwrap()..].chars().take(length).collect();
        if with_errors && typed.len() > 1 {
            let at = self.rng.usize(1..typed.len());
            match self.rng.u8(..3) {
                0 => typed.swap(at - 1, at),
                1 => typed.insert(at, 'q'),
                _ => _ = typed.remove(at),
            }
        }
        // A punctuation mark is typed as it is, as a space, as another, or not at all.
        let mut retype = |c: char| match self.rng.u8(..6) {
            0 if c.is_ascii_punctuation() => Some(' '),
            1 if c.is_ascii_punctuation() => Some(','),
            2 if c.is_ascii_punctuation() => None,
            _ => Some(c),
        };
        let typed: String = typed.into_iter().filter_map(&mut retype).collect();
        match self.rng.u8(..8) {
            0 => typed.to_uppercase(),
            1 => format!(" {}", typed.replace(' ', " \t")),
            2 => typed + " ",
            _ => typed,
        }
    }
}
