//! One value field across segments: which of them hold a value, in how many live rows, and its text.

use smallvec::SmallVec;

use super::LiveSegment;
use crate::common::effort::Effort;
use crate::host::ReadHost;
use crate::schema::definition::{Definition, FieldKind, ValueField};
use crate::storage::segment::keys::KeyReader;
use crate::storage::segment::values::{ValueEntry, ValuesReader};
use crate::text::scalar;
use crate::{Error, Result};

/// A value with up to this many rows is counted by looking at each.
const FEW_ROWS: u64 = 32;

/// The readers of one value field, for each of some segments.
pub(crate) struct ValueCounts<'a> {
    host: &'a dyn ReadHost,
    field: ValueField,
    pub segments: Vec<(&'a LiveSegment, ValuesReader<'a>)>,
}

/// The segments that hold a value, each with its listing there.
pub(crate) type Holdings = SmallVec<[(usize, ValueEntry); 1]>;

impl<'a> ValueCounts<'a> {
    pub fn new(
        segments: &'a [LiveSegment],
        host: &'a dyn ReadHost,
        field: ValueField,
    ) -> Result<Self> {
        let open = |segment: &'a LiveSegment| {
            Ok((segment, ValuesReader::new(&segment.reader(host), field)?))
        };
        Ok(Self { host, field, segments: segments.iter().map(open).collect::<Result<_>>()? })
    }

    /// Looks up the value with this key in each segment.
    pub fn holdings(&self, key: &[u8]) -> Result<Holdings> {
        let mut holdings = Holdings::new();
        for (segment, (_, values)) in self.segments.iter().enumerate() {
            holdings.extend(values.find(key)?.map(|entry| (segment, entry)));
        }
        Ok(holdings)
    }

    /// The keys of some of one segment's values, with their holdings in the segments `among`. Each
    /// dictionary is passed through once, which costs far less than a look-up for each value.
    pub fn holdings_at(
        &self,
        segment: usize,
        ascending: &[u32],
        among: &[usize],
    ) -> Result<Vec<(Vec<u8>, Holdings)>> {
        let mut found = Vec::with_capacity(ascending.len());
        self.segments[segment].1.dictionary.each_at(ascending, |key, entry| {
            let mut holdings = Holdings::with_capacity(among.len());
            holdings.push((segment, entry));
            found.push((key.to_vec(), holdings));
            Ok(())
        })?;
        for &other in among.iter().filter(|&&other| other != segment) {
            let keys = found.iter().map(|(key, _)| &key[..]);
            let entries = self.segments[other].1.dictionary.find_each(keys)?;
            for ((_, holdings), entry) in found.iter_mut().zip(entries) {
                holdings.extend(entry.map(|entry| (other, entry)));
            }
        }
        Ok(found)
    }

    /// How many live rows hold the value with this key.
    pub fn count(&mut self, key: &[u8], effort: &Effort<'_>) -> Result<u64> {
        effort.spend(10 + 30 * self.segments.len())?;
        self.holdings(key)?.iter().map(|(segment, entry)| self.live_rows(*segment, entry)).sum()
    }

    /// How many of the rows that one segment lists for a value are live.
    pub fn live_rows(&mut self, segment: usize, entry: &ValueEntry) -> Result<u64> {
        let ((live, values), mut count) = (&mut self.segments[segment], entry.rows());
        if live.is_whole() {
            return Ok(count);
        }
        if count <= FEW_ROWS {
            let entries = entry.entries.clone();
            values.rows.for_range(entries, |row| count -= u64::from(!live.is_live(row as u32)))?;
            return Ok(count);
        }
        for removed in [&live.deleted, &live.hidden] {
            let gone = removed.holding_value(values, self.field, entry)?;
            count = count.saturating_sub(gone.into());
        }
        Ok(count)
    }

    /// A value's text, from the source if the index has only its start. `None` if no row has it.
    pub fn spelling(&mut self, definition: &Definition, key: &[u8]) -> Result<Option<Vec<u8>>> {
        if !scalar::is_wide(key) {
            return Ok(Some(scalar::spelling(key).into_owned()));
        }
        for (segment, entry) in self.holdings(key)? {
            let (segment, values) = &mut self.segments[segment];
            if let Some(&row) =
                values.first_rows(entry.entries, 1, |row| segment.is_live(row))?.first()
            {
                let row = KeyReader::new(&segment.reader(self.host)).key(row)?;
                return self.fetch(definition, row, key).map(Some);
            }
        }
        Ok(None)
    }

    /// A key with all of its text, so that it compares as its value does even if that is wide.
    pub fn whole_key(&mut self, definition: &Definition, key: Vec<u8>) -> Result<Vec<u8>> {
        if !scalar::is_wide(&key) {
            return Ok(key);
        }
        Ok([vec![scalar::TEXT], self.spelling(definition, &key)?.unwrap_or_default()].concat())
    }

    /// Reads from the source the text of the value with this `key`, which `row` holds.
    fn fetch(&self, definition: &Definition, row: crate::Key, key: &[u8]) -> Result<Vec<u8>> {
        let mut whole = None;
        self.host.check_interrupt()?;
        self.host.fetch(&[row], &mut |row| {
            let mut values = definition
                .fields
                .iter()
                .zip(row.fields)
                .filter(|(field, _)| field.kind == FieldKind::Value);
            if let Some((field, Ok(value))) = values.nth(self.field.number) {
                field.for_each_scalar(value, &mut |value| {
                    if whole.is_none() && value.key() == key {
                        whole = Some(value.text().into());
                    }
                });
            }
            Ok(())
        })?;
        whole
            .ok_or_else(|| Error::Detached("a row no longer has the value that was indexed".into()))
    }
}
