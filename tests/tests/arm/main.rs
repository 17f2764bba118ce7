//! Arm stores the same bytes as this machine and gives the same bits, whichever of them wrote the index.
//!
//! Each machine is a `sqlite3` shell. It leaves its answers in tables, so no number passes through text.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use fastrand::Rng;
use inlay_tests::oracle::Vocabulary;
use inlay_tests::{Db, Value, output_of, params, repository, scratch_folder, sqlite_extension};

const WORDS: Vocabulary = Vocabulary(3000);
/// Enough for several windows of rows, and for blocks of every kind.
const ROWS: i64 = 10_000;
const DIMENSIONS: usize = 72;

/// Leaves several segments, deleted rows and a queue.
const CREATE: &str = "
    SELECT inlay_create('docs_search', 'docs',
        'title^3, body, tags value, price value, title substring, point vector(3)');
    SELECT inlay_create('embedded', 'docs', 'title, price value, embedding vector(72)');
    SELECT inlay_create('minimal', 'docs', 'title', '{\"detail\": \"minimal\"}');
    DELETE FROM docs WHERE id % 41 = 0;
    UPDATE docs SET body = body || ' owl' WHERE id % 29 = 0;
    UPDATE docs SET title = 'A queued Wi-Fi owl' WHERE id = 7;";

const REWRITE: &str = "
    UPDATE docs SET title = title || ' bak', price = price + 1 WHERE id % 17 = 0;
    DELETE FROM docs WHERE id % 13 = 0;
    SELECT inlay_optimize(name) FROM (SELECT 'docs_search' AS name UNION SELECT 'embedded');";

#[derive(Debug, Clone, Copy)]
enum Machine {
    This,
    /// With qemu's name for the processor.
    Arm(&'static str),
}

/// Graviton 2's processor.
const ARM: Machine = Machine::Arm("neoverse-n1");
/// It lacks the instructions for f16 numbers, so vectors are converted by other code.
const OLD_ARM: Machine = Machine::Arm("cortex-a53");

impl Machine {
    fn run(self, database: &Path, sql: &str) {
        let variable = |name| PathBuf::from(env::var_os(name).expect("`make test-arm` sets it"));
        let (mut shell, extension) = match self {
            Self::This => (Command::new("sqlite3"), sqlite_extension().to_owned()),
            Self::Arm(processor) => {
                let mut shell = Command::new(variable("INLAY_ARM_SHELL"));
                shell.env("QEMU_CPU", processor);
                (shell, variable("INLAY_ARM_EXTENSION"))
            }
        };
        let script = database.with_extension("sql");
        let load = format!(".load '{}'\nPRAGMA synchronous = OFF;", extension.display());
        fs::write(&script, format!("{load}\n{sql}")).unwrap();
        output_of(shell.arg("-bail").arg(database).stdin(fs::File::open(script).unwrap()));
    }

