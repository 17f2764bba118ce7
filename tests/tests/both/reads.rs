//! Searches inside larger statements, and under snapshots.

use inlay_tests::{Db, on_both_hosts, params};

use crate::support::*;

on_both_hosts! {
    fn a_join_finds_the_worst_ranked_row_of_a_hundred_thousand(db: &Db) {
        db.run("CREATE TABLE docs (id integer PRIMARY KEY, title text, body text, tenant integer DEFAULT 0)");
        insert_many(db, 1, 100_500, "'fox fox'");
        db.run("INSERT INTO docs VALUES (100501, NULL, 'fox hen cow pig', 1)");
        db.run(INDEX);
        let sql = "SELECT s.id FROM docs_search('fox') s JOIN docs d ON d.id = s.id
                   WHERE d.tenant = 1 ORDER BY s._score DESC LIMIT 10";
        assert_eq!(db.integers(sql, &[]), [100_501]);
    }

    fn a_join_and_a_filter_give_the_true_top_ten(db: &Db) {
        docs(db, &[]);
        insert_many(db, 1, 5000, "'fox ' || substr('a b c d e f g h i j k l m n', 1, 2 * (n % 13))");
        db.run(&format!("CREATE TABLE stock AS SELECT n AS id, n % 7 AS shelf FROM {}", numbers(1, 5000)));
        db.run("CREATE UNIQUE INDEX stock_id ON stock (id); ANALYZE");
        let sql = "SELECT s.id FROM docs_search('fox') s JOIN stock USING (id)
                   WHERE shelf = 3 AND s.id > 100 ORDER BY _score DESC, s.id LIMIT 10";
        let best: Vec<i64> = (101..).filter(|n| n % 13 == 0 && n % 7 == 3).take(10).collect();
        assert_eq!(db.integers(sql, &[]), best);
    }

    fn pages_of_identical_rows_show_each_once(db: &Db) {
        docs(db, &[]);
        insert_many(db, 151, 300, "'fox'");
        (1..=150).rev().for_each(|id| insert(db, id, "fox"));
        let sql = "SELECT id FROM docs_search('fox') ORDER BY _score DESC LIMIT 10 OFFSET $1";
        let pages: Vec<i64> = (0..31).flat_map(|page| db.integers(sql, params![page * 10])).collect();
        assert_eq!(pages, (1..=300).collect::<Vec<_>>());
    }

    /// PostgreSQL switches to a generic plan on the sixth run.
    fn a_prepared_search_repeats_itself_and_follows_writes(db: &Db) {
        animals(db);
        let sql = "SELECT id, _score FROM docs_search($1) ORDER BY _score DESC LIMIT 10";
        db.run(&db.pick(String::new(), format!("PREPARE search AS {sql}")));
        let run = |query: &str| match db.host() {
            inlay_tests::Host::Sqlite => db.rows(sql, params![query]),
            inlay_tests::Host::Postgres => db.rows(&format!("EXECUTE search('{query}')"), &[]),
        };
        let first = run("red fox");
        assert_eq!(first.len(), 4);
        (0..10).for_each(|_| assert_eq!(run("red fox"), first));
        insert(&db.connect(), 7, "yak");
        assert_eq!(run("yak")[0][0], 7.into());
    }

    fn queries_may_come_from_another_table(db: &Db) {
        animals(db);
        db.run("CREATE TABLE alerts (words text); INSERT INTO alerts VALUES ('owl'), (NULL), ('hen dog')");
        let sql = "SELECT words, id FROM alerts, docs_search(alerts.words) ORDER BY id";
        assert_eq!(db.lines(sql, &[]), ["hen dog|1", "hen dog|3", "owl|6"]);
        let sql = "SELECT inlay_count('docs_search', words) FROM alerts ORDER BY 1";
        assert_eq!(db.integers(sql, &[]), [0, 1, 2]);
    }

    fn searches_compose_like_tables(db: &Db) {
        animals(db);
        db.run("CREATE VIEW foxes AS SELECT id, title, _score FROM docs_search('fox')");
        let cases: &[(&str, &[i64])] = &[
            ("SELECT id FROM foxes WHERE title LIKE '%fox' ORDER BY id", &[1, 2]),
            ("SELECT id FROM docs_search('fox') WHERE id = 3", &[3]),
            ("SELECT id FROM docs_search('fox') WHERE id IN (2, 4, 6) ORDER BY id", &[2, 4]),
            ("SELECT count(*) FROM docs_search('fox') WHERE _score > 1000", &[0]),
            ("SELECT id FROM docs_search('fox') a JOIN docs_search('the') b USING (id) ORDER BY id", &[1, 3]),
            ("SELECT id FROM docs LEFT JOIN foxes USING (id) WHERE _score IS NULL ORDER BY id", &[5, 6]),
            ("SELECT id FROM docs d WHERE EXISTS (SELECT 1 FROM docs_search('hen') s WHERE s.id = d.id)", &[3]),
            ("SELECT id FROM docs_search('owl') UNION SELECT id FROM docs_search('dog') ORDER BY 1", &[1, 6]),
        ];
        for &(sql, ids) in cases {
            assert_eq!(db.integers(sql, &[]), ids, "{sql}");
        }
    }

    fn an_old_snapshot_outlives_flushes_merges_and_a_rebuild(db: &Db) {
        animals(db);
        insert(db, 7, "red fox");
        let before = ranked(db, "red fox");
        let reader = db.connect();
        reader.run(db.pick("BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ"));
        reader.run("SELECT count(*) FROM docs");
        insert_many(db, 100, 999, "'fox'");
        db.run("DELETE FROM docs WHERE id < 3");
        db.run("SELECT inlay_optimize('docs_search')");
        db.run("SELECT inlay_reindex('docs_search')");
        assert_eq!(ranked(&reader, "red fox"), before);
        reader.run("COMMIT");
        assert_eq!(count(&reader, "fox"), 903);
    }
}
