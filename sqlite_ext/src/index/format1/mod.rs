//! Follows a table by the triggers that release 0.1.0 made, which an index keeps until it is built
//! anew. Each inserts [`Event`]s into the index's virtual table: the event's name in `_query`, its
//! value in `_options`, and a key in the key's columns.

mod conflicts;
mod recorder;

use inlay_core::definition::quote_name;

pub use self::conflicts::Conflicts;
pub use self::recorder::{Message, Recorder};
use super::plain::{changed, length_of};
use super::triggers::Triggers;
use crate::schema::join;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Event {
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
    fn from_name(name: &[u8]) -> Option<Self> {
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

impl Triggers<'_> {
    /// The statement by which a trigger behind a view has its commit do upkeep.
    pub fn queued_event(&self) -> String {
        self.send(Event::Queued, "0", None) + ";\n"
    }

    /// The text after each trigger's name, in the order of [`super::triggers::SUFFIXES`].
    pub fn sending_events(&self) -> [String; 5] {
        let table = quote_name(&self.table.name.object);
        let written = self.send(Event::Written, &length_of(self.names, "new"), Some("new"));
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
        // The trigger compares values, since `UPDATE OF` misses generated columns and `SET rowid`.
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
}
