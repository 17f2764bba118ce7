//! The statements that applications put around a search.

use std::convert::identity;

use anyhow::{Context, Result, ensure};
use inlay_tests::Db;
use inlay_tests::oracle::agree;

use super::search::of_kind;
use super::timing::time_checked;
use crate::corpus::{Passage, QueryKind};
use crate::engines::Engine::{self, Postgres, Sqlite};
use crate::engines::rows::{Rows, hits, prepare, unprepared};
use crate::exact::{self, Case, DEEPEST, Expected};
use crate::report::Table;
use crate::report::Target::Near;
use crate::spelling;
use crate::workshop::Workshop;

pub const TOP_TEN: &str = "SELECT id, _score FROM docs_search($1) ORDER BY _score DESC LIMIT 10";
const KINDS: [QueryKind; 2] = [QueryKind::Word, QueryKind::Any];
const JOIN: &str = "docs_search($1) AS hit JOIN docs USING (id)";

/// Whether a third column is right for a row's passage.
type Shows = fn(&str, &Passage) -> bool;

/// A label, the third column and the source of a top ten, and the check of that column.
const SHOWING: [(&str, &str, &str, Shows); 4] = [
    ("with titles", "title", "docs_search($1)", |text, passage| text == passage.title),
    ("joined to the table", "docs.title", JOIN, |text, passage| text == passage.title),
    (
        "with snippets",
        "inlay_snippet('docs_search', $1, title || ' ' || body)",
        "docs_search($1)",
        |text, _| text.contains("<mark>"),
    ),
    (
        "highlighted",
        "inlay_highlight('docs_search', $1, title || ' ' || body)",
        "docs_search($1)",
        |text, passage| text.contains("<mark>") && text.len() > passage.body.len(),
    ),
];

/// Conditions that only the host can test, which keep one row in so many.
const CONDITIONS: [(&str, i64); 2] = [("WHERE keeps 50%", 2), ("WHERE keeps 1%", 100)];

pub fn run(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("Statements around a search, µs");
    let passages = shop.passages()?;
    for engine in shop.engines(Engine::is_inlay) {
        let db = &shop.fresh(engine, shop.rows())?.into_sql().db;
        for kind in KINDS {
            let cases = &of_kind(shop.cases()?, kind);
            let mut set = |label: &str, times: Result<Vec<f64>>| {
                let label = format!("{}, {label}", spelling(&kind));
                let times = times.with_context(|| format!("{engine}: {label}"))?;
                table
                    .row(&label)
                    .set_samples(engine, times)
                    .aim(&[Near(Postgres, Sqlite, 1.2, 50.0)]);
                anyhow::Ok(())
            };
            let is_top = |at: usize, rows: &Rows| cases[at].1.check(&hits(rows), 10, identity);
            set("prepared", time(shop, db, TOP_TEN, cases, is_top))?;
            let texts = cases.iter().map(|(query, _)| query.web_syntax());
            set(
                "not prepared",
                time_checked(shop, texts, |text| unprepared(db, TOP_TEN, text), is_top),
            )?;
            for (label, column, source, shows) in SHOWING {
                let sql = format!(
                    "SELECT id, _score, {column} FROM {source} ORDER BY _score DESC LIMIT 10"
                );
                let check = |at: usize, rows: &Rows| {
                    for row in rows {
                        ensure!(
                            shows(row[2].text(), &passages[row[0].integer() as usize - 1]),
                            "{row:?}"
                        );
                    }
                    is_top(at, rows)
                };
                set(label, time(shop, db, &sql, cases, check))?;
            }
            let sql = format!("{TOP_TEN} OFFSET {}", DEEPEST - 10);
            set("page 50", time(shop, db, &sql, cases, |at, rows| check_page(&cases[at].1, rows)))?;
            for ((label, one_in), right) in CONDITIONS.iter().zip(narrowed(shop, cases)?) {
                let sql = TOP_TEN.replace("ORDER", &format!("WHERE id % {one_in} = 0 ORDER"));
                let check = |at: usize, rows: &Rows| right[at].check(&hits(rows), 10, identity);
                set(label, time(shop, db, &sql, cases, check))?;
            }
        }
    }
    table.note("These conditions are on no `value` field, so the host tests each row in turn.");
    Ok(table)
}

/// The right answers under each of [`CONDITIONS`].
fn narrowed(shop: &Workshop, cases: &[&Case]) -> Result<[Vec<Expected>; 2]> {
    let queries: Vec<_> = cases.iter().map(|(query, _)| query.clone()).collect();
    shop.remembered((&queries, shop.rows(), CONDITIONS), || {
        let both: Vec<(Expected, Expected)> =
            exact::answers(shop.passages()?, &queries, shop.options.title_weight, |_, hits| {
                let keep =
                    |one_in| hits.iter().filter(|hit| hit.0 % one_in == 0).copied().collect();
                CONDITIONS.map(|(_, one_in)| Expected::new(keep(one_in))).into()
            });
        Ok(both.into_iter().collect::<(Vec<_>, Vec<_>)>().into())
    })
}

fn check_page(expected: &Expected, rows: &Rows) -> Result<()> {
    let (best, page) = (expected.best(), hits(rows));
    let right = best.iter().take(DEEPEST).skip(DEEPEST - 10);
    ensure!(page.len() == right.len(), "{} rows of {}", page.len(), expected.count);
    for (hit, right) in page.iter().zip(right) {
        let has_score = best.iter().any(|other| other.0 == hit.0 && agree(hit.1, other.1));
        ensure!(has_score && agree(hit.1, right.1), "{hit:?} stands where {right:?} belongs");
    }
    Ok(())
}

/// Times a statement whose parameter is a query.
pub fn time(
    shop: &Workshop,
    db: &Db,
    sql: &str,
    cases: &[&Case],
    check: impl Fn(usize, &Rows) -> Result<()>,
) -> Result<Vec<f64>> {
    let statement = prepare(db, sql)?;
    let texts = cases.iter().map(|(query, _)| [query.web_syntax()]);
    time_checked(
        shop,
        texts,
        |texts| statement(texts),
        |at, rows| {
            check(at, rows)
                .with_context(|| format!("a wrong answer to {}", cases[at].0.web_syntax()))
        },
    )
}
