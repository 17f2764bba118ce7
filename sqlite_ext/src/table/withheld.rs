//! Tells a statement that only selects `_query` from one whose query SQLite does not pass on.
//!
//! The planner is told the same of both. But a query is withheld only under `OR`, and in older
//! versions under a `RIGHT` or `FULL` join, and those show in the text.

use inlay_core::Result;

use crate::ffi::Connection;
use crate::schema::{self, Name, tokens};

/// Whether a running statement, or a view or trigger that it may use, could withhold a query.
pub fn is_possible(db: Connection, index: &Name) -> Result<bool> {
    let mut texts = db.running_sql();
    for name in [&*index.schema, "temp"] {
        texts.extend(schema::objects(db, name)?.into_iter().map(|object| object.sql));
    }
    Ok(texts.iter().any(|sql| may_withhold(sql)))
}

fn may_withhold(sql: &str) -> bool {
    let tokens = tokens::split(sql);
    let has = |word| tokens.iter().any(|token| token.is(word));
    (has("JOIN") && (has("RIGHT") || has("FULL")))
        || (has("OR") && tokens.windows(2).any(|pair| gives_query(&pair[0], &pair[1])))
}

fn gives_query(left: &tokens::Token<'_>, right: &tokens::Token<'_>) -> bool {
    (left.names("_query") && (right.is("=") || right.is("IN")))
        || (left.is("=") && right.names("_query"))
}
