//! The option `watch`: how a change to each table behind a view leads to the view's keys.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    /// [`Table::name`](super::Table::name) at creation.
    pub table: String,
    /// What the triggers queue of a changed row, old and new.
    pub columns: Vec<String>,
    /// Selects keys, with `columns` as `$1`, `$2`, …. Without it, `columns` are the key.
    pub query: Option<String>,
}
