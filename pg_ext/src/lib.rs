//! Inlay as a PostgreSQL extension.
//!
//! | Module | Answers |
//! | --- | --- |
//! | `functions` | how the core's SQL functions are declared and called |
//! | `search` | how an index's table function becomes a lazy scan |
//! | `access` | who may open an index, under which locks and snapshot |
//! | `host`, `storage`, `source`, `ranges`, `joined` | how the core reads and writes an open index |
//! | `generations` | how an index is replaced while it answers |
//! | `changes` | how a write reaches the index: triggers, then upkeep at commit |
//! | `schema` | which objects make up an index, and how they follow DDL |
//! | `pg` | how the server is called safely |

mod access;
mod changes;
mod database;
mod functions;
mod generations;
mod host;
mod joined;
mod pg;
mod ranges;
mod schema;
mod search;
mod source;
mod storage;

use pgrx::pg_guard;

use pg::call::export;

pgrx::pg_module_magic!();

export!("inlay_declare_functions", functions::declare);
export!("inlay_call", functions::call);
export!("inlay_search", search::materialize);
export!("inlay_search_support", search::support);
export!("inlay_record_change", changes::record);
export!("inlay_discard_row", changes::discard);
export!("inlay_follow_ddl", schema::events::follow);

#[pg_guard]
extern "C-unwind" fn _PG_init() {
    schema::registry::define_settings();
    search::install_planner_hook();
    pg::hooks::install(pg::hooks::Hooks {
        before_commit: changes::before_commit,
        after_transaction: || {
            changes::after_transaction();
            access::after_transaction();
            schema::events::forget_since(0);
        },
        after_savepoint_rollback: schema::events::forget_since,
        table_changed: schema::registry::table_changed,
        functions_changed: schema::wrappers::functions_changed,
        before_drop: schema::events::before_drop,
    });
}
