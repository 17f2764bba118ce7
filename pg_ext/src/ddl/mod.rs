//! Does to an index what a command would do to a native one, in the same transaction.
//!
//! | Module | The index |
//! | --- | --- |
//! | [`renames`], [`firing`] | follows |
//! | [`renewal`], [`attributes`] | is rebuilt, since rows have changed with no trigger firing |
//! | [`drops`] | is dropped |

mod affected;
mod attributes;
mod drops;
mod firing;
mod notes;
mod renames;
mod renewal;
mod repack;
mod restore;

use std::rc::Rc;

use inlay_core::Result;
use pgrx::pg_sys::Datum;

use self::affected::{indexes_on, reads_column, reads_type};
use self::attributes::Change;
use self::notes::Notes;
use self::renewal::detach;
use crate::changes;
use crate::pg::call::Call;
use crate::pg::catalog::{self, Table, Trigger};
use crate::pg::command::{Command, Moment, Step};
use crate::pg::sql::identifier;
use crate::pg::{self, Lock, Oid, roles};
use crate::schema::layout::Layout;
use crate::schema::own_ddl::{is_own_ddl, unobserved};
use crate::schema::{install, protection, registry, triggers};
use crate::storage::state::{self, Event};
use crate::storage::{Part, SCHEMA};

#[derive(PartialEq)]
enum Seen {
    /// The table of the index with this storage has been written anew, and why its rows may differ.
    Rewritten(String, Option<String>),
    /// pg_repack is done with this table of an index's storage.
    StorageRepacked(Oid),
    Created(Oid),
}

thread_local! {
    static SEEN: Notes<Seen> = const { Notes::new() };
}

pub fn forget_since(savepoint: u32) {
    SEEN.with(|notes| notes.forget_since(savepoint));
    attributes::forget_since(savepoint);
    drops::forget_since(savepoint);
    firing::forget_since(savepoint);
    renames::forget_since(savepoint);
    renewal::forget_since(savepoint);
    restore::forget_since(savepoint);
}

fn remember(seen: Seen) {
    SEEN.with(|notes| notes.add(seen));
}

/// The function of every event trigger.
pub fn follow(call: Call) -> Result<Datum> {
    if !is_own_ddl() {
        let (moment, command) = call.command()?;
        unobserved(restore::end_loan)?;
        unobserved(|| match (moment, command) {
            (Moment::Start, Some(command)) => {
                at_start(&command)?;
                restore::at_start(&command)
            }
            (Moment::Start, None) => Ok(()),
            (Moment::Rewrite(table), command) => {
                at_rewrite(table, command.as_ref());
                Ok(())
            }
            (Moment::End { cascades }, command) => {
                drops::at_end(cascades)?;
                SEEN.with(Notes::take).iter().try_for_each(act_on)?;
                command.as_ref().map_or(Ok(()), at_end)?;
                attributes::at_end()?;
                renewal::at_end()
            }
        })?;
    }
    Ok(Datum::null())
}

/// The server has yet to check privileges, so no lock is kept but for the table's owner.
fn at_start(command: &Command) -> Result<()> {
    match command {
        Command::AlterTable(table, steps) if roles::acts_as(table.owner) => {
            if steps.iter().any(|step| matches!(step, Step::WeakenTriggers)) {
                firing::at_start(table);
            }
            let new_owner =
                |step: &Step| if let Step::ChangeOwner(owner) = step { Some(*owner) } else { None };
            steps
                .iter()
                .rev()
                .find_map(new_owner)
                .map_or(Ok(()), |owner| change_owner(table, owner))
        }
        Command::DropTables(tables) => tables
            .iter()
            .filter(|table| roles::acts_as(table.owner))
            .try_for_each(|table| drops::drop_partition(table, tables)),
        Command::DropDefinitions => drops::before_definitions_go(),
        Command::RenameColumn { table, .. } | Command::MoveTable(table) => {
            renames::at_start(Some(table))
        }
        Command::RenameDefinition | Command::RenameEnumLabel(_) => renames::at_start(None),
        _ => Ok(()),
    }
}

fn change_owner(table: &Table, owner: Oid) -> Result<()> {
    if owner == table.owner {
        return Ok(());
    }
    if Some(table.schema) == catalog::schema(SCHEMA) {
        let storages =
            Part::ALL.into_iter().filter_map(|part| table.name.strip_suffix(part.suffix()));
        let is_live = |layout: &Rc<Layout>| layout.problem.is_none() && layout.depends_on(table.id);
        let mut layouts = storages.filter_map(registry::layout).filter(is_live);
        return layouts
            .try_for_each(|layout| detach(&layout, "its storage was given another owner"));
    }
    pg::lock(table.id, Lock::AccessExclusive);
    for layout in indexes_on(std::slice::from_ref(table)) {
        if layout.members().first().is_some_and(|source| source.id == table.id) {
            install::change_owner(&layout.storage, owner);
        }
    }
    Ok(())
}

fn at_rewrite(table: Oid, command: Option<&Command>) {
    let steps = if let Some(Command::AlterTable(_, steps)) = command { &steps[..] } else { &[] };
    for layout in indexes_on(Table::get(table).as_slice()) {
        let reason = steps.iter().find_map(|step| match step {
            Step::ChangeType(name) if reads_column(&layout, table, name) => {
                Some(format!("column {} has changed its type", identifier(name)))
            }
            Step::ChangeLogging => Some("its table has changed between logged and unlogged".into()),
            _ => None,
        });
        remember(Seen::Rewritten(layout.storage.name.clone(), reason));
    }
}

