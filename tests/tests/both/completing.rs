//! `inlay_complete`, sentence by sentence.

use inlay_core::Tuning;
use inlay_tests::browse::{Browsing, MemoryShelf};
use inlay_tests::history::seeds;
use inlay_tests::{Db, Host, on_both_hosts, params};

use crate::support::*;

#[test]
fn random_histories_equal_the_brute_force_on_both_hosts() {
    for seed in seeds(6) {
        let mut memory = MemoryShelf::new(Tuning::default(), 0.0);
        let (mut sqlite, mut postgres) = (Db::new(Host::Sqlite), Db::new(Host::Postgres));
        let rows = [0, 30, 400][seed as usize % 3];
        Browsing::new(seed, rows, vec![&mut memory, &mut sqlite, &mut postgres]).wander(30, 60);
    }
}

fn people(db: &Db, fields: &str) {
    db.run(
        r#"CREATE TABLE people (id integer PRIMARY KEY, name text, country text, tags text, age integer, born date);
           INSERT INTO people VALUES
           (1, 'Colin Dellow', 'Canada', '["baking", "maps"]', 40, '1984-05-01'),
           (2, 'Gérard Müller', 'Germany', '["baking", "baking"]', 41, '1983-01-02'),
           (3, 'Gerda Colt', 'Germany', '[]', 40, NULL),
           (4, 'Georgia', 'Georgia', NULL, 4, '2020-01-01')"#,
    );
    db.rows("SELECT inlay_create('people_search', 'people', $1)", params![fields]);
}

const VALUES: &str = "name value, country value, tags value, age value, born value";

#[track_caller]
fn complete(db: &Db, prefix: &str, options: &str) -> Vec<String> {
    let sql = "SELECT field, value, count, keys FROM inlay_complete('people_search', $1, $2)";
    db.lines(sql, params![prefix, options])
}

#[track_caller]
fn values(db: &Db, prefix: &str, options: &str) -> Vec<String> {
    db.lines("SELECT value FROM inlay_complete('people_search', $1, $2)", params![prefix, options])
}

#[track_caller]
fn add(db: &Db, id: i64, name: &str) {
    db.rows("INSERT INTO people (id, name) VALUES ($1, $2)", params![id, name]);
}

/// Adds each value, with prefixes that must find it and others that must not.
#[track_caller]
fn assert_found(db: &Db, cases: &[(&str, &[&str], &[&str])]) {
    for (id, &(value, finding, others)) in (10..).zip(cases) {
        add(db, id, value);
        let all = r#"{"limit": 100}"#;
        let finds = |prefix: &str| values(db, prefix, all).iter().any(|found| found == value);
        finding.iter().for_each(|prefix| assert!(finds(prefix), "{prefix} missed {value}"));
        others.iter().for_each(|prefix| assert!(!finds(prefix), "{prefix} found {value}"));
    }
}

fn towns(db: &Db) {
    db.run(
        "CREATE TABLE towns (id integer PRIMARY KEY, name text, country text, population integer, about text);
         INSERT INTO towns VALUES
         (1, 'Paris', 'FR', 2000000, 'capital on a river'),
         (2, 'Paris', 'US', 100, 'county seat'),
         (3, 'Paradise', 'US', 200000, 'desert resort'),
         (4, 'Paradise', 'US', 5000, 'on a ridge'),
         (5, 'Paradise', 'US', NULL, NULL),
         (6, 'Parma', 'IT', 200000, 'cheese, and a river'),
         (7, 'Par', 'GB', 9000, 'fishing port'),
         (8, 'Parys', 'ZA', NULL, 'by a river');
         SELECT inlay_create('towns_search', 'towns', 'about, name value, country value, population value')",
    );
}

#[track_caller]
fn ask(db: &Db, indexes: &str, prefix: &str, options: &str) -> Vec<String> {
    db.lines(
        "SELECT value, count FROM inlay_complete($1, $2, $3)",
        params![indexes, prefix, options],
    )
}

