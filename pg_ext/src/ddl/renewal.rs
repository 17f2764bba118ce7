//! Rebuilds an index whose rows a command has changed with no trigger firing.
//!
//! The index is first marked as detached, which no later command can hide by putting the table's
//! definition back. At the command's end it is rebuilt. If it cannot be, as halfway through a
//! migration, the command still succeeds, and each later one that may have removed the cause tries again.

use std::rc::Rc;

use inlay_core::Result;

use super::notes::Notes;
use crate::access;
use crate::pg::catalog::Table;
use crate::pg::{self, roles, transaction};
use crate::schema::layout::Layout;
use crate::schema::watching::Watched;
use crate::schema::{attachment, registry, triggers, wrappers};
use crate::storage::Part;
use crate::storage::state::{self, Event};

thread_local! {
    /// The storage of each index to rebuild, and whether this command has detached it.
    static DUE: Notes<(String, bool)> = const { Notes::new() };
}

pub fn forget_since(savepoint: u32) {
    DUE.with(|notes| notes.forget_since(savepoint));
}

pub fn detach(layout: &Layout, reason: &str) -> Result<()> {
    DUE.with(|notes| notes.add((layout.storage.name.clone(), true)));
    state::note(&layout.storage, Event::Detached(reason), Some(&layout.source_name()))
}

/// Has those of these indexes that are detached rebuilt, if they now can be.
pub fn retry(layouts: impl IntoIterator<Item = Rc<Layout>>) {
    for layout in layouts.into_iter().filter(|layout| layout.state.detached.is_some()) {
        let storage = &layout.storage.name;
        if !DUE.with(|notes| notes.has(&(storage.clone(), true))) {
            DUE.with(|notes| notes.add((storage.clone(), false)));
        }
    }
}

/// Detaches an index whose view no longer has the SQL, or the types, that its rows were computed by.
pub fn compare_view(layout: &Layout) -> Result<()> {
    let Some(behind) = layout.source.as_ref().and_then(|source| source.behind.as_ref()) else {
        return Ok(());
    };
    // A restore may define a view in two steps, and as another version spells it. Triggers come last.
    let is_triggered =
        |watched: &Watched| !triggers::on(&watched.members[0].0, &layout.storage.name).is_empty();
    let recorded = layout.record.views.as_deref().unwrap_or_default();
    let is_same = || pg::spelling::are_same_queries(recorded, &behind.sql());
    if !layout.watched.iter().any(is_triggered)
        || (!layout.is_retyped() && roles::run_pinned_as(layout.storage.owner, is_same)?)
    {
        return Ok(());
    }
    let redefined = format!("view {} has been redefined", layout.source_name());
    let problem = attachment::check(layout).err();
    detach(layout, &problem.map_or(redefined.clone(), |problem| format!("{redefined}: {problem}")))
}

pub fn at_end() -> Result<()> {
    for (storage, is_news) in DUE.with(Notes::take) {
        let Some(layout) = registry::layout(&storage).filter(|layout| is_ready(layout)) else {
            continue;
        };
        match transaction::attempt(|| rebuild(&layout)) {
            Err(error) if transaction::is_transient(&error) => return Err(error),
            Err(error) if is_news => {
                let name = wrappers::index_name(&storage);
                pgrx::warning!("index {name} cannot be searched until it is rebuilt: {error}");
            }
            _ => {}
        }
    }
    Ok(())
}

/// Whether an index is detached, and has all of its own objects. A restore creates and drops those one
/// by one, and would fail if it found them put back.
fn is_ready(layout: &Layout) -> bool {
    let has_key = |table: &Table| !table.unique_indexes().is_empty();
    layout.state.detached.is_some()
        && layout.source.as_ref().is_some_and(|source| source.is_certain)
        && triggers::check(layout.triggered(), &layout.storage.name).is_ok()
        && Part::ALL.into_iter().all(|part| layout.storage.table(part).is_some_and(has_key))
}

fn rebuild(layout: &Layout) -> Result<()> {
    let (storage, owner) = (&layout.storage.name, layout.storage.owner);
    let rebuild = || {
        let wrapper = wrappers::of(storage).pop();
        let index = access::rebuild(storage, wrapper.as_deref())?.open()?;
        if wrapper.is_some() { index.rebuild() } else { index.rebuild_later() }
    };
    // Whoever alters a type need not own the tables that use it.
    if roles::acts_as(owner) { rebuild() } else { roles::run_as(owner, rebuild) }
}
