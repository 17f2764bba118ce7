//! German writes `ä`, `ö` and `ü` also as `ae`, `oe` and `ue`. So a prefix also completes what it
//! starts once both have their umlauts *spelled out*: `muen` completes `München`, but not `Mund`.

/// Only the first few pairs of letters may stand for umlauts, since each doubles the look-ups.
const MOST_PAIRS: usize = 4;
/// A longer prefix is taken as it is typed.
const MOST_BYTES: usize = 240;

pub(super) fn spell_out(text: &str) -> String {
    let mut spelled = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            'ä' | 'Ä' => spelled.push_str("ae"),
            'ö' | 'Ö' => spelled.push_str("oe"),
            'ü' | 'Ü' => spelled.push_str("ue"),
            '\u{308}' if spelled.ends_with(['a', 'o', 'u', 'A', 'O', 'U']) => spelled.push('e'),
            _ => spelled.push(c),
        }
    }
    spelled
}

/// Whether a prefix has an umlaut, or letters that may stand for one.
pub(super) fn may_be_in(prefix: &str) -> bool {
    prefix.len() <= MOST_BYTES && pairs(&spell_out(prefix).to_ascii_lowercase()).next().is_some()
}

/// Each folded text that may be this one once it is spelled out. Folding leaves only the first
/// letter of an umlaut.
pub(super) fn foldings(spelled_out: &str) -> Vec<String> {
    let mut texts = vec![spelled_out.to_owned()];
    for at in Vec::from_iter(pairs(spelled_out).take(MOST_PAIRS)).into_iter().rev() {
        for number in 0..texts.len() {
            texts.push([&texts[number][..at], &texts[number][at + 1..]].concat());
        }
    }
    texts
}

/// The offset of the `e` in each `ae`, `oe` and `ue`.
fn pairs(text: &str) -> impl Iterator<Item = usize> {
    text.match_indices('e').map(|(at, _)| at).filter(|&at| text[..at].ends_with(['a', 'o', 'u']))
}
