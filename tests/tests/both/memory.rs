//! A statement stays within its budget, its stack and what the system gives, or fails cleanly.

use std::io::{BufRead, BufReader, PipeReader, Write};
use std::process::{Child, Command, Stdio};

use fastrand::Rng;
use inlay_core::limits::{FILTER_DEPTH, QUERY_DEPTH, REGEX_DEPTH};
use inlay_tests::oracle::Vocabulary;
use inlay_tests::{Db, Host, on_both_hosts, output_of, params, sqlite_extension};

use crate::support::*;

const VALUES: &str = "SELECT inlay_create('docs_search', 'docs', 'title^3, body, id value')";

fn set_budget(db: &Db, megabytes: u64) {
    db.run(&db.pick(
        format!("SELECT inlay_statement_memory({megabytes} << 20)"),
        format!("SET inlay.statement_memory = '{megabytes}MB'"),
    ));
}

/// Rows from 1 of about thirty words, a few of which no other row has.
fn fill(db: &Db, rows: i64) {
    db.run(TABLE);
    let word = |factor: i64| {
        format!("' the t' || (n * {factor} % 5000) || 'x of w' || (n % {factor}) || 'y' || n")
    };
    insert_many(db, 1, rows, &[7, 11, 13, 17, 19, 23, 29].map(word).join(" || "));
}

