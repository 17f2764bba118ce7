//! Looks rows up through the key's unique index.

use std::rc::Rc;

use inlay_core::{Result, Value};

use crate::pg::{Arena, Compare, Direction, IndexScan, Reading, Snapshot, Tuple};
use crate::schema::layout::{Leaf, Source};
use crate::schema::record::open_source;

/// Finds rows by key. It must not outlive the memory context in which it was made.
pub struct Finder {
    /// One for each leaf, opened when it is first needed.
    scans: Vec<Option<IndexScan>>,
    /// The leaf that had the last row, which often has the next.
    last: usize,
    snapshot: Rc<Snapshot>,
    reading: Reading,
    memory: Arena,
}

impl Finder {
    pub fn new(source: &Source, snapshot: Rc<Snapshot>, reading: Reading) -> Self {
        let scans = source.leaves.iter().map(|_| None).collect();
        Self { scans, last: 0, snapshot, reading, memory: Arena::new() }
    }

    pub fn find<'s>(
        &mut self,
        source: &'s Source,
        key: &[Value<'_>],
    ) -> Result<Option<(&'s Leaf, Tuple<'_>)>> {
        let scalar = |&at: &usize| source.codec(at).scalar(key.get(at)?);
        for at in (self.last..self.scans.len()).chain(0..self.last) {
            let leaf = &source.leaves[at];
            let (index, order) =
                leaf.key_index.as_ref().expect("an attached source has its indexes");
            let Some(values) = order.iter().map(scalar).collect::<Option<Vec<_>>>() else { break };
            let scan = match &mut self.scans[at] {
                Some(scan) => scan,
                unopened => {
                    let equal: Vec<_> =
                        order.iter().map(|&part| (leaf.numbers[part], Compare::Equal)).collect();
                    let (table, snapshot) = (open_source(leaf.id)?, Rc::clone(&self.snapshot));
                    unopened.insert(
                        self.memory.keep(|| {
                            IndexScan::new(table, *index, &equal, snapshot, self.reading)
                        })?,
                    )
                }
            };
            if scan.seek(&values, Direction::Forward)? {
                self.last = at;
                return Ok(self.scans[at]
                    .as_ref()
                    .and_then(IndexScan::current)
                    .map(|row| (leaf, row)));
            }
        }
        Ok(None)
    }
}
