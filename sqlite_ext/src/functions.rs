//! Registers the core's functions: scalars as functions, and the rest as eponymous virtual tables.

use std::rc::Rc;

use inlay_core::definition::quote_name;
use inlay_core::sql::{Effect, FUNCTIONS, Function, Output, Returns, Rows, Type};
use inlay_core::{CAN_WRITE, Error, Result, Value};

use crate::catalog::Catalog;
use crate::ffi::{Argument, Plan, Reply, TableCursor, VirtualTable};
use crate::index::wake;
use crate::session::Session;

pub fn register(session: &Rc<Session>) -> Result<()> {
    let db = session.db;
    for function in FUNCTIONS {
        let bound = Bound { session: session.clone(), function };
        let required = function.parameters.iter().filter(|p| !p.optional).count();
        for arity in required..=function.parameters.len() {
            let bound = bound.clone();
            db.create_function(function.name, arity, function.effect, move |arguments| {
                bound.call_for_value(arguments)
            })?;
        }
        if let Returns::Rows(columns) = function.returns {
            db.create_module::<RowsTable>(function.name, RowsTable { bound, columns })?;
        }
    }
    if CAN_WRITE {
        register_wake_up(session.clone())?;
    }
    register_setting(session, "inlay_cache_size", |session, bytes| {
        session.cache.set_capacity(bytes)
    })?;
    register_setting(session, "inlay_statement_memory", |session, bytes| {
        session.cache.budget.set_statement_bytes(bytes);
    })
}

/// It is declared as pure, like the function that it stands in for, so that a schema may call it
/// wherever it may call that one.
fn register_wake_up(session: Rc<Session>) -> Result<()> {
    session.db.create_function(wake::FUNCTION, 1, Effect::Pure, move |arguments| {
        match wake::index_in(&arguments[0]) {
            Some(index) if session.wake(&index)? => Ok(Value::Null),
            _ => wake::pass_on(session.db, &arguments[0]),
        }
    })
}

/// Declares a function that sets a number of bytes. These are SQLite's alone: PostgreSQL has settings.
fn register_setting(
    session: &Rc<Session>,
    name: &'static str,
    set: fn(&Session, usize),
) -> Result<()> {
    let session = session.clone();
    session.db.create_function(name, 1, Effect::Writes, move |arguments| {
        let bytes = match *arguments {
            [Value::Integer(bytes @ 0..)] => bytes,
            // JavaScript's drivers bind every number as a real.
            [Value::Real(bytes @ 0.0..)] if bytes.fract() == 0.0 => bytes as i64,
            _ => {
                return Err(Error::Invalid(format!(
                    "{name} takes a whole number of bytes, such as 64 << 20"
                )));
            }
        };
        set(&session, bytes.try_into().unwrap_or(usize::MAX));
        Ok(bytes.into())
    })
}

/// A function on one connection.
#[derive(Clone)]
struct Bound {
    session: Rc<Session>,
    function: &'static Function,
}

impl Bound {
    fn call(&self, arguments: &[Value<'_>]) -> Result<Output> {
        // A cancel that comes at the end of a call must still undo its changes, so it is looked for
        // inside the savepoint.
        let shared = self.session.shared();
        let call = |catalog: &Catalog<'_>| {
            shared.progress.during(|| self.function.call(catalog, arguments))
        };
        match self.function.effect {
            Effect::Writes => Catalog::writing(&self.session, call),
            Effect::Pure | Effect::Reads => call(&Catalog::reading(&self.session)),
        }
    }

    /// A table function comes here too, since "no such function" would suggest that Inlay is missing.
    fn call_for_value(&self, arguments: &[Value<'_>]) -> Result<Value<'static>> {
        let Function { name, returns, .. } = self.function;
        if let Returns::Rows(_) = returns {
            let message = format!("{name} returns rows; write SELECT * FROM {name}(…)");
            return Err(Error::Invalid(message));
        }
        match self.call(arguments)? {
            Output::Value(value) => Ok(value),
            Output::Rows(_) => unreachable!("a scalar function returned rows"),
        }
    }
}

/// The function's columns, then a hidden one for each parameter.
#[derive(Clone)]
struct RowsTable {
    bound: Bound,
    columns: &'static [(&'static str, Type)],
}

impl VirtualTable for RowsTable {
    type Context = Self;
    type Cursor = RowsCursor;

    fn connect(
        table: &Self,
        _: &[String],
        declare: &dyn Fn(&[String]) -> Result<()>,
    ) -> Result<Self> {
        let function = table.bound.function;
        assert!(function.effect != Effect::Writes, "an innocuous table may not write");
        let shown = table.columns.iter().map(|(name, column_type)| {
            let declared = match column_type {
                Type::Integer => "INTEGER",
                Type::Real => "REAL",
                Type::Text | Type::Json => "TEXT",
                Type::Bytes => "BLOB",
            };
            format!("{} {declared}", quote_name(name))
        });
        let hidden = function.parameters.iter().map(|p| format!("_{} HIDDEN", p.name));
        declare(&shown.chain(hidden).collect::<Vec<_>>())?;
        Ok(table.clone())
    }

    /// The plan's number has a bit for each parameter that is given.
    fn plan(&self, plan: &mut Plan<'_>) -> Option<()> {
        let (mut given, mut cost) = (0, 100.0);
        for (number, parameter) in self.bound.function.parameters.iter().enumerate() {
            let is_given = plan.take_parameter(self.columns.len() + number)?;
            given |= u32::from(is_given) << number;
            if !is_given && !parameter.optional {
                cost = Plan::LAST_RESORT;
            }
        }
        plan.choose(given, cost, 25);
        Some(())
    }

    fn open(&self) -> RowsCursor {
        RowsCursor { table: self.clone(), arguments: Vec::new(), rows: None, row: None, rowid: 0 }
    }
}

struct RowsCursor {
    table: RowsTable,
    arguments: Vec<Value<'static>>,
    rows: Option<Rows>,
    row: Option<Vec<Value<'static>>>,
    rowid: i64,
}

impl TableCursor for RowsCursor {
    fn start(&mut self, given: u32, _: &str, arguments: &[Argument]) -> Result<()> {
        (self.rows, self.row, self.rowid) = (None, None, 0);
        self.arguments.clear();
        let function = self.table.bound.function;
        let mut arguments = arguments.iter();
        for (number, parameter) in function.parameters.iter().enumerate() {
            let argument = if given >> number & 1 == 1 { arguments.next() } else { None };
            self.arguments.push(match argument {
                Some(argument) => argument.get()?.into_owned(),
                None if parameter.optional => Value::Null,
                None => {
                    return Err(Error::Invalid(format!(
                        "{} needs its argument \"{}\"; pass it in place {}",
                        function.name,
                        parameter.name,
                        number + 1
                    )));
                }
            });
        }
        let Output::Rows(rows) = self.table.bound.call(&self.arguments)? else {
            unreachable!("a table function returned a value")
        };
        self.rows = Some(rows);
        self.advance()
    }

    fn advance(&mut self) -> Result<()> {
        self.row = self.rows.as_mut().and_then(Iterator::next).transpose()?;
        self.rowid += 1;
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.row.is_none()
    }

    fn column(&mut self, column: usize, reply: &Reply) -> Result<()> {
        let mut values = self.row.iter().flatten().chain(&self.arguments);
        reply.set(values.nth(column).unwrap_or(&Value::Null));
        Ok(())
    }

    fn rowid(&self) -> i64 {
        self.rowid
    }
}
