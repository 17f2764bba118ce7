//! Finds the tokens of any text, for indexing and for queries alike.

use unicode_segmentation::UnicodeSegmentation;

use super::chars::{Class, Cluster};
use super::signs::{self, Ampersand};
use super::{Analyzer, Token, alphabets, ascii, parts, proclitics};

/// Why a token is there. An index keeps all tokens; a query chooses among them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Word,
    /// `Html` in `parseHtmlString`. Follows its word.
    Part,
    /// The digits on both sides of a point, `3.11` in `v3.11`. Follows the first of the two words.
    Decimal,
    /// One character of a script without spaces.
    Character,
    /// That character and the next. Follows the character.
    Pair,
    Emoji,
}

/// The tokenizer. It tries the fast paths of `ascii` and `alphabets`, which must give the same
/// tokens as the general rules here.
pub(super) struct Scanner<'a, V> {
    text: &'a str,
    analyzer: Analyzer,
    ordinal: u32,
    /// Receives each token, and returns whether to go on. It may get a few more after returning
    /// false.
    visit: V,
    goes_on: bool,
}

impl<'a, V: FnMut(Token, Role) -> bool> Scanner<'a, V> {
    pub fn new(text: &'a str, analyzer: Analyzer, visit: V) -> Self {
        Self { text, analyzer, ordinal: 0, visit, goes_on: true }
    }

    pub fn run(mut self) {
        let bytes = self.text.as_bytes();
        let mut at = 0;
        while at < bytes.len() && self.goes_on {
            // Other scripts have ASCII spaces and punctuation, but gain nothing from its fast path.
            if bytes[at..bytes.len().min(at + 4)].is_ascii() {
                let (mut ordinal, mut goes_on) = (self.ordinal, true);
                at = ascii::plain_words(bytes, at, |start, end| {
                    goes_on =
                        (self.visit)(Token { start, end, ordinal, is_part: false }, Role::Word);
                    ordinal += 1;
                });
                (self.ordinal, self.goes_on) = (ordinal, goes_on);
            } else if bytes[at] == b' ' {
                at += 1;
                continue;
            } else if let Some(length) = alphabets::plain_word(&self.text[at..]) {
                self.emit(at, at + length, Role::Word);
                self.without_proclitics(at, at + length);
                self.ordinal += 1;
                at += length;
                continue;
            }
            at = self.step(at);
        }
    }

    #[cfg(test)]
    pub fn run_without_fast_path(mut self) {
        let mut at = 0;
        while at < self.text.len() {
            at = self.step(at);
        }
    }

    /// Reads a word, a run without spaces, an emoji or a separator. Returns its end.
    #[inline(never)]
    fn step(&mut self, at: usize) -> usize {
        let first = Cluster::at(self.text, at);
        match first.class {
            Class::Lower | Class::Upper | Class::Digit => self.word(at, first),
            Class::Syllable | Class::UnspacedLetter => self.unspaced(first),
            Class::Emoji => {
                let end = at + self.text[at..].graphemes(true).next().map_or(0, str::len);
                self.emit(at, end, Role::Emoji);
                self.ordinal += 1;
                end
            }
            Class::Separator if self.analyzer.rules.reads_signs() => self.sign(first),
            Class::Apostrophe | Class::Extension | Class::Separator => first.end,
        }
    }

    /// Reads a separator, with the word after it if it is that word's sign. Returns the end.
    fn sign(&mut self, sign: Cluster) -> usize {
        if signs::starts_word(self.text, sign) {
            return self.word(sign.start, sign.next(self.text));
        }
        let end = sign.start + sign.base.len_utf8();
        match signs::ampersand(self.text, sign) {
            Some(Ampersand::Word) => {
                self.emit(sign.start, end, Role::Word);
                self.ordinal += 1;
            }
            // It takes no place, so that the name is still the phrase of its words.
            Some(Ampersand::Joint) if self.ordinal > 0 => {
                self.ordinal -= 1;
                self.emit(sign.start, end, Role::Part);
                self.ordinal += 1;
            }
            _ => {}
        }
        sign.end
    }

