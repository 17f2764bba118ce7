//! `inlay_search`, and the options that came with it. Orders, groups and facets at large are held to a
//! brute force in `inlay_tests::browse`.

use std::fs;

use inlay_tests::{Db, on_both_hosts, params, repository};
use serde_json::{Value as Json, json};

use crate::support::*;

const FIELDS: &str =
    "name^3, about, model value, brand value, colour value, price value, added value";

fn shop(db: &Db) {
    db.run(&fs::read_to_string(repository().join("examples/products.sql")).unwrap());
    db.run(&format!("SELECT inlay_create('products_search', 'products', '{FIELDS}')"));
}

#[track_caller]
fn page_of(db: &Db, index: &str, query: &str, options: &Json) -> Json {
    db.one("SELECT inlay_search($1, $2, $3)", params![index, query, options.to_string()]).json()
}

#[track_caller]
fn page(db: &Db, query: &str, options: Json) -> Json {
    page_of(db, "products_search", query, &options)
}

#[track_caller]
fn refuses(db: &Db, query: &str, options: Json, parts: &[&str]) {
    let options = db.literal(&options.to_string().into());
    db.fails(&format!("SELECT inlay_search('products_search', '{query}', {options})"), parts);
}

fn ids(page: &Json) -> Vec<i64> {
    page["hits"].as_array().unwrap().iter().map(|hit| hit["id"].as_i64().unwrap()).collect()
}

/// Every page in turn. `between` runs after each.
fn pages(
    mut options: Json,
    mut ask: impl FnMut(&Json) -> Json,
    mut between: impl FnMut(),
) -> Vec<Json> {
    let mut pages = Vec::new();
    loop {
        let mut page = ask(&options);
        options["after"] = page["next"].take();
        pages.push(page);
        if options["after"].is_null() {
            return pages;
        }
        between();
    }
}

/// The page of the shards `docs_0_search` and so on.
fn gathered(db: &Db, shards: i64, query: &str, options: &Json) -> Json {
    let (mut answers, options) = (Vec::<Vec<String>>::new(), options.to_string());
    loop {
        let gather = params![query, json!(answers).to_string(), &options];
        let page = db.one("SELECT inlay_gather($1, $2, $3)", gather).json();
        let Some(question) = page["question"].as_str() else { return page };
        let ask = |shard: i64| {
            let sql = format!("SELECT inlay_shard('docs_{shard}_search', $1, $2, {shard} + 1, $3)");
            db.one(&sql, params![query, question, &options]).to_string()
        };
        answers.push((0..shards).map(ask).collect());
    }
}

