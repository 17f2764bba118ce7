//! What an index on a view adds to a [`Source`](super::Source): its `watch`, checked and ready to run.

use inlay_core::definition::{Watch, quote_name};
use inlay_core::{Error, Key, Result};

use super::storage::{key_names, read_key};
use crate::ffi::{self, Connection, Prepared};
use crate::schema::view::Behind;
use crate::schema::{Name, Object, Table, join, tokens};

/// Reads a view, and refuses it unless `watches` can follow it.
pub fn read_view(
    db: Connection,
    name: &Name,
    watches: &[Watch],
    objects: &[Object],
) -> Result<Option<Table>> {
    let Some(view) = Table::read_view(db, name, objects)? else { return Ok(None) };
    let tables = view.behind.as_ref().map_or(&[][..], |behind| &behind.tables);
    let names: Vec<String> = tables.iter().map(|table| table.name.bare()).collect();
    if let Some(problem) = Watch::missing(watches, names.iter().map(String::as_str)) {
        return Err(Error::Invalid(format!("{problem}, with inlay_ensure")));
    }
    for watch in watches {
        let what = format!("the entry of \"watch\" for {}", watch.table);
        let refuse = |problem: &str| Err(Error::Invalid(format!("{what} {problem}")));
        let table = tables.iter().find(|table| table.name.bare() == watch.table);
        for (table, name) in
            table.iter().flat_map(|table| watch.columns.iter().map(move |name| (table, name)))
        {
            match table.column(name) {
                None => return refuse(&format!("names the column \"{name}\", which is gone")),
                Some(column) if column.is_rowid && table.has_implicit_rowid() => {
                    return refuse(
                        "names a rowid, which VACUUM may change; give the table an INTEGER PRIMARY KEY",
                    );
                }
                Some(_) => {}
            }
        }
        if let Some(sql) = watch.sql() {
            let enclosed = format!("({sql}\n)");
            let tokens = tokens::split(&enclosed);
            if !matches!(tokens::first_list(&tokens), (items, []) if !items.is_empty()) {
                return refuse("is not one query; close its parentheses");
            }
            let written = tokens::split(watch.query.as_deref().unwrap_or_default());
            if written.iter().any(|token| token.text.starts_with(['?', '@', '$'])) {
                return refuse(
                    "has a parameter that would be NULL; write a column of the changed row as :name",
                );
            }
            let mut read = Behind::default();
            read.add(db, name, objects, (&what, &sql), true)?;
            if view.behind.as_ref().is_some_and(|behind| read.views.contains(&behind.views[0])) {
                return refuse(&Watch::misread(&name.bare(), true));
            }
            if let Some(other) =
                read.tables.iter().find(|table| !names.contains(&table.name.bare()))
            {
                return refuse(&Watch::misread(&other.name.bare(), false));
            }
        }
    }
    Ok(Some(view))
}

/// The query of each entry of `watch` that has one.
pub struct Queries {
    selects: Vec<Option<Prepared>>,
    watches: Vec<Watch>,
    key_columns: usize,
}

impl Queries {
    pub fn new(db: Connection, view: &Table, watches: &[Watch], key_columns: usize) -> Self {
        // A name without a schema must find the view's own table, wherever that is attached.
        let tables = view.behind.iter().flat_map(|behind| &behind.tables).map(|table| &table.name);
        let hidden = tables.filter(|name| name.unambiguous(db) != name.bare());
        let aliases = join(hidden, "", |name| {
            format!(
                "{} AS NOT MATERIALIZED (SELECT * FROM {}), ",
                quote_name(&name.object),
                name.sql()
            )
        });
        let key = key_names(key_columns).join(", ");
        let select = |sql: String| {
            db.prepared(format!(
                "WITH {aliases}\"keys found\"({key}) AS ({sql}\n) SELECT * FROM \"keys found\""
            ))
        };
        let selects = watches.iter().map(|watch| watch.sql().map(select)).collect();
        Self { selects, watches: watches.to_vec(), key_columns }
    }

    /// Fails unless each query compiles, and gives as many columns as the key has.
    pub fn check(&self) -> Result<()> {
        self.selects.iter().zip(&self.watches).try_for_each(|(select, watch)| {
            match select.as_ref().map(|select| select.query(&[])) {
                Some(Err(error)) if !ffi::is_fatal(&error) => Err(watch.is_refused(&error)),
                other => other.transpose().map(drop),
            }
        })
    }

    pub fn resolve(&self, watch: usize, values: &Key, visit: &mut dyn FnMut(Key)) -> Result<()> {
        let Some(Some(select)) = self.selects.get(watch) else { return Ok(()) };
        let mut row =
            select.query(&values.parts()?).map_err(|error| match ffi::is_fatal(&error) {
                true => error,
                false => Watch::has_broken(&error),
            })?;
        let failed = |error: Error| {
            if ffi::is_fatal(&error) { error } else { self.watches[watch].has_failed() }
        };
        while row.step().map_err(failed)? {
            visit(read_key(&row, 0..self.key_columns)?);
        }
        Ok(())
    }
}
