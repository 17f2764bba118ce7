//! Declares and calls the core's SQL functions, all through one entry point.

use std::rc::Rc;

use inlay_core::sql::{Accepts, Effect, FUNCTIONS, Function, Output, Returns, Type};
use inlay_core::{Error, Result, Value};
use pgrx::pg_sys::{BYTEAOID, Datum, FLOAT8OID, INT8OID, JSONOID, TEXTOID};

use crate::database::PostgresDatabase;
use crate::pg::call::Call;
use crate::pg::sql::{identifier, literal};
use crate::pg::{self, Arena, Codec, Oid, Scalar, sql, transaction};
use crate::statement::Statement;

/// Declares every function in the current schema. The install and upgrade scripts call this, with
/// the path of the library.
pub fn declare(call: Call) -> Result<Datum> {
    let library = call.argument(0, TEXTOID).and_then(Scalar::as_string).unwrap_or_default();
    for function in FUNCTIONS {
        overloads(function)
            .iter()
            .for_each(|is_any| sql::run(&declaration(function, is_any, &library)));
    }
    Ok(Datum::null())
}

/// For each overload, which parameters are `"any"`. A literal or a placeholder with no type
/// chooses `text`, and a value of another type chooses `"any"`.
fn overloads(function: &Function) -> Vec<Vec<bool>> {
    function.parameters.iter().fold(vec![Vec::new()], |overloads, parameter| {
        let choices: &[bool] =
            if parameter.accepts == Accepts::Text { &[false] } else { &[false, true] };
        overloads
            .iter()
            .flat_map(|start| choices.iter().map(|&is_any| [&start[..], &[is_any]].concat()))
            .collect()
    })
}

fn declaration(function: &Function, is_any: &[bool], library: &str) -> String {
    let type_of = |at: usize| if is_any[at] { "\"any\"" } else { "text" };
    let parameters = function.parameters.iter().enumerate().map(|(at, parameter)| {
        let has_default = parameter.optional && !is_any[at..].contains(&true);
        let default = if has_default { " DEFAULT NULL" } else { "" };
        format!("{} {}{default}", identifier(parameter.name), type_of(at))
    });
    let parameters = parameters.collect::<Vec<_>>().join(", ");
    let types = (0..is_any.len()).map(type_of).collect::<Vec<_>>().join(", ");
    let returns = match function.returns {
        Returns::Value(result) => sql::type_name(type_id(result)),
        Returns::Rows(columns) => {
            let declare = |&(name, column)| {
                format!("{} {}", identifier(name), sql::type_name(type_id(column)))
            };
            format!("TABLE ({})", columns.iter().map(declare).collect::<Vec<_>>().join(", "))
        }
    };
    // Reading may start a subtransaction, which a parallel query forbids even to its leader.
    let labels = match function.effect {
        Effect::Pure => "IMMUTABLE PARALLEL SAFE",
        // The planner can replace this one by a scan, once its support has loaded the library.
        Effect::Reads if function.name == "inlay_score" => {
            "STABLE PARALLEL UNSAFE COST 100 SUPPORT inlay_internal.search_support"
        }
        Effect::Reads => "STABLE PARALLEL UNSAFE COST 100",
        Effect::Writes => "VOLATILE PARALLEL UNSAFE",
    };
    let (name, library, about) = (function.name, literal(library), literal(function.about));
    format!(
        "CREATE OR REPLACE FUNCTION {name}({parameters}) RETURNS {returns}
             LANGUAGE c {labels} AS {library}, 'inlay_call';
         COMMENT ON FUNCTION {name}({types}) IS {about}"
    )
}

fn type_id(result: Type) -> Oid {
    match result {
        Type::Integer => INT8OID,
        Type::Real => FLOAT8OID,
        Type::Text => TEXTOID,
        Type::Json => JSONOID,
        Type::Bytes => BYTEAOID,
    }
}

/// What is the same for all calls from one place in a query.
struct Site {
    function: &'static Function,
    codecs: Vec<Codec>,
    database: Option<Rc<PostgresDatabase>>,
}

impl Site {
    fn new(call: &Call) -> Result<Self> {
        let name = call.function_name();
        let function =
            FUNCTIONS.iter().find(|function| function.name == name).ok_or_else(|| {
                Error::Invalid(format!(
                    "this release of Inlay has no function {name}; run ALTER EXTENSION inlay UPDATE"
                ))
            })?;
        let statement = match function.effect {
            Effect::Reads if call.is_in_one_run() => Some(Statement::of(call.run())),
            Effect::Reads => Statement::known(call.run()),
            _ => None,
        };
        let codecs = call.argument_types().into_iter().map(Codec::new).collect();
        Ok(Self {
            function,
            codecs,
            database: statement.map(PostgresDatabase::within).map(Rc::new),
        })
    }
}

pub fn call(call: Call) -> Result<Datum> {
    let site = call.remembered(|| Site::new(&call))?;
    let argument = |(at, codec): (usize, &Codec)| codec.value(call.argument(at, codec.type_id()));
    let arguments: Vec<Value<'_>> = site.codecs.iter().enumerate().map(argument).collect();
    let output = site.function.call(&*site.database.clone().unwrap_or_default(), &arguments)?;
    let result = match (output, site.function.returns) {
        (Output::Value(value), Returns::Value(result)) => call.result(scalar(&value, result)),
        (Output::Rows(rows), Returns::Rows(columns)) => {
            let (result, mut arena) = (call.rows(), Arena::new());
            for row in rows {
                pg::check_interrupt();
                let row = row?;
                // Until ALTER EXTENSION UPDATE, the function may be declared with fewer columns.
                let declared = row.iter().zip(columns).take(result.width());
                let scalars = declared.map(|(value, (_, column))| scalar(value, *column));
                arena.run(|| result.push(&scalars.collect::<Vec<_>>()));
            }
            Datum::null()
        }
        _ => unreachable!("a function returns what it declares"),
    };
    if site.function.effect == Effect::Writes {
        transaction::next_command();
    }
    Ok(result)
}

fn scalar(value: &Value<'_>, result: Type) -> Option<Scalar<'static>> {
    Some(match (value, result) {
        (Value::Null, _) => return None,
        (&Value::Integer(value), Type::Integer) => Scalar::bigint(value),
        (&Value::Integer(value), Type::Real) => Scalar::double(value as f64),
        (&Value::Real(value), Type::Real) => Scalar::double(value),
        (Value::Bytes(bytes), Type::Bytes) => Scalar::bytea(bytes),
        (_, Type::Text) => Scalar::text(&value.to_text()?),
        (_, Type::Json) => Scalar::json(&value.to_text()?),
        _ => unreachable!("a function returns what it declares"),
    })
}
