//! Triggers that write to the queue in plain SQL, which any program can fire without the extension.
//!
//! Keys are queued before a write, since another trigger or `OR FAIL` can keep the write and skip
//! the triggers after it. Those queue a key only if it is not the one that was just queued.
//!
//! `REPLACE` fires no trigger for the rows that it evicts, so the triggers look them up in each
//! unique index that the table had when they were made. A migration may since have changed those:
//!
//! | It has | Then |
//! | --- | --- |
//! | added one | a write leaves a [doubt](storage::DOUBT) in the queue, and the extension looks for rows that are gone |
//! | dropped one | its look-up is skipped, since that would scan the table |
//! | dropped its column too | the column's name leads to a NULL, so SQLite allows that |
//!
//! Telling these takes a scan of the schema, which the extension's [wake-up](super::wake) spares.

use inlay_core::definition::quote_name;

use super::storage::{self, key_names};
use super::wake;
use crate::schema::{Name, Table, Unique, join, quote_text};

pub struct Plain<'a> {
    pub index: &'a Name,
    pub table: &'a Table,
    /// The columns to queue.
    pub queued: &'a [String],
    pub role: Role<'a>,
    pub edition: Edition<'a>,
}

pub enum Edition<'a> {
    /// With the name of one of these triggers, by which they learn their table's name of the day.
    Current(&'a Name),
    /// Those of release 0.1.0, which trust the table's unique indexes to stay. Behind a view, each
    /// ends with this statement.
    Format1(&'a str),
}

#[derive(Clone, Copy)]
pub enum Role<'a> {
    /// The table is the source, and these are the columns that the index reads.
    Source(&'a [String]),
    /// The table is behind a view, under this entry of `watch`, and the view reads these columns.
    Watch(usize, &'a [String]),
}

impl Plain<'_> {
    /// The text after each trigger's name, in the order of [`super::triggers::SUFFIXES`].
    pub fn bodies(&self) -> [String; 5] {
        let table = quote_name(&self.table.name.object);
        let (wake_up, check, notice) = match self.edition {
            Edition::Current(trigger) => {
                (format!("  SELECT {};\n", wake::call(self.index)), self.check_uniques(trigger), "")
            }
            Edition::Format1(notice) => (String::new(), String::new(), notice),
        };
        let (old, new) = (self.values("old"), self.values("new"));
        let is_new = self.is_not_last(&new);
        let moves = if self.queued.is_empty() { "0".to_owned() } else { changed(self.queued) };
        let (has_changed, may_change) = match self.role {
            Role::Watch(..) => (String::new(), "1".to_owned()),
            // Before an update, a generated column does not have its new value.
            Role::Source(read)
                if read
                    .iter()
                    .filter_map(|name| self.table.column(name))
                    .any(|c| c.is_generated) =>
            {
                (format!("({}) AND ", changed(read)), "1".to_owned())
            }
            Role::Source(read) => (
                format!("({}) AND ", changed(read)),
                changed(read) + &self.or_moves_in_a_unique(read),
            ),
        };
        let written = self.insert(true, &new, "");
        [
            format!("AFTER INSERT ON {table}\nWHEN {is_new}\nBEGIN\n{written}END"),
            format!("AFTER UPDATE ON {table}\nWHEN {has_changed}{is_new}\nBEGIN\n{written}END"),
            format!(
                "BEFORE DELETE ON {table} BEGIN\n{wake_up}{}{}{notice}END",
                self.pin_columns(),
                self.insert(false, &old, "")
            ),
            format!(
                "BEFORE INSERT ON {table} BEGIN\n{check}{}{}{notice}END",
                self.evictions(false),
                self.insert(true, &self.coming(), "")
            ),
            format!(
                "BEFORE UPDATE ON {table} BEGIN\n{check}{}{}{}{notice}END",
                self.evictions(true),
                self.insert(false, &old, &format!("WHERE {moves}")),
                self.insert(true, &new, &format!("WHERE {may_change}"))
            ),
        ]
    }

    /// A statement that wakes the extension, and leaves a doubt if the table has a unique index that
    /// these triggers do not know.
    fn check_uniques(&self, trigger: &Name) -> String {
        let (objects, trigger) = (self.schema_table(), quote_text(&trigger.object));
        let known = self.table.uniques.iter().filter_map(|unique| unique.ddl.as_deref());
        format!(
            "  INSERT INTO {} (id) SELECT {} WHERE {} IS NOT NULL AND EXISTS (\n    \
             SELECT 1 FROM {objects} WHERE type = 'index' AND sql GLOB 'CREATE UNIQUE*' AND sql NOT IN ({})\n    \
             AND tbl_name = (SELECT tbl_name FROM {objects} WHERE type = 'trigger' AND name = {trigger}) COLLATE NOCASE\n  \
             ) ON CONFLICT DO NOTHING;\n",
            self.queue(),
            storage::DOUBT,
            wake::call(self.index),
            join(known, ", ", quote_text)
        )
    }

    fn schema_table(&self) -> &'static str {
        if self.index.schema == "temp" { "sqlite_temp_master" } else { "sqlite_master" }
    }

    /// A further condition: an update changes a row's place in a unique index, by a column that is not
    /// `read`. Another trigger can so move a row into the way of a `REPLACE` that has looked already.
    fn or_moves_in_a_unique(&self, read: &[String]) -> String {
        let conditions = self.table.uniques.iter().filter_map(|unique| unique.condition.as_deref());
        let tested = self.table.columns_in(&join(conditions, " ", String::from));
        let mut columns = self.table.unique_columns();
        columns.extend(tested.into_iter().map(|column| column.name.clone()));
        columns.retain(|name| !read.contains(name));
        if columns.is_empty() || matches!(self.edition, Edition::Format1(_)) {
            return String::new();
        }
        let nulls = nulls_for(&columns);
        format!(
            "\n  OR (SELECT (SELECT {}) FROM {nulls} AS new, {nulls} AS old)",
            changed(&columns)
        )
    }

    /// A statement that does nothing but name the columns that the view reads, each as a string and
    /// as a column. SQLite then refuses to drop one, even while the view is gone. A rename changes
    /// the column and not the string, and so is noticed.
    fn pin_columns(&self) -> String {
        let Role::Watch(_, read @ [_, ..]) = self.role else { return String::new() };
        let pin = |name: &String| format!("{} IS old.{}", quote_text(name), quote_name(name));
        format!("  SELECT {} WHERE 0;\n", join(read, ", ", pin))
    }

    fn values(&self, row: &str) -> Vec<String> {
        self.queued.iter().map(|name| format!("{row}.{}", quote_name(name))).collect()
    }

    /// A statement that queues `values`, of a row that `is_new` or is leaving.
    fn insert(&self, is_new: bool, values: &[String], rest: &str) -> String {
        let bytes = match self.role {
            Role::Watch(number, _) => storage::watch_marker(number).to_string(),
            Role::Source(read) if is_new => match self.edition {
                Edition::Current(_) => length_of(&read[self.queued.len()..], "new"),
                Edition::Format1(_) => length_of(read, "new"),
            },
            Role::Source(_) => "0".to_owned(),
        };
        let columns = [vec!["bytes".to_owned()], key_names(values.len())].concat().join(", ");
        let values = [&[bytes], values].concat().join(", ");
        format!("  INSERT INTO {} ({columns}) SELECT {values} {rest};\n", self.queue())
    }

    fn queue(&self) -> String {
        quote_name(&self.index.part(storage::PLAIN_QUEUE).object)
    }

    /// A condition: the queue's last entry is not for these values.
    fn is_not_last(&self, values: &[String]) -> String {
        let kind = match self.role {
            Role::Watch(number, _) => format!("= {}", storage::watch_marker(number)),
            Role::Source(_) => ">= 0".to_owned(),
        };
        let names = key_names(values.len());
        let same =
            join(names.iter().zip(values), "", |(name, value)| format!(" AND {name} IS +{value}"));
        let queue = self.queue();
        format!(
            "NOT EXISTS (SELECT 1 FROM {queue} WHERE id = (SELECT max(id) FROM {queue}) AND bytes {kind}{same})"
        )
    }

    /// The values that a row about to be inserted will have. A rowid that SQLite has yet to choose
    /// shows as -1, so its choice is worked out here.
    fn coming(&self) -> Vec<String> {
        let table = &self.table.name.object;
        let value = |name: &String| {
            let column = quote_name(name);
            if !self.table.column(name).is_some_and(|column| column.is_rowid) {
                return format!("new.{column}");
            }
            let mut last = format!("ifnull((SELECT max({column}) FROM {}), 0)", quote_name(table));
            if self.table.autoincrements {
                let used =
                    format!("SELECT seq FROM sqlite_sequence WHERE name = {}", quote_text(table));
                last = format!("max({last}, ifnull(({used}), 0))");
            }
            format!("CASE new.{column} WHEN -1 THEN {last} + 1 ELSE new.{column} END")
        };
        self.queued.iter().map(value).collect()
    }

    /// Statements that queue the rows that `REPLACE` would evict, for which no trigger fires.
    fn evictions(&self, is_update: bool) -> String {
        let table = self.table;
        let new_value =
            |name: &str| match table.column(name).and_then(|c| c.default_for_null.as_ref()) {
                Some(default) => format!("ifnull(new.{}, {default})", quote_name(name)),
                None => format!("new.{}", quote_name(name)),
            };
        let identity: Vec<String> = match table.columns.iter().find(|column| column.is_rowid) {
            Some(rowid) => vec![quote_name(&rowid.name)],
            None => table
                .uniques
                .iter()
                .take(1)
                .flat_map(|key| &key.terms)
                .map(|t| t.sql.clone())
                .collect(),
        };
        let is_other = (is_update && !identity.is_empty()).then(|| {
            format!("NOT ({})", join(&identity, " AND ", |name| format!("{name} IS old.{name}")))
        });
        let queued: Vec<String> = self.queued.iter().map(|name| quote_name(name)).collect();
        let evict = |unique: &Unique| {
            let equal = unique.terms.iter().map(|term| {
                let (sql, collation) = (&term.sql, quote_name(&term.collation));
                let value = term.column.as_deref().map(new_value).unwrap_or_else(|| {
                    let row = join(table.columns_in(sql), "", |column| {
                        let (name, collation) =
                            (quote_name(&column.name), quote_name(&column.collation));
                        format!(", {} COLLATE {collation} AS {name}", new_value(&column.name))
                    });
                    format!("(SELECT {sql} FROM (SELECT 0{row}))")
                });
                format!("{sql} = {value} COLLATE {collation}")
            });
            let conditions = join(
                equal.chain(unique.condition.clone()).chain(is_other.clone()),
                " AND ",
                |sql| sql,
            );
            let rows = format!("FROM {} WHERE {conditions}", quote_name(&table.name.object));
            let (Edition::Current(_), Some(ddl)) = (&self.edition, &unique.ddl) else {
                return self.insert(false, &queued, &rows);
            };
            let columns = table.columns_in(&conditions).into_iter().map(|column| &column.name);
            let values =
                Vec::from_iter(queued.iter().map(|name| format!("(SELECT {name} {rows})")));
            let rest = format!(
                "FROM {} AS new\n    WHERE CASE WHEN {} IS NULL OR EXISTS (SELECT 1 FROM {} WHERE sql = {})\n    \
                 THEN EXISTS (SELECT 1 {rows}) END",
                nulls_for(columns),
                wake::call(self.index),
                self.schema_table(),
                quote_text(ddl)
            );
            self.insert(false, &values, &rest)
        };
        // Before an update, SQLite computes a generated column from only the columns that triggers
        // read, so this trigger must mention them all.
        let unique = table.unique_columns();
        let is_generated =
            |name: &String| table.column(name).is_some_and(|column| column.is_generated);
        let mention = (is_update && unique.iter().any(is_generated)).then(|| {
            let new = |name: &String| format!("new.{}", quote_name(name));
            match self.edition {
                Edition::Current(_) => format!(
                    "  SELECT {} FROM {} AS new;\n",
                    join(&unique, ", ", |name| format!("(SELECT {})", new(name))),
                    nulls_for(&unique)
                ),
                Edition::Format1(_) => format!("  SELECT {};\n", join(&unique, ", ", new)),
            }
        });
        mention.into_iter().chain(table.distinct_uniques().map(evict)).collect()
    }
}

/// A row of NULLs. Under the name `new` or `old`, it gives a subquery those of these columns that the
/// table has lost, be they named alone or as that row's.
fn nulls_for<'n>(columns: impl IntoIterator<Item = &'n String>) -> String {
    format!("(SELECT 0{})", join(columns, "", |name| format!(", NULL AS {}", quote_name(name))))
}

/// A condition that holds if an update changes any of these columns. Plain `IS NOT` would miss a
/// change of case under `NOCASE`, and one from 1 to 1.0.
pub fn changed(names: &[String]) -> String {
    join(names, "\n  OR ", |name| {
        let name = quote_name(name);
        format!(
            "(old.{name} IS NOT new.{name} COLLATE BINARY OR typeof(old.{name}) <> typeof(new.{name}))"
        )
    })
}

/// The summed lengths of these columns of `row`.
pub fn length_of(names: &[String], row: &str) -> String {
    let length = |name: &String| format!("ifnull(length({row}.{}), 0)", quote_name(name));
    if names.is_empty() { "0".to_owned() } else { join(names, " + ", length) }
}
