//! The option `boost`, against factors that are worked out here.

use std::collections::HashMap;

use fastrand::Rng;
use inlay_tests::oracle::{Settings, Vocabulary, agree, formula};
use inlay_tests::{Db, on_both_hosts, params};
use serde_json::{Value as Json, json};

use crate::support::*;

const WORDS: Vocabulary = Vocabulary(40);

struct Values {
    votes: Option<i64>,
    day: Option<i64>,
    is_open: bool,
}

fn create(db: &Db, table: &str) {
    db.run(&format!("CREATE TABLE {table} (id integer PRIMARY KEY, body text, votes integer, day text, state text)"));
    db.run(&format!("SELECT inlay_create('{table}_search', '{table}', 'body, votes value, day value, state value')"));
}

/// Inserts rows whose votes are skewed, as popularity is.
fn insert_rows(db: &Db, rng: &mut Rng, ids: std::ops::Range<i64>, all: &mut HashMap<i64, Values>) {
    let or_null = |text: Option<String>| text.unwrap_or("NULL".into());
    let row = |id| {
        let votes = (rng.u8(..10) > 0).then(|| 1e6f64.powf(rng.f64().powi(4)) as i64 - 2);
        let day = (rng.u8(..10) > 0).then(|| rng.i64(1..=if id % 500 == 0 { 31 } else { 25 }));
        let (is_open, words) = (rng.u8(..4) == 0, rng.usize(1..8));
        all.insert(id, Values { votes, day, is_open });
        let (votes, day) =
            (votes.map(|votes| votes.to_string()), day.map(|day| format!("'2026-03-{day:02}'")));
        let state = if is_open { "open" } else { "closed" };
        format!(
            "({id}, '{}', {}, {}, '{state}')",
            WORDS.text(rng, words),
            or_null(votes),
            or_null(day)
        )
    };
    db.run(&format!("INSERT INTO docs VALUES {}", ids.map(row).collect::<Vec<_>>().join(", ")));
}

/// A boost, and the factor that it gives a row.
fn boost(kind: u8, latest: i64) -> (Json, impl Fn(&Values) -> f64) {
    let decay = |value: Option<i64>, origin: i64, half_life: f64, floor: f64| {
        let share =
            value.map_or(0.0, |value| 0.5f64.powf((value - origin).abs() as f64 / half_life));
        floor + (1.0 - floor) * share
    };
    let option = match kind {
        0 => json!("votes"),
        1 => json!({"field": "votes", "weight": 3}),
        2 => json!({"field": "day", "half_life": "3 days"}),
        3 => json!({"field": "day", "half_life": 2, "origin": "2026-03-10", "floor": 0}),
        4 => json!({"field": "votes", "half_life": 50, "origin": 100}),
        5 => json!({"filter": {"state": "open"}, "by": 1.5}),
        _ => json!({"filter": {"state": "closed"}, "by": 0.1}),
    };
    let factor = move |row: &Values| match kind {
        0 => formula::boost(row.votes.unwrap_or(0) as f64),
        1 => formula::boost(row.votes.unwrap_or(0) as f64).powi(3),
        2 => decay(row.day, latest, 3.0, 0.2),
        3 => decay(row.day, 10, 2.0, 0.0),
        4 => decay(row.votes, 100, 50.0, 0.2),
        5 => {
            if row.is_open {
                1.5
            } else {
                1.0
            }
        }
        _ => {
            if row.is_open {
                1.0
            } else {
                0.1
            }
        }
    };
    (option, factor)
}

fn hits(db: &Db, index: &str, query: &str, options: &Json, limit: i64) -> Vec<(i64, f64)> {
    let sql = format!("SELECT id, _score FROM {index}($1, $2) ORDER BY _score DESC LIMIT {limit}");
    let rows = db.rows(&sql, params![query, options.to_string()]);
    rows.iter().map(|row| (row[0].integer(), row[1].real())).collect()
}

fn check_searches(db: &Db, rng: &mut Rng, all: &HashMap<i64, Values>) {
    let latest = all.values().filter_map(|row| row.day).max().unwrap();
    for _ in 0..25 {
        let query = WORDS.query(rng, &Settings::new(&[("body", 1.0)]));
        let (text, mut options) = match rng.u8(..8) {
            0 => ("*".to_owned(), json!({})),
            _ => (query.text(), serde_json::from_str::<Json>(&query.options()).unwrap()),
        };
        if rng.u8(..4) == 0 {
            options["filter"] = json!({"votes": {"$gt": rng.choice([0, 1000])}});
        }
        let plain: HashMap<_, _> =
            hits(db, "docs_search", &text, &options, 100_000).into_iter().collect();
        let terms = db.one(
            "SELECT inlay_statistics('docs_search', $1, $2)",
            params![&text, options.to_string()],
        );
        let has_words = terms.json()["terms"] != json!([]);
        let boosts: Vec<_> = (0..rng.usize(1..3)).map(|_| boost(rng.u8(..7), latest)).collect();
        options["boost"] = boosts.iter().map(|boost| boost.0.clone()).collect();

        let (found, context) =
            (hits(db, "docs_search", &text, &options, 100_000), format!("{text} {options}"));
        assert_eq!(found.len(), plain.len(), "{context}");
        assert!(found.is_sorted_by(|a, b| a.1 > b.1 || (a.1 == b.1 && a.0 < b.0)), "{context}");
        for (id, score) in &found {
            let factor: f64 = boosts.iter().map(|boost| boost.1(&all[id])).product();
            assert!(
                agree(*score, factor * if has_words { plain[id] } else { 1.0 }),
                "{context}: row {id}"
            );
        }
        for limit in [1, 10, 70] {
            let first = &found[..found.len().min(limit as usize)];
            assert_eq!(hits(db, "docs_search", &text, &options, limit), first, "{context}");
        }
    }
}

