//! Random histories of an index with a language for each row and field.

use fastrand::Rng;
use inlay_core::definition::ColumnType;
use inlay_core::host::Access;
use inlay_core::sql::Database;
use inlay_core::{Key, SearchRequest, Value};
use inlay_memory::Memory;
use inlay_tests::history::seeds;
use inlay_tests::oracle::polyglot::{self, Polyglot, Row};

use crate::tiny_tuning;

fn create(detail: &str, rows: &Polyglot) -> Memory {
    let memory = Memory::new(tiny_tuning());
    memory.create_table("docs", &[("id", ColumnType::Integer)], &["lang", "body", "titel", "code"]);
    rows.0.iter().for_each(|(&id, row)| write(&memory, id, Some(row)));
    let options = format!(r#"{{"language": {}, "detail": "{detail}"}}"#, polyglot::LANGUAGE);
    let arguments = ["s".into(), "docs".into(), polyglot::FIELDS.into(), options.into()];
    memory.call("inlay_create", &arguments).unwrap();
    memory
}

fn write(memory: &Memory, id: i64, row: Option<&Row>) {
    let values = |row: &Row| {
        let tag = row.tag.map_or(Value::Null, Value::from);
        std::iter::once(tag).chain(row.texts().map(Value::from)).collect()
    };
    memory.write("docs", &Key::new(&[id.into()]), row.map(values));
}

fn search(memory: &Memory, query: &str, options: &str) -> Vec<(i64, f64)> {
    let request =
        SearchRequest { query: Some(query), options: Some(options), ..Default::default() };
    let hits = memory.open("s", Access::Read).unwrap().search(request).unwrap().map(Result::unwrap);
    hits.map(|hit| (hit.key.as_integer().unwrap(), hit.score)).collect()
}

fn random_query(rng: &mut Rng) -> String {
    let word: Vec<char> = polyglot::word(rng).chars().collect();
    let (start, end) = (rng.usize(..3), word.len() - rng.usize(..2));
    let start = start.min(end - 1);
    match rng.u8(..10) {
        0 => format!("*{}", String::from_iter(&word[start..])),
        1 => format!("*{}*", String::from_iter(&word[start..end])),
        2 => format!("{}*", String::from_iter(&word[..3])),
        _ => String::from_iter(word),
    }
}

/// Pruning must allow for neighbours in each of a row's languages.
#[test]
fn the_best_rows_are_the_first_of_all() {
    let mut rng = Rng::with_seed(1);
    let memory = create("full", &Polyglot::default());
    for id in 0..3000 {
        let tag = Value::from(polyglot::tag(&mut rng));
        let mut text = || {
            let word = |_| ["gift", "haus", "strom", "x", "y"][rng.usize(..5)];
            (0..6).map(word).take(id as usize % 7).collect::<Vec<_>>().join(" ").into()
        };
        memory.write("docs", &Key::from_integer(id), Some(vec![tag, text(), text(), text()]));
    }
    memory.commit().unwrap();
    for query in ["gift haus", "strom gift haus", "haus haus x"] {
        let hits = search(&memory, query, "{}");
        assert!(hits.len() > 1000 && hits.is_sorted_by(|a, b| (b.1, a.0) < (a.1, b.0)), "{query}");
    }
}

/// Matches are the oracle's. Scores are those of an index that has only ever held today's rows, so
/// no deleted row has lent the query a word or a language.
#[test]
fn each_row_is_found_by_its_own_language_and_by_no_deleted_row() {
    for seed in seeds(12) {
        let (mut rng, mut rows) = (Rng::with_seed(seed), Polyglot::default());
        let detail = if seed % 4 == 3 { "minimal" } else { "full" };
        let (memory, ids) = (create(detail, &rows), [6, 40, 150][seed as usize % 3]);
        for _ in 0..25 {
            for _ in 0..rng.usize(1..ids / 2) {
                let (id, row) =
                    (rng.usize(..ids) as i64, (rng.u8(..3) > 0).then(|| Row::random(&mut rng)));
                write(&memory, id, row.as_ref());
                rows.0.remove(&id);
                rows.0.extend(row.map(|row| (id, row)));
            }
            memory.commit().unwrap();
            let fresh = create(detail, &rows);
            if detail == "full" {
                let prefix =
                    String::from_iter(polyglot::word(&mut rng).chars().take(rng.usize(..3)));
                let arguments =
                    ["s".into(), prefix.clone().into(), r#"{"field": "body", "limit": 4}"#.into()];
                let found = memory.call("inlay_complete", &arguments).unwrap();
                let found =
                    found.iter().map(|row| (row[1].to_text().unwrap().into(), row[2].clone()));
                let expected = rows.completions(&prefix).into_iter().take(4);
                let expected =
                    Vec::from_iter(expected.map(|(word, count)| (word, Value::from(count))));
                assert_eq!(found.collect::<Vec<(String, _)>>(), expected, "seed {seed}: {prefix}");
            }
            for _ in 0..20 {
                let named = (rng.u8(..4) == 0).then(|| polyglot::tag(&mut rng));
                let (query, variants) = (random_query(&mut rng), rng.u8(..4) > 0);
                let options =
                    serde_json::json!({"language": named, "variants": variants}).to_string();
                let mut found =
                    Vec::from_iter(search(&memory, &query, &options).iter().map(|hit| hit.0));
                found.sort_unstable();
                let expected = rows.matches(&query, named, variants && detail == "full");
                assert_eq!(found, expected, "seed {seed}: {query} with {options}");

                let query =
                    format!("{} {query} {}", polyglot::word(&mut rng), polyglot::word(&mut rng));
                let hits = search(&memory, &query, &options);
                assert_eq!(
                    hits,
                    search(&fresh, &query, &options),
                    "seed {seed}: {query} with {options}"
                );
                let is_ranked = hits.is_sorted_by(|a, b| (b.1, a.0) < (a.1, b.0));
                assert!(is_ranked, "seed {seed}: {query} with {options} gave {hits:?}");
            }
        }
        assert_eq!(memory.call("inlay_verify", &["s".into()]).unwrap().len(), 0, "seed {seed}");
    }
}
