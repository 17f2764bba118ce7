//! Random migrations and writes, by programs with and without the extension. Nothing is ever repaired.

use fastrand::Rng;
use inlay_tests::Db;
use inlay_tests::history::seeds;
use inlay_tests::rusqlite::Connection;

use crate::support::*;

/// The table `(id, slug, body, …)`, under whatever names and types it has by now.
struct Schema {
    rng: Rng,
    table: String,
    slug: Option<String>,
    body: String,
    body_type: &'static str,
    extras: Vec<String>,
    has_unique_index: bool,
    names_made: u32,
}

impl Schema {
    fn new_name(&mut self) -> String {
        self.names_made += 1;
        format!("name{}", self.names_made)
    }

    fn write(&mut self) -> String {
        let Self { rng, table, body, .. } = self;
        let (id, text) = (rng.u8(1..30), WORDS.text(rng, 4));
        let (slug, value) = match &self.slug {
            Some(slug) => (format!(", {slug}"), format!(", {}", rng.u8(..12))),
            None => Default::default(),
        };
        match rng.u8(..12) {
            0 | 1 => format!("DELETE FROM {table} WHERE id % 29 = {id}"),
            2 | 3 => format!("UPDATE {table} SET {body} = 'fox {text}' WHERE id % 29 = {id}"),
            4 => format!(
                "UPDATE OR REPLACE {table} SET (id{slug}) = ({id}{value}) WHERE id = {}",
                rng.u8(1..30)
            ),
            5 => format!(
                "WITH RECURSIVE s(n) AS (SELECT 100 UNION ALL SELECT n + 1 FROM s WHERE n < {})
                 REPLACE INTO {table} (id, {body}) SELECT n, 'hen {text}' FROM s",
                rng.choice([140, 1300]).unwrap()
            ),
            6 => format!("REPLACE INTO {table} ({body}{slug}) VALUES ('owl {text}'{value})"),
            _ => format!(
                "REPLACE INTO {table} (id, {body}{slug}) VALUES ({id}, 'red {text}'{value})"
            ),
        }
    }

    /// Copies the table in one of the ways that tools do. The body's values come from `source`.
    fn copy(&mut self, source: &str) -> String {
        self.body_type =
            self.rng.choice(["TEXT", "varchar(200)", "TEXT COLLATE NOCASE", ""]).unwrap();
        self.has_unique_index = false;
        let way = self.rng.u8(..if self.table == "docs" { 4 } else { 3 });
        let Self { table, body, body_type, .. } = &*self;
        let slug = String::from_iter(self.slug.iter().map(|name| format!("{name}, ")));
        let extras = String::from_iter(self.extras.iter().map(|name| format!(", {name}")));
        let columns = format!("(id INTEGER PRIMARY KEY, {slug}{body} {body_type}{extras})");
        let rows = format!("SELECT id, {slug}{source}{extras} FROM");
        let aside = format!(
            "ALTER TABLE {table} RENAME TO old; CREATE TABLE {table} {columns};
                             INSERT INTO {table} {rows} old; DROP TABLE old"
        );
        match way {
            0 => format!(
                "CREATE TABLE new {columns}; INSERT INTO new {rows} {table};
                 DROP TABLE {table}; ALTER TABLE new RENAME TO {table}"
            ),
            1 => format!(
                "CREATE TEMP TABLE copy {columns}; INSERT INTO copy {rows} {table}; DROP TABLE {table};
                 CREATE TABLE {table} {columns}; INSERT INTO {table} SELECT * FROM copy; DROP TABLE copy"
            ),
            2 => format!("PRAGMA legacy_alter_table = ON; {aside}; PRAGMA legacy_alter_table = OFF"),
            // This takes the table's last name with it, unless the index has been sealed under that.
            _ => aside,
        }
    }

    fn migration(&mut self) -> String {
        let (table, name) = (self.table.clone(), self.new_name());
        match (self.rng.u8(..12), self.slug.clone()) {
            (0, _) => {
                self.extras.push(name.clone());
                format!("ALTER TABLE {table} ADD {name} DEFAULT 'fox'")
            }
            (1, _) if !self.extras.is_empty() => {
                format!("ALTER TABLE {table} DROP {}", self.extras.remove(0))
            }
            (2, _) => {
                let old = std::mem::replace(&mut self.body, name.clone());
                format!("ALTER TABLE {table} RENAME {old} TO {name}")
            }
            (3, _) => {
                self.table.clone_from(&name);
                format!("ALTER TABLE {table} RENAME TO {name}")
            }
            (4, _) => self.copy(&format!("{} || ' owl'", self.body)),
            (5..9, Some(slug)) if !self.has_unique_index => {
                self.has_unique_index = true;
                format!(
                    "UPDATE {table} SET {slug} = NULL WHERE id NOT IN (SELECT min(id) FROM {table} GROUP BY {slug});
                     CREATE UNIQUE INDEX once ON {table} ({slug})"
                )
            }
            (5 | 6, Some(_)) => {
                self.has_unique_index = false;
                "DROP INDEX once".to_owned()
            }
            (7, Some(slug)) if self.rng.u8(..4) == 0 => {
                (self.slug, self.has_unique_index) = (None, false);
                format!("DROP INDEX once; ALTER TABLE {table} DROP {slug}")
            }
            (9, _) => "DROP TRIGGER IF EXISTS docs_search_before_update".to_owned(),
            (10, _) => {
                format!(
                    "DROP TABLE IF EXISTS docs_search_{}",
                    self.rng.choice(["chunks", "state"]).unwrap()
                )
            }
            _ => "VACUUM".to_owned(),
        }
    }

    #[track_caller]
    fn check(&self, db: &Db) {
        let rows = format!("(SELECT id, {} AS body FROM {})", self.body, self.table);
        assert_exact_on(db, "docs_search", "id", &rows);
    }
}

#[test]
fn answers_are_right_whoever_migrates_and_writes() {
    for seed in seeds(20) {
        let app = db_with(&format!(
            "CREATE TABLE docs(id INTEGER PRIMARY KEY, slug, body TEXT); {ANIMALS}; {CREATE}"
        ));
        let (plain, reader) = (Connection::open(app.name()).unwrap(), read_only(&app));
        plain.execute_batch("PRAGMA synchronous = OFF").unwrap();
        let mut schema = Schema {
            rng: Rng::with_seed(seed),
            table: "docs".into(),
            slug: Some("slug".into()),
            body: "body".into(),
            body_type: "TEXT",
            extras: Vec::new(),
            has_unique_index: false,
            names_made: 0,
        };
        println!("seed {seed}");
        for _ in 0..120 {
            let is_migration = schema.rng.u8(..3) == 0;
            let sql = if is_migration { schema.migration() } else { schema.write() };
            let has_extension = schema.rng.bool();
            println!("{has_extension}: {sql}");
            if has_extension {
                app.run(&sql);
            } else {
                // A connection learns of another's change to the schema only by reading.
                plain
                    .execute_batch(&format!("SELECT 1 FROM sqlite_schema WHERE 0; {sql}"))
                    .unwrap();
            }
            match schema.rng.u8(..8) {
                0 | 1 => schema.check(&reader),
                2 => schema.check(&app),
                3 => {
                    println!("a search that may write");
                    found(&app, "fox");
                    assert_eq!(problem(&reader), None);
                    schema.check(&reader);
                }
                _ => {}
            }
        }
        assert_eq!(app.lines("SELECT * FROM inlay_verify('docs_search')", &[]), [""; 0]);
    }
}
