//! Answers from the source alone, while what is stored may have missed changes or is gone.
//!
//! Nothing then says which rows change, so all are indexed again whenever the host's stamp does.

use std::cell::RefCell;
use std::rc::Rc;

use crate::Result;
use crate::host::ReadHost;
use crate::storage::searcher::Searcher;
use crate::writing::indexer::{Indexer, Sink, build_rows};

/// The last searcher, and the host's stamp when it was made.
#[derive(Default)]
pub(super) struct Unindexed(RefCell<Option<(u128, Rc<Searcher>)>>);

impl Unindexed {
    /// `None` if the source is larger than a backlog may be.
    pub fn searcher(&self, index: &Indexer, host: &dyn ReadHost) -> Result<Option<Rc<Searcher>>> {
        let stamp = host.stamp();
        let known = self.0.take().filter(|(known, _)| Some(*known) == stamp);
        let searcher = match known {
            Some((_, searcher)) => searcher,
            None if !index.fits_a_backlog(host)? => return Ok(None),
            None => {
                let schema = index.new_schema();
                let segments = build_rows((index, schema), host, None, Some(&[]), Sink::Memory)?;
                Rc::new(Searcher::new(schema.clone(), segments, host)?)
            }
        };
        self.0.replace(stamp.map(|stamp| (stamp, searcher.clone())));
        Ok(Some(searcher))
    }

    pub fn clear(&self) {
        self.0.take();
    }
}
