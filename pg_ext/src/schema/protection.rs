//! Keeps an index's storage as closed as its table, and out of logical replication.
//!
//! Storage holds every row's words, and `pg_read_all_data` overrides its grants. So its tables have
//! row-level security enabled, and forced, whenever a table that holds the index's rows has. They
//! must not have it otherwise, because `pg_dump` refuses a table whose policies apply to its role.
//! A partitioned table's own setting does not count: whoever may read storage may also read the
//! partitions directly, as `pg_dump` does.
//!
//! Inserts and truncation are kept out of logical decoding as they are made. No such flag exists
//! for a delete, but `pgoutput` sends none from a table whose replica identity is `NOTHING`.

use inlay_core::Result;
use pgrx::pg_sys::{self, Datum, REGCLASSOID};

use super::layout::Layout;
use super::own_ddl::unobserved;
use super::{INTERNAL_SCHEMA, internal_function, registry, signature, storage_schema, triggers};
use crate::pg::call::Call;
use crate::pg::catalog::{RowSecurity, Table};
use crate::pg::{self, Code, Lock, Oid, Scalar, roles, sql, transaction};
use crate::storage::{DISCARD_FUNCTION, Part, SCHEMA, Storage};

const POLICY: &str = "inlay_sees_all_rows";
const POLICY_FUNCTION: &str = "sees_all_rows";

/// False until `ALTER EXTENSION inlay UPDATE` has run in a database that has version 0.1.0.
fn is_available() -> bool {
    internal_function(POLICY_FUNCTION, &[REGCLASSOID]).is_some()
}

/// Protects the schema, and every index that was made before there was protection. The upgrade
/// script calls this.
pub fn protect_existing(_call: Call) -> Result<Datum> {
    storage_schema::close()?;
    for layout in registry::all() {
        // Everyone locks the source before the storage.
        let locked = registry::locked_layout(&layout.storage.name, Lock::AccessExclusive);
        let Some(layout) = locked else { continue };
        layout.storage.tables().try_for_each(protect)?;
        mirror(&layout);
    }
    Ok(Datum::null())
}

/// Gives one of storage's tables its replica identity, its policy, its guard against a restore and
/// this release's tuning, unless it has them.
pub fn protect(table: &Table) -> Result<()> {
    if table.replica_identity == pg_sys::REPLICA_IDENTITY_NOTHING || !is_available() {
        return Ok(());
    }
    let (name, id) = (table.sql_name(), table.id.to_u32());
    let (_, part) = Part::split(&table.name);
    let tuning = if part.has_columns(table) { part.tuning() } else { String::new() };
    run_as_owner(table, &format!("ALTER TABLE {name} REPLICA IDENTITY NOTHING {tuning}"));
    // A dump of data alone brings another index's rows, and a test cleaner deletes from every table.
    // This index follows its own table through both.
    run_as_owner(
        table,
        &format!(
            "CREATE OR REPLACE TRIGGER keep_own BEFORE INSERT OR DELETE ON {name}
                 FOR EACH ROW EXECUTE FUNCTION {INTERNAL_SCHEMA}.{DISCARD_FUNCTION}();
             ALTER TABLE {name} ENABLE ALWAYS TRIGGER keep_own"
        ),
    );
    let has_policy =
        format!("EXISTS (SELECT FROM pg_policy WHERE polrelid = '{id}' AND polname = '{POLICY}')");
    if !storage_schema::is_true(&has_policy)? {
        let test = format!("(SELECT {INTERNAL_SCHEMA}.{POLICY_FUNCTION}('{id}'::regclass))");
        run_as_owner(table, &format!("CREATE POLICY {POLICY} ON {name} FOR SELECT USING ({test})"));
    }
    Ok(())
}

/// Protects a table whose rows have been restored from a dump that 0.1.0 made. A later dump
/// brings the protection with it. Takes no other lock, since a restore may run several jobs.
pub fn protect_restored(table: &Table, storage: &str) -> Result<()> {
    if table.replica_identity == pg_sys::REPLICA_IDENTITY_NOTHING {
        return Ok(());
    }
    protect(table)?;
    let sources = triggers::everywhere(storage)
        .into_iter()
        .filter_map(|trigger| Table::get(trigger.table))
        .filter(|source| roles::includes(table.owner, source.owner));
    set_row_security(table, strictest(sources).max(table.row_security));
    Ok(())
}

/// Makes the row-level security of an index's storage match that of its tables, as they are now.
pub fn mirror(layout: &Layout) {
    if layout.source.is_some() {
        set_all(&layout.storage, strictest(sources(layout)));
    }
}

