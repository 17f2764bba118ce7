//! The numbers of `docs/ranking.md`, in double precision.

/// The closeness of a synonym, and of words joined or split.
pub const SYNONYM_OR_VARIANT: f64 = 0.9;
/// That of a word that only starts with the query's, and the most that a part of a word has.
pub const PARTIAL: f64 = 0.8;
/// That of a word split in two while it is being typed.
pub const UNFINISHED_VARIANT: f64 = 0.4;
/// By the number of typing errors.
pub const MISTYPED: [f64; 3] = [0.0, 0.5, 0.3];
pub const STOP_WORD: f64 = 0.25;
/// Two neighbours weigh this share of the lesser one.
pub const NEIGHBOURS: f64 = 0.15;
/// The share of the highest possible score that an equal field adds, and of that for a near one.
pub const WHOLE_FIELD: f64 = 1.0;
pub const NEARLY: f64 = 0.25;

const COMPARED_BYTES: usize = 48;

/// The closeness of a whole field to a query, both squashed: 1 if they are equal, `of_longer` if the
/// field starts with it, and `of_mistyped` if they are one error apart.
pub fn of_field(query: &str, field: &str, (of_longer, of_mistyped): (f64, f64)) -> f64 {
    if query == field || query.len() > COMPARED_BYTES {
        return f64::from(query == field);
    }
    let is_mistyped = of_mistyped > 0.0
        && field.len() <= COMPARED_BYTES
        && super::is_near(query, field, 1, false);
    (f64::from(field.starts_with(query)) * of_longer).max(f64::from(is_mistyped) * of_mistyped)
}

/// The share of the bonus for a whole field, where the query ends in a prefix or may be mistyped.
pub fn of_whole_field(query: &str, field: &str, is_prefix: bool, has_typos: bool) -> f64 {
    let typed = query.len() as f64 / field.len().clamp(1, COMPARED_BYTES) as f64;
    let of_longer = f64::from(is_prefix) * NEARLY * (1.0 + typed) / 2.0;
    of_field(query, field, (of_longer, f64::from(has_typos) * NEARLY))
}

pub fn idf(rows: usize, df: usize) -> f64 {
    (1.0 + (rows as f64 - df as f64 + 0.5) / (df as f64 + 0.5)).ln()
}

/// What a word's weight is multiplied by. `length` is a share of the average.
pub fn saturation(tf: f64, length: f64, (k1, b): (f64, f64)) -> f64 {
    if tf == 0.0 { 0.0 } else { tf * (k1 + 1.0) / (tf + k1 * (1.0 - b + b * length)) }
}

/// The factor for a word that the query has so many times.
pub fn repeats(mentions: usize) -> f64 {
    9.0 * mentions as f64 / (mentions as f64 + 8.0)
}

/// The closeness of a word without accents that has the stem of `typed`, in a query of so many
/// distinct words.
pub fn of_form(typed: &str, word: &str, words: usize) -> f64 {
    let shared = typed.chars().zip(word.chars()).take_while(|(a, b)| a == b).count();
    let other_form = 1.0 - 0.1 / words.max(1) as f64;
    match typed.chars().count().max(word.chars().count()) - shared {
        0 => 1.0,
        1 => other_form.max(0.95),
        _ => other_form,
    }
}

/// How many typing errors the option `fuzzy` allows in a word.
pub fn typos_allowed(word: &str) -> usize {
    let letters = word.chars().filter(|c| !c.is_numeric()).count();
    usize::from(letters >= 4) + usize::from(letters >= 9)
}

/// The factor of a boost by a value, at weight 1.
pub fn boost(value: f64) -> f64 {
    (1.0 + value.max(0.0)).powf(0.1)
}
