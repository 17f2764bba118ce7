//! The texts that a completion's prefix is matched against.
//!
//! People type a punctuation mark as it is, as a space, or not at all. So a value and a prefix each
//! have up to three *readings* without punctuation, and any of the one may match any of the other.
//! A value has one *start* for each of the first few words of each reading: the text from that word
//! on.

use icu_properties::CodePointMapData;
use icu_properties::props::{GeneralCategory, GeneralCategoryGroup};
use smallvec::{SmallVec, smallvec};

use super::hangul;
use crate::Result;
use crate::common::budget;
use crate::common::effort::Effort;
use crate::text::analysis::{Analyzer, Language, Rules, fold_in_pieces};

/// A prefix may match at this many of a value's first words.
const WORDS: u32 = 8;
/// The bytes stored from a value's beginning. They are many, since addresses and paths share long
/// prefixes.
pub(crate) const FIRST_BYTES: usize = 240;
/// The bytes stored from each later word. A longer prefix is checked against the value itself.
pub(crate) const LATER_BYTES: usize = 48;
/// What follows an apostrophe is a word if it has at least this many characters: in `d'Ivoire`, but
/// not in `we'll`.
const LEAST_AFTER_APOSTROPHE: usize = 3;
/// Follows a stored start that is a whole reading of a text, so that `Jazz` is found without going
/// through `Acid Jazz`. No normalised text holds it.
pub(crate) const WHOLE_MARK: u8 = 1;

/// Folds text, and turns each run of spaces and control characters into one space.
pub(crate) fn normalize(text: &str, effort: &Effort<'_>) -> Result<String> {
    let mut normal = String::with_capacity(text.len() + 1);
    fold_in_pieces(text, |piece| {
        for c in piece.chars() {
            if !c.is_whitespace() && !c.is_control() {
                normal.push(match c {
                    '\u{2012}'..='\u{2015}' => '-',
                    '\u{2044}' => '/',
                    _ => c,
                });
            } else if !normal.is_empty() && !normal.ends_with(' ') {
                normal.push(' ');
            }
        }
        effort.spend(piece.len() / 2)
    })?;
    Ok(normal)
}

pub(crate) fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Whether a character is punctuation, or a sign that is used like it, such as `$`, `|` or `®`.
/// Signs from U+2300 on are pictures, and count as words.
pub(crate) fn is_punctuation(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_punctuation();
    }
    let category = CodePointMapData::<GeneralCategory>::new().get(c);
    GeneralCategoryGroup::Punctuation.contains(category)
        || (c < '\u{2300}' && GeneralCategoryGroup::Symbol.contains(category))
}

/// Whether a character stands between words in normalised text.
pub(crate) fn is_gap(c: char) -> bool {
    c == ' ' || is_punctuation(c)
}

/// Which punctuation within a word a reading leaves out. All other punctuation reads as a space.
#[derive(Clone, Copy, PartialEq)]
enum Joining {
    /// `jean luc o brien`
    Nothing,
    /// `jean luc obrien`
    Apostrophes,
    /// `jeanluc obrien`
    Everything,
}

impl Joining {
    /// Whether `gap` is left out between these two characters.
    fn joins(self, before: char, gap: &str, after: char) -> bool {
        match self {
            Self::Nothing => false,
            Self::Apostrophes => gap == "'",
            // A telephone number is the same without its hyphens, but 1.5 is not 15.
            _ if before.is_ascii_digit() && after.is_ascii_digit() => matches!(gap, "-" | "'"),
            Self::Everything => !gap.contains(' '),
        }
    }
}

/// One reading of a value, and the offsets in it at which a prefix may match.
struct Reading {
    text: String,
    offsets: SmallVec<[usize; 8]>,
}

/// Normalised text without its punctuation. `visit` is shown the offset after each apostrophe that
/// has become a space.
fn read(
    normal: &str,
    joining: Joining,
    effort: &Effort<'_>,
    mut visit: impl FnMut(usize),
) -> Result<String> {
    budget::claim(normal.len())?;
    let mut text = String::with_capacity(normal.len() + 1);
    let (mut gap_start, mut last) = (0, None);
    for (at, c) in normal.char_indices() {
        effort.spend(1)?;
        // These tell `C++` and `C#` from `C`. In `Tom+Jerry` one may also read as a space.
        let is_in_name = matches!(c, '+' | '#')
            && gap_start == at
            && last.is_some_and(|last: char| last.is_ascii_lowercase() || last == c)
            && (joining == Joining::Everything
                || !normal[at + 1..].starts_with(|next: char| next.is_ascii_lowercase()));
        if is_gap(c) && !is_in_name {
            continue;
        }
        let gap = &normal[gap_start..at];
        if !gap.is_empty() && last.is_some_and(|last| !joining.joins(last, gap, c)) {
            text.push(' ');
            if gap == "'" {
                visit(text.len());
            }
        }
        text.push(c);
        (gap_start, last) = (at + c.len_utf8(), Some(c));
    }
    if gap_start < normal.len() {
        text.push(' ');
    }
    Ok(text)
}

/// The ways to read a normalised text that may differ. There are none if it is to be taken as it
/// is: if it has no punctuation, or nothing else.
fn joinings(normal: &str) -> &'static [Joining] {
    if !normal.contains(is_punctuation) || normal.chars().all(is_gap) {
        &[]
    } else if normal.contains('\'') {
        &[Joining::Nothing, Joining::Apostrophes, Joining::Everything]
    } else {
        &[Joining::Nothing, Joining::Everything]
    }
}

