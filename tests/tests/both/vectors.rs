//! Vector fields, and their fusion with words.

use fastrand::Rng;
use inlay_core::limits::DIMENSIONS;
use inlay_tests::{Db, Host, Value, on_both_hosts, output_of, params};
use serde_json::json;

use crate::support::*;

/// Against `[1, 0]` the cosines are 1, 0.8, 0.6, none, 0, −1 and 0.8.
fn compass(db: &Db) {
    db.run(
        "CREATE TABLE docs (id integer PRIMARY KEY, body text, kind text, embedding text);
         INSERT INTO docs VALUES (1, 'owl', 'bird', '[2, 0]'), (2, 'red fox', 'beast', '[4, 3]'),
             (3, 'fox', 'beast', '[3, 4]'), (4, 'fox and hen', 'beast', NULL),
             (5, 'hen', 'bird', '[0, 1]'), (6, 'cow', 'beast', '[-1, 0]'), (7, NULL, NULL, '[8, -6]');
         SELECT inlay_create('docs_search', 'docs', 'body, kind value, embedding vector(2)')",
    );
}

#[track_caller]
fn hits(db: &Db, query: &str, options: &str) -> Vec<String> {
    db.lines(
        "SELECT id, _score FROM docs_search($1, $2) ORDER BY _score DESC",
        params![query, options],
    )
}

#[track_caller]
fn order(db: &Db, query: &str, options: &str) -> Vec<i64> {
    db.integers("SELECT id FROM docs_search($1, $2)", params![query, options])
}

fn failures(db: &Db) -> Vec<String> {
    db.lines("SELECT key, error FROM inlay_failures('docs_search') ORDER BY 1", &[])
}