/// Makes the storage of every index on `table` at least as closed as that is.
///
/// A restore may run several jobs. They cannot deadlock, because a command on one of storage's own
/// tables locks no other, and this locks them in one order, after it has loaded every layout.
pub fn follow(table: &Table) {
    let wanted = strictest([table.clone()]);
    if wanted == RowSecurity::Off || Part::of(table).is_some() {
        return;
    }
    // In a restore there are triggers but no layout yet; an index may also have lost its triggers.
    let mut names: Vec<String> =
        triggers::all_on(table).into_iter().map(|trigger| trigger.argument).collect();
    for layout in registry::all().iter().filter(|layout| layout.covers(table.id)) {
        names.push(layout.storage.name.clone());
    }
    names.sort();
    names.dedup();
    let is_owners = |storage: &Storage| roles::includes(storage.owner, table.owner);
    for storage in names.iter().filter_map(|name| Storage::find(name)).filter(is_owners) {
        for part in storage.tables().filter(|part| part.row_security < wanted) {
            pg::lock(part.id, Lock::AccessExclusive);
            // A restore adds the key after the rows, which forced policies would keep out.
            // `protect_restored` then does the rest.
            if let Some(part) = Table::get(part.id)
                && !part.unique_indexes().is_empty()
            {
                set_row_security(&part, wanted.max(part.row_security));
            }
        }
    }
}

/// The tables and views that an index reads, as they are now.
fn sources(layout: &Layout) -> impl Iterator<Item = Table> {
    let watched = layout.watched.iter().flat_map(|watched| &watched.members);
    let members = layout.members().iter().chain(watched.map(|(member, _)| member));
    members.filter_map(|member| Table::get(member.id))
}

fn holds_rows(table: &Table) -> bool {
    table.kind == pg_sys::RELKIND_RELATION
}

fn strictest(tables: impl IntoIterator<Item = Table>) -> RowSecurity {
    let settings = tables.into_iter().filter(holds_rows).map(|table| table.row_security);
    settings.max().unwrap_or(RowSecurity::Off)
}

fn set_all(storage: &Storage, wanted: RowSecurity) {
    for table in storage.tables().filter_map(|table| Table::get(table.id)) {
        set_row_security(&table, wanted);
    }
}

fn set_row_security(table: &Table, wanted: RowSecurity) {
    if table.row_security == wanted || !is_available() {
        return;
    }
    let (enable, force) = match wanted {
        RowSecurity::Off => ("DISABLE", "NO FORCE"),
        RowSecurity::Enabled => ("ENABLE", "NO FORCE"),
        RowSecurity::Forced => ("ENABLE", "FORCE"),
    };
    let name = table.sql_name();
    run_as_owner(
        table,
        &format!("ALTER TABLE {name} {enable} ROW LEVEL SECURITY, {force} ROW LEVEL SECURITY"),
    );
}

fn run_as_owner(table: &Table, statements: &str) {
    unobserved(|| roles::run_pinned_as(table.owner, || sql::run(statements)));
    transaction::next_command();
}

/// The function of storage's policy. It raises an error where another policy would hide rows,
/// because a dump of some of an index's rows would be of no use.
pub fn sees_all_rows(call: Call) -> Result<Datum> {
    // A regclass is stored as an oid is.
    let table = call.argument(0, pg_sys::OIDOID).and_then(Scalar::as_oid).and_then(Table::get);
    let storage = table.as_ref().and_then(Part::of).map(|(storage, _)| storage);
    let layout = storage.and_then(registry::layout).filter(|layout| layout.source.is_some());
    let mut sees_all = layout.is_some();
    for source in layout.iter().flat_map(|layout| sources(layout)).filter(holds_rows) {
        if roles::is_under_row_security(source.id, roles::current()) {
            sees_all &= policies_admit_all(source.id)?;
        }
    }
    if sees_all {
        return Ok(Datum::from(true));
    }
    let message = format!(
        "permission denied for an index's storage, which holds rows that row-level security may hide \
         from {}; use a role with BYPASSRLS, or give pg_dump --exclude-table-data='{SCHEMA}.*' and \
         call inlay_repair after the restore",
        roles::name(roles::current())
    );
    Err(pg::error(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, message))
}

/// Whether the current user's policies are the constant `true`. To see every row of today would
/// not be enough, as storage keeps the words of deleted rows for a while.
fn policies_admit_all(table: Oid) -> Result<bool> {
    let verdict = signature::texts(&format!(
        "SELECT (bool_or(polpermissive AND admits_all) AND bool_and(polpermissive OR admits_all))::text
         FROM pg_policy, LATERAL (SELECT pg_get_expr(polqual, polrelid) = 'true') AS policy (admits_all)
         WHERE polrelid = '{}' AND polcmd IN ('r', '*') AND polqual IS NOT NULL AND EXISTS (
             SELECT FROM unnest(polroles) AS role WHERE role = 0 OR pg_has_role(role, 'USAGE'))",
        table.to_u32()
    ))?;
    Ok(verdict == ["true"])
}