/// Sees every creation, such as that of a column which a table inherits.
pub fn after_create(class: Oid, id: Oid, column: i16) {
    if class != catalog::TABLES || is_own_ddl() {
        return;
    }
    if column > 0 {
        attributes::remember(id, Change::Added);
    } else {
        restore::relation_created();
        remember(Seen::Created(id));
    }
}

/// Sees every drop, those of a cascade too, while the object is still there.
pub fn before_drop(class: Oid, id: Oid, column: i16) {
    if is_own_ddl() {
        return;
    }
    match class {
        catalog::TRIGGERS => {
            let Some(trigger) = Trigger::get(id) else { return };
            if triggers::is_ours(&trigger) {
                drops::before_trigger_drop(&trigger);
            } else {
                repack::before_trigger_drop(&trigger);
            }
        }
        catalog::FUNCTIONS => drops::before_function_drop(id),
        catalog::TABLES if column > 0 => {
            attributes::remember(id, Change::Dropped);
            drops::before_column_drop(id, column);
        }
        _ => {}
    }
}

fn act_on(seen: &Seen) -> Result<()> {
    match seen {
        Seen::Rewritten(storage, reason) => {
            let Some(layout) = registry::layout(storage) else { return Ok(()) };
            state::note(&layout.storage, Event::RowsMoved, None)?;
            reason.iter().try_for_each(|reason| detach(&layout, reason))
        }
        Seen::StorageRepacked(table) => repack::undo_swap(*table),
        Seen::Created(table) => {
            // A new partition has been given the triggers for rows.
            let tables = Vec::from_iter(Table::get(*table).filter(|table| !table.is_view()));
            for layout in indexes_on(&tables) {
                triggers::install_for_truncate(&tables, &layout.storage.name);
            }
            Ok(())
        }
    }
}

fn at_end(command: &Command) -> Result<()> {
    match command {
        Command::AlterTable(table, steps) => {
            steps.iter().try_for_each(|step| after_step(table, step))?;
            renewal::retry(indexes_on(std::slice::from_ref(table)));
        }
        Command::RenameColumn { table, before, .. } => {
            for renamed in table.with_descendants().iter().chain(&table.typed_tables()) {
                attributes::remember(renamed.id, Change::Renamed);
            }
            renames::at_end(Some(before))?;
            renewal::retry(indexes_on(std::slice::from_ref(table)));
        }
        Command::MoveTable(table) => {
            renames::at_end(None)?;
            if table.is_view() {
                // It may have taken the name of an index's view.
                after_view(table)?;
            }
        }
        Command::RenameDefinition => renames::at_end(None)?,
        Command::RenameEnumLabel(type_id) => {
            renames::at_end(None)?;
            for layout in registry::all() {
                if reads_type(&layout, *type_id)? {
                    detach(&layout, "a label of an enum that it holds was renamed")?;
                }
            }
        }
        Command::AddUniqueIndex(table) => renewal::retry(indexes_on(std::slice::from_ref(table))),
        Command::DefineView(view) => after_view(view)?,
        Command::DropViews | Command::DefineFunction => {
            let is_callers = |layout: &Rc<Layout>| roles::acts_as(layout.storage.owner);
            renewal::retry(registry::all().into_iter().filter(is_callers));
        }
        Command::ChangeTypeOwner(..)
        | Command::CreateRelation { .. }
        | Command::DropDefinitions
        | Command::DropTables(_) => {}
    }
    Ok(())
}

fn after_view(view: &Table) -> Result<()> {
    let layouts = indexes_on(std::slice::from_ref(view));
    layouts.iter().try_for_each(|layout| renewal::compare_view(layout))?;
    renewal::retry(layouts);
    Ok(())
}

fn after_step(table: &Table, step: &Step) -> Result<()> {
    match step {
        Step::WeakenTriggers => firing::at_end(table)?,
        Step::ChangeExpression(name) => {
            for layout in indexes_on(&table.with_descendants())
                .iter()
                .filter(|layout| layout.is_view() || reads_column(layout, table.id, name))
            {
                detach(layout, &format!("column {} has a new expression", identifier(name)))?;
            }
        }
        Step::Attach(partition) => {
            let tables = partition.with_descendants();
            for layout in indexes_on(std::slice::from_ref(table)) {
                triggers::install_for_truncate(&tables, &layout.storage.name);
                changes::requeue(&layout, table.id, &tables)?;
            }
            tables.iter().for_each(protection::follow);
        }
        Step::Detach(partition) => {
            let tables = partition.with_descendants();
            for layout in indexes_on(std::slice::from_ref(table)) {
                triggers::remove(
                    tables.iter().flat_map(|table| triggers::on(table, &layout.storage.name)),
                );
                changes::requeue(&layout, table.id, &tables)?;
            }
        }
        // A restore may bring the triggers before the table's row-level security, or after it.
        Step::TightenRowSecurity | Step::StrengthenTrigger => protection::follow(table),
        Step::LoosenRowSecurity => {
            for layout in registry::all().iter().filter(|layout| layout.covers(table.id)) {
                protection::mirror(layout);
            }
        }
        Step::AddPrimaryKey => restore::after_primary_key(table)?,
        Step::ChangeType(name) => {
            let tables = table.with_descendants();
            tables.iter().for_each(|changed| attributes::remember(changed.id, Change::Retyped));
            // A new collation, and some new types, leave the rows as they are.
            for layout in indexes_on(&tables) {
                if layout.state.detached.is_none() && !layout.is_view() && layout.is_retyped() {
                    detach(&layout, &format!("column {} has changed its type", identifier(name)))?;
                }
            }
        }
        Step::ChangeOwner(_) | Step::ChangeLogging => {}
    }
    Ok(())
}
