//! The triggers. Unless they are [`Plain`], each inserts [`Event`]s into the index's virtual table: the event's name in
//! `_query`, its value in `_options`, and a key in the key's columns.
//!
//! SQLite rewrites their text when the source or a column is renamed, so they are also where the
//! current names are read from.

use inlay_core::Result;
use inlay_core::definition::quote_name;

use super::Declaration;
use super::plain::{Plain, Role};
use crate::ffi::Connection;
use crate::schema::{self, Name, Object, Table, join, quote_text, tokens};

pub const SUFFIXES: [&str; 5] =
    ["after_insert", "after_update", "before_delete", "before_insert", "before_update"];

/// A trigger that does nothing but come last, an order that dumps and `VACUUM` keep. One that
/// follows it has been dropped and made again, and may have missed writes in between. It sits on an
/// empty view of the same name: defensive mode refuses a schema with a trigger on a shadow table.
/// For an index on a view, it quotes the DDL that the rows were computed by.
pub const SEAL: &str = "seal";

/// With its number, starts the suffix of a trigger for an entry of `watch`.
const WATCH: &str = "watch";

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
    /// A plain trigger has written to the queue.
    Queued,
}

impl Event {
    pub fn from_name(name: &[u8]) -> Option<Self> {
        let all = [
            Self::Written,
            Self::Unique,
            Self::Inserting,
            Self::Updating,
            Self::Removed,
            Self::Queued,
        ];
        all.into_iter().find(|event| event.name().as_bytes() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Written => "written",
            Self::Removed => "removed",
            Self::Unique => "unique",
            Self::Inserting => "inserting",
            Self::Updating => "updating",
            Self::Queued => "queued",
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
        for (name, body) in self.all(&[]) {
            db.execute(&format!("CREATE TRIGGER {} {body}", name.sql()))?;
        }
        let seal = self.index.part(SEAL);
        let (seal, view) = (seal.sql(), quote_name(&seal.object));
        db.execute(&format!("CREATE VIEW {seal} AS SELECT 1 AS unused WHERE 0"))?;
        let quoted = self.views().map_or_else(|| "1".to_owned(), |ddl| quote_text(&ddl));
        db.execute(&format!(
            "CREATE TRIGGER {seal} INSTEAD OF DELETE ON {view} BEGIN SELECT {quoted}; END"
        ))
    }

    /// What is wrong with the triggers among `objects`, if anything.
    pub fn problem(&self, objects: &[Object]) -> Option<String> {
        let position = |name: &str| objects.iter().position(|object| object.is("trigger", name));
        let seal = self.index.part(SEAL).object;
        let Some(seal) = position(&seal) else {
            return Some(format!("trigger \"{seal}\" is missing"));
        };
        if let Some(views) = self.views() {
            let sealed =
                tokens::split(&objects[seal].sql).iter().rev().find_map(|token| token.string());
            if !sealed.is_some_and(|sealed| tokens::is_same(&sealed, &views)) {
                return Some(format!("view \"{}\" has been redefined", self.table.name));
            }
        }
        self.all(objects).into_iter().find_map(|(Name { object: name, .. }, body)| {
            let expected = format!("CREATE TRIGGER {} {body}", quote_name(&name));
            let problem = match position(&name) {
                None => "is missing",
                Some(at) if tokens::is_same(&objects[at].sql, &expected) => match at > seal {
                    true => "was dropped and made again",
                    false => return None,
                },
                Some(_) if self.table.behind.is_some() => {
                    "has been altered, or its table's columns or unique indexes have"
                }
                Some(_) if self.declaration.has_plain_triggers() => {
                    "has been altered, or its table's unique indexes have"
                }
                Some(_) => "has been altered",
            };
            Some(format!("trigger \"{name}\" {problem}"))
        })
    }

    fn views(&self) -> Option<String> {
        self.table.behind.as_ref().map(|behind| behind.views.join("\n;\n"))
    }

    /// Each trigger's name, and the text behind it. One among `objects` keeps the columns it pins.
    fn all(&self, objects: &[Object]) -> Vec<(Name, String)> {
        let (index, definition) = (self.index, &self.declaration.definition);
        let named = |prefix: String, bodies: [String; 5]| {
            SUFFIXES.map(|suffix| index.part(&format!("{prefix}{suffix}"))).into_iter().zip(bodies)
        };
        if definition.snapshot.is_some() {
            return ["insert", "update", "delete"].map(|event| self.refusal(event)).into();
        }
        let Some(behind) = &self.table.behind else {
            let (table, queued, role) = (self.table, self.key_names(), Role::Source(self.names));
            let plain = || Plain { index, table, queued, role, notice: None }.bodies();
            let bodies = if definition.is_manual() { plain() } else { self.bodies() };
            return named(String::new(), bodies).collect();
        };
        let watches = definition.watch.iter().enumerate().filter_map(|(number, watch)| {
            let table = behind.tables.iter().find(|table| table.name.bare() == watch.table)?;
            let notice =
                (!definition.is_manual()).then(|| self.send(Event::Queued, "0", None) + ";\n");
            let read = match find(index, &format!("{WATCH}{number}_before_delete"), objects) {
                Some(trigger) => pinned_columns(trigger),
                None => schema::select::columns_read(behind, table, self.names),
            };
            let plain = Plain {
                index,
                table,
                queued: &watch.columns,
                role: Role::Watch(number, &read),
                notice,
            };
            Some(named(format!("{WATCH}{number}_"), plain.bodies()))
        });
        watches.flatten().collect()
    }

    fn refusal(&self, event: &str) -> (Name, String) {
        let table = quote_name(&self.table.name.object);
        let message =
            "'a snapshot cannot be written; write to its source, or use inlay snapshot suppress'";
        let body = format!("BEFORE {event} ON {table} BEGIN SELECT RAISE(ABORT, {message}); END");
        (self.index.part(&format!("before_{event}")), body)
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

/// Whether this is one of the triggers of the index with this name, or its seal.
pub fn is_part_of(index: &str, object: &Object) -> bool {
    let rest = object
        .name
        .split_at_checked(index.len())
        .filter(|(start, _)| start.eq_ignore_ascii_case(index));
    rest.and_then(|(_, rest)| rest.strip_prefix('_')).is_some_and(|rest| {
        let numbered = rest.strip_prefix(WATCH).and_then(|rest| rest.split_once('_'));
        let numbered = numbered.filter(|(number, _)| number.parse::<usize>().is_ok());
        rest == SEAL || SUFFIXES.contains(&numbered.map_or(rest, |(_, suffix)| suffix))
    })
}

pub fn drop_all(db: Connection, index: &Name) -> Result<()> {
    for object in schema::objects(db, &index.schema)? {
        if object.kind == "trigger" && is_part_of(&index.object, &object) {
            db.execute(&format!("DROP TRIGGER {}", index.sibling(&object.name).sql()))?;
        }
    }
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

/// What the columns that a trigger pins were called when it was made.
fn pinned_columns(trigger: &Object) -> Vec<String> {
    let tokens = tokens::split(&trigger.sql);
    let is_pin = |run: &&[tokens::Token<'_>]| run[1].is("IS") && run[2].is("old");
    tokens.windows(3).filter(is_pin).filter_map(|run| run[0].string()).collect()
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
pub fn changed(names: &[String]) -> String {
    join(names, "\n  OR ", |name| {
        let name = quote_name(name);
        format!(
            "(old.{name} IS NOT new.{name} COLLATE BINARY OR typeof(old.{name}) <> typeof(new.{name}))"
        )
    })
}
