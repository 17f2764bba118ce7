//! Finds the indexes that a change to a table, a column or a type can affect.

use std::rc::Rc;

use inlay_core::Result;

use crate::pg::catalog::Table;
use crate::pg::{Codec, Oid, transaction};
use crate::schema::layout::Layout;
use crate::schema::record::Origin;
use crate::schema::{install, registry, triggers, wrappers};

/// The indexes that cover any of these tables.
pub fn indexes_on(tables: &[Table]) -> Vec<Rc<Layout>> {
    let mut layouts: Vec<Rc<Layout>> = Vec::new();
    for trigger in tables.iter().flat_map(triggers::all_on) {
        if layouts.iter().all(|layout| layout.storage.name != trigger.argument) {
            layouts.extend(
                registry::layout(&trigger.argument).filter(|layout| layout.covers(trigger.table)),
            );
        }
    }
    for view in tables.iter().filter(|table| table.is_view()) {
        layouts.extend(on_views().filter(|layout| layout.covers(view.id)));
    }
    layouts
}

pub fn on_views() -> impl Iterator<Item = Rc<Layout>> {
    registry::all().into_iter().filter(|layout| layout.is_view())
}

/// Whether the index reads this column of its table, or of a table behind its view.
pub fn reads_column(layout: &Layout, table: Oid, name: &str) -> bool {
    let record = &layout.record;
    if !layout.is_view() {
        return record.columns.iter().any(|column| column.name == name);
    }
    layout.watched.iter().filter(|watched| watched.numbers_in(table).is_some()).any(|watched| {
        let watch = &record.watch[watched.number];
        watch.columns.iter().any(|column| column == name)
            || record.reads.iter().any(|(table, column)| *table == watch.table && column == name)
    })
}

/// Whether values of this type are in a column that the index reads, or in a field that it computes.
pub fn reads_type(layout: &Layout, type_id: Oid) -> Result<bool> {
    if reads_column_of_type(layout, type_id) {
        return Ok(true);
    }
    if layout.record.fields.iter().all(|origin| matches!(origin, Origin::Column(_))) {
        return Ok(false);
    }
    match install::derive_again(layout) {
        Ok((_, (_, types))) => Ok(types.iter().any(|&field| Codec::new(field).holds(type_id))),
        Err(error) if transaction::is_transient(&error) => Err(error),
        // The change may be what broke an expression, whose type the index's function still has.
        Err(_) => Ok(wrappers::of(&layout.storage.name)
            .iter()
            .flat_map(|wrapper| &wrapper.columns)
            .any(|(_, column)| Codec::new(*column).holds(type_id))),
    }
}

/// Whether a column that the index reads, or that its view does, holds values of this type.
fn reads_column_of_type(layout: &Layout, type_id: Oid) -> bool {
    let mut codecs = layout.source.iter().flat_map(|source| &source.codecs).flatten();
    let mut tables = layout.watched.iter().map(|watched| &watched.members[0].0);
    codecs.any(|codec| codec.holds(type_id))
        || tables.any(|table| {
            table.columns().iter().any(|column| {
                reads_column(layout, table.id, &column.name)
                    && Codec::new(column.type_id).holds(type_id)
            })
        })
}
