//! Words that people write joined or apart: `wifi`, `wi-fi` and `wi fi`.
//!
//! An index keeps each run of words that punctuation joins as one more, hidden, term. A query also
//! tries its neighbouring words joined, and each word split in two.

use std::ops::RangeInclusive;

use super::chars::{Class, Cluster, plain_punctuation};
use super::{Analyzer, Token, Word, signs};

/// A longer run is a path or an address, which nobody types without its punctuation.
const MOST_WORDS: u32 = 8;
const MOST_BYTES: usize = 64;
/// Groups of digits are one number only if they could be a phone number or an ISBN. `1-2` is not 12.
const DIGITS: RangeInclusive<usize> = 7..=17;
/// English stop words that end a phrasal verb, which people also write as one word: `log in`.
const PARTICLES: [&str; 7] = ["down", "in", "off", "on", "out", "over", "up"];
/// In a longer word, two letters at either end are nearly always a syllable and no word.
const SHORT_WORD: usize = 6;
/// A longer word is not split.
const MOST_SPLIT_BYTES: usize = 48;

/// Finds the runs of joined words among a text's tokens.
#[derive(Default, Clone, Copy)]
pub struct Joiner {
    start: usize,
    end: usize,
    next_ordinal: u32,
    words: u32,
}

impl Joiner {
    /// Takes the next token, and returns the run that it does not continue, if there is one.
    #[inline]
    pub fn push(&mut self, text: &str, token: Token) -> Option<Token> {
        if token.ordinal < self.next_ordinal {
            return None;
        }
        let around =
            text.as_bytes().get(token.start.wrapping_sub(1)..).and_then(<[u8]>::first_chunk);
        let is_apart = matches!(around, Some([b' ', first]) if !first.is_ascii_digit());
        if is_apart && self.words <= 1 {
            *self = Self {
                start: token.start,
                end: token.end,
                next_ordinal: token.ordinal + 1,
                words: 1,
            };
            return None;
        }
        let mut run = None;
        if is_apart || self.words == 0 || !self.is_continued_by(text, token) {
            run = self.finish();
            self.start = token.start;
        }
        (self.end, self.next_ordinal, self.words) = (token.end, token.ordinal + 1, self.words + 1);
        run
    }

    /// Ends the current run. Call it after the last token.
    #[inline]
    pub fn finish(&mut self) -> Option<Token> {
        let (words, Self { start, end, .. }) = (std::mem::take(&mut self.words), *self);
        let is_run = (2..=MOST_WORDS).contains(&words) && end - start <= MOST_BYTES;
        is_run.then(|| Token { start, end, ordinal: self.next_ordinal - words, is_part: false })
    }

    fn is_continued_by(self, text: &str, token: Token) -> bool {
        let is_number = |text: &str| !text.bytes().any(|byte| byte.is_ascii_alphabetic());
        match text.get(self.end..token.start).unwrap_or_default() {
            // `3.5mm` is not `35mm`, but the point in a name such as `gtk2.0-dev` may be left out.
            "-" | "_" | "."
                if text.as_bytes()[self.end - 1].is_ascii_digit() && self.words <= MOST_WORDS =>
            {
                let run = &text[self.start..token.end];
                let is_decimal = |three: &[u8]| matches!(three, [b'0'..=b'9', b'.', b'0'..=b'9']);
                run.len() > MOST_BYTES
                    || is_number(run)
                    || !run.as_bytes()[0].is_ascii_digit()
                    || !run.as_bytes().windows(3).any(is_decimal)
            }
            "-" | "_" | "." => true,
            "&" => signs::ampersand(text, Cluster::at(text, self.end)).is_some(),
            " " | ")" | ") " => {
                text.as_bytes()[self.end - 1].is_ascii_digit()
                    && text[token.start..token.end].bytes().all(|byte| byte.is_ascii_digit())
                    && (self.words > MOST_WORDS || is_number(&text[self.start..self.end]))
            }
            gap if gap.len() == 3 => gap == "–" || gap.chars().map(plain_punctuation).eq(['-']),
            _ => false,
        }
    }
}

impl Token {
    /// For a [run](Joiner) of three words or more: each two neighbours of which one is a letter, as
    /// `E-Mail` in `E-Mail-Adresse`. No query is [split](Analyzer::splits) into those.
    pub fn inner_runs(self, text: &str) -> Vec<Self> {
        let run = &text[self.start..self.end];
        let is_in_word = |at: usize| run.as_bytes().get(at).is_some_and(u8::is_ascii_alphanumeric);
        let is_alone = |(at, byte): (usize, u8)| {
            !is_in_word(at + 1) && !is_in_word(at.wrapping_sub(1)) && byte.is_ascii_alphabetic()
        };
        if !run.bytes().enumerate().any(is_alone) {
            return Vec::new();
        }
        let is_gap = |c| "-_.&–) ".contains(plain_punctuation(c));
        let (mut words, mut end) = (Vec::new(), 0);
        for word in run.split(is_gap).filter(|word| !word.is_empty()) {
            let start = end + run[end..].find(|c| !is_gap(c)).unwrap_or(0);
            end = start + word.len();
            words.push((
                start,
                end,
                matches!(word.as_bytes(), [only] if only.is_ascii_alphabetic()),
            ));
        }
        let pairs = (self.ordinal..).zip(words.windows(2)).filter(|(_, two)| two[0].2 || two[1].2);
        let pairs = pairs.map(|(ordinal, two)| Self {
            start: self.start + two[0].0,
            end: self.start + two[1].1,
            ordinal,
            is_part: false,
        });
        if words.len() > 2 { pairs.collect() } else { Vec::new() }
    }
}

