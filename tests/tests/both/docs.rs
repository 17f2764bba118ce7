//! Runs the SQL in the README and the manual: each page in order, in an empty database.
//!
//! - A `sql` block runs on both hosts; a `sql sqlite` or `sql postgres` block, or a page named for
//!   a host, on that one. A statement ends with `;` at the end of a line.
//! - A `text` block right after it shows the last statement's result: column names, then rows, with
//!   `|` between cells. A real matches to the digits shown. Or it reads `Error: ` and a message.
//! - A `json` block there shows the statement's one value, under the same rule for reals.
//! - `<!-- run examples/articles.sql -->` runs a file without showing it. `HOST` in its name stands
//!   for `sqlite` or `postgres`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use inlay_tests::{Db, Host, Server, Value, output_of, repository, sqlite_extension};
use serde_json::Value as Json;

struct Example {
    place: String,
    sql: String,
    shown: Option<String>,
}

#[test]
fn examples_on_sqlite() {
    run_pages(Host::Sqlite, "postgres");
}

#[test]
fn examples_on_postgres() {
    run_pages(Host::Postgres, "sqlite");
}

#[test]
fn the_demo_finds_rows() {
    let demo = fs::File::open(repository().join("examples/demo.sql")).unwrap();
    let load = format!(".load '{}'", sqlite_extension().display());
    let mut shell = Command::new("sqlite3");
    shell.current_dir(repository()).args(["-bail", "-cmd", &load, ":memory:"]).stdin(demo);
    let printed = output_of(&mut shell);
    for title in ["Flatbread in a pan", "Streaming replication", "Crème brûlée", "Yule log"] {
        assert!(printed.contains(title), "no {title} in:\n{printed}");
    }
    for completion in ["Germany", "[2,3,4]", "Colin Dellow"] {
        assert!(printed.contains(completion), "no {completion} in:\n{printed}");
    }
    assert!(!printed.contains("The redo log in MySQL"), "{printed}");
}

pub fn run_page(db: &Db, page: &Path) {
    examples(page, db.pick("postgres", "sqlite")).iter().for_each(|example| run(db, example));
}

fn run_pages(host: Host, other_host: &str) {
    let manual =
        fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let root = fs::read_dir(repository()).unwrap().map(|entry| entry.unwrap().path());
    let is_page = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension == "md")
            && path.file_stem().is_some_and(|name| name != other_host)
    };
    let mut examples_run = 0;
    for page in root.chain(manual).filter(is_page) {
        let examples = examples(&page, other_host);
        let installs =
            examples.iter().any(|example| example.sql.contains("CREATE EXTENSION inlay"));
        let bare = installs && host == Host::Postgres;
        let db = if bare { Server::shared().new_bare_db("") } else { Db::new(host) };
        examples.iter().for_each(|example| run(&db, example));
        examples_run += examples.len();
    }
    assert!(examples_run > 0);
}

fn examples(page: &Path, other_host: &str) -> Vec<Example> {
    let text = fs::read_to_string(page).unwrap();
    let mut lines = text.lines().map(str::trim).zip(1..).peekable();
    let mut examples = Vec::new();
    while let Some((line, number)) = lines.next() {
        let place = format!("{}:{number}", page.display());
        if let Some(file) =
            line.strip_prefix("<!-- run ").and_then(|rest| rest.strip_suffix(" -->"))
        {
            let file =
                file.replace("HOST", if other_host == "sqlite" { "postgres" } else { "sqlite" });
            let sql = fs::read_to_string(repository().join(file)).expect(&place);
            examples.push(Example { place, sql, shown: None });
        } else if let Some(language) = line.strip_prefix("```") {
            let sql = block(&mut lines);
            let Some(only_on) = language.strip_prefix("sql").map(str::trim) else { continue };
            assert!(["", "sqlite", "postgres"].contains(&only_on), "{place}: {line}");
            while lines.next_if(|(line, _)| line.is_empty()).is_some() {}
            let shown = lines
                .next_if(|(line, _)| ["```text", "```json"].contains(line))
                .map(|_| block(&mut lines));
            examples.extend((only_on != other_host).then_some(Example { place, sql, shown }));
        }
    }
    examples
}

