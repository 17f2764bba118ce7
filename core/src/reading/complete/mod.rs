//! Completion: the commonest values or words that start with what was typed.
//!
//! `prefix` reads what was typed. One pass finds the entries that are typed in full, the next those
//! that start so, and under the option `fuzzy` a third fills up with typing errors. In each, `best`
//! searches the dictionaries that `values` and `words` provide, or under the option `sort`, `sorted`
//! does. Counts are exact.

mod best;
mod keys;
mod prefix;
mod scan;
mod sorted;
mod starts;
mod umlauts;
mod values;
mod words;

use std::cmp::Reverse;
use std::rc::Rc;

use hashbrown::HashSet;

use self::best::{Candidate, Given, TopCandidates};
use self::keys::SmallestKeys;
use self::prefix::{Closeness, Prefix};
use crate::common::effort::Effort;
use crate::common::limits;
use crate::common::options::{OneOrMany, Options};
use crate::common::rows::RowSet;
use crate::reading::query::{Lexicon, Node, Query, SearchOptions, Sort, SortKey, SortValue};
use crate::reading::reader::IndexReader;
use crate::schema::definition::ValueField;
use crate::storage::searcher::{LiveSegment, RowId, Searcher, ValueCounts};
use crate::storage::segment::values::ValuesReader;
use crate::text::analysis::Language;
use crate::text::scalar;
use crate::{Error, Key, Result};

/// These mean what they do in a search. The last few only say how to read the option `query`.
const SEARCH_OPTIONS: [&str; 9] =
    ["tenant", "filter", "fuzzy", "language", "sort", "match", "prefix", "synonyms", "syntax"];

/// A value or word, with its number of rows and the smallest of their keys.
#[derive(Debug)]
pub(crate) struct Completion {
    closeness: Closeness,
    sort_value: SortValue,
    pub count: u64,
    pub value: Vec<u8>,
    pub field: String,
    pub keys: Vec<Key>,
}

impl Completion {
    /// The sort key: the closest first, then by the option `sort`, descending count, value and
    /// field.
    pub fn order(&self) -> impl Ord {
        (self.closeness, &self.sort_value, Reverse(self.count), &self.value, &self.field)
    }
}

/// The parsed options of one call, which may complete from several indexes.
pub(crate) struct Request {
    fields: Option<Vec<String>>,
    pub limit: usize,
    /// Only the rows that match it count.
    query: Option<String>,
    /// Whether `sort` was given. An index's default one is for the rows of a search.
    is_sorted: bool,
    /// Those of [`SEARCH_OPTIONS`] that were given.
    search_options: Options,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Values { field: ValueField, text_only: bool },
    Words(u8),
}

/// The rows that count in one call.
struct Scope<'a> {
    index: &'a IndexReader,
    searcher: &'a Searcher,
    among: Option<Rc<[RowSet]>>,
    language: Option<Language>,
    effort: &'a Effort<'a>,
}

/// What one pass over the fields works with.
#[derive(Clone, Copy)]
struct Context<'a> {
    index: &'a IndexReader,
    searcher: &'a Searcher,
    /// Each segment's rows that count, under a query, a filter or row-level security. Otherwise all
    /// live rows do.
    among: Option<&'a [RowSet]>,
    /// The segments that have such rows.
    in_use: &'a [usize],
    /// The one language whose words are wanted.
    language: Option<Language>,
    prefix: &'a Prefix,
    closeness: Closeness,
    given: &'a Given,
    effort: &'a Effort<'a>,
}