on_both_hosts! {
    fn completions_come_by_count_then_bytes_then_field(db: &Db) {
        people(db, VALUES);
        assert_eq!(complete(db, "ge", ""), [
            "country|Germany|2|[2,3]",
            "country|Georgia|1|[4]",
            "name|Georgia|1|[4]",
            "name|Gerda Colt|1|[3]",
            "name|Gérard Müller|1|[2]",
        ]);
        assert_eq!(complete(db, "bak", ""), ["tags|baking|2|[1,2]"]);
        assert_eq!(values(db, "", r#"{"limit": 3}"#), ["Germany", "baking", "Canada"]);
        assert_eq!(values(db, "", r#"{"limit": 0}"#), [""; 0]);
        assert_eq!(values(db, "zz", ""), [""; 0]);
        assert_eq!(db.lines("SELECT * FROM inlay_complete('people_search', NULL)", &[]), [""; 0]);
    }

    fn a_prefix_matches_at_any_of_the_first_eight_words(db: &Db) {
        people(db, VALUES);
        let cases: [(&str, &[&str], &[&str]); 13] = [
            ("한국어 사전", &["ㅎ", "하", "한", "한구", "한국", "한국ㅇ", "샂", "사저"], &["국한", "함"]),
            ("과일 닭고기", &["고", "광", "과이", "과일 달", "닭", "닭곡"], &["구", "닭기"]),
            ("Jean–Luc", &["jean-l", "luc"], &["uc"]),
            ("½ price", &["1/2", "½ p"], &["12"]),
            ("Colin Dellow", &["coli", "dell", "colin d", " COLIN\u{a0} D", "colin dellow "], &["olin", "colind", "dellow c"]),
            ("Gérard Müller", &["gerard m", "MULL", "Ge\u{301}rard", "müller"], &["ller"]),
            ("one two three four five six seven eight nine", &["eig", "eight nine"], &["nin"]),
            ("a-b c-d e-f g-h i-j k-l m-n omega psi", &["h i", "ome"], &["psi"]),
            ("Côte d’Ivoire", &["cote d'iv", "d’i", "ivo"], &["voire"]),
            ("Frankfurt (Oder)", &["oder", "(od"], &[")"]),
            ("100% _wool_", &["100%", "_wo", "wool"], &["%", "1_", "1%"]),
            ("我住在北京市", &["北京", "我住"], &["京北"]),
            ("ann@corp.example", &["ann@c", "corp", "exam"], &["orp"]),
        ];
        assert_found(db, &cases);
    }

    fn punctuation_may_be_typed_as_it_is_as_a_space_or_not_at_all(db: &Db) {
        people(db, VALUES);
        assert_found(db, &[
            ("Dr. Finch", &["dr f", "dr. f", "dr.f", "Dr, Finch.", "dr.", "«fin"], &["drf", "r f"]),
            ("Dr Watson", &["dr. w", "dr.w", "dr - w"], &["drw"]),
            ("Saint-Étienne", &["saint e", "saint-e", "sainte", "saint – e", "eti"], &["sain e"]),
            ("Jean-Luc O’Brien", &["jean luc obr", "jean luc o b", "jeanluc o'b", "obri", "brien"], &["lucob"]),
            ("U.S.A.", &["usa", "u s a", "u.s", "usa."], &["us a"]),
            ("email", &["e-m", "e.mail"], &["e m", "e-"]),
            ("Macy's", &["macys", "macy's", "macy s"], &["s"]),
            ("Rock & Roll", &["rock r", "rock & r", "rock &", "rock/r"], &["rockr"]),
            ("Windows® 11", &["windows 1"], &["®"]),
            ("555-0199", &["5550", "555 01", "(555) 0", "0199"], &["55 5"]),
            ("1.5 litres", &["1.5", "1,5 l"], &["15"]),
            ("15 litres", &["15"], &["1.5"]),
            ("東京・大阪", &["東京大", "東京 大", "東京、大", "大阪"], &["京東"]),
            ("서울-부산", &["서울 ㅂ", "서울부", "서욻", "부사"], &["울서"]),
            ("#garden", &["#", "#g", "gar"], &["##"]),
            ("$$", &["$", "$$"], &["$$$", "%"]),
            ("C++", &["c", "c+", "c++"], &["c#"]),
            ("C#", &["c", "c#"], &["c+"]),
            ("Vitamin C", &["c", "c."], &["c+", "c#"]),
            ("Tom+Jerry", &["tom j", "tom+", "tom+j", "jer"], &["+"]),
            ("☕ Coffee", &["☕", "☕ c", "cof"], &["☂"]),
        ]);
    }

    fn a_word_is_found_with_punctuation_around_it_or_in_it(db: &Db) {
        people(db, "name");
        add(db, 5, "Don't email");
        for (prefix, word) in [("(ema", "email"), ("e-ma", "email"), ("email,", "email"), ("\"don'", "don't"), ("“don’t”", "don't")] {
            assert_eq!(values(db, prefix, ""), [word], "{prefix}");
        }
        assert_eq!(values(db, "(", ""), [""; 0]);
        add(db, 6, "ネコ");
        assert_eq!(values(db, "「ねこ」", ""), ["ネコ"]);
    }

    fn a_value_that_is_typed_in_full_comes_first(db: &Db) {
        people(db, VALUES);
        let names = ["Acid Jazz", "Acid Jazz", "Acid Jazz", "Jazz-Funk", "Jazz-Funk", "Jazz"];
        (10..).zip(names).for_each(|(id, name)| add(db, id, name));
        assert_eq!(values(db, "jaz", ""), ["Acid Jazz", "Jazz-Funk", "Jazz"]);
        for typed in ["jazz", "JAZZ ", "jazz!"] {
            assert_eq!(complete(db, typed, ""), ["name|Jazz|1|[15]", "name|Acid Jazz|3|[10,11,12]", "name|Jazz-Funk|2|[13,14]"]);
        }
        assert_eq!(values(db, "jazz", r#"{"limit": 1}"#), ["Jazz"]);
        assert_eq!(values(db, "jazz", r#"{"fuzzy": true}"#), ["Jazz", "Acid Jazz", "Jazz-Funk"]);
        (20..23).for_each(|id| add(db, id, "Jazz funk fusion"));
        for typed in ["jazz funk", "jazz-funk"] {
            assert_eq!(values(db, typed, ""), ["Jazz-Funk", "Jazz funk fusion"]);
        }
        add(db, 30, "");
        assert_eq!(values(db, "", r#"{"limit": 1}"#), ["Acid Jazz"]);
    }

    fn a_word_that_is_typed_in_full_comes_first(db: &Db) {
        people(db, "name");
        (10..).zip(["garden", "gardener", "gardener"]).for_each(|(id, name)| add(db, id, name));
        assert_eq!(values(db, "garde", ""), ["gardener", "garden"]);
        assert_eq!(values(db, "Garden", ""), ["garden", "gardener"]);
    }

    fn sort_goes_by_the_best_of_a_value_s_rows(db: &Db) {
        towns(db);
        let sorted = |prefix, options| ask(db, "towns_search", prefix, options);
        assert_eq!(sorted("pa", "{}"), ["Paradise|3", "Paris|2", "Par|1", "Parma|1", "Parys|1"]);
        assert_eq!(sorted("pa", r#"{"sort": "-population"}"#), ["Paris|2", "Paradise|3", "Parma|1", "Par|1", "Parys|1"]);
        assert_eq!(sorted("pa", r#"{"sort": "population"}"#), ["Paris|2", "Paradise|3", "Par|1", "Parma|1", "Parys|1"]);
        assert_eq!(sorted("par", r#"{"sort": "-population", "limit": 2}"#), ["Par|1", "Paris|2"]);
        let in_the_states = r#"{"sort": "-population", "filter": {"country": "US"}}"#;
        assert_eq!(sorted("pa", in_the_states), ["Paradise|3", "Paris|1"]);
        assert_eq!(sorted("parm", r#"{"sort": "-population", "fuzzy": true, "limit": 2}"#), ["Parma|1", "Paris|2"]);
        assert_eq!(sorted("r", r#"{"sort": "-population", "field": "about"}"#), ["river|3", "resort|1", "ridge|1"]);
        db.run("BEGIN; DELETE FROM towns WHERE id = 1; UPDATE towns SET population = 300000 WHERE name = 'Parys'");
        assert_eq!(sorted("pa", r#"{"sort": "-population"}"#), ["Parys|1", "Paradise|3", "Parma|1", "Par|1", "Paris|1"]);
        db.run("ROLLBACK");
    }

    fn sort_spans_several_indexes(db: &Db) {
        towns(db);
        db.run(
            "CREATE TABLE lands (id integer PRIMARY KEY, name text, population integer);
             INSERT INTO lands VALUES (1, 'Panama', 4000000), (2, 'Palau', 18000), (3, 'Pa', 1);
             SELECT inlay_create('lands_search', 'lands', 'name value, population value')",
        );
        let found = ask(db, "*", "pa", r#"{"sort": "-population", "limit": 6}"#);
        assert_eq!(found, ["Pa|1", "Panama|1", "Paris|2", "Paradise|3", "Parma|1", "Palau|1"]);
        db.fails(r#"SELECT * FROM inlay_complete('*', 'pa', '{"sort": "country"}')"#, &["country"]);
    }

    fn only_the_rows_that_match_a_query_count(db: &Db) {
        towns(db);
        let within = |prefix, options| ask(db, "towns_search", prefix, options);
        assert_eq!(within("pa", r#"{"query": "rivers"}"#), ["Paris|1", "Parma|1", "Parys|1"]);
        assert_eq!(within("pa", r#"{"query": "river -capital", "sort": "population"}"#), ["Parma|1", "Parys|1"]);
        assert_eq!(within("pa", r#"{"query": "river", "filter": {"country": "IT"}}"#), ["Parma|1"]);
        assert_eq!(within("pa", r#"{"query": "river cheese", "match": "all"}"#), ["Parma|1"]);
        assert_eq!(within("pa", r#"{"query": "chee", "prefix": true}"#), ["Parma|1"]);
        assert_eq!(within("pa", r#"{"query": "chese", "fuzzy": true}"#), ["Parma|1"]);
        assert_eq!(within("pa", r#"{"query": "volcano"}"#), [""; 0]);
        assert_eq!(within("c", r#"{"query": "river", "field": "about"}"#), ["capital|1", "cheese|1"]);
        for blank in [r#"{"query": " "}"#, r#"{"query": null}"#, r#"{"query": "*"}"#] {
            assert_eq!(within("pa", blank), within("pa", "{}"));
        }
        let keys = r#"SELECT keys FROM inlay_complete('towns_search', 'paris', '{"query": "county"}')"#;
        assert_eq!(db.lines(keys, &[]), ["[2]"]);
    }

    fn counts_and_keys_follow_every_write(db: &Db) {
        people(db, VALUES);
        db.run(&format!("INSERT INTO people (id, name) SELECT n, 'Springfield' FROM {}", numbers(10, 309)));
        assert_eq!(complete(db, "spr", ""), ["name|Springfield|300|[10,11,12,13,14]"]);
        db.run("BEGIN; DELETE FROM people WHERE id IN (10, 12); UPDATE people SET id = -1 WHERE id = 300");
        assert_eq!(complete(db, "spr", ""), ["name|Springfield|298|[-1,11,13,14,15]"]);
        db.run("ROLLBACK");
        db.run("UPDATE people SET name = 'springfield' WHERE id > 10");
        assert_eq!(complete(db, "spr", ""), ["name|springfield|299|[11,12,13,14,15]", "name|Springfield|1|[10]"]);
        db.run("DELETE FROM people WHERE id > 10");
        assert_eq!(complete(db, "spr", ""), ["name|Springfield|1|[10]"]);
        db.run("UPDATE people SET name = NULL WHERE id = 10");
        assert_eq!(complete(db, "spr", ""), [""; 0]);
    }

    fn a_megabyte_value_takes_little_space_and_comes_back_whole(db: &Db) {
        people(db, "name value");
        let start: String = (0..150_000).map(|number| format!("w{number} ")).collect();
        let wide = ["c", "a", "b", "a"].map(|end| format!("{start}{end}"));
        (10..).zip(&wide).for_each(|(id, value)| add(db, id, value));
        for _ in ["as written", "merged"] {
            for length in [2, 47, 49, 241, 257, 500_000, start.len()] {
                let right = [(1, "2|[11,13]"), (2, "1|[12]"), (0, "1|[10]")].map(|(at, rest)| format!("name|{}|{rest}", wide[at]));
                assert!(complete(db, &start[..length], "") == right, "a prefix of {length} bytes");
            }
            assert!(values(db, &wide[2], "") == wide[2..3]);
            assert!(values(db, &wide[0][3..], "") == wide[..1]);
            assert!(values(db, &format!("{start}d"), "").is_empty());
            assert!(values(db, "w0", r#"{"limit": 2}"#) == wide[1..3]);
            let filter = serde_json::json!({"filter": {"name": wide[1]}}).to_string();
            assert_eq!(db.integers("SELECT id FROM people_search('*', $1)", params![filter]), [11, 13]);
            assert_eq!(db.integers(r#"SELECT id FROM people_search('*', '{"sort": "-name"}') LIMIT 3"#, &[]), [10, 12, 11]);
            assert!(db.lines("SELECT value FROM inlay_facets('people_search', '*', 'name') LIMIT 1", &[]) == wide[1..2]);
            db.run("SELECT inlay_optimize('people_search')");
        }
        assert!(db.one("SELECT bytes FROM inlay_status('people_search')", &[]).integer() < 5000);
    }

    fn numbers_and_dates_complete_only_when_their_field_is_named(db: &Db) {
        people(db, VALUES);
        add(db, 5, "40210");
        add(db, 6, "1999-12-31");
        assert_eq!(values(db, "4", ""), ["40210"]);
        assert_eq!(values(db, "19", ""), [""; 0]);
        assert_eq!(complete(db, "4", r#"{"field": "age"}"#), ["age|4|1|[4]", "age|40|2|[1,3]", "age|41|1|[2]"]);
        assert_eq!(values(db, "19", r#"{"field": ["born", "NAME"]}"#), ["1983-01-02", "1984-05-01", "1999-12-31"]);
    }

    fn text_fields_complete_words_as_written(db: &Db) {
        people(db, "name, country");
        add(db, 5, "Running runs, RUNNING");
        add(db, 6, "running");
        assert_eq!(complete(db, "runn", ""), ["name|running|2|[5,6]"]);
        assert_eq!(values(db, "run", ""), ["running", "runs"]);
        assert_eq!(complete(db, "GER", ""), ["country|germany|2|[2,3]", "name|gerda|1|[3]", "name|gérard|1|[2]"]);
        db.run("DELETE FROM people WHERE id IN (2, 5)");
        assert_eq!(complete(db, "ger", r#"{"field": "name"}"#), ["name|gerda|1|[3]"]);
        assert_eq!(complete(db, "run", ""), ["name|running|1|[6]"]);
    }

    fn value_fields_come_before_text_fields(db: &Db) {
        people(db, "name, tags, tags value, country value");
        assert_eq!(values(db, "ger", ""), ["Germany"]);
        assert_eq!(values(db, "ger", r#"{"field": ["name", "country"]}"#), ["Germany", "gerda", "gérard"]);
        assert_eq!(complete(db, "bak", r#"{"field": "tags"}"#), ["tags|baking|2|[1,2]"]);
    }

    fn words_complete_while_no_value_field_holds_text(db: &Db) {
        people(db, "name, age value, born value");
        assert_eq!(values(db, "ger", ""), ["gerda", "gérard"]);
        db.run("DELETE FROM people; SELECT inlay_ensure('people_search', 'people', 'name, age value, country value')");
        add(db, 5, "Gerd");
        assert_eq!(values(db, "ger", ""), ["gerd"]);
        db.run("INSERT INTO people (id, country) VALUES (6, 'Germany'); SELECT inlay_optimize('people_search')");
        assert_eq!(values(db, "ger", ""), ["Germany"]);
        db.run("DELETE FROM people WHERE id = 6");
        assert_eq!(values(db, "ger", ""), ["gerd"]);
    }

    fn german_umlauts_may_be_spelled_out(db: &Db) {
        db.run(
            r#"CREATE TABLE places (id integer PRIMARY KEY, name text, size integer, doc text);
               INSERT INTO places (id, name, size) VALUES (1, 'München', 5), (2, 'Mund', 9), (3, 'Muenster', 7),
               (4, 'Mund', 1), (5, 'Müller Michael', 2), (6, 'Mueller', 3), (7, 'Müllers', 4), (8, 'Müllers', 4);
               UPDATE places SET doc = '{"name": "' || name || '"}';
               SELECT inlay_create('de', 'places', '(name) AS words, name value, size value, doc json value', '{"language": "german"}');
               SELECT inlay_create('en', 'places', 'name value')"#,
        );
        for field in ["name", "doc.name", "words"] {
            for others in ["", r#", "filter": {"size": {"$gt": 0}}"#] {
                let check = |prefix: &str, sort: &str, expected: &[&str]| {
                    let found = ask(db, "de", prefix, &format!(r#"{{"field": "{field}"{others}{sort}}}"#));
                    let word = |line: &&str| line.to_lowercase().replace(" michael", "");
                    let words = Vec::from_iter(expected.iter().map(word));
                    assert!(if field == "words" { found == words } else { found == expected }, "{prefix}: {found:?}");
                };
                check("muen", "", &["Muenster|1", "München|1"]);
                check("MÜN", "", &["Mund|2", "Muenster|1", "München|1"]);
                check("mün", r#", "sort": "size""#, &["Mund|2", "München|1", "Muenster|1"]);
                check("muen", r#", "sort": "size""#, &["München|1", "Muenster|1"]);
                check("muellers", "", &["Müllers|2"]);
            }
        }
        assert_eq!(ask(db, "de", "müller", r#"{"limit": 2}"#), ["Mueller|1", "Müllers|2"]);
        assert_eq!(ask(db, "de", "mueller michael", ""), ["Müller Michael|1"]);
        assert_eq!(ask(db, "en", "muen", ""), ["Muenster|1"]);
    }

    fn a_star_and_named_expressions_make_value_fields(db: &Db) {
        people(db, "* value, (upper(substr(country, 1, 3))) AS code value, (tags || '') AS hobbies value");
        assert_eq!(values(db, "ca", ""), ["CAN", "Canada"]);
        assert_eq!(complete(db, "map", ""), ["hobbies|maps|1|[1]", "tags|maps|1|[1]"]);
        db.run("UPDATE people SET country = 'Germany' WHERE id = 1");
        assert_eq!(complete(db, "", r#"{"field": "code"}"#), ["code|GER|3|[1,2,3]", "code|GEO|1|[4]"]);
        db.fails(r#"SELECT * FROM inlay_complete('people_search', '', '{"field": "age"}')"#, &["age"]);
    }

    fn a_filter_narrows_counts_and_keys(db: &Db) {
        people(db, VALUES);
        assert_eq!(complete(db, "ger", r#"{"filter": {"age": 40}}"#), ["name|Gerda Colt|1|[3]", "country|Germany|1|[3]"]);
        assert_eq!(complete(db, "", r#"{"filter": {"age": []}}"#), [""; 0]);
    }

    fn an_index_s_default_filter_and_fuzziness_apply(db: &Db) {
        people(db, VALUES);
        db.run(
            r#"SELECT inlay_drop('people_search');
               SELECT inlay_create('people_search', 'people', 'country value, age value',
                                   '{"defaults": {"filter": {"age": 40}, "fuzzy": true, "sort": "age"}}')"#,
        );
        assert_eq!(complete(db, "grema", ""), ["country|Germany|1|[3]"]);
        assert_eq!(complete(db, "grema", r#"{"filter": null}"#), ["country|Germany|2|[2,3]"]);
        assert_eq!(complete(db, "grema", r#"{"fuzzy": false}"#), [""; 0]);
        assert_eq!(values(db, "ge", r#"{"filter": null}"#), ["Germany", "Georgia"], "its sort does not");
        assert_eq!(values(db, "ge", r#"{"filter": null, "sort": "age"}"#), ["Georgia", "Germany"]);
    }

    fn typing_errors_come_after_exact_matches(db: &Db) {
        people(db, VALUES);
        add(db, 5, "Gremlin");
        add(db, 6, "Gremany");
        assert_eq!(values(db, "grema", ""), ["Gremany"]);
        assert_eq!(values(db, "grema", r#"{"fuzzy": true}"#), ["Gremany", "Germany", "Gremlin"]);
        assert_eq!(values(db, "colni delow", r#"{"fuzzy": true}"#), ["Colin Dellow"]);
    }

    fn typing_errors_go_by_the_number_of_letters_and_spare_digits(db: &Db) {
        people(db, VALUES);
        (10..).zip(["Python3", "Python2", "Amsterdam-Noord"]).for_each(|(id, name)| add(db, id, name));
        let near = |prefix| values(db, prefix, r#"{"fuzzy": true}"#);
        assert_eq!(near("cna"), [""; 0]);
        assert_eq!(near("(cna"), [""; 0]);
        assert_eq!(near("cnad"), ["Canada"]);
        assert_eq!(near("pyhton3"), ["Python3"]);
        assert_eq!(near("amstredn"), [""; 0]);
        assert_eq!(near("amstredan"), ["Amsterdam-Noord"]);
        assert_eq!(values(db, "cnad", r#"{"fuzzy": {"one": 5}}"#), [""; 0]);
    }

    fn one_call_spans_several_indexes(db: &Db) {
        people(db, VALUES);
        db.run(
            "CREATE TABLE towns (region text, code integer, town text, PRIMARY KEY (region, code));
             INSERT INTO towns VALUES ('TH', 1, 'Gera'), ('TH', 2, 'Gera'), ('HE', 9, 'Gera');
             SELECT inlay_create('towns_search', 'towns', 'town value')",
        );
        let ask = |indexes: &str, options: &str| {
            db.lines("SELECT index_name, value, keys FROM inlay_complete($1, 'ger', $2)", params![indexes, options])
        };
        let both = [r#"towns_search|Gera|[["HE",9],["TH",1],["TH",2]]"#, "people_search|Germany|[2,3]"];
        for indexes in ["*", r#"["people_search", "towns_search", "people_search"]"#] {
            assert_eq!(ask(indexes, r#"{"limit": 2}"#), both);
            assert_eq!(ask(indexes, r#"{"field": "country"}"#), both[1..]);
        }
        assert_eq!(ask("[]", ""), [""; 0]);
        db.fails(r#"SELECT * FROM inlay_complete('["town_search"]', 'a')"#, &["town_search", "towns_search"]);
        db.fails(r#"SELECT * FROM inlay_complete('["towns_search", 3]', 'a')"#, &["JSON list of strings"]);
    }

    fn a_completion_joins_to_its_prefixes(db: &Db) {
        people(db, VALUES);
        let sql = "SELECT p.id, c.value FROM people p, inlay_complete('people_search', p.country, '{\"limit\": 1}') c ORDER BY 1";
        assert_eq!(db.lines(sql, &[]), ["1|Canada", "2|Germany", "3|Germany", "4|Georgia"]);
    }

    fn bad_options_are_named(db: &Db) {
        people(db, VALUES);
        for (options, parts) in [
            (r#"{"field": "contry"}"#, &["contry", "country"][..]),
            (r#"{"feild": "name"}"#, &["feild", "field"]),
            (r#"{"zzzzzz": 1}"#, &["sort, tenant, filter, fuzzy, language, match"]),
            (r#"{"limit": -1}"#, &["limit", "-1"]),
            (r#"{"sort": "-agee"}"#, &["agee", "age"]),
            (r#"{"query": 5}"#, &["query", "string"]),
            (r#"{"qeury": "a"}"#, &["qeury", "query"]),
            (r#"{"filter": {"agee": 1}}"#, &["agee", "age"]),
        ] {
            db.fails(&format!("SELECT * FROM inlay_complete('people_search', 'a', '{options}')"), parts);
        }
    }
}
