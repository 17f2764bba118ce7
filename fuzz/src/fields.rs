//! Takes any text as HTML, Markdown, JSON and a substring field, and any other as a pattern.

use inlay_core::definition::ColumnType;
use inlay_core::{Error, Key, Result, Tuning, Value};
use inlay_memory::Memory;
use serde_json::{Value as Json, json};

use crate::sample::INDEX;

const FIELDS: &str = "html html, markdown markdown, json json, rich json html, notes json markdown, \
                      json json value, html substring";
const COLUMNS: [&str; 5] = ["html", "markdown", "json", "rich", "notes"];

thread_local! {
    static MEMORY: Memory = empty_index();
}

fn empty_index() -> Memory {
    let memory = Memory::new(Tuning::default());
    memory.create_table("docs", &[("id", ColumnType::Integer)], &COLUMNS);
    memory.call("inlay_create", &[INDEX, "docs", FIELDS].map(Value::from)).unwrap();
    memory
}

/// The text, then the byte `FF` and the pattern.
pub fn run(input: &[u8]) {
    let mut parts = input.splitn(2, |&byte| byte == 0xFF).map(String::from_utf8_lossy);
    let (text, pattern) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    MEMORY.with(|memory| {
        let before = memory.snapshot();
        memory.write(
            "docs",
            &Key::from_integer(1),
            Some(vec![text.to_string().into(); COLUMNS.len()]),
        );
        let checked = check_markup(memory, &text).and_then(|()| check_paths(memory, &text));
        match checked.and_then(|()| check_patterns(memory, &text, &pattern)) {
            Ok(()) | Err(Error::Limit(_)) => memory.roll_back(&before),
            Err(error) => panic!("{text:?} with {pattern:?} gave: {error}"),
        }
    });
}

fn call(
    memory: &Memory,
    name: &str,
    texts: &[&str],
    options: Json,
) -> Result<Vec<Vec<Value<'static>>>> {
    let texts = [INDEX].into_iter().chain(texts.iter().copied()).map(Value::from);
    memory.call(name, &Vec::from_iter(texts.chain([options.to_string().into()])))
}

fn is_found(memory: &Memory, query: &str, options: Json) -> Result<bool> {
    Ok(call(memory, "inlay_count", &[query], options)?[0][0] == Value::Integer(1))
}

fn check_markup(memory: &Memory, text: &str) -> Result<()> {
    for field in COLUMNS {
        let tokens = call(memory, "inlay_tokens", &[text], json!({"field": field}))?;
        for token in &tokens {
            let [_, _, Value::Integer(start), Value::Integer(end)] = token[..] else { panic!() };
            let word = text.get(start as usize..end as usize);
            assert!(word.is_some_and(|word| !word.is_empty()), "{field} {text:?}: {token:?}");
        }
        let unescaped = json!({"field": field, "escape": false});
        let visible = call(memory, "inlay_highlight", &["", text], unescaped)?;
        let visible = visible[0][0].to_text().unwrap_or_default();
        let all_words = json!({"syntax": "plain", "match": "all"});
        assert_eq!(is_found(memory, &visible, all_words)?, !tokens.is_empty(), "{field} {text:?}");
        for options in [json!({"field": field, "words": 3}), json!({})] {
            let snippet = call(memory, "inlay_snippet", &[&visible, text], options)?;
            let snippet = snippet[0][0].to_text().unwrap_or_default();
            assert!(
                !snippet.replace("<mark>", "").replace("</mark>", "").contains('<'),
                "{snippet}"
            );
        }
    }
    Ok(())
}

/// Each value that `serde_json` reads is found at its path.
fn check_paths(memory: &Memory, text: &str) -> Result<()> {
    let mut left = Vec::from_iter(serde_json::from_str(text).map(|json| ("json".to_owned(), json)));
    while let Some((path, json)) = left.pop() {
        let test = match json {
            Json::Null => continue,
            // NUL is stored as another character, and a whole number is not rounded.
            Json::String(text) if text.contains('\0') => continue,
            Json::Number(number) if number.as_f64().is_some_and(|n| n.abs() > 9e15) => continue,
            Json::Array(items) => {
                left.extend(items.into_iter().map(|item| (path.clone(), item)));
                json!({"$ne": null})
            }
            Json::Object(entries) => {
                let entries = entries.into_iter().filter(|(key, _)| !key.contains('\0'));
                left.extend(entries.map(|(key, value)| (format!("{path}.{key}"), value)));
                json!({"$ne": null})
            }
            value => value,
        };
        assert!(is_found(memory, "*", json!({"filter": {&path: test}}))?, "{text:?}: {path}");
    }
    Ok(())
}

fn check_patterns(memory: &Memory, text: &str, pattern: &str) -> Result<()> {
    let passes = |operator: &str, operand: &str| {
        is_found(memory, "*", json!({"filter": {"html": {operator: operand}}}))
    };
    assert_eq!(passes("$contains", pattern)?, text.contains(pattern), "{text:?} {pattern:?}");
    assert_eq!(passes("$prefix", pattern)?, text.starts_with(pattern), "{text:?} {pattern:?}");
    for part in [text, &text.replace('ß', "SS"), &text.replace("ss", "ß")] {
        assert!(passes("$icontains", part)?, "{text:?} {part:?}");
    }
    // The second branch never matches, and leaves every row to be checked.
    let scanning = format!("(?:{pattern})|.\\A");
    match (passes("$regex", pattern), passes("$regex", &scanning)) {
        (Ok(found), Ok(scanned)) => assert_eq!(found, scanned, "{text:?} {pattern:?}"),
        (Err(Error::Invalid(_)), _) | (_, Err(Error::Invalid(_))) => {}
        (Err(error), _) | (_, Err(error)) => return Err(error),
    }
    Ok(())
}

#[test]
fn random_pieces_of_markup_and_patterns_pass() {
    let pieces = crate::pieces_of(include_str!("../fields.dict"));
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut some = |most| {
            let count = rng.usize(..most);
            Vec::from_iter((0..count).flat_map(|_| pieces[rng.usize(..pieces.len())].clone()))
        };
        let text = some(14);
        run(&[&text[..], &[0xFF], &some(4)].concat());
        run(&[br#"{"a": [1, {"b": ""#, &text[..], br#""}], ""#, &some(3), br#"": 2.5}"#].concat());
    }
}