impl Request {
    pub fn new(mut options: Options) -> Result<Self> {
        let is_sorted = options.is_given("sort");
        let search_options = options.split_off(&SEARCH_OPTIONS);
        // The SQL layer has acted on it.
        options.take_flag("stale")?;
        let request = Self {
            fields: options
                .take::<OneOrMany<String>>("field", "a field's name or a list of them")?
                .map(OneOrMany::into_vec),
            limit: options.take_limit(10)?,
            // A search box has no query until its first word is finished.
            query: options
                .take::<String>("query", "a query, as a string")?
                .filter(|query| !query.trim().is_empty()),
            is_sorted,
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

    /// The fields to complete, in order of name. By default they are the value fields but those of
    /// JSON, languages and tenants, or the text fields if no row has text in any of them.
    fn fields_of<'d>(&'d self, index: &'d IndexReader) -> Result<Vec<(&'d str, Kind)>> {
        let definition = index.definition();
        let values = || {
            let fields = definition
                .value_fields()
                .enumerate()
                .filter(|(_, own)| !(own.has_paths() || own.names_language || own.names_tenant));
            let kind = |number| Kind::Values { field: ValueField::whole(number), text_only: true };
            fields.map(move |(number, own)| (own.name.as_str(), kind(number)))
        };
        let words = || {
            let fields = definition.text_fields().zip(0..=u8::MAX);
            fields.map(|((name, _), number)| (name, Kind::Words(number)))
        };
        let named = |name: &'d String| match definition.value_field(name) {
            // A JSON document itself is seldom a value, so its words come first.
            Ok(field) if field.path.is_none() || definition.text_field(name).is_none() => {
                let own = &definition.value_fields().nth(field.number)?.name;
                let name = if field.path.is_some() { name } else { own };
                Some((name.as_str(), Kind::Values { field, text_only: false }))
            }
            _ => words().nth(definition.text_field(name)?.into()),
        };
        let mut fields: Vec<_> = match &self.fields {
            Some(names) => names.iter().filter_map(named).collect(),
            None => values().collect(),
        };
        // A minimal index cannot complete words, and says so only if it has nothing else.
        let has_words = words().next().is_some() && !index.searcher()?.schema.layout.is_minimal;
        if self.fields.is_none()
            && (fields.is_empty() || (has_words && !hold_text(index, &fields)?))
        {
            fields = words().collect();
        }
        fields.sort_by_key(|&(name, _)| name);
        fields.dedup();
        Ok(fields)
    }

    /// The best completions in one index, in order.
    pub fn run(&self, index: &IndexReader, prefix: &str) -> Result<Vec<Completion>> {
        if prefix.len() > limits::FIELD_BYTES {
            return Err(Error::Limit(format!(
                "the prefix is over the limit of {} bytes; shorten it",
                limits::FIELD_BYTES
            )));
        }
        let mut options = index.search_options(self.search_options.clone())?;
        // The words of `query` are finished, though the index's searches may take theirs as prefixes.
        options.prefix &= self.search_options.clone().is_given("prefix");
        let (searcher, effort) = (index.searcher()?, &Effort::new(index.host()));
        let among = self.rows_that_count(index, &options, effort)?;
        let read =
            |typed: &str| Prefix::new(typed, options.fuzzy, searcher.schema.analyzer, effort);
        let (typed, mut prefix) = (prefix, read(prefix)?);
        if umlauts::may_be_in(typed) && is_german(index, options.language)? {
            prefix.guess_umlauts(read(&umlauts::spell_out(typed))?);
        }
        let sort = match options.sort[..] {
            _ if !self.is_sorted || options.is_by_score() => None,
            [SortKey::Value(sort)] => Some(sort),
            _ => {
                let message =
                    "option \"sort\" of a completion takes one value field; name only one";
                return Err(Error::Invalid(message.into()));
            }
        };
        let scope = Scope { index, searcher, among, language: options.language, effort };
        scope.complete(&self.fields_of(index)?, &prefix, sort, self.limit)
    }

    /// Each segment's rows, if a query, a filter, a tenant or a policy may leave most out.
    fn rows_that_count(
        &self,
        index: &IndexReader,
        options: &SearchOptions,
        effort: &Effort<'_>,
    ) -> Result<Option<Rc<[RowSet]>>> {
        let search = if let Some(query) = &self.query {
            index.compose(query, options, Vec::new())?
        } else if !options.filters.is_empty() || index.hides_rows() {
            let mut query = Query::empty();
            query.root = Node::all(options.filters.clone());
            index.start(query, options)?
        } else {
            return Ok(None);
        };
        search.all_matches(index.host(), effort).map(Some)
    }
}

/// Whether the `named` language is German, or else any that a search would be read in.
fn is_german(index: &IndexReader, named: Option<Language>) -> Result<bool> {
    let (definition, german) = (index.definition(), Language::German);
    if let Some(named) = named {
        return Ok(named == german);
    }
    Ok(definition.language == german
        || definition.field_languages().any(|own| own == Some(german))
        || (definition.language_field().is_some() && index.languages()?.contains(&german)))
}