fn list(numbers: impl Iterator<Item = i64>) -> String {
    let numbers: Vec<String> = numbers.map(|number| number.to_string()).collect();
    format!(r#"{{"filter": {{"id": [{}]}}}}"#, numbers.join(","))
}

/// Ideographs, hardly any two pairs of which are alike.
fn chinese(characters: usize) -> String {
    let mut rng = Rng::with_seed(1);
    (0..characters).map(|_| rng.char('\u{4e00}'..='\u{9fa5}')).collect()
}

/// A session in a process of its own, whose address space can be limited.
enum Session {
    Shell(Child, BufReader<PipeReader>),
    Backend(Db),
}

impl Session {
    fn new(db: &Db) -> Self {
        let mut session = match db.host() {
            Host::Postgres => Self::Backend(db.connect()),
            Host::Sqlite => {
                let (output, input) = std::io::pipe().unwrap();
                let mut shell = Command::new("sqlite3");
                shell.args([
                    "-batch",
                    "-cmd",
                    &format!(".load '{}'", sqlite_extension().display()),
                ]);
                shell.arg(db.name()).stdin(Stdio::piped());
                let child = shell.stdout(input.try_clone().unwrap()).stderr(input).spawn().unwrap();
                Self::Shell(child, BufReader::new(output))
            }
        };
        session.try_run("SELECT inlay_version()").unwrap();
        session
    }

    /// The rows, or the error's message.
    fn try_run(&mut self, sql: &str) -> Result<Vec<String>, String> {
        match self {
            Self::Backend(db) => {
                let rows = db.try_rows(sql, &[]).map_err(|error| error.message)?;
                Ok(rows.iter().map(|row| row[0].to_string()).collect())
            }
            Self::Shell(child, output) => {
                writeln!(child.stdin.as_ref().unwrap(), "{sql};\n.print end of answer").unwrap();
                let lines = output.lines().map(Result::unwrap);
                let lines: Vec<String> = lines.take_while(|line| line != "end of answer").collect();
                match lines.iter().find(|line| line.to_lowercase().contains("error")) {
                    Some(error) => Err(error.clone()),
                    None => Ok(lines),
                }
            }
        }
    }

    /// Lets the process grow by this many bytes, or by any number.
    fn spare(&mut self, bytes: Option<u64>) {
        let pid = match self {
            Self::Shell(child, _) => child.id() as i32,
            Self::Backend(db) => db.one("SELECT pg_backend_pid()", &[]).integer() as i32,
        };
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let size =
            status.lines().find_map(|line| line.strip_prefix("VmSize:")).expect("it is alive");
        let used = size.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10;
        let limit = bytes.map_or("unlimited".into(), |bytes| (used + bytes).to_string());
        let command = format!("prlimit --pid {pid} --as={limit}:");
        match self {
            Self::Shell(..) => drop(output_of(Command::new("sh").args(["-c", &command]))),
            // Only the server's own user may set its limits.
            Self::Backend(db) => {
                db.connect().run(&format!("COPY (SELECT WHERE false) TO PROGRAM '{command}'"))
            }
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Self::Shell(child, _) = self {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }
}

/// A statement, and what stands for `INPUT` in it. The shell would exit if its own line were too long.
fn random_statement(rng: &mut Rng) -> (&'static str, String) {
    let size = 1 << rng.u8(8..18);
    let words =
        |count: i64, word: fn(i64) -> String| Vec::from_iter((0..count).map(word)).join(" ");
    let none = String::new();
    match rng.u8(..14) {
        0 => ("SELECT inlay_count('docs_search', '*', INPUT)", list(0..size)),
        1 => {
            ("SELECT inlay_count('docs_search', INPUT)", words(40, |n| format!("the-t{n}* of-w*")))
        }
        2 => (
            "SELECT id FROM docs_search(INPUT) LIMIT 3",
            words(size.min(9000), |n| format!("t{n}x")),
        ),
        3 => ("SELECT count(*) FROM docs_search('the t1*')", none),
        4 => (
            "SELECT length(inlay_highlight('docs_search', 'fox', INPUT))",
            "a fox ".repeat(size as usize),
        ),
        5 => (
            r#"SELECT count(*) FROM inlay_facets('docs_search', 'the', 'id', '{"limit": 9999}')"#,
            none,
        ),
        6 => (r#"SELECT count(*) FROM docs_search('the', '{"also": "w1*", "depth": 5000}')"#, none),
        7 => ("SELECT count(*) FROM inlay_verify('docs_search')", none),
        8 => (
            "SELECT count(*) FROM inlay_complete('docs_search', 'w', INPUT)",
            r#"{"field": "body", "limit": 5000}"#.into(),
        ),
        9 => ("SELECT inlay_reindex('docs_search')", none),
        10 => ("SELECT inlay_optimize('docs_search')", none),
        11 => ("UPDATE docs SET title = INPUT WHERE id = 1", chinese(size as usize)),
        _ => ("UPDATE docs SET title = INPUT WHERE id % 3 = 0", format!("owl{}", rng.u8(..))),
    }
}

on_both_hosts! {
    fn past_the_budget_a_statement_fails_and_the_session_lives(db: &Db) {
        fill(db, 10);
        db.run(VALUES);
        set_budget(db, 2);
        let options = list(0..200_000);
        for sql in ["SELECT * FROM docs_search('the', $1)", "SELECT inlay_count('docs_search', 'the', $1)"] {
            let error = db.try_rows(sql, params![&options]).unwrap_err();
            assert!(error.message.contains("budget of 2 MB") && error.message.contains("statement_memory"), "{error}");
        }
        assert_eq!(count(db, "the"), 10);
        assert_eq!(db.lines("SELECT problem FROM inlay_status()", &[]), ["NULL"]);
    }

    fn the_searches_of_a_statement_share_one_budget(db: &Db) {
        fill(db, 1);
        db.run(VALUES);
        set_budget(db, 8);
        let joined = |searches: usize| {
            let each = (0..searches).map(|n| format!("docs_search('the', $1) AS s{n}"));
            db.try_rows(&format!("SELECT count(*) FROM {}", each.collect::<Vec<_>>().join(" CROSS JOIN ")), params![list(0..40_000)])
        };
        assert!(joined(6).unwrap_err().message.contains("budget"));
        assert_eq!(joined(1).unwrap(), [[1.into()]]);
    }

    fn a_long_list_takes_tens_of_bytes_for_each_value(db: &Db) {
        fill(db, 100);
        db.run(VALUES);
        set_budget(db, 24);
        assert_eq!(found_with(db, "the", &list(98..300_000)), [98, 99, 100]);
    }

    fn phrases_that_end_in_a_prefix_share_their_memory(db: &Db) {
        fill(db, 4000);
        db.run(INDEX);
        set_budget(db, 16);
        let phrases = (0..150).map(|n| format!("(\"the t{n}\"* OR \"t{n}x of w\"*) of-w*"));
        assert_eq!(count(db, &phrases.collect::<Vec<_>>().join(" ")), 4000);
    }

    fn a_row_far_down_a_fusion_is_ranked_in_little_memory(db: &Db) {
        db.run(TABLE);
        insert_many(db, 1, 30_000, "'owl hen'");
        db.run(INDEX);
        set_budget(db, 4);
        // All rows tie in both rankings, so a row's rank is its key.
        let search = r#"docs_search('owl', '{"also": ["hen"]}')"#;
        let sql = format!("SELECT id, _score FROM {search} WHERE id BETWEEN 29000 AND 29002");
        let expected = [29_000_i64, 29_001, 29_002].map(|id| vec![id.into(), (1.0 / (60.0 + id as f64)).into()]);
        let score = r#"SELECT 29000, inlay_score('docs_search', 'owl', 29000, '{"also": ["hen"]}')"#;
        assert_eq!(db.rows(score, &[]), expected[..1]);
        set_budget(db, 64);
        assert_eq!(db.rows(&format!("{sql} ORDER BY _score DESC"), &[]), expected);
    }

    fn a_build_in_little_memory_gives_the_same_answers(db: &Db) {
        fill(db, 4000);
        db.run(INDEX);
        let expected = ranked(db, "t77x w3y* \"of w1y8\"");
        set_budget(db, 1);
        db.run(db.pick("", "SET maintenance_work_mem = '1MB'"));
        db.run("SELECT inlay_reindex('docs_search')");
        set_budget(db, 64);
        assert_eq!(ranked(db, "t77x w3y* \"of w1y8\""), expected);
        assert_sound(db);
    }

    fn a_build_goes_on_in_the_memory_that_the_system_has(db: &Db) {
        fill(db, 40_000);
        for megabytes in [30, 32, 37] {
            let mut session = Session::new(db);
            session.spare(Some(megabytes << 20));
            assert_eq!(session.try_run(INDEX), Ok(vec!["40000".into()]), "{megabytes} MB");
            assert_eq!(count(db, "\"the t7x\""), 56);
            db.run("SELECT inlay_drop('docs_search')");
        }
    }

    fn a_row_of_distinct_words_takes_a_few_times_its_size(db: &Db) {
        db.run(TABLE);
        let text = chinese(1_000_000);
        db.rows("INSERT INTO docs VALUES (1, 'fox', $1), (2, 'fox', 'hen')", params![&text]);
        let mut session = Session::new(db);
        session.spare(Some(110 << 20));
        assert_eq!(session.try_run(INDEX), Ok(vec!["2".into()]));
        for start in [0, 1_499_997, 2_999_982] {
            assert_eq!(found(db, &format!("+fox \"{}\"", &text[start..start + 18])), [1]);
        }
    }

    fn a_letter_with_millions_of_marks_is_indexed_in_little_memory(db: &Db) {
        db.run(TABLE);
        // Folding drops the marks of the first, and keeps those of the second.
        for (id, letter, marks) in [(1, 'a', "\u{301}\u{323}"), (2, 'ก', "\u{e48}\u{e38}")] {
            let text = format!("fox {letter}{}", marks.repeat(500_000));
            db.rows("INSERT INTO docs VALUES ($1, 'owl', $2)", params![id, text]);
        }
        for megabytes in (8..40).step_by(4) {
            let mut session = Session::new(db);
            session.spare(Some(megabytes << 20));
            let built = session.try_run(INDEX);
            session.spare(None);
            assert_eq!(session.try_run("SELECT 1"), Ok(vec!["1".into()]), "{megabytes} MB: {built:?}");
            db.run(r#"SELECT inlay_drop('docs_search', '{"if_exists": true}')"#);
        }
        db.run(INDEX);
        assert_eq!(found(db, "+fox +a"), [1]);
    }

    fn nothing_aborts_under_any_limit_on_address_space(db: &Db) {
        fill(db, 4000);
        db.run(VALUES);
        db.run("CREATE TABLE input (value text); INSERT INTO input VALUES ('')");
        let (mut refused, mut answered) = (0, 0);
        for seed in inlay_tests::history::seeds(12) {
            let (mut rng, mut session) = (Rng::with_seed(seed), Session::new(db));
            session.spare(Some((2f64.powf(21.0 + 6.0 * rng.f64())) as u64));
            for _ in 0..5 {
                let (sql, input) = random_statement(&mut rng);
                db.rows("UPDATE input SET value = $1", params![input]);
                let (context, sql) = (format!("seed {seed}: {sql}"), sql.replace("INPUT", "(SELECT value FROM input)"));
                match session.try_run(&sql) {
                    Ok(rows) if !rows.is_empty() => assert_eq!(rows, db.lines(&sql, &[]), "{context}"),
                    Ok(_) => answered += 1,
                    Err(error) => {
                        assert!(error.contains("out of memory"), "{context}: {error}");
                        refused += 1;
                    }
                }
            }
            session.spare(None);
            assert_eq!(session.try_run("SELECT inlay_count('docs_search', 'the')"), Ok(vec!["4000".into()]), "seed {seed}");
        }
        assert!(refused > 0 && answered > 0, "{refused} statements were refused, and {answered} writes made");
        assert_sound(db);
    }

    fn all_that_is_within_the_limits_fits_a_small_stack(db: &Db) {
        fill(db, 300);
        db.run(VALUES);
        let nest = |depth, open: &str, inner: &str, close: &str| format!("{}{inner}{}", open.repeat(depth), close.repeat(depth));
        let words: Vec<String> = (0..2000).map(Vocabulary::root).collect();
        let queries = [
            nest(QUERY_DEPTH / 2, "(owl OR NOT (the AND ", "of", "))"),
            nest(QUERY_DEPTH, "the -owl OR yak AND NOT (", "of", ")"),
            format!("the +{}", nest(QUERY_DEPTH, "(the-t* -owl OR of ", "t7x~2", ")")),
            format!("the {}", words.join(" OR ")),
        ];
        let filters = [
            nest(FILTER_DEPTH - 2, r#"{"$not": "#, r#"{"id": 7}"#, "}"),
            nest(FILTER_DEPTH - 2, r#"{"id": {"$gt": 0}, "$not": "#, r#"{"id": 7}"#, "}"),
            nest(FILTER_DEPTH / 2 - 1, r#"{"id": {"$gt": 0}, "$or": [{"id": 0}, "#, r#"{"id": 7}"#, "]}"),
        ];
        let (small, array) = (db.connect(), nest(126, "[", "1", "]"));
        let run = move || {
            let db = &small;
            for query in &queries {
                assert_eq!(count(db, query), 300, "{query}");
                for options in ["{}", r#"{"also": "of", "sort": "id"}"#] {
                    assert_eq!(found_with(db, query, options).len(), 300, "{query}");
                }
                db.rows("SELECT inlay_snippet('docs_search', $1, body), inlay_explain('docs_search', $1, id) FROM docs WHERE id = 1", params![query]);
            }
            for filter in &filters {
                assert_eq!(found_with(db, "the", &format!(r#"{{"filter": {filter}}}"#)), [7]);
            }
            db.run(&format!("SELECT inlay_create('deep', 'docs', 'title value', '{{\"defaults\": {{\"filter\": {}}}}}')", nest(120, r#"{"$not": "#, "{}", "}")));
            db.run("SELECT inlay_create('parts', 'docs', 'body substring')");
            for (levels, open, close) in [(1, "(", ")"), (2, "(owl|", ")"), (4, "(owl|e.", ")+")] {
                let regex = nest((REGEX_DEPTH as usize - 1) / levels, open, "e", close);
                db.rows("SELECT inlay_count('parts', '*', $1)", params![format!(r#"{{"filter": {{"body": {{"$regex": "{regex}"}}}}}}"#)]);
            }
            db.rows("UPDATE docs SET title = $1", params![array]);
            db.run("SELECT inlay_optimize('deep'); SELECT inlay_reindex('docs_search'); SELECT * FROM inlay_status()");
            assert_eq!(db.lines("SELECT * FROM inlay_facets('deep', '*', 'title')", &[]), ["1|300"]);
            assert_sound(db);
        };
        std::thread::Builder::new().stack_size(128 << 10).spawn(run).unwrap().join().unwrap();
        let too_deep = format!(r#"{{"filter": {}}}"#, nest(FILTER_DEPTH, r#"{"$not": "#, "{}", "}"));
        db.fails(&format!("SELECT * FROM docs_search('the', '{too_deep}')"), &["128 levels"]);
    }
}
