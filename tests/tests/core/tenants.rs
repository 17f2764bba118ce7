//! An index that groups its rows by tenant gives the answers of one that does not, and reads for a
//! tenant what an index of its rows alone would.

use fastrand::Rng;
use inlay_core::definition::ColumnType;
use inlay_core::host::Access;
use inlay_core::sql::Database;
use inlay_core::{Hit, Key, SearchRequest, Tuning, Value};
use inlay_memory::Memory;
use inlay_tests::history::seeds;
use inlay_tests::oracle::{Settings, Vocabulary};
use serde_json::{Value as Json, json};

const WORDS: Vocabulary = Vocabulary(200);
const INDEX: &str = "docs_search";

fn table(tuning: Tuning) -> Memory {
    let memory = Memory::new(tuning);
    memory.create_table("docs", &[("id", ColumnType::Integer)], &["body", "org", "rank"]);
    memory
}

fn write(memory: &Memory, id: i64, row: Option<(&str, i64)>) {
    let values = row.map(|(body, org)| vec![body.to_owned().into(), org.into(), (id % 7).into()]);
    memory.write("docs", &Key::from_integer(id), values);
}

fn create(memory: &Memory, options: &str) {
    let arguments = [INDEX, "docs", "body, org value, rank value", options];
    memory.call("inlay_create", &arguments.map(Value::from)).unwrap();
}

/// The best rows, the count and the facets.
fn answers(
    memory: &Memory,
    query: &str,
    options: &Json,
) -> (Vec<Hit>, [Vec<Vec<Value<'static>>>; 2]) {
    let options = &options.to_string()[..];
    let request =
        SearchRequest { query: Some(query), options: Some(options), ..Default::default() };
    let hits = memory.open(INDEX, Access::Read).unwrap().search(request).unwrap();
    let count = memory.call("inlay_count", &[INDEX, query, options].map(Value::from));
    let facets = memory.call("inlay_facets", &[INDEX, query, "rank", options].map(Value::from));
    (hits.take(25).map(Result::unwrap).collect(), [count.unwrap(), facets.unwrap()])
}

#[test]
fn grouping_changes_no_answer() {
    for seed in seeds(3) {
        let (rng, tenant) = (&mut Rng::with_seed(seed), seed as i64 % 3 + 1);
        // Merges stop and go on many times.
        let tuning = Tuning { builder_bytes: 1 << 20, merge_step: 3000, ..Tuning::default() };
        let [grouped, plain, own] = &[(); 3].map(|()| table(tuning));
        let write_some = |rng: &mut Rng, rows: usize| {
            for _ in 0..rows {
                let (id, body) = (rng.i64(..).rem_euclid(30_000), WORDS.text(rng, 6));
                let org = [0, 1, 1, 1, 1, 2, 4, 4, rng.i64(3..60)][rng.usize(..9)];
                let row = (rng.u8(..10) > 0).then_some((&body[..], org));
                [grouped, plain].into_iter().for_each(|memory| write(memory, id, row));
                write(own, id, row.filter(|_| org == tenant));
            }
        };
        write_some(rng, 12_000);
        create(grouped, r#"{"tenant": "org"}"#);
        [plain, own].into_iter().for_each(|memory| create(memory, "{}"));
        for rows in [0, 3000, 200, 200, 200, 5] {
            write_some(rng, rows);
            [grouped, plain, own].into_iter().for_each(|memory| memory.commit().unwrap());
            for round in 0..20 {
                let query = WORDS.query(rng, &Settings::new(&[("body", 1.0)]));
                let text = &if round == 0 { "*".to_owned() } else { query.text().to_string() };
                let mut options: Json = serde_json::from_str(&query.options()).unwrap();
                match rng.u8(..4) {
                    0 => options["sort"] = "-rank".into(),
                    1 => options["boost"] = "rank".into(),
                    _ => {}
                }
                let with = |name: &str, value: Json| {
                    let mut options = options.clone();
                    options[name] = value;
                    options
                };
                let (within, filtered) =
                    (with("tenant", json!(tenant)), with("filter", json!({"org": tenant})));
                for (options, other, others) in [
                    (&options, plain, &options),
                    (&filtered, plain, &filtered),
                    (&within, own, &options),
                ] {
                    let (found, right) =
                        (answers(grouped, text, options), answers(other, text, others));
                    assert_eq!(found, right, "seed {seed}: {text} {options}");
                }
            }
        }
        assert!(grouped.call("inlay_verify", &[INDEX.into()]).unwrap().is_empty());
    }
}

#[test]
fn reading_does_not_grow_with_the_other_tenants() {
    let with_others = |others: i64| {
        let memory = table(Tuning::default());
        for id in 0..500 * (others + 1) {
            // Each row of a tenant has the same words in every table.
            let body = format!("red {} fox", "hen ".repeat((id / (others + 1) % 4) as usize));
            write(&memory, id, Some((&body, id % (others + 1))));
        }
        create(&memory, r#"{"tenant": "org"}"#);
        let (connection, read) = (memory.connect(), &memory.controls().chunks_read);
        read.set(0);
        let answers = ["fox", "red hen", "\"red fox\"", "+red -hen"].map(|query| {
            let (hits, [count, _]) = answers(&connection, query, &json!({"tenant": others / 2}));
            assert_eq!(hits.len(), 25);
            let numbered = |hit: &Hit| (hit.key.as_integer().unwrap() / (others + 1), hit.score);
            (Vec::from_iter(hits.iter().map(numbered)), count)
        });
        (answers, read.get())
    };
    // The last two are large enough for each list and column to lie in chunks of its own.
    let [alone, fewer, more] = [0, 800, 2400].map(with_others);
    assert_eq!([&fewer.0, &more.0], [&alone.0; 2]);
    assert!(more.1 <= fewer.1 + fewer.1 / 2, "{} became {}", fewer.1, more.1);
}
