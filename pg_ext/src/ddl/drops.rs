//! Follows what is dropped. An index goes with its table, with a column that it reads, and under
//! `CASCADE` with whatever its expressions use. It outlives its view, which migrations drop and
//! create again in order to change the tables behind it.

use inlay_core::Result;

use super::affected::{indexes_on, reads_column};
use super::notes::Notes;
use super::renewal::detach;
use crate::changes;
use crate::pg::catalog::{self, Table, Trigger};
use crate::pg::sql::identifier;
use crate::pg::{self, Code, Lock, Oid, transaction};
use crate::schema::layout::Layout;
use crate::schema::wrappers::{self, Wrapper};
use crate::schema::{install, registry};

#[derive(PartialEq)]
enum Dropped {
    /// The keys of this partition are queued, so dropping it is no loss.
    Requeued(Oid),
    Trigger {
        table: Oid,
        name: String,
        is_partition: bool,
    },
    Column(String),
    Wrapper,
    /// The command may drop something that the index's expressions use.
    MaybeUsed,
}

thread_local! {
    /// Each with its index's storage.
    static DROPPED: Notes<(String, Dropped)> = const { Notes::new() };
}

pub fn forget_since(savepoint: u32) {
    DROPPED.with(|notes| notes.forget_since(savepoint));
}

fn remember(layout: &Layout, dropped: Dropped) {
    DROPPED.with(|notes| notes.add((layout.storage.name.clone(), dropped)));
}

/// Queues the keys of a partition that is dropped without its index's table.
pub fn drop_partition(table: &Table, all_dropped: &[Table]) -> Result<()> {
    for layout in indexes_on(std::slice::from_ref(table)) {
        let watched = layout.watched.iter().find(|watched| watched.numbers_in(table.id).is_some());
        let Some(source) =
            watched.map(|watched| &watched.members[0].0).or(layout.members().first())
        else {
            continue;
        };
        let takes_source =
            |dropped: &Table| dropped.with_descendants().iter().any(|t| t.id == source.id);
        if all_dropped.iter().any(takes_source) {
            continue;
        }
        pg::lock(source.id, Lock::AccessExclusive);
        let tables = table.with_descendants();
        tables.iter().for_each(|table| pg::lock(table.id, Lock::AccessExclusive));
        changes::requeue(&layout, source.id, &tables)?;
        tables.iter().for_each(|table| remember(&layout, Dropped::Requeued(table.id)));
    }
    Ok(())
}

/// For a command that drops functions, types or the like.
pub fn before_definitions_go() -> Result<()> {
    for layout in registry::all() {
        // Parsing an index's expressions waits for its table, which an unrelated drop should not.
        let may_use = !layout.is_view() && layout.record.may_use_definitions();
        if may_use && layout.problem.is_none() && failure_to_compute(&layout)?.is_none() {
            remember(&layout, Dropped::MaybeUsed);
        }
    }
    Ok(())
}

/// Why an index's expressions no longer parse, if they do not.
fn failure_to_compute(layout: &Layout) -> Result<Option<String>> {
    match transaction::peek(|| install::derive_again(layout).map(drop)) {
        Err(error) if transaction::is_transient(&error) => Err(error),
        outcome => Ok(outcome.err().map(|error| error.to_string())),
    }
}

pub fn before_function_drop(function: Oid) {
    if let Some(wrapper) = Wrapper::get(function) {
        DROPPED.with(|notes| notes.add((wrapper.storage.clone(), Dropped::Wrapper)));
    }
}

pub fn before_column_drop(table: Oid, number: i16) -> Option<()> {
    let table = Table::get(table)?;
    let column = table.columns().into_iter().find(|column| column.number == number)?;
    for layout in indexes_on(std::slice::from_ref(&table)) {
        if reads_column(&layout, table.id, &column.name) {
            remember(&layout, Dropped::Column(identifier(&column.name)));
        }
    }
    Some(())
}

pub fn before_trigger_drop(trigger: &Trigger) -> Option<()> {
    let (layout, table) = (registry::layout(&trigger.argument)?, trigger.table);
    let requeued = (layout.storage.name.clone(), Dropped::Requeued(table));
    if DROPPED.with(|notes| notes.has(&requeued)) {
        return None;
    }
    let name = layout.triggered().find(|member| member.id == table)?.sql_name();
    let mut roots =
        layout.watched.iter().map(|watched| &watched.members[0].0).chain(layout.members().first());
    let is_partition = !roots.any(|root| root.id == table);
    remember(&layout, Dropped::Trigger { table, name, is_partition });
    Some(())
}

/// `cascades` says whether the command also drops what depends on its objects.
pub fn at_end(cascades: bool) -> Result<()> {
    let mut all = DROPPED.with(Notes::take);
    // An index that goes with its table must not first be rebuilt for the table's partitions.
    all.sort_by_key(|(_, dropped)| matches!(dropped, Dropped::Trigger { is_partition: true, .. }));
    all.iter().try_for_each(|(storage, dropped)| act_on(storage, dropped, cascades))
}

fn act_on(storage: &str, dropped: &Dropped, cascades: bool) -> Result<()> {
    if *dropped == Dropped::Wrapper && wrappers::of(storage).is_empty() {
        install::remove(storage);
    }
    let Some(layout) = registry::layout(storage) else { return Ok(()) };
    match dropped {
        Dropped::Trigger { table, name, .. } if Table::get(*table).is_some() => {
            let reason = format!("a trigger on {name} was dropped");
            if layout.problem.is_some() { detach(&layout, &reason) } else { Ok(()) }
        }
        Dropped::Trigger { name, is_partition: true, .. } => {
            detach(&layout, &format!("partition {name} was dropped"))
        }
        Dropped::Trigger { name, .. } if layout.is_view() && layout.source.is_some() => {
            detach(&layout, &format!("table {name} was dropped"))
        }
        Dropped::Trigger { name, .. } => {
            if layout.is_view() {
                let index = wrappers::index_name(storage);
                pgrx::notice!("dropping table {name} also drops index {index}");
            }
            remove(storage, cascades);
            Ok(())
        }
        Dropped::Column(name) if layout.is_view() => {
            detach(&layout, &format!("column {name} was dropped"))
        }
        Dropped::Column(name) => {
            pgrx::notice!(
                "dropping column {name} also drops index {}",
                wrappers::index_name(storage)
            );
            remove(storage, cascades);
            Ok(())
        }
        Dropped::MaybeUsed => match failure_to_compute(&layout)? {
            Some(_) if cascades => {
                pgrx::notice!("drop cascades to index {}", wrappers::index_name(storage));
                remove(storage, cascades);
                Ok(())
            }
            Some(_) => {
                let name = wrappers::index_name(storage);
                let message = format!(
                    "cannot drop what an expression of index {name} uses; give the index another \
                     definition with inlay_ensure first, or add CASCADE to drop it too"
                );
                Err(pg::error(Code::ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST, message))
            }
            None => Ok(()),
        },
        Dropped::Requeued(_) | Dropped::Wrapper => Ok(()),
    }
}

/// Unless the command `cascades`, this fails if a view or the like depends on the index.
fn remove(storage: &str, cascades: bool) {
    if cascades {
        for wrapper in wrappers::of(storage) {
            catalog::drop_with_dependents(catalog::FUNCTIONS, wrapper.function.id);
        }
    }
    install::remove(storage);
    transaction::next_command();
}
