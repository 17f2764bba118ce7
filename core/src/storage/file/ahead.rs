//! Lets a browser fetch a whole level of a tree at once, before a walk reads its nodes one by one.

use super::tree::{Child, TreeReader, malformed, take_entry};
use crate::Result;
use crate::common::remote::{IS_REMOTE, SideBySide};

impl TreeReader<'_> {
    /// Reads the nodes for which `is_wanted` holds, given their first key and the first after them.
    pub fn read_ahead(&self, is_wanted: impl Fn(&[u8], Option<&[u8]>) -> bool) -> Result<()> {
        if !IS_REMOTE || self.tree.len() == 0 {
            return Ok(());
        }
        let (mut level, mut reads) =
            (vec![(self.tree.root, None::<Vec<u8>>)], SideBySide::default());
        for depth in 0..=self.tree.height {
            for (parent, end) in std::mem::take(&mut level) {
                let node = parent.read(&self.file);
                reads.note(node.and_then(|node| {
                    let children = if depth < self.tree.height {
                        children(&node).ok_or_else(malformed)?
                    } else {
                        Vec::new()
                    };
                    // A seek that ends after a node's last key reads the first of the next.
                    let mut follows_wanted = false;
                    for (at, (first, child)) in children.iter().enumerate() {
                        let next = children.get(at + 1).map(|next| &next.0).or(end.as_ref());
                        let is_own = is_wanted(first, next.map(Vec::as_slice));
                        if std::mem::replace(&mut follows_wanted, is_own) || is_own {
                            level.push((*child, next.cloned()));
                        }
                    }
                    Ok(())
                }))?;
            }
            // Only a damaged tree has more nodes than entries.
            level.truncate(self.tree.len() as usize);
        }
        reads.finish()
    }

    /// The same for the keys that start with `prefix`.
    pub fn read_prefix_ahead(&self, prefix: &[u8]) -> Result<()> {
        self.read_ahead(|first, next| {
            (first <= prefix || first.starts_with(prefix)) && next.is_none_or(|next| next > prefix)
        })
    }
}

/// An inner node's children, each with its first key.
fn children(mut node: &[u8]) -> Option<Vec<(Vec<u8>, Child)>> {
    let (mut children, mut key) = (Vec::new(), Vec::new());
    while !node.is_empty() {
        let (shared, own, mut payload) = take_entry(&mut node)?;
        key.truncate(shared);
        key.extend_from_slice(own);
        children.push((key.clone(), Child::take(&mut payload)?));
    }
    Some(children)
}
