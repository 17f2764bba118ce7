//! The triggers. Each inserts [`Event`]s into the index's virtual table: the event's name in
//! `_query`, its value in `_options`, and a key in the key's columns.
//!
//! SQLite rewrites their text when the source or a column is renamed, so they are also where the
//! current names are read from.

use inlay_core::Result;
use inlay_core::definition::quote_name;

use super::Declaration;
use crate::ffi::Connection;
use crate::schema::{Name, Object, Table, join, tokens};

pub const SUFFIXES: [&str; 5] =
    ["after_insert", "after_update", "before_delete", "before_insert", "before_update"];

/// A trigger that does nothing but come last, an order that dumps and `VACUUM` keep. One that
/// follows it has been dropped and made again, and may have missed writes in between. It sits on an
/// empty view of the same name: defensive mode refuses a schema with a trigger on a shadow table.
pub const SEAL: &str = "seal";

/// An empty index on a source with implicit rowids. `VACUUM` renumbers only tables that have none.
pub const ROWID_KEEPER: &str = "rowids";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event {
    /// The row with this key has been written, and has about this many bytes to index.
    Written,
    /// This key is leaving the table.
    Removed,
    /// The coming row's value in the unique column whose position is in `_score`.
    Unique,
    /// A row with the values just given is about to be inserted.
    Inserting,
    /// The row with this key is about to take the values just given.
    Updating,
}

impl Event {
    pub fn from_name(name: &[u8]) -> Option<Self> {
        let all = [Self::Written, Self::Unique, Self::Inserting, Self::Updating, Self::Removed];
        all.into_iter().find(|event| event.name().as_bytes() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Written => "written",
            Self::Removed => "removed",
            Self::Unique => "unique",
            Self::Inserting => "inserting",
            Self::Updating => "updating",
        }
    }
}

pub struct Triggers<'a> {
    pub index: &'a Name,
    pub declaration: &'a Declaration,
    pub table: &'a Table,
    /// What the table now calls each of the declaration's columns.
    pub names: &'a [String],
    /// The columns whose values are announced before a write.
    pub announced: &'a [String],
}

