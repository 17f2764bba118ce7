//! A change to a composite type changes the rows that hold it, with no write to them.

use inlay_tests::Db;

use crate::support::*;

const PAIR: &str = "CREATE TYPE pair AS (animal text, colour text)";
const VERIFY: &str = "SELECT * FROM inlay_verify('docs_search')";

/// Indexes `fields` of one row, whose column `body` has this type and value.
fn indexed(types: &str, (kind, value): (&str, &str), fields: &str) -> Db {
    db_with(&format!(
        "{types}; CREATE TABLE docs(id int PRIMARY KEY, body {kind}); INSERT INTO docs VALUES (1, {value});
         SELECT inlay_create('docs_search', 'docs', '{fields}')"
    ))
}

fn count(db: &Db, query: &str) -> i64 {
    number(db, &format!("SELECT inlay_count('docs_search', '{query}')"))
}

#[track_caller]
fn assert_is_followed(db: &Db, change: &str) {
    db.connect().run(change);
    assert_eq!(db.lines(VERIFY, &[]), [""; 0]);
}

#[test]
fn a_dropped_attribute_leaves_no_match_at_any_depth() {
    let pair = "'(fox,red)'::pair";
    for (more, kind, value) in [
        ("", "pair", pair.to_owned()),
        ("", "pair[]", format!("ARRAY[{pair}]")),
        ("CREATE DOMAIN pairs AS pair[]", "pairs", format!("ARRAY[{pair}]")),
        ("CREATE TYPE nest AS (inside pair)", "nest", format!("ROW({pair})")),
        ("CREATE TYPE span AS RANGE (subtype = pair)", "span", format!("span({pair}, NULL)")),
        (
            "CREATE TYPE span AS RANGE (subtype = pair)",
            "span_multirange",
            format!("span_multirange(span({pair}, NULL))"),
        ),
    ] {
        let db = indexed(&format!("{PAIR}; {more}"), (kind, &value), "body");
        assert_eq!(count(&db, "red"), 1, "{kind}");
        assert_is_followed(&db, "ALTER TYPE pair DROP ATTRIBUTE colour");
        assert_eq!((count(&db, "fox"), count(&db, "red")), (1, 0), "{kind}");
    }
}

#[test]
fn every_way_of_losing_an_attribute_is_seen() {
    for (types, change) in [
        ("CREATE TABLE pair(animal text, colour text)", "ALTER TABLE pair DROP colour"),
        (
            "CREATE TABLE base(animal text, colour text); CREATE TABLE pair() INHERITS (base)",
            "ALTER TABLE base DROP colour",
        ),
        (
            "CREATE DOMAIN tint AS text; CREATE TYPE pair AS (animal text, colour tint)",
            "DROP DOMAIN tint CASCADE",
        ),
    ] {
        let db = indexed(types, ("pair", "'(fox,red)'"), "body");
        assert_is_followed(&db, change);
        assert_eq!(count(&db, "red"), 0, "{change}");
    }
}

#[test]
fn other_changes_are_followed_where_they_show() {
    let (add, swap) = (
        "ALTER TYPE pair ADD ATTRIBUTE size int",
        "ALTER TYPE pair RENAME ATTRIBUTE animal TO spare; ALTER TYPE pair RENAME ATTRIBUTE colour TO animal",
    );
    let column = ("pair", "'(fox,red)'");
    let words = indexed(PAIR, column, "body");
    words.run(&format!("{add}; {swap}; BEGIN; ALTER TYPE pair DROP ATTRIBUTE spare; ROLLBACK"));
    words.run("CREATE TYPE other AS (n int); CREATE TABLE others(o other); ALTER TYPE other DROP ATTRIBUTE n");
    assert_eq!((count(&words, "fox"), words.lines(VERIFY, &[]).len()), (1, 0));

    assert_is_followed(&indexed(PAIR, column, "body value"), add);
    let picked = indexed(PAIR, column, "((body).animal) AS animal");
    assert_is_followed(&picked, swap);
    // As in a native index, the expression keeps to its attribute.
    assert_eq!((count(&picked, "fox"), count(&picked, "red")), (1, 0));
}

#[test]
fn a_type_that_only_an_expression_makes_is_followed() {
    let types = format!(
        "{PAIR}; CREATE FUNCTION paint(text) RETURNS pair IMMUTABLE LANGUAGE plpgsql
             AS $$ DECLARE painted public.pair; BEGIN SELECT $1, 'red' INTO painted; RETURN painted; END $$"
    );
    let (column, drop) = (("text", "'fox'"), "ALTER TYPE pair DROP ATTRIBUTE colour");
    let db = indexed(&types, column, "(paint(body)) AS painted");
    assert_is_followed(&db, drop);
    assert_eq!((count(&db, "fox"), count(&db, "red")), (1, 0));

    let db = indexed(PAIR, column, "(ROW(body, ''red'')::pair) AS painted");
    db.run(drop);
    assert_refuses(&db, "attributes of type");
}

#[test]
fn a_typed_tables_columns_are_followed() {
    let db = db_with(&format!(
        "CREATE TYPE doc AS (id int, body text, other text); CREATE TABLE docs OF doc (PRIMARY KEY (id));
         {ANIMALS}; {CREATE};
         ALTER TYPE doc RENAME ATTRIBUTE body TO words CASCADE; ALTER TYPE doc RENAME ATTRIBUTE other TO body CASCADE;
         UPDATE docs SET words = 'fox' WHERE id = 2"
    ));
    assert_eq!(found(&db, "fox"), [1, 2, 3]);
    db.run("ALTER TYPE doc DROP ATTRIBUTE words CASCADE");
    assert_eq!(objects(&db), [""; 0]);
}

#[test]
fn the_types_behind_a_view_are_followed() {
    let create = r#"SELECT inlay_create('docs_search', 'docs', 'body', '{"key": "id", "watch": {"posts": "id"}}')"#;
    let db = db_with(&format!(
        "{PAIR}; CREATE TABLE posts(id int PRIMARY KEY, body pair); INSERT INTO posts VALUES (1, '(fox,red)');
         CREATE VIEW docs AS TABLE posts; {create}"
    ));
    assert_is_followed(&db, "ALTER TYPE pair DROP ATTRIBUTE colour");
    assert_eq!(count(&db, "red"), 0);

    let db = db_with(&format!(
        "CREATE TABLE posts(id int PRIMARY KEY); INSERT INTO posts VALUES (1);
         CREATE VIEW docs AS SELECT id, CASE WHEN posts IS NOT NULL THEN 'complete' END AS body FROM posts; {create}"
    ));
    db.run("ALTER TABLE posts ADD title text");
    assert_eq!(count(&db, "complete"), 0);
}
