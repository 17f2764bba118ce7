//! Narrows a searcher to the rows that pass a [`RowFilter`].
//!
//! No one checks these rows again, so unlike a condition from `WHERE` the filter must give exactly
//! the right ones. What a segment stores is not always what the host compares:
//!
//! | The row's value | Is stored as | So |
//! | --- | --- | --- |
//! | could not be indexed | NULL | the row is *doubtful*: the host is asked about it by its key |
//! | is a time that is infinite, or outside the years 1 to 9999 | text, out of order | it is doubtful under a bound |
//! | is text that is a JSON array, or is not UTF-8 | other texts | the filter cannot be used, since only its segment is marked |
//! | is a long text | its start and a hash | a filter that lists a long text cannot be used |

use std::cell::RefCell;
use std::ops::Range;
use std::rc::{Rc, Weak};

use crate::common::budget;
use crate::common::effort::Effort;
use crate::common::rows::RowSet;
use crate::host::{FieldTest, ReadHost, RowFilter};
use crate::schema::definition::{FieldKind, ValueField};
use crate::storage::searcher::{LiveSegment, RowId, Searcher, failure_sets};
use crate::storage::segment::SegmentReader;
use crate::storage::segment::values::ValuesReader;
use crate::text::scalar::{self, TEXT};
use crate::{Error, Result, Value};

/// Asking about more rows than this, one by one, may cost more than listing all the keys.
const MOST_DOUBTFUL: u64 = 256;
/// The rows of more values than this are taken to lie anywhere.
const FEW_VALUES: usize = 16;
/// A connection keeps so many narrowed searchers of an index, within so many bytes.
const MOST_KEPT: usize = 32;
const KEPT_BYTES: usize = 8 << 20;

/// A searcher, or why the index cannot tell which rows pass.
pub(crate) type Narrowed = Result<Rc<Searcher>, String>;

/// The narrowed searchers that a connection keeps, the most recently used last. Each is a function
/// of a searcher and a filter alone, so it serves any statement or role that comes to the same two.
#[derive(Default)]
pub(crate) struct Restrictions(RefCell<Vec<Kept>>);

struct Kept {
    whole: Weak<Searcher>,
    filter: RowFilter,
    /// A policy may also show rows that are doubtful.
    is_policy: bool,
    part: Rc<Searcher>,
    bytes: usize,
}

impl Restrictions {
    /// The rows that a policy shows, given the filter that equals it.
    pub fn under_policy(
        &self,
        whole: &Rc<Searcher>,
        host: &dyn ReadHost,
        filter: RowFilter,
    ) -> Result<Narrowed> {
        // Rows that were left out whole can differ for a reader of a view.
        if filter == RowFilter::constant(true) && whole.unkeyed_rows == 0 {
            return Ok(Ok(whole.clone()));
        }
        self.get_or_make(whole, host, (&filter, true), || visible_rows(whole, host, &filter))
    }

    /// The rows that pass a tenant's test. A row whose tenant failed to index is no one's.
    pub fn of_tenant(
        &self,
        whole: &Rc<Searcher>,
        host: &dyn ReadHost,
        test: &RowFilter,
    ) -> Result<Rc<Searcher>> {
        let rows = || match Translator::new(whole).selection(test) {
            Ok(selection) => selection.of_each(whole, host).map(Ok),
            Err(reason) => Ok(Err(reason)),
        };
        self.get_or_make(whole, host, (test, false), rows)?.map_err(Error::Invalid)
    }

    fn get_or_make(
        &self,
        whole: &Rc<Searcher>,
        host: &dyn ReadHost,
        (filter, is_policy): (&RowFilter, bool),
        rows: impl FnOnce() -> Result<Result<Vec<RowSet>, String>>,
    ) -> Result<Narrowed> {
        let mut all = self.0.take();
        all.retain(|kept| kept.whole.strong_count() > 0);
        let is_wanted = |kept: &Kept| {
            std::ptr::eq(kept.whole.as_ptr(), Rc::as_ptr(whole))
                && (&kept.filter, kept.is_policy) == (filter, is_policy)
        };
        let kept = match all.iter().position(is_wanted) {
            Some(at) => all.remove(at),
            None => {
                budget::reserve(whole.rows as usize)?;
                let part = match rows()? {
                    Ok(rows) => Rc::new(whole.restricted(host, rows)?),
                    Err(reason) => return Ok(Err(reason)),
                };
                let bytes = part
                    .segments
                    .iter()
                    .map(|live| live.reader(host).range.len() as usize / 8)
                    .sum::<usize>()
                    + 4 * part.rows as usize;
                Kept { whole: Rc::downgrade(whole), filter: filter.clone(), is_policy, part, bytes }
            }
        };
        let part = all.push_mut(kept).part.clone();
        let bytes = |all: &[Kept]| all.iter().map(|kept| kept.bytes).sum::<usize>();
        while all.len() > MOST_KEPT || (all.len() > 2 && bytes(&all) > KEPT_BYTES) {
            all.remove(0);
        }
        self.0.replace(all);
        Ok(Ok(part))
    }