impl Triggers<'_> {
    pub fn create(&self, db: Connection) -> Result<()> {
        drop_all(db, self.index)?;
        for (suffix, body) in SUFFIXES.iter().zip(self.bodies()) {
            db.execute(&format!("CREATE TRIGGER {} {body}", self.index.part(suffix).sql()))?;
        }
        let seal = self.index.part(SEAL);
        let (seal, view) = (seal.sql(), quote_name(&seal.object));
        db.execute(&format!("CREATE VIEW {seal} AS SELECT 1 AS unused WHERE 0"))?;
        db.execute(&format!(
            "CREATE TRIGGER {seal} INSTEAD OF DELETE ON {view} BEGIN SELECT 1; END"
        ))
    }

    /// What is wrong with the triggers among `objects`, if anything.
    pub fn problem(&self, objects: &[Object]) -> Option<String> {
        let position = |name: &str| objects.iter().position(|object| object.is("trigger", name));
        let seal = self.index.part(SEAL).object;
        let Some(seal) = position(&seal) else {
            return Some(format!("trigger \"{seal}\" is missing"));
        };
        SUFFIXES.iter().zip(self.bodies()).find_map(|(suffix, body)| {
            let name = self.index.part(suffix).object;
            let expected = format!("CREATE TRIGGER {} {body}", quote_name(&name));
            let problem = match position(&name) {
                None => "is missing",
                Some(at) if !tokens::is_same(&objects[at].sql, &expected) => "has been altered",
                Some(at) if at > seal => "was dropped and made again",
                Some(_) => return None,
            };
            Some(format!("trigger \"{name}\" {problem}"))
        })
    }

    /// The text behind each trigger's name, in the order of [`SUFFIXES`].
    fn bodies(&self) -> [String; 5] {
        let table = quote_name(&self.table.name.object);
        let bytes =
            join(self.names, " + ", |name| format!("ifnull(length(new.{}), 0)", quote_name(name)));
        let written = self.send(Event::Written, &bytes, Some("new"));
        let removed = self.send(Event::Removed, "0", Some("old"));
        let announce = join(self.announced.iter().enumerate(), "", |(position, name)| {
            format!(
                "  INSERT INTO {} (_query, _options, _score) SELECT '{}', new.{}, {position};\n",
                quote_name(&self.index.object),
                Event::Unique.name(),
                quote_name(name)
            )
        });
        let inserting = self.send(Event::Inserting, "0", None);
        let updating = self.send(Event::Updating, "0", Some("old"));
        // `UPDATE OF` would miss generated columns, and `SET rowid`.
        let (changed, key_changed) = (changed(self.names), changed(self.key_names()));
        [
            format!("AFTER INSERT ON {table} BEGIN\n{written};\nEND"),
            format!(
                "AFTER UPDATE ON {table}\nWHEN {changed}\nBEGIN\n\
                 {removed}\n  WHERE {key_changed};\n{written};\nEND"
            ),
            format!("BEFORE DELETE ON {table} BEGIN\n{removed};\nEND"),
            format!("BEFORE INSERT ON {table} BEGIN\n{announce}{inserting};\nEND"),
            format!("BEFORE UPDATE ON {table} BEGIN\n{announce}{updating};\nEND"),
        ]
    }

    /// A statement that sends an event, with the key of the row `old` or `new`.
    fn send(&self, event: Event, value: &str, row: Option<&str>) -> String {
        let (mut columns, mut key) = (String::new(), String::new());
        if let Some(row) = row {
            columns = join(self.declaration.key(), "", |c| format!(", {}", quote_name(&c.name)));
            key = join(self.key_names(), "", |name| format!(", {row}.{}", quote_name(name)));
        }
        let (index, event) = (quote_name(&self.index.object), event.name());
        format!("  INSERT INTO {index} (_query, _options{columns}) SELECT '{event}', {value}{key}")
    }

    fn key_names(&self) -> &[String] {
        &self.names[..self.declaration.key().len()]
    }
}

pub fn drop_all(db: Connection, index: &Name) -> Result<()> {
    let drop = |suffix| db.execute(&format!("DROP TRIGGER IF EXISTS {}", index.part(suffix).sql()));
    SUFFIXES.into_iter().try_for_each(drop)?;
    db.execute(&format!("DROP VIEW IF EXISTS {}", index.part(SEAL).sql()))
}

/// The table that the index's triggers are on.
pub fn table_of<'a>(index: &Name, objects: &'a [Object]) -> Option<&'a str> {
    SUFFIXES
        .iter()
        .find_map(|suffix| find(index, suffix, objects))
        .map(|trigger| trigger.table.as_str())
}

/// What the triggers call the declaration's columns.
pub fn column_names(index: &Name, objects: &[Object]) -> Vec<String> {
    new_columns(find(index, "after_update", objects))
}

/// The columns whose values the triggers announce.
pub fn announced_names(index: &Name, objects: &[Object]) -> Vec<String> {
    new_columns(find(index, "before_insert", objects))
}

fn find<'a>(index: &Name, suffix: &str, objects: &'a [Object]) -> Option<&'a Object> {
    let name = index.part(suffix).object;
    objects.iter().find(|object| object.is("trigger", &name))
}

/// Each column that a trigger reads as `new.column`, in order of first mention.
fn new_columns(trigger: Option<&Object>) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for run in tokens::split(trigger.map_or("", |trigger| &trigger.sql)).windows(3) {
        let name = run[2].name().filter(|_| run[0].is("new") && run[1].is("."));
        names.extend(name.map(String::from).filter(|name| !names.contains(name)));
    }
    names
}

/// SQL's own equality is too wide: it may ignore case, and takes 1 for 1.0.
fn changed(names: &[String]) -> String {
    join(names, "\n  OR ", |name| {
        let name = quote_name(name);
        format!(
            "(old.{name} IS NOT new.{name} COLLATE BINARY OR typeof(old.{name}) <> typeof(new.{name}))"
        )
    })
}
