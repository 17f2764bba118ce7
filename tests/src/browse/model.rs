//! Completions, facets, filters and sorting by brute force, sharing no code with the engine.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use serde_json::{Value as Json, json};

pub const TEXT_FIELDS: [&str; 2] = ["title", "body"];
pub const VALUE_FIELDS: [&str; 4] = ["label", "tags", "amount", "seen"];

/// In the order in which values sort.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scalar {
    /// In thousandths.
    Number(i128),
    /// Minutes from some moment, and the spelling.
    Date(i64, String),
    Text(String),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Id {
    Integer(i64),
    Text(String),
}

#[derive(Debug, Clone)]
pub struct Row {
    pub texts: [String; 2],
    /// `None` is NULL. Only `tags` is an array.
    pub values: [Option<Vec<Scalar>>; 4],
}

pub type Rows = BTreeMap<Id, Row>;

#[derive(Debug, Clone)]
pub enum Filter {
    AnyOf(usize, Vec<Option<Scalar>>),
    Between(usize, Bound<Scalar>, Bound<Scalar>),
    Not(Box<Filter>),
    And(Vec<Filter>),
    Or(Vec<Filter>),
}

#[derive(Debug, Clone)]
pub enum Query {
    Every,
    Without(String),
    Any(Vec<String>),
    All(Vec<String>),
}

impl Scalar {
    pub fn spelling(&self) -> String {
        match self {
            Self::Number(number) => {
                let (sign, size) = (if *number < 0 { "-" } else { "" }, number.abs());
                let digits = format!("{sign}{}.{:03}", size / 1000, size % 1000);
                digits.trim_end_matches('0').trim_end_matches('.').to_owned()
            }
            Self::Date(_, text) | Self::Text(text) => text.clone(),
        }
    }

    pub fn json(&self) -> Json {
        match self {
            Self::Number(_) => serde_json::from_str(&self.spelling()).unwrap(),
            other => other.spelling().into(),
        }
    }

    /// The number that this is, or that it spells.
    fn number(&self) -> Option<i128> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Date(..) => None,
            Self::Text(text) => {
                let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
                format!("{whole}{fraction:0<3}").parse().ok().filter(|_| !text.is_empty())
            }
        }
    }

    /// How this stored value compares with a filter's, if it does.
    fn against(&self, given: &Self) -> Option<Ordering> {
        match (self, given) {
            (Self::Number(_), _) | (_, Self::Number(_)) => {
                Some(self.number()?.cmp(&given.number()?))
            }
            (Self::Date(at, _), Self::Date(other, _)) => Some(at.cmp(other)),
            (Self::Date(..), Self::Text(_)) => None,
            (Self::Text(text), _) => Some(text.cmp(&given.spelling())),
        }
    }
}

impl Id {
    pub fn json(&self) -> Json {
        match self {
            Self::Integer(number) => json!(number),
            Self::Text(text) => json!(text),
        }
    }
}

impl Row {
    pub fn values(&self, field: usize) -> &[Scalar] {
        self.values[field].as_deref().unwrap_or_default()
    }
}

impl Filter {
    pub fn passes(&self, row: &Row) -> bool {
        match self {
            Self::AnyOf(field, wanted) => wanted.iter().any(|wanted| match wanted {
                None => row.values[*field].is_none(),
                Some(wanted) => row
                    .values(*field)
                    .iter()
                    .any(|value| value.against(wanted) == Some(Ordering::Equal)),
            }),
            Self::Between(field, low, high) => row.values(*field).iter().any(|value| {
                let meets = |bound: &Bound<Scalar>, beyond| match bound {
                    Bound::Unbounded => true,
                    Bound::Excluded(edge) => value.against(edge) == Some(beyond),
                    Bound::Included(edge) => {
                        value.against(edge).is_some_and(|order| order != beyond.reverse())
                    }
                };
                meets(low, Ordering::Greater) && meets(high, Ordering::Less)
            }),
            Self::Not(filter) => !filter.passes(row),
            Self::And(filters) => filters.iter().all(|filter| filter.passes(row)),
            Self::Or(filters) => filters.iter().any(|filter| filter.passes(row)),
        }
    }

    pub fn json(&self) -> Json {
        let each = |filters: &[Self]| filters.iter().map(Self::json).collect::<Vec<_>>();
        match self {
            Self::AnyOf(field, values) => {
                let mut values: Vec<Json> =
                    values.iter().map(|value| value.as_ref().map(Scalar::json).into()).collect();
                json!({VALUE_FIELDS[*field]: if values.len() == 1 { values.remove(0) } else { values.into() }})
            }
            Self::Between(field, low, high) => {
                let mut operators = json!({});
                for (bound, name) in [(low, "$gt"), (high, "$lt")] {
                    match bound {
                        Bound::Included(edge) => operators[format!("{name}e")] = edge.json(),
                        Bound::Excluded(edge) => operators[name] = edge.json(),
                        Bound::Unbounded => {}
                    }
                }
                json!({VALUE_FIELDS[*field]: operators})
            }
            Self::Not(filter) => json!({"$not": filter.json()}),
            Self::And(filters) => json!({"$and": each(filters)}),
            Self::Or(filters) => json!({"$or": each(filters)}),
        }
    }
}

impl Query {
    pub fn matches(&self, row: &Row) -> bool {
        let holds = |word: &String| {
            let word = fold(word);
            row.texts.iter().flat_map(|text| text.split(' ')).any(|other| fold(other) == word)
        };
        match self {
            Self::Every => true,
            Self::Without(word) => !holds(word),
            Self::Any(words) => words.iter().any(holds),
            Self::All(words) => words.iter().all(holds),
        }
    }

