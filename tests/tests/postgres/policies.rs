//! Which policies run inside the index, and that each shows the rows that `SELECT` does.

use fastrand::Rng;
use inlay_tests::{Db, Server};

use crate::desk::{self, Desk, ODD_VALUES, OPAQUE, PROVABLE, way};
use crate::support::*;

fn desk() -> Desk {
    let (desk, mut rng) = (Desk::new(), Rng::with_seed(1));
    let rows: Vec<_> = (0..200).map(|id| desk::row(&mut rng, &id.to_string())).collect();
    desk.db.run(&format!(
        "CREATE TABLE docs {}; INSERT INTO docs VALUES {}; SELECT inlay_create('docs_search', 'docs', '{}');
         GRANT ALL ON docs TO PUBLIC; ALTER TABLE docs ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON docs USING (true)",
        desk::columns("int"),
        rows.join(", "),
        desk::fields()
    ));
    desk
}

fn set_policy(desk: &Desk, policy: &str) {
    let role = &desk.roles[0];
    desk.db.run(&format!("RESET ROLE; ALTER POLICY own ON docs USING ({policy}); SET ROLE {role}"));
}

#[track_caller]
fn assert_shows_what_select_does(db: &Db, context: &str) {
    let [found, right] = ["docs_search('*')", "docs"]
        .map(|source| db.integers(&format!("SELECT id FROM {source} ORDER BY id"), &[]));
    assert_eq!(found, right, "{context}");
}

/// A connection as a reader of `docs` in tenant `a`, after `sql` has made that.
fn reader_after(db: Db, sql: &str) -> Db {
    let role = new_role(&db).0;
    db.run(&format!(
        "{sql}; GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}; SET ROLE {role}; SET app.tenant = a"
    ));
    db
}

const BY_TENANT: &str = "
    CREATE TABLE docs(id int PRIMARY KEY, body text, tenant text);
    INSERT INTO docs VALUES (1, 'red fox', 'a'), (2, 'fox merger', 'b'), (3, 'hen', 'a');
    SELECT inlay_create('docs_search', 'docs', 'body, tenant value');
    ALTER TABLE docs ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON docs USING (tenant = current_setting('app.tenant')) WITH CHECK (true)";

fn reader(change: &str) -> Db {
    reader_after(db_with(BY_TENANT), change)
}

#[test]
fn a_filter_on_value_fields_runs_inside_the_index() {
    let (desk, mut rng) = (desk(), Rng::with_seed(2));
    let negated = PROVABLE.map(|policy| format!("NOT ({policy})"));
    let others = ["2 = ANY (readers)", "true", "NULL"];
    for policy in PROVABLE.into_iter().chain(negated.iter().map(String::as_str)).chain(others) {
        set_policy(&desk, policy);
        for _ in 0..12 {
            desk.change_settings(&mut rng);
            assert_shows_what_select_does(&desk.db, policy);
        }
        assert!(desk.way().starts_with("in the index"), "{policy}: {}", desk.way());
    }
    set_policy(&desk, "org = auth.uid() AND (is_public OR owner = current_user)");
    assert_eq!(way(&desk.db, ""), "in the index, by org, owner, is_public");
}

#[test]
fn any_other_policy_lists_keys_and_says_why() {
    let (desk, mut rng) = (desk(), Rng::with_seed(3));
    let long = format!("({})", vec!["level = 1"; 500].join(" OR "));
    let deep = format!("{}is_public{}", "NOT (level = 1 OR ".repeat(30), ")".repeat(30));
    for (policy, reason) in OPAQUE.into_iter().chain([(&*long, "too many"), (&deep, "too many")]) {
        set_policy(&desk, policy);
        for _ in 0..4 {
            desk.change_settings(&mut rng);
            assert_shows_what_select_does(&desk.db, policy);
        }
        for way in [desk.way(), way(&desk.db, "")] {
            assert!(way.starts_with("by listing keys") && way.contains(reason), "{policy}: {way}");
        }
    }
}

