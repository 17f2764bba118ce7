//! Most tests index `docs(id, body)` as `docs_search`.

use std::sync::atomic::{AtomicU32, Ordering};

use fastrand::Rng;
use inlay_tests::oracle::{KeyPart, Oracle, Query, Settings, Vocabulary};
use inlay_tests::{Db, Host, Value, params, wait_until};

pub const WORDS: Vocabulary = Vocabulary(300);
pub const DOCS: &str = "CREATE TABLE docs(id int PRIMARY KEY, body text)";
pub const CREATE: &str = "SELECT inlay_create('docs_search', 'docs', 'body')";
pub const ANIMALS: &str =
    "INSERT INTO docs(id, body) VALUES (1, 'red fox'), (2, 'brown hen'), (3, 'fox and fox')";
pub const REPAIR: &str = "SELECT inlay_repair('docs_search')";
pub const ISOLATION_LEVELS: [&str; 3] = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"];

/// A new database in which `sql` has run.
pub fn db_with(sql: &str) -> Db {
    let db = Db::new(Host::Postgres);
    db.run(sql);
    db
}

/// Three rows, indexed.
pub fn animals() -> Db {
    db_with(&format!("{DOCS}; {ANIMALS}; {CREATE}"))
}

/// A statement that writes made-up text to the rows with these ids.
pub fn put(rng: &mut Rng, ids: impl IntoIterator<Item = i64>) -> String {
    let rows: Vec<_> =
        ids.into_iter().map(|id| format!("({id}, '{}')", WORDS.text(rng, 12))).collect();
    let rows = rows.join(", ");
    format!(
        "INSERT INTO docs(id, body) VALUES {rows} ON CONFLICT (id) DO UPDATE SET body = excluded.body;"
    )
}

/// Made-up rows with the ids 1 to `rows`, indexed.
pub fn fill(db: &Db, rows: i64) {
    db.run(&format!("{DOCS}; {} {CREATE}", put(&mut Rng::with_seed(1), 1..=rows)));
}

pub fn filled(rows: i64) -> Db {
    let db = Db::new(Host::Postgres);
    fill(&db, rows);
    db
}

/// A new role that may log in and create in `public`, and its connection.
pub fn new_role(db: &Db) -> (String, Db) {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let role = format!("role{}", NEXT.fetch_add(1, Ordering::Relaxed));
    db.run(&format!("CREATE ROLE {role} LOGIN; GRANT CREATE ON SCHEMA public TO {role}"));
    let connection = db.connect_as(&role);
    (role, connection)
}

/// The name and connection of a new role that has these memberships, such as `pg_read_all_data`.
pub fn new_member(db: &Db, of: &str) -> (String, Db) {
    let (role, connection) = new_role(db);
    db.run(&format!("GRANT {of} TO {role}"));
    (role, connection)
}

/// The ids that match, in ascending order.
#[track_caller]
pub fn found(db: &Db, query: &str) -> Vec<i64> {
    db.integers("SELECT id FROM docs_search($1) ORDER BY 1", params![query])
}

#[track_caller]
pub fn number(db: &Db, sql: &str) -> i64 {
    db.one(sql, &[]).integer()
}

/// The name of the storage, which is also that of its first table.
pub fn storage_name(db: &Db) -> String {
    let sql = "SELECT relname::text FROM pg_class WHERE relname ~ '^docs_search_[0-9a-f]{8}$'";
    db.one(sql, &[]).text().to_owned()
}

/// The table with this suffix, such as `_queue`.
pub fn storage(db: &Db, suffix: &str) -> String {
    format!("inlay_storage.{}{suffix}", storage_name(db))
}

pub fn storage_tables(db: &Db) -> [String; 4] {
    ["", "_chunks", "_manifest", "_queue"].map(|suffix| storage(db, suffix))
}

#[track_caller]
pub fn queued(db: &Db) -> i64 {
    number(db, &format!("SELECT count(*) FROM {}", storage(db, "_queue")))
}