on_both_hosts! {
    fn scores_are_multiplied_and_the_best_are_found(db: &Db) {
        let (mut rng, mut all) = (Rng::with_seed(17), HashMap::new());
        create(db, "docs");
        insert_rows(db, &mut rng, 1..5000, &mut all);
        db.run("SELECT inlay_optimize('docs_search')");
        check_searches(db, &mut rng, &all);

        insert_rows(db, &mut rng, 5000..6000, &mut all);
        db.run("DELETE FROM docs WHERE day > '2026-03-23' OR votes > 100000");
        all.retain(|_, row| row.day <= Some(23) && row.votes <= Some(100_000));
        insert_rows(db, &mut rng, 6001..6010, &mut all);
        check_searches(db, &mut rng, &all);
    }

    fn shards_share_the_origin_and_the_commonest_expansion(db: &Db) {
        let mut rng = Rng::with_seed(3);
        ["docs", "east", "west"].into_iter().for_each(|table| create(db, table));
        insert_rows(db, &mut rng, 1..600, &mut HashMap::new());
        db.run("INSERT INTO east SELECT * FROM docs WHERE day < '2026-03-12'");
        db.run("INSERT INTO west SELECT * FROM docs WHERE id NOT IN (SELECT id FROM east)");
        let boost = json!(["votes", {"field": "day", "half_life": "1 week"}]);
        for query in ["bak d", "dokz", "bakdak fak", "*"] {
            let mut options = json!({"prefix": true, "fuzzy": true, "boost": boost});
            let whole = hits(db, "docs_search", query, &options, 1000);
            let ask = |shard| db.one("SELECT inlay_statistics($1, $2, $3)", params![shard, query, options.to_string()]).json();
            options["statistics"] = json!([ask("east_search"), ask("west_search")]);
            let mut merged = ["east_search", "west_search"].map(|shard| hits(db, shard, query, &options, 1000)).concat();
            merged.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
            assert!(!whole.is_empty() && merged == whole, "{query}");
        }
    }

    fn a_boost_multiplies_cosines_and_fused_scores(db: &Db) {
        db.run("CREATE TABLE docs (id integer PRIMARY KEY, body text, votes integer, embedding text)");
        db.run(&format!(
            "INSERT INTO docs SELECT n, 'fox', CASE WHEN n = 250 THEN 1000000 END, '[200, ' || n || ']' FROM {}",
            numbers(1, 300)
        ));
        db.run(r#"SELECT inlay_create('docs_search', 'docs', 'body, votes value, embedding vector(2)', '{"defaults": {"boost": "votes"}}')"#);
        for (query, weight) in [("", 1), ("fox", 2)] {
            let boosted = json!({"vector": [1, 0], "boost": {"field": "votes", "weight": weight}});
            let plain = hits(db, "docs_search", query, &json!({"vector": [1, 0], "boost": null}), 300);
            let best = hits(db, "docs_search", query, &boosted, 2);
            assert_eq!((best[0].0, best[1]), (250, plain[0]), "{query}");
            assert!(agree(best[0].1, plain[249].1 * formula::boost(1e6).powi(weight)), "{query}");
        }
        assert_eq!(best_first(db, "fox", "{}")[..2], [250, 1]);
    }

    fn a_bad_boost_is_refused_with_its_cause(db: &Db) {
        create(db, "docs");
        db.run("INSERT INTO docs (id, body, day) VALUES (1, 'fox', '2026-03-01')");
        for (boost, causes) in [
            (r#""day""#, &["boost", "dates", "half_life"][..]),
            (r#""vots""#, &["boost", "votes"]),
            (r#""body""#, &["boost", "value"]),
            ("7", &["boost", "half_life"]),
            (r#"{"field": "votes", "weight": -1}"#, &["weight", "from 0 to 10"]),
            (r#"{"field": "day", "half_life": "soon"}"#, &["half_life", "30 days"]),
            (r#"{"field": "day", "half_life": 0}"#, &["half_life", "above 0"]),
            (r#"{"field": "day", "half_life": 1, "origin": "now"}"#, &["origin", "ISO 8601"]),
            (r#"{"filter": {"state": "open"}}"#, &["\"by\""]),
            (&json!(vec!["votes"; 17]).to_string(), &["limit of 16"]),
        ] {
            db.fails(&format!(r#"SELECT * FROM docs_search('fox', '{{"boost": {boost}}}')"#), causes);
        }
    }
}
