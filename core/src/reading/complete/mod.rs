//! Completion: the commonest values or words that start with what was typed.
//!
//! `best` searches the dictionaries that `values` and `words` provide. A first pass takes the
//! prefix as typed, and under the option `fuzzy` a second fills up with typing errors. Counts are
//! exact.

mod best;
mod keys;
mod values;
mod words;

use std::cmp::Reverse;

use self::best::TopCandidates;
use self::keys::SmallestKeys;
use crate::common::effort::Effort;
use crate::common::limits;
use crate::common::options::{OneOrMany, Options};
use crate::common::rows::RowSet;
use crate::reading::query::{Node, Query, SearchOptions};
use crate::reading::reader::IndexReader;
use crate::reading::search::typos::FuzzyMatcher;
use crate::schema::definition::Definition;
use crate::storage::searcher::{LiveSegment, RowId, Searcher, ValueCounts};
use crate::text::scalar::{self, search_text};
use crate::{Error, Key, Result};

/// These mean what they do in a search, and take each index's defaults.
const SEARCH_OPTIONS: [&str; 2] = ["filter", "fuzzy"];

/// A value or word, with its number of rows and the smallest of their keys.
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
    /// The sort key: exact matches first, then by descending count, value and field.
    pub fn order(&self) -> impl Ord {
        (self.is_near, Reverse(self.count), &self.value, &self.field)
    }
}

/// The parsed options of one call, which may complete from several indexes.
pub(crate) struct Request {
    fields: Option<Vec<String>>,
    pub limit: usize,
    /// Those of [`SEARCH_OPTIONS`] that were given.
    search_options: Options,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Values { number: usize, text_only: bool },
    Words(u8),
}

/// What one pass over the fields works with.
#[derive(Clone, Copy)]
struct Context<'a> {
    index: &'a IndexReader,
    searcher: &'a Searcher,
    /// Each segment's rows that count, under a filter or row-level security. Otherwise all live
    /// rows do.
    among: Option<&'a [RowSet]>,
    /// The segments that have such rows.
    in_use: &'a [usize],
    /// What was typed, [normalized](search_text::normalize).
    prefix: &'a str,
    /// In the second pass, the prefix with typing errors.
    near: Option<&'a FuzzyMatcher>,
    /// `prefix` and `near` for text fields, whose dictionary holds Korean in syllables and not in
    /// keystrokes.
    for_words: (&'a str, Option<&'a FuzzyMatcher>),
    effort: &'a Effort<'a>,
}

impl Request {
    pub fn new(mut options: Options) -> Result<Self> {
        let search_options = options.split_off(&SEARCH_OPTIONS);
        // The SQL layer has acted on it.
        options.take_flag("stale")?;
        let request = Self {
            fields: options
                .take::<OneOrMany<String>>("field", "a field's name or a list of them")?
                .map(OneOrMany::into_vec),
            limit: options.take_limit(10)?,
            search_options,
        };
        options.finish().map(|()| request)
    }

    /// Fails if this request names a field that none of `indexes` has.
    pub fn check_fields(&self, indexes: &[IndexReader]) -> Result<()> {
        let definitions = || indexes.iter().map(|index| index.definition());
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

    /// The fields to complete, in order of name. By default they are the value fields, or the text
    /// fields if there are none.
    fn fields_of<'d>(&self, definition: &'d Definition) -> Vec<(&'d str, Kind)> {
        let values = |text_only| {
            let fields = definition.value_fields().enumerate();
            fields.map(move |(number, name)| (name, Kind::Values { number, text_only }))
        };
        let words = || {
            let fields = definition.text_fields().zip(0..=u8::MAX);
            fields.map(|((name, _), number)| (name, Kind::Words(number)))
        };
        let named = |name: &String| match definition.value_field(name) {
            Ok(number) => values(false).nth(number),
            Err(_) => words().nth(definition.text_field(name)?.into()),
        };
        let mut fields: Vec<_> = match &self.fields {
            Some(names) => names.iter().filter_map(named).collect(),
            None if values(true).next().is_some() => values(true).collect(),
            None => words().collect(),
        };
        fields.sort_by_key(|&(name, _)| name);
        fields.dedup();
        fields
    }

    /// The best completions in one index, in order.
    pub fn run(&self, index: &IndexReader, prefix: &str) -> Result<Vec<Completion>> {
        if prefix.len() > limits::FIELD_BYTES {
            return Err(Error::Limit(format!(
                "the prefix is over the limit of {} bytes; shorten it",
                limits::FIELD_BYTES
            )));
        }
        let options = index.search_options(self.search_options.clone())?;
        let (searcher, effort) = (index.searcher()?, &Effort::new(index.host()));
        let among = rows_that_count(index, &options, effort)?;
        let among = among.as_deref();
        let is_in_use = |&at: &usize| among.is_none_or(|among| among[at].len() > 0);
        let in_use: Vec<usize> = (0..searcher.segments.len()).filter(is_in_use).collect();
        let (fields, prefix) =
            (self.fields_of(index.definition()), &search_text::normalize(prefix, effort)?);
        let written = &searcher.schema.analyzer.fold(prefix);
        let prefix = &scalar::hangul::keystrokes(prefix);
        let for_words = (&written[..], None);
        let exact = Context {
            index,
            searcher,
            among,
            in_use: &in_use,
            prefix,
            near: None,
            for_words,
            effort,
        };
        let mut completions = exact.complete(&fields, self.limit)?;
        if let Some(fuzzy) = options.fuzzy
            && fuzzy.typos(prefix) > 0
        {
            let [near, for_words] = [prefix, written]
                .map(|text| FuzzyMatcher::new(text.trim_end(), true, fuzzy.typos(text)));
            let near =
                Context { near: Some(&near), for_words: (written, Some(&for_words)), ..exact };
            completions.extend(near.complete(&fields, self.limit - completions.len())?);
        }
        Ok(completions)
    }
}

