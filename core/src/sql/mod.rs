//! Every SQL function, described once. A host registers [`FUNCTIONS`] and converts values.

mod arguments;
mod browse;
mod catalogue;
mod database;
mod define;
mod ensure;
mod generations;
mod highlight;
pub(crate) mod index;
mod inspect;
mod memo;
pub(crate) mod open_index;
mod page;
mod publish;
mod recovery;
mod score;
pub mod snapshot;
mod status;
mod verify;

use self::arguments::Arguments;
pub use self::catalogue::FUNCTIONS;
pub use self::database::{Database, Generations};
use crate::common::budget::{self, Lease};
use crate::{Result, Value};

pub struct Function {
    pub name: &'static str,
    /// One line, for the host's catalogue.
    pub about: &'static str,
    /// Required parameters first.
    pub parameters: &'static [Parameter],
    pub returns: Returns,
    pub effect: Effect,
    body: Body,
}

type Body = fn(&Arguments<'_>) -> Result<Output>;

impl Function {
    /// Runs the function. Optional arguments may be left out or NULL, and no function is strict.
    pub fn call(&self, database: &dyn Database, arguments: &[Value<'_>]) -> Result<Output> {
        let mut lease = Lease::new(&database.budget());
        let output = lease.run(|| {
            if self.effect == Effect::Writes {
                budget::allow_for_upkeep();
            }
            // An argument may be copied, and as text it may grow where it is not UTF-8.
            budget::claim(arguments.iter().map(Value::bytes).sum::<usize>().saturating_mul(3))?;
            (self.body)(&Arguments { database, parameters: self.parameters, values: arguments })
        })?;
        let Output::Rows(mut rows) = output else { return Ok(output) };
        let next = move || lease.run(|| rows.next().transpose()).transpose();
        Ok(Output::Rows(Box::new(std::iter::from_fn(next))))
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Parameter {
    pub name: &'static str,
    pub accepts: Accepts,
    pub optional: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Accepts {
    Text,
    /// JSON as text; on PostgreSQL also `json` and `jsonb`, passed on as text.
    Json,
    /// A value of a key column's type, or text.
    Key,
}

#[derive(Debug, Clone, Copy)]
pub enum Returns {
    Value(Type),
    Rows(&'static [(&'static str, Type)]),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Integer,
    Real,
    Text,
    /// [`Value::Text`] that holds JSON.
    Json,
    Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// Depends on its arguments alone.
    Pure,
    /// Depends on the rows that the statement sees.
    Reads,
    Writes,
}

pub type Rows = Box<dyn Iterator<Item = Result<Vec<Value<'static>>>>>;

pub enum Output {
    Value(Value<'static>),
    /// May hold an open index until it is dropped.
    Rows(Rows),
}

impl Output {
    fn rows(rows: impl IntoIterator<Item = Vec<Value<'static>>, IntoIter: 'static>) -> Self {
        Self::Rows(Box::new(rows.into_iter().map(Ok)))
    }
}

impl<T: Into<Value<'static>>> From<T> for Output {
    fn from(value: T) -> Self {
        Self::Value(value.into())
    }
}
