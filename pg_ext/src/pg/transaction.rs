//! The current transaction, and subtransactions that catch errors.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use inlay_core::{Error, Result};
use pgrx::pg_sys::panic::CaughtError;
use pgrx::{PgTryBuilder, pg_sys};

use super::Oid;

/// The id of the top-level transaction, which gets one if it has none.
pub fn id() -> u64 {
    // SAFETY: raises an error where no id can be assigned.
    unsafe { pg_sys::GetTopFullTransactionId() }.value
}

/// `None` until the transaction first writes.
pub fn id_if_assigned() -> Option<u64> {
    // SAFETY: reads the transaction's state.
    Some(unsafe { pg_sys::GetTopFullTransactionIdIfAny() }.value).filter(|&id| id != 0)
}

/// The id of the innermost subtransaction, or else of the transaction. It gets one if it has none.
pub fn innermost_id() -> pg_sys::TransactionId {
    // SAFETY: raises an error where no id can be assigned.
    unsafe { pg_sys::GetCurrentTransactionId() }
}

/// Whether an id is this transaction's, or that of a subtransaction of it that has not rolled back.
pub fn is_own(id: pg_sys::TransactionId) -> bool {
    // SAFETY: reads the transaction's state.
    unsafe { pg_sys::TransactionIdIsCurrentTransactionId(id) }
}

/// Sleeps for up to `time`, and raises an error if the user cancels. `pg_stat_activity` shows the
/// wait event `Extension` meanwhile.
pub fn sleep(time: Duration) {
    let events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    let milliseconds = time.as_millis() as std::ffi::c_long;
    // SAFETY: every backend has a latch, on which only it waits.
    unsafe {
        pg_sys::WaitLatch(pg_sys::MyLatch, events as i32, milliseconds, pg_sys::PG_WAIT_EXTENSION);
        pg_sys::ResetLatch(pg_sys::MyLatch);
    }
    super::check_interrupt();
}

/// Grows with each subtransaction that starts.
pub fn savepoint() -> u32 {
    // SAFETY: reads the transaction's state.
    unsafe { pg_sys::GetCurrentSubTransactionId() }
}

/// Makes the transaction's writes so far visible to the snapshots that it takes from now on.
pub fn next_command() {
    // SAFETY: valid anywhere in a transaction.
    unsafe { pg_sys::CommandCounterIncrement() };
}

fn isolation() -> u32 {
    // SAFETY: only this thread writes the variable.
    unsafe { pg_sys::XactIsoLevel as u32 }
}

/// Whether all statements share one snapshot.
pub fn is_repeatable() -> bool {
    isolation() >= pg_sys::XACT_REPEATABLE_READ
}

pub(super) fn is_serializable() -> bool {
    isolation() == pg_sys::XACT_SERIALIZABLE
}

pub fn is_on_standby() -> bool {
    // SAFETY: reads shared state.
    unsafe { pg_sys::RecoveryInProgress() }
}

/// Raises an error in a read-only transaction, as all are on a standby.
pub fn require_writable() {
    // SAFETY: the text is static.
    unsafe { pg_sys::PreventCommandIfReadOnly(c"a change to an Inlay index".as_ptr()) };
}

/// Whether rows of the table have changed whose `AFTER` triggers have yet to finish.
pub fn has_pending_triggers(table: Oid) -> bool {
    // SAFETY: reads the transaction's list of events.
    unsafe { pg_sys::AfterTriggerPendingOnRel(table) }
}

/// Tells this database from any other, and from a restored dump of itself in another cluster.
pub fn database_identity() -> (u64, u32) {
    // SAFETY: both are fixed when the connection starts.
    unsafe { (pg_sys::GetSystemIdentifier(), pg_sys::MyDatabaseId.into()) }
}

/// Runs `work` in a subtransaction. If it fails, in Rust or in the server, all that it did is
/// rolled back and the transaction goes on.
pub fn attempt<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    // SAFETY: this is the sequence that PL/pgSQL uses for a block with an exception handler.
    unsafe {
        let (context, owner) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        pg_sys::CurrentMemoryContext = context;
        let outcome = PgTryBuilder::new(AssertUnwindSafe(work))
            .catch_others(|caught| {
                let (CaughtError::PostgresError(report)
                | CaughtError::ErrorReport(report)
                | CaughtError::RustPanic { ereport: report, .. }) = caught;
                Err(super::error(report.sql_error_code(), report.message()))
            })
            .execute();
        pg_sys::CurrentMemoryContext = context;
        if outcome.is_ok() {
            pg_sys::ReleaseCurrentSubTransaction();
        } else {
            pg_sys::RollbackAndReleaseCurrentSubTransaction();
        }
        (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) = (context, owner);
        outcome
    }
}

/// Like [`attempt`], but always rolls back, and so gives up the locks that `work` has taken.
pub fn peek<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut value = None;
    let undone = attempt(|| {
        value = Some(work()?);
        Err(Error::Interrupted)
    });
    value.map_or(undone, Ok)
}

/// Runs `work`. If the server raises an error for which `reword` has another, raises that instead.
pub fn rewording<T>(work: impl FnOnce() -> T, reword: impl Fn(&Error) -> Option<Error>) -> T {
    let reword = AssertUnwindSafe(reword);
    let reword = &reword;
    PgTryBuilder::new(AssertUnwindSafe(|| Ok(work())))
        .catch_others(move |caught| {
            let CaughtError::PostgresError(report) = &caught else { caught.rethrow() };
            match (**reword)(&super::error(report.sql_error_code(), report.message())) {
                Some(error) => Err(error),
                None => caught.rethrow(),
            }
        })
        .execute()
        .unwrap_or_else(|error| super::raise(error))
}

/// Whether an error comes from the server's state (a cancel, a lock, a full disk) rather than
/// from the values at hand, so that the same work may succeed later.
pub fn is_transient(error: &Error) -> bool {
    error.is_stop()
        || class(error).is_some_and(|class| [b"40", b"53", b"55", b"57", b"58"].contains(&&class))
}

/// Whether an error comes from a statement's names or privileges, whatever the rows are.
pub fn is_about_sql(error: &Error) -> bool {
    class(error) == Some(*b"42")
}

/// The first two characters of the SQLSTATE.
fn class(error: &Error) -> Option<[u8; 2]> {
    let Error::Host { code, .. } = error else { return None };
    Some([0, 6].map(|shift| b'0' + (code >> shift & 0x3F) as u8))
}
