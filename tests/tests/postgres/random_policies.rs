//! Under random policies, roles, settings and histories, every function answers from just the rows
//! that a plain `SELECT` shows, whichever way the policies are applied.
//!
//! Searches are held to the oracle. All functions are also held, bit for bit, to an index with no
//! policy over a copy of those rows.

use fastrand::Rng;
use inlay_tests::history::seeds;
use inlay_tests::oracle::{KeyPart, Oracle, Settings};
use inlay_tests::{Value, params};

use crate::desk::{self, COLUMNS, Desk, ODD_VALUES, OPAQUE, PROVABLE};
use crate::support::*;

const ROUNDS: usize = 10;
const KEYS: u32 = 300;

/// Expressions over the query `$1`, its options `$2` and the key `$3`. `@` stands for an index.
const ANSWERS: [&str; 13] = [
    "(SELECT array_agg((id, body, _score)) FROM @($1, $2))",
    "(SELECT array_agg(hit) FROM (SELECT id, _score FROM @($1, $2) ORDER BY _score DESC LIMIT 3) AS hit)",
    r#"(SELECT array_agg(id) FROM @('*', '{"sort": "-level", "filter": {"is_public": true}}'))"#,
    r#"(SELECT array_agg((id, _score)) FROM @('', json_build_object('like', $3)))"#,
    "inlay_count('@', $1, $2)",
    "(inlay_score('@', $1, $3, $2), inlay_explain('@', $1, $3, $2))",
    "(inlay_bm25('@', $1, $1), inlay_statistics('@', $1), inlay_snippet('@', $1, $1))",
    "(SELECT array_agg(f) FROM unnest('{tenant,team,readers}'::text[]) AS name, inlay_facets('@', '*', name) AS f)",
    "(SELECT array_agg(f) FROM inlay_facets('@', $1, 'state', $2) AS f)",
    r#"(SELECT array_agg((field, value, count, keys)) FROM inlay_complete('@', '', '{"field": ["body", "team"]}'))"#,
    "(SELECT array_agg(t) FROM inlay_terms('@') AS t)",
    "(SELECT array_agg(key) FROM inlay_failures('@'))",
    "(SELECT (documents, failed) FROM inlay_status('@'))",
];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Source {
    Table,
    Partitioned,
    /// The first role owns it, and its policies are forced.
    Forced,
    /// It joins notes to tickets, by their tenant too or not.
    View {
        by_tenant: bool,
    },
}

struct Trial {
    desk: Desk,
    rng: Rng,
    source: Source,
    key_type: &'static str,
    /// The table that has the rows.
    table: &'static str,
    /// Whether some rows fail to index, and some values are odd.
    is_odd: bool,
    /// What has been done, for a failure's message.
    log: Vec<String>,
}

#[test]
fn every_function_answers_from_the_rows_that_select_shows() {
    let (mut inside, mut outside) = (0, 0);
    for seed in seeds(10) {
        let mut trial = Trial::new(seed);
        for _ in 0..ROUNDS {
            let is_provable = trial.draw_policies();
            trial.run("BEGIN".into());
            for _ in 0..2 {
                trial.write();
                for _ in 0..2 {
                    trial.become_reader();
                    let way = trial.check();
                    let is_inside = way.starts_with("in the index");
                    assert!(is_inside || !is_provable || trial.is_odd, "{way}");
                    *(if is_inside { &mut inside } else { &mut outside }) += 1;
                }
            }
            trial.check_the_other_way();
            let ending = trial.rng.choice(["COMMIT", "COMMIT", "COMMIT", "ROLLBACK"]).unwrap();
            trial.run(format!("{ending}; RESET ROLE"));
        }
    }
    assert!(inside > 0 && outside > 0, "{inside} in the index, {outside} not");
}

