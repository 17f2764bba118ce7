//! The capital of `ß` is `SS`, so a text in any case has several spellings, of different lengths.

/// Each spelling is looked up by itself. With more, the rows are read instead.
const MOST_SPELLINGS: usize = 16;

/// A text with `ss` for each `ß`.
pub(super) fn spelled_out(text: &str) -> String {
    text.replace(['ß', 'ẞ'], "ss")
}

/// The texts of which a row has one, in some case, if it has a [spelled out](spelled_out) `part` once
/// it is spelled out too. `None` if there are too many.
pub(super) fn spellings(part: &str) -> Option<Vec<String>> {
    // Each with whether its last `ß` stands for the next letter too.
    let (mut all, mut letters) = (vec![(String::new(), false)], part.chars().peekable());
    while let Some(letter) = letters.next() {
        // At either end, an `s` may be half of a `ß`.
        let (is_followed, mut more) = (letters.peek().copied().is_none_or(is_s), Vec::new());
        for (text, is_ahead) in &mut all {
            if std::mem::take(is_ahead) {
                continue;
            }
            if is_s(letter) {
                more.extend(is_followed.then(|| (format!("{text}ß"), true)));
                more.extend(text.is_empty().then(|| ("ß".to_owned(), false)));
            }
            text.push(letter);
        }
        all.append(&mut more);
        if all.len() > MOST_SPELLINGS {
            return None;
        }
    }
    Some(all.into_iter().map(|(text, _)| text).collect())
}

/// A regular expression that matches all of a part's [`spellings`], and more.
pub(super) fn rough_pattern(part: &str) -> String {
    let (escaped, mut pattern) = (regex_syntax::escape(part), String::from("(?i)"));
    for letter in escaped.chars() {
        if !is_s(letter) {
            pattern.push(letter);
        } else if !pattern.ends_with("[sß]+") {
            pattern.push_str("[sß]+");
        }
    }
    pattern
}

fn is_s(letter: char) -> bool {
    matches!(letter, 's' | 'S' | 'ſ')
}
