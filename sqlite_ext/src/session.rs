//! What Inlay keeps for one connection.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::CString;
use std::rc::{Rc, Weak};
use std::sync::{Mutex, MutexGuard, PoisonError};

use inlay_core::{Cache, Error, Result};

use crate::ffi::{self, Connection, Query, Transaction};
use crate::index::{self, Declaration, Handle, Pin, Shared};
use crate::schema::{self, Name, Objects};

type HandlesByName = HashMap<(String, String), Vec<Weak<Handle>>>;

pub struct Session {
    pub db: Connection,
    /// One for all indexes: through it the core knows which chunks open cursors still need.
    pub cache: Rc<Cache>,
    /// Whether the index being dropped is making way for its next generation.
    pub is_replacing: Rc<Cell<bool>>,
    /// By [`Name::folded`], oldest first. Virtual tables own the handles: those hold statements, which
    /// would keep the connection from closing, and SQLite disconnects virtual tables before it looks.
    handles: RefCell<HandlesByName>,
    shared: RefCell<Weak<Shared>>,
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
        // SQLite may unload the library next, which would leak the list's memory.
        connections.shrink_to_fit();
    }
}

impl Session {
    /// Gives `None` if the connection already has a session, as when the extension is loaded twice. A
    /// second one would delete chunks that the first one's cursors still need.
    pub fn begin(db: Connection) -> Option<Self> {
        let mut connections = connections();
        if connections.contains(&db.id()) {
            return None;
        }
        connections.push(db.id());
        let (cache, is_replacing, handles, shared) = Default::default();
        Some(Self { db, cache, is_replacing, handles, shared })
    }

    /// What the connection's indexes share. It lasts while any is connected, or the caller keeps it.
    pub fn shared(&self) -> Rc<Shared> {
        let alive = self.shared.borrow().upgrade();
        alive.unwrap_or_else(|| {
            let shared = Rc::new(Shared::new(self.db));
            self.shared.replace(Rc::downgrade(&shared));
            shared
        })
    }

    /// Makes the handle for a virtual table that SQLite is connecting.
    pub fn connect(&self, name: Name, declaration: Declaration) -> Rc<Handle> {
        let handle =
            Rc::new(Handle::new(self.db, name, declaration, self.cache.clone(), self.shared()));
        let mut handles = self.handles.borrow_mut();
        // Sweeping only when the map is about to grow keeps connecting many indexes linear.
        if handles.len() == handles.capacity() {
            handles.retain(|_, named| named.iter().any(|handle| handle.strong_count() > 0));
        }
        let named = handles.entry(handle.name.folded()).or_default();
        named.retain(|handle| handle.strong_count() > 0);
        named.push(Rc::downgrade(&handle));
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
            let survey = self.shared().survey(&name.schema)?;
            if let Some(object) = survey.objects.find("table", &name.object)
                && let Some(declaration) = Declaration::of(object)
            {
                return Ok((reading, name.sibling(&object.name), declaration));
            }
        }
        Err(Error::no_index(text, self.index_names()?))
    }

    /// Makes SQLite connect an index that exists.
    pub fn connect_now(&self, name: &Name) -> Result<(Rc<Handle>, Pin)> {
        self.db.query(&format!("SELECT 1 FROM {}", name.sql()))?;
        self.connected(name)?.ok_or_else(|| Error::no_index(&name.to_string(), [""; 0]))
    }

    /// Answers a trigger's [wake-up](index::wake), and tells whether the triggers are up to date. A
    /// trigger cannot know its database's name, so this tries each that is being written.
    pub fn wake(&self, index: &str) -> Result<bool> {
        let mut is_current = None;
        for schema in self.db.schemas() {
            let state = self.db.transaction(&CString::new(schema.as_str()).unwrap_or_default());
            if state == Transaction::Write && self.db.knows_table(&schema, index) {
                let is_so = match self.wake_in(&Name { schema, object: index.to_owned() }) {
                    Err(error) if !ffi::is_fatal(&error) => false,
                    outcome => outcome?,
                };
                is_current = Some(is_so && is_current != Some(false));
            }
        }
        Ok(is_current == Some(true))
    }

    fn wake_in(&self, name: &Name) -> Result<bool> {
        let (handle, pin) = self.connected(name)?.map_or_else(|| self.connect_now(name), Ok)?;
        let attachment = &pin.attachment;
        handle.enlist()?;
        if attachment.has_other_triggers {
            handle.writes.has_queued_ahead.set(true);
        }
        Ok(attachment.problem.is_none() && !attachment.has_outdated_triggers)
    }

    pub fn index_names(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for schema in self.db.schemas() {
            for object in Objects::read(self.db, &schema)?.iter() {
                let name = Name { schema: schema.clone(), object: object.name.clone() };
                if Declaration::is_index(object) && index::live_of(&name).is_none() {
                    names.push(name.unambiguous(self.db));
                }
            }
        }
        names.sort();
        Ok(names)
    }

    /// The newest handle of this name, if its index still exists. A handle outlives its index while a
    /// statement that was prepared earlier holds it.
    fn connected(&self, name: &Name) -> Result<Option<(Rc<Handle>, Pin)>> {
        let newest_of = |named: &Vec<Weak<Handle>>| named.iter().rev().find_map(Weak::upgrade);
        let newest = self.handles.borrow().get(&name.folded()).and_then(newest_of);
        let Some(handle) = newest else { return Ok(None) };
        match handle.pin() {
            Ok(pin) => Ok(Some((handle, pin))),
            Err(Error::NoIndex { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
