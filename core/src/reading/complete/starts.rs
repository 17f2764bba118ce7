//! Finds the values of one field and segment that match a pass, by their stored starts.

use std::ops::Range;
use std::rc::Rc;

use smallvec::SmallVec;

use super::Context;
use super::prefix::{Closeness, Pattern, union};
use super::scan::Scanned;
use super::sorted::{Matches, RowOrder};
use super::umlauts;
use crate::Result;
use crate::common::rows::RowSet;
use crate::reading::search::typos::FuzzyMatcher;
use crate::schema::definition::ValueField;
use crate::storage::file::tree::{TreeReader, Within};
use crate::storage::searcher::RowId;
use crate::storage::segment::values::{
    NUMBER_AND_DATE_CATEGORY, Start, TEXT_CATEGORY, ValuesReader,
};
use crate::text::scalar;
use crate::text::scalar::search_text::{FIRST_BYTES, LATER_BYTES, Starts, WHOLE_MARK, cut};

/// Room within a stored start for two typing errors and a character cut short.
const TYPO_BYTES: usize = 12;
/// Checking a value's text costs about as much as passing this many stored starts.
pub(super) const CHECK_COST: usize = 100;
/// Rows are listed this many at a time.
const ROWS_AT_ONCE: usize = 1024;
/// How many values a listing remembers.
const RECENT: usize = 256;
pub(super) const CATEGORIES: [u8; 2] = [TEXT_CATEGORY, NUMBER_AND_DATE_CATEGORY];

/// What one pass looks for in a value field.
pub(super) struct ValuePattern<'a> {
    context: Context<'a>,
    /// By category.
    patterns: [Pattern<'a>; 2],
    /// The first kind of value that completes.
    pub first_kind: u8,
    /// Whether the stored starts only narrow the values down, so that each value's text must be
    /// checked.
    pub must_check: bool,
}

impl<'a> ValuePattern<'a> {
    pub fn new(context: Context<'a>, field: ValueField, text_only: bool) -> Self {
        let Context { prefix, closeness, .. } = context;
        let (texts, mut others) =
            (prefix.in_texts(closeness), prefix.in_numbers_and_dates(closeness));
        if text_only {
            others.readings = &[];
        }
        let mut readings = texts.readings.iter().chain(others.readings);
        let must_check = match closeness {
            // A path has no stored starts.
            _ if field.path.is_some() || texts.without_guesses().is_some() => true,
            Closeness::Whole => readings.any(|reading| !is_stored_whole(reading)),
            Closeness::Start => readings.any(|reading| reading.len() > LATER_BYTES),
            Closeness::Near => true,
        };
        let first_kind = if text_only { scalar::TEXT } else { scalar::NUMBER };
        Self { context, patterns: [texts, others], first_kind, must_check }
    }

    pub fn matches_nothing(&self) -> bool {
        self.patterns.iter().all(|pattern| pattern.readings.is_empty())
    }

    /// Whether every value from [`ValuePattern::first_kind`] on matches.
    pub fn matches_all(&self) -> bool {
        self.patterns[usize::from(TEXT_CATEGORY)].plain_prefix() == Some("")
    }