#[test]
fn values_that_the_index_holds_otherwise_show_no_wrong_row() {
    let desk = desk();
    for (id, (column, value)) in ODD_VALUES.into_iter().enumerate() {
        desk.db.run(&format!("UPDATE docs SET {column} = {value} WHERE id = {id}"));
    }
    let long = "repeat('x', 300)";
    desk.db.run(&format!("UPDATE docs SET tags = NULL, body = {long}, code = NULL WHERE id = 9"));
    for settle in ["", "SELECT inlay_optimize('docs_search')"] {
        desk.db.run(&format!("RESET ROLE; {settle}"));
        for (policy, expected) in [
            ("team = 'red'", "team has held a JSON array"),
            (r#"team = '["red"]'"#, "team has held a JSON array"),
            ("owner <> '1'", "owner has held a JSON array"),
            ("team IS NULL", "in the index"),
            ("due < now()", "in the index"),
            ("due >= now()", "in the index"),
            ("due = 'infinity'", "in the index"),
            ("due < 'infinity'", "no order"),
            (&format!("code = {long}::bpchar"), "too long"),
        ] {
            set_policy(&desk, policy);
            assert_shows_what_select_does(&desk.db, policy);
            assert!(desk.way().contains(expected), "{policy}: {}", desk.way());
        }
    }
    desk.db.run("RESET ROLE; INSERT INTO docs(id, due) SELECT n, '-infinity' FROM generate_series(1000, 1300) n");
    set_policy(&desk, "due < now()");
    assert_shows_what_select_does(&desk.db, "many infinities");
    assert!(desk.way().starts_with("by listing keys"));
}

#[test]
fn a_value_that_failed_to_index_is_not_taken_for_null() {
    let db = reader(
        "INSERT INTO docs VALUES (4, 'owl', repeat('b', 33 << 20)), (5, 'owl', NULL);
         ALTER POLICY own ON docs USING (tenant IS NULL)",
    );
    assert_eq!(
        (found(&db, "owl"), way(&db, "ANALYZE")),
        (vec![5], "in the index, by tenant".into())
    );
    db.run("RESET ROLE; ALTER POLICY own ON docs USING (tenant <> 'a')");
    assert_eq!(found(&reader_after(db, ""), "owl"), [4]);
}

#[test]
fn text_that_is_not_utf8_equals_only_itself() {
    let db = Server::shared().new_bare_db("ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0");
    db.run(&format!("CREATE EXTENSION inlay; {BY_TENANT}"));
    let text = |hex| format!(r"convert_from('\x{hex}', 'SQL_ASCII')");
    let (db, role) = (&db, new_role(&db).0);
    db.run("GRANT SELECT ON docs TO PUBLIC");
    // The first is the replacement character, as which the others are indexed.
    for (id, stored) in [(10, "efbfbd"), (11, "ff"), (12, "fe")] {
        db.run(&format!("RESET ROLE; INSERT INTO docs VALUES ({id}, 'owl', {})", text(stored)));
        for wanted in ["efbfbd", "ff", "fe"].map(text) {
            db.run(&format!(
                "RESET ROLE; ALTER POLICY own ON docs USING (tenant = {wanted}); SET ROLE {role}"
            ));
            assert_shows_what_select_does(db, &wanted);
        }
    }
}

#[test]
fn a_loose_collation_lists_keys() {
    let db = reader(
        "CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
         UPDATE docs SET tenant = 'A' WHERE id = 3;
         ALTER POLICY own ON docs USING (tenant COLLATE caseless = current_setting('app.tenant'))",
    );
    assert_eq!(found(&db, "*"), [1, 3]);
    assert!(way(&db, "").contains("compares tenant"));
}

#[test]
fn a_field_is_known_by_its_column_and_not_by_its_name() {
    let db = reader(
        r#"ALTER TABLE docs ADD "Tenant" text DEFAULT 'a';
           SELECT inlay_ensure('docs_search', 'docs', 'body, (lower("Tenant")) AS tenant value')"#,
    );
    assert_eq!(found(&db, "*"), [1, 3]);
    assert!(way(&db, "").contains("reads tenant, which is not a value field"));
    let db = reader(
        "ALTER TABLE docs RENAME tenant TO org; ALTER TABLE docs ADD tenant text DEFAULT 'a'",
    );
    assert_eq!((found(&db, "*"), way(&db, "")), (vec![1, 3], "in the index, by tenant".into()));
}

#[test]
fn an_operator_of_the_users_is_not_taken_for_equality() {
    let db = reader(
        "CREATE OPERATOR public.= (LEFTARG = text, RIGHTARG = text, FUNCTION = textne);
         ALTER POLICY own ON docs USING (tenant OPERATOR(public.=) current_setting('app.tenant'))",
    );
    assert_eq!(found(&db, "*"), [2]);
}

#[test]
fn a_policy_fails_only_where_select_does() {
    let db = reader(
        "CREATE TABLE secrets(tenant text); CREATE FUNCTION fail() RETURNS text STABLE LANGUAGE plpgsql
             AS $$ BEGIN RAISE 'no tenant'; END $$;
         ALTER POLICY own ON docs USING (CASE WHEN tenant = 'c' THEN tenant = fail() ELSE tenant = 'a' END)",
    );
    assert_eq!(found(&db, "*"), [1, 3]);
    assert!(way(&db, "ANALYZE").contains("raises an error"));
    db.run("INSERT INTO docs VALUES (4, 'owl', 'c')");
    db.fails("SELECT inlay_count('docs_search', 'fox')", &["no tenant"]);

    let role = db.lines("SELECT current_user::text", &[]).remove(0);
    for (policy, taken) in [
        ("tenant IN (SELECT tenant FROM secrets)", "SELECT ON secrets"),
        ("tenant = fail()", "EXECUTE ON FUNCTION fail"),
    ] {
        db.run(&format!(
            "RESET ROLE; ALTER POLICY own ON docs USING ({policy}); REVOKE {taken} FROM PUBLIC, {role}; SET ROLE {role}"
        ));
        db.fails("SELECT * FROM docs_search('fox')", &["permission denied"]);
    }
}

#[test]
fn a_row_that_has_just_changed_its_tenant_is_hidden_before_its_trigger_fires() {
    let db = reader(
        "CREATE TABLE seen(count bigint);
         CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN INSERT INTO seen VALUES (inlay_count('docs_search', '*')); RETURN NULL; END $$;
         CREATE TRIGGER \"0\" AFTER UPDATE ON docs FOR EACH ROW EXECUTE FUNCTION look()",
    );
    assert_eq!(found(&db, "*"), [1, 3]);
    db.run("UPDATE docs SET tenant = 'b'");
    assert_eq!(db.integers("TABLE seen", &[]), [0, 0]);
}

#[test]
fn a_policys_tables_are_read_under_the_statements_snapshot() {
    let db = reader(
        "CREATE TABLE members AS SELECT 'a' AS tenant;
         ALTER POLICY own ON docs USING (tenant IN (TABLE members))",
    );
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ");
    assert_eq!(found(&db, "*"), [1, 3]);
    db.connect().run("UPDATE members SET tenant = 'b'");
    assert_eq!(found(&db, "*"), [1, 3]);
    db.run("COMMIT");
    assert_eq!(found(&db, "*"), [2]);
}

#[test]
fn a_policy_in_the_index_reads_no_row_of_the_table() {
    let db = reader("SELECT inlay_optimize('docs_search')");
    let scans = "SELECT seq_scan + idx_scan FROM pg_stat_xact_user_tables WHERE relname = 'docs'";
    db.run("BEGIN");
    let before = number(&db, scans);
    assert_eq!((found(&db, "fox"), number(&db, scans)), (vec![1], before));
}

#[test]
fn the_option_tenant_shows_no_row_that_a_policy_hides() {
    for policy in ["tenant <> 'b'", "id <> 2"] {
        let db = reader(&format!(
            r#"INSERT INTO docs VALUES (4, 'fox', 'c'); ALTER POLICY own ON docs USING ({policy});
               SELECT inlay_ensure('docs_search', 'docs', 'body, tenant value', '{{"tenant": "tenant"}}')"#
        ));
        for (tenant, ids) in [("a", &[1][..]), ("b", &[]), ("c", &[4])] {
            let sql = format!(r#"SELECT id FROM docs_search('fox', '{{"tenant": "{tenant}"}}')"#);
            assert_eq!(db.integers(&sql, &[]), ids, "{policy}: {tenant}");
        }
    }
}

#[test]
fn a_statement_lists_its_keys_once() {
    let db = reader(
        "CREATE SEQUENCE asked; GRANT ALL ON asked TO PUBLIC; ALTER POLICY own ON docs USING (nextval('asked') > 0)",
    );
    let page = "SELECT inlay_count('docs_search', 'fox') + inlay_count('docs_search', 'hen')
        + (SELECT count(*) FROM docs_search('fox')) + (SELECT count(*) FROM docs_search((SELECT 'hen')))
        + (SELECT count(*) FROM inlay_facets('docs_search', '*', 'tenant'))";
    db.run(&format!(
        "CREATE FUNCTION page() RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN RETURN ({page}); END $$;
         BEGIN; SELECT pg_current_xact_id()"
    ));
    let counts = "SELECT inlay_count('docs_search', 'fox') + inlay_count('docs_search', 'hen')";
    for (statements, (sql, answer)) in
        (1..).zip([(page, 8), (page, 8), ("SELECT page()", 8), (counts, 3)])
    {
        assert_eq!(number(&db, sql), answer);
        assert_eq!(number(&db, "SELECT last_value FROM asked"), 3 * statements, "{sql}");
    }
}

#[test]
fn many_keys_are_listed_in_batches() {
    let db = reader_after(
        db_with(""),
        "CREATE TABLE docs(id uuid PRIMARY KEY, body text, n int);
         INSERT INTO docs SELECT md5(n::text)::uuid, 'fox', n FROM generate_series(1, 20000) n;
         SELECT inlay_create('docs_search', 'docs', 'body'); ALTER TABLE docs ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own ON docs USING (n % 3 > 0)",
    );
    db.run("UPDATE docs SET body = 'hen' WHERE n <= 90; SET inlay.statement_memory = '2MB'");
    let sql = "SELECT inlay_count('docs_search', 'fox'), inlay_count('docs_search', 'hen')";
    assert_eq!(db.lines(sql, &[]), ["13274|60"]);
}

const POSTS: &str = "
    CREATE TABLE posts(id int PRIMARY KEY, title text, tenant text);
    CREATE TABLE notes(id int PRIMARY KEY, post int, words text, tenant text);
    CREATE TABLE files(note int, name text, tenant text);
    INSERT INTO posts VALUES (1, 'fox', 'a'), (2, 'fox fox', 'b'), (3, 'red', 'a');
    INSERT INTO notes VALUES (1, 1, 'hen', 'a'), (2, 1, 'owl', 'b'), (3, 2, 'owl', 'a'), (4, 2, 'hen', 'b');
    INSERT INTO files VALUES (1, 'red', 'a'), (1, 'owl', 'b')";

#[test]
fn a_view_runs_its_policies_inside_the_index_if_it_joins_by_their_columns() {
    let joined = |tenant: &str, from: &str| {
        format!(
            "SELECT p.id, concat_ws(' ', title, string_agg(words, ' ' ORDER BY n.id)) AS body, {tenant} AS tenant
             FROM {from} GROUP BY p.id"
        )
    };
    let nested = |condition: &str| {
        format!(
            "SELECT id, concat_ws(' ', title, (SELECT max(words) FROM notes AS n WHERE post = p.id {condition})) AS body,
                 tenant FROM posts AS p"
        )
    };
    let left = "posts AS p LEFT JOIN notes AS n ON post = p.id";
    let (same, differ) = ("AND n.tenant = p.tenant", "does not join on their columns");
    let with_files = |condition: &str| {
        let from = format!("{left} {same} LEFT JOIN files AS f ON note = n.id {condition}");
        joined("p.tenant", &from).replace("(words,", "(concat(words, ' ', name),")
    };
    for (query, expected) in [
        ("SELECT id, title AS body, tenant FROM posts".into(), "in the index, by tenant"),
        (joined("p.tenant", &format!("{left} {same}")), "in the index"),
        (
            joined("p.tenant", "notes AS n JOIN posts AS p USING (tenant) WHERE post = p.id"),
            "in the index",
        ),
        (
            joined("p.tenant", &format!("notes AS n RIGHT JOIN posts AS p ON post = p.id {same}")),
            "in the index",
        ),
        (nested(same), "in the index"),
        (with_files("AND f.tenant = n.tenant"), "in the index"),
        (with_files(""), differ),
        (nested(""), differ),
        (nested("AND (n.tenant = p.tenant OR words = 'owl')"), differ),
        (nested("AND n.tenant <> p.tenant"), differ),
        (nested("AND n.words = p.tenant"), differ),
        (joined("p.tenant", left), differ),
        (joined("max(n.tenant)", &format!("{left} {same}")), "not a value field"),
        ("SELECT id, title AS body, 'a' AS tenant FROM posts".into(), "not a value field"),
    ] {
        let tables = ["posts", "notes", "files"].into_iter().filter(|table| query.contains(table));
        let (mut watch, mut policies) = (serde_json::Map::new(), String::new());
        for (table, key) in tables.zip(["id", "post", "SELECT post FROM notes WHERE id = :note"]) {
            watch.insert(table.into(), key.into());
            policies += &format!(
                "ALTER TABLE {table} ENABLE ROW LEVEL SECURITY;
                 CREATE POLICY own ON {table} USING (tenant = current_setting('app.tenant'));"
            );
        }
        let options = serde_json::json!({"key": "id", "watch": watch});
        let db = reader_after(
            db_with(POSTS),
            &format!(
                "CREATE VIEW inner_docs WITH (security_invoker) AS {query};
                 CREATE VIEW docs WITH (security_invoker, security_barrier) AS TABLE inner_docs;
                 SELECT inlay_create('docs_search', 'docs', 'body, tenant value', '{options}'); {policies}
                 UPDATE posts SET title = title || ' red'"
            ),
        );
        for tenant in ["a", "b"] {
            db.run(&format!("SET app.tenant = {tenant}"));
            assert_exact(&db);
            assert!(way(&db, "ANALYZE").contains(expected), "{query}: {}", way(&db, "ANALYZE"));
        }
        // What the reader's search indexed of the queued rows must be what the owner sees.
        db.run("RESET ROLE");
        assert_sound(&db);
    }
}

#[test]
fn a_key_that_two_tenants_of_a_view_share_is_each_ones_row() {
    let db = reader_after(
        db_with(POSTS),
        r#"CREATE VIEW docs WITH (security_invoker) AS SELECT post AS id, words AS body, tenant FROM notes;
           CREATE TABLE later AS TABLE notes; DELETE FROM notes;
           SELECT inlay_create('docs_search', 'docs', 'body, tenant value', '{"key": "id", "watch": {"notes": "post"}}');
           INSERT INTO notes TABLE later;
           ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
           CREATE POLICY own ON notes USING (tenant = current_setting('app.tenant'))"#,
    );
    assert_eq!((found(&db, "hen"), found(&db, "owl")), (vec![1], vec![2]));
    assert!(way(&db, "ANALYZE").starts_with("by reading the view"));
}
