//! `inlay_create` and `inlay_drop`.

use inlay_tests::{Db, on_both_hosts, params};

use crate::support::{INDEX, TABLE, assert_same_catalogue, catalogue, docs, found, insert, status};

on_both_hosts! {
    fn a_mistake_is_named_and_leaves_nothing(db: &Db) {
        db.run(TABLE);
        let before = catalogue(db);
        let cases: &[(&str, &[&str])] = &[
            ("'dogs', 'body'", &["dogs"]),
            ("'docs', 'title, bdy'", &["bdy", "body"]),
            ("'docs', ''", &["field"]),
            ("'docs', NULL", &["fields"]),
            ("NULL, 'body'", &["source"]),
            ("'docs', 'body, body'", &["body", "twice"]),
            ("'docs', 'title^heavy'", &["heavy", "weight"]),
            ("'docs', 'title body'", &["title body"]),
            ("'docs', 'lower(body)'", &["lower(body)", "(lower(city)) AS town"]),
            ("'docs', 'title:3, body'", &["title:3", "title^3"]),
            (r#"'docs', '["title", "body"]'"#, &["cannot read the fields"]),
            (r#"'docs', 'body', '{"language": "simple"}'"#, &["simple", "choose from: none, english"]),
            (r#"'docs', 'body', '{"language": "frnch"}'"#, &["did you mean \"french\""]),
            (r#"'docs', 'body', '{"match": "all"}'"#, &["match", "put it in the option \"defaults\""]),
            ("'docs.', 'body'", &["docs.", "schema.name"]),
            ("'docs', '(lower(body))'", &["lower(body)"]),
            ("'docs', '(lower(bdy)) AS low'", &["bdy"]),
            ("'docs', '(random()) AS dice'", &["random"]),
            (r#"'docs', 'body', '{"langauge": "none"}'"#, &["langauge", "language"]),
            (r#"'docs', 'body', '{"language": "englsh"}'"#, &["englsh", "english"]),
            (r#"'docs', 'body', '{"k1": "high"}'"#, &["k1", "high"]),
            (r#"'docs', 'body', '{"key": "ident"}'"#, &["ident"]),
            (r#"'docs', 'body', '{"key": "title"}'"#, &["title", "unique"]),
            (r#"'docs', 'body', '{"where": "absent > 1"}'"#, &["absent"]),
            (r#"'docs', 'body', '{"where": "true); DROP TABLE docs; --"}'"#, &["where"]),
            (r#"'docs', 'body', '{"k1": 1'"#, &["JSON", "{\"k1\": 1"]),
        ];
        for (arguments, parts) in cases {
            db.fails(&format!("SELECT inlay_create('docs_search', {arguments})"), parts);
            assert_same_catalogue(db, &before);
        }
        db.run(INDEX);
    }

    fn a_name_is_not_taken_twice(db: &Db) {
        docs(db, &["fox"]);
        db.fails(INDEX, &["docs_search", "exists", "inlay_ensure", "inlay_drop"]);
        assert_eq!(found(db, "fox"), [1]);
    }

    fn a_search_says_where_a_misplaced_option_belongs(db: &Db) {
        docs(db, &["fox"]);
        let search = |options: &str| format!("SELECT id FROM docs_search('fox', '{options}')");
        db.fails(&search(r#"{"limit": 3}"#), &["limit", "LIMIT and OFFSET in the SQL"]);
        db.fails(&search(r#"{"colour": 3}"#), &["colour", "repeats, synonyms, weights"]);
    }

    fn drop_removes_everything_and_writes_go_on(db: &Db) {
        db.run(TABLE);
        let before = catalogue(db);
        db.run(INDEX);
        insert(db, 1, "fox");
        db.run("SELECT inlay_drop('docs_search')");
        assert_same_catalogue(db, &before);
        insert(db, 2, "fox");
        db.fails("SELECT inlay_drop('docs_search')", &["docs_search"]);
        db.run(r#"SELECT inlay_drop('docs_search', '{"if_exists": true}')"#);
        db.run(INDEX);
        assert_eq!(found(db, "fox"), [1, 2]);
    }

    fn create_and_drop_are_transactional(db: &Db) {
        db.run(TABLE);
        let before = catalogue(db);
        db.run(&format!("BEGIN; INSERT INTO docs VALUES (1, '', 'fox'); {INDEX}"));
        insert(db, 2, "fox");
        assert_eq!(found(db, "fox"), [1, 2]);
        db.run("ROLLBACK");
        assert_same_catalogue(db, &before);

        db.run(INDEX);
        insert(db, 3, "fox");
        db.run("BEGIN; SELECT inlay_drop('docs_search'); DELETE FROM docs; ROLLBACK");
        assert_eq!(found(db, "fox"), [3]);
        db.run("BEGIN; DELETE FROM docs; SELECT inlay_drop('docs_search'); COMMIT");
        assert_same_catalogue(db, &before);
    }

    fn another_connection_sees_a_new_definition(db: &Db) {
        docs(db, &["foxes"]);
        let other = db.connect();
        assert_eq!(found(&other, "fox"), [1]);
        db.run("SELECT inlay_drop('docs_search')");
        db.run(r#"SELECT inlay_create('docs_search', 'docs', 'body', '{"language": "none"}')"#);
        assert_eq!([found(&other, "fox"), found(&other, "foxes")], [vec![], vec![1]]);
    }

    fn names_with_spaces_quotes_and_capitals(db: &Db) {
        let (table, index) = (r#""My ""Odd"" Table's %s""#, r#""My ""Odd"" Search's $$""#);
        db.run(&format!(
            r#"CREATE TABLE {table} ("Row Id" integer PRIMARY KEY, "A ""B"", c" text, "select" text);
               INSERT INTO {table} VALUES (1, 'fox', 'hen')"#
        ));
        db.rows("SELECT inlay_create($1, $2, $3)", params![index, table, r#""A ""B"", c"^2, "select""#]);
        db.run(&format!("INSERT INTO {table} VALUES (2, 'owl', 'fox')"));
        let sql = format!(r#"SELECT "Row Id", "A ""B"", c", "select" FROM {index}('fox')"#);
        assert_eq!(db.lines(&sql, &[]), ["1|fox|hen", "2|owl|fox"]);
        let listed = db.one("SELECT name FROM inlay_status()", &[]);
        assert_eq!(db.one("SELECT inlay_count($1, 'fox')", params![listed.clone()]), 2.into());
        db.rows("SELECT inlay_drop($1)", &[listed]);
    }

    fn names_without_quotes_take_any_case(db: &Db) {
        db.run(TABLE);
        db.run("SELECT inlay_create('Docs_Search', 'DOCS', 'Title, BODY')");
        insert(db, 1, "fox");
        assert_eq!(found(db, "fox"), [1]);
        assert_eq!(db.one("SELECT inlay_count('DOCS_SEARCH', 'fox')", &[]), 1.into());
    }

    fn names_with_a_schema(db: &Db) {
        docs(db, &["fox"]);
        db.run(db.pick("ATTACH ':memory:' AS \"Other One\"", "CREATE SCHEMA \"Other One\""));
        db.run(&TABLE.replace("docs", "\"Other One\".docs"));
        db.run(r#"SELECT inlay_create('"Other One".docs_search', '"Other One".docs', 'body')"#);
        db.run(r#"INSERT INTO "Other One".docs VALUES (7, '', 'fox')"#);
        assert_eq!(db.integers(r#"SELECT id FROM "Other One".docs_search('fox')"#, &[]), [7]);
        assert_eq!(found(db, "fox"), [1]);
        db.run(r#"SELECT inlay_drop('"Other One".docs_search')"#);
        assert_eq!(found(db, "fox"), [1]);
    }

    fn columns_may_be_called_query_options_and_score(db: &Db) {
        db.run("CREATE TABLE t (key integer PRIMARY KEY, query text, options text, score text)");
        db.run("INSERT INTO t VALUES (1, 'fox', 'hen', 'owl')");
        db.run("SELECT inlay_create('t_search', 't', '*')");
        let sql = "SELECT key, query, options, score FROM t_search('owl') WHERE query = 'fox'";
        assert_eq!(db.lines(sql, &[]), ["1|fox|hen|owl"]);
    }

    fn another_unique_column_as_the_key(db: &Db) {
        db.run("CREATE TABLE t (id integer PRIMARY KEY, slug text NOT NULL UNIQUE, body text)");
        db.run("INSERT INTO t VALUES (1, 'b', 'fox'), (2, 'a', 'fox'), (3, 'Z', 'fox')");
        db.run(r#"SELECT inlay_create('t_search', 't', 'body', '{"key": "slug"}')"#);
        assert_eq!(db.lines("SELECT slug FROM t_search('fox')", &[]), ["Z", "a", "b"]);
    }

    fn expressions_and_numbers_are_searched_as_text(db: &Db) {
        db.run(&format!("CREATE TABLE t (id integer PRIMARY KEY, year integer, meta {})", db.pick("text", "jsonb")));
        db.run(r#"INSERT INTO t VALUES (1, 1984, '{"pet": "fox"}'), (2, 2001, '{}')"#);
        db.run("SELECT inlay_create('t_search', 't', 'year, (meta->>''pet'') AS pet')");
        db.run(r#"UPDATE t SET meta = '{"pet": "owl"}' WHERE id = 2"#);
        assert_eq!(db.lines("SELECT id, year, pet FROM t_search('1984')", &[]), ["1|1984|fox"]);
        assert_eq!(db.lines("SELECT id, year, pet FROM t_search('owl')", &[]), ["2|2001|owl"]);
    }

    fn rows_enter_and_leave_with_where(db: &Db) {
        db.run(TABLE);
        db.run("INSERT INTO docs VALUES (1, 'live', 'fox'), (2, 'draft', 'fox'), (3, NULL, 'fox')");
        db.run(r#"SELECT inlay_create('docs_search', 'docs', 'body', '{"where": "title = ''live''"}')"#);
        assert_eq!((found(db, "fox"), status(db, "documents")), (vec![1], 1));
        db.run("DELETE FROM docs WHERE id = 3");
        db.run("UPDATE docs SET title = CASE title WHEN 'live' THEN 'draft' ELSE 'live' END");
        assert_eq!((found(db, "fox"), status(db, "documents")), (vec![2], 1));
    }
}