    /// Each query's rows, in a form that shows every bit of a number.
    fn answers(self, database: &Path, queries: &[String]) -> Vec<String> {
        let folder = scratch_folder();
        let file = folder.path().join("answers.db");
        let mut sql = format!("ATTACH '{}' AS answers; BEGIN;\n", file.display());
        for (number, query) in queries.iter().enumerate() {
            sql += &format!("CREATE TABLE answers.t{number} AS {query};\n");
        }
        self.run(database, &(sql + "COMMIT;"));
        let db = Db::open_sqlite(file);
        let rows = |number| db.rows(&format!("SELECT * FROM t{number} ORDER BY rowid"), &[]);
        (0..queries.len()).map(|number| format!("{:?}", rows(number))).collect()
    }
}

fn fixture(name: &str) -> String {
    fs::read_to_string(repository().join("tests/fixtures/0.1.0").join(name)).unwrap()
}

/// Its numbers differ so much in size that some are subnormal as f16.
fn vector(rng: &mut Rng) -> String {
    let mut number = || (rng.f32() - 0.5) / (1 << rng.choice([0, 0, 0, 3, 24]).unwrap()) as f32;
    format!("{:?}", [(); DIMENSIONS].map(|()| number()))
}

/// The fixtures' texts in many languages, and made-up rows after them.
fn write_source(path: &Path) {
    let (db, rng) = (Db::open_sqlite(path), &mut Rng::with_seed(1));
    db.run(&fixture("table.sql"));
    db.run("ALTER TABLE docs ADD embedding text; BEGIN");
    for id in 1000..1000 + ROWS {
        let (title, body) = (WORDS.text(rng, 3), WORDS.field(rng, 15).unwrap_or_default());
        let (tags, price) = (format!("[\"tag {}\"]", rng.u8(..9)), rng.f64() * 1000.0);
        db.rows(
            "INSERT INTO docs (id, title, body, tags, price, embedding) VALUES ($1, $2, $3, $4, $5, $6)",
            params![id, title, body, tags, price, vector(rng)],
        );
    }
    db.run("COMMIT");
}

fn queries() -> Vec<String> {
    let rng = &mut Rng::with_seed(2);
    let mut queries: Vec<String> = fixture("queries.sql")
        .lines()
        .filter_map(|line| Some(line.strip_suffix(';')?.replace("NAME", "docs_search")))
        .collect();
    let mut search = |index: &str, query: &str, options: &str| {
        let call = format!("{index}('{query}', '{{{options}}}')");
        queries.push(format!("SELECT id, _score FROM {call} ORDER BY _score DESC LIMIT 20"));
    };
    for _ in 0..12 {
        let [a, b, c] = [4, 12, 400].map(|ranks| Vocabulary::root(rng.u32(..ranks)));
        let many = Vec::from_iter((0..20).map(|_| WORDS.word(rng))).join(" ");
        for query in [
            c.clone(),
            format!("{a} {b} {c}"),
            format!("+{c} +{a} -{b}"),
            format!("\"{a} {b}\""),
            format!("\"{b} {a}\"~3 {c}"),
            format!("{}* {c}x~", &b[..2]),
            many,
        ] {
            search("docs_search", &query, "");
        }
        let words = format!("{b} {c}");
        for options in [
            r#""ranking": "bm25", "k1": 0.9, "b": 0.4, "weights": {"title": 1.7}"#,
            r#""boost": [{"field": "price", "weight": 3}, {"field": "price", "half_life": 70}]"#,
            r#""filter": {"tags": "tag 3", "price": {"$lt": 333.3}}"#,
            r#""filter": {"title": {"$contains": "ak d"}}"#,
        ] {
            search("docs_search", &words, options);
        }
        search("minimal", &words, "");
        let near = format!(r#""vector": {}"#, vector(rng));
        search("embedded", "", &near);
        search("embedded", "", &format!(r#"{near}, "approximate": true"#));
        search("embedded", &words, &near);
    }
    queries.push("SELECT id, _score FROM docs_search('bak dak fak')".into());
    queries.push("SELECT * FROM inlay_terms('docs_search')".into());
    queries
}

/// Each chunk without its checksum, in the order of their bytes. The checksum and the id follow from a
/// file's id, which is random.
fn chunks(database: &Path, index: &str) -> Vec<Vec<Value>> {
    let sql = format!("SELECT substr(bytes, 1, length(bytes) - 8) FROM {index}_chunks ORDER BY 1");
    Db::open_sqlite(database).rows(&sql, &[])
}

/// Holds the two databases to the same chunks, and to the same answers on each machine.
fn assert_alike(ours: &Path, arms: &Path) {
    for index in ["docs_search", "embedded", "minimal"] {
        let expected = chunks(ours, index);
        assert!(expected.len() > 5, "{index} has few chunks");
        assert!(chunks(arms, index) == expected, "the chunks of {index} differ");
        let problems =
            Db::open_sqlite(arms).lines("SELECT * FROM inlay_verify($1)", params![index]);
        assert_eq!(problems, [""; 0]);
    }
    let queries = queries();
    let expected = Machine::This.answers(ours, &queries);
    let empty = expected.iter().filter(|rows| *rows == "[]").count();
    assert!(empty < queries.len() / 10, "{empty} queries find nothing");
    for (machine, database) in [(Machine::This, arms), (ARM, ours), (OLD_ARM, arms)] {
        let answers = machine.answers(database, &queries);
        for ((query, answer), expected) in queries.iter().zip(&answers).zip(&expected) {
            assert_eq!(answer, expected, "{machine:?} on {}: {query}", database.display());
        }
    }
}

#[test]
fn both_machines_store_and_answer_alike() {
    let folder = scratch_folder();
    let [first, second] = ["first.db", "second.db"].map(|name| folder.path().join(name));
    write_source(&first);
    fs::copy(&first, &second).unwrap();

    Machine::This.run(&first, CREATE);
    ARM.run(&second, CREATE);
    assert_alike(&first, &second);

    // Each now writes to, and merges, what the other has stored.
    OLD_ARM.run(&first, REWRITE);
    Machine::This.run(&second, REWRITE);
    assert_alike(&second, &first);
}
