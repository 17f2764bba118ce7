//! A view is accepted only if its SQL shows that `watch` leads to every key that a change affects.

use fastrand::Rng;
use inlay_tests::history::seeds;
use inlay_tests::{Db, Host, on_both_hosts};

/// Records, their holdings, and marks on some of them.
const TABLES: &str = "
    CREATE TABLE r (id integer PRIMARY KEY, cat integer, t text);
    CREATE TABLE h (hid integer PRIMARY KEY, rid integer, other integer, s text);
    CREATE TABLE m (id integer NOT NULL, mark integer);
    CREATE VIEW ranked AS SELECT id, cat, max(t) OVER (PARTITION BY cat) AS t FROM r;
    CREATE VIEW newest AS SELECT * FROM r ORDER BY id DESC LIMIT 2;
    CREATE VIEW totals AS SELECT rid AS record, max(s) AS s FROM h GROUP BY rid";
const R: &str = r#""r": "id""#;
const RH: &str = r#""r": "id", "h": "rid""#;
const RM: &str = r#""r": "id", "m": "id""#;

/// Views with the columns `id` and `t`, each with entries that keep it up to date.
const SAFE: &[(&str, &str)] = &[
    ("SELECT * FROM r WHERE cat BETWEEN 1 AND 3", R),
    ("SELECT DISTINCT x.id AS id, (x.t) FROM r x", R),
    ("SELECT id, max(t) OVER w AS t FROM r WINDOW v AS (PARTITION BY cat, id), w AS (v ORDER BY t)", R),
    ("SELECT id, t || coalesce(max(s), '') AS t FROM r LEFT JOIN h ON rid = id AND s <> 'x' GROUP BY 1, t", RH),
    ("SELECT r.id, max(s) AS t FROM r, h WHERE other > 0 AND CAST(h.rid AS text) = CAST(r.id AS text) GROUP BY r.id", RH),
    ("SELECT id, max(s) AS t FROM h RIGHT JOIN r ON id = rid GROUP BY id HAVING count(*) < 3", RH),
    ("SELECT id, (SELECT s FROM h WHERE rid = id ORDER BY hid LIMIT 1) AS t FROM r", RH),
    ("SELECT id, (SELECT max(s) FROM (SELECT s FROM h WHERE rid = r.id ORDER BY hid LIMIT 2) AS two) AS t FROM r", RH),
    ("SELECT id, s AS t FROM r LEFT JOIN totals ON record = id", RH),
    (
        "SELECT id, s AS t FROM r JOIN (SELECT *, row_number() OVER (PARTITION BY rid ORDER BY hid) AS n FROM h) AS x
         ON x.rid = r.id WHERE n = 1",
        RH,
    ),
    ("WITH a AS (SELECT * FROM totals), b(id, t) AS (SELECT * FROM a) SELECT b.id, b.t FROM b JOIN r USING (id)", RH),
    ("SELECT coalesce(r.id, record) AS id, coalesce(s, t) AS t FROM r FULL JOIN totals ON record = r.id", RH),
    ("SELECT id, max(t) AS t FROM r FULL JOIN m USING (id) GROUP BY id", RM),
    ("SELECT DISTINCT id, t FROM r NATURAL JOIN m", RM),
    ("SELECT id, t FROM r WHERE id IN (SELECT rid FROM h) AND cat > 0", RH),
    ("SELECT id, t FROM r WHERE NOT EXISTS (SELECT 1 FROM h WHERE h.rid = r.id)", RH),
    ("SELECT id, t FROM r WHERE id NOT IN (SELECT id FROM m)", RM),
    ("SELECT id, CASE WHEN id IN (SELECT id FROM m) THEN t END AS t FROM r", RM),
    ("SELECT id, max(t) AS t FROM (SELECT id, t FROM r UNION ALL SELECT rid, s FROM h) AS u GROUP BY id", RH),
    ("SELECT id, 'a' AS t FROM r EXCEPT SELECT rid, 'a' FROM h", RH),
    ("SELECT p.id, max(c.t) AS t FROM r p LEFT JOIN r c ON c.cat = p.id GROUP BY p.id", r#""r": ["id", "cat"]"#),
    (
        "WITH RECURSIVE up(id, n, t) AS (SELECT id, 0, t FROM r UNION ALL SELECT id, n + 1, t || ' a' FROM up WHERE n < 2)
         SELECT id, t FROM up WHERE n = 2",
        R,
    ),
    ("SELECT id, t FROM ranked", r#""r": ["id", "SELECT id FROM r WHERE cat = :cat OR cat IS NULL"]"#),
    (
        "SELECT id, rank() OVER (ORDER BY cat) AS n, (SELECT max(s) FROM h WHERE rid = id) AS t FROM r",
        r#""r": ["id", "SELECT id FROM r"], "h": "rid""#,
    ),
];

/// Views that would go stale, each with a part of its refusal.
const UNSAFE: &[(&str, &str, &str)] = &[
    ("SELECT *, max(t) OVER (PARTITION BY cat) AS most FROM r", R, "PARTITION BY"),
    ("SELECT r.id AS id, max(t) OVER (PARTITION BY cat ORDER BY id) AS t FROM r", R, "PARTITION BY"),
    ("SELECT id, max(t) OVER w AS t FROM r WINDOW v AS (PARTITION BY id), w AS (PARTITION BY cat)", R, "PARTITION BY"),
    ("SELECT id, max(t) OVER (PARTITION BY id / 2) AS t FROM r", R, "PARTITION BY"),
    ("SELECT id, t FROM ranked", R, "PARTITION BY"),
    ("SELECT id, t FROM (SELECT id, t, rank() OVER (ORDER BY t) AS n FROM r) AS x WHERE n < 3", R, "PARTITION BY"),
    ("SELECT id, t FROM ranked JOIN totals ON record = id", r#""r": "id", "h": "SELECT :rid""#, "PARTITION BY"),
    ("SELECT id, t FROM newest", R, "LIMIT"),
    ("WITH two AS (SELECT * FROM r ORDER BY t LIMIT 2) SELECT * FROM two", R, "LIMIT"),
    ("SELECT id, t FROM r WHERE id IN (SELECT rid FROM h ORDER BY hid LIMIT 2)", RH, "LIMIT"),
    ("SELECT c.id, p.t FROM r c JOIN r p ON p.id = c.cat", R, "(as p)"),
    ("SELECT p.id, max(c.t) AS t FROM r p LEFT JOIN r c ON c.cat = p.id GROUP BY p.id", R, "add \"cat\""),
    ("SELECT id, t FROM r WHERE cat = (SELECT max(cat) FROM r)", R, "other keys"),
    ("SELECT id, (SELECT max(s) FROM h) AS t FROM r", RH, "other keys"),
    ("SELECT id, (SELECT max(s) FROM h WHERE other = id) AS t FROM r", RH, "add \"other\""),
    ("SELECT id, (SELECT max(s) FROM h WHERE rid = id OR other = id) AS t FROM r", RH, "other keys"),
    ("SELECT id, (SELECT max(s) FROM h WHERE rid <= id) AS t FROM r", RH, "other keys"),
    ("SELECT id, (SELECT max(s) FROM h WHERE rid = id + 1) AS t FROM r", RH, "other keys"),
    ("SELECT id, (SELECT max(s) FROM h WHERE NOT (rid = id)) AS t FROM r", RH, "other keys"),
    ("SELECT id, (SELECT max(s) FROM h WHERE CASE WHEN 1 = 1 AND rid = id AND 2 = 2 THEN 1 ELSE 2 END = 2) AS t FROM r", RH, "other keys"),
    ("SELECT id, t || (SELECT max(mark) FROM m WHERE m.id = id) AS t FROM r", RM, "other keys"),
    ("SELECT id, t FROM r WHERE id NOT IN (SELECT rid FROM h)", RH, "other keys"),
    ("SELECT id, (SELECT max(s) FROM h LEFT JOIN m ON m.id = rid AND rid = r.id) AS t FROM r", r#""r": "id", "h": "rid", "m": "id""#, "row of"),
    ("SELECT id, max(s) AS t FROM r LEFT JOIN h ON rid = cat AND rid = id GROUP BY id", r#""r": "cat", "h": "rid""#, "add \"id\""),
    ("SELECT min(id) AS id, max(t) AS t FROM r GROUP BY cat", R, "group its rows"),
    ("SELECT id + 1 AS id, t FROM r", R, "other keys"),
    ("SELECT id, t FROM r UNION SELECT other, s FROM h", RH, "add \"other\""),
    (
        "WITH RECURSIVE up(id, above, t) AS (SELECT id, cat, t FROM r UNION SELECT up.id, r.cat, r.t FROM up JOIN r ON r.id = above)
         SELECT id, max(t) AS t FROM up GROUP BY id",
        R,
        "other keys",
    ),
    (
        "WITH RECURSIVE n(id, t) AS (SELECT id, t FROM r UNION SELECT id + 1, t FROM n WHERE id < 9)
         SELECT id, max(t) AS t FROM n GROUP BY id",
        R,
        "recursion",
    ),
];

const SAFE_ON_SQLITE: &[(&str, &str)] = &[
    (
        "SELECT r.rowid id, group_concat(value) t FROM r, json_each('[\"' || t || '\"]') GROUP BY r.oid",
        R,
    ),
    (
        "SELECT [r].id AS k, max(t, 'b') AS t, id FROM 'r' NOT INDEXED WHERE EXISTS (SELECT 1 FROM h WHERE rid == k) LIMIT -1",
        RH,
    ),
    ("SELECT id, t || max(s) AS t FROM r JOIN h ON (rid, other) = (id, cat) GROUP BY rid", RH),
    ("WITH ids AS (SELECT rid FROM h) SELECT id, t FROM r WHERE id IN ids", RH),
];
const UNSAFE_ON_SQLITE: &[(&str, &str, &str)] = &[
    ("SELECT *, group_concat(t) OVER (PARTITION BY cat) AS everything FROM r", R, "PARTITION BY"),
    ("SELECT id, max(t) AS t FROM r", R, "group its rows"),
    ("SELECT id, max(t) AS t FROM r GROUP BY cat", R, "group its rows"),
    ("SELECT id, (SELECT max(r.t)) AS t FROM r", R, "group its rows"),
    (
        "SELECT id, (SELECT max(s) FROM h, json_each('[1]') WHERE rid = id) AS t FROM r",
        RH,
        "other keys",
    ),
    ("SELECT id, (SELECT other AS id FROM h WHERE rid = id) AS t FROM r", RH, "other keys"),
    ("SELECT id, t FROM r JOIN words ON words.word = r.t", R, "virtual"),
    ("SELECT id, t FROM r WHERE t IN (SELECT name FROM pragma_table_list)", R, "virtual"),
    ("SELECT id, t FROM r WHERE date() > t", R, "clock"),
];
const SAFE_ON_POSTGRES: &[(&str, &str)] = &[
    ("SELECT DISTINCT ON (rid) id, s AS t FROM r JOIN h ON rid = id ORDER BY rid, hid", RH),
    (
        "SELECT id, x.s AS t FROM r LEFT JOIN LATERAL (SELECT s FROM h WHERE rid = id ORDER BY hid FETCH FIRST 1 ROW ONLY) x ON true",
        RH,
    ),
    (
        "SELECT id, string_agg(w, ' ' ORDER BY n) || t AS t FROM ONLY r, unnest(ARRAY[t, 'a']) WITH ORDINALITY u(w, n) GROUP BY id",
        R,
    ),
    (
        "SELECT a AS id, array_to_string(ARRAY(SELECT s FROM h WHERE rid::bigint = a ORDER BY hid), ' ') AS t FROM r AS \"R\"(a, b)",
        RH,
    ),
    ("SELECT DISTINCT j.a AS id, j.c AS t FROM (r JOIN m USING (id)) AS j(a, b, c)", RM),
    ("(SELECT id, t FROM r OFFSET 0) INTERSECT (SELECT rid, s FROM h ORDER BY hid)", RH),
];
const UNSAFE_ON_POSTGRES: &[(&str, &str, &str)] = &[
    ("SELECT * FROM (SELECT DISTINCT ON (cat) id, t FROM r ORDER BY cat, id) x", R, "DISTINCT ON"),
    ("SELECT * FROM (SELECT id, t FROM r ORDER BY t FETCH FIRST 2 ROWS WITH TIES) x", R, "LIMIT"),
    (
        "SELECT id, x.s AS t FROM r, LATERAL (SELECT max(s) AS s FROM h WHERE rid = cat) x",
        RH,
        "other keys",
    ),
    ("SELECT id, t FROM r WHERE id > ALL (SELECT id FROM m)", RM, "other keys"),
    ("SELECT id, t FROM r JOIN words ON word = t", R, "materialized"),
];

fn create(db: &Db, view: &str, watch: &str) -> String {
    db.run(&format!("DROP VIEW IF EXISTS v; CREATE VIEW v AS {view}"));
    format!(r#"SELECT inlay_create('s', 'v', 't', '{{"key": "id", "watch": {{{watch}}}}}')"#)
}

/// One change to one row, among so few values that rows often meet.
fn random_write(rng: &mut Rng) -> String {
    let id = rng.u32(1..5);
    let mut value =
        || if rng.u32(0..8) == 0 { "NULL".to_owned() } else { rng.u32(1..5).to_string() };
    let (a, b) = (value(), value());
    let word = rng.lowercase();
    match rng.u32(0..9) {
        0 => format!("DELETE FROM r WHERE id = {id}"),
        1 => format!("DELETE FROM h WHERE hid = {id}"),
        2 => format!("DELETE FROM m WHERE id = {id}"),
        3 => format!("INSERT INTO m VALUES ({id}, {a})"),
        4..7 => format!(
            "INSERT INTO r VALUES ({id}, {a}, '{word}') ON CONFLICT (id) DO UPDATE SET cat = {a}, t = '{word}'"
        ),
        _ => format!(
            "INSERT INTO h VALUES ({id}, {a}, {b}, '{word}')
             ON CONFLICT (hid) DO UPDATE SET rid = {a}, other = {b}, s = '{word}'"
        ),
    }
}

/// Writes to the tables behind the index `s`, which must equal its view after each write. Then
/// empties them, and drops it.
fn assert_stays_current(db: &Db, rng: &mut Rng, writes: usize, view: &str) {
    for _ in 0..writes {
        let write = random_write(rng);
        db.run(&format!("{write}; SELECT inlay_optimize('s')"));
        assert_eq!(
            db.lines("SELECT * FROM inlay_verify('s')", &[]),
            [""; 0],
            "{view} after {write}"
        );
    }
    db.run("SELECT inlay_drop('s'); DELETE FROM r; DELETE FROM h; DELETE FROM m");
}

/// A query with the columns `a`, `b` and `t`, in which `a` often follows the records' key.
fn random_query(rng: &mut Rng, depth: u32) -> String {
    if depth == 0 {
        let tables = [
            "SELECT id AS a, cat AS b, t FROM r",
            "SELECT rid AS a, other AS b, s AS t FROM h",
            "SELECT id AS a, mark AS b, 'm' AS t FROM m",
        ];
        return rng.choice(tables).unwrap().to_owned();
    }
    let depths = [depth - 1, rng.u32(0..depth)];
    let [x, y] = depths.map(|depth| random_query(rng, depth));
    let [p, q, k] = [(); 3].map(|()| if rng.u32(0..6) == 0 { "b" } else { "a" });
    let join = rng.choice(["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]).unwrap();
    let key = rng.choice(["x.a", "x.a", "y.a", "coalesce(x.a, y.a)"]).unwrap();
    let more = rng
        .choice(["", "", " AND x.b = y.b", " AND x.b = y.a", " AND x.a = x.b", " AND y.b > 1"])
        .unwrap();
    let not = rng.choice(["", "NOT"]).unwrap();
    let operator = rng.choice(["UNION", "UNION ALL", "EXCEPT", "INTERSECT"]).unwrap();
    match rng.u32(0..11) {
        0..3 => format!(
            "SELECT {key} AS a, y.b AS b, coalesce(x.t, '') || coalesce(y.t, '') AS t
             FROM ({x}) AS x {join} ({y}) AS y ON x.{p} = y.{q}{more}"
        ),
        3 => format!("SELECT a, y.b, x.t FROM ({x}) AS x {join} ({y}) AS y USING (a)"),
        4 => format!("SELECT {k} AS a, max(b) AS b, min(t) AS t FROM ({x}) AS x GROUP BY {k}"),
        5 => format!("SELECT a, b, max(t) OVER (PARTITION BY {k}) AS t FROM ({x}) AS x"),
        6 => format!(
            "SELECT a, b, (SELECT max(y.t) FROM ({y}) AS y WHERE x.{p} = y.{q}{more}) AS t FROM ({x}) AS x"
        ),
        7 => format!("SELECT * FROM ({x}) AS x WHERE {p} {not} IN (SELECT {q} FROM ({y}) AS y)"),
        8 => format!(
            "SELECT * FROM ({x}) AS x WHERE {not} EXISTS (SELECT 1 FROM ({y}) AS y WHERE x.{p} = y.{q}{more})"
        ),
        9 => format!("SELECT * FROM ({x}) AS x {operator} SELECT {q}, b, t FROM ({y}) AS y"),
        _ => format!("SELECT {q} AS a, {p} AS b, t FROM ({x}) AS x WHERE a = b OR {k} = a"),
    }
}

on_both_hosts! {
    fn views_that_stay_current_are_accepted(db: &Db) {
        db.run(TABLES);
        let mut rng = Rng::with_seed(1);
        for (view, watch) in SAFE.iter().chain(db.pick(SAFE_ON_SQLITE, SAFE_ON_POSTGRES)) {
            println!("{view}");
            db.run(&create(db, view, watch));
            assert_stays_current(db, &mut rng, 12, view);
        }
    }

    fn views_that_would_go_stale_are_refused(db: &Db) {
        db.run(TABLES);
        db.run(db.pick("CREATE VIRTUAL TABLE words USING fts5(word)", "CREATE MATERIALIZED VIEW words AS SELECT 'a' AS word"));
        for (view, watch, problem) in UNSAFE.iter().chain(db.pick(UNSAFE_ON_SQLITE, UNSAFE_ON_POSTGRES)) {
            println!("{view}");
            db.fails(&create(db, view, watch), &[problem]);
        }
    }

    fn any_view_that_is_accepted_stays_current(db: &Db) {
        db.run(TABLES);
        let (mut accepted, mut refused) = (0, 0);
        for seed in seeds(40) {
            let mut rng = Rng::with_seed(seed);
            let query = random_query(&mut rng, 2);
            let view = format!("SELECT a AS id, max(t) || count(*) AS t FROM ({query}) AS q GROUP BY a");
            let entries = [("FROM r", R), ("FROM h", r#""h": "rid""#), ("FROM m", r#""m": "id""#)];
            let watch: Vec<&str> = entries.iter().filter(|entry| view.contains(entry.0)).map(|entry| entry.1).collect();
            match db.try_run(&create(db, &view, &watch.join(", "))) {
                Ok(()) => {
                    accepted += 1;
                    assert_stays_current(db, &mut rng, 25, &view);
                }
                Err(error) => {
                    refused += 1;
                    assert!(error.message.contains("other keys"), "{view}: {error}");
                }
            }
        }
        assert!(accepted >= refused / 4, "{accepted} accepted, and {refused} refused");
    }

    fn a_join_that_ignores_case_needs_a_query(db: &Db) {
        if db.host() == Host::Postgres {
            db.run("CREATE EXTENSION citext");
        }
        let code = db.pick("text COLLATE NOCASE", "citext");
        db.run(&format!("CREATE TABLE a (id {code} PRIMARY KEY); CREATE TABLE b (id {code}, t text); INSERT INTO a VALUES ('x')"));
        let view = "SELECT a.id, max(t) AS t FROM a LEFT JOIN b USING (id) GROUP BY a.id";
        db.fails(&create(db, view, r#""a": "id", "b": "id""#), &["ignore case"]);
        db.run(&create(db, view, r#""a": "id", "b": "SELECT id FROM a WHERE id = :id""#));
        db.run("INSERT INTO b VALUES ('X', 'fox')");
        assert_eq!(db.lines("SELECT id FROM s('fox')", &[]), ["x"]);
    }

    fn a_join_through_a_cast_that_rounds_needs_a_query(db: &Db) {
        db.run("CREATE TABLE a (id integer PRIMARY KEY); CREATE TABLE b (id numeric, t text); INSERT INTO a VALUES (1)");
        let view = "SELECT a.id, max(t) AS t FROM a LEFT JOIN b ON CAST(b.id AS integer) = a.id GROUP BY a.id";
        db.fails(&create(db, view, r#""a": "id", "b": "id""#), &["other keys"]);
        db.run(&create(db, view, r#""a": "id", "b": "SELECT CAST(:id AS integer)""#));
        db.run("INSERT INTO b VALUES (1.4, 'fox')");
        assert_eq!(db.lines("SELECT id FROM s('fox')", &[]), ["1"]);
    }

    fn a_view_that_is_redefined_unsafely_is_not_rebuilt(db: &Db) {
        db.run(TABLES);
        db.run(&create(db, "SELECT id, t FROM r", R));
        db.run("DROP VIEW v; CREATE VIEW v AS SELECT id, t FROM ranked");
        db.fails("SELECT inlay_repair('s')", &["other keys"]);
        // SQLite answers from the view itself, which is right whatever its SQL.
        db.run("INSERT INTO r (id, t) VALUES (77, 'zebra')");
        match db.host() {
            Host::Sqlite => assert_eq!(db.integers("SELECT id FROM s('zebra')", &[]), [77]),
            Host::Postgres => _ = db.fails("SELECT * FROM s('fox')", &["redefined"]),
        }
    }

    fn a_view_that_is_too_intricate_to_check_needs_queries(db: &Db) {
        db.run(TABLES);
        let nested = (0..45).fold("r".to_owned(), |inner, level| {
            db.run(&format!("CREATE VIEW v{level} AS SELECT id, t FROM {inner}"));
            format!("v{level}")
        });
        let view = format!("SELECT * FROM {nested}");
        db.fails(&create(db, &view, R), &["cannot be checked", "a query in \"watch\""]);
        db.run(&create(db, &view, r#""r": "SELECT :id""#));
    }
}