    pub fn text(&self) -> String {
        match self {
            Self::Every => "*".to_owned(),
            Self::Without(word) => format!("* -{word}"),
            Self::Any(words) => words.join(" "),
            Self::All(words) => format!("+{}", words.join(" +")),
        }
    }
}

/// For the letters that the samples use.
fn fold(text: &str) -> String {
    let plain = [("é", "e"), ("ł", "l"), ("ß", "ss")];
    let accented = plain.iter().filter(|_| !text.is_ascii());
    accented.fold(text.to_lowercase(), |text, (from, to)| text.replace(from, to))
}

fn single_spaced(text: &str) -> String {
    fold(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The value from its start and from each of its first eight words, by spaces or by hyphens too.
fn starts(value: &Scalar) -> Vec<String> {
    let text = single_spaced(&value.spelling()) + " ";
    let mut offsets = vec![0];
    if matches!(value, Scalar::Text(_)) {
        for separators in [&[' '][..], &[' ', '-']] {
            let later = text.trim_end().match_indices(separators).map(|(at, _)| at + 1);
            offsets.extend(later.take(7));
        }
    }
    offsets.into_iter().map(|offset| text[offset..].to_owned()).collect()
}

/// Whether some start of `text` is `prefix` but for the typing errors that its length allows.
fn starts_nearly(text: &str, prefix: &str) -> bool {
    let typed: Vec<char> = prefix.trim_end().chars().collect();
    let allowed = [5, 9].iter().filter(|&&length| typed.len() >= length).count();
    if allowed == 0 || typed.iter().any(char::is_ascii_digit) {
        return false;
    }
    let text: Vec<char> = text.chars().take(typed.len() + allowed).collect();
    let mut table = vec![(0..=text.len()).collect::<Vec<_>>()];
    for i in 1..=typed.len() {
        let mut row = vec![i];
        for j in 1..=text.len() {
            let replaced = table[i - 1][j - 1] + usize::from(typed[i - 1] != text[j - 1]);
            let is_swap =
                i > 1 && j > 1 && typed[i - 1] == text[j - 2] && typed[i - 2] == text[j - 1];
            let swapped = if is_swap { table[i - 2][j - 2] + 1 } else { usize::MAX };
            row.push(replaced.min(swapped).min(table[i - 1][j] + 1).min(row[j - 1] + 1));
        }
        if row.iter().all(|&distance| distance > allowed) {
            return false;
        }
        table.push(row);
    }
    true
}

/// Lines of field, value, count and keys. No `fields` means the default ones.
pub fn complete(rows: &[(&Id, &Row)], prefix: &str, fields: &[&str], fuzzy: bool) -> Vec<String> {
    let mut holders = BTreeMap::<(&str, Scalar), BTreeSet<&Id>>::new();
    for &(id, row) in rows {
        let mut hold = |name, value| _ = holders.entry((name, value)).or_default().insert(id);
        for (field, name) in VALUE_FIELDS.into_iter().enumerate() {
            let is_wanted = |value: &&Scalar| {
                fields.contains(&name) || (fields.is_empty() && matches!(value, Scalar::Text(_)))
            };
            row.values(field).iter().filter(is_wanted).for_each(|value| hold(name, value.clone()));
        }
        for (text, name) in
            row.texts.iter().zip(TEXT_FIELDS).filter(|(_, name)| fields.contains(name))
        {
            text.split_whitespace().for_each(|word| hold(name, Scalar::Text(word.to_lowercase())));
        }
    }
    let mut typed = single_spaced(prefix);
    if !typed.is_empty() && prefix.ends_with(char::is_whitespace) {
        typed.push(' ');
    }
    let mut found = Vec::new();
    for ((field, value), ids) in holders {
        let (starts, typed) = match TEXT_FIELDS.contains(&field) {
            true => (vec![fold(&value.spelling())], typed.trim_end()),
            false => (starts(&value), &typed[..]),
        };
        let is_exact = starts.iter().any(|start| start.starts_with(typed));
        if is_exact || (fuzzy && starts.iter().any(|start| starts_nearly(start, typed))) {
            let keys: Json = ids.iter().take(5).map(|id| id.json()).collect();
            found.push((
                !is_exact,
                Reverse(ids.len()),
                value.spelling(),
                field,
                value,
                keys.to_string(),
            ));
        }
    }
    found.sort();
    found
        .iter()
        .map(|(_, count, value, field, _, keys)| format!("{field}|{value}|{}|{keys}", count.0))
        .collect()
}

/// Lines of value and count.
pub fn facets(rows: &[(&Id, &Row)], field: usize) -> Vec<String> {
    let mut counts = BTreeMap::<&Scalar, usize>::new();
    for (_, row) in rows {
        BTreeSet::from_iter(row.values(field))
            .into_iter()
            .for_each(|value| *counts.entry(value).or_default() += 1);
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts.iter().map(|(value, count)| format!("{}|{count}", value.spelling())).collect()
}

/// `rows` must be in order of id.
pub fn sorted(rows: &[(&Id, &Row)], field: usize, is_descending: bool) -> Vec<Id> {
    let comparable = |value: &Scalar| match value {
        Scalar::Date(at, _) => Scalar::Date(*at, String::new()),
        other => other.clone(),
    };
    let mut rows = rows.to_vec();
    rows.sort_by_cached_key(|(_, row)| {
        let values = row.values(field).iter().map(comparable);
        let is_empty = row.values(field).is_empty();
        if is_descending {
            (is_empty, None, Reverse(values.max()))
        } else {
            (is_empty, values.min(), Reverse(None))
        }
    });
    rows.into_iter().map(|(id, _)| id.clone()).collect()
}