impl Trial {
    fn new(seed: u64) -> Self {
        use Source::*;
        let sources =
            [Table, Partitioned, View { by_tenant: true }, Forced, View { by_tenant: false }];
        let source = sources[seed as usize % sources.len()];
        let mut trial = Self {
            desk: Desk::new(),
            rng: Rng::with_seed(seed),
            source,
            key_type: ["int", "uuid", "text"][seed as usize % 3],
            table: if matches!(source, View { .. }) { "tickets" } else { "docs" },
            is_odd: seed % 2 == 1,
            log: vec![format!("INLAY_SEEDS={seed}: {source:?}")],
        };
        trial.create_tables();
        trial.insert(150);
        trial.create_indexes();
        trial
    }

    fn create_tables(&mut self) {
        let (table, key, columns) = (self.table, self.key_type, desk::columns(self.key_type));
        let names = COLUMNS.map(|(name, ..)| format!("t.{name}")).join(", ");
        let rest = match self.source {
            Source::Table => String::new(),
            // A partition's own policies do not apply to a query on its parent.
            Source::Partitioned => "PARTITION BY HASH (id);
                CREATE TABLE even PARTITION OF docs FOR VALUES WITH (MODULUS 2, REMAINDER 0);
                CREATE TABLE odd PARTITION OF docs FOR VALUES WITH (MODULUS 2, REMAINDER 1);
                ALTER TABLE odd ENABLE ROW LEVEL SECURITY"
                .into(),
            Source::Forced => {
                format!("; ALTER TABLE docs FORCE ROW LEVEL SECURITY, OWNER TO {}", self.desk.roles[0])
            }
            Source::View { by_tenant } => format!(
                "; CREATE TABLE notes(n serial PRIMARY KEY, ticket {key}, tenant int, words text);
                 ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
                 CREATE VIEW docs WITH (security_invoker, security_barrier) AS
                     SELECT t.id, concat_ws(' ', body, string_agg(words, ' ' ORDER BY n)) AS body, hidden, {names}
                     FROM tickets AS t LEFT JOIN notes ON ticket = t.id {} GROUP BY t.id",
                if by_tenant { "AND notes.tenant = t.tenant" } else { "" }
            ),
        };
        self.run(format!(
            "CREATE TABLE shown {columns}; CREATE TABLE {table} {columns} {rest};
             ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; GRANT ALL ON ALL TABLES IN SCHEMA public TO PUBLIC"
        ));
    }

    fn create_indexes(&mut self) {
        let (mut fields, mut options) = (desk::fields(), serde_json::json!({"key": "id"}));
        if self.is_odd {
            fields += ", (100 / level) AS share value";
            options["where"] = "100 / hidden > 9".into();
        }
        self.run(format!("SELECT inlay_create('shown_search', 'shown', '{fields}', '{options}')"));
        if self.table == "tickets" {
            options["watch"] = serde_json::json!({"tickets": "id", "notes": "ticket"});
        }
        self.run(format!("SELECT inlay_create('docs_search', 'docs', '{fields}', '{options}')"));
        let answers =
            |index| ANSWERS.map(|answer| format!("({})::text", answer.replace('@', index)));
        let [own, copy] = ["docs_search", "shown_search"].map(|index| answers(index).join(", "));
        let each: String =
            answers("docs_search").map(|answer| format!("found := found || {answer};")).concat();
        self.desk.db.run(&format!(
            "SET plan_cache_mode = force_generic_plan;
             PREPARE own(text, text, text) AS SELECT unnest(ARRAY[{own}]);
             PREPARE copy(text, text, text) AS SELECT unnest(ARRAY[{copy}]);
             CREATE FUNCTION ask(text, text, text) RETURNS text[] LANGUAGE plpgsql
                 AS $$ DECLARE found text[]; BEGIN {each} RETURN found; END $$"
        ));
    }

    fn run(&mut self, sql: String) {
        self.desk.db.run(self.log.push_mut(sql));
    }

    fn key(&mut self) -> String {
        let number = self.rng.u32(..KEYS);
        match self.key_type {
            "int" => number.to_string(),
            "uuid" => {
                format!("{:08x}-0000-4000-8000-00000000abcd", number.wrapping_mul(0x9E37_79B9))
            }
            _ => format!("ticket number {number}"),
        }
    }