on_both_hosts! {
    fn hits_show_the_columns_asked_for(db: &Db) {
        db.run(&format!(
            r#"CREATE TABLE docs (a integer, b text, body text, tags {json}, meta {json}, done boolean, cost numeric, "odd ""name" text, PRIMARY KEY (a, b));
               INSERT INTO docs VALUES (1, 'x', 'a <b> fox', '["p", 2]', '{{"k": [1]}}', true, 19.90, 'kept'), (2, 'y', NULL, NULL, NULL, NULL, 1e3, NULL);
               SELECT inlay_create('docs_search', 'docs', 'body, tags value, meta json value, done value, cost value, (a + 1) AS later value')"#,
            json = db.pick("text", "jsonb")
        ));
        let hits = |options: Json| page_of(db, "docs_search", "fox OR *", &options)["hits"].take();
        let mut all = hits(json!({"sort": "later"}));
        all[0]["_score"].take();
        assert_eq!(all, json!([
            {"a": 1, "b": "x", "_score": null, "body": "a <b> fox", "tags": ["p", 2], "meta": {"k": [1]}, "done": 1, "cost": 19.9, "later": 2},
            {"a": 2, "b": "y", "_score": 0.0, "body": null, "tags": null, "meta": null, "done": null, "cost": 1000, "later": 3},
        ]));
        let some = hits(json!({"columns": ["odd \"name", "A"], "highlight": "body"}));
        assert_eq!(some[0]["_marked"], json!({"body": "a &lt;b&gt; <mark>fox</mark>"}));
        assert_eq!(some[0]["odd \"name"], "kept");
        assert_eq!(some[1], json!({"a": 2, "b": "y", "_score": 0.0, "odd \"name": null, "_marked": {"body": null}}));
        let own = hits(json!({"snippet": {"body": {"before": "[", "after": "]", "words": 1}}}));
        assert_eq!(own[0]["_marked"]["body"], "…[fox]");
        let empty = db.one("SELECT inlay_search('docs_search', NULL)", &[]).json();
        assert_eq!(empty, json!({"count": 0, "hits": [], "facets": {}, "next": null, "suggestion": null}));
    }

    fn mistakes_name_their_remedy(db: &Db) {
        shop(db);
        for (options, parts) in [
            (json!({"columns": ["nmae"]}), &["unknown column", "name"][..]),
            (json!({"highlight": ["price"]}), &["text field"]),
            (json!({"highlight": ["name"], "snippet": ["name"]}), &["both"]),
            (json!({"facets": {"about": {}}}), &["not a value field"]),
            (json!({"facets": {"brand": true}}), &["facet \"brand\"", "such as {}"]),
            (json!({"sort": "-id"}), &["add \"id value\""]),
            (json!({"facets": 3}), &["must be an object"]),
            (json!({"facets": {"price": {"ranges": [5, 1]}}}), &["facet \"price\"", "ascending"]),
            (json!({"facets": {"price": {"interval": 0}}}), &["a number above 0"]),
            (json!({"facets": {"price": {"interval": "1e999999999"}}}), &["a number above 0"]),
            (json!({"facets": {"price": {"interval": "month"}}}), &["holds numbers"]),
            (json!({"facets": {"added": {"interval": 7}}}), &["holds dates"]),
            (json!({"facets": {"price": {"interval": 5, "stats": true}}}), &["only one of those"]),
            (json!({"facets": {"price": {"interval": 1e-300}}}), &["facet \"price\"", "10000 buckets"]),
            (json!({"facets": {"added": {"interval": "minute"}}}), &["10000 buckets"]),
            (json!({"facets": {"added": {"interval": "day", "time_zone": "Mars/Olympus"}}}), &["unknown time zone"]),
            (json!({"sort": "price, brand"}), &["write a list"]),
            (json!({"sort": ["_score"]}), &["-_score"]),
            (json!({"sort": vec!["price"; 17]}), &["limit of 16"]),
            (json!({"offset": 10}), &["\"after\""]),
        ] {
            refuses(db, "shoe", options, parts);
        }
    }

    fn a_cursor_goes_on_when_the_rows_that_may_be_seen_change(db: &Db) {
        shop(db);
        let all = ids(&page(db, "shoe", json!({"sort": "price"})));
        let within = |keys: &[i64]| json!({"$and": [{"$keys": keys}]});
        let next = page(db, "shoe", json!({"sort": "price", "limit": 2, "filter": within(&all[..3])}))["next"].take();
        for filter in [within(&all[1..]), json!({"$keys": all[1..]}), json!(null)] {
            assert_eq!(ids(&page(db, "shoe", json!({"sort": "price", "after": next, "filter": filter}))), all[2..]);
        }
        refuses(db, "shoe", json!({"sort": "price", "after": next, "filter": {"brand": "Acme"}}), &["another search"]);
    }

    fn a_cursor_does_not_tell_which_words_the_hidden_rows_have(db: &Db) {
        db.run("CREATE TABLE docs (id integer PRIMARY KEY, body text, shown integer);
                INSERT INTO docs VALUES (1, 'news', 1), (2, 'old news', 1), (3, 'more old news', 1), (4, 'layoffs', 0), (5, 'more layoffs', 0);
                SELECT inlay_create('docs_search', 'docs', 'body, shown value')");
        let options = json!({"limit": 1, "filter": {"$and": [{"shown": 1}]}});
        let walk = |query: &str| pages(options.clone(), |options| page_of(db, "docs_search", query, options), || {});
        let cursor = || page_of(db, "docs_search", "news layoffs", &options)["next"].take();
        let (before, whole) = (cursor(), walk("news layoffs"));
        assert_eq!(whole.iter().flat_map(ids).collect::<Vec<_>>(), [1, 2, 3]);
        db.run("UPDATE docs SET body = replace(body, 'layoffs', 'mergers')");
        assert_eq!((cursor(), walk("news layoffs")), (before, whole));
    }

    fn several_ranges_can_be_ticked(db: &Db) {
        shop(db);
        let ticked = json!({"price": [{"$lt": 10}, {"$gte": 100}]});
        let page = page(db, "shoe", json!({"filter": ticked, "sort": "price", "facets": {"price": {"ranges": [10, 100]}}}));
        let counts = page["facets"]["price"].as_array().unwrap().iter().map(|own| own["count"].as_i64().unwrap());
        assert_eq!((ids(&page), counts.collect()), (vec![4, 3], vec![1, 3, 1]));
    }

    fn a_cursor_serves_only_its_own_search(db: &Db) {
        shop(db);
        let next = page(db, "shoe", json!({"limit": 2, "match": "all", "k1": 1}))["next"].take();
        let next = next.as_str().unwrap();
        assert!(next.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)), "{next}");
        let respaced = format!(r#"{{ "k1":1, "limit": 9, "facets": ["brand"], "after": "{next}", "match" : "all", "group": null }}"#);
        let rest = db.one("SELECT inlay_search('products_search', 'shoe', $1)", params![respaced]).json();
        assert_eq!(ids(&rest), ids(&page(db, "shoe", json!({"k1": 1, "after": ""})))[2..]);
        let with = |after: &str| json!({"after": after, "match": "all", "k1": 1});
        refuses(db, "shoes", with(next), &["another search"]);
        refuses(db, "shoe", json!({"after": next}), &["another search"]);
        db.run("CREATE TABLE others (id integer PRIMARY KEY, name text); SELECT inlay_create('others_search', 'others', 'name')");
        db.fails(&format!("SELECT id FROM others_search('shoe', '{}')", with(next)), &["another search"]);
        db.run(&format!("SELECT inlay_ensure('products_search', 'products', '{}')", FIELDS.replace('3', "2")));
        refuses(db, "shoe", with(next), &["redefined"]);
        for at in 0..next.len() {
            let other = if &next[at..=at] == "A" { "B" } else { "A" };
            refuses(db, "shoe", with(&[&next[..at], other, &next[at + 1..]].concat()), &["damaged"]);
            refuses(db, "shoe", with(&next[..=at.min(next.len() - 2)]), &["damaged"]);
        }
    }

    fn no_ranking_repeats_or_skips_a_row_beside_writes(db: &Db) {
        let row = "CASE n % 3 WHEN 0 THEN 'red fox' WHEN 1 THEN 'fox and hen hen' ELSE 'red hen' END || substr(' a b c d e f', 1, n % 7 * 2),
                   n % 9, '[1, ' || (n % 13) || ']'";
        db.run("CREATE TABLE docs (id integer PRIMARY KEY, body text, day integer, v text)");
        db.run(&format!("INSERT INTO docs SELECT n, {row} FROM {}", numbers(1, 40)));
        db.run("SELECT inlay_create('docs_search', 'docs', 'body, day value, v vector(2)')");
        for (query, options) in [
            ("red fox hen", json!({})),
            ("re fo he*", json!({"fuzzy": true, "also": "fox red hen"})),
            ("red fox hen", json!({"boost": {"field": "day", "half_life": 2}})),
            ("", json!({"vector": [1, 3]})),
            ("", json!({"vector": [-1, -3], "sort": ["day", "-_score"]})),
            ("", json!({"vector": [1, 3], "boost": {"field": "day", "half_life": 2}})),
            ("hen", json!({"vector": [1, 3], "depth": 5})),
            ("", json!({"like": 1000})),
        ] {
            db.run("DELETE FROM docs WHERE id > 40; INSERT INTO docs VALUES (1000, 'red fox hen', 1, '[1, 1]')");
            let (mut options, mut next) = (options, 100);
            options["limit"] = 7.into();
            let write = || {
                next += 2;
                db.run(&format!("INSERT INTO docs VALUES ({next}, 'hen', {next}, '[1, 3]'), ({next} + 1, 'fox fox', 0, '[1, 2]')"));
            };
            let all = pages(options.clone(), |options| page_of(db, "docs_search", query, options), write);
            let mut given: Vec<i64> = all.iter().flat_map(ids).filter(|&id| id <= 40).collect();
            given.sort_unstable();
            assert_eq!(given, Vec::from_iter(1..=40), "{options}");
        }
    }

    fn sql_sees_the_same_leaders_however_it_asks(db: &Db) {
        shop(db);
        let from = r#"FROM products_search('shoe', '{"group": "brand", "sort": "-price"}')"#;
        assert_eq!(db.integers(&format!("SELECT id {from}"), &[]), [3, 1]);
        assert_eq!(db.integers(&format!("SELECT id {from} ORDER BY price LIMIT 5"), &[]), [1, 3]);
        assert_eq!(db.integers(&format!("SELECT id {from} WHERE colour = 'red'"), &[]), [1]);
        assert_eq!(db.integers(&format!("SELECT id {from} WHERE id = 2"), &[]), [0; 0]);
        let joined = format!("SELECT p.id {from} s JOIN products p ON p.id = s.id WHERE p.colour = 'blue'");
        assert_eq!(db.integers(&joined, &[]), [3]);
        let score = r#"inlay_score('products_search', 'shoe', id, '{"group": "brand", "sort": "-price"}')"#;
        let scored = format!("SELECT id FROM products WHERE {score} IS NOT NULL AND colour = 'red' ORDER BY {score} DESC");
        assert_eq!(db.integers(&scored, &[]), [1]);
        let by_score = r#"SELECT id FROM products_search('shoe', '{"group": "brand"}') WHERE colour = 'brown' ORDER BY _score DESC"#;
        let best = ids(&page(db, "shoe", json!({"group": "brand"})));
        assert_eq!(db.integers(by_score, &[]), Vec::from_iter(best.into_iter().filter(|&id| id == 4)));
        let facets = r#"SELECT * FROM inlay_facets('products_search', '*', 'colour', '{"group": "brand"}')"#;
        assert_eq!(db.lines(facets, &[]), ["blue|2", "red|2", "brown|1"]);
    }

    fn facets_take_prefixes_and_leave_out_only_ticked_boxes(db: &Db) {
        shop(db);
        let facet = |options: Json| page(db, "*", options)["facets"]["brand"].take();
        let bleu = json!([{"value": "Vélo Bleu", "count": 2}]);
        for prefix in ["VELO", "bl", "vélo-b"] {
            assert_eq!(facet(json!({"facets": {"brand": {"prefix": prefix}}})), bleu, "{prefix}");
        }
        assert_eq!(facet(json!({"facets": ["brand"], "filter": {"$and": [{"brand": "Vélo Bleu"}]}})), bleu);
        assert_eq!(facet(json!({"facets": ["brand"], "filter": {"$keys": [3, "5", 77]}})), bleu);
        assert_eq!(page(db, "brand:velo-bleu", json!({"facets": ["brand"]}))["facets"]["brand"], bleu);
        let defaults = r#"{"defaults": {"filter": {"brand": "Vélo Bleu"}}}"#;
        db.run(&format!("SELECT inlay_ensure('products_search', 'products', '{FIELDS}', '{defaults}')"));
        assert_eq!(facet(json!({"facets": ["brand"]})), bleu);
        let ranges = r#"SELECT * FROM inlay_facets('products_search', '*', 'price', '{"ranges": [12, 100.5]}')"#;
        assert_eq!(db.lines(ranges, &[]), ["NULL|0", "12|1", "100.5|1"]);
    }

    fn periods_follow_the_zone_and_their_bounds_find_their_rows(db: &Db) {
        db.run(&format!("CREATE TABLE docs (id integer PRIMARY KEY, at {})", db.pick("text", "timestamptz")));
        db.run("INSERT INTO docs VALUES (1, '2024-03-30T22:59:59Z'), (2, '2024-03-30T23:00:00Z'), (3, '2024-03-31T21:59:00Z'),
                                        (4, '2024-03-31T22:00:00Z'), (5, NULL), (6, '2024-04-06T15:10:00Z');
                SELECT inlay_create('docs_search', 'docs', 'at value')");
        let buckets = |unit: &str, zone: Option<&str>| {
            let options = json!({"facets": {"at": {"interval": unit, "time_zone": zone}}});
            page_of(db, "docs_search", "*", &options)["facets"]["at"].as_array().unwrap().clone()
        };
        assert_eq!(buckets("day", Some("europe/paris"))[1], json!({"from": "2024-03-31T00:00:00+01:00", "to": "2024-04-01T00:00:00+02:00", "count": 2}));
        assert_eq!(buckets("week", None)[0], json!({"from": "2024-03-25", "to": "2024-04-01", "count": 4}));
        assert_eq!(buckets("Quarter", None)[1], json!({"from": "2024-04-01", "to": "2024-07-01", "count": 1}));
        for spelling in ["UTC+2", "gmt +02:00", "+2"] {
            assert_eq!(buckets("day", Some(spelling)), buckets("day", Some("+02:00")), "{spelling}");
        }
        // On Lord Howe Island clocks go back by half an hour, ten minutes before the last row.
        for (unit, zone) in [("hour", "Australia/Lord_Howe"), ("hour", "Asia/Kolkata"), ("day", "America/Havana"), ("year", "UTC")] {
            let buckets = buckets(unit, Some(zone));
            assert!(buckets.windows(2).all(|two| two[0]["to"] == two[1]["from"]), "{zone}");
            assert_eq!(buckets.iter().map(|own| own["count"].as_i64().unwrap()).sum::<i64>(), 5);
            for bucket in buckets.iter().filter(|own| own["count"] != 0) {
                let filter = json!({"filter": {"at": {"$gte": bucket["from"], "$lt": bucket["to"]}}});
                assert_eq!(page_of(db, "docs_search", "*", &filter)["count"], bucket["count"], "{bucket}");
            }
        }
    }

    fn a_query_tests_values_as_people_type_them(db: &Db) {
        db.run(&format!("CREATE TABLE docs (id integer PRIMARY KEY, body text, status text, price numeric, made text, done boolean, meta {})", db.pick("text", "jsonb")));
        db.run(r#"INSERT INTO docs VALUES
            (1, 'red fox', 'Open', 9.5, '2024-03-31 18:00', true, '{"plan": "Pro"}'), (2, 'red hen', 'in_progress', 50, '2024-04-01', false, '{"plan": "free"}'),
            (3, 'status open', 'opened', 120, '2023-12-31', NULL, NULL), (4, 'fox', 'Zürich (CH)', NULL, NULL, NULL, NULL);
            SELECT inlay_create('docs_search', 'docs', 'body, body value, status value, price value, made value, done value, meta json value')"#);
        for (query, right) in [
            ("status:open", &[1][..]), ("Status: OPEN,", &[1]), ("status:open*", &[1, 3]), ("status:in-progress", &[2]),
            ("status:“In Progress”", &[2]), (r#"status:("zurich (ch)" OR open)"#, &[1, 4]), ("status:(open, opened)", &[1, 3]),
            ("-status:open", &[2, 3, 4]), ("fox NOT status:open", &[4]), ("hen status:open", &[]), ("red +status:open", &[1]),
            ("red (status:open OR price:50)", &[1, 2]), ("hen OR status:opened", &[2, 3]), ("status:nothing", &[]),
            ("price:<50", &[1]), ("price:<=50", &[1, 2]), ("price: > 50", &[3]), ("price:9.50..50", &[1, 2]), ("price:100..", &[3]), ("price:9.50", &[1]),
            ("made:2024", &[1, 2]), ("made:2024-03", &[1]), ("made:2024-03-31", &[1]), ("made:<=2024-03-31", &[1, 3]), ("made:>2024-03", &[2]),
            ("made:2023..2024-03", &[1, 3]), ("done:TRUE", &[1]), ("done:no", &[2]), ("meta.plan:pro", &[1]),
            ("body:fox", &[1, 4]), ("colour:red", &[]), ("status:", &[3]),
        ] {
            assert_eq!(found(db, query), right, "{query}");
        }
        assert_eq!(ranked(db, "red status:open")[0], ranked(db, "red")[0]);
        assert_eq!(found_with(db, "status:open", r#"{"syntax": "plain"}"#), [3]);
        assert_eq!(found_with(db, "hen price:<", r#"{"prefix": true}"#), [2]);
        assert_eq!(found_with(db, "hen status:open", r#"{"also": "fox"}"#), [1]);
    }

    fn a_suggestion_finds_more_and_knows_only_the_allowed_rows(db: &Db) {
        db.run("CREATE TABLE docs (id integer PRIMARY KEY, body text, team integer)");
        db.run(&format!("INSERT INTO docs SELECT n, 'a package for the café', 1 FROM {}", numbers(1, 30)));
        db.run("INSERT INTO docs VALUES (31, 'one pakage', 1), (32, 'secret merger', 2), (33, 'packing list', 2), (34, 'packagé', 2)");
        for detail in ["full", "minimal"] {
            db.run(&format!(r#"SELECT inlay_ensure('docs_search', 'docs', 'body, team value', '{{"tenant": "team", "detail": "{detail}"}}')"#));
            let suggestion = |query: &str, options: Json| page_of(db, "docs_search", query, &options)["suggestion"].take();
            for (query, options, right) in [
                ("pakage", json!({}), json!("package")),
                ("+Pacakge -secrt team:1 cafs", json!({"match": "all"}), json!("+package -secrt team:1 café")),
                ("package", json!({}), Json::Null),
                ("pakage secret", json!({"match": "all"}), Json::Null),
                ("packag", json!({"prefix": true}), Json::Null),
                ("mreger", json!({}), json!("merger")),
                ("mreger", json!({"filter": {"team": 1}, "facets": ["team"]}), Json::Null),
                ("mreger", json!({"tenant": 1}), Json::Null),
                ("pacakge team:2", json!({}), json!("packagé team:2")),
                ("package nor", json!({"match": "all"}), Json::Null),
                ("pacakge", json!({"filter": {"team": 2}}), json!("packagé")),
            ] {
                assert_eq!(suggestion(query, options.clone()), right, "{query} {options} {detail}");
            }
        }
    }

    fn one_box_searches_tables_that_differ(db: &Db) {
        shop(db);
        db.run("CREATE TABLE guides (id integer PRIMARY KEY, name text, colour text);
                INSERT INTO guides VALUES (1, 'Which shoe', 'red'), (2, 'Shoe care', NULL), (3, 'Waterproofing', NULL);
                SELECT inlay_create('guides_search', 'guides', 'name, colour value')");
        let both = |query: &str, options: &Json| page_of(db, r#"["products_search", "guides_search"]"#, query, options);
        let names = |page: &Json| Vec::from_iter(page["hits"].as_array().unwrap().iter().map(|hit| format!("{:.1}{}", hit["_index"].as_str().unwrap(), hit["id"])));
        let all = both("shoe", &json!({"sort": "-price", "facets": ["colour", "brand"], "highlight": ["about"]}));
        assert_eq!(names(&all), ["p3", "p1", "p2", "p5", "p4", "g1", "g2"]);
        assert_eq!((&all["count"], &all["facets"]["colour"][0]), (&json!(7), &json!({"value": "red", "count": 3})));
        assert_eq!(names(&both("shoe price:<10", &json!({}))), ["p4"]);
        assert_eq!(names(&both("shoe", &json!({"filter": {"brand": {"$ne": "Nordlys"}}, "sort": "price"}))), ["p5", "p3", "g1", "g2"]);
        let tabs = both("shoe", &json!({"facets": ["_index"], "weights": {"about": 5}, "boost": "price", "sort": "", "group": ""}));
        assert_eq!(tabs["facets"]["_index"], json!([{"value": "products_search", "count": 5}, {"value": "guides_search", "count": 2}]));
        assert_eq!(both("waterprofing", &json!({}))["suggestion"], "waterproofing");
        for (query, mut options) in [("*", json!({})), ("shoe", json!({})), ("shoe", json!({"group": "colour"})), ("shoe", json!({"also": "care"}))] {
            let right = names(&both(query, &options));
            options["limit"] = 1.into();
            assert_eq!(pages(options, |options| both(query, options), || {}).iter().flat_map(names).collect::<Vec<_>>(), right);
        }
        db.fails(r#"SELECT inlay_search('*', 'shoe', '{"facets": ["size"]}')"#, &["value field"]);
    }

    fn shards_give_the_page_of_one_table(db: &Db) {
        let row = "n, CASE WHEN n % 7 = 0 THEN 'red ' ELSE '' END || CASE WHEN n % 4 < 3 THEN 'a b c d fox' ELSE 'foxes hen' END || substr(' x y z', 1, n % 4 * 2),
                   CASE WHEN n % 5 > 0 THEN 'tag' || (n % 11) END, n % 17 * 0.25";
        for (table, rows) in [("docs", "1 = 1"), ("docs_0", "n < 20"), ("docs_1", "n >= 20 AND n % 2 = 0"), ("docs_2", "n >= 20 AND n % 2 = 1")] {
            db.run(&format!(
                "CREATE TABLE {table} (id integer PRIMARY KEY, body text, tag text, price numeric);
                 INSERT INTO {table} SELECT {row} FROM {} WHERE {rows};
                 SELECT inlay_create('{table}_search', '{table}', 'body, tag value, price value')",
                numbers(1, 70)
            ));
        }
        let facets = json!({"tag": {"limit": 3}, "price": {"interval": 1.5}, "all": {"field": "price", "stats": true}});
        for (query, mut options) in [
            ("red fox", json!({"snippet": {"body": {"words": 2}}})),
            ("red fox", json!({"group": "tag", "boost": {"field": "price", "half_life": 2}})),
            ("fo", json!({"prefix": true, "sort": ["-price", "-_score"], "filter": {"tag": ["tag1", "tag2", null]}})),
            ("*", json!({"sort": ["tag", "price"], "group": "price"})),
            ("red hen", json!({"filter": {"price": {"$lt": 3}}})),
            ("red foxse", json!({"match": "all"})),
        ] {
            (options["limit"], options["facets"]) = (9.into(), facets.clone());
            let right = pages(options.clone(), |options| page_of(db, "docs_search", query, options), || {});
            assert_eq!(pages(options, |options| gathered(db, 3, query, options), || {}), right, "{query}");
        }
        for table in ["docs", "docs_0", "docs_1", "docs_2"] {
            db.run(&format!(r#"SELECT inlay_ensure('{table}_search', '{table}', 'body, tag value, price value', '{{"defaults": {{"group": "tag"}}}}')"#));
        }
        let right = pages(json!({}), |options| page_of(db, "docs_search", "fox", options), || {});
        assert_eq!(pages(json!({}), |options| gathered(db, 3, "fox", options), || {}), right);
        db.fails("SELECT inlay_shard('docs_0_search', 'fox', 'nonsense', 1)", &["\"question\""]);
        db.fails(r#"SELECT inlay_gather('fox', '[["nonsense"]]')"#, &["\"answers\""]);
    }

    fn a_query_vector_may_be_a_blob(db: &Db) {
        db.run("CREATE TABLE docs (id integer PRIMARY KEY, v text); INSERT INTO docs VALUES (1, '[1, 0]'), (2, '[0, 1]');
                SELECT inlay_create('docs_search', 'docs', 'v vector(2)')");
        let options = db.pick("json_object('vector', hex(x'000000000000803f'))", r"json_build_object('vector', '\x000000000000803f'::bytea)");
        assert_eq!(db.integers(&format!("SELECT id FROM docs_search('', {options})"), &[]), [2, 1]);
        assert_eq!(best_first(db, "", r#"{"vector": "AAAAAAAAgD8="}"#), [2, 1]);
        db.fails(r#"SELECT id FROM docs_search('', '{"vector": "0000803f"}')"#, &["4 bytes", "vector(2)"]);
    }
}