    pub fn clear(&self) {
        self.0.take();
    }
}

fn visible_rows(
    whole: &Searcher,
    host: &dyn ReadHost,
    filter: &RowFilter,
) -> Result<Result<Vec<RowSet>, String>> {
    let mut translator = Translator::new(whole);
    let mut visible = match translator.selection(filter) {
        Ok(selection) => selection.of_each(whole, host)?,
        Err(reason) => return Ok(Err(reason)),
    };
    let has_failures = whole.segments.iter().any(|live| live.segment.meta.parts.has_failures);
    if !has_failures && translator.unordered.is_empty() {
        return Ok(Ok(visible));
    }
    let mut doubtful = whole.empty_sets();
    let unordered = Selection::Any(translator.unordered).of_each(whole, host)?;
    doubtful.iter_mut().zip(&unordered).for_each(|(all, more)| all.insert_set(more));
    if has_failures {
        let (failed, unkeyed) = failure_sets(whole, host)?;
        let with_nulls = Selection::Any(translator.nulls).of_each(whole, host)?;
        for (at, mut rows) in with_nulls.into_iter().enumerate() {
            rows.retain_all(&failed[at]);
            doubtful[at].insert_set(&rows);
            doubtful[at].insert_set(&unkeyed[at]);
        }
    }
    for (rows, live) in doubtful.iter_mut().zip(&whole.segments) {
        live.keep_live(rows);
    }
    // A view's row may have failed only for what its owner sees, so no key can stand for it.
    let most = if whole.schema.definition().is_view() { 0 } else { MOST_DOUBTFUL };
    if doubtful.iter().map(RowSet::len).sum::<u64>() > most {
        return Ok(Err("some rows have failed to index, or hold times with no order there".into()));
    }
    let mut keys = whole.keys(host);
    // A doubtful row may lie outside the room of the sets so far.
    let mut all = whole.empty_sets();
    for (segment, (all, doubtful)) in all.iter_mut().zip(&doubtful).enumerate() {
        visible[segment].remove_all(doubtful);
        all.insert_set(&visible[segment]);
        for row in doubtful.iter() {
            if host.is_visible(&keys.of(RowId { segment, row })?)? {
                all.insert(row);
            }
        }
    }
    Ok(Ok(all))
}

/// A test of the stored values.
enum Selection {
    All(Vec<Selection>),
    Any(Vec<Selection>),
    Not(Box<Selection>),
    /// The rows that have a value with one of these keys.
    Listed(ValueField, Vec<Vec<u8>>),
    Between(ValueField, Range<Vec<u8>>),
}

impl Selection {
    /// Each segment's rows that pass, deleted ones too.
    fn of_each(&self, searcher: &Searcher, host: &dyn ReadHost) -> Result<Vec<RowSet>> {
        let effort = Effort::new(host);
        let of = |live: &LiveSegment| {
            let mut segment = live.reader(host);
            segment.range = segment.range_within(self.bounds(&segment)?, None)?;
            self.of(&segment, &effort)
        };
        searcher.segments.iter().map(of).collect()
    }

    /// A range that has all the rows that pass. For one tenant it has no others.
    fn bounds(&self, segment: &SegmentReader<'_>) -> Result<Range<u32>> {
        let each = |parts: &[Self]| -> Result<Vec<_>> {
            parts.iter().map(|part| part.bounds(segment)).collect()
        };
        let hull = |ranges: Vec<Range<u32>>| {
            let ranges = ranges.into_iter().filter(|range| !range.is_empty());
            ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
        };
        Ok(match self {
            Self::Listed(field, keys) if keys.len() <= FEW_VALUES => {
                let mut values = ValuesReader::new(segment, *field)?;
                let range = |key: &Vec<u8>| match values.find(key)? {
                    Some(value) => values.range_of(&value.entries),
                    None => Ok(0..0),
                };
                hull(keys.iter().map(range).collect::<Result<_>>()?)
            }
            Self::Any(parts) => hull(each(parts)?),
            Self::All(parts) => {
                let shared = |a: Range<u32>, b: Range<u32>| a.start.max(b.start)..a.end.min(b.end);
                each(parts)?.into_iter().fold(segment.range.rows(), shared)
            }
            Self::Listed(..) | Self::Between(..) | Self::Not(_) => segment.range.rows(),
        })
    }

