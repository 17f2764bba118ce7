//! How an index stands to its table under one version of the schema.
//!
//! Some changes fire no trigger. The declaration and the triggers' own text are the fingerprint of
//! what the index relies on, and are compared with the schema whenever that changes.

use std::rc::Rc;

use inlay_core::{Error, Result};

use super::triggers::{self, Triggers};
use super::{Declaration, Source, joined, storage};
use crate::ffi::{self, Connection};
use crate::schema::{self, Name, Object, Table, tokens};

pub struct Attachment {
    pub source_name: Name,
    /// The table as the index reads it, or why it cannot be read.
    pub source: Result<Source>,
    /// Why writes to the table may go unrecorded, if they may.
    pub problem: Option<Error>,
    /// Whether another trigger may end a statement, or search, between a write and the triggers
    /// after it.
    pub may_skip_triggers: bool,
    /// Whether the user has triggers, which may move a row into the way of a `REPLACE`.
    pub has_other_triggers: bool,
}

impl Attachment {
    /// Fails with [`Error::NoIndex`] if the index is gone, or is no longer this one.
    pub fn inspect(db: Connection, index: &Name, declaration: &Rc<Declaration>) -> Result<Self> {
        let objects = schema::objects(db, &index.schema)?;
        let own = objects.iter().find(|object| object.is("table", &index.object));
        if !own.and_then(Declaration::of).is_some_and(|own| own.as_ref() == Ok(declaration)) {
            return Err(Error::no_index(&index.to_string(), [""; 0]));
        }
        let source_name = source_name(index, declaration, &objects);
        let announced = triggers::announced_names(index, &objects);
        let mut problem = None;
        let source = match locate(db, index, declaration, &objects)? {
            Err(reason) => Err(Error::Detached(reason)),
            Ok((table, names)) => {
                let triggers = Triggers {
                    index,
                    declaration,
                    table: &table,
                    names: &names,
                    announced: &announced,
                };
                problem = table_problem(&triggers, &objects).map(Error::Detached);
                Ok(Source::new(db, index, declaration.clone(), table, &names, &announced))
            }
        };
        let tables = storage::table_names(index, declaration.has_plain_triggers());
        let mut shadows = tables.into_iter().map(|table| table.object);
        let missing = shadows.find(|name| !objects.iter().any(|object| object.is("table", name)));
        let damage = missing.map(|name| Error::Damaged(format!("table \"{name}\" is missing")));
        let temporary = schema::objects(db, "temp")?;
        let all = || objects.iter().chain(&temporary);
        let indexes: Vec<_> = all().filter(|object| Declaration::of(object).is_some()).collect();
        let is_users = |object: &&Object| {
            !indexes.iter().any(|index| triggers::is_part_of(&index.name, object))
        };
        let others: Vec<&Object> = all().filter(is_users).collect();
        let has_other_triggers = others.iter().any(|object| object.kind == "trigger");
        Ok(Self {
            has_other_triggers,
            problem: damage.or(source.as_ref().err().cloned()).or(problem),
            may_skip_triggers: others.iter().copied().any(stops_early)
                || (has_other_triggers && others.iter().any(|object| may_search(object, index))),
            source_name,
            source,
        })
    }

    pub fn source(&self) -> Result<&Source> {
        self.source.as_ref().map_err(Error::clone)
    }
}

/// The index's table and what it now calls each of the declaration's columns; or else what has
/// become of them.
pub fn locate(
    db: Connection,
    index: &Name,
    declaration: &Declaration,
    objects: &[Object],
) -> Result<Result<(Table, Vec<String>), String>> {
    let name = source_name(index, declaration, objects);
    let definition = &declaration.definition;
    let read = match definition.is_view() {
        true => joined::read_view(db, &name, &definition.watch, objects),
        false => Table::read(db, &name, objects),
    };
    let mut table = match read {
        Ok(Some(table)) => table,
        Ok(None) if definition.is_view() => return Ok(Err(format!("view \"{name}\" is gone"))),
        Ok(None) => return Ok(Err(format!("table \"{name}\" is gone"))),
        Err(error) if definition.is_view() && !ffi::is_fatal(&error) => {
            return Ok(Err(error.to_string()));
        }
        Err(error) => return Err(error),
    };
    let mut names = triggers::column_names(index, objects);
    if names.len() != declaration.columns.len() {
        names = declaration.columns.iter().map(|column| column.name.clone()).collect();
    }
    for column in &mut names {
        match table.column(column) {
            Some(found) => column.clone_from(&found.name),
            None => return Ok(Err(format!("table \"{name}\" has no column \"{column}\""))),
        }
    }
    let key = &names[..declaration.key().len()];
    if definition.is_view() {
        let ddl = table.behind.as_ref().map_or("", |behind| &behind.views[0]);
        if let Some(problem) = schema::select::crosses_keys(ddl, key, &definition.watch) {
            return Ok(Err(format!("view \"{name}\" {problem}")));
        }
        table.assume_unique(key);
    }
    if table.unique_on(key).is_none() {
        return Ok(Err(format!("the key ({}) is no longer unique", key.join(", "))));
    }
    Ok(Ok((table, names)))
}

/// Whether the key is a rowid that SQLite is free to renumber.
pub fn has_implicit_key(declaration: &Declaration, table: &Table) -> bool {
    declaration.key()[0].is_rowid && table.has_implicit_rowid()
}

fn source_name(index: &Name, declaration: &Declaration, objects: &[Object]) -> Name {
    index.sibling(triggers::table_of(index, objects).unwrap_or(&declaration.definition.source))
}

fn table_problem(triggers: &Triggers<'_>, objects: &[Object]) -> Option<String> {
    let Triggers { index, declaration, table, names, .. } = *triggers;
    let retyped = || {
        // Versions of SQLite differ on a view's types, whose DDL and tables are checked instead.
        table.behind.is_none().then_some(())?;
        let current = declaration.adapted(table, names).columns;
        let at = current.iter().zip(&declaration.columns).position(|(now, then)| now != then)?;
        Some(format!("column \"{}\" has another type or collation", names[at]))
    };
    let unkept = || {
        let keeper = index.part(triggers::ROWID_KEEPER).object;
        let is_on_table = |object: &Object| object.table.eq_ignore_ascii_case(&table.name.object);
        let is_kept =
            objects.iter().any(|object| object.is("index", &keeper) && is_on_table(object));
        (has_implicit_key(declaration, table) && !is_kept)
            .then(|| format!("index \"{keeper}\" is missing"))
    };
    triggers.problem(objects).or_else(retyped).or_else(unkept)
}

/// `RAISE(FAIL)`, `OR FAIL` and `RAISE(IGNORE)` keep what has been written, and skip what follows.
fn stops_early(object: &Object) -> bool {
    let has = |words: &[&str]| tokens::has_words(&object.sql, words);
    match object.kind.as_str() {
        "trigger" => has(&["FAIL"]) || has(&["RAISE", "(", "IGNORE"]),
        "table" => has(&["CONFLICT", "FAIL"]),
        _ => false,
    }
}

/// Whether a trigger, or a view that a trigger may read, names the index or one of our functions.
fn may_search(object: &Object, index: &Name) -> bool {
    let is_function = |name: &str| name.to_ascii_lowercase().starts_with("inlay_");
    let searches = |token: &tokens::Token<'_>| {
        token.names(&index.object) || token.name().is_some_and(|name| is_function(&name))
    };
    ["trigger", "view"].contains(&&*object.kind) && tokens::split(&object.sql).iter().any(searches)
}
