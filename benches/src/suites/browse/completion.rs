//! Completion beside what people build by hand: a table of each name and its count, with an index.

use std::cell::LazyCell;

use anyhow::{Result, ensure};
use inlay_tests::{Db, Value};
use serde::Deserialize;

use super::completion_answers::{Answers, normal};
use super::{Source, is_churned};
use crate::corpus::{self, Passage, scatter};
use crate::engines::Engine::{self, CountedPostgres, CountedSqlite, Postgres, Sqlite};
use crate::engines::rows::{Rows, fill, prepare};
use crate::report::Table;
use crate::report::Target::{AtMost, Lower};
use crate::suites::timing::time_checked;
use crate::workshop::Workshop;

const COLUMNS: [(&str, &str); 3] = [("name", "text"), ("region", "text"), ("country", "text")];
const FIELDS: &str = "name value, region value, country value, (name) AS words";
const PREFIXES: usize = 60;
/// Each length of prefix, with how many times faster than the counted table it should be.
const LENGTHS: [(&str, usize, Option<f64>); 5] = [
    ("empty", 0, Some(10.0)),
    ("1 letter", 1, Some(10.0)),
    ("2 letters", 2, Some(2.0)),
    ("3 letters", 3, None),
    ("8 letters", 8, None),
];

#[derive(Deserialize)]
struct Place {
    name: String,
    region: String,
    country: String,
}

pub fn run(shop: &Workshop) -> Result<Vec<Table>> {
    let mut sets = Vec::new();
    if let Some(folder) = &shop.options.data {
        let places = csv::Reader::from_reader(corpus::open(&folder.join("places.csv.gz"))?);
        sets.push(("places", places.into_deserialize().collect::<Result<Vec<Place>, _>>()?));
    }
    sets.push(("labels", shop.passages()?.iter().map(label).collect()));
    let mut tables = Vec::new();
    for (name, places) in &sets {
        for after_churn in [false, true] {
            if let Some(wanted) = shop.wanted(after_churn) {
                tables.push(measure(shop, name, places, after_churn, wanted)?);
            }
        }
    }
    Ok(tables)
}

/// Real text in the shape of a place: two words of the passage, its title, and that one's start.
fn label(passage: &Passage) -> Place {
    let is_plain =
        |word: &&str| word.len() > 2 && word.bytes().all(|byte| byte.is_ascii_alphabetic());
    let words: Vec<&str> = passage.body.split(' ').filter(is_plain).collect();
    Place {
        name: words[words.len() / 2..].iter().take(2).copied().collect::<Vec<_>>().join(" "),
        region: passage.title.trim_start_matches(|c: char| !c.is_alphabetic()).to_owned(),
        country: passage.title.split(' ').find(is_plain).unwrap_or("none").to_owned(),
    }
}

