//! Random regular expressions, matched by brute force and sharing no code with the engine.

use std::collections::BTreeSet;

use fastrand::Rng;

/// Few letters, so that patterns match often: some in both cases, and of each length in UTF-8.
pub const LETTERS: [char; 12] = ['a', 'a', 'a', 'b', 'b', 'A', 'é', 'É', '京', '😀', '-', ' '];

#[derive(Debug, Clone)]
pub enum Pattern {
    Text(String),
    AnyCase(String),
    OneOf(Vec<char>),
    AnyCharacter,
    Start,
    End,
    WordBoundary,
    Sequence(Vec<Pattern>),
    Either(Vec<Pattern>),
    /// The least and the most times.
    Repeat(Box<Pattern>, usize, Option<usize>),
}

pub fn random_text(rng: &mut Rng, longest: usize) -> String {
    (0..rng.usize(..=longest)).map(|_| LETTERS[rng.usize(..LETTERS.len())]).collect()
}

impl Pattern {
    pub fn random(rng: &mut Rng, depth: u8) -> Self {
        let some =
            |rng: &mut Rng| (0..rng.usize(2..4)).map(|_| Self::random(rng, depth - 1)).collect();
        match rng.u8(..if depth == 0 { 10 } else { 24 }) {
            0..4 => Self::Text(random_text(rng, 4)),
            4 => Self::AnyCase(random_text(rng, 5)),
            5 => Self::OneOf(random_text(rng, 7).chars().chain(['b']).collect()),
            6 => Self::AnyCharacter,
            7 => Self::Start,
            8 => Self::End,
            9 => Self::WordBoundary,
            10..18 => Self::Sequence(some(rng)),
            18..21 => Self::Either(some(rng)),
            _ => {
                let (least, more) = (rng.usize(..3), rng.choice([None, Some(0), Some(1)]).unwrap());
                Self::Repeat(
                    Self::random(rng, depth - 1).into(),
                    least,
                    more.map(|more| least + more),
                )
            }
        }
    }

    pub fn regex(&self) -> String {
        let each = |parts: &[Self]| parts.iter().map(Self::regex).collect::<Vec<_>>();
        match self {
            Self::Text(text) => text.clone(),
            Self::AnyCase(text) => format!("(?i:{text})"),
            Self::OneOf(members) => format!("[{}]", String::from_iter(members).replace('-', "\\-")),
            Self::AnyCharacter => ".".into(),
            Self::Start => "^".into(),
            Self::End => "$".into(),
            Self::WordBoundary => "\\b".into(),
            Self::Sequence(parts) => each(parts).concat(),
            Self::Either(parts) => format!("({})", each(parts).join("|")),
            Self::Repeat(part, least, most) => {
                let most = most.map(|most| most.to_string()).unwrap_or_default();
                format!("(?:{}){{{least},{most}}}", part.regex())
            }
        }
    }

    pub fn occurs_in(&self, text: &str) -> bool {
        let text: Vec<char> = text.chars().collect();
        !self.ends(&text, (0..=text.len()).collect()).is_empty()
    }

    /// Where it can end, if it starts at any of `starts`.
    fn ends(&self, text: &[char], starts: BTreeSet<usize>) -> BTreeSet<usize> {
        let step = |starts: BTreeSet<usize>, passes: &dyn Fn(char) -> bool| {
            let starts = starts.into_iter().filter(|&at| text.get(at).copied().is_some_and(passes));
            starts.map(|at| at + 1).collect()
        };
        let is_word = |at: usize| text.get(at).is_some_and(|letter| letter.is_alphabetic());
        let only = |holds: &dyn Fn(usize) -> bool| {
            starts.iter().copied().filter(|&at| holds(at)).collect()
        };
        match self {
            Self::Text(own) => own.chars().fold(starts, |at, own| step(at, &|other| other == own)),
            Self::AnyCase(own) => own.chars().fold(starts, |at, own| {
                step(at, &|other| other.to_lowercase().eq(own.to_lowercase()))
            }),
            Self::OneOf(members) => step(starts, &|other| members.contains(&other)),
            Self::AnyCharacter => step(starts, &|other| other != '\n'),
            Self::Start => only(&|at| at == 0),
            Self::End => only(&|at| at == text.len()),
            Self::WordBoundary => only(&|at| is_word(at) != is_word(at.wrapping_sub(1))),
            Self::Sequence(parts) => parts.iter().fold(starts, |at, part| part.ends(text, at)),
            Self::Either(parts) => {
                parts.iter().flat_map(|part| part.ends(text, starts.clone())).collect()
            }
            Self::Repeat(part, least, most) => {
                let mut ends = (0..*least).fold(starts, |at, _| part.ends(text, at));
                for _ in *least..most.unwrap_or(least + text.len()) {
                    ends.extend(part.ends(text, ends.clone()));
                }
                ends
            }
        }
    }
}
