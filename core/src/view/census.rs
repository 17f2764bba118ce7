//! How many live rows hold a value, and what a wide value is in full.

use smallvec::SmallVec;

use super::SegmentView;
use crate::definition::{Definition, FieldKind};
use crate::effort::Effort;
use crate::host::Host;
use crate::segment::keys::KeyReader;
use crate::segment::values::{Listing, ValuesReader};
use crate::store::scout::{FEW, Scout};
use crate::{Error, Result, scalar};

/// A value with up to this many rows is counted by looking at each.
const FEW_ROWS: u64 = 32;

/// One value field across segments.
pub(crate) struct Census<'a> {
    host: &'a dyn Host,
    field: usize,
    pub segments: Vec<(&'a SegmentView, ValuesReader<'a>)>,
}

/// The segments that hold a value, each with its listing there.
pub(crate) type Holdings = SmallVec<[(usize, Listing); 1]>;

impl<'a> Census<'a> {
    pub fn new(segments: &'a [SegmentView], host: &'a dyn Host, field: usize) -> Self {
        let open =
            |segment: &'a SegmentView| (segment, ValuesReader::new(&segment.reader(host), field));
        Self { host, field, segments: segments.iter().map(open).collect() }
    }

    pub fn holdings(&self, key: &[u8]) -> Result<Holdings> {
        let mut holdings = Holdings::new();
        for (segment, (_, values)) in self.segments.iter().enumerate() {
            holdings.extend(values.find(key)?.map(|listing| (segment, listing)));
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
        self.segments[segment].1.dictionary.each_at(ascending, |key, payload| {
            let mut holdings = Holdings::with_capacity(among.len());
            holdings.push((segment, Listing::parse(payload)?));
            found.push((key.to_vec(), holdings));
            Ok(())
        })?;
        for &other in among.iter().filter(|&&other| other != segment) {
            let values = &self.segments[other].1;
            let mut scout =
                (found.len() > FEW).then(|| Scout::new(values.dictionary)).transpose()?;
            for (key, holdings) in &mut found {
                let listing = match &mut scout {
                    Some(scout) => {
                        scout.find(key)?.then(|| Listing::parse(scout.payload())).transpose()?
                    }
                    None => values.find(key)?,
                };
                holdings.extend(listing.map(|listing| (other, listing)));
            }
        }
        Ok(found)
    }

    pub fn count(&mut self, key: &[u8], effort: &Effort<'_>) -> Result<u64> {
        effort.spend(10 + 30 * self.segments.len())?;
        self.holdings(key)?.iter().map(|(segment, listing)| self.live_rows(*segment, listing)).sum()
    }

    pub fn live_rows(&mut self, segment: usize, listing: &Listing) -> Result<u64> {
        let ((view, values), mut count) = (&mut self.segments[segment], listing.rows());
        if view.is_whole() {
            return Ok(count);
        }
        if count <= FEW_ROWS {
            let entries = listing.entries.clone();
            values.rows.for_range(entries, |row| count -= u64::from(!view.is_live(row as u32)))?;
            return Ok(count);
        }
        for removed in [&view.deleted, &view.hidden] {
            let gone = removed.holding_value(values, self.field, listing.ordinal)?;
            count = count.saturating_sub(gone.into());
        }
        Ok(count)
    }

    /// A value's text, from the source if the index has only its start. `None` if no row has it.
    pub fn spelling(&mut self, definition: &Definition, key: &[u8]) -> Result<Option<Vec<u8>>> {
        if !scalar::is_wide(key) {
            return Ok(Some(scalar::spelling(key).into_owned()));
        }
        for (segment, listing) in self.holdings(key)? {
            let (segment, values) = &mut self.segments[segment];
            if let Some(&row) =
                values.first_rows(listing.entries, 1, |row| segment.is_live(row))?.first()
            {
                let row = KeyReader::new(&segment.reader(self.host)).key(row)?;
                return self.fetch(definition, row, key).map(Some);
            }
        }
        Ok(None)
    }

    fn fetch(&self, definition: &Definition, row: crate::Key, key: &[u8]) -> Result<Vec<u8>> {
        let mut whole = None;
        self.host.check_interrupt()?;
        self.host.fetch(&[row], &mut |row| {
            let mut values = definition
                .fields
                .iter()
                .zip(row.fields)
                .filter(|(field, _)| field.kind == FieldKind::Value);
            if let Some((_, Ok(value))) = values.nth(self.field) {
                scalar::for_each(value, &mut |value| {
                    whole =
                        whole.take().or_else(|| (value.key() == key).then(|| value.text().into()))
                });
            }
            Ok(())
        })?;
        whole
            .ok_or_else(|| Error::Detached("a row no longer has the value that was indexed".into()))
    }
}
