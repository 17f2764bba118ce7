//! Searches beside the user's own triggers and cursors.

use inlay_tests::{Db, Host, on_both_hosts};

fn indexed(db: &Db, name: &str) {
    db.run(&format!(
        "CREATE TABLE {name}(id integer PRIMARY KEY, body text, code integer UNIQUE);
         INSERT INTO {name} VALUES (1, 'old', 1), (2, 'old zzsecret', 2), (3, 'old', 3)"
    ));
    db.run(&format!("SELECT inlay_create('{name}_search', '{name}', 'body')"));
}

fn chunks_with_the_secret(db: &Db) -> usize {
    let chunks = db
        .sqlite()
        .prepare("SELECT * FROM docs_search_chunks")
        .unwrap()
        .query_map([], |row| row.get::<_, Vec<u8>>(1))
        .unwrap()
        .map(Result::unwrap)
        .collect::<Vec<_>>();
    chunks.iter().filter(|chunk| chunk.windows(6).any(|bytes| bytes == b"secret")).count()
}

on_both_hosts! {
    fn a_trigger_finds_the_row_that_fired_it(db: &Db) {
        indexed(db, "docs");
        db.run("CREATE TABLE alerts(id integer, foxes integer, olds integer)");
        let alert = "INSERT INTO alerts SELECT s.id, inlay_count('docs_search', 'fox'),
                     inlay_count('docs_search', 'old') FROM docs_search('fox') s WHERE s.id = new.id;";
        for event in ["INSERT", "UPDATE"] {
            db.run(&db.pick(
                format!("CREATE TRIGGER alert_{event} AFTER {event} ON docs BEGIN {alert} END"),
                format!(
                    "CREATE FUNCTION alert_{event}() RETURNS trigger LANGUAGE plpgsql
                         AS $$BEGIN {alert} RETURN NULL; END$$;
                     CREATE TRIGGER alert_{event} AFTER {event} ON docs FOR EACH ROW
                         EXECUTE FUNCTION alert_{event}()"
                ),
            ));
        }
        db.run("UPDATE docs SET body = 'fox' WHERE id = 1");
        db.run(db.pick("INSERT INTO docs(body) VALUES ('fox')", "INSERT INTO docs VALUES (4, 'fox')"));
        assert_eq!(db.lines("SELECT * FROM alerts ORDER BY id", &[]), ["1|1|2", "4|2|2"]);
    }

    fn a_whole_number_is_an_integer_key(db: &Db) {
        indexed(db, "docs");
        let score = |key| db.one(&format!("SELECT inlay_score('docs_search', 'old', {key})"), &[]);
        assert_eq!(score("1.0").real(), score("1").real());
    }
}

#[test]
fn replace_evicts_a_row_that_a_trigger_has_moved_into_its_way() {
    let db = Db::new(Host::Sqlite);
    db.run(
        "CREATE TABLE docs(id INTEGER PRIMARY KEY, body, code UNIQUE); INSERT INTO docs VALUES (1, 'old', 1);
         CREATE TRIGGER move BEFORE INSERT ON docs BEGIN UPDATE docs SET code = new.code WHERE id = 1; END;
         SELECT inlay_create('docs_search', 'docs', 'body'); REPLACE INTO docs VALUES (2, 'new', 7)",
    );
    assert_eq!(db.integers("SELECT id FROM docs_search('old new')", &[]), [2]);
}

#[test]
fn optimize_erases_deleted_text_or_says_which_cursor_is_in_its_way() {
    let db = Db::new(Host::Sqlite);
    ["docs", "other"].into_iter().for_each(|name| indexed(&db, name));
    for searched in ["docs", "other"] {
        let mut search =
            db.sqlite().prepare(&format!("SELECT id FROM {searched}_search('old')")).unwrap();
        let mut cursor = search.raw_query();
        cursor.next().unwrap();
        db.run("DELETE FROM docs WHERE id = 2");
        assert_eq!(chunks_with_the_secret(&db), 1);
        match searched {
            "docs" => drop(db.fails("SELECT inlay_optimize('docs_search')", &["still open"])),
            _ => db.run("SELECT inlay_optimize('docs_search')"),
        }
    }
    assert_eq!(chunks_with_the_secret(&db), 0);
}

#[test]
fn habits_from_fts5_get_an_error() {
    let db = Db::new(Host::Sqlite);
    indexed(&db, "docs");
    db.fails("SELECT * FROM docs_search WHERE body MATCH 'old'", &["name('query')", "MATCH"]);
    db.fails("SELECT inlay_create('inlay_terms', 'docs', 'body')", &["function named"]);
    db.fails(r#"SELECT inlay_create('s', 'docs', 'body', '{"language": "porter"}')"#, &["english"]);
}
