//! Inlay as a PostgreSQL extension. Each module uses only those above it in this table.
//!
//! | Module | Answers |
//! | --- | --- |
//! | `pg` | How is the server called safely? |
//! | `storage` | How are an index's own tables read and written? |
//! | `schema` | Which objects make up an index? |
//! | `ranges`, `source`, `joined` | How are a table's rows read, and a view's? |
//! | `policy` | Which filter do a reader's policies equal? |
//! | `host` | How does the core read and write an open index? |
//! | `access` | Who may open an index, under which locks and snapshot? |
//! | `statement` | What do the calls in one query share? |
//! | `changes` | How does a write reach the index? Triggers, then upkeep at commit |
//! | `ddl` | What does the user's DDL do to an index? |
//! | `database`, `generations` | How are indexes found, created, and replaced while they answer? |
//! | `functions` | How are the core's SQL functions declared and called? |
//! | `search` | How does a search in a query become a lazy scan? |

mod access;
mod changes;
mod database;
mod ddl;
mod functions;
mod generations;
mod host;
mod joined;
mod pg;
mod policy;
mod ranges;
mod schema;
mod search;
mod source;
mod statement;
mod storage;

use pgrx::pg_guard;

use pg::call::export;

pgrx::pg_module_magic!();

#[global_allocator]
static ALLOCATOR: inlay_core::Allocator =
    inlay_core::Allocator { last_resort: pg::end_session_for_want_of_memory };

export!("inlay_declare_functions", functions::declare);
export!("inlay_call", functions::call);
export!("inlay_search", search::materialize);
export!("inlay_search_support", search::support);
export!("inlay_record_change", changes::record);
export!("inlay_discard_row", changes::discard);
export!("inlay_follow_ddl", ddl::follow);
export!("inlay_sees_all_rows", schema::protection::sees_all_rows);
export!("inlay_protect_storage", schema::protection::protect_existing);

#[pg_guard]
extern "C-unwind" fn _PG_init() {
    schema::registry::define_settings();
    search::install_planner_hook();
    pg::hooks::install(pg::hooks::Hooks {
        before_commit: changes::before_commit,
        before_prepare: changes::before_prepare,
        after_transaction: || {
            changes::after_transaction();
            access::after_transaction();
            ddl::forget_since(0);
        },
        after_savepoint_rollback: ddl::forget_since,
        table_changed: schema::registry::table_changed,
        functions_changed: schema::wrappers::functions_changed,
        after_create: ddl::after_create,
        before_drop: ddl::before_drop,
    });
}