    /// Emits the word whose `first` letter or digit is given, with its parts and any decimal, and
    /// returns its end. It starts at `start`, with its sign if it has one.
    fn word(&mut self, start: usize, first: Cluster) -> usize {
        let text = self.text;
        let mut last = end_of_thousands(text, first).unwrap_or(first);
        let mut may_have_parts = last.end > first.start + first.base.len_utf8();
        let mut digits_start = first.start;
        let mut next = last.next(text);
        while next.class.is_alphanumeric() || self.is_inner_apostrophe(first, next) {
            if last.class != Class::Digit {
                digits_start = next.start;
            }
            let is_capitalised = last.start == first.start
                && (last.class, next.class) == (Class::Upper, Class::Lower);
            may_have_parts |= (next.class != last.class && !is_capitalised)
                || next.end > next.start + next.base.len_utf8();
            (last, next) = (next, next.next(text));
        }

        let is_one_letter = last.start == first.start && first.class.is_letter();
        let end = match next {
            sharp if is_one_letter && sharp.is('#') => sharp.end,
            plus if is_one_letter && plus.is('+') && plus.next(text).is('+') => plus.next(text).end,
            _ => last.end,
        };
        self.emit(start, end, Role::Word);
        self.without_proclitics(first.start, last.end);
        if may_have_parts {
            parts::split(&text[first.start..last.end], self.analyzer, |part| {
                self.emit(first.start + part.start, first.start + part.end, Role::Part);
            });
        }
        if last.class == Class::Digit && next.is('.') {
            let (count, last_digit) = digits_after(text, next);
            if count > 0 {
                self.emit(digits_start, last_digit.end, Role::Decimal);
            }
        }
        self.ordinal += 1;
        end
    }

    /// Emits as parts what may be left of a Hebrew or Arabic word without its prefix letters.
    #[inline]
    fn without_proclitics(&mut self, start: usize, end: usize) {
        let word = &self.text[start..end];
        if proclitics::may_have(word) && self.analyzer.rules.finds_more_parts() {
            for cut in proclitics::cuts(word) {
                if self.analyzer.needs_part_after(&word[..cut.at]) {
                    self.emit(start + cut.at, end, Role::Part);
                }
            }
        }
    }

    /// Whether `cluster` is an apostrophe inside the word that starts with `first`.
    fn is_inner_apostrophe(&self, first: Cluster, cluster: Cluster) -> bool {
        if cluster.class != Class::Apostrophe {
            return false;
        }
        let (before, next) = (&self.text[first.start..cluster.start], cluster.next(self.text));
        next.class.is_letter() && self.analyzer.apostrophes.join(before, next)
    }

    /// Emits each character and each overlapping bigram of a run in a script without spaces, and
    /// returns the run's end.
    fn unspaced(&mut self, mut character: Cluster) -> usize {
        loop {
            let next = character.next(self.text);
            self.emit(character.start, character.end, Role::Character);
            if next.class.is_unspaced() {
                self.emit(character.start, next.end, Role::Pair);
            }
            self.ordinal += 1;
            if !next.class.is_unspaced() || !self.goes_on {
                return character.end;
            }
            character = next;
        }
    }

    fn emit(&mut self, start: usize, end: usize, role: Role) {
        let token = Token { start, end, ordinal: self.ordinal, is_part: role == Role::Part };
        self.goes_on = (self.visit)(token, role);
    }
}

/// The last digit of a number like `1,000,000` that starts at `first`. A list like `5,100,20` is
/// none, nor is any stretch of it, so each list is read only once.
fn end_of_thousands(text: &str, first: Cluster) -> Option<Cluster> {
    if first.class != Class::Digit || first.base == '0' {
        return None;
    }
    let mut before =
        text[..first.start].chars().rev().filter(|&c| Class::of(c) != Class::Extension);
    if matches!(before.next(), Some(',' | '.'))
        && before.next().map(Class::of) == Some(Class::Digit)
    {
        return None;
    }
    let (more, mut last) = digits_after(text, first);
    if more > 2 {
        return None;
    }
    let mut end = None;
    while last.next(text).base == ',' {
        match digits_after(text, last.next(text)) {
            (0, _) => break,
            (3, digit) => (last, end) = (digit, Some(digit)),
            _ => return None,
        }
    }
    end
}

/// How many digits follow a cluster, and the last of them.
fn digits_after(text: &str, mut last: Cluster) -> (usize, Cluster) {
    let mut count = 0;
    loop {
        let next = last.next(text);
        if next.class != Class::Digit {
            return (count, last);
        }
        (count, last) = (count + 1, next);
    }
}