    /// Whether the value with this key and text matches.
    pub fn matches(&self, key: &[u8], text: &[u8]) -> Result<bool> {
        let Context { searcher, effort, .. } = self.context;
        effort.spend(100 + text.len())?;
        let (is_text, rules) = (scalar::is_text(key), searcher.schema.analyzer.rules());
        let category = if is_text { TEXT_CATEGORY } else { NUMBER_AND_DATE_CATEGORY };
        let (pattern, text) =
            (&self.patterns[usize::from(category)], String::from_utf8_lossy(text));
        let meets = |starts: &Starts, pattern: &Pattern<'_>| match pattern.closeness {
            Closeness::Whole => starts.whole().any(|text| pattern.matches(text)),
            _ => starts.all().any(|text| pattern.matches(text)),
        };
        let starts = Starts::new(&text, is_text, rules, effort)?;
        let is_met = meets(&starts, pattern);
        match pattern.without_guesses() {
            Some([typed, spelled_out]) if is_met && !meets(&starts, &typed) => {
                let starts = Starts::new(&umlauts::spell_out(&text), is_text, rules, effort)?;
                Ok(meets(&starts, &spelled_out))
            }
            _ => Ok(is_met),
        }
    }

    /// The values of a path that may match in one category.
    pub fn scan(&self, values: &ValuesReader<'_>, category: u8) -> Result<Scanned> {
        Scanned::new(values, (category, &self.patterns[usize::from(category)]), self.context.effort)
    }

    /// The starts to visit in one category, if any may match.
    pub fn within(&self, starts: &TreeReader<'_>, category: u8) -> Result<Option<Within<'a>>> {
        if let Some(prefix) = self.patterns[usize::from(category)].plain_prefix()
            && !self.must_check
        {
            return Ok(Some(Within::Prefix(prefix.as_bytes())));
        }
        let ranges = self.ranges(starts, category)?;
        Ok((!ranges.is_empty()).then_some(Within::Ordinals(ranges)))
    }

    /// The starts that match in one category, as far as they are stored. Those of the other
    /// category may lie among them.
    fn ranges(&self, starts: &TreeReader<'_>, category: u8) -> Result<Vec<Range<u32>>> {
        let (pattern, mut ranges) = (&self.patterns[usize::from(category)], Vec::new());
        for reading in pattern.readings {
            match pattern.closeness {
                Closeness::Whole if is_stored_whole(reading) => {
                    // A number or a date has only one start, and so needs no mark.
                    let mark: &[u8] = if category == TEXT_CATEGORY { &[WHOLE_MARK] } else { &[] };
                    let key = [reading.trim_end().as_bytes(), b" ", mark, &[0]].concat();
                    if starts.get(&key)?.is_some() {
                        ranges.push(copies_of(starts, &key[..key.len() - 1])?);
                    }
                }
                Closeness::Whole => {
                    let stored = cut(reading.trim_end(), FIRST_BYTES);
                    ranges.push(starts.prefix_range(stored.as_bytes())?);
                }
                Closeness::Start => {
                    if reading.len() > LATER_BYTES {
                        ranges.push(copies_of(starts, cut(reading, LATER_BYTES).as_bytes())?);
                    }
                    ranges.push(starts.prefix_range(cut(reading, FIRST_BYTES).as_bytes())?);
                }
                Closeness::Near => {
                    let looked_up = cut(reading.trim_end(), LATER_BYTES - TYPO_BYTES);
                    let near = FuzzyMatcher::new(looked_up, true, pattern.near[0].typos());
                    ranges.extend(near.ranges(starts, self.context.effort)?);
                }
            }
        }
        Ok(union(ranges))
    }
}

/// Whether a value that is this reading has all of it stored, with the space at its end.
fn is_stored_whole(reading: &str) -> bool {
    reading.trim_end().len() < FIRST_BYTES
}

/// The starts that are just this text. Looking up a key that repeats could land among its copies, so
/// this looks around it.
fn copies_of(starts: &TreeReader<'_>, text: &[u8]) -> Result<Range<u32>> {
    Ok(starts.lower_bound(text)?..starts.lower_bound(&[text, &[0, 0]].concat())?)
}

/// The values of one segment that match, as far as their starts are stored.
pub(super) struct MatchingValues<'a> {
    pattern: Rc<ValuePattern<'a>>,
    segment: usize,
    values: ValuesReader<'a>,
    /// The matching starts, by category.
    ranges: [Vec<Range<u32>>; 2],
    /// How many those are. A path has none, and counts each of its values.
    pub starts: usize,
    /// The ordinals of their values, once they have been gathered.
    ordinals: Option<RowSet>,
    /// How many more values to check by their text, before gathering the ordinals is the cheaper.
    checks_left: usize,
}

impl<'a> MatchingValues<'a> {
    /// About `wanted` of them will be looked for among the segment's rows.
    pub fn new(
        pattern: Rc<ValuePattern<'a>>,
        (field, segment): (ValueField, usize),
        wanted: usize,
    ) -> Result<Self> {
        let Context { searcher, index, .. } = pattern.context;
        let values = ValuesReader::new(&searcher.segments[segment].reader(index.host()), field)?;
        let [texts, others] = CATEGORIES.map(|category| pattern.ranges(&values.starts(), category));
        let ranges = [texts?, others?];
        let starts: usize = match field.path {
            None => ranges.iter().flatten().map(Range::len).sum(),
            Some(_) => values.dictionary.len() as usize,
        };
        let checks = wanted.saturating_mul(values.dictionary.len() as usize) / starts.max(1);
        let affordable = starts / CHECK_COST;
        let checks_left = if checks < affordable { affordable } else { 0 };
        Ok(Self { pattern, segment, values, ranges, starts, ordinals: None, checks_left })
    }

    /// The ordinals of all of them.
    pub fn ordinals(&mut self) -> Result<&RowSet> {
        if self.ordinals.is_none() {
            self.ordinals = Some(self.gather()?);
        }
        Ok(self.ordinals.get_or_insert_default())
    }