fn measure(
    shop: &Workshop,
    name: &str,
    places: &[Place],
    after_churn: bool,
    wanted: &str,
) -> Result<Table> {
    let place = |id: usize, after_churn: bool| match after_churn && is_churned(id) {
        true => &places[scatter(id, 0) % places.len()],
        false => &places[id - 1],
    };
    let row = |id, after_churn| {
        let Place { name, region, country } = place(id, after_churn);
        ["", "", name, region, country].map(Value::from).to_vec()
    };
    let source = Source {
        name: name.to_owned(),
        rows: places.len(),
        columns: &COLUMNS,
        fields: FIELDS,
        row: &row,
    };
    let current = || (1..=places.len()).map(|id| place(id, after_churn));
    let answers = LazyCell::new(|| {
        [
            Answers::of_values("name", current().map(|place| &place.name[..])),
            Answers::of_values("region", current().map(|place| &place.region[..])),
            Answers::of_values("country", current().map(|place| &place.country[..])),
            Answers::of_words("words", current().map(|place| &place.name[..])),
        ]
    });
    let asked = [
        ("names", r#"{"field": "name"}"#, 0..1),
        ("three fields", "", 0..3),
        ("words", r#"{"field": "words"}"#, 3..4),
    ];
    let counted = if after_churn { "counted_after" } else { "counted_before" };

    let state = if after_churn { "after a tenth changed" } else { "fresh" };
    let mut table = Table::new(format!("Completion on {} {name}, {state}, µs", places.len()));
    let engines = shop.engines(Engine::is_inlay).into_iter();
    let stores: Vec<_> = engines
        .map(|engine| Ok((engine, source.store(shop, engine, after_churn)?)))
        .collect::<Result<_>>()?;
    for (_, store) in &stores {
        if store.db.columns(&format!("SELECT * FROM {counted}")).is_err() {
            make_counted_table(&store.db, counted, &answers[0])?;
        }
    }
    for (what, options, fields) in asked {
        for (typed, length, lead) in LENGTHS {
            let label = format!("{what}, {typed}");
            if !label.contains(wanted) {
                continue;
            }
            let prefixes = prefixes(shop, places, length, what == "words");
            let sources = [include_str!("completion.rs"), include_str!("completion_answers.rs")];
            let inputs = (name, places.len(), after_churn, what, &prefixes, sources);
            let right: Vec<String> = shop.remembered(inputs, || {
                let fields: Vec<&Answers> = answers[fields.clone()].iter().collect();
                let complete = |[prefix]: &[String; 1]| Answers::complete(&fields, prefix);
                Ok(prefixes.iter().map(|prefix| format!("{:?}", complete(prefix))).collect())
            })?;
            let row = table.row(&label);
            for (engine, store) in &stores {
                let sql = format!(
                    "SELECT field, value, count, keys FROM inlay_complete('docs_search', $1, '{options}')"
                );
                let complete = prepare(&store.db, &sql)?;
                let check = |at: usize, rows: &Rows| {
                    ensure!(
                        format!("{rows:?}") == right[at],
                        "{engine}: {:?} gave {rows:?}, not {}",
                        prefixes[at],
                        right[at]
                    );
                    Ok(())
                };
                row.set_samples(
                    *engine,
                    time_checked(shop, &prefixes, |prefix| complete(*prefix), check)?,
                );
                if what == "names" {
                    let peer = store.db.pick(CountedSqlite, CountedPostgres);
                    row.set_samples(peer, time_counted_table(shop, &store.db, counted, &prefixes)?);
                }
            }
            let leads = lead.map(|lead| {
                [Lower(Sqlite, CountedSqlite, lead), Lower(Postgres, CountedPostgres, lead)]
            });
            let limits = [AtMost(Sqlite, 100.0), AtMost(Postgres, 100.0)];
            row.aim(&leads.into_iter().flatten().chain(limits).collect::<Vec<_>>());
        }
    }
    for (engine, store) in &stores {
        let nothing = prepare(&store.db, "SELECT CAST($1 AS text)")?;
        let times = time_checked(
            shop,
            &vec![[String::new()]; PREFIXES],
            |text| nothing(*text),
            |_, _| Ok(()),
        )?;
        table.row("a statement that does nothing").set_samples(*engine, times);
        table.row("segments").set(*engine, store.status("segments"));
    }
    Ok(table)
}

/// The starts of random names, so that common letters come as often as people type them.
fn prefixes(shop: &Workshop, places: &[Place], length: usize, is_word: bool) -> Vec<[String; 1]> {
    let mut rng = fastrand::Rng::with_seed(shop.options.seed);
    let names = std::iter::repeat_with(|| normal(&places[rng.usize(..places.len())].name));
    let is_typed = |c: char| c.is_ascii_lowercase() || (c == ' ' && !is_word);
    let starts = names.filter_map(|name| name.trim_end().get(..length).map(str::to_owned));
    let wanted = if length == 0 { 5 } else { PREFIXES };
    starts.filter(|start| start.chars().all(is_typed)).take(wanted).map(|start| [start]).collect()
}

/// It matches only at the start of a name, and has no keys.
fn make_counted_table(db: &Db, table: &str, names: &Answers) -> Result<()> {
    db.run(&format!(
        "DROP TABLE IF EXISTS counted; CREATE TABLE counted (folded text {}, name text, count integer)",
        db.pick("", "COLLATE \"C\"")
    ));
    let row = |(name, ids): &(String, Vec<usize>)| {
        vec![normal(name).into(), name.into(), Value::Integer(ids.len() as i64)]
    };
    fill(db, "counted", 3, names.values.iter().map(row))?;
    db.run(&format!("CREATE INDEX {table}_by_name ON counted (folded, count, name)"));
    db.run(db.pick("ANALYZE counted", "VACUUM ANALYZE counted"));
    Ok(db.try_run(&format!("ALTER TABLE counted RENAME TO {table}"))?)
}

fn time_counted_table(
    shop: &Workshop,
    db: &Db,
    table: &str,
    prefixes: &[[String; 1]],
) -> Result<Vec<f64>> {
    let complete = prepare(
        db,
        &format!(
            "SELECT name, count FROM {table} WHERE folded >= $1 AND folded < $1 || '\u{10FFFF}'
         ORDER BY count DESC, name LIMIT 10"
        ),
    )?;
    let check = |at: usize, rows: &Rows| {
        let matches = |row: &Vec<Value>| normal(row[0].text()).starts_with(&prefixes[at][0]);
        ensure!(rows.iter().all(matches), "the counted table gave {rows:?} for {:?}", prefixes[at]);
        Ok(())
    };
    time_checked(shop, prefixes, |prefix| complete(*prefix), check)
}
