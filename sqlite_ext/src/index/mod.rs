//! One index: its DDL, its storage, its triggers, and the [`Host`](inlay_core::host::Host) that
//! the core reads it through.

mod attachment;
mod columns;
mod conflicts;
mod declaration;
mod handle;
mod host;
mod joined;
mod plain;
mod ranges;
mod recorder;
mod source;
mod storage;
mod triggers;

use inlay_core::Result;

pub use attachment::{Attachment, locate};
pub use declaration::{Declaration, MODULE};
pub use handle::{Handle, Pin};
pub use host::IndexHost;
pub use recorder::{Message, Recorder};
pub use source::Source;
pub use storage::{SHADOW_TABLES, Storage};

use crate::ffi::Connection;
use crate::schema::{Name, Object};

/// Ends the name of an index's next generation.
const NEXT: &str = "next_generation";

pub fn next_of(live: &Name) -> Name {
    live.part(NEXT)
}

/// The index whose next generation this is, if it is one.
pub fn live_of(name: &Name) -> Option<Name> {
    Some(name.sibling(name.object.strip_suffix(NEXT)?.strip_suffix('_')?))
}

/// The names of all the objects that may make up the index `name`.
pub fn object_names(name: &Name) -> Vec<Name> {
    let parts = SHADOW_TABLES.iter().chain(&triggers::SUFFIXES).chain(&[
        storage::PLAIN_QUEUE,
        triggers::SEAL,
        triggers::ROWID_KEEPER,
    ]);
    std::iter::once(name.clone()).chain(parts.map(|suffix| name.part(suffix))).collect()
}

/// Whether the index that keeps rowids was left on a table that is no longer the `source`.
pub fn has_stray_part(name: &Name, source: &Name, objects: &[Object]) -> bool {
    let keeper = name.part(triggers::ROWID_KEEPER).object;
    objects
        .iter()
        .any(|object| object.is("index", &keeper) && !name.sibling(&object.table).is(source))
}

/// Drops whichever of them are left, but for the virtual table itself. An index that `is_replaced`
/// by its next generation leaves that, and their chunks.
pub fn drop_parts(db: Connection, name: &Name, is_replaced: bool) -> Result<()> {
    triggers::drop_all(db, name)?;
    db.execute(&format!("DROP INDEX IF EXISTS {}", name.part(triggers::ROWID_KEEPER).sql()))?;
    let shared = if is_replaced { &[][..] } else { &[NEXT, "chunks"] };
    let drop =
        |suffix: &&str| db.execute(&format!("DROP TABLE IF EXISTS {}", name.part(suffix).sql()));
    shared.iter().chain(&["queue", storage::PLAIN_QUEUE, "state"]).try_for_each(drop)
}
