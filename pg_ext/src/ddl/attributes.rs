//! Follows changes to the attributes of a composite type, or to the columns of a table or view whose
//! row type is in use. They change every value of the type at once, with no write to any row.

use inlay_core::Result;
use inlay_core::definition::FieldKind;

use super::affected::{indexes_on, reads_type};
use super::notes::Notes;
use super::renewal::{compare_view, detach};
use crate::pg::Oid;
use crate::pg::catalog::{self, Table};
use crate::schema::layout::Layout;
use crate::schema::record::Origin;
use crate::schema::registry;

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Added,
    Dropped,
    Renamed,
    Retyped,
}

thread_local! {
    /// The changes of the running command, each with its type's relation.
    static CHANGES: Notes<(Oid, Change)> = const { Notes::new() };
}

pub fn remember(relation: Oid, change: Change) {
    CHANGES.with(|notes| notes.add((relation, change)));
}

pub fn forget_since(savepoint: u32) {
    CHANGES.with(|notes| notes.forget_since(savepoint));
}

/// Acts on what was remembered, once the catalogue is consistent again.
pub fn at_end() -> Result<()> {
    for (relation, change) in CHANGES.with(Notes::take) {
        let Some(relation) = Table::get(relation) else { continue };
        if change == Change::Added {
            follow_whole_rows(&relation)?;
        }
        // This spares ordinary migrations from loading every index.
        if catalog::is_type_used(relation.row_type()) {
            follow_type(&relation, change)?;
        }
    }
    Ok(())
}

fn follow_type(relation: &Table, change: Change) -> Result<()> {
    let type_id = relation.row_type();
    for layout in registry::all().iter().filter(|layout| layout.state.detached.is_none()) {
        if can_show(layout, type_id, change) && reads_type(layout, type_id)? {
            detach(
                layout,
                &format!("the attributes of type {} have changed", relation.sql_name()),
            )?;
        } else if change == Change::Renamed && layout.problem.is_none() {
            compare_view(layout)?;
        }
    }
    Ok(())
}

/// Whether the change can alter what the index holds, supposing that it reads the type. A value
/// prints without its attributes' names, and a new attribute adds only a comma, which is no word.
fn can_show(layout: &Layout, type_id: Oid, change: Change) -> bool {
    let computes = layout.record.computes();
    match change {
        Change::Dropped | Change::Retyped => true,
        Change::Renamed => computes,
        Change::Added => computes || keeps_whole_value(layout, type_id),
    }
}

fn keeps_whole_value(layout: &Layout, type_id: Oid) -> bool {
    let (Ok(definition), Some(source)) = (layout.record.definition(), &layout.source) else {
        return true;
    };
    definition.fields.iter().zip(&layout.record.fields).any(|(field, origin)| {
        let Origin::Column(at) = origin else { return false };
        !matches!(field.kind, FieldKind::Text { .. })
            && source.codecs[*at].as_ref().is_some_and(|codec| codec.holds(type_id))
    })
}

/// A view that uses a table's whole row also reads each column that the table gains.
fn follow_whole_rows(table: &Table) -> Result<()> {
    for layout in indexes_on(std::slice::from_ref(table)) {
        if let Some(behind) = layout.source.as_ref().and_then(|source| source.behind.as_ref())
            && layout.state.detached.is_none()
            && behind.columns()?.len() > layout.record.reads.len()
        {
            let name = table.sql_name();
            detach(&layout, &format!("table {name}, whose whole rows it reads, has a new column"))?;
        }
    }
    Ok(())
}