/// The tables, functions and triggers that indexes have made.
pub fn objects(db: &Db) -> Vec<String> {
    db.lines(
        "SELECT relname::text FROM pg_class
             WHERE relnamespace IN (SELECT oid FROM pg_namespace WHERE nspname = 'inlay_storage')
         UNION ALL SELECT proname::text FROM pg_proc WHERE prosqlbody IS NOT NULL AND oid > 16383
         UNION ALL SELECT tgname::text FROM pg_trigger WHERE tgname LIKE '%inlay%' ORDER BY 1",
        &[],
    )
}

pub fn backend(db: &Db) -> i64 {
    number(db, "SELECT pg_backend_pid()")
}

pub fn wait_until_blocked(db: &Db, backend: i64) {
    let blockers = format!("SELECT cardinality(pg_blocking_pids({backend}))");
    wait_until("a connection waits for a lock", || number(db, &blockers) > 0);
}

/// Asserts that searches give what reading `docs` gives, in one statement and so under one snapshot.
#[track_caller]
pub fn assert_exact(db: &Db) {
    let queries =
        [Query::any(&["fox", "hen", "owl", "red"]), Query::any(&[0, 9, 40].map(Vocabulary::root))];
    let rows = db.rows(
        "SELECT 2, id, body, NULL::float8 FROM docs
         UNION ALL SELECT 0, id, body, _score FROM docs_search($1)
         UNION ALL SELECT 1, id, NULL, _score FROM docs_search($2)",
        params![queries[0].text(), queries[1].text()],
    );
    let mut oracle = Oracle::new(Settings::new(&[("body", 1.0)]));
    let mut hits = [Vec::new(), Vec::new()];
    for row in &rows {
        let key = vec![KeyPart::Integer(row[1].integer())];
        match hits.get_mut(row[0].integer() as usize) {
            Some(hits) => hits.push((key, row[3].real())),
            None => oracle.put(key, &[(row[2] != Value::Null).then(|| row[2].text())]),
        }
    }
    queries.iter().zip(&hits).for_each(|(query, hits)| oracle.check(query, hits));
}

/// The same, and that `inlay_verify` agrees.
#[track_caller]
pub fn assert_sound(db: &Db) {
    assert_exact(db);
    assert_eq!(db.lines("SELECT * FROM inlay_verify('docs_search')", &[]), [""; 0]);
}

/// Asserts that no way of searching answers, and that each names the repair.
#[track_caller]
pub fn assert_refuses(db: &Db, cause: &str) {
    db.fails("SELECT * FROM docs_search('fox')", &[cause, "inlay_repair"]);
    db.fails("SELECT inlay_count('docs_search', 'fox')", &[cause, "inlay_repair"]);
}

/// Asserts that the index is sound, and stays so through a queued write and a flushed one.
#[track_caller]
pub fn assert_follows(db: &Db) {
    assert_sound(db);
    db.run("INSERT INTO docs(id, body) SELECT coalesce(max(id), 0) + 1, 'owl' FROM docs");
    assert!(found(db, "owl").contains(&number(db, "SELECT max(id) FROM docs")));
    let last = number(db, "SELECT max(id) FROM docs");
    db.run(&put(&mut Rng::with_seed(7), last + 1..last + 41));
    assert_eq!(queued(db), 0);
    assert_sound(db);
}

/// Asserts that searches of an index with no manifest read the table, and that its status says so.
#[track_caller]
pub fn assert_reads_the_table(db: &Db) {
    let foxes = db.integers("SELECT id FROM docs WHERE body ILIKE '%fox%' ORDER BY id", &[]);
    assert_eq!(found(db, "fox"), foxes);
    assert!(db.one("SELECT problem FROM inlay_status()", &[]).text().contains("inlay_repair"));
}

/// Makes the index miss writes from now on.
pub fn drop_the_trigger(db: &Db) {
    let sql = "SELECT format('DROP TRIGGER %I ON docs', min(tgname)) FROM pg_trigger WHERE tgrelid = 'docs'::regclass";
    db.run(db.one(sql, &[]).text());
}
