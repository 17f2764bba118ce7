//! Makes one of the ways in which a script can write the same word: simplified and traditional
//! Chinese, the two kana, and the optional signs of Indic scripts and Persian.

use std::sync::OnceLock;

use hashbrown::HashMap;

/// Pairs of a Chinese character and its simplified form. See `build.rs`.
const SIMPLIFIED: &str = include_str!(concat!(env!("OUT_DIR"), "/simplified.txt"));
const VIRAMA: char = '\u{94d}';
const ANUSVARA: char = '\u{902}';

/// Replaces each variant in a folded text by its commonest equal. A start of the text gives a start
/// of the result, so prefixes still match.
#[inline]
pub(super) fn unify(folded: &mut String) {
    // The first byte of U+06C0: no earlier character has a variant.
    if folded.bytes().any(|byte| byte >= 0xdb) || folded.contains('\u{654}') {
        *folded = unified(folded);
    }
}

fn unified(folded: &str) -> String {
    let mut unified = String::with_capacity(folded.len());
    for c in folded.chars() {
        match c {
            // The nukta, which marks borrowed sounds.
            '\u{93c}' | '\u{9bc}' | '\u{a3c}' | '\u{abc}' | '\u{b3c}' | '\u{cbc}' => {}
            // The Persian ezafe after a final heh.
            '\u{654}' if unified.ends_with('ه') => {}
            _ => match without_vowel(c) {
                Some(letters) => unified.push_str(letters),
                None => unified.push(equal_of(c)),
            },
        }
    }
    unified
}

fn equal_of(c: char) -> char {
    match c {
        'ۀ' | 'ہ' | 'ۂ' => 'ه',
        'ऩ' => 'न',
        'ऱ' => 'र',
        'ऴ' => 'ळ',
        // The candrabindu, and the vowel of English words such as `डॉक्टर`.
        '\u{901}' => ANUSVARA,
        '\u{949}' => '\u{93e}',
        'ऑ' => 'आ',
        'ァ'..='ヶ' | 'ヽ' | 'ヾ' => char::from_u32(u32::from(c) - 0x60).unwrap_or(c),
        '\u{3400}'.. => simplified().get(&c).copied().unwrap_or(c),
        _ => c,
    }
}

/// A consonant with no vowel, which Bengali and Malayalam can also write as one character.
fn without_vowel(c: char) -> Option<&'static str> {
    Some(match c {
        'ৎ' => "ত্",
        'ൺ' => "ണ്",
        'ൻ' => "ന്",
        'ർ' => "ര്",
        'ൽ' => "ല്",
        'ൾ' => "ള്",
        'ൿ' => "ക്",
        _ => return None,
    })
}

fn simplified() -> &'static HashMap<char, char> {
    static TABLE: OnceLock<HashMap<char, char>> = OnceLock::new();
    TABLE.get_or_init(|| {
        let mut characters = SIMPLIFIED.chars();
        std::iter::from_fn(|| characters.next().zip(characters.next())).collect()
    })
}

/// Writes a Devanagari nasal before a consonant of its own row as a dot: `हिन्दी` is `हिंदी`. That
/// takes the letter after it, so it is a rule for terms, and not for folded words and prefixes.
#[inline]
pub(super) fn unify_nasals(term: &mut String) {
    if term.is_ascii() || !term.contains(VIRAMA) {
        return;
    }
    let mut unified = String::with_capacity(term.len());
    for c in term.chars() {
        let nasal = match c {
            'क'..='घ' => Some("ङ्"),
            'च'..='झ' => Some("ञ्"),
            'ट'..='ढ' => Some("ण्"),
            'त'..='ध' => Some("न्"),
            'प'..='भ' => Some("म्"),
            _ => None,
        };
        if let Some(before) = nasal.and_then(|nasal| unified.strip_suffix(nasal)) {
            unified.truncate(before.len());
            unified.push(ANUSVARA);
        }
        unified.push(c);
    }
    *term = unified;
}
