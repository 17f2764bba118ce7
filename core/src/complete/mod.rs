//! Completion: the commonest values or words that start with what was typed.

mod best;
mod values;
mod words;

use std::cmp::Reverse;

use self::best::Leaders;
use crate::effort::Effort;
use crate::options::{OneOrMany, Options};
use crate::query::{self, Node, Query, SearchOptions};
use crate::rows::RowSet;
use crate::search::Search;
use crate::view::RowId;
use crate::{Error, Key, OpenIndex, Result, limits};

/// How many keys come with a completion.
const KEYS: usize = 5;

#[derive(Debug)]
pub(crate) struct Completion {
    /// Whether it took typing errors to match.
    pub is_near: bool,
    pub count: u64,
    pub value: Vec<u8>,
    pub field: String,
    pub keys: Vec<Key>,
}

impl Completion {
    pub fn order(&self) -> impl Ord {
        (self.is_near, Reverse(self.count), &self.value, &self.field)
    }
}

pub(crate) struct Request {
    fields: Option<Vec<String>>,
    pub limit: usize,
    fuzzy: bool,
    filter: Option<serde_json::Value>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Field {
    Values { number: usize, text_only: bool },
    Words(u8),
}

/// What completing one field works with.
#[derive(Clone, Copy)]
struct Context<'a> {
    index: &'a OpenIndex,
    /// The rows that count, if not all live ones do: their search, and its matches in each segment.
    among: Option<(&'a Search, &'a [RowSet])>,
    prefix: &'a str,
    is_near: bool,
    effort: &'a Effort<'a>,
}

/// A value or word of one field.
struct Candidate {
    count: u64,
    value: Vec<u8>,
    /// In its dictionary.
    key: Vec<u8>,
}

impl Request {
    pub fn new(mut options: Options) -> Result<Self> {
        let request = Self {
            fields: options
                .take::<OneOrMany<String>>("field", "a field's name or a list of them")?
                .map(OneOrMany::into_vec),
            limit: options.take_limit(10)?,
            fuzzy: options.take_flag("fuzzy")?,
            filter: options.take("filter", "an object")?,
        };
        options.finish().map(|()| request)
    }

    /// Fails if this request names a field that none of `indexes` has.
    pub fn check_fields(&self, indexes: &[OpenIndex]) -> Result<()> {
        let definitions = || indexes.iter().map(|index| index.index().definition());
        for name in self.fields.iter().flatten() {
            if definitions().all(|definition| {
                definition.value_field(name).is_err() && definition.text_field(name).is_none()
            }) {
                return Err(Error::unknown(
                    "field",
                    name,
                    definitions()
                        .flat_map(|definition| &definition.fields)
                        .map(|field| &field.name),
                ));
            }
        }
        Ok(())
    }

    fn fields_of(&self, index: &OpenIndex) -> Vec<(String, Field)> {
        let definition = index.index().definition();
        let values = |text_only| {
            definition
                .value_fields()
                .enumerate()
                .map(move |(number, name)| (name.to_owned(), Field::Values { number, text_only }))
        };
        let words = || {
            definition
                .text_fields()
                .zip(0..=u8::MAX)
                .map(|((name, _), number)| (name.to_owned(), Field::Words(number)))
        };
        let Some(names) = &self.fields else {
            return if values(true).next().is_some() {
                values(true).collect()
            } else {
                words().collect()
            };
        };
        let named = |name: &String| match definition.value_field(name) {
            Ok(number) => values(false).nth(number),
            Err(_) => words().nth(definition.text_field(name)?.into()),
        };
        let mut fields: Vec<_> = names.iter().filter_map(named).collect();
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        fields.dedup();
        fields
    }

    /// The best completions in one index, in order.
    pub fn run(&self, index: &OpenIndex, prefix: &str) -> Result<Vec<Completion>> {
        if prefix.len() > limits::FIELD_BYTES {
            return Err(Error::Limit(format!(
                "the prefix is over the limit of {} bytes; shorten it",
                limits::FIELD_BYTES
            )));
        }
        let (host, effort) = (index.host(), &Effort::new(index.host()));
        let search = self.restriction(index)?;
        let mut matches = Vec::new();
        if let Some(search) = &search {
            matches = (0..search.view.segments.len())
                .map(|segment| search.matches(host, effort, segment))
                .collect::<Result<_>>()?;
        }
        let among = search.as_ref().map(|search| (search, &matches[..]));
        let (fields, mut completions) = (self.fields_of(index), Vec::<Completion>::new());
        for is_near in [false, true] {
            let wanted = self.limit - completions.len();
            if wanted == 0 || (is_near && !self.fuzzy) {
                break;
            }
            let context = Context { index, among, prefix, is_near, effort };
            let mut found: Vec<(Candidate, &(String, Field))> = Vec::new();
            for named in &fields {
                let mut leaders =
                    Leaders::new(wanted, found.get(wanted - 1).map_or(1, |last| last.0.count));
                match named.1 {
                    Field::Values { number, text_only } => {
                        values::complete(context, number, text_only, &mut leaders)?
                    }
                    Field::Words(number) => words::complete(context, number, &mut leaders)?,
                }
                found.extend(leaders.into_candidates().map(|candidate| (candidate, named)));
                found.sort_by(|(a, a_field), (b, b_field)| {
                    (b.count, &a.value, &a_field.0).cmp(&(a.count, &b.value, &b_field.0))
                });
                found.truncate(wanted);
            }
            for (Candidate { count, value, key }, (name, field)) in found {
                let rows = match *field {
                    Field::Values { number, .. } => values::first_rows(context, number, &key)?,
                    Field::Words(number) => words::first_rows(context, number, &key)?,
                };
                completions.push(Completion {
                    is_near,
                    count,
                    value,
                    field: name.clone(),
                    keys: context.smallest_keys(&rows)?,
                });
            }
        }
        Ok(completions)
    }

    /// A search for the rows that count, if a filter or row-level security leaves many out. The
    /// stored counts would then be poor bounds.
    fn restriction(&self, index: &OpenIndex) -> Result<Option<Search>> {
        if self.filter.is_none() && !index.host().hides_rows() {
            return Ok(None);
        }
        let mut query = Query::empty();
        query.root = self.filter.as_ref().map_or(Ok(Node::EVERY), |filter| {
            query::parse_filter(index.index().definition(), filter)
        })?;
        index.start(query, &SearchOptions::parse(index.index(), Options::default())?).map(Some)
    }
}

impl Context<'_> {
    /// How many typing errors `folded` may have in this pass.
    fn typos(&self, folded: &str) -> u8 {
        if self.is_near { query::allowed_typos(folded) as u8 } else { 0 }
    }

    fn counts(&self, segment: usize, view: &crate::view::SegmentView, row: u32) -> bool {
        self.among.map_or_else(|| view.is_live(row), |(_, matches)| matches[segment].contains(row))
    }

    fn smallest_keys(&self, rows: &[RowId]) -> Result<Vec<Key>> {
        let mut reader = self.index.view()?.keys(self.index.host());
        let mut keys = rows.iter().map(|&id| reader.of(id)).collect::<Result<Vec<_>>>()?;
        keys.sort_unstable();
        keys.truncate(KEYS);
        Ok(keys)
    }
}
