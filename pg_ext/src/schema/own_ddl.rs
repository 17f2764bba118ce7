//! Tells Inlay's own DDL from the user's.

use std::cell::Cell;

thread_local! {
    static IS_OWN_DDL: Cell<bool> = const { Cell::new(false) };
}

pub fn is_own_ddl() -> bool {
    IS_OWN_DDL.get()
}

/// Runs Inlay's own DDL, which needs no following.
pub fn unobserved<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_OWN_DDL.set(self.0);
        }
    }
    let _restore = Restore(IS_OWN_DDL.replace(true));
    work()
}