    fn insert(&mut self, rows: usize) {
        let row = |_| {
            let key = format!("'{}'", self.key());
            desk::row(&mut self.rng, &key)
        };
        let rows = (0..rows).map(row).collect::<Vec<_>>().join(", ");
        self.desk
            .db
            .run(&format!("INSERT INTO {} VALUES {rows} ON CONFLICT DO NOTHING", self.table));
    }

    /// Few rows stay in the queue, and many are flushed at the commit.
    fn write(&mut self) {
        self.run("RESET ROLE".into());
        for _ in 0..3 {
            let (table, rows) = (self.table, self.rng.choice([1, 3, 40]).unwrap());
            let keys =
                (0..rows).map(|_| format!("'{}'", self.key())).collect::<Vec<_>>().join(", ");
            let (column, value) = match self.rng.choice(COLUMNS).unwrap() {
                _ if self.is_odd && self.rng.u8(..5) == 0 => self.rng.choice(ODD_VALUES).unwrap(),
                _ if self.rng.bool() => ("tenant", desk::value(&mut self.rng, COLUMNS[0].2)),
                (column, _, values) => (column, desk::value(&mut self.rng, values)),
            };
            let sql = match self.rng.u8(..12) {
                0..3 => return self.insert(rows),
                3 => format!("DELETE FROM {table} WHERE id IN ({keys})"),
                4 => "SELECT inlay_optimize('docs_search')".into(),
                5..8 if table == "tickets" => format!(
                    "INSERT INTO notes(ticket, tenant, words) SELECT id, {}, '{}' FROM tickets WHERE id IN ({keys})",
                    self.rng.u8(1..3),
                    WORDS.text(&mut self.rng, 4)
                ),
                _ => format!("UPDATE {table} SET {column} = {value} WHERE id IN ({keys})"),
            };
            self.run(sql);
        }
    }

    fn condition(&mut self, depth: u8, is_provable: bool) -> String {
        if depth == 0 || self.rng.u8(..3) == 0 {
            let is_opaque = !is_provable && self.rng.u8(..3) == 0;
            let opaque = self.rng.choice(OPAQUE).filter(|_| is_opaque).map(|(sql, _)| sql);
            return format!("({})", opaque.or(self.rng.choice(PROVABLE)).unwrap());
        }
        let [a, b] = [(); 2].map(|()| self.condition(depth - 1, is_provable));
        match self.rng.u8(..9) {
            0..2 => format!("({a} AND {b})"),
            2..5 => format!("({a} OR {b})"),
            5 => format!("(NOT {a})"),
            6 => {
                format!("({a} IS {})", self.rng.choice(["FALSE", "NOT FALSE", "NOT TRUE"]).unwrap())
            }
            7 => format!("(coalesce({a}, {b}))"),
            _ => format!("(CASE WHEN {a} THEN {b} ELSE is_public END)"),
        }
    }

    /// Replaces all policies, and tells whether the new ones must run inside the index.
    fn draw_policies(&mut self) -> bool {
        let (table, is_provable) = (self.table, self.rng.u8(..4) > 0);
        let mut sql = String::new();
        for number in 0..4 {
            sql += &format!("DROP POLICY IF EXISTS p{number} ON {table};");
            if number > 0 && self.rng.bool() {
                continue;
            }
            let kind = if number == 3 { "RESTRICTIVE" } else { "PERMISSIVE" };
            let command =
                self.rng.choice(["ALL", "ALL", "ALL", "SELECT", "SELECT", "UPDATE"]).unwrap();
            let role =
                self.desk.roles.get(self.rng.usize(..8)).map_or("PUBLIC", |role| role).to_owned();
            let condition = self.condition(2, is_provable);
            sql += &format!(
                "CREATE POLICY p{number} ON {table} AS {kind} FOR {command} TO {role} USING {condition};"
            );
        }
        let Source::View { by_tenant } = self.source else {
            self.run(sql);
            return is_provable;
        };
        let [own, other] = [(); 2].map(|()| PROVABLE[self.rng.usize(..16)]);
        let on_notes = self.rng.choice([own, own, own, other, "true"]).unwrap();
        // With no permissive policy for a role, the server applies none of the restrictive ones.
        self.run(format!(
            "{sql} DROP POLICY IF EXISTS own ON tickets; DROP POLICY IF EXISTS own ON notes;
             DROP POLICY IF EXISTS open ON tickets; CREATE POLICY open ON tickets USING (state = 'open');
             CREATE POLICY own ON tickets AS RESTRICTIVE USING ({own});
             CREATE POLICY own ON notes USING ({on_notes})"
        ));
        is_provable && (on_notes == "true" || (by_tenant && on_notes == own))
    }

