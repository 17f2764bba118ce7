//! The other ways in which a row may write a word of a query, where no rule for rows can make them
//! one term.

use std::ops::Range;

use super::{Analyzer, Language, Word};

/// Abbreviations that only look like the plurals of others.
const NO_PLURALS: &str = "bbs bps btrfs cbs cms cvs dbms dns dts fps ftps gbps gcs gps hdfs hls \
                          https kbps lms lts mbps mms mrs nfs nhs nps ntfs pbs rdbms rds sms smtps \
                          sns sqs tls tts vcs vhs vps xfs xls zfs";
const LONG_VOWEL: [char; 2] = ['ー', 'ｰ'];
/// A shorter word in Katakana always keeps its last long vowel.
const LEAST_KATAKANA: usize = 3;

impl Analyzer {
    /// The terms of each other spelling of the [group](Self::query_groups) at `range` of a query's
    /// text.
    pub fn other_spellings(&self, text: &str, range: Range<usize>) -> Vec<Vec<(u32, String)>> {
        let written = &text[range.clone()];
        let spellings = [
            self.abbreviation_in_other_number(written),
            self.number_in_other_style(written),
            with_spaces(written),
            with_other_last_vowel(text, range),
        ];
        spellings.into_iter().flatten().map(|spelling| self.terms_of(&spelling)).collect()
    }

    /// The terms of a query's text, each with its ordinal from the first.
    pub(crate) fn terms_of(&self, text: &str) -> Vec<(u32, String)> {
        let (mut word, mut terms) = (Word::default(), Vec::new());
        for token in self.query_groups(text).concat() {
            self.analyze(&text[token.start..token.end], &mut word);
            terms.push((token.ordinal, word.term.clone()));
        }
        terms
    }

    /// `pdf` for `pdfs`, and the reverse. Stemmers leave the `s` after letters that have no vowel,
    /// and after the `u` of `gpus`.
    fn abbreviation_in_other_number(&self, written: &str) -> Option<String> {
        let singular = written.strip_suffix(['s', 'S']).unwrap_or(written);
        let (before_last, last) = singular.as_bytes().split_last().map(|own| (own.1, *own.0))?;
        let is_among = |letters: &[u8], byte: u8| letters.contains(&byte.to_ascii_lowercase());
        let is_consonant = |byte: &u8| byte.is_ascii_alphabetic() && !is_among(b"aeiouy", *byte);
        let may_end = match before_last {
            // `plus`, `thus` and `snus` are words.
            [_, .., before] if is_among(b"u", last) => !is_among(b"hlnr", *before),
            [_, _, ..] if last.is_ascii_digit() => true,
            _ => is_consonant(&last) && !is_among(b"s", last),
        };
        if !may_end
            || !(1..=4).contains(&before_last.len())
            || !before_last.iter().all(is_consonant)
        {
            return None;
        }
        let plural = singular.to_ascii_lowercase() + "s";
        let other = if singular == written { &plural } else { singular };
        let is_other = self.language != Language::None
            && NO_PLURALS.split(' ').all(|own| own != plural)
            && !self.have_one_term(written, other);
        is_other.then(|| other.to_owned())
    }

    /// `1.000` for `1000`, and the reverse, in the languages that put points between thousands.
    fn number_in_other_style(&self, written: &str) -> Option<String> {
        use Language::*;
        let has_points = matches!(
            self.language,
            Basque | Catalan | Danish | Dutch | French | German | Greek | Indonesian | Italian
        ) || matches!(
            self.language,
            Norwegian | Polish | Portuguese | Romanian | Serbian | Spanish | Swedish | Turkish
        );
        let is_number = written.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        if !has_points || !is_number || written.len() < 4 || written.starts_with('0') {
            return Option::None;
        }
        let plain = written.replace('.', "");
        let mut grouped = plain.clone();
        for at in (1..plain.len()).rev().skip(2).step_by(3) {
            grouped.insert(at, '.');
        }
        if written == plain { Some(grouped) } else { (written == grouped).then_some(plain) }
    }

    /// The other way to write a Danish or Norwegian word: `århus` for `aarhus`, and the reverse.
    pub(super) fn with_other_aa(&self, spelling: &str) -> Option<String> {
        match self.language {
            Language::Danish | Language::Norwegian if spelling.contains('å') => {
                Some(spelling.replace('å', "aa"))
            }
            Language::Danish | Language::Norwegian if spelling.contains("aa") => {
                Some(spelling.replace("aa", "å"))
            }
            _ => None,
        }
    }
}

/// `3.5 mm` for `3.5mm`, and `R & D` for `R&D`. A word without punctuation has its
/// [splits](Analyzer::splits) instead.
fn with_spaces(written: &str) -> Option<String> {
    if !written.contains(['.', ',', '&']) {
        return None;
    }
    let (mut spaced, mut last) = (String::new(), ' ');
    for c in written.chars() {
        let is_cut = |one: char, other: char| {
            one.is_alphabetic() && (other.is_ascii_digit() || other == '&')
        };
        if is_cut(last, c) || is_cut(c, last) {
            spaced.push(' ');
        }
        spaced.push(c);
        last = c;
    }
    (spaced != written).then_some(spaced)
}

/// Loanwords end with a long vowel or without: `サーバー` and `サーバ`. The piece at `range` may hold
/// only the end of such a word, and the character after it.
fn with_other_last_vowel(text: &str, range: Range<usize>) -> Option<String> {
    let is_katakana = |c| matches!(c, 'ァ'..='ヺ' | 'ー' | 'ｦ'..='ﾟ');
    let rest = text[range.clone()].trim_start_matches(is_katakana);
    let (before, after) = text.split_at(range.end - rest.len());
    if before.len() == range.start || after.starts_with(is_katakana) {
        return None;
    }
    let short = before.strip_suffix(LONG_VOWEL).unwrap_or(before);
    let letters = short.chars().rev().take(LEAST_KATAKANA).take_while(|&c| is_katakana(c));
    if letters.count() < LEAST_KATAKANA {
        return None;
    }
    if short.len() == before.len() {
        // Alone, the short form is found within the long one.
        return (!rest.is_empty()).then(|| format!("ー{rest}"));
    }
    let last_letter = short.floor_char_boundary(short.len() - 1);
    Some([&short[last_letter.min(range.start)..], rest].concat())
}
