//! An index as a virtual table. Reading it searches, and writing to it brings upkeep at the commit.

mod conditions;
mod cursor;
mod layout;
mod planner;
mod withheld;

use std::cell::Cell;
use std::rc::Rc;

use inlay_core::definition::quote_name;
use inlay_core::{CAN_WRITE, Error, Result};

use self::cursor::SearchCursor;
use self::layout::Layout;
use crate::ffi::{Argument, Conflict, Connection, Plan, VirtualTable};
use crate::index::{self, Declaration, Handle, Message, Recorder, Shared, Storage, parts};
use crate::schema::Name;
use crate::session::Session;

pub struct IndexTable {
    db: Connection,
    name: Name,
    is_replacing: Rc<Cell<bool>>,
    shared: Rc<Shared>,
    /// An index whose definition cannot be read must still take writes, and be dropped.
    live: Result<Rc<Live>>,
}

struct Live {
    handle: Rc<Handle>,
    layout: Layout,
    recorder: Recorder,
}

impl VirtualTable for IndexTable {
    type Context = Rc<Session>;
    type Cursor = SearchCursor;

    const SHADOW_TABLES: &'static [&'static str] = index::SHADOW_TABLES;

    fn connect(
        session: &Rc<Session>,
        arguments: &[String],
        declare: &dyn Fn(&[String]) -> Result<()>,
    ) -> Result<Self> {
        let [_, schema, object, arguments @ ..] = arguments else {
            unreachable!("SQLite names the module, the schema and the table")
        };
        let (db, name) = (session.db, Name { schema: schema.clone(), object: object.clone() });
        let live = match Declaration::from_arguments(arguments) {
            Ok(declaration) => {
                let handle = session.connect(name.clone(), declaration);
                let layout = Layout::new(db, &handle.declaration)?;
                // A connection that lacks one of the collations can still write to the source.
                declare(&layout.declare(&handle.declaration, true))
                    .or_else(|_| declare(&layout.declare(&handle.declaration, false)))?;
                Ok(Rc::new(Live { recorder: Recorder::new(handle.clone()), handle, layout }))
            }
            Err(error) => {
                let columns = Declaration::columns_in(arguments).unwrap_or_default();
                let columns = columns.iter().map(|column| quote_name(&column.name));
                declare(&columns.chain(layout::OWN_COLUMNS.map(String::from)).collect::<Vec<_>>())?;
                Err(error)
            }
        };
        Ok(Self {
            db,
            name,
            is_replacing: session.is_replacing.clone(),
            shared: session.shared(),
            live,
        })
    }

    fn plan(&self, plan: &mut Plan<'_>) -> Option<()> {
        self.live.as_ref().map_or(Some(()), |live| planner::choose(self.db, live, plan))
    }

    fn open(&self) -> SearchCursor {
        SearchCursor::new(self.live.clone())
    }

    /// Makes no trigger: a dump of the schema has statements of its own for those.
    fn create(&self) -> Result<()> {
        self.live.clone()?.handle.create_storage()
    }

    fn destroy(&self) -> Result<()> {
        let is_snapshot = self.live.as_ref().is_ok_and(|live| live.handle.snapshot.is_some());
        parts::drop_all(self.db, &self.name, self.is_replacing.get(), is_snapshot)
    }

    fn rename(&self) -> Result<()> {
        Err(Error::Invalid(format!(
            "index \"{}\" cannot be renamed; call inlay_drop, and inlay_create with the new name",
            self.name
        )))
    }

    fn write(&self, row: Option<&[Argument]>, conflict: Conflict) -> Result<()> {
        if !CAN_WRITE {
            return Err(Error::only_reads());
        }
        let is_from_trigger = match (&self.live, row) {
            (Ok(live), Some([.., event, _])) if event.get()? == index::ENLISTING.into() => {
                return live.handle.note_enlisted();
            }
            (Ok(live), Some(row @ [.., position, event, value])) => {
                let key = &row[..live.handle.declaration.key().len()];
                live.recorder.receive(&Message { event, value, position, key }, conflict)?
            }
            (Err(error), Some(_)) => {
                return self.shared.raise_alarm(&Storage::new(self.db, &self.name, None), error);
            }
            _ => false,
        };
        if is_from_trigger {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "index \"{}\" cannot be written; write to the table that it covers",
            self.name
        )))
    }

    fn sync(&self) -> Result<()> {
        match &self.live {
            Ok(live) if CAN_WRITE => self.shared.progress.during(|| live.handle.commit()),
            _ => Ok(()),
        }
    }

    fn note_rollback(&self) {
        if let Ok(live) = &self.live {
            live.handle.writes.rollbacks.update(|rollbacks| rollbacks + 1);
        }
    }

    fn end_transaction(&self) {
        if let Ok(live) = &self.live {
            live.handle.writes.end_transaction();
        }
    }
}
