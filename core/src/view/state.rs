//! Keeps a connection's view of an index current, reading only what has changed.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use hashbrown::HashSet;

use super::overlay::Overlay;
use super::{Batch, SegmentView, View, batches_in, distinct_keys};
use crate::host::{Host, Scope};
use crate::index::Index;
use crate::manifest::{Manifest, StoredSegment};
use crate::segment::Segment;
use crate::{Error, Key, Result};

/// The overlay gets a chance to join its layers this often, even if nothing has changed.
const READS_BETWEEN_UPDATES: u64 = 256;

/// The manifest, and its segments opened.
#[derive(Clone)]
pub(crate) struct Stored {
    bytes: Option<Vec<u8>>,
    pub manifest: Rc<Manifest>,
    pub segments: Vec<SegmentView>,
}

impl Stored {
    /// Whether commits leave rows for `inlay_work`, so that any number of them may be waiting.
    pub fn is_left_to_workers(&self, index: &Index) -> bool {
        index.definition().is_manual() || self.manifest.backfill.is_some()
    }
}

/// What a view does about the rows that wait for `inlay_work`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Freshness {
    /// Indexes them in memory, or fails if they are too many.
    Exact,
    /// Leaves them out.
    Stale,
}

#[derive(Default)]
pub(crate) struct ViewCache {
    state: RefCell<State>,
    /// Whether the last look found rows that only a manifest could account for, and none.
    pub has_lost_manifest: Cell<bool>,
}

/// Taken out of its cell while it is updated, so that an error or an unwinding host leaves none
/// of it half done.
#[derive(Default)]
struct State {
    stored: Option<Stored>,
    /// By [`Freshness`].
    laid: [Laid; 2],
}

/// An overlay, and the view that it last made, with the host's stamp at the time.
#[derive(Clone, Default)]
struct Laid {
    overlay: Overlay,
    view: Option<(Rc<View>, Option<u128>)>,
}

impl ViewCache {
    /// The index as `host` sees it, before row-level security.
    pub fn view(&self, index: &Index, host: &dyn Host, freshness: Freshness) -> Result<Rc<View>> {
        let (stamp, at) = (host.stamp(), freshness as usize);
        if let Some((view, known)) = &self.state.borrow().laid[at].view
            && stamp.is_some()
            && *known == stamp
            && !(index.reads.get().is_multiple_of(READS_BETWEEN_UPDATES)
                && self.state.borrow().laid[at].overlay.has_layers_to_join())
        {
            return Ok(view.clone());
        }
        // What is stored stays cached even if the overlay fails.
        let stored = self.stored(index, host)?;
        let laid = std::mem::take(&mut self.state.borrow_mut().laid[at]);
        let earlier = (!host.is_settled()).then(|| laid.clone());
        let Laid { mut overlay, view } = laid;
        let changed = overlay.update(index, host, &stored, freshness)?;
        let view = match view.filter(|_| !changed) {
            Some((view, _)) => view,
            None => {
                Rc::new(View::new(overlay.segments().to_vec(), host, index.layout.units.len())?)
            }
        };
        self.state.borrow_mut().laid[at] = match earlier.filter(|_| changed) {
            Some(earlier) => earlier,
            None => Laid { overlay, view: Some((view.clone(), stamp)) },
        };
        Ok(view)
    }

    pub fn stored(&self, index: &Index, host: &dyn Host) -> Result<Stored> {
        let mut state = self.state.take();
        let stored = state.refresh(index, host)?;
        self.state.replace(state);
        Ok(stored)
    }

    pub fn clear(&self) {
        self.state.take();
    }
}

impl State {
    fn refresh(&mut self, index: &Index, host: &dyn Host) -> Result<Stored> {
        let bytes = host.manifest()?;
        let checked = if bytes.is_none() { check_all_queued(index, host) } else { Ok(()) };
        index.views.has_lost_manifest.set(matches!(checked, Err(Error::Damaged(_))));
        checked?;
        if let Some(stored) = self.stored.as_ref().filter(|stored| stored.bytes == bytes) {
            return Ok(stored.clone());
        }
        let manifest = match &bytes {
            Some(bytes) => Manifest::decode(bytes, &index.layout)?,
            None => Manifest::new(index.layout.clone()),
        };
        // With no other holder, the sets of deleted rows grow in place.
        index.forget_last_search();
        let mut earlier =
            std::mem::take(self).stored.map(|stored| stored.segments).unwrap_or_default();
        let mut open = |stored: &StoredSegment| {
            let at = earlier.iter().position(|view| view.segment.meta.id() == stored.meta.id());
            let (segment, deleted) = match at.map(|at| earlier.swap_remove(at)) {
                Some(view) => (view.segment, Some(view.deleted)),
                None => (Segment::new(stored.meta.clone(), None, &index.cache), None),
            };
            let deleted = stored.deletions.load(host, stored.meta.parts.rows, deleted)?;
            Ok(SegmentView {
                segment,
                deleted,
                hidden: Rc::default(),
                lengths: stored.live_lengths().into(),
            })
        };
        let segments = manifest.segments.iter().map(&mut open).collect::<Result<_>>()?;
        Ok(self.stored.insert(Stored { bytes, manifest: Rc::new(manifest), segments }).clone())
    }
}

/// Storage without a manifest is right only if every row came through the triggers since, as
/// after a restore of the schema alone.
fn check_all_queued(index: &Index, host: &dyn Host) -> Result<()> {
    let entries = host.entries(Scope::All, None, usize::MAX)?;
    let mut queued: HashSet<Key> = distinct_keys(index, host, &entries)?.into_iter().collect();
    for (_, record) in batches_in(&entries)? {
        queued.extend(Batch::read(index, host, record)?.keys);
    }
    host.scan(&mut |row| match queued.contains(&row.key) {
        true => Ok(()),
        false => Err(Error::damaged("its table has rows, but it has no manifest")),
    })
}
