//! Finds an index's source and its columns, whatever migrations have called them since.
//!
//! SQLite's own renames rewrite the triggers and the [seal](super::seal). Many tools rename a column
//! by copying the table instead, which leaves only one clue: a new name in the old one's place. That
//! is a *guess*, which counts once the [rows bear it out](super::evidence).

use inlay_core::{CAN_WRITE, Error, Result};

use super::seal::{self, Seal};
use super::{Declaration, joined, triggers};
use crate::ffi::{self, Connection};
use crate::schema::{Name, Objects, Table};

/// An index's source as it is now.
pub struct Located {
    pub table: Table,
    /// What the table calls each of the declaration's columns.
    pub names: Vec<String>,
    /// With the table's name and types, and the names in `watch`, brought up to date.
    pub declaration: Declaration,
    /// The names that are guesses, each after the one that it has replaced.
    pub guesses: Vec<(String, String)>,
    /// Whether each of those columns has the place and the type of the one that it has replaced.
    pub are_guesses_alike: bool,
    /// Whether the table has another name than when it was sealed.
    pub is_moved: bool,
    /// A column whose type or collation is not what it was when the triggers were made.
    pub retyped: Option<String>,
}

impl Located {
    /// Gives what has become of the source, if it cannot be read.
    pub fn find(
        db: Connection,
        index: &Name,
        declared: &Declaration,
        objects: &Objects,
    ) -> Result<Result<Self, String>> {
        let (seal, definition) = (Seal::read(index, objects), &declared.definition);
        let name = source_name(index, declared, objects);
        let watch = Vec::from_iter(definition.watch.iter().enumerate().map(|(number, watch)| {
            seal.as_ref()
                .and_then(|seal| seal.watch(number, watch))
                .unwrap_or_else(|| watch.clone())
        }));
        let read = match definition.is_view() {
            // A snapshot of a view is a table.
            true if !CAN_WRITE => return Err(Error::only_reads()),
            true => joined::read_view(db, &name, &watch, objects),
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
        let seal = seal.filter(|seal| seal.facts.read.len() == declared.columns.len());
        let last = last_names(index, declared, seal.as_ref(), &table, objects);
        let (mut names, mut guesses, mut is_in_place) = (Vec::new(), Vec::new(), true);
        for (at, column) in last.iter().enumerate() {
            // A table that was made again may have the first names.
            let first = || table.column(&declared.columns[at].name);
            if let Some(found) = table.column(column).or_else(first) {
                names.push(found.name.clone());
            } else if let Some(guess) =
                seal.as_ref().and_then(|seal| guess(seal, &last, at, &table))
            {
                is_in_place &= guess.is_in_place;
                let guess = guess.name;
                guesses.push((column.clone(), guess.clone()));
                names.push(guess);
            } else {
                return Ok(Err(lacks_column(&table, column)));
            }
        }
        let key = &names[..declared.key().len()];
        if definition.is_view() {
            table.assume_unique(key);
        }
        if table.unique_on(key).is_none() {
            return Ok(Err(format!("the key ({}) is no longer unique", key.join(", "))));
        }
        let mut declaration = declared.adapted(&table, &names);
        declaration.definition.watch = watch;
        let sealed = seal.as_ref().map_or(&declared.columns, |seal| &seal.facts.read);
        let at =
            declaration.columns.iter().zip(sealed).position(|(now, then)| !now.is_typed_as(then));
        // Versions of SQLite differ on a view's types, whose DDL and tables are checked instead.
        let retyped = at.filter(|_| table.behind.is_none()).map(|at| names[at].clone());
        let is_guessed = |name: &String| guesses.iter().any(|(_, guess)| guess == name);
        let mut typed = names.iter().zip(declaration.columns.iter().zip(sealed));
        let are_guesses_alike = is_in_place
            && typed.all(|(name, (now, then))| !is_guessed(name) || now.is_typed_as(then));
        let facts = seal.as_ref().map(|seal| &seal.facts);
        let is_moved = facts.is_some_and(|facts| !index.sibling(&facts.source).is(&table.name));
        Ok(Ok(Self { table, names, declaration, guesses, are_guesses_alike, is_moved, retyped }))
    }

    /// The source of a new index that takes this one's place, and has today's triggers.
    pub fn for_new_index(mut self) -> Self {
        self.declaration.is_format_1 = false;
        self
    }

    /// Whether the key is a rowid that SQLite is free to renumber.
    pub fn has_implicit_key(&self) -> bool {
        self.declaration.key()[0].is_rowid && self.table.has_implicit_rowid()
    }

    /// Refuses a view in which a change may affect keys that `watch` does not lead to.
    pub fn check_links(&self, db: Connection) -> Result<()> {
        let key = &self.names[..self.declaration.key().len()];
        joined::check_links(db, &self.table, key, &self.declaration.definition.watch)
    }

    /// What is wrong with the source if its guesses are.
    pub fn without_guesses(&self) -> Option<String> {
        self.guesses.first().map(|(lost, _)| lacks_column(&self.table, lost))
    }
}

/// The first of the source's known names that is in use, or else the latest.
pub fn source_name(index: &Name, declared: &Declaration, objects: &Objects) -> Name {
    let seal = Seal::read(index, objects);
    // The seal comes first: under `legacy_alter_table`, the triggers stay with a table that is
    // renamed to make way for its copy.
    let known = [
        seal.as_ref().and_then(Seal::source).map(|(name, _)| name),
        triggers::table_of(index, objects).map(str::to_owned),
        // Once the index has been sealed under a new name, another table may take the first.
        Some(seal.map_or_else(|| declared.definition.source.clone(), |seal| seal.facts.source)),
    ];
    let known = Vec::from_iter(known.into_iter().flatten());
    let in_use = known.iter().find(|name| objects.holder_of("table", name).is_some());
    index.sibling(in_use.unwrap_or(&known[0]))
}

/// What each of the declaration's columns was last known to be called.
fn last_names(
    index: &Name,
    declared: &Declaration,
    seal: Option<&Seal<'_>>,
    table: &Table,
    objects: &Objects,
) -> Vec<String> {
    let is_triggered =
        triggers::table_of(index, objects).is_some_and(|name| index.sibling(name).is(&table.name));
    let in_triggers = is_triggered.then(|| triggers::column_names(index, objects));
    let in_seal = seal.and_then(Seal::source).map(|(_, names)| names);
    // A view that has not been made again keeps its columns in their places through any rename.
    let in_place = seal.filter(|seal| {
        table.behind.is_some()
            && seal.facts.all.len() == table.columns.len()
            && !seal::has_newer_view(index, table, objects)
    });
    let in_place = in_place.map(|seal| {
        let places = seal.facts.read.iter().filter_map(|column| place_of(seal, &column.name));
        places.map(|place| table.columns[place].name.clone()).collect()
    });
    let sealed = seal.map_or(&declared.columns, |seal| &seal.facts.read);
    let is_whole = |names: &Vec<String>| names.len() == sealed.len();
    let found = [in_triggers, in_seal, in_place].into_iter().flatten().find(is_whole);
    found.unwrap_or_else(|| sealed.iter().map(|column| column.name.clone()).collect())
}

struct Guess {
    name: String,
    is_in_place: bool,
}

/// The new column that stands where the lost one at this position in `last` stood: as far behind the
/// nearest column that is still there, with only new ones between them. Failing that, the only new
/// column of a table that has lost no other.
fn guess(seal: &Seal<'_>, last: &[String], at: usize, table: &Table) -> Option<Guess> {
    if table.behind.is_some() {
        return None;
    }
    let mut old = seal.facts.all.clone();
    for (column, name) in seal.facts.read.iter().zip(last) {
        old[place_of(seal, &column.name)?].clone_from(name);
    }
    let now = Vec::from_iter(table.columns.iter().map(|column| &column.name));
    let place_now = |name: &String| now.iter().position(|own| own.eq_ignore_ascii_case(name));
    let is_new = |own: &&String| !old.iter().any(|name| name.eq_ignore_ascii_case(own));
    let before = &old[..place_of(seal, &seal.facts.read[at].name)?];
    let lost = before.iter().rev().take_while(|name| place_now(name).is_none()).count();
    let start = before.iter().rev().find_map(place_now).map_or(0, |place| place + 1);
    if let Some(run) = now.get(start..=start + lost).filter(|run| run.iter().all(is_new)) {
        return Some(Guess { name: run[lost].clone(), is_in_place: true });
    }
    let [only] = Vec::from_iter(now.iter().copied().filter(is_new))[..] else { return None };
    (now.len() == old.len()).then(|| Guess { name: only.clone(), is_in_place: false })
}

fn place_of(seal: &Seal<'_>, name: &str) -> Option<usize> {
    seal.facts.all.iter().position(|other| other == name)
}

fn lacks_column(table: &Table, column: &str) -> String {
    format!("table \"{}\" has no column \"{column}\"", table.name)
}