fn block<'a>(lines: &mut impl Iterator<Item = (&'a str, usize)>) -> String {
    lines.map(|(line, _)| line).take_while(|&line| line != "```").collect::<Vec<_>>().join("\n")
}

/// One at a time, since PostgreSQL would run a batch as one transaction.
fn statements(sql: &str) -> Vec<String> {
    let mut statements = vec![String::new()];
    for line in sql.lines().filter(|line| !line.starts_with(".load") && !line.starts_with("--")) {
        let statement = statements.last_mut().unwrap();
        *statement += line;
        *statement += "\n";
        let code = line.split(" -- ").next().unwrap().trim_end();
        let in_trigger = statement.contains("CREATE TRIGGER") && statement.contains("BEGIN");
        let end = if in_trigger { "END;" } else { ";" };
        if code.ends_with(end) && statement.matches("$$").count().is_multiple_of(2) {
            statements.push(String::new());
        }
    }
    statements.retain(|statement| !statement.trim().is_empty());
    statements
}

fn run(db: &Db, Example { place, sql, shown }: &Example) {
    let mut statements = statements(sql);
    let last = shown.as_ref().map(|shown| (statements.pop().expect(place), shown));
    for statement in statements {
        db.try_run(&statement).unwrap_or_else(|error| panic!("{place}: {statement}{error}"));
    }
    let Some((statement, shown)) = last else { return };
    if let Some(message) = shown.strip_prefix("Error: ") {
        let error = db.try_run(&statement).expect_err(place);
        assert!(error.message.contains(&message.replace('\n', " ")), "{place}: {error}");
        return;
    }
    let result =
        db.columns(&statement).and_then(|names| Ok((names, db.try_rows(&statement, &[])?)));
    let (names, rows) = result.unwrap_or_else(|error| panic!("{place}: {statement}{error}"));
    if let Ok(shown @ Json::Object(_)) = serde_json::from_str(shown) {
        let found: Json = serde_json::from_str(&rows[0][0].to_string()).expect(place);
        assert!(json_reads_as(&found, &shown), "{place}: {:?} gives {found}", db.host());
        return;
    }
    let is_rule = |line: &str| line.contains("--") && line.chars().all(|c| "-+| ".contains(c));
    let shown: Vec<Vec<&str>> = shown
        .lines()
        .filter(|line| !is_rule(line))
        .map(|l| l.split('|').map(str::trim).collect())
        .collect();
    let same_row = |(row, cells): (&Vec<Value>, &Vec<&str>)| {
        row.len() == cells.len() && row.iter().zip(cells).all(|(value, cell)| reads_as(value, cell))
    };
    let same = shown[0] == names
        && shown.len() == rows.len() + 1
        && rows.iter().zip(&shown[1..]).all(same_row);
    assert!(same, "{place} shows {shown:?}, but {:?} gives {names:?} {rows:?}", db.host());
}

fn json_reads_as(found: &Json, shown: &Json) -> bool {
    match (found, shown) {
        (Json::Array(found), Json::Array(shown)) => {
            found.len() == shown.len() && found.iter().zip(shown).all(|(a, b)| json_reads_as(a, b))
        }
        (Json::Object(found), Json::Object(shown)) => {
            found.keys().eq(shown.keys())
                && found.values().zip(shown.values()).all(|(a, b)| json_reads_as(a, b))
        }
        (Json::Number(real), _) if shown.is_f64() => {
            reads_as(&Value::Real(real.as_f64().unwrap()), &shown.to_string())
        }
        _ => found == shown,
    }
}

fn reads_as(value: &Value, cell: &str) -> bool {
    let decimals = cell.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    match value {
        Value::Real(real) => format!("{real:.decimals$}") == cell,
        other => other.to_string().trim() == cell,
    }
}