/// Whether a live row has a text value in any of these fields.
fn hold_text(index: &IndexReader, fields: &[(&str, Kind)]) -> Result<bool> {
    for (_, kind) in fields {
        let &Kind::Values { field, .. } = kind else { continue };
        for live in &index.searcher()?.segments {
            let mut values = ValuesReader::new(&live.reader(index.host()), field)?;
            let texts = values.first_of(scalar::TEXT)?..values.dictionary.len();
            if !texts.is_empty()
                && (live.is_whole()
                    || !values
                        .first_rows(values.entries_of(texts)?, 1, |row| live.is_live(row))?
                        .is_empty())
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// A value's spelling, and its number of rows.
type Facet = (Vec<u8>, u64);

/// The facets over all rows, found quickly as the completions of an empty prefix. Returns `None`
/// where those would differ: if rows are hidden, or the field is a path or holds more than text.
pub(crate) fn facets_of_all(
    index: &IndexReader,
    searcher: &Searcher,
    field: ValueField,
    limit: usize,
) -> Result<Option<Vec<Facet>>> {
    let host = index.host();
    if index.hides_rows() || field.path.is_some() {
        return Ok(None);
    }
    for (_, values) in ValueCounts::new(&searcher.segments, host, field)?.segments {
        if values.first_value()? < values.first_of(scalar::TEXT)? {
            return Ok(None);
        }
    }
    let effort = &Effort::new(host);
    let prefix = Prefix::new("", None, searcher.schema.analyzer, effort)?;
    let field = ("", Kind::Values { field, text_only: true });
    let scope = Scope { index, searcher, among: None, language: None, effort };
    let found = scope.complete(&[field], &prefix, None, limit)?;
    Ok(Some(found.into_iter().map(|completion| (completion.value, completion.count)).collect()))
}

impl Scope<'_> {
    /// The best `limit` completions from the `named` fields, in order.
    fn complete(
        &self,
        named: &[(&str, Kind)],
        prefix: &Prefix,
        sort: Option<Sort>,
        limit: usize,
    ) -> Result<Vec<Completion>> {
        let (&Self { index, searcher, effort, .. }, among) = (self, self.among.as_deref());
        let is_in_use = |&at: &usize| among.is_none_or(|among| among[at].len() > 0);
        let in_use = &Vec::from_iter((0..searcher.segments.len()).filter(is_in_use));
        let (mut completions, mut given) = (Vec::new(), vec![HashSet::new(); named.len()]);
        for closeness in [Closeness::Whole, Closeness::Start, Closeness::Near] {
            if completions.len() == limit {
                break;
            }
            let context = Context {
                index,
                searcher,
                among,
                in_use,
                language: self.language,
                prefix,
                closeness,
                given: &given,
                effort,
            };
            let found = context.complete(named, sort, limit - completions.len())?;
            // A pass that falls short has given all its matches, which later ones also meet.
            let falls_short = completions.len() + found.len() < limit;
            for (completion, field, key) in found {
                completions.push(completion);
                if falls_short {
                    given[field].insert(key);
                }
            }
        }
        Ok(completions)
    }
}

impl<'a> Context<'a> {
    /// The best `wanted` completions of this pass, in order, each with its field's place in `named`
    /// and its key there.
    fn complete(
        self,
        named: &[(&str, Kind)],
        sort: Option<Sort>,
        wanted: usize,
    ) -> Result<Vec<(Completion, usize, Vec<u8>)>> {
        let (mut places, mut fields) = (Vec::new(), Vec::new());
        for (place, (_, kind)) in named.iter().enumerate() {
            let field = match *kind {
                Kind::Values { field, text_only } => values::open(self, place, field, text_only)?,
                Kind::Words(number) => words::open(self, place, number)?,
            };
            if let Some(field) = field {
                places.push(place);
                fields.push(field);
            }
        }
        if fields.is_empty() {
            return Ok(Vec::new());
        }
        let found = match sort {
            Some(sort) => sorted::search(self, &mut fields, sort, wanted)?,
            None => {
                let found = best::search(self, &mut fields, wanted)?.into_iter();
                found.map(|candidate| (SortValue::Missing, candidate)).collect()
            }
        };
        let mut keys = SmallestKeys::new(self.searcher.keys(self.index.host()));
        let finish = |(sort_value, candidate): (SortValue, Candidate)| {
            let opened = places.partition_point(|&place| place < candidate.field);
            fields[opened].find_keys(&candidate, &mut keys)?;
            self.effort.spend(100)?;
            let completion = Completion {
                closeness: self.closeness,
                sort_value,
                count: candidate.count,
                value: candidate.value,
                field: named[candidate.field].0.to_owned(),
                keys: keys.take(),
            };
            Ok((completion, candidate.field, candidate.key))
        };
        found.into_iter().map(finish).collect()
    }

    fn top(self, wanted: usize) -> TopCandidates<'a> {
        TopCandidates::new(wanted, self.given)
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
}