    /// It is right for the rows in the segment's range.
    fn of(&self, segment: &SegmentReader<'_>, effort: &Effort<'_>) -> Result<RowSet> {
        let (range, has_all_at_first) =
            (segment.range, matches!(self, Self::All(_) | Self::Not(_)));
        let mut set = if has_all_at_first { range.full_set() } else { range.empty_set() };
        effort.spend(range.len() as usize / 256)?;
        let mut insert = |values: &mut ValuesReader<'_>, entries: Range<u64>| {
            effort.spend(100 + entries.end.saturating_sub(entries.start) as usize / 4)?;
            values.rows.for_range(entries, |row| set.insert(row as u32))
        };
        match self {
            Self::Listed(field, keys) => {
                let mut values = ValuesReader::new(segment, *field)?;
                for key in keys {
                    let entries = values.find(key)?.map_or(0..0, |value| value.entries);
                    let entries = values.entries_within(entries, range.rows())?;
                    insert(&mut values, entries)?;
                }
            }
            Self::Between(field, keys) => {
                let mut values = ValuesReader::new(segment, *field)?;
                let ordinal = |key| values.dictionary.lower_bound(key);
                let entries = values.entries_of(ordinal(&keys.start)?..ordinal(&keys.end)?)?;
                insert(&mut values, entries)?;
            }
            Self::Not(inner) => set.remove_all(&inner.of(segment, effort)?),
            Self::All(parts) => {
                for part in parts {
                    set.retain_all(&part.of(segment, effort)?);
                }
            }
            Self::Any(parts) => {
                for part in parts {
                    set.insert_set(&part.of(segment, effort)?);
                }
            }
        }
        Ok(set)
    }
}

/// Turns a filter into a selection that is right for every row that is not doubtful.
struct Translator<'a> {
    searcher: &'a Searcher,
    /// For each field that is tested, the rows in which it is NULL.
    nulls: Vec<Selection>,
    /// For each bound, the rows whose values are not in its order.
    unordered: Vec<Selection>,
}

impl<'a> Translator<'a> {
    fn new(searcher: &'a Searcher) -> Self {
        Self { searcher, nulls: Vec::new(), unordered: Vec::new() }
    }

    fn selection(&mut self, filter: &RowFilter) -> Result<Selection, String> {
        let mut each = |parts: &[RowFilter]| -> Result<Vec<Selection>, String> {
            parts.iter().map(|part| self.selection(part)).collect()
        };
        Ok(match filter {
            RowFilter::All(parts) => Selection::All(each(parts)?),
            RowFilter::Any(parts) => Selection::Any(each(parts)?),
            RowFilter::Not(inner) => Selection::Not(self.selection(inner)?.into()),
            RowFilter::Field(position, test) => self.leaf(*position, test)?,
        })
    }

    fn leaf(&mut self, position: usize, test: &FieldTest) -> Result<Selection, String> {
        let fields = &self.searcher.schema.definition().fields;
        let (name, earlier) = (&fields[position].name, fields[..position].iter());
        assert!(fields[position].kind == FieldKind::Value && !fields[position].has_paths());
        let field = ValueField::whole(earlier.filter(|own| own.kind == FieldKind::Value).count());
        let null = || Selection::Listed(field, vec![scalar::NULL.to_vec()]);
        self.nulls.push(null());
        let mut stored = self.searcher.segments.iter().map(|live| &live.segment.meta.parts.values);
        Ok(match test {
            FieldTest::IsNull => null(),
            FieldTest::IsOneOf(_) if stored.any(|all| all[field.number].differs_from_host) => {
                return Err(format!("{name} has held a JSON array, or text that is not UTF-8"));
            }
            FieldTest::IsOneOf(values) | FieldTest::HasOneOf(values) => {
                let keys =
                    values.iter().map(exact_key).collect::<Option<_>>().ok_or_else(|| {
                        format!("{name} is compared with a text that is too long, or is not UTF-8")
                    })?;
                Selection::Listed(field, keys)
            }
            FieldTest::IsBelow { bound, or_equal } => {
                let mut key =
                    exact_key(bound).filter(|key| !scalar::is_text(key)).ok_or_else(|| {
                        format!("{name} is compared with a time that has no order in the index")
                    })?;
                key.extend(or_equal.then_some(0));
                self.unordered.push(Selection::Between(field, vec![TEXT]..vec![TEXT + 1]));
                Selection::Between(field, vec![key[0]]..key)
            }
        })
    }
}

/// The value's key in a dictionary, unless another value could have the same.
fn exact_key(value: &Value<'_>) -> Option<Vec<u8>> {
    let key = scalar::one(value)?.key();
    (!value.has_invalid_text() && !scalar::is_wide(&key)).then_some(key)
}