/// A value's spelling, and its number of rows.
type Facet = (Vec<u8>, u64);

/// The facets over all rows, found quickly as the completions of an empty prefix. Returns `None`
/// where those would differ: if rows are hidden, or the field holds more than text.
pub(crate) fn facets_of_all(
    index: &IndexReader,
    searcher: &Searcher,
    number: usize,
    limit: usize,
) -> Result<Option<Vec<Facet>>> {
    let host = index.host();
    if host.hides_rows() {
        return Ok(None);
    }
    for (_, values) in ValueCounts::new(&searcher.segments, host, number).segments {
        if values.first_value()? < values.first_of(scalar::TEXT)? {
            return Ok(None);
        }
    }
    let (in_use, effort) = (&Vec::from_iter(0..searcher.segments.len()), &Effort::new(host));
    let context = Context {
        index,
        searcher,
        among: None,
        in_use,
        prefix: "",
        near: None,
        for_words: ("", None),
        effort,
    };
    let found = context.complete(&[("", Kind::Values { number, text_only: true })], limit)?;
    Ok(Some(found.into_iter().map(|completion| (completion.value, completion.count)).collect()))
}

/// Each segment's rows, if a filter or row-level security may leave most out.
fn rows_that_count(
    index: &IndexReader,
    options: &SearchOptions,
    effort: &Effort<'_>,
) -> Result<Option<Vec<RowSet>>> {
    if options.filters.is_empty() && !index.host().hides_rows() {
        return Ok(None);
    }
    let mut query = Query::empty();
    query.root = Node::all(options.filters.clone());
    let search = index.start(query, options)?;
    (0..search.searcher.segments.len())
        .map(|segment| search.matches(index.host(), effort, segment).map(Some))
        .collect()
}

impl<'a> Context<'a> {
    /// The best `wanted` completions of this pass over the `named` fields, in order.
    fn complete(self, named: &[(&str, Kind)], wanted: usize) -> Result<Vec<Completion>> {
        if wanted == 0 {
            return Ok(Vec::new());
        }
        let open = |(place, (_, kind)): (usize, &(&str, Kind))| match *kind {
            Kind::Values { number, text_only } => values::open(self, place, number, text_only),
            Kind::Words(number) => {
                let (prefix, near) = self.for_words;
                words::open(Context { prefix, near, ..self }, place, number)
            }
        };
        let mut fields = named.iter().enumerate().map(open).collect::<Result<Vec<_>>>()?;
        // Stored counts are poor bounds when few rows count, and then those are soon gone through.
        let budget = self.among.map_or(u64::MAX, |among| {
            let rows = among.iter().map(RowSet::len).sum();
            fields
                .iter()
                .map(|field| field.dictionary.cost_of_tally(rows))
                .fold(0, u64::saturating_add)
        });
        let mut top = TopCandidates::new(wanted);
        if !best::search(&mut fields, &mut top, self.effort, budget)? {
            top = TopCandidates::new(wanted);
            fields.iter_mut().try_for_each(|field| field.dictionary.tally(&mut top))?;
        }
        let mut keys = SmallestKeys::new(self.searcher.keys(self.index.host()));
        let finish = |candidate: best::Candidate| {
            fields[candidate.field].dictionary.find_keys(&candidate, &mut keys)?;
            self.effort.spend(100)?;
            Ok(Completion {
                is_near: self.near.is_some(),
                count: candidate.count,
                value: candidate.value,
                field: named[candidate.field].0.to_owned(),
                keys: keys.take(),
            })
        };
        top.into_sorted().into_iter().map(finish).collect()
    }

    fn segments(self) -> impl Iterator<Item = (usize, &'a LiveSegment)> {
        self.in_use.iter().map(move |&segment| (segment, &self.searcher.segments[segment]))
    }

    #[inline]
    fn counts(&self, id: RowId) -> bool {
        match self.among {
            Some(among) => among[id.segment].contains(id.row),
            None => self.searcher.segments[id.segment].is_live(id.row),
        }
    }

    /// Whether an entry with these texts belongs to this pass. The one with typing errors leaves
    /// out what the one without them has given.
    fn accepts<'t, I: Iterator<Item = &'t str>>(&self, texts: impl Fn() -> I) -> bool {
        let is_exact = texts().any(|text| text.starts_with(self.prefix));
        self.near
            .map_or(is_exact, |near| !is_exact && texts().any(|text| near.matches(text.as_bytes())))
    }
}
