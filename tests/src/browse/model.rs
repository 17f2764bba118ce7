//! Facets, filters and sorting by brute force, sharing no code with the engine.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use serde_json::{Value as Json, json};

pub const TEXT_FIELDS: [&str; 2] = ["title", "body"];
pub const VALUE_FIELDS: [&str; 4] = ["label", "tags", "amount", "seen"];
/// Where the column `doc` has the same values again.
pub const PATHS: [&str; 4] = ["doc.items.label", "doc.tags", "doc.amount", "doc.seen"];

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

#[derive(Debug, Clone, PartialEq)]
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
    pub fn number(&self) -> Option<i128> {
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
    /// Its values as JSON, at [`PATHS`].
    pub fn document(&self) -> Json {
        let one = |field: usize| self.values(field).first().map(Scalar::json);
        let mut document =
            json!({"items": [{}, {"label": one(0)}], "amount": one(2), "seen": one(3)});
        if let Some(tags) = &self.values[1] {
            document["tags"] = tags.iter().map(Scalar::json).collect();
        }
        document
    }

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
pub fn fold(text: &str) -> String {
    let plain = [("é", "e"), ("ł", "l"), ("ß", "ss")];
    let accented = plain.iter().filter(|_| !text.is_ascii());
    accented.fold(text.to_lowercase(), |text, (from, to)| text.replace(from, to))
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
    let mut rows = rows.to_vec();
    rows.sort_by_cached_key(|(_, row)| sort_value(row, field, is_descending));
    rows.into_iter().map(|(id, _)| id.clone()).collect()
}

pub fn sort_value(row: &Row, field: usize, is_descending: bool) -> impl Ord + use<> {
    let comparable = |value: &Scalar| match value {
        Scalar::Date(at, _) => Scalar::Date(*at, String::new()),
        other => other.clone(),
    };
    let (values, is_empty) =
        (row.values(field).iter().map(comparable), row.values(field).is_empty());
    if is_descending {
        (is_empty, None, Reverse(values.max()))
    } else {
        (is_empty, values.min(), Reverse(None))
    }
}
