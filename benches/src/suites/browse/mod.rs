//! Completion, filters, sorting and facets, on tables with value fields.

pub mod completion;
mod completion_answers;
pub mod filters;
mod filters_tantivy;

use std::io::Write;

use anyhow::{Result, ensure};
use inlay_tests::postgres::types::ToSql;
use inlay_tests::rusqlite::params_from_iter;
use inlay_tests::{Db, Host, Value};

use super::median_times;
use crate::engines::{Engine, SqlStore};
use crate::spelling;
use crate::workshop::Workshop;

type Rows = Vec<Vec<Value>>;
/// A statement of text parameters, ready to be timed.
type Statement<'a> = Box<dyn Fn(&[String]) -> Result<Rows> + 'a>;

/// A table `docs (id, title, body, …)` with an index `docs_search`.
struct Source<'a> {
    name: String,
    rows: usize,
    /// The columns that follow, with their types.
    columns: &'a [(&'a str, &'a str)],
    fields: &'a str,
    /// The values of a row after its id, which counts from 1; before or after churn.
    row: &'a dyn Fn(usize, bool) -> Vec<Value>,
}

/// Whether churn changes a row.
fn is_churned(id: usize) -> bool {
    id % 10 == 3
}

/// The same unrelated number for the same arguments.
fn scatter(id: usize, salt: u64) -> usize {
    fastrand::Rng::with_seed((id as u64) << 8 | salt).usize(..)
}

impl Source<'_> {
    fn store(&self, shop: &Workshop, engine: Engine, after_churn: bool) -> Result<SqlStore> {
        let name =
            format!("{}{}{}", self.name, self.rows, if after_churn { "churned" } else { "" });
        let store = shop.kept(engine, &name, |name| {
            let store = match after_churn {
                false => self.load(shop.load(engine, name, &[])?.into_sql())?,
                true => {
                    let copy = format!("{}_{name}", spelling(&engine));
                    self.churn(self.store(shop, engine, false)?.copy(shop, &copy)?)?
                }
            };
            store.settle();
            Ok(store.into())
        })?;
        Ok(store.into_sql())
    }

    fn load(&self, store: SqlStore) -> Result<SqlStore> {
        for (name, declared) in self.columns {
            store.db.run(&format!("ALTER TABLE docs ADD {name} {declared}"));
        }
        let row = |id: usize| [vec![Value::Integer(id as i64)], (self.row)(id, false)].concat();
        fill(&store.db, "docs", 3 + self.columns.len(), (1..=self.rows).map(row))?;
        store
            .db
            .try_rows("SELECT inlay_create('docs_search', 'docs', $1)", &[self.fields.into()])?;
        Ok(store)
    }

    /// Changes a tenth of the rows, ten to a commit.
    fn churn(&self, store: SqlStore) -> Result<SqlStore> {
        let mut ids: Vec<usize> = (1..=self.rows).filter(|&id| is_churned(id)).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut ids);
        let set: Vec<_> =
            self.columns.iter().zip(1..).map(|((name, _), at)| format!("{name} = ${at}")).collect();
        let mut update = store.prepare_write(&format!(
            "UPDATE docs SET {} WHERE id = ${}",
            set.join(", "),
            set.len() + 1
        ))?;
        for commit in ids.chunks(10) {
            store.db.run("BEGIN");
            for &id in commit {
                update(&[&(self.row)(id, true)[2..], &[Value::Integer(id as i64)]].concat())?;
            }
            store.db.run("COMMIT");
        }
        drop(update);
        Ok(store)
    }
}

/// Loads rows that hold no NULL.
fn fill(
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
fn prepare<'a>(db: &'a Db, sql: &str) -> Result<Statement<'a>> {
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
        Ok(rows.iter().map(|row| (0..row.len()).map(|at| row.get(at)).collect()).collect())
    }))
}

/// Each question's median time. `check` sees the answers of a first pass, which warms the caches,
/// and the timed ones must equal those.
fn time<Q, A: PartialEq>(
    shop: &Workshop,
    questions: &[Q],
    ask: impl Fn(&Q) -> Result<A>,
    check: impl Fn(usize, &A) -> Result<()>,
) -> Result<Vec<f64>> {
    let answers = questions.iter().map(&ask).collect::<Result<Vec<A>>>()?;
    answers.iter().enumerate().try_for_each(|(at, answer)| check(at, answer))?;
    let mut asked: Vec<(&Q, A)> = questions.iter().zip(answers).collect();
    median_times(
        &mut asked,
        shop.options.budget / 4.0,
        |(question, _)| ask(question),
        |(_, first), answer| {
            ensure!(answer == *first, "an answer changed");
            Ok(())
        },
    )
}
