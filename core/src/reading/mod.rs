//! Answers queries. It has only a [`ReadHost`](crate::host::ReadHost), and uses the writing layer
//! just to index in memory the rows that no flush has stored yet.

pub(crate) mod complete;
pub(crate) mod highlight;
mod lexicon;
pub(crate) mod order;
pub(crate) mod overlay;
pub(crate) mod query;
pub(crate) mod reader;
pub(crate) mod search;
pub(crate) mod tenant;
mod unindexed;
mod visibility;
