//! Stemming, accents and compounds, and a language for each field and each row.

use inlay_tests::snapshot::Site;
use inlay_tests::{Db, on_both_hosts, params};

use crate::support::{TABLE, assert_sound, docs, found, found_with, insert, ranked};

/// A language, a query, rows that it finds, and rows that it does not.
const CASES: &[(&str, &str, &[&str], &[&str])] = &[
    ("french", "contrat", &["contrats", "le contrat"], &["contre"]),
    ("french", "aimee", &["aimer"], &[]),
    ("french", "brûlées", &["brulees", "brûler"], &[]),
    ("turkish", "köpek", &["köpeği", "köpekler"], &[]),
    ("turkish", "kopegi", &["köpek"], &[]),
    ("danish", "trådløs", &["trådløse"], &[]),
    ("danish", "tradlos", &["trådløse", "trådløs"], &[]),
    ("german", "kartoffel", &["Kartoffeln", "Kartoffelsalat", "Bratkartoffeln"], &["Karte"]),
    ("german", "karte", &["Landkarten", "Kartenspiel"], &["Kartoffel"]),
    ("german", "rechnung", &["Stromrechnung", "Stromrechnungen"], &["Taschenrechner"]),
    ("german", "zeitung", &["Tageszeitung", "Zeitungsartikel"], &["Hochzeit"]),
    ("german", "strom", &["Stromrechnung", "Ökostrom"], &[]),
    ("german", "stromrechnung", &["Strom-Rechnung", "Stromrechnungen"], &["Rechnung"]),
    ("german", "hund", &["Hundehütte", "Wachhunde"], &["hundert"]),
    ("german", "muen*", &["München", "Muenchen"], &["Mund"]),
    ("german", "mün*", &["München", "Muenchen", "Mund"], &[]),
    ("german", "Mueller", &["Müller", "Muller"], &[]),
    ("german", "hose", &["Jeanshose", "Lederhosen", "Hosenträger"], &["Pathos", "Hospital"]),
    ("german", "käse", &["Ziegenkäse", "Käsekuchen"], &["Kasten"]),
    ("german", "dose", &["Teedose"], &[]),
    ("german", "ende", &["Enden"], &["laufende"]),
    ("german", "1000", &["1.000 Euro", "1000 Euro"], &["11.000 Euro"]),
    ("german", "2.500.000", &["2500000 Euro", "2.500.000 Euro"], &["2.500 Euro"]),
    ("english", "1000", &["1,000 euros"], &["1.000 inches"]),
    ("danish", "aarhus", &["Århus", "Aarhus"], &[]),
    ("danish", "gård", &["gaarden", "gården"], &[]),
    ("danish", "aarh*", &["Århus", "Aarhus"], &["arhundrede"]),
    ("norwegian", "ålesund", &["Aalesund"], &[]),
    ("danish", "kage", &["chokoladekager"], &[]),
    ("dutch", "huis", &["gasthuizen", "huisarts"], &[]),
    ("swedish", "skola", &["grundskolor"], &[]),
    ("norwegian", "forsikring", &["bilforsikringen"], &[]),
    ("finnish", "kirjasto", &["kaupunginkirjastossa"], &[]),
    ("english", "rain", &["raining"], &["rainbows", "constrain"]),
    ("english", "organ", &["organs"], &["organization"]),
    ("polish", "książka", &["książki", "książką", "ksiazki"], &[]),
    ("polish", "pracujac", &["pracując", "pracuję"], &[]),
    ("czech", "kniha", &["knihy", "knihách"], &[]),
    ("catalan", "escola", &["l'escola", "escoles"], &[]),
    ("serbian", "knjiga", &["књиге", "knjigama"], &[]),
    ("hindi", "लड़का", &["लडकों", "लड़कियाँ"], &[]),
    ("persian", "درخت", &["درخت\u{200c}ها", "درختها"], &[]),
    ("arabic", "مدرسة", &["المدرسة", "مدرسه"], &[]),
    ("indonesian", "baca", &["membaca", "dibaca"], &[]),
];