/// The distinct readings of a normalised prefix. The last leaves out the most.
pub(crate) fn readings(normal: &str, effort: &Effort<'_>) -> Result<Vec<String>> {
    let each = joinings(normal).iter().map(|&joining| read(normal, joining, effort, drop));
    let mut readings = each.collect::<Result<Vec<_>>>()?;
    readings.dedup();
    if readings.is_empty() {
        readings.push(normal.to_owned());
    }
    Ok(readings)
}

/// The texts of a value that a prefix may start.
pub(crate) struct Starts {
    /// Each ends in a space, so that `colin ` still finds `Colin`.
    readings: SmallVec<[Reading; 1]>,
    /// The punctuation before the first word, so that `#` finds `#garden`.
    lead: String,
    marks_whole: bool,
}

impl Starts {
    /// A number or a date is one word, and keeps its punctuation.
    pub fn new(value: &str, is_text: bool, rules: Rules, effort: &Effort<'_>) -> Result<Self> {
        let mut normal = normalize(value, effort)?;
        if !normal.ends_with(' ') {
            normal.push(' ');
        }
        let is_read = is_text && rules.completes_without_punctuation();
        let mut starts =
            Self { readings: SmallVec::new(), lead: String::new(), marks_whole: is_read };
        for &joining in if is_read { joinings(&normal) } else { &[] } {
            let mut elided = Vec::new();
            let text = read(&normal, joining, effort, |offset| elided.push(offset))?;
            if starts.readings.last().is_none_or(|last| last.text != text) {
                let Reading { text, mut offsets } = Reading::new(text, true);
                offsets.retain(|offset| {
                    let mut word = text[*offset..].chars().take_while(|&c| c != ' ');
                    elided.binary_search(offset).is_err()
                        || word.nth(LEAST_AFTER_APOSTROPHE - 1).is_some()
                });
                starts.readings.push(Reading { text, offsets });
            }
        }
        if starts.readings.is_empty() {
            starts.readings.push(Reading::new(normal, is_text));
        } else {
            normal[..normal.find(|c| !is_gap(c)).unwrap_or(0)].clone_into(&mut starts.lead);
        }
        starts.readings.iter_mut().for_each(Reading::turn_into_keystrokes);
        Ok(starts)
    }

    /// The value's readings, each with a space at its end.
    pub fn whole(&self) -> impl Iterator<Item = &str> {
        self.readings.iter().map(|reading| &reading.text[..])
    }

    /// The texts from each later word on.
    fn later(&self) -> impl Iterator<Item = &str> {
        let words = self.readings.iter().flat_map(|Reading { text, offsets }| {
            offsets[1..].iter().map(|&offset| &text[offset..])
        });
        words.chain(Some(&self.lead[..]).filter(|lead| !lead.is_empty()))
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.whole().chain(self.later())
    }

    /// The same texts, cut to the lengths that a segment stores, each with [`WHOLE_MARK`] if that
    /// follows it.
    pub fn stored(&self) -> impl Iterator<Item = (&str, Option<u8>)> {
        let whole = self.whole().map(|text| {
            let is_marked = self.marks_whole && text.len() <= FIRST_BYTES;
            (cut(text, FIRST_BYTES), is_marked.then_some(WHOLE_MARK))
        });
        whole.chain(self.later().map(|text| (cut(text, LATER_BYTES), None)))
    }
}

impl Reading {
    fn new(text: String, has_words: bool) -> Self {
        let mut offsets = smallvec![0];
        if has_words && !text.trim_end().bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            find_words(&text, &mut offsets);
        }
        Self { text, offsets }
    }

    fn turn_into_keystrokes(&mut self) {
        if self.text.chars().any(hangul::is_hangul) {
            for offset in &mut self.offsets {
                *offset = hangul::keystrokes(&self.text[..*offset]).len();
            }
            self.text = hangul::keystrokes(&self.text);
        }
    }
}

/// People count words by spaces, and the analyzer by punctuation too: the first few by either count
/// are starts.
fn find_words(normal: &str, offsets: &mut SmallVec<[usize; 8]>) {
    let (mut words, mut spaced_words, mut previous) = (0, 0, 0);
    // The starts are stored, and values are cut alike whatever the rules of their index.
    Analyzer::with_rules(Language::None, Rules::One).tokenize(normal, |token| {
        if token.ordinal != words || spaced_words > WORDS {
            return;
        }
        let gap = normal.get(previous..token.start).unwrap_or_default();
        let after_space = gap.rfind(' ').map(|at| previous + at + 1).or((words == 0).then_some(0));
        (words, previous) = (words + 1, token.start);
        spaced_words += u32::from(after_space.is_some());
        if words <= WORDS || (after_space.is_some() && spaced_words <= WORDS) {
            let elided = normal[token.start..token.end]
                .split_once('\'')
                .filter(|(_, rest)| rest.chars().nth(LEAST_AFTER_APOSTROPHE - 1).is_some())
                .map(|(_, rest)| token.end - rest.len());
            offsets.extend([after_space, Some(token.start), elided].into_iter().flatten());
        }
    });
    offsets.dedup();
}
