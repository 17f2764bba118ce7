//! Reads the indexed table's rows.

mod fields;
mod finder;

use std::rc::Rc;

use inlay_core::host::{Bounds, ColumnsVisitor, KeyRange, RowVisitor};
use inlay_core::{Key, Result};

pub use self::fields::{Fields, catch};
pub use self::finder::Finder;
use crate::pg::{self, Arena, Codec, Reading, Snapshot, roles, sql};
use crate::ranges::{Ranges, parameters};
use crate::schema::layout::{Layout, Source, selected};
use crate::schema::record::{Origin, open_source};

pub fn scan(layout: &Layout, snapshot: &Rc<Snapshot>, visit: RowVisitor<'_>) -> Result<()> {
    let source = layout.attached_source()?;
    as_owner(layout, source, || {
        let (mut fields, mut arena) = (Fields::with_floats(layout)?, Arena::new());
        source.leaves.iter().try_for_each(|leaf| {
            pg::scan_table(&open_source(leaf.id)?, Rc::clone(snapshot), |row| {
                arena.run(|| fields.visit(layout, leaf, row, visit))
            })
        })
    })
}

pub fn scan_range(
    layout: &Layout,
    snapshot: &Snapshot,
    range: &KeyRange,
    visit: RowVisitor<'_>,
) -> Result<()> {
    let (ranges, columns) = (Ranges::new(layout)?, layout.record.columns.len());
    let leaf = &layout.attached_source()?.selected;
    roles::run_seeing_all_as(layout.storage.owner, || {
        let mut fields = Fields::with_floats(layout)?;
        ranges.select(columns, &[], range, snapshot, |row| fields.visit(layout, leaf, row, visit))
    })
}

/// Asks as the current user, so that the server checks their privileges.
pub fn select(
    layout: &Layout,
    snapshot: &Snapshot,
    bounds: Bounds<'_>,
    names: &[&str],
    visit: ColumnsVisitor<'_>,
) -> Result<()> {
    let (columns, key_length) =
        (layout.attached_source()?.table.columns(), layout.record.key_length);
    let find = |name: &&str| columns.iter().find(|column| column.name == *name);
    let codecs: Vec<_> = names.iter().filter_map(find).map(|c| Codec::new(c.type_id)).collect();
    let (ranges, numbers) = (Ranges::new(layout)?, selected(key_length + names.len()));
    roles::run_pinned_as(roles::current(), || {
        ranges.select(key_length, names, bounds, snapshot, |row| {
            let Some(key) = layout.key(&numbers, row) else { return Ok(()) };
            let values = codecs.iter().zip(&numbers[key_length..]);
            visit(key, values.map(|(codec, &number)| codec.value(row.get(number))).collect())
        })
    })
}

pub fn fetch(
    layout: &Layout,
    snapshot: Rc<Snapshot>,
    keys: &[Key],
    visit: RowVisitor<'_>,
) -> Result<()> {
    let source = layout.attached_source()?;
    as_owner(layout, source, || {
        let (mut fields, mut arena) = (Fields::with_floats(layout)?, Arena::new());
        let mut finder = Finder::new(source, snapshot, Reading::Untracked);
        keys.iter().try_for_each(|key| {
            arena.run(|| match finder.find(source, &key.parts()?)? {
                Some((leaf, row)) => fields.visit(layout, leaf, row, visit),
                None => Ok(()),
            })
        })
    })
}

/// Asks the table as the current user, so that its policies apply.
pub fn visible_keys(
    layout: &Layout,
    snapshot: &Snapshot,
    visit: &mut dyn FnMut(Key) -> Result<()>,
) -> Result<()> {
    let key = &layout.record.columns[..layout.record.key_length];
    let columns: Vec<String> = key.iter().map(|column| sql::identifier(&column.name)).collect();
    let query = format!(
        "SELECT {} FROM {}",
        columns.join(", "),
        layout.attached_source()?.table.sql_name()
    );
    let numbers = selected(key.len());
    sql::each_row(&query, snapshot, |row| layout.key(&numbers, row).map_or(Ok(()), &mut *visit))
}

/// The same, for one row.
pub fn is_visible(layout: &Layout, snapshot: &Snapshot, key: &Key) -> Result<bool> {
    let Some(parameters) = &parameters(layout, key)? else { return Ok(false) };
    let query = sql::Query { text: &Ranges::new(layout)?.by_key(), parameters, is_repeated: true };
    let found = query.first_row(snapshot);
    Ok(found.and_then(|row| layout.key(&selected(layout.record.key_length), row)).as_ref()
        == Some(key))
}

/// Reading plain columns runs no one's code and depends on no setting, so it skips the switch.
pub fn as_owner<T>(layout: &Layout, source: &Source, work: impl FnOnce() -> T) -> T {
    let is_plain =
        |origin: &Origin| matches!(origin, &Origin::Column(at) if !source.codec(at).prints());
    if layout.record.condition.is_none() && layout.record.fields.iter().all(is_plain) {
        work()
    } else {
        roles::run_pinned_as(layout.storage.owner, work)
    }
}
