//! Keeps Inlay's triggers firing through `DISABLE TRIGGER`, which stops no native index either.
//!
//! Fixtures and restores disable all of a table's triggers, and then enable them for ordinary sessions
//! alone. At the end of each such command, Inlay's are put back as they were at its start.

use inlay_core::Result;
use pgrx::pg_sys;

use super::notes::Notes;
use super::renewal::detach;
use crate::pg::catalog::{Table, Trigger};
use crate::pg::sql::{self, identifier};
use crate::pg::{Oid, transaction};
use crate::schema::{registry, triggers};
use crate::storage;

thread_local! {
    /// Each trigger, and how it was enabled.
    static BEFORE: Notes<(Oid, u8)> = const { Notes::new() };
}

pub fn forget_since(savepoint: u32) {
    BEFORE.with(|notes| notes.forget_since(savepoint));
}

pub fn at_start(table: &Table) {
    for trigger in table.with_descendants().iter().flat_map(Table::triggers) {
        if triggers::is_ours(&trigger) || storage::is_own_trigger(&trigger) {
            BEFORE.with(|notes| notes.add((trigger.id, trigger.enabled)));
        }
    }
}

pub fn at_end(table: &Table) -> Result<()> {
    for (id, enabled) in BEFORE.with(Notes::take) {
        put_back(id, enabled);
    }
    // One that another transaction made while this waited for the table has not been put back.
    let tables = table.with_descendants();
    for trigger in tables.iter().flat_map(triggers::all_on).filter(|trigger| !trigger.always_fires)
    {
        if let Some(layout) = registry::layout(&trigger.argument)
            && (layout.covers(trigger.table) || layout.storage.owner == table.owner)
            && layout.problem.is_some()
            && layout.state.detached.is_none()
        {
            detach(&layout, &format!("trigger {} was disabled", identifier(&trigger.name)))?;
        }
    }
    Ok(())
}

fn put_back(id: Oid, enabled: u8) -> Option<()> {
    let trigger = Trigger::get(id).filter(|trigger| trigger.enabled != enabled)?;
    let mode = match enabled {
        pg_sys::TRIGGER_FIRES_ALWAYS => "ALWAYS",
        pg_sys::TRIGGER_FIRES_ON_REPLICA => "REPLICA",
        _ => return None,
    };
    let (table, name) = (Table::get(trigger.table)?.sql_name(), identifier(&trigger.name));
    sql::run(&format!("ALTER TABLE {table} ENABLE {mode} TRIGGER {name}"));
    transaction::next_command();
    Some(())
}
