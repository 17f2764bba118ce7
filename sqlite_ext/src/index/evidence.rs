//! Tells a column that a copy of the table has renamed from a new one in a dropped one's place.
//!
//! The index knows a hash of each stored row, and the length of each queued one. A guess stands if as
//! many rows with values in the guessed columns speak for it as rows do against it. If none speaks for
//! it, as in an empty table, each column must also have the old one's place and type.

use std::collections::BTreeMap;
use std::rc::Rc;

use inlay_core::definition::quote_name;
use inlay_core::host::Change;
use inlay_core::{CAN_WRITE, Key, Result};

use super::plain::length_of;
use super::{Attachment, Handle, IndexHost, Located};
use crate::ffi;
use crate::schema::join;

/// The most queued rows that are compared.
const SAMPLED_KEYS: usize = 256;

/// What the index knows of a row.
enum Known {
    IsSame(bool),
    Length(i64),
}

/// True also if nothing is guessed.
pub fn bears_out_guesses(handle: &Rc<Handle>, attachment: &Rc<Attachment>) -> Result<bool> {
    let located = &attachment.source()?.located;
    // No one migrates a snapshot.
    if located.guesses.is_empty() || !CAN_WRITE {
        return Ok(located.guesses.is_empty());
    }
    if let Some(&verdict) = attachment.verdict.get() {
        return Ok(verdict);
    }
    let known = match known_rows(handle, attachment) {
        Err(error) if !ffi::is_fatal(&error) => Vec::new(),
        known => known?,
    };
    let verdict = weigh(handle, located, known)?;
    Ok(*attachment.verdict.get_or_init(|| verdict))
}

fn known_rows(handle: &Rc<Handle>, attachment: &Rc<Attachment>) -> Result<Vec<(Key, Known)>> {
    let stored = match handle.storage.manifest()? {
        Some(_) => IndexHost::searching(handle, attachment.clone(), None).compare_sample()?,
        None => Vec::new(),
    };
    let mut queued = BTreeMap::new();
    for entry in handle.storage.entries(None, usize::MAX)? {
        if let Change::Key { key, bytes } = entry.change {
            queued.insert(key, Known::Length(bytes.into()));
        }
    }
    let stored = stored.into_iter().map(|(key, is_same)| (key, Known::IsSame(is_same)));
    Ok(stored.chain(queued.into_iter().take(SAMPLED_KEYS)).collect())
}

fn weigh(handle: &Handle, located: &Located, known: Vec<(Key, Known)>) -> Result<bool> {
    let (key, others) = located.names.split_at(located.declaration.key().len());
    let select = handle.db.prepared(format!(
        "SELECT {}, {} FROM {} AS t WHERE {}",
        length_of(others, "t"),
        join(&located.guesses, " AND ", |(_, name)| format!("t.{} <> ''", quote_name(name))),
        located.table.name.sql(),
        join(key, " AND ", |name| format!("t.{} = ?", quote_name(name)))
    ));
    let (mut in_favour, mut against) = (0, 0);
    for (key, known) in known {
        let Some(row) = select.first(&key.parts()?)? else { continue };
        let agrees = match known {
            Known::IsSame(is_same) => is_same,
            Known::Length(length) => length == row.integer(0),
        };
        in_favour += usize::from(agrees && row.integer(1) != 0);
        against += usize::from(!agrees);
    }
    Ok(in_favour >= against && (in_favour > 0 || located.are_guesses_alike))
}
