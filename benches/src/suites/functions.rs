//! Every SQL function, on one table that has a value field too.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use inlay_core::sql::FUNCTIONS;
use inlay_tests::oracle::agree;
use inlay_tests::{Db, Value};

use super::search::of_kind;
use super::timed;
use super::timing::time_checked;
use crate::corpus::{Passage, QueryKind};
use crate::engines::Engine;
use crate::engines::rows::{Rows, prepare};
use crate::exact::Expected;
use crate::report::Table;
use crate::workshop::Workshop;

const ROWS: usize = 100_000;

/// What a reading function is asked about: a query of several words, and its best row.
struct Subject<'a> {
    db: &'a Db,
    rows: usize,
    query: String,
    expected: &'a Expected,
    id: i64,
    score: f64,
    passage: &'a Passage,
}

type Parameter = fn(&Subject) -> String;
type Check = fn(&Subject, &Rows) -> bool;

/// Each call, without the index that is its first argument. Its parameters are the [`Subject`]'s.
const READS: &[(&str, &str, Check)] = &[
    ("inlay_count", ", $query", |it, rows| rows[0][0].integer() == it.expected.count as i64),
    ("inlay_score", ", $query, CAST($id AS bigint)", |it, rows| agree(rows[0][0].real(), it.score)),
    ("inlay_explain", ", $query, CAST($id AS bigint)", |it, rows| {
        rows[0][0].json()["score"].as_f64().is_some_and(|score| agree(score, it.score))
    }),
    ("inlay_bm25", ", $query, $text", |_, rows| rows[0][0].real() > 0.0),
    ("inlay_highlight", ", $query, $text", |_, rows| rows[0][0].text().contains("<mark>")),
    ("inlay_snippet", ", $query, $text", |_, rows| rows[0][0].text().contains("<mark>")),
    ("inlay_statistics", ", $query", |it, rows| rows[0][0].json()["rows"] == it.rows),
    ("inlay_tokens", ", $text", |it, rows| rows.len() >= it.query.split(' ').count().min(2)),
    ("inlay_facets", ", $query, 'title'", |it, rows| {
        let sql = "SELECT title, count(*) FROM docs_search($1) GROUP BY title";
        let mut right = it.db.rows(sql, &[(&it.query).into()]);
        right.retain(|row| !row[0].text().is_empty() || rows.contains(row));
        right.sort_by_key(|row| -row[1].integer());
        let counts =
            |rows: &[Vec<Value>]| Vec::from_iter(rows.iter().take(10).map(|row| row[1].integer()));
        counts(rows) == counts(&right) && rows.iter().all(|row| right.contains(row))
    }),
    ("inlay_complete", ", substr($query, 1, 2)", |it, rows| {
        let sql = "SELECT count(*) FROM docs WHERE title = $1";
        rows.iter().take(1).all(|row| it.db.one(sql, &row[1..2]) == row[2])
    }),
    ("inlay_status", "", |it, rows| rows[0][4].integer() == it.rows as i64),
    ("inlay_failures", "", |_, rows| rows.is_empty()),
    ("inlay_describe", "", |_, rows| rows[0][0].json().is_object()),
    (
        "inlay_export",
        r#", '{"rows": 100}'"#,
        |_, rows| matches!(&rows[0][0], Value::Bytes(page) if !page.is_empty()),
    ),
];

