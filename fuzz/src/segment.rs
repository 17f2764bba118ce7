//! Reads, merges and repairs an index whose bytes were changed under good checksums. Any answer
//! and any error will do; a panic, a hang or a huge allocation will not.

use fastrand::Rng;
use inlay_memory::Snapshot;

use crate::sample::{INDEX, Sample};

const ROWS: i64 = 400;
const SEARCHES: [(&str, &str); 14] = [
    ("", r#"{"vector": [1, 2, 3]}"#),
    ("fox", r#"{"vector": [3, 0, 1], "approximate": true, "also": "red"}"#),
    ("the", ""),
    ("+the +fox -red", ""),
    ("the fox red runs creme 北京 rare7", ""),
    ("\"the fox\" title:red", ""),
    ("\"the red\"~2 run* color~1", r#"{"weights": {"title": 0.5}}"#),
    ("r", r#"{"prefix": true, "filter": {"tags": {"$gte": 3}}}"#),
    ("*", r#"{"sort": "-title", "filter": {"$not": {"tags": "fox"}}}"#),
    ("fox", r#"{"sort": "tags"}"#),
    ("*", r#"{"filter": {"title": {"$contains": "he fox"}, "tags": {"$prefix": "2"}}}"#),
    ("the", r#"{"filter": {"title": {"$regex": "(?i)crème|^r.*s"}}}"#),
    ("*", r#"{"sort": "-doc.of.tags", "filter": {"doc.n": [3, null]}}"#),
    ("rare3 rare4", r#"{"synonyms": [["rare3", "the fox"]]}"#),
];

thread_local! {
    static SAMPLES: [(Snapshot, Sample); 3] = samples();
}

fn samples() -> [(Snapshot, Sample); 3] {
    [(false, "full"), (true, "full"), (false, "minimal")].map(|(has_text_keys, detail)| {
        let sample = Sample::new(ROWS, has_text_keys, detail);
        (sample.memory.snapshot(), sample)
    })
}

/// The first byte chooses the sample and what is done to it. Each four after it are an offset, and
/// the byte to put there.
pub fn run(input: &[u8]) {
    let Some((&choice, edits)) = input.split_first() else { return };
    let edit = |&[a, b, c, byte]: &[u8; 4]| (u32::from_le_bytes([a, b, c, 0]), byte);
    let edits: Vec<_> = edits.as_chunks().0.iter().map(edit).collect();
    SAMPLES.with(|samples| {
        let (sound, sample) = &samples[usize::from(choice % 3)];
        let victim = sample.connect();
        victim.memory.roll_back(sound);
        victim.memory.edit(INDEX, |storage| inlay_memory::forge(storage, &edits));
        match choice / 3 % 8 {
            0 => write(&victim),
            1 => _ = victim.call("inlay_optimize", &[]),
            2 => inspect(&victim),
            3 | 4 => browse(&victim),
            _ => search(&victim),
        }
    });
}

fn search(victim: &Sample) {
    for (query, options) in SEARCHES {
        _ = victim.search(query, options, 15);
        _ = victim.call("inlay_count", &[query.into(), options.into()]);
    }
    _ = victim.call("inlay_explain", &["the fox".into(), victim.key(7)]);
}

fn browse(victim: &Sample) {
    for options in [
        "",
        r#"{"field": "body"}"#,
        r#"{"fuzzy": true, "filter": {"tags": 3}}"#,
        r#"{"field": ["title", "body"], "sort": "-tags", "query": "fox"}"#,
    ] {
        for prefix in ["", "r", "wide w", "colur"] {
            _ = victim.call("inlay_complete", &[prefix.into(), options.into()]);
        }
    }
    _ = victim.call("inlay_facets", &["*".into(), "title".into()]);
    _ = victim.call("inlay_facets", &["fox".into(), "tags".into()]);
    _ = victim.call("inlay_facets", &["fox".into(), "doc.n".into()]);
    _ = victim.call("inlay_complete", &["w".into(), r#"{"field": "doc.of.tags"}"#.into()]);
}

fn inspect(victim: &Sample) {
    for function in ["inlay_terms", "inlay_status", "inlay_failures", "inlay_verify"] {
        _ = victim.call(function, &[]);
    }
}

fn write(victim: &Sample) {
    let mut rng = Rng::with_seed(2);
    (0..40).for_each(|_| victim.put_random(rng.i64(0..ROWS + 20), &mut rng));
    _ = victim.memory.commit();
    _ = victim.search("the fox", "", 15);
}

#[test]
fn forged_bytes_never_panic() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..4500 {
        // Most single edits meet no reader, and many at once stop the first.
        let mut input = vec![0; 1 + 4 * rng.usize(1..30)];
        rng.fill(&mut input);
        run(&input);
    }
}
