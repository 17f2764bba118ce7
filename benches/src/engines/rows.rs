//! Loading and reading rows of any shape, on either host.

use std::io::Write;

use anyhow::Result;
use inlay_tests::postgres::types::{ToSql, Type};
use inlay_tests::rusqlite::params_from_iter;
use inlay_tests::{Db, Host, Value};

use super::Hit;

pub type Rows = Vec<Vec<Value>>;
/// A statement of text parameters, ready to be timed.
pub type Statement<'a> = Box<dyn Fn(&[String]) -> Result<Rows> + 'a>;

/// Loads rows that hold no NULL.
pub fn fill(
    db: &Db,
    table: &str,
    columns: usize,
    rows: impl Iterator<Item = Vec<Value>>,
) -> Result<()> {
    if db.host() == Host::Sqlite {
        db.run("BEGIN");
        let mut insert = db
            .sqlite()
            .prepare(&format!("INSERT INTO {table} VALUES ({})", vec!["?"; columns].join(", ")))?;
        rows.into_iter().try_for_each(|row| insert.execute(params_from_iter(row)).map(drop))?;
        return Ok(db.try_run("COMMIT")?);
    }
    let mut client = db.postgres();
    let mut copy = client.copy_in(&format!("COPY {table} FROM STDIN CSV"))?;
    let mut csv =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(copy.by_ref());
    rows.into_iter().try_for_each(|row| csv.write_record(row.iter().map(Value::to_string)))?;
    csv.flush()?;
    drop(csv);
    Ok(copy.finish().map(drop)?)
}

/// Its parameters must first appear in order.
pub fn prepare<'a>(db: &'a Db, sql: &str) -> Result<Statement<'a>> {
    if db.host() == Host::Sqlite {
        let statement = std::cell::RefCell::new(db.sqlite().prepare(sql)?);
        return Ok(Box::new(move |texts| {
            let mut statement = statement.borrow_mut();
            let columns = statement.column_count();
            let rows = statement.query_map(params_from_iter(texts), |row| {
                (0..columns).map(|at| row.get_ref(at).map(Value::from)).collect()
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        }));
    }
    let statement = db.postgres().prepare(sql)?;
    Ok(Box::new(move |texts| {
        let values: Vec<Value> = texts.iter().map(Value::from).collect();
        let values: Vec<&(dyn ToSql + Sync)> = values.iter().map(|value| value as _).collect();
        let rows = db.postgres().query(&statement, &values)?;
        Ok(rows.iter().map(values_of).collect())
    }))
}

/// Parses and plans a statement for this one call, which on PostgreSQL is one round trip.
pub fn unprepared(db: &Db, sql: &str, text: &String) -> Result<Rows> {
    if db.host() == Host::Sqlite {
        return prepare(db, sql)?(std::slice::from_ref(text));
    }
    Ok(db.postgres().query_typed(sql, &[(text, Type::TEXT)])?.iter().map(values_of).collect())
}

/// Of rows that start with an id and a score.
pub fn hits(rows: &Rows) -> Vec<Hit> {
    rows.iter().map(|row| (row[0].integer(), row[1].real())).collect()
}

fn values_of(row: &inlay_tests::postgres::Row) -> Vec<Value> {
    (0..row.len()).map(|at| row.get(at)).collect()
}
