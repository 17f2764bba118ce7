//! How an index stands to its table under one version of the schema.
//!
//! Some changes fire no trigger. The declaration, the seal and the triggers' own text are the
//! fingerprint of what the index relies on, and are compared with the schema whenever that changes.

use std::cell::OnceCell;

use inlay_core::{Error, Result};

use super::located::source_name;
use super::shared::Survey;
use super::triggers::{self, Fault, Triggers};
use super::{Declaration, Located, Source, parts, storage};
use crate::ffi::Connection;
use crate::schema::{Name, Objects};

pub struct Attachment {
    pub source_name: Name,
    /// The table as the index reads it, or why it cannot be read.
    pub source: Result<Source>,
    /// Why writes to the table may go unrecorded, if they may.
    pub problem: Option<Error>,
    /// See [`Fault::Outdated`].
    pub has_outdated_triggers: bool,
    /// What the [rows say](super::evidence) of the source's guessed names, once they have been asked.
    pub verdict: OnceCell<bool>,
    /// Whether another trigger may end a statement, or search, between a write and the triggers
    /// after it.
    pub may_skip_triggers: bool,
    /// Whether the user has triggers, which may run between the queueing of a key and its write.
    pub has_other_triggers: bool,
    /// Whether rows that this connection reads may be rolled back by another.
    pub reads_uncommitted: bool,
}

impl Attachment {
    /// Fails with [`Error::NoIndex`] if the index is gone, or is no longer this one.
    pub fn inspect(
        db: Connection,
        index: &Name,
        declared: &Declaration,
        survey: &Survey,
    ) -> Result<Self> {
        let objects = &survey.objects;
        let own = objects.find("table", &index.object);
        if !own.and_then(Declaration::of).is_some_and(|own| own.as_ref() == Ok(declared)) {
            return Err(Error::no_index(&index.to_string(), [""; 0]));
        }
        let announced = triggers::announced_names(index, objects);
        let located = Located::find(db, index, declared, objects)?;
        let fault = match &located {
            Ok(located) => fault(index, located, &announced, objects),
            Err(reason) => Some(Fault::Broken(reason.clone())),
        };
        let tables = storage::table_names(index, declared.has_plain_triggers());
        let missing = tables.iter().find(|table| !parts::has_storage(table, objects));
        let damage =
            missing.map(|table| Error::Damaged(format!("table \"{}\" is missing", table.object)));
        Ok(Self {
            source_name: match &located {
                Ok(located) => located.table.name.clone(),
                Err(_) => source_name(index, declared, objects),
            },
            source: located
                .map(|located| Source::new(db, index, located, &announced))
                .map_err(Error::Detached),
            has_outdated_triggers: matches!(fault, Some(Fault::Outdated)),
            problem: damage.or(match fault {
                Some(Fault::Broken(reason)) => Some(Error::Detached(reason)),
                _ => None,
            }),
            verdict: OnceCell::new(),
            may_skip_triggers: survey.may_skip_triggers(index),
            has_other_triggers: survey.has_other_triggers,
            reads_uncommitted: survey.reads_uncommitted,
        })
    }

    pub fn source(&self) -> Result<&Source> {
        self.source.as_ref().map_err(Error::clone)
    }
}

fn fault(
    index: &Name,
    located: &Located,
    announced: &[String],
    objects: &Objects,
) -> Option<Fault> {
    let fault = Triggers::new(index, located, announced).fault(objects);
    let broken = match &fault {
        Some(Fault::Broken(reason)) => Some(reason.clone()),
        _ => None,
    };
    let retyped = |name: &String| format!("column \"{name}\" has another type or collation");
    let unkept = || {
        let keeper = parts::find(index, "index", triggers::ROWID_KEEPER, objects);
        let is_kept =
            keeper.is_some_and(|keeper| index.sibling(&keeper.table).is(&located.table.name));
        (located.has_implicit_key() && !is_kept)
            .then(|| format!("index \"{}\" is missing", index.part(triggers::ROWID_KEEPER).object))
    };
    let reason = located.without_guesses().or(broken).or(located.retyped.as_ref().map(retyped));
    // A seal under the table's new name can follow it through a rebuild that renames it first.
    let moved = located.is_moved.then_some(Fault::Outdated);
    reason.or_else(unkept).map(Fault::Broken).or(fault).or(moved)
}
