//! One index: its DDL, its storage, its triggers, and the [`Host`](inlay_core::host::Host) that
//! the core reads it through.

mod attachment;
mod columns;
mod commit;
mod declaration;
mod evidence;
mod format1;
mod handle;
mod host;
mod joined;
mod located;
pub mod parts;
mod plain;
mod ranges;
pub mod recovery;
mod seal;
mod shared;
mod source;
mod storage;
mod triggers;
pub mod wake;

pub use attachment::Attachment;
pub use commit::ENLISTING;
pub use declaration::{Declaration, MODULE};
pub use format1::{Message, Recorder};
pub use handle::{Handle, Pin};
pub use host::IndexHost;
pub use located::Located;
pub use shared::Shared;
pub use source::Source;
pub use storage::{SHADOW_TABLES, Storage};

use crate::schema::Name;

/// Ends the name of an index's next generation.
pub const NEXT: &str = "next_generation";

pub fn next_of(live: &Name) -> Name {
    live.part(NEXT)
}

/// The index whose next generation this is, if it is one.
pub fn live_of(name: &Name) -> Option<Name> {
    Some(name.sibling(name.object.strip_suffix(NEXT)?.strip_suffix('_')?))
}
