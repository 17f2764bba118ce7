//! What Inlay keeps for one connection.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::{Mutex, MutexGuard, PoisonError};

use inlay_core::{Cache, Error, Result};

use crate::ffi::{Connection, Query};
use crate::index::{self, Declaration, Handle, Pin};
use crate::schema::{self, Name};

pub struct Session {
    pub db: Connection,
    /// One for all indexes: through it the core knows which chunks open cursors still need.
    pub cache: Rc<Cache>,
    /// Whether the index being dropped is making way for its next generation.
    pub is_replacing: Rc<Cell<bool>>,
    /// Virtual tables own the handles, because SQLite lets go of those before it closes.
    handles: RefCell<Vec<Weak<Handle>>>,
}

/// The ids of the connections that have a session.
fn connections() -> MutexGuard<'static, Vec<usize>> {
    static CONNECTIONS: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    CONNECTIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Session {
    fn drop(&mut self) {
        let mut connections = connections();
        connections.retain(|&id| id != self.db.id());
        // SQLite may unload the library next, which frees no static.
        connections.shrink_to_fit();
    }
}

impl Session {
    /// `None` if the connection has one: a second would not know of the first one's cursors.
    pub fn begin(db: Connection) -> Option<Self> {
        let mut connections = connections();
        (!connections.contains(&db.id())).then(|| {
            connections.push(db.id());
            Self {
                db,
                cache: Rc::default(),
                is_replacing: Rc::default(),
                handles: RefCell::default(),
            }
        })
    }

    /// Makes the handle for a virtual table that SQLite is connecting.
    pub fn connect(&self, name: Name, declaration: Declaration) -> Rc<Handle> {
        let handle = Rc::new(Handle::new(self.db, name, declaration, self.cache.clone()));
        let mut handles = self.handles.borrow_mut();
        handles.retain(|handle| handle.strong_count() > 0);
        handles.push(Rc::downgrade(&handle));
        handle
    }

    /// The index that the user's `text` names, in a read transaction.
    pub fn find(&self, text: &str) -> Result<(Rc<Handle>, Pin)> {
        for name in Name::candidates(self.db, text)? {
            if self.db.knows_table(&name.schema, &name.object)
                && let Some(found) = self.connected(&name)?
            {
                return Ok(found);
            }
        }
        let (_reading, name, declaration) = self.hold_declared(text)?;
        declaration?;
        self.connect_now(&name)
    }

    /// Like [`Session::find`], but by reading the schema, so that a broken index is found too.
    pub fn find_declared(&self, text: &str) -> Result<(Name, Result<Declaration>)> {
        self.hold_declared(text).map(|(_, name, declaration)| (name, declaration))
    }

    /// The query keeps its read transaction open, so that what others commit cannot replace the
    /// index between finding it and connecting it.
    fn hold_declared(&self, text: &str) -> Result<(Query, Name, Result<Declaration>)> {
        for name in Name::candidates(self.db, text)? {
            let mut reading = self.db.query(&schema::any_object(&name.schema))?;
            reading.step()?;
            let mut declared = self.declared_in(&name.schema)?.into_iter();
            if let Some((name, declaration)) = declared.find(|(other, _)| other.is(&name)) {
                return Ok((reading, name, declaration));
            }
        }
        Err(Error::no_index(text, self.index_names()?))
    }

    /// Makes SQLite connect an index that exists.
    pub fn connect_now(&self, name: &Name) -> Result<(Rc<Handle>, Pin)> {
        self.db.query(&format!("SELECT 1 FROM {}", name.sql()))?;
        self.connected(name)?.ok_or_else(|| Error::no_index(&name.to_string(), [""; 0]))
    }

    pub fn index_names(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for schema in self.db.schemas() {
            let declared = self.declared_in(&schema)?;
            let live = declared.iter().filter(|(name, _)| index::live_of(name).is_none());
            names.extend(live.map(|(name, _)| name.unambiguous(self.db)));
        }
        names.sort();
        Ok(names)
    }

    fn declared_in(&self, schema: &str) -> Result<Vec<(Name, Result<Declaration>)>> {
        let declared = schema::objects(self.db, schema)?.into_iter().filter_map(|object| {
            let declaration = Declaration::of(&object)?;
            Some((Name { schema: schema.to_owned(), object: object.name }, declaration))
        });
        Ok(declared.collect())
    }

    /// A handle outlives its index while a statement that was prepared earlier holds it.
    fn connected(&self, name: &Name) -> Result<Option<(Rc<Handle>, Pin)>> {
        let is_named = |handle: &Rc<Handle>| handle.name.is(name);
        let newest = self.handles.borrow().iter().filter_map(Weak::upgrade).rfind(is_named);
        let Some(handle) = newest else { return Ok(None) };
        match handle.pin() {
            Ok(pin) => Ok(Some((handle, pin))),
            Err(Error::NoIndex { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
