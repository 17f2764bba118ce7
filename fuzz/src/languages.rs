//! Takes any text as a row in any language, and as a query. The row must find itself, and what
//! matches must be marked.

use inlay_core::analysis::Language;
use inlay_core::definition::ColumnType;
use inlay_core::{Error, Key, Result, Tuning, Value};
use inlay_memory::Memory;
use serde_json::{Value as Json, json};

use crate::sample::INDEX;

const ROWS: [[&str; 3]; 4] = [
    ["de", "Stromrechnungen für München", "Häuser"],
    ["tr", "İzmir'deki köpeği", "Tageszeitung"],
    ["fr", "l'école des contrats", ""],
    ["", "the foxes' books", "Fuchs"],
];
const QUOTES: [char; 8] = ['"', '“', '”', '„', '‟', '«', '»', '＂'];

thread_local! {
    static MEMORY: Memory = index();
}

fn index() -> Memory {
    let memory = Memory::new(Tuning::default());
    memory.create_table("docs", &[("id", ColumnType::Integer)], &["lang", "body", "titel"]);
    (1..).zip(ROWS).for_each(|(id, row)| put(&memory, id, row));
    let arguments = [INDEX, "docs", "body, titel german", r#"{"language": {"column": "lang"}}"#];
    memory.call("inlay_create", &arguments.map(Value::from)).unwrap();
    memory
}

fn put(memory: &Memory, id: i64, row: [&str; 3]) {
    let values = row.map(|text| text.to_owned().into());
    memory.write("docs", &Key::from_integer(id), Some(values.into()));
}

/// The first byte chooses the row's language, and the rest is the text.
pub fn run(input: &[u8]) {
    let Some((&choice, text)) = input.split_first() else { return };
    let text = String::from_utf8_lossy(text);
    let mut tags = Language::ALL.iter().map(|own| own.tag()).chain(["ko", "hr", "tlh"]).cycle();
    let tag = tags.nth(choice.into()).expect("the tags repeat");
    MEMORY.with(|memory| {
        let before = memory.snapshot();
        put(memory, 0, [tag, &text, ""]);
        put(memory, 9, [&text, "any text may name a language", ""]);
        match check(memory, &text, tag) {
            Ok(()) | Err(Error::Limit(_)) => memory.roll_back(&before),
            Err(error) => panic!("{text:?} in {tag} gave: {error}"),
        }
    });
}

fn check(memory: &Memory, text: &str, tag: &str) -> Result<()> {
    let call = |name, values: &[Value<'_>]| memory.call(name, &[&[INDEX.into()], values].concat());
    let named = json!({"language": tag}).to_string();
    let has_words = !call("inlay_tokens", &[text.into(), named.into()])?.is_empty();
    for language in [None, Some(tag)] {
        let all = json!({"language": language, "syntax": "plain", "match": "all"}).to_string();
        let score = call("inlay_score", &[text.into(), 0i64.into(), all.clone().into()])?;
        assert_eq!(score[0][0] != Value::Null, has_words, "{text:?} in {tag} finds itself");
        let marked = call("inlay_highlight", &[text.into(), text.into(), all.into()])?;
        let is_marked = marked[0][0].to_text().is_some_and(|marked| marked.contains("<mark>"));
        assert_eq!(is_marked, has_words, "{text:?} in {tag} marks itself");
        let keywords = json!({"language": language, "syntax": "plain", "match": "keywords"});
        let quoted = format!("\"{text}\"");
        let finds = |query: &str, options: Json| {
            let score =
                call("inlay_score", &[query.into(), 0i64.into(), options.to_string().into()])?;
            Ok::<_, Error>(score[0][0] != Value::Null)
        };
        assert_eq!(finds(text, keywords)?, has_words, "{text:?} in {tag} has its keywords");
        if !text.contains(QUOTES) {
            let is_found = finds(&quoted, json!({"language": language}))?;
            assert_eq!(is_found, has_words, "{text:?} in {tag} finds itself in quotes");
        }
        let typing = json!({"language": language, "prefix": true, "fuzzy": true}).to_string();
        call("inlay_count", &[text.into(), typing.into()])?;
    }
    for query in [text.to_owned(), format!("*{text}*")] {
        call("inlay_count", &[query.into()])?;
    }
    call("inlay_complete", &[text.into()]).map(drop)
}

#[test]
fn random_pieces_in_every_language_pass() {
    let pieces = crate::pieces_of(include_str!("../query.dict"));
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut input = vec![rng.u8(..)];
        (0..rng.usize(..10)).for_each(|_| input.extend(&pieces[rng.usize(..pieces.len())]));
        run(&input);
    }
}