pub fn run(shop: &Workshop) -> Result<Table> {
    let rows = ROWS.min(shop.rows());
    let mut table = Table::new(format!("Every function on {rows} rows"));
    let passages = &shop.passages()?[..rows];
    let cases = shop.answer_first(rows, shop.queries()?)?;
    let definition =
        format!("'docs_search', 'docs', 'title^{}, body, title value'", shop.options.title_weight);
    let (all, none) = (&rows.to_string()[..], "0");
    let once = [
        (format!("inlay_create({definition})"), all),
        (format!("inlay_ensure({definition})"), none),
        ("inlay_work('docs_search')".to_owned(), none),
        ("CAST(max(count) > 0 AS integer) FROM inlay_terms('docs_search')".to_owned(), "1"),
        ("count(*) FROM inlay_verify('docs_search')".to_owned(), none),
        ("inlay_repair('docs_search')".to_owned(), none),
        ("inlay_reindex('docs_search')".to_owned(), all),
        ("count(*) FROM inlay_snapshot()".to_owned(), none),
        ("inlay_version()".to_owned(), inlay_core::VERSION),
    ];
    for engine in shop.engines(Engine::is_inlay) {
        let db = &shop.load(engine, "scratch", passages)?.into_sql().db;
        let mut unmeasured: BTreeSet<&str> = FUNCTIONS.iter().map(|it| it.name).collect();
        let mut call = |table: &mut Table, call: &str, right: &str| {
            let (answer, time) = timed(|| Ok(db.lines(&format!("SELECT {call}"), &[])))?;
            ensure!(answer == [right], "{engine}: {call} gave {answer:?}, not {right}");
            let name = FUNCTIONS.iter().find(|it| call.contains(it.name)).context("no call")?.name;
            unmeasured.remove(name);
            table.row(&format!("`{name}`, ms")).set(engine, time / 1e3);
            Ok(())
        };
        once.iter().try_for_each(|(sql, right)| call(&mut table, sql, right))?;
        let subjects =
            of_kind(&cases, QueryKind::Any).into_iter().filter_map(|(query, expected)| {
                let &(id, score) = expected.best().first()?;
                let (query, passage) = (query.web_syntax(), &passages[id as usize - 1]);
                Some(Subject { db, rows, query, expected, id, score, passage })
            });
        let subjects: Vec<Subject> = subjects.take(30).collect();
        for &(name, arguments, check) in READS {
            let times = time_read(shop, &subjects, name, arguments, check);
            let times = times.with_context(|| format!("{engine}: {name}"))?;
            table.row(&format!("`{name}`, µs")).set_samples(engine, times);
        }
        db.run("DELETE FROM docs WHERE id % 100 = 0");
        call(&mut table, "inlay_optimize('docs_search')", &(rows - rows / 100).to_string())?;
        call(&mut table, "inlay_drop('docs_search')", "1")?;
        unmeasured.retain(|name| READS.iter().all(|read| read.0 != *name));
        ensure!(unmeasured.is_empty(), "this suite lacks {unmeasured:?}");
    }
    table.note(
        "Calls in ms are timed once. `inlay_ensure`, `inlay_work` and `inlay_repair` find nothing \
         to do, `inlay_optimize` follows the deletion of 1% of the rows, and `inlay_export` gives 100.",
    );
    Ok(table)
}

fn time_read(
    shop: &Workshop,
    subjects: &[Subject],
    name: &str,
    arguments: &str,
    check: Check,
) -> Result<Vec<f64>> {
    let parameters: [(&str, Parameter); 3] = [
        ("$query", |it| it.query.clone()),
        ("$id", |it| it.id.to_string()),
        ("$text", |it| format!("{} {}", it.passage.title, it.passage.body)),
    ];
    let used: Vec<_> = parameters.iter().filter(|(name, _)| arguments.contains(name)).collect();
    let gives_rows =
        |it: &inlay_core::sql::Function| matches!(it.returns, inlay_core::sql::Returns::Rows(_));
    let from =
        if FUNCTIONS.iter().any(|it| it.name == name && gives_rows(it)) { "* FROM" } else { "" };
    let mut sql = format!("SELECT {from} {name}('docs_search'{arguments})");
    for ((name, _), number) in used.iter().zip(1..) {
        sql = sql.replace(name, &format!("${number}"));
    }
    let statement = prepare(subjects[0].db, &sql)?;
    let texts = subjects.iter().map(|it| Vec::from_iter(used.iter().map(|(_, text)| text(it))));
    // Checks may be slow, and would use up the budget.
    let texts: Vec<Vec<String>> = texts.collect();
    let right = texts.iter().map(|texts| statement(texts)).collect::<Result<Vec<Rows>>>()?;
    for (subject, rows) in subjects.iter().zip(&right) {
        ensure!(check(subject, rows), "{:?} gave {rows:?}", subject.query);
    }
    let is_same = |at: usize, rows: &Rows| {
        ensure!(*rows == right[at], "{:?} changed its answer", subjects[at].query);
        Ok(())
    };
    time_checked(shop, texts, |texts| statement(texts), is_same)
}
