//! Whether an old transaction holds `VACUUM` back.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::{Relation, transaction};

/// A transaction is old once so many others have begun, or once it has been the oldest for so long.
const OLD_TRANSACTIONS: u64 = 20_000;
const OLD_TIME: Duration = Duration::from_secs(30);

thread_local! {
    /// The oldest transaction at the last look, and when this connection first saw it.
    static OLDEST: Cell<Option<(u64, Instant)>> = const { Cell::new(None) };
}

pub fn is_held_back(table: &Relation) -> bool {
    let oldest = table.oldest_needed_transaction();
    let since = match OLDEST.get() {
        Some((known, since)) if known == oldest => since,
        _ => Instant::now(),
    };
    OLDEST.set(Some((oldest, since)));
    since.elapsed() >= OLD_TIME || transaction::id().saturating_sub(oldest) >= OLD_TRANSACTIONS
}