fn create(db: &Db, fields: &str, language: &str) {
    let options = format!(r#"{{"language": {language}}}"#);
    db.rows("SELECT inlay_create('docs_search', 'docs', $1, $2)", params![fields, options]);
}

fn by_row(db: &Db) {
    db.run(
        "CREATE TABLE docs (id integer PRIMARY KEY, lang text, body text);
         INSERT INTO docs VALUES
         (1, 'en', 'old houses and gifts'), (2, 'de-CH', 'die alten Häuser'),
         (3, 'French', 'les chevaux de l''école'), (4, 'pt_BR', 'informações do hotel'),
         (5, NULL, 'running to the hotel'), (6, 'Klingon', 'she runs'), (7, 'de', 'Gift im Hotel'),
         (8, 'tr', 'İzmir''deki köpekler'), (9, 'en', 'Ann''s dog dies')",
    );
    create(db, "body", r#"{"column": "lang", "default": "english"}"#);
}

fn highlight(db: &Db, query: &str, text: &str, options: &str) -> String {
    let sql = "SELECT inlay_highlight('docs_search', $1, $2, $3)";
    db.one(sql, params![query, text, options]).text().replace("<mark>", "[").replace("</mark>", "]")
}

fn order(db: &Db, query: &str) -> Vec<i64> {
    ranked(db, query).iter().map(|hit| hit[0].integer()).collect()
}

on_both_hosts! {
    fn each_language_finds_its_forms_and_marks_them(db: &Db) {
        db.run(TABLE);
        for &(language, query, matching, others) in CASES {
            (1..).zip(matching.iter().chain(others)).for_each(|(id, body)| insert(db, id, body));
            create(db, "body", &format!("\"{language}\""));
            let ids: Vec<i64> = (1..=matching.len() as i64).collect();
            assert_eq!(found(db, query), ids, "{language}: {query}");
            for text in matching.iter().chain(others) {
                let is_marked = highlight(db, query, text, "{}").contains('[');
                assert_eq!(is_marked, matching.contains(text), "{language}: {query} in {text}");
            }
            db.run("SELECT inlay_drop('docs_search'); DELETE FROM docs");
        }
    }

    fn only_a_visible_row_leads_from_a_word_without_accents_to_its_stem(db: &Db) {
        db.run(TABLE);
        insert(db, 1, "pracuję");
        create(db, "body", r#""polish""#);
        let state = || (found(db, "pracujac"), highlight(db, "pracujac", "pracuję", "{}"));
        assert_eq!(state(), (vec![], "pracuję".into()));
        insert(db, 2, "pracując");
        assert_eq!(state(), (vec![1, 2], "[pracuję]".into()));
        db.run("SELECT inlay_optimize('docs_search'); DELETE FROM docs WHERE id = 2");
        assert_eq!(state(), (vec![], "pracuję".into()));
    }

    fn the_spelling_as_typed_ranks_first(db: &Db) {
        docs(db, &["ma", "mà", "má", "garden", "#garden", "图书馆", "圖書館", "ねこ", "ネコ", "השולחן", "שולחן"]);
        for (query, first) in [("má", 3), ("mà", 2), ("ma", 1), ("#garden", 5), ("garden", 4), ("圖書館", 7), ("图书馆", 6), ("ネコ", 9), ("ねこ", 8), ("שולחן", 11)] {
            let ids = order(db, query);
            assert!(ids.len() > 1 && ids[0] == first, "{query}: {ids:?}");
        }
    }

    fn a_word_with_tones_is_as_rare_as_its_own_spelling(db: &Db) {
        docs(db, &["má x", "sông x", "sông x", "mà x", "mà x", "mà x", "ma x"]);
        assert_eq!(order(db, "sông má"), [1, 2, 3, 7, 4, 5, 6]);
    }

    fn compounds_rank_below_their_word_and_survive_merges(db: &Db) {
        db.run(TABLE);
        create(db, "body", r#""german""#);
        for (id, body) in (1..).zip(["Stromrechnung", "Rechnung", "Gasrechnungen", "Handyrechnung"]) {
            insert(db, id, body);
            db.run("SELECT inlay_optimize('docs_search')");
        }
        db.run("DELETE FROM docs WHERE id = 4; SELECT inlay_optimize('docs_search')");
        assert_eq!(order(db, "rechnung"), [2, 1, 3]);
        assert_eq!(found_with(db, "rechnung", r#"{"variants": false}"#), [2]);
        assert_eq!(found(db, "\"rechnung\""), [2]);
        assert_eq!(db.lines("SELECT term FROM inlay_terms('docs_search')", &[]).len(), 3);
        assert_sound(db);
    }

    fn a_compound_is_found_while_its_last_word_is_typed(db: &Db) {
        by_row(db);
        db.run("INSERT INTO docs VALUES (10, 'de', 'Ihre Stromrechnung'), (11, 'de', 'Ihre Rechnung'), (12, 'en', 'Ihre Stromrechnung')");
        let typing = r#"{"prefix": true, "match": "all"}"#;
        for typed in ["rech", "rechnu", "rechnung", "ihre rechn"] {
            let ids = db.integers("SELECT id FROM docs_search($1, $2) ORDER BY _score DESC", params![typed, typing]);
            assert_eq!(ids, [11, 10], "{typed}");
        }
        assert_eq!(highlight(db, "rechn", "die Stromrechnung", typing), "die [Stromrechnung]");
    }

    fn a_field_has_its_own_language(db: &Db) {
        db.run(
            "CREATE TABLE docs (id integer PRIMARY KEY, title text, titel text, code text);
             INSERT INTO docs VALUES (1, 'houses', '<b>Katzen</b>', 'running'), (2, 'cats', 'Häuser', 'run'),
             (3, 'dies', NULL, NULL), (4, NULL, 'die', NULL)",
        );
        let fields = "title, titel^2 html german, code none";
        create(db, fields, r#""english""#);
        for (query, ids) in [("haus", &[2][..]), ("house", &[1]), ("+house +katze", &[1]), ("run", &[2]), ("dying", &[3])] {
            assert_eq!(found(db, query), ids, "{query}");
        }
        let german = r#"{"language": "de"}"#;
        assert_eq!(found_with(db, "die", german), [4]);
        assert_eq!(found_with(db, "hous* running", german), [1]);
        assert_eq!(found_with(db, "hous*", german), [0; 0]);
        db.fails(r#"SELECT * FROM docs_search('x', '{"language": "french"}')"#, &["french", "no field"]);
        let tokens = r#"SELECT term FROM inlay_tokens('docs_search', 'Häuser', '{"field": "titel"}')"#;
        assert_eq!(db.lines(tokens, &[]), ["haus@de"]);
        assert_eq!(highlight(db, "haus", "Häuser", r#"{"field": "title"}"#), "Häuser");
        assert_eq!(highlight(db, "haus", "Häuser", r#"{"field": "titel"}"#), "[Häuser]");
        assert_eq!(db.lines("SELECT fields FROM inlay_status('docs_search')", &[]), [fields]);
    }

    fn a_row_is_found_by_its_own_language(db: &Db) {
        by_row(db);
        for (query, ids) in [
            ("house", &[1][..]), ("haus", &[2]), ("cheval", &[3]), ("informação", &[4]), ("run", &[5, 6]),
            ("hotel", &[4, 5, 7]), ("dying", &[9]), ("ecoles", &[3]), ("\"de l'école\"", &[3]),
            ("\"alt haus\"~0", &[2]), ("+izmir +köpek", &[8]), ("ann", &[9]), ("hau*", &[2]), ("chevau~1", &[3]),
        ] {
            assert_eq!(found(db, query), ids, "{query}");
        }
        assert_eq!(found_with(db, "heim", r#"{"synonyms": [["heim", "haus"]]}"#), [2]);
        assert_eq!(highlight(db, "haus", "alte Häuser", "{}"), "alte [Häuser]");
        assert_eq!(highlight(db, "haus", "alte Häuser", r#"{"language": "en"}"#), "alte Häuser");

        db.run("UPDATE docs SET lang = 'en' WHERE id = 2");
        assert_eq!(found(db, "haus"), [0; 0]);
        db.run("UPDATE docs SET lang = 'German' WHERE id = 2; SELECT inlay_reindex('docs_search')");
        assert_eq!(found(db, "haus"), [2]);
        assert_eq!(db.lines("SELECT * FROM inlay_failures('docs_search')", &[]), [""; 0]);
        assert_sound(db);
    }

    fn the_option_language_keeps_the_rows_of_one(db: &Db) {
        by_row(db);
        db.run(
            "INSERT INTO docs VALUES (10, 'ko-KR', '서울 hotels'), (11, 'Japanese', '東京 hotel'), (12, 'bg', 'hotel'),
             (13, 'hr', 'hoteli'), (14, 'sr', 'hoteli'), (15, 'nb', 'hotell'), (16, 'und', 'hotel')",
        );
        for (language, query, ids) in [
            ("de", "gift", &[7][..]), ("english", "gift", &[1]), ("pt", "hot*", &[4]), ("de", "*", &[2, 7]), ("fi", "*", &[]),
            ("ko", "hotel", &[10]), ("korean", "서울", &[10]), ("ja", "hotel", &[11]), ("BG", "*", &[12]), ("zh", "hotel", &[]),
            ("xx", "hotel", &[]), ("", "gift", &[1, 7]), ("en", "*", &[1, 5, 6, 9, 16]), ("hr", "hoteli", &[13]), ("serbian", "hoteli", &[14]), ("no", "*", &[15]),
        ] {
            assert_eq!(found_with(db, query, &format!(r#"{{"language": "{language}"}}"#)), ids, "{language}: {query}");
        }
        db.fails(r#"SELECT * FROM docs_search('x', '{"language": "germna"}')"#, &["did you mean \"german\""]);
    }

    fn a_quoted_ampersand_is_and_in_the_language_of_each_row(db: &Db) {
        by_row(db);
        db.run(
            "INSERT INTO docs VALUES (10, 'en', 'Ann & Bob'), (11, 'de', 'Ann & Bob'), (12, 'de', 'Ann und Bob'),
             (13, 'fr', 'Ann et Bob'), (14, 'en', 'Ann et Bob')",
        );
        for query in ["\"ann & bob\"", "\"ann & bo\"*", "\"ann &\"*"] {
            assert_eq!(found(db, query), [10, 11, 12, 13], "{query}");
        }
        assert_eq!(highlight(db, "\"ann & bob\"", "Ann und Bob", "{}"), "[Ann und Bob]");
    }

    fn the_stop_words_of_one_language_leave_the_rows_of_another_alone(db: &Db) {
        db.run(
            "CREATE TABLE docs (id integer PRIMARY KEY, lang text, body text);
             INSERT INTO docs VALUES (1, 'en', 'world peace now'), (2, 'en', 'a world at war'), (3, 'en', 'the long war'),
             (4, 'ko', 'world map'), (5, 'en', 'Katze und Hund'), (6, 'en', 'die Katze ist da')",
        );
        create(db, "body", r#"{"column": "lang"}"#);
        let (keywords, typing) = (r#"{"match": "keywords"}"#, r#"{"match": "keywords", "prefix": true}"#);
        let state = || {
            let scores = db.rows("SELECT id, _score FROM docs_search('the world at war') WHERE id < 5", &[]);
            let found = [found_with(db, "world war", keywords), found_with(db, "world wa", typing), found_with(db, "the world", keywords)];
            (found, highlight(db, "the world war", "the world at war", "{}"), scores)
        };
        let before = state();
        assert_eq!((&before.0[0][..], &before.0[2][..], &before.1[..]), (&[2][..], &[1, 2, 4][..], "the [world] at [war]"));
        db.run("UPDATE docs SET lang = 'de' WHERE id > 4");
        assert_eq!(state(), before);

        db.run("INSERT INTO docs VALUES (7, 'en', 'a cat named Katze'), (8, 'de', 'er war da')");
        for (query, ids) in [("die katze", &[5, 6][..]), ("the katze", &[7]), ("war", &[2, 3, 8]), ("* -(die katze)", &[1, 2, 3, 4, 7, 8])] {
            assert_eq!(found_with(db, query, keywords), ids, "{query}");
        }
        assert_eq!(found_with(db, "die katze", r#"{"match": "keywords", "language": "de"}"#), [5, 6]);
        assert_eq!(highlight(db, "die katze", "die Katze", "{}"), "die [Katze]");
    }

    fn among_the_languages_of_fields_the_query_chooses_the_stop_words(db: &Db) {
        db.run(TABLE);
        db.run("INSERT INTO docs VALUES (1, 'Katze', 'world peace'), (2, 'die Welt', 'world war')");
        create(db, "title de, body", r#""en""#);
        let keywords = |query| found_with(db, query, r#"{"match": "keywords"}"#);
        assert_eq!([keywords("world war"), keywords("die katze"), keywords("the peace")], [[2], [1], [1]]);
    }

    fn a_snapshot_without_the_column_of_languages_answers_as_its_source(db: &Db) {
        by_row(db);
        db.run("INSERT INTO docs VALUES (10, 'ko', 'hotel'), (11, 'de', 'ein altes Haus')");
        let site = Site::default();
        site.release(db, &["--columns", "body"]);
        let copy = site.reader();
        assert_eq!(copy.columns("SELECT * FROM docs").unwrap(), ["id", "body"]);
        for sql in [
            "SELECT id, _score FROM docs_search('haus hotel')",
            r#"SELECT id, _score FROM docs_search('hotel', '{"language": "ko"}')"#,
            r#"SELECT id, _score FROM docs_search('das haus', '{"match": "keywords"}')"#,
            r#"SELECT id, _score FROM docs_search('', '{"like": 2}')"#,
            r#"SELECT value, count FROM inlay_complete('docs_search', 'h', '{"field": "body", "filter": {"lang": "de"}}')"#,
            "SELECT inlay_highlight('docs_search', 'haus', body) FROM docs_search('haus')",
        ] {
            let expected = db.rows(sql, &[]);
            assert!(!expected.is_empty(), "{sql} finds nothing");
            assert_eq!(copy.rows(sql, &[]), expected, "{sql}");
        }
        assert_sound(&copy);
    }

    fn a_field_takes_a_tag_for_its_language(db: &Db) {
        db.run("CREATE TABLE docs (id integer PRIMARY KEY, de text, title text, body text, note text)");
        db.run("INSERT INTO docs VALUES (1, 'Häuser', 'informações', 'running', 'bilene')");
        create(db, "de de, title^2 pt-BR html, body ja, note markdown NB", r#""english""#);
        let fields = "de german, title^2 html portuguese, body none, note markdown norwegian";
        assert_eq!(db.lines("SELECT fields FROM inlay_status('docs_search')", &[]), [fields]);
        assert_eq!((found(db, "+haus +informação +bil"), found(db, "run")), (vec![1], vec![]));
        db.fails("SELECT inlay_create('other', 'docs', 'title id')", &["\"id\"", "comma", "indonesian"]);
    }

    fn rows_in_different_languages_rank_alike(db: &Db) {
        db.run(
            "CREATE TABLE docs (id integer PRIMARY KEY, lang text, body text);
             INSERT INTO docs VALUES (1, 'en', 'grand hotel berlin'), (2, 'de', 'grand hotel berlin'),
             (3, 'fr', 'grand hotel berlin'), (4, 'en', 'hotel')",
        );
        create(db, "body", r#"{"column": "lang"}"#);
        let hits = ranked(db, "grand hotel");
        assert!(hits[0][1] == hits[1][1] && hits[1][1] == hits[2][1], "{hits:?}");
    }

    fn a_word_is_completed_once_for_all_languages(db: &Db) {
        by_row(db);
        let complete = |options: &str| {
            db.lines("SELECT value, count, keys FROM inlay_complete('docs_search', 'ho', $1)", params![options])
        };
        assert_eq!(complete("{}"), ["hotel|3|[4,5,7]", "houses|1|[1]"]);
        assert_eq!(complete(r#"{"limit": 1}"#), ["hotel|3|[4,5,7]"]);
        assert_eq!(complete(r#"{"filter": {"lang": ["de", "pt_BR"]}}"#), ["hotel|2|[4,7]"]);
        for others in ["", r#", "sort": "lang""#, r#", "query": "hotel""#] {
            assert_eq!(complete(&format!(r#"{{"language": "de"{others}}}"#)), ["hotel|1|[7]"]);
        }
    }

    fn languages_are_checked_and_ensure_keeps_them(db: &Db) {
        by_row(db);
        let ensure = r#"SELECT inlay_ensure('docs_search', 'docs', 'body', '{"language": {"column": "lang"}}')"#;
        assert_eq!(db.lines(ensure, &[]), ["0"]);
        let create = |fields: &str, language: &str, parts: &[&str]| {
            db.fails(&format!(r#"SELECT inlay_create('other', 'docs', '{fields}', '{{"language": {language}}}')"#), parts);
        };
        create("body", r#"{"column": "lnag"}"#, &["lnag", "lang"]);
        create("body", r#"{"column": "lang", "default": "elvish"}"#, &["elvish"]);
        create("body", r#"{"colum": "lang"}"#, &["\"language\" must be", "column"]);
        create("body germna", r#""english""#, &["germna", "titel german"]);
    }

    fn stars_find_the_inside_and_the_end_of_a_word(db: &Db) {
        docs(db, &["asynchronous", "rsync", "sync", "Synchrón", "async-io", "nothing", "resynced"]);
        for (query, ids) in [
            ("*sync*", &[1, 2, 3, 4, 5, 7][..]), ("*sync", &[2, 3, 5]), ("*CHRON", &[4]), ("*ync-i*", &[5]),
            ("*sync* -*ed", &[1, 2, 3, 4, 5]), ("title:*sync*", &[]), ("**sync", &[3]), ("\"*sync*\"", &[3]),
        ] {
            assert_eq!(found(db, query), ids, "{query}");
        }
        assert_eq!(found_with(db, "*sync*", r#"{"syntax": "plain"}"#), [3]);
        assert_eq!(order(db, "*sync*")[0], 3);
        assert_eq!(highlight(db, "*sync", "rsync is asynchronous", "{}"), "[rsync] is asynchronous");
    }
}
