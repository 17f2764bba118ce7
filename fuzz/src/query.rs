//! Takes any text as a query and as a row. Neither may fail, and the functions must agree.

use inlay_core::{Error, Key, Value};

use crate::sample::Sample;

const ROWS: i64 = 40;
const OPTIONS: [&str; 8] = [
    "",
    r#"{"match": "all"}"#,
    r#"{"syntax": "plain"}"#,
    r#"{"prefix": true}"#,
    r#"{"fuzzy": true}"#,
    r#"{"fuzzy": true, "prefix": true, "match": "all"}"#,
    r#"{"synonyms": [["fox", "red runs"], ["a", "b"]]}"#,
    r#"{"weights": {"title": 0}, "k1": 0}"#,
];

thread_local! {
    static SAMPLE: Sample = Sample::new(ROWS, false, "full");
}

/// The first byte chooses the options, and the rest is the text.
pub fn run(input: &[u8]) {
    let Some((&choice, text)) = input.split_first() else { return };
    let (text, options) =
        (String::from_utf8_lossy(text), OPTIONS[usize::from(choice) % OPTIONS.len()]);
    SAMPLE.with(|sample| {
        let before = sample.memory.snapshot();
        sample.put(ROWS, ["", &text, &text]);
        match check(sample, &text, options) {
            Ok(()) | Err(Error::Limit(_)) => sample.memory.roll_back(&before),
            Err(error) => panic!("{text:?} with {options} gave: {error}"),
        }
    });
}

fn check(sample: &Sample, text: &str, options: &str) -> inlay_core::Result<()> {
    let tokens = sample.call("inlay_tokens", &[text.into()])?;
    for token in &tokens {
        let [_, _, Value::Integer(start), Value::Integer(end)] = token[..] else { panic!() };
        assert!(text.get(start as usize..end as usize).is_some_and(|word| !word.is_empty()));
    }
    let own = sample.search(text, r#"{"syntax": "plain", "match": "all"}"#, usize::MAX)?;
    let key = Key::new(&[sample.key(ROWS)]);
    assert_eq!(own.iter().any(|hit| hit.key == key), !tokens.is_empty(), "{text:?} finds itself");

    let hits = sample.search(text, options, usize::MAX)?;
    assert!(hits.is_sorted_by(|a, b| (b.score, &a.key) < (a.score, &b.key)));
    let count = sample.call("inlay_count", &[text.into(), options.into()])?;
    assert_eq!(count[0][0], Value::from(hits.len() as u64), "{text:?} with {options}");
    let score = sample.call("inlay_score", &[text.into(), sample.key(ROWS), options.into()])?;
    assert_eq!(score[0][0], hits.iter().find(|hit| hit.key == key).map(|hit| hit.score).into());

    let page = sample.call("inlay_search", &[text.into(), options.into()])?;
    let start = format!(r#"{{"count":{},"#, hits.len());
    assert!(page[0][0].to_text().is_some_and(|page| page.starts_with(&start)), "{text:?}");

    // With no marks and no escapes, highlighting gives the text back.
    let unmarked = r#"{"before": "", "after": "", "escape": false}"#;
    let highlight = sample.call("inlay_highlight", &[text.into(), text.into(), unmarked.into()])?;
    assert_eq!(highlight[0][0], text.into());
    let snippet = sample.call("inlay_snippet", &[text.into(), text.into(), options.into()])?;
    let snippet = snippet[0][0].to_text().unwrap_or_default();
    assert!(!snippet.replace("<mark>", "").replace("</mark>", "").contains('<'), "{snippet}");
    for options in ["", r#"{"field": "body", "fuzzy": true}"#] {
        sample.call("inlay_complete", &[text.into(), options.into()])?;
    }
    Ok(())
}

#[test]
fn random_pieces_of_syntax_and_script_pass() {
    let pieces = crate::pieces_of(include_str!("../query.dict"));
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let mut input = vec![rng.u8(..)];
        (0..rng.usize(..12)).for_each(|_| input.extend(&pieces[rng.usize(..pieces.len())]));
        run(&input);
    }
}