fn blob(numbers: &[f32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

const EAST: &str = r#"{"vector": [1, 0]}"#;

on_both_hosts! {
    fn rows_come_by_cosine_with_ties_by_key(db: &Db) {
        compass(db);
        let all = ["1|1.0", "2|0.8", "7|0.8", "3|0.6", "5|0.0", "6|-1.0"];
        for query in ["", "*", "?!"] {
            assert_eq!(hits(db, query, EAST), all);
        }
        for options in [r#"{"vector": "[1e-300, 0]"}"#, r#"{"vector": {"embedding": [1e300, 0]}, "approximate": true}"#] {
            assert_eq!(hits(db, "", options), all);
        }
        assert_eq!(db.lines("SELECT id, embedding FROM docs_search(NULL, $1) LIMIT 1", params![EAST]), ["1|[2, 0]"]);
        assert_eq!(order(db, "-fox", EAST), [1, 7, 5, 6]);
        assert_eq!(order(db, "fox", r#"{"vector": null, "approximate": true}"#), [3, 2, 4]);
    }

    fn filters_and_the_other_functions_apply(db: &Db) {
        compass(db);
        assert_eq!(order(db, "", r#"{"vector": [1, 0], "filter": {"kind": "beast"}}"#), [2, 3, 6]);
        assert_eq!(hits(db, "", r#"{"vector": [1, 0], "filter": {"kind": []}}"#), [""; 0]);
        assert_eq!(order(db, "", r#"{"vector": [1, 0], "sort": "kind"}"#), [2, 3, 6, 1, 5, 7]);
        let ask = |sql: &str| db.lines(sql, params![EAST]);
        assert_eq!(ask("SELECT id FROM docs_search('', $1) WHERE kind = 'bird' ORDER BY _score DESC"), ["1", "5"]);
        assert_eq!(ask("SELECT _score FROM docs_search('', $1) WHERE id = 3"), ["0.6"]);
        assert_eq!(ask("SELECT inlay_count('docs_search', '', CAST($1 AS text))"), ["6"]);
        assert_eq!(ask("SELECT * FROM inlay_facets('docs_search', '', 'kind', CAST($1 AS text))"), ["beast|3", "bird|2"]);
        let scores = ask("SELECT inlay_score('docs_search', '', id, CAST($1 AS text)) FROM docs ORDER BY id");
        assert_eq!(scores, ["1.0", "0.8", "0.6", "NULL", "0.0", "-1.0", "0.8"]);
    }

    fn words_and_vectors_fuse_by_rank(db: &Db) {
        compass(db);
        let share = |rank: f64| 1.0 / (60.0 + rank);
        let fused = [(2, 2.0 * share(2.0)), (3, share(1.0) + share(4.0)), (1, share(1.0)), (4, share(3.0)), (7, share(3.0)), (5, share(5.0)), (6, share(6.0))];
        assert_eq!(hits(db, "fox", EAST), fused.map(|(id, score)| format!("{id}|{score:?}")));
        assert_eq!(order(db, "fox", r#"{"vector": [1, 0], "depth": 1}"#), [3, 1, 2, 4, 7, 5, 6]);
        assert_eq!(order(db, "fox -red", r#"{"vector": [1, 0], "depth": 2}"#), [3, 1, 4, 7, 5, 6]);
        assert_eq!(order(db, "fox", r#"{"vector": [1, 0], "depth": 1, "also": ["cow"]}"#), [3, 6, 1, 2, 4, 7, 5]);
        assert_eq!(order(db, "hen", r#"{"vector": [1, 0], "depth": 1, "filter": {"kind": "beast"}}"#), [4, 2, 3, 6]);
        for query in ["+fox", "\"fox\"", "fox AND (red OR fox)"] {
            assert_eq!(order(db, query, EAST).len(), 3, "{query}");
        }
        assert_eq!(order(db, "hen \"red fox\"", EAST), [2]);
        assert_eq!(order(db, "+red OR +hen", EAST).len(), 7);
        assert_eq!(order(db, "red fox", r#"{"vector": [1, 0], "match": "all"}"#), [2, 1, 7, 3, 5, 6]);

        let explain = |query: &str, id: i64| {
            db.one(&format!("SELECT inlay_explain('docs_search', '{query}', {id}, '{EAST}')"), &[]).json()
        };
        let (both, vector) = (explain("fox", 3), explain("", 3));
        assert_eq!((&both["rankings"][0]["query"], &both["rankings"][0]["share"]), (&json!("fox"), &json!(share(1.0))));
        let expected = json!({"vector": "embedding", "cosine": 0.6, "matches": true, "score": 0.6, "rank": 4, "share": share(4.0)});
        assert_eq!(both["rankings"][1], expected);
        assert_eq!((&vector["cosine"], &vector["score"]), (&json!(0.6), &json!(0.6)));
        assert_eq!(explain("fox", 4)["rankings"][1]["cosine"], json!(null));
    }

    fn a_where_or_a_join_finds_the_rows_past_depth(db: &Db) {
        db.run("CREATE TABLE docs (id integer PRIMARY KEY, body text, embedding text)");
        db.run(&format!("INSERT INTO docs SELECT n, 'fox', '[1000, ' || n || ']' FROM {}", numbers(1, 500)));
        db.run("SELECT inlay_create('docs_search', 'docs', 'body, embedding vector(2)')");
        for rest in ["WHERE s.id > 400", "JOIN docs ON docs.id = s.id + 0 AND docs.id > 400"] {
            let sql = format!("SELECT s.id FROM docs_search('fox', $1) AS s {rest} ORDER BY _score DESC LIMIT 3");
            assert_eq!(db.integers(&sql, params![EAST]), [401, 402, 403], "{rest}");
        }
        assert_eq!(order(db, "fox", EAST), Vec::from_iter(1..=500));
        assert_eq!(db.one("SELECT _score FROM docs_search('fox', $1) WHERE id = 440", params![EAST]).real(), 1.0 / 500.0);
    }

    fn like_uses_the_vector_where_the_row_has_one(db: &Db) {
        compass(db);
        assert_eq!(hits(db, "", r#"{"like": 1}"#), ["2|0.8", "7|0.8", "3|0.6", "5|0.0", "6|-1.0"]);
        assert_eq!(found_with(db, "", r#"{"like": 4}"#), [2, 3, 5]);
        assert_eq!(order(db, "hen", r#"{"like": 1, "depth": 1}"#), [5, 2, 4, 7, 3, 6]);
        assert_eq!(order(db, "", r#"{"like": 1, "vector": [-1, 0], "depth": 1}"#), [2, 6, 5, 7, 3]);
    }

    fn one_statement_changes_words_and_vectors(db: &Db) {
        compass(db);
        db.run("BEGIN; DELETE FROM docs WHERE id = 1; UPDATE docs SET embedding = '[1, 0]' WHERE id = 4");
        db.run("UPDATE docs SET embedding = NULL WHERE id = 2");
        assert_eq!(order(db, "", EAST), [4, 7, 3, 5, 6]);
        assert_eq!((found(db, "owl"), found(db, "red")), (vec![], vec![2]));
        db.run("ROLLBACK");
        assert_eq!(order(db, "", EAST), [1, 2, 7, 3, 5, 6]);
        db.run("DELETE FROM docs WHERE id = 1; SELECT inlay_optimize('docs_search')");
        assert_eq!(order(db, "owl", EAST), [2, 7, 3, 5, 6]);
        assert_sound(db);
    }

    fn a_vector_field_is_added_in_steps_and_read_through_a_view(db: &Db) {
        compass(db);
        let expected = hits(db, "fox", EAST);
        db.run(r#"SELECT inlay_drop('docs_search'); CREATE VIEW shown AS SELECT id, body, embedding FROM docs;
            SELECT inlay_create('docs_search', 'shown', 'body', '{"key": "id", "watch": {"docs": "id"}}')"#);
        db.run(r#"SELECT inlay_ensure('docs_search', 'shown', 'body, embedding vector(2)',
            '{"key": "id", "watch": {"docs": "id"}, "build": "later", "defaults": {"approximate": true}}')"#);
        while db.one(r#"SELECT inlay_work('docs_search', '{"rows": 2}')"#, &[]).integer() > 0 {}
        assert_eq!(hits(db, "fox", EAST), expected);
        db.run("UPDATE docs SET embedding = '[-1, 1]' WHERE id = 1");
        assert_eq!(order(db, "", EAST), [2, 7, 3, 5, 1, 6]);
        assert_sound(db);
    }

    fn a_bad_vector_is_a_failure_and_keeps_its_words(db: &Db) {
        compass(db);
        let cases = [("{1,2,3}", "3 numbers"), ("[]", "0 numbers"), ("[0. -0.]", "zeros"), ("[NaN, 1]", "finite"),
            ("[1e999, 1]", "finite"), ("[1, null]", "'null' as number 2"), ("[[1, 2]]", "array"), ("", "array"), ("{3:1}/2", "array"), ("{1:1}/9", "9 numbers")];
        for (id, (text, _)) in (10..).zip(cases) {
            db.rows("INSERT INTO docs VALUES ($1, 'yak', NULL, $2)", params![id, text]);
        }
        db.run("INSERT INTO docs VALUES (30, 'yak', NULL, 'null')");
        let failures = failures(db);
        assert_eq!(failures.len(), cases.len(), "{failures:?}");
        for (failure, (_, cause)) in failures.iter().zip(cases) {
            assert!(failure.contains("\"embedding\"") && failure.contains(cause), "{failure}");
        }
        assert_eq!((count(db, "yak"), order(db, "", EAST).len()), (11, 6));
        db.run("UPDATE docs SET embedding = ' [ 1.0e0 ,0 ] ' WHERE id >= 10");
        assert_eq!((status(db, "failed"), order(db, "", EAST).len()), (0, 17));
    }

    fn a_bad_query_vector_is_an_error(db: &Db) {
        compass(db);
        for (vector, cause) in [("[1]", "vector(2)"), ("[0, 0]", "zeros"), ("[1, \"a\"]", "array"), ("7", "array"),
            ("[1, null]", "number 2"), ("[1, NaN]", "finite"), ("{}", "array"), ("\"[NaN, 1]\"", "finite"), ("{\"embeding\": [1, 0]}", "\"embedding\"?")] {
            db.fails(&format!("SELECT * FROM docs_search('fox', '{{\"vector\": {vector}}}')"), &[cause]);
        }
        db.run("SELECT inlay_create('plain', 'docs', 'body')");
        db.fails(&format!("SELECT * FROM plain('', '{EAST}')"), &["vector(384)"]);
    }

    fn blobs_of_any_magnitude_in_an_index_of_only_vectors(db: &Db) {
        db.run("CREATE TABLE docs (id integer PRIMARY KEY, embedding bytea)");
        db.run("SELECT inlay_create('docs_search', 'docs', 'embedding vector(2)')");
        let (tiny, huge) = (f32::from_bits(1), 2f32.powi(125));
        let rows: [&[f32]; 6] = [&[3.0 * tiny, 4.0 * tiny], &[4.0 * huge, 3.0 * huge], &[65520.0, 0.0], &[f32::NAN, 1.0], &[1.0, f32::INFINITY], &[1.0]];
        for (id, numbers) in (1..).zip(rows) {
            db.rows("INSERT INTO docs VALUES ($1, $2)", params![id, blob(numbers)]);
        }
        assert_eq!(hits(db, "", EAST), ["3|1.0", "2|0.8", "1|0.6"]);
        assert_eq!(order(db, "fox", EAST), [3, 2, 1]);
        let failures = failures(db);
        assert_eq!(failures.len(), 3);
        for (failure, cause) in failures.iter().zip(["NaN as number 1", "inf as number 2", "4 bytes"]) {
            assert!(failure.contains(cause), "{failure}");
        }
        assert_sound(db);
    }

    fn several_vector_fields_are_named(db: &Db) {
        db.run(
            "CREATE TABLE docs (id integer PRIMARY KEY, body text, a text, b text);
             INSERT INTO docs VALUES (1, 'x', '[1, 0]', '[0, 0, 1]'), (2, 'y', '[0, 1]', '[0, 1, 1]'), (3, 'z', NULL, '[1, 0, 0]');
             SELECT inlay_create('docs_search', 'docs', '*, a VECTOR ( 2 ), b vector(3)')",
        );
        assert_eq!(db.lines("SELECT fields FROM inlay_status()", &[]), ["body, a vector(2), b vector(3)"]);
        db.fails(&format!("SELECT * FROM docs_search('', '{EAST}')"), &["name its field", "\"a\""]);
        assert_eq!(order(db, "", r#"{"vector": {"b": [1, 0, 0], "a": null}}"#), [3, 1, 2]);
        assert_eq!(order(db, "", r#"{"vector": {"a": [0, 1], "b": [1, 0, 0]}, "depth": 1}"#), [2, 3, 1]);
        assert_eq!(order(db, "", r#"{"like": 1}"#), [2, 3]);
    }

    fn the_length_of_a_vector_is_limited(db: &Db) {
        db.run(TABLE);
        let over = format!("vector({})", DIMENSIONS + 1);
        for kind in ["vector", "vector()", "vector(0)", "vector(-1)", "vector(2", &over] {
            db.fails(&format!("SELECT inlay_create('x', 'docs', 'body {kind}, title')"), &[&DIMENSIONS.to_string()]);
        }
        db.fails("SELECT inlay_create('x', 'docs', 'body vector(2), body vector(3)')", &["twice"]);
        db.run(&format!("SELECT inlay_create('docs_search', 'docs', 'body vector({DIMENSIONS})')"));
        let vectors = [1, -1, 2].map(|number| json!(vec![number; DIMENSIONS]));
        (1..).zip(&vectors).for_each(|(id, vector)| insert(db, id, &vector.to_string()));
        let options = json!({"vector": vectors[0]}).to_string();
        assert_eq!(db.lines("SELECT id, _score FROM docs_search('', $1) LIMIT 2", params![options]), ["1|1.0", "3|1.0"]);
    }
}

#[test]
fn both_hosts_give_the_same_bits_exactly_and_approximately() {
    let answers = [Host::Sqlite, Host::Postgres].map(|host| {
        let (db, mut rng) = (Db::new(host), Rng::with_seed(1));
        let mut vector = || json!([(); 24].map(|()| rng.i32(-999..1000)));
        db.run(TABLE);
        db.run("SELECT inlay_create('docs_search', 'docs', 'body vector(24)')");
        let rows: Vec<String> = (0..6000).map(|id| format!("({id}, '{}')", vector())).collect();
        // So that their segments differ.
        for rows in rows.chunks(db.pick(700, 6000)) {
            db.run(&format!("INSERT INTO docs (id, body) VALUES {}", rows.join(", ")));
        }
        db.run("DELETE FROM docs WHERE id % 7 = 0");
        let page = |(number, offset): (i32, i32)| {
            let options = json!({"vector": vector(), "approximate": number % 2 == 0}).to_string();
            let sql = "SELECT id, _score FROM docs_search('', $1) ORDER BY _score DESC";
            let all = db.rows(&format!("{sql} LIMIT 40"), params![&options]);
            let page = db.rows(&format!("{sql} LIMIT 10 OFFSET {offset}"), params![options]);
            assert_eq!(page, all[offset as usize..][..10]);
            all
        };
        (0..12).zip([0, 5, 30].into_iter().cycle()).map(page).collect::<Vec<Vec<Vec<Value>>>>()
    });
    assert_eq!(answers[0], answers[1]);
}

/// Stands in for the model, and knows that a second server is a standby.
const MODEL: &str = "
import array
class SentenceTransformer:
    def __init__(self, name: str) -> None: ...
    def encode(self, text: str) -> 'array.array[float]':
        return array.array('f', ['standby' in text or 'server' in text] + [0.01] * 383)
";

#[test]
fn the_python_example_retrieves_by_meaning() {
    let folder = inlay_tests::scratch_folder();
    std::fs::write(folder.path().join("sentence_transformers.py"), MODEL).unwrap();
    let mut example = inlay_tests::python();
    example.arg(inlay_tests::repository().join("examples/retrieve.py")).arg("\"spare\" -server?");
    example
        .arg("--extension")
        .arg(inlay_tests::sqlite_extension())
        .env("PYTHONPATH", folder.path());
    let printed = output_of(&mut example);
    assert!(printed.starts_with("0.0164  Streaming replication\n"), "{printed}");
}
