//! What a connection keeps of an index between statements.

use std::rc::Rc;

use super::memo::Memo;
use crate::reading::highlight::{Finder, Highlighter};
use crate::reading::reader::ReadCaches;
use crate::reading::search::Search;
use crate::reading::search::row_scores::RowScores;
use crate::schema::definition::Definition;
use crate::storage::file::Cache;
use crate::writing::indexer::Dependents;
use crate::writing::indexer::{Indexer, Tuning, Written};
use crate::writing::upkeep;

/// A host keeps it until the definition may have changed; a rollback never makes it stale.
pub struct Index {
    pub(super) indexer: Rc<Indexer>,
    pub(super) caches: Rc<Caches>,
}

/// The caches of reading, and what functions that are called for each row keep for the next.
#[derive(Default)]
pub(super) struct Caches {
    pub reading: Rc<ReadCaches>,
    pub row_scores: Memo<RowScores>,
    /// Each with the text field that the option `field` names.
    pub text_scores: Memo<(Search, Finder, Option<u8>)>,
    /// By [`Extent`](crate::reading::highlight::Extent).
    pub highlighters: [Memo<Highlighter>; 2],
}

impl Index {
    pub fn new(definition: Definition, cache: Rc<Cache>, tuning: Tuning) -> Rc<Self> {
        let caches = Rc::new(Caches::default());
        let indexer = Rc::new(Indexer::new(definition.into(), cache, tuning, caches.clone()));
        Rc::new(Self { indexer, caches })
    }

    pub fn definition(&self) -> &Definition {
        self.indexer.definition()
    }

    /// Whether a transaction that is about to commit should call `OpenIndex::upkeep`. `turn` is a
    /// number that moves with other connections' writes: a transaction's id, or the queue's length.
    pub fn may_owe_upkeep(&self, written: Written, turn: u64) -> bool {
        upkeep::may_be_due(&self.indexer, written, turn)
    }
}

impl Dependents for Caches {
    fn release_searches(&self) {
        self.row_scores.clear();
        self.text_scores.clear();
        self.reading.release_restrictions();
    }

    fn release_segments(&self) {
        self.release_searches();
        self.reading.overlays.drop_bases();
    }

    fn clear(&self) {
        self.release_searches();
        self.reading.overlays.clear();
    }
}