impl Analyzer {
    /// Appends a text folded, and without its spaces and punctuation. The signs of `C++` and `C#`
    /// stay.
    pub fn squash(&self, text: &str, out: &mut String) {
        if squash_plain(text, out) {
            return;
        }
        let (folded, mut last) = ((!text.is_ascii()).then(|| self.fold(text)), ' ');
        for c in folded.as_deref().unwrap_or(text).chars() {
            let is_kept = match c {
                '+' | '#' => last.is_ascii_alphabetic() || last == '+',
                ..='\x7f' => c.is_ascii_alphanumeric(),
                _ => !matches!(Class::of(c), Class::Separator | Class::Apostrophe),
            };
            if is_kept {
                out.push(c.to_ascii_lowercase());
            }
            last = if is_kept { c } else { ' ' };
        }
    }

    /// Whether [squashed](Self::squash) words could be written as one.
    pub fn can_join(&self, squashed: &str) -> bool {
        if squashed.bytes().all(|byte| byte.is_ascii_digit()) {
            return DIGITS.contains(&squashed.len());
        }
        squashed.len() <= MOST_BYTES && is_spaced(squashed)
    }

    /// The term of a folded word, unless its length or its script keeps it from being split.
    pub(super) fn term_to_split(&self, folded: &str) -> Option<String> {
        (folded.len() <= MOST_SPLIT_BYTES && is_spaced(folded)).then(|| {
            let mut word = Word::default();
            self.analyze(folded, &mut word);
            word.term
        })
    }

    /// The terms of each way to write a folded word as two. Unless the cut is between a letter and a
    /// digit, a piece has three letters or more, or two in a short word, and is no stop word other than
    /// a particle. So `editor` is not `edit or`. Nor is an ending a word: `hosting` is not `host ing`.
    pub fn splits(&self, folded: &str) -> Vec<[String; 2]> {
        let (mut splits, mut word) = (Vec::new(), Word::default());
        let Some(own) = self.term_to_split(folded) else { return splits };
        for ((_, before), (at, after)) in folded.char_indices().zip(folded.char_indices().skip(1)) {
            let digits = [before, after].iter().filter(|c| c.is_ascii_digit()).count();
            let pieces = [&folded[..at], &folded[at..]];
            let letters = pieces.map(|piece| piece.chars().count());
            let is_particle = PARTICLES.contains(&pieces[1]);
            let least = if is_particle || letters[0] + letters[1] <= SHORT_WORD { 2 } else { 3 };
            if digits == 2 || (digits == 0 && letters[0].min(letters[1]) < least) {
                continue;
            }
            let mut term_of = |piece, is_allowed: bool| {
                self.analyze(piece, &mut word);
                (is_allowed || digits == 1 || !self.is_stop_word(&word)).then(|| word.term.clone())
            };
            if let Some(left) = term_of(pieces[0], false).filter(|left| *left != own) {
                splits.extend(term_of(pieces[1], is_particle).map(|right| [left, right]));
            }
        }
        splits
    }
}

/// The fast path of [`Analyzer::squash`], for a short text in ASCII without `+` and `#`. For any
/// other it appends nothing, and returns false.
fn squash_plain(text: &str, out: &mut String) -> bool {
    const SPECIAL: u8 = 0x80;
    /// What each byte becomes: 0 if it is dropped.
    const SQUASHED: [u8; 256] = {
        let (mut table, mut byte) = ([SPECIAL; 256], 0u8);
        while byte.is_ascii() {
            table[byte as usize] = match byte {
                b'+' | b'#' => SPECIAL,
                _ if byte.is_ascii_alphanumeric() => byte.to_ascii_lowercase(),
                _ => 0,
            };
            byte += 1;
        }
        table
    };
    let (mut squashed, mut kept) = ([0; 256], 0u8);
    if text.len() >= squashed.len() {
        return false;
    }
    for byte in text.bytes().map(|byte| SQUASHED[usize::from(byte)]) {
        squashed[usize::from(kept)] = byte;
        kept += u8::from(byte != 0);
    }
    // No UTF-8 has that byte after ASCII.
    str::from_utf8(&squashed[..kept.into()]).map(|squashed| out.push_str(squashed)).is_ok()
}

/// Whether a text is only letters and digits, of scripts that put spaces between words.
pub(super) fn is_spaced(text: &str) -> bool {
    text.chars().all(|c| match c {
        ..='\x7f' => c.is_ascii_alphanumeric(),
        _ => Class::of(c).is_alphanumeric() || Class::of(c) == Class::Extension,
    })
}
