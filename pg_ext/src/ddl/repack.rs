//! Keeps indexes exact under pg_repack, which copies a table while a trigger follows its writes.
//!
//! It then swaps the two tables' files, and in that transaction drops its trigger, which is how the
//! swap is seen here. A snapshot from before the swap sees only some of the copy's rows.
//!
//! For an indexed table that is safe. A statement that names the table waits for the swap before it
//! takes its snapshot, and an older transaction is told that its snapshot is too old.
//!
//! For storage it is not. Writes to it fire no triggers, so the copy lacks them, and no statement
//! names it, so even a complete copy would be read under snapshots that cannot see all of it.
//! pg_repack cannot be made to skip a table that has a primary key, and an error would end its run
//! on the whole database. So the swap is undone before it commits.

use inlay_core::Result;

use super::{Seen, indexes_on, remember};
use crate::pg::catalog::{Function, Table, Trigger};
use crate::pg::{self, Code, Oid, roles, sql, transaction};
use crate::schema::storage_schema::is_true;
use crate::storage::Part;

pub fn before_trigger_drop(trigger: &Trigger) {
    let is_repacks = |function: Function| function.name == "repack_trigger";
    if !Function::get(trigger.function).is_some_and(is_repacks) {
        return;
    }
    let Some(table) = Table::get(trigger.table) else { return };
    if Part::of(&table).is_some() {
        remember(Seen::StorageRepacked(table.id));
    }
    for layout in indexes_on(&[table]) {
        remember(Seen::Rewritten(layout.storage.name.clone(), None));
    }
}

/// Gives one of storage's tables its own files back. pg_repack also drops its trigger when it gives
/// up, and then there is nothing to undo.
pub fn undo_swap(table: Oid) -> Result<()> {
    let id = table.to_u32();
    // A new table's file is numbered as the table is, for as long as it keeps that file.
    let is_swapped = format!(
        "EXISTS (SELECT FROM pg_class WHERE relnamespace = to_regnamespace('repack')
             AND relname = 'table_{id}' AND relfilenode <> oid)"
    );
    if Table::get(table).is_none() || !is_true(&is_swapped)? {
        return Ok(());
    }
    // The second swap would remark that the trigger is gone. `run_as` puts the setting back.
    let swap = format!(
        "SET LOCAL client_min_messages = warning; SELECT repack.repack_swap('{id}'::pg_catalog.oid)"
    );
    roles::run_as(roles::current(), || sql::run(&swap));
    transaction::next_command();
    if is_true(&is_swapped)? {
        let message = "pg_repack must not replace the tables of an Inlay index; \
                       give it --schema for each schema but inlay_storage";
        return Err(pg::error(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message));
    }
    Ok(())
}
