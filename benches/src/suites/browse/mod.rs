//! Completion, filters, sorting and facets, on tables with value fields.

pub mod completion;
mod completion_answers;
pub mod filters;
mod filters_tantivy;
pub mod pages;

use anyhow::Result;
use inlay_tests::Value;

use crate::engines::rows::fill;
use crate::engines::{Engine, SqlStore};
use crate::workshop::Workshop;

/// A table `docs (id, title, body, …)` with an index `docs_search`.
pub struct Source<'a> {
    pub name: String,
    pub rows: usize,
    /// The columns that follow, with their types.
    pub columns: &'a [(&'a str, &'a str)],
    pub fields: &'a str,
    /// The values of a row after its id, which counts from 1; before or after churn.
    pub row: &'a dyn Fn(usize, bool) -> Vec<Value>,
}

/// Whether churn changes a row.
fn is_churned(id: usize) -> bool {
    id % 10 == 3
}

impl Source<'_> {
    pub fn store(&self, shop: &Workshop, engine: Engine, after_churn: bool) -> Result<SqlStore> {
        let name =
            format!("{}{}{}", self.name, self.rows, if after_churn { "churned" } else { "" });
        let store = shop.kept(engine, &name, |name| {
            let store = match after_churn {
                false => self.load(shop.load(engine, name, &[])?.into_sql())?,
                true => {
                    self.churn(shop.copy_of(engine, self.store(shop, engine, false)?, name)?)?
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
