//! What the SQL functions ask of a connection: to find, create and replace its indexes.

use std::rc::Rc;

use crate::Result;
use crate::common::budget::Budget;
use crate::host::Access;
use crate::schema::definition::{Definition, Table};
use crate::sql::open_index::OpenIndex;

/// A connection's catalogue of indexes. Names arrive as the user wrote them, and follow the
/// host's rules for case, quoting and schemas.
///
/// The host makes each call of a function that changes anything atomic.
pub trait Database: Generations {
    /// The connection's limits on memory, as its settings stand now.
    fn budget(&self) -> Rc<Budget>;

    /// Opens an index, having checked the caller's privileges for `access`.
    /// A missing one is [`Error::no_index`](crate::Error::no_index).
    fn open(&self, name: &str, access: Access) -> Result<OpenIndex>;

    /// Has an index follow its source again, if a migration has come between them and that takes a
    /// bounded time. A host that sees every migration has nothing to do.
    fn recover(&self, _name: &str) -> Result<()> {
        Ok(())
    }

    /// The indexes that the caller may read, in order, each named as `open` takes it.
    fn index_names(&self) -> Result<Vec<String>>;

    /// Describes the table or view that a new index will cover. Keeps no writer waiting.
    fn describe(&self, source: &str) -> Result<Table>;

    /// Creates an index's storage, triggers and table function, and opens it for
    /// [`Access::Rebuild`]. Refuses an expression or condition that is not valid and
    /// deterministic, and a name that is taken: with [`Error::Taken`](crate::Error::Taken), having
    /// changed nothing, if an index has it.
    fn create(&self, name: &str, definition: &Definition) -> Result<OpenIndex>;

    /// Removes all that `create` made, however damaged or detached the index is.
    fn drop_index(&self, name: &str) -> Result<()>;
}

/// Replaces an index while it goes on answering.
///
/// Its next generation is an index in its own right, with its own definition, triggers and queue,
/// that nothing can search. It may keep its chunks among the live index's.
pub trait Generations {
    /// Gives an index a new definition at once. `fill` gets it opened for [`Access::Rebuild`].
    fn redefine(
        &self,
        name: &str,
        definition: &Definition,
        fill: &dyn Fn(&OpenIndex) -> Result<()>,
    ) -> Result<()>;

    /// Like [`Database::open`], for the next generation, if there is one that the caller may see.
    fn open_next(&self, name: &str, access: Access) -> Result<Option<OpenIndex>>;

    /// Like [`Database::create`], for the next generation. Without a definition it gets the live
    /// one's.
    fn create_next(&self, name: &str, definition: Option<&Definition>) -> Result<OpenIndex>;

    /// Removes the next generation, if any. Returns its manifest if its chunks are still stored.
    fn drop_next(&self, name: &str) -> Result<Option<Vec<u8>>>;

    /// Fails if something of the user's is in the way of [`Generations::promote`].
    fn check_promotion(&self, _name: &str) -> Result<()> {
        Ok(())
    }

    /// Takes the locks that [`Generations::promote`] needs, unless that would hold others up.
    fn lock_to_promote(&self, name: &str) -> Result<bool>;

    /// Makes the next generation the live one. Returns the old one's manifest if its chunks are
    /// still stored.
    fn promote(&self, name: &str) -> Result<Option<Vec<u8>>>;
}
