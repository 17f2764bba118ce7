//! What the searches and functions in one run of a query share, so that its policies are asked once.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use inlay_core::host::Visibility as _;
use inlay_core::{OpenIndex, Result};

use crate::host::PostgresHost;
use crate::pg::Session;
use crate::pg::call::Run;

thread_local! {
    static STATEMENTS: RefCell<Vec<(Run, Weak<Statement>)>> = RefCell::default();
}

/// Only what is freed with the run's memory may hold one, so none outlives its run.
#[derive(Default)]
pub struct Statement {
    /// The last of each index that was opened under policies.
    opened: RefCell<Vec<Opened>>,
}

/// An index that is open for reading. It may be used only while the session is unchanged.
#[derive(Clone)]
pub struct Opened {
    pub host: Rc<PostgresHost>,
    pub index: OpenIndex,
    pub session: Rc<Session>,
}

impl Statement {
    /// `None` unless that memory is known to belong to one run of a query.
    pub fn known(run: Run) -> Option<Rc<Self>> {
        STATEMENTS.with_borrow_mut(|all| {
            all.retain(|(_, statement)| statement.strong_count() > 0);
            all.iter().find(|(own, _)| *own == run)?.1.upgrade()
        })
    }

    /// For memory that does belong to one.
    pub fn of(run: Run) -> Rc<Self> {
        Self::known(run).unwrap_or_else(|| {
            let statement = Rc::default();
            STATEMENTS.with_borrow_mut(|all| all.push((run, Rc::downgrade(&statement))));
            statement
        })
    }

    /// Opens the index of a host whose reader has passed the checks.
    pub fn open(&self, host: Rc<PostgresHost>) -> Result<Opened> {
        let storage = &host.layout.storage.name;
        let is_same_index = |known: &Opened| known.host.layout.storage.name == *storage;
        let known = self.opened.borrow().iter().find(|known| is_same_index(known)).cloned();
        if let Some(known) = known
            && known.host.reads_as(&host)
            && known.session.is_unchanged()
        {
            return Ok(known);
        }
        let session = Rc::new(Session::now(host.hides_rows()));
        let opened = Opened { index: host.open()?, host: Rc::clone(&host), session };
        if host.hides_rows() {
            let mut all = self.opened.borrow_mut();
            all.retain(|known| !is_same_index(known));
            all.push(opened.clone());
        }
        Ok(opened)
    }
}
