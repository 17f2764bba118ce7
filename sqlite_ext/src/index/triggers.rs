//! Which triggers an index has, and whether those in the schema are they.

use inlay_core::Result;
use inlay_core::definition::quote_name;

use super::plain::{Edition, Plain, Role};
use super::seal::{self, SEAL};
use super::{Declaration, Located, parts};
use crate::ffi::Connection;
use crate::schema::{self, Name, Object, Objects, Table, tokens};

pub const SUFFIXES: [&str; 5] =
    ["after_insert", "after_update", "before_delete", "before_insert", "before_update"];

/// The suffix of a trigger for an entry of `watch` starts with this and the entry's number.
pub const WATCH: &str = "watch";

/// What a snapshot's triggers say of any write, as a SQL string.
pub const REFUSAL: &str =
    "'a snapshot cannot be written; write to its source, or use inlay snapshot suppress'";

/// An empty index on a source with implicit rowids. `VACUUM` renumbers only tables that have none.
pub const ROWID_KEEPER: &str = "rowids";

pub enum Fault {
    /// They have recorded every write, or else left a doubt. New ones would be more thorough.
    Outdated,
    /// Writes may have gone unrecorded, for this reason.
    Broken(String),
}

pub struct Triggers<'a> {
    located: &'a Located,
    pub(super) index: &'a Name,
    pub(super) declaration: &'a Declaration,
    pub(super) table: &'a Table,
    pub(super) names: &'a [String],
    /// The columns whose values the triggers of format 1 announce before a write.
    pub(super) announced: &'a [String],
}

impl<'a> Triggers<'a> {
    pub fn new(index: &'a Name, located: &'a Located, announced: &'a [String]) -> Self {
        let Located { declaration, table, names, .. } = located;
        Self { located, index, declaration, table, names, announced }
    }

    /// Replaces the index's triggers and its seal. `objects` are those of its database before that.
    pub fn create(&self, db: Connection, objects: &Objects) -> Result<()> {
        let (triggers, seal) = (self.all(None), self.index.part(SEAL));
        parts::check_unclaimed(self.index, "view", &seal, objects)?;
        for name in triggers.iter().map(|(name, _)| name).chain([&seal]) {
            parts::check_unclaimed(self.index, "trigger", name, objects)?;
        }
        parts::drop_triggers(db, self.index, objects)?;
        for (name, body) in triggers {
            db.execute(&format!("CREATE TRIGGER {} {body}", name.sql()))?;
        }
        seal::create(db, self.index, self.located)
    }

    /// What is wrong with the triggers among `objects`, if anything.
    pub fn fault(&self, objects: &Objects) -> Option<Fault> {
        let broken = |name: &str, what| Some(Fault::Broken(format!("trigger \"{name}\" {what}")));
        let Some(seal) = find(self.index, SEAL, objects) else {
            return broken(&self.index.part(SEAL).object, "is missing");
        };
        // What has not been made again can differ only by a rename, or by the table's unique indexes.
        let may_age = !self.declaration.is_format_1
            && self.declaration.has_plain_triggers()
            && !seal::has_newer_view(self.index, self.table, objects);
        let mut fault = None;
        if !seal::quotes_views(seal, self.table) {
            if !may_age {
                let name = &self.table.name;
                return Some(Fault::Broken(format!("view \"{name}\" has been redefined")));
            }
            fault = Some(Fault::Outdated);
        }
        for (Name { object: name, .. }, body) in self.all(Some(objects)) {
            let Some(trigger) = objects.find("trigger", &name) else {
                return broken(&name, "is missing");
            };
            let expected = format!("CREATE TRIGGER {} {body}", quote_name(&name));
            if objects.is_newer(trigger, seal) {
                return broken(&name, "was dropped and made again");
            } else if tokens::is_same(&trigger.sql, &expected) {
                continue;
            } else if !(may_age && body.starts_with("BEFORE")) {
                return broken(&name, "no longer fits its table's columns or unique indexes");
            }
            fault = Some(Fault::Outdated);
        }
        fault
    }

    /// Each trigger's name, and the text that follows it. To compare with `existing` triggers, it
    /// takes from those the columns that they pin, which need only have been read when they were made.
    fn all(&self, existing: Option<&Objects>) -> Vec<(Name, String)> {
        let (index, definition) = (self.index, &self.declaration.definition);
        let names = |prefix: &str| SUFFIXES.map(|suffix| index.part(&format!("{prefix}{suffix}")));
        let plain = |prefix: &str, table, queued, role| {
            let (names, is_noticed) =
                (names(prefix), definition.is_view() && !definition.is_manual());
            let notice = if is_noticed { self.queued_event() } else { String::new() };
            let edition = match self.declaration.is_format_1 {
                true => Edition::Format1(&notice),
                false => Edition::Current(&names[0]),
            };
            let bodies = Plain { index, table, queued, role, edition }.bodies();
            Vec::from_iter(names.into_iter().zip(bodies))
        };
        if definition.snapshot.is_some() {
            return ["insert", "update", "delete"].map(|event| self.refusal(event)).into();
        }
        if !self.declaration.has_plain_triggers() {
            return names("").into_iter().zip(self.sending_events()).collect();
        }
        let Some(behind) = &self.table.behind else {
            return plain("", self.table, self.key_names(), Role::Source(self.names));
        };
        let watches = definition.watch.iter().enumerate().filter_map(|(number, watch)| {
            let table = behind.tables.iter().find(|table| table.name.bare() == watch.table)?;
            let prefix = format!("{WATCH}{number}_");
            let suffix = format!("{prefix}before_delete");
            let read = match existing.and_then(|objects| find(index, &suffix, objects)) {
                Some(trigger) => pinned_columns(trigger),
                None => schema::mentions::columns_read(behind, table, self.names),
            };
            Some((number, prefix, table, &watch.columns, read))
        });
        let watches = Vec::from_iter(watches);
        let triggers = watches.iter().flat_map(|(number, prefix, table, columns, read)| {
            plain(prefix, table, columns, Role::Watch(*number, read))
        });
        triggers.collect()
    }

    fn refusal(&self, event: &str) -> (Name, String) {
        let table = quote_name(&self.table.name.object);
        let body = format!("BEFORE {event} ON {table} BEGIN SELECT RAISE(ABORT, {REFUSAL}); END");
        (self.index.part(&format!("before_{event}")), body)
    }

    pub(super) fn key_names(&self) -> &[String] {
        &self.names[..self.declaration.key().len()]
    }
}

/// The table that the index's triggers are on.
pub fn table_of<'a>(index: &Name, objects: &'a Objects) -> Option<&'a str> {
    SUFFIXES
        .iter()
        .find_map(|suffix| find(index, suffix, objects))
        .map(|trigger| trigger.table.as_str())
}

/// What the triggers call the declaration's columns.
pub fn column_names(index: &Name, objects: &Objects) -> Vec<String> {
    new_columns(find(index, "after_update", objects))
}

/// The columns whose values the triggers announce.
pub fn announced_names(index: &Name, objects: &Objects) -> Vec<String> {
    new_columns(find(index, "before_insert", objects))
}

fn find<'a>(index: &Name, suffix: &str, objects: &'a Objects) -> Option<&'a Object> {
    parts::find(index, "trigger", suffix, objects)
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
        if run[0].is("new")
            && run[1].is(".")
            && let Some(name) = run[2].name().map(String::from)
            && !names.contains(&name)
        {
            names.push(name);
        }
    }
    names
}
