//! What an index relies on in its table, checked whenever the table's definition changes.

use pgrx::pg_sys;

use super::layout::Layout;
use super::{triggers, watching};
use crate::pg::catalog::Table;
use crate::pg::sql::identifier;
use crate::storage::Part;

/// Says what is wrong, if the index cannot follow its table.
pub fn check(layout: &Layout) -> Result<(), String> {
    let Some(source) = &layout.source else {
        return Err(format!(
            "{} {} is missing or has another owner",
            layout.source_kind(),
            layout.source_name()
        ));
    };
    let (record, table) = (&layout.record, source.table.sql_name());
    let is_unlogged = match &source.behind {
        Some(behind) => watching::check(layout, behind).map(|()| false)?,
        None => check_kind(&source.members)?,
    };
    if !layout.is_view() {
        triggers::check(&source.members, &layout.storage.name)?;
    }
    if source.members.iter().flat_map(Table::children).any(|(_, is_leaving)| is_leaving) {
        return Err(format!(
            "a partition of {table} is being detached, and that must finish first"
        ));
    }
    for (at, used) in record.columns.iter().enumerate() {
        let name = identifier(&used.name);
        let Some((column, codec)) = source.columns[at].as_ref().zip(source.codecs[at].as_ref())
        else {
            return Err(format!("table {table} has no column {name}"));
        };
        if codec.fingerprint() != used.type_fingerprint
            || (at < record.key_length && !codec.is_key())
        {
            return Err(format!("column {name} has changed its type"));
        }
        if column.own_collation() != used.collation {
            return Err(format!("column {name} has changed its collation"));
        }
        if at < record.key_length && !column.is_required && !layout.is_view() {
            return Err(format!("key column {name} must be NOT NULL"));
        }
    }
    if source.leaves.iter().any(|leaf| leaf.key_index.is_none()) {
        return Err(format!("table {table} needs a unique index on the key"));
    }
    // After a crash an unlogged table is empty, and so must its index be.
    let differs = |part| layout.storage.table(part).is_some_and(|t| t.is_unlogged() != is_unlogged);
    if !source.leaves.is_empty() && Part::CONTENTS.into_iter().any(differs) {
        return Err(format!("table {table} has changed between logged and unlogged"));
    }
    Ok(())
}

/// Refuses tables that triggers cannot follow. `members` are a table and its partitions.
/// Tells whether they are unlogged.
pub fn check_kind(members: &[Table]) -> Result<bool, String> {
    let leaves: Vec<&Table> = members.iter().filter(|table| !table.is_partitioned()).collect();
    let is_unlogged = leaves.first().is_some_and(|leaf| leaf.is_unlogged());
    for table in members {
        let problem = match table.kind {
            _ if table.persistence == pg_sys::RELPERSISTENCE_TEMP => "is temporary",
            pg_sys::RELKIND_PARTITIONED_TABLE => continue,
            pg_sys::RELKIND_VIEW => "is a view",
            pg_sys::RELKIND_MATVIEW => "is a materialized view",
            pg_sys::RELKIND_FOREIGN_TABLE => "is a foreign table",
            kind if kind != pg_sys::RELKIND_RELATION => "is not a table",
            _ if !table.is_heap => "does not use the heap access method",
            _ if !table.children().is_empty() => "has tables that inherit from it",
            _ if table.is_unlogged() != is_unlogged => "is not logged as the other partitions are",
            _ => continue,
        };
        return Err(format!("{} {problem}", table.sql_name()));
    }
    Ok(is_unlogged)
}