    fn gather(&self) -> Result<RowSet> {
        let distinct = self.values.dictionary.len();
        if self.pattern.matches_all() {
            let mut ordinals = RowSet::full(distinct);
            ordinals.remove_all(&RowSet::full(self.values.first_of(self.pattern.first_kind)?));
            return Ok(ordinals);
        }
        let (mut ordinals, mut cursor) = (RowSet::new(distinct), self.values.starts().cursor(0));
        if self.values.dictionary.ordinals_of_path().is_some() {
            for category in CATEGORIES {
                let scanned = self.pattern.scan(&self.values, category)?;
                scanned.ordinals().for_each(|ordinal| ordinals.insert(ordinal));
            }
            return Ok(ordinals);
        }
        for (category, ranges) in CATEGORIES.into_iter().zip(&self.ranges) {
            for entry in ranges.iter().cloned().flatten() {
                if let Some(start) = Start::parse(cursor.move_to(entry)?.payload())
                    && start.category == category
                {
                    ordinals.insert(start.ordinal);
                }
                self.pattern.context.effort.spend(2)?;
            }
        }
        Ok(ordinals)
    }

    fn contains(&mut self, ordinal: u32) -> Result<bool> {
        if self.ordinals.is_none() && self.checks_left > 0 && !self.pattern.matches_all() {
            self.checks_left -= 1;
            let entry = self.values.dictionary.entry(ordinal)?;
            match entry.key() {
                scalar::NULL => return Ok(false),
                key if scalar::is_wide(key) => {}
                key => return self.pattern.matches(key, &scalar::spelling(key)),
            }
        }
        Ok(self.ordinals()?.contains(ordinal))
    }

    /// Roughly the effort of finding their rows from the dictionary.
    fn cost_by_values(&self) -> u64 {
        let distinct = self.values.dictionary.len().max(1);
        (self.starts as u64).saturating_mul(30 + self.values.meta.entries / u64::from(distinct))
    }

    /// The rows that count, if going through those is the cheaper way to find the values' rows.
    fn few_rows(&self) -> Option<&'a RowSet> {
        let among = self.pattern.context.among.map(|among| &among[self.segment]);
        among.filter(|rows| rows.len() < self.cost_by_values())
    }

    /// Rows that count, in order, among which are all that hold one of the values.
    fn rows(&mut self) -> Result<Vec<u32>> {
        if let Some(rows) = self.few_rows() {
            return Ok(rows.iter().collect());
        }
        let (context, segment) = (self.pattern.context, self.segment);
        let ordinals = Vec::from_iter(self.ordinals()?.iter());
        let (dictionary, mut rows) = (self.values.dictionary, Vec::new());
        dictionary.each_at(&ordinals, |_, entry| {
            context.effort.spend(20 + entry.rows() as usize)?;
            self.values.rows.for_range(entry.entries, |row| rows.push(row as u32))
        })?;
        rows.retain(|&row| context.counts(RowId { segment, row }));
        rows.sort_unstable();
        rows.dedup();
        Ok(rows)
    }
}

impl Matches for MatchingValues<'_> {
    fn most(&self) -> usize {
        self.starts
    }

    fn of_row(&mut self, row: u32, ordinals: &mut Vec<u32>) -> Result<()> {
        let mut held = SmallVec::<[u32; 8]>::new();
        self.values.ordinals_of(row, |ordinal| held.push(ordinal))?;
        for ordinal in held {
            if self.contains(ordinal)? {
                ordinals.push(ordinal);
            }
        }
        self.pattern.context.effort.spend(3)
    }

    fn cost_of_list(&self) -> Result<u64> {
        Ok(match self.few_rows() {
            Some(rows) => 2 * (rows.len() + self.starts as u64),
            None => self.cost_by_values(),
        })
    }

    fn list(&mut self, order: &mut RowOrder<'_>) -> Result<Vec<(u32, u32)>> {
        let (rows, mut places, mut listed) = (self.rows()?, Vec::new(), Vec::new());
        self.ordinals()?;
        let matching = self.ordinals.get_or_insert_default();
        // The best place so far of some recent values, so that one with many rows is listed seldom.
        let mut recent = [(u32::MAX, 0); RECENT];
        for rows in rows.chunks(ROWS_AT_ONCE) {
            order.places(rows, &mut places)?;
            self.values.for_each_ordinal(rows, |at, ordinal| {
                let known = &mut recent[ordinal as usize % RECENT];
                if matching.contains(ordinal) && (known.0 != ordinal || places[at] < known.1) {
                    *known = (ordinal, places[at]);
                    listed.push((places[at], ordinal));
                }
            })?;
            self.pattern.context.effort.spend(rows.len())?;
        }
        Ok(listed)
    }
}
