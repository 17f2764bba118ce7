//! Tells the objects that Inlay made for an index from a user's objects that have their names.
//!
//! A name proves nothing: an index does not use all of those that derive from its own, and a user
//! may drop a part and reuse its name. So a part is known by its DDL too, and every statement that
//! drops, replaces or adopts an object asks here first.

use inlay_core::{Error, Result};

use super::seal::{SEAL, SEAL_QUERY};
use super::storage::PLAIN_QUEUE;
use super::triggers::{REFUSAL, ROWID_KEEPER, SUFFIXES, WATCH};
use super::{Declaration, NEXT, SHADOW_TABLES, live_of};
use crate::ffi::Connection;
use crate::schema::tokens::{self, Token};
use crate::schema::{Affinity, Name, Object, Objects};
use crate::snapshot::ORIGINALS;

/// The names that must be free for a new index: its own, and those of its usual parts.
pub fn reserved_names(index: &Name) -> Vec<Name> {
    let parts = SHADOW_TABLES.iter().chain(&SUFFIXES).chain(&[PLAIN_QUEUE, SEAL, ROWID_KEEPER]);
    std::iter::once(index.clone()).chain(parts.map(|suffix| index.part(suffix))).collect()
}

/// Whether Inlay made `object` for the index with this name.
pub fn is_part_of(index: &str, object: &Object) -> bool {
    let Some((start, rest)) = object.name.split_at_checked(index.len()) else { return false };
    let Some(suffix) = rest.strip_prefix('_') else { return false };
    if !start.eq_ignore_ascii_case(index) {
        return false;
    }
    let ends_with = |ending: &str| tokens::ends_with(&object.sql, ending);
    match (object.kind.as_str(), suffix) {
        ("table", NEXT) => Declaration::is_index(object),
        ("table", _) => is_storage(object, suffix),
        ("index", ROWID_KEEPER) => ends_with("(0) WHERE 0"),
        ("view", SEAL) => ends_with(SEAL_QUERY),
        ("trigger", SEAL) => object.table == object.name && only_selects_a_constant(object),
        ("trigger", _) => is_trigger_suffix(suffix) && serves(index, object),
        _ => false,
    }
}

/// The index's part of this kind and suffix, if it has one.
pub fn find<'a>(
    index: &Name,
    kind: &str,
    suffix: &str,
    objects: &'a Objects,
) -> Option<&'a Object> {
    let object = objects.find(kind, &index.part(suffix).object)?;
    is_part_of(&index.object, object).then_some(object)
}

/// Whether `table`, one of an index's [`Storage`](super::Storage) tables, exists and is Inlay's.
pub fn has_storage(table: &Name, objects: &Objects) -> bool {
    let suffix = table.object.rsplit('_').next().unwrap_or_default();
    objects.find("table", &table.object).is_some_and(|object| is_storage(object, suffix))
}

/// Fails if a user's object has the name of the index's part of this kind.
pub fn check_unclaimed(index: &Name, kind: &str, part: &Name, objects: &Objects) -> Result<()> {
    // A next generation keeps its chunks in the live index's table.
    let owners = [Some(index.clone()), live_of(index)];
    match objects.holder_of(kind, &part.object) {
        Some(holder) if !owners.iter().flatten().any(|one| is_part_of(&one.object, holder)) => {
            Err(in_the_way(index, holder))
        }
        _ => Ok(()),
    }
}

pub fn in_the_way(index: &Name, object: &Object) -> Error {
    Error::Invalid(format!(
        "index \"{}\" needs the name of {} \"{}\", which Inlay did not make for it; give that \
         another name, or drop it",
        live_of(index).as_ref().unwrap_or(index),
        object.kind,
        object.name
    ))
}

/// Drops the index's triggers and its seal.
pub fn drop_triggers(db: Connection, index: &Name, objects: &Objects) -> Result<()> {
    for kind in ["trigger", "view"] {
        for object in objects.iter() {
            if object.kind == kind && is_part_of(&index.object, object) {
                drop_object(db, index, object)?;
            }
        }
    }
    Ok(())
}

