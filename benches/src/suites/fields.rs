//! Markup, JSON and a language for each row, beside the same text and values in plain columns.

use anyhow::{Context, Result, ensure};
use inlay_tests::Value;
use serde_json::json;

use super::statements::{TOP_TEN, time};
use super::timed;
use crate::corpus::{Passage, QueryKind, scatter};
use crate::engines::Engine;
use crate::engines::rows::{Rows, fill};
use crate::report::Table;
use crate::workshop::Workshop;

const SIZES: [usize; 2] = [2_000, 100_000];
const LANGUAGES: [&str; 4] = ["en", "de", "fr", "es"];
const PLANS: usize = 20;
const FILTERED: &str = r#"SELECT id, _score FROM docs_search($1, '{"filter": {"PLAN": "plan 3"}}')
    ORDER BY _score DESC LIMIT 10"#;
const FACETS: &str = "SELECT value, count FROM inlay_facets('docs_search', $1, 'PLAN')";

/// One way to store a passage's body and its row's plan.
struct Shape {
    label: &'static str,
    fields: &'static str,
    options: &'static str,
    body: fn(&str) -> String,
    /// The name of the plan's field.
    plan: &'static str,
}

const PLAIN: Shape = Shape {
    label: "plain",
    fields: "title^3, body, plan value",
    options: "{}",
    body: str::to_owned,
    plan: "plan",
};

/// All but the last must give the answers of the first.
const SHAPES: [Shape; 6] = [
    PLAIN,
    Shape {
        label: "html",
        fields: "title^3, body html, plan value",
        body: |text| {
            format!(
                "<div class=\"post\"><p>{}</p></div>",
                text.replace('&', "&amp;").replace('<', "&lt;")
            )
        },
        ..PLAIN
    },
    Shape {
        label: "markdown",
        fields: "title^3, body markdown, plan value",
        body: |text| format!("> {}", text.chars().flat_map(escape_markdown).collect::<String>()),
        ..PLAIN
    },
    Shape {
        label: "json",
        fields: "title^3, body json, plan value",
        body: |text| json!({"post": {"text": text}}).to_string(),
        ..PLAIN
    },
    Shape {
        label: "json value",
        fields: "title^3, body, doc json value",
        plan: "doc.account.plan",
        ..PLAIN
    },
    Shape {
        label: "four languages",
        options: r#"{"language": {"column": "lang", "default": "english"}}"#,
        ..PLAIN
    },
];

pub fn run(shop: &Workshop) -> Result<Vec<Table>> {
    SIZES.iter().map(|&rows| measure(shop, &shop.passages()?[..rows.min(shop.rows())])).collect()
}

fn measure(shop: &Workshop, passages: &[Passage]) -> Result<Table> {
    let mut table = Table::new(format!("Kinds of field, {} rows", passages.len()));
    let cases = shop.answer_first(passages.len(), shop.queries()?)?;
    let cases = Vec::from_iter(cases.iter().filter(|(query, _)| query.kind == QueryKind::Any));
    for engine in shop.engines(Engine::is_inlay) {
        let plain_answers = std::cell::RefCell::new(std::collections::HashMap::new());
        for shape in &SHAPES {
            let store = shop.load(engine, "scratch", &[])?.into_sql();
            let db = &store.db;
            db.run("ALTER TABLE docs ADD plan text; ALTER TABLE docs ADD doc text; ALTER TABLE docs ADD lang text");
            fill(
                db,
                "docs",
                6,
                passages.iter().enumerate().map(|(at, passage)| row(at, passage, shape)),
            )?;
            store.settle();
            let create = format!(
                "SELECT inlay_create('docs_search', 'docs', '{}', '{}')",
                shape.fields, shape.options
            );
            let build = timed(|| Ok(db.try_run(&create)?))?.1;
            table.row(&format!("{}: build, ms", shape.label)).set(engine, build / 1e3);
            for (label, sql) in [("top 10", TOP_TEN), ("filtered", FILTERED), ("facets", FACETS)] {
                let check = |at: usize, rows: &Rows| {
                    let mut known = plain_answers.borrow_mut();
                    let plain = known.entry((label, at)).or_insert_with(|| rows.clone());
                    // Other languages have other stems, so only the number of hits can be compared.
                    let is_right = if shape.options == PLAIN.options {
                        plain == rows
                    } else {
                        plain.len() < 10 || !rows.is_empty()
                    };
                    ensure!(is_right, "{rows:?}, where plain columns give {plain:?}");
                    Ok(())
                };
                let times = time(shop, db, &sql.replace("PLAN", shape.plan), &cases, check);
                let times = times.with_context(|| format!("{engine}: {}", shape.label))?;
                table.row(&format!("{}: {label}, µs", shape.label)).set_samples(engine, times);
            }
            store.remove(shop)?;
        }
    }
    Ok(table)
}

fn row(at: usize, passage: &Passage, shape: &Shape) -> Vec<Value> {
    let plan = format!("plan {}", scatter(at, 4) % PLANS);
    let doc = json!({"account": {"plan": plan, "seats": scatter(at, 5) % 100}, "number": at});
    let body = (shape.body)(&passage.body.split_whitespace().collect::<Vec<_>>().join(" "));
    let language = LANGUAGES[scatter(at, 6) % LANGUAGES.len()];
    let texts = [&passage.title, &body, &plan, &doc.to_string(), language];
    std::iter::once(Value::from(at as i64 + 1)).chain(texts.map(Value::from)).collect()
}

fn escape_markdown(c: char) -> impl Iterator<Item = char> {
    c.is_ascii_punctuation().then_some('\\').into_iter().chain([c])
}
