//! Runs Inlay in real databases: [`Db`] is a connection to either host, and [`Server`] a
//! throw-away PostgreSQL. The extensions are built from this checkout on first use.
//!
//! | Variable | Chooses |
//! | --- | --- |
//! | `PG_CONFIG` | the PostgreSQL to test; by default the `pg_config` on the path |
//! | `INLAY_POSTGRES_EXTENSION` | a `DESTDIR` of `make install-postgres`, to test in place of a new build |
//! | `INLAY_OLD_PG_CONFIG`, `INLAY_NEW_PG_CONFIG` | the two ends of `pg_upgrade`; `make test-tools` sets them |
//! | `LD_LIBRARY_PATH` | the SQLite to test; by default the system's |
//! | `PYTHON` | a Python that loads SQLite extensions; by default the system's |
//! | `INLAY_ARM_SHELL`, `INLAY_ARM_EXTENSION` | the `sqlite3` and the extension to compare with this machine's; `make test-arm` sets them |
//! | `INLAY_KILLS` | the rounds of each crash test |
//! | `INLAY_SEEDS` | the seeds of the random histories: `17`, or `0..5000` |

pub mod browse;
mod db;
pub mod history;
mod install;
pub mod oracle;
pub mod pattern;
mod pooler;
mod process;
mod server;
pub mod snapshot;
mod value;

pub use db::{Db, DbError, Host};
pub use install::{
    extension_folder, inlay_command, make, postgres_program, python, repository, sqlite_extension,
};
pub use pooler::Pooler;
pub use process::{output_of, scratch_folder};
pub use server::{Server, wait_until};
pub use value::Value;
pub use {postgres, rusqlite, rustix};

/// How many times a crash test kills its host.
pub fn kill_rounds() -> usize {
    std::env::var("INLAY_KILLS").map_or(10, |text| text.parse().expect("INLAY_KILLS is a number"))
}

/// Makes each `fn case(db: &Db)` two tests, `case::sqlite` and `case::postgres`, and gives each
/// an empty database.
#[macro_export]
macro_rules! on_both_hosts {
    ($($(#[$attribute:meta])* fn $name:ident($db:ident: $type:ty) $body:block)*) => {$(
        $(#[$attribute])*
        fn $name($db: $type) $body

        mod $name {
            #[test]
            fn sqlite() {
                super::$name(&$crate::Db::new($crate::Host::Sqlite));
            }

            #[test]
            fn postgres() {
                super::$name(&$crate::Db::new($crate::Host::Postgres));
            }
        }
    )*};
}

/// The values of `$1`, `$2`, …: `db.rows(sql, params![7, "fox"])`.
#[macro_export]
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::Value::from($value)),*] };
}