/// Drops whichever parts are left, but for the virtual table itself. An index that `is_replaced` by
/// its next generation leaves that, and the chunks that they share.
pub fn drop_all(db: Connection, index: &Name, is_replaced: bool, is_snapshot: bool) -> Result<()> {
    let objects = Objects::read(db, &index.schema)?;
    drop_triggers(db, index, &objects)?;
    let mut parts = vec![("index", ROWID_KEEPER)];
    if !is_replaced && live_of(index).is_none() {
        parts.extend([("table", NEXT), ("table", "chunks")]);
    }
    if is_snapshot {
        parts.push(("table", ORIGINALS));
    }
    parts.extend(["queue", PLAIN_QUEUE, "state"].map(|suffix| ("table", suffix)));
    for (kind, suffix) in parts {
        if let Some(object) = find(index, kind, suffix, &objects) {
            drop_object(db, index, object)?;
        }
    }
    Ok(())
}

/// Whether the index that keeps rowids was left on a table that is no longer the `source`.
pub fn has_stray_keeper(index: &Name, source: &Name, objects: &Objects) -> bool {
    find(index, "index", ROWID_KEEPER, objects)
        .is_some_and(|keeper| !index.sibling(&keeper.table).is(source))
}

fn drop_object(db: Connection, index: &Name, object: &Object) -> Result<()> {
    db.execute(&format!("DROP {} {}", object.kind, index.sibling(&object.name).sql()))
}

/// Whether a table has the columns of the storage table with this suffix. Their names count, and not
/// the whole DDL, which a framework spells in its own way when it replays a schema.
fn is_storage(table: &Object, suffix: &str) -> bool {
    if table.is_virtual_table() {
        return false;
    }
    let ddl = tokens::split(&table.sql);
    let mut columns = tokens::first_list(&ddl).0;
    let is_constraint =
        |first: &Token<'_>| ["PRIMARY", "CONSTRAINT", "UNIQUE"].iter().any(|w| first.is(w));
    columns.retain(|column| !column.first().is_none_or(is_constraint));
    let starts_with = |names: &[&str]| {
        columns.len() >= names.len()
            && columns.iter().zip(names).all(|(column, name)| column[0].names(name))
    };
    let keeps_any_value = |column: &[Token<'_>]| {
        column.get(1).is_none_or(|declared| Affinity::of(declared.text) == Affinity::Blob)
    };
    match suffix {
        "chunks" => columns.len() == 2 && starts_with(&["id", "bytes"]),
        "queue" | PLAIN_QUEUE => starts_with(&["id", "token", "bytes", "key1"]),
        "state" => {
            columns.len() == 2 && starts_with(&["name", "value"]) && keeps_any_value(columns[1])
        }
        ORIGINALS => columns.len() == 3 && starts_with(&["key", "field", "value"]),
        _ => false,
    }
}

fn is_trigger_suffix(suffix: &str) -> bool {
    match suffix.strip_prefix(WATCH).and_then(|rest| rest.split_once('_')) {
        Some((number, event)) => number.parse::<usize>().is_ok() && SUFFIXES.contains(&event),
        None => SUFFIXES.contains(&suffix),
    }
}

/// Whether a trigger inserts into the index or its plain queue, or guards a snapshot's table.
fn serves(index: &str, trigger: &Object) -> bool {
    let queue = format!("{index}_{PLAIN_QUEUE}");
    let mut tokens = tokens::each(&trigger.sql);
    while let Some(token) = tokens.next() {
        let is_own = |target: Token<'_>| target.names(index) || target.names(&queue);
        if token.text == REFUSAL || (token.is("INTO") && tokens.next().is_some_and(is_own)) {
            return true;
        }
    }
    false
}

fn only_selects_a_constant(trigger: &Object) -> bool {
    match tokens::split(&trigger.sql)[..] {
        [.., begin, select, _, semicolon, _] => {
            begin.is("BEGIN") && select.is("SELECT") && semicolon.is(";")
        }
        _ => false,
    }
}