    fn become_reader(&mut self) {
        self.desk.change_settings(&mut self.rng);
        let role = self.rng.choice(&self.desk.roles).unwrap().clone();
        self.run(format!("SET ROLE {role}"));
    }

    /// Adds a policy that hides nothing, and that the index cannot run.
    fn check_the_other_way(&mut self) {
        let (table, role) =
            (self.table, self.desk.db.lines("SELECT current_user::text", &[]).remove(0));
        self.run(format!(
            "RESET ROLE; CREATE POLICY opaque ON {table} AS RESTRICTIVE USING (random() >= 0);
             CREATE POLICY nothing ON {table} USING (false); SET ROLE {role}"
        ));
        let way = self.check();
        assert!(way.starts_with("by "), "{way}");
        self.run(format!(
            "RESET ROLE; DROP POLICY opaque ON {table}; DROP POLICY nothing ON {table}"
        ));
    }

    /// Returns the way in which the policies were applied.
    fn check(&mut self) -> String {
        let (key, settings) = (self.key(), Settings::new(&[("body", 1.0)]));
        let (db, query) = (&self.desk.db, WORDS.query(&mut self.rng, &settings));
        let key_of = |value: &Value| match self.key_type {
            "int" => vec![KeyPart::Integer(value.text().parse().unwrap())],
            _ => vec![KeyPart::Text(value.text().into())],
        };
        let mut oracle = Oracle::new(settings);
        let indexed = if self.is_odd { "hidden BETWEEN 1 AND 10" } else { "true" };
        let rows = db.rows(&format!("SELECT id::text, body FROM docs WHERE {indexed}"), &[]);
        rows.iter().for_each(|row| oracle.put(key_of(&row[0]), &[Some(row[1].text())]));
        let sql = "SELECT id::text, _score FROM docs_search($1, $2)";
        let hits = db.rows(sql, params![query.text(), query.options()]);
        let hits: Vec<_> = hits.iter().map(|hit| (key_of(&hit[0]), hit[1].real())).collect();
        oracle.check(&query, &hits);
        let terms = db.rows("SELECT * FROM inlay_terms('docs_search')", &[]);
        let terms = terms.iter().map(|row| (row[0].text().to_owned(), row[1].integer()));
        assert!(terms.eq(oracle.vocabulary()), "inlay_terms");

        db.run("DELETE FROM shown; INSERT INTO shown SELECT * FROM docs");
        let key =
            self.rng.choice(&rows).filter(|_| self.rng.bool()).map_or(&*key, |row| row[0].text());
        let arguments =
            [&*query.text(), &query.options(), key].map(|text| db.literal(&text.into()));
        let arguments = arguments.join(", ");
        let right = db.lines(&format!("EXECUTE copy({arguments})"), &[]);
        for asked in
            [format!("EXECUTE own({arguments})"), format!("SELECT unnest(ask({arguments}))")]
        {
            let answers = db.lines(&asked, &[]);
            assert_eq!(answers.len(), ANSWERS.len());
            for ((own, right), answer) in answers.iter().zip(&right).zip(ANSWERS) {
                assert_eq!(own, right, "{answer} in {asked}");
            }
        }
        self.desk.way()
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let last = &self.log[self.log.len().saturating_sub(20).max(1)..];
            eprintln!("{} failed after:\n{}", self.log[0], last.join("\n"));
        }
    }
}
