//! A help desk with UUID keys and 2,000 tenants: row-level security, the option `tenant`, and the
//! joins that an ORM writes.

use anyhow::{Context, Result, ensure};
use inlay_tests::{Db, Value};

use super::collections::{Keys, generated, sample_queries};
use super::timing::time_checked;
use crate::corpus::{Passage, QueryKind, scatter};
use crate::engines::Engine::{self, Gin, Postgres, Sqlite};
use crate::engines::rows::{Rows, fill, prepare};
use crate::engines::{Hit, SqlStore};
use crate::exact::{self, Case, Expected};
use crate::report::Target::{AtMost, Lower};
use crate::report::{Table, ratio};
use crate::workshop::Workshop;

const LIMIT: usize = 20;
const TENANTS: usize = 2000;
/// The first tenants have so many rows in a table of any size, and must be this many times as fast
/// as GIN. The others share the rest.
const MEASURED: [(usize, f64); 2] = [(55_000, 50.0), (80, 1.0)];
/// More than a connection keeps the statistics of.
const TAKING_TURNS: usize = 100;

const GIN: &str = "
    CREATE EXTENSION btree_gin;
    ALTER TABLE docs ADD words tsvector GENERATED ALWAYS AS (
        setweight(to_tsvector('english', title), 'A') || to_tsvector('english', body)) STORED;
    CREATE INDEX docs_search ON docs USING gin (tenant_id, words)";
const POLICY: &str = "
    DO $$ BEGIN CREATE ROLE agent; EXCEPTION WHEN duplicate_object THEN END $$;
    GRANT SELECT ON docs TO agent; ALTER TABLE docs ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON docs USING (tenant_id = current_setting('app.tenant')::int)";

/// One tenant's rows, and searches of them.
struct Tenant {
    number: usize,
    /// In the order of its passages.
    ids: Vec<i64>,
    cases: Vec<Case>,
}

/// Fills one table with one engine's times.
struct Desk<'a> {
    shop: &'a Workshop<'a>,
    table: &'a mut Table,
    engine: Engine,
    db: &'a Db,
}

pub fn run(shop: &Workshop) -> Result<Vec<Table>> {
    shop.options.tickets.iter().map(|&rows| measure(shop, rows)).collect()
}

fn measure(shop: &Workshop, rows: usize) -> Result<Table> {
    ensure!(rows >= 100_000, "--tickets must be at least 100000");
    let (passages, owners) = (generated(shop.passages()?, rows), owners(rows));
    let tenant = |number, queries| Tenant::new(shop, (&passages, &owners), number, queries);
    let measured = [tenant(0, usize::MAX)?, tenant(1, usize::MAX)?];
    let others: Vec<Tenant> = (2..2 + TAKING_TURNS).map(|n| tenant(n, 1)).collect::<Result<_>>()?;
    let mut table = Table::new(format!("{rows} tickets of {TENANTS} tenants, top {LIMIT}, µs"));
    for engine in shop.engines(|engine| engine.is_inlay() || engine == Gin) {
        let build = |name: &str| Ok(build(shop, engine, name, &passages, &owners)?.into());
        let store = shop.kept(engine, &format!("desk{rows}"), build)?.into_sql();
        let mut desk = Desk { shop, table: &mut table, engine, db: &store.db };
        if engine.is_inlay() {
            for tenant in &measured {
                desk.time_the_option(tenant)?;
                desk.time_ordinary_sql(tenant)?;
            }
        }
        if engine.on_postgres() {
            desk.db.run("SET ROLE agent");
            for (tenant, (rows, wanted)) in measured.iter().zip(MEASURED) {
                let times = desk.under_policy(tenant.cases.iter().map(|case| (tenant, case)))?;
                let row = desk.table.row(&format!("{rows} rows: under a policy"));
                row.set_samples(engine, times).aim(&[Lower(Postgres, Gin, wanted)]);
            }
            let times = desk.under_policy(others.iter().map(|own| (own, &own.cases[0])))?;
            let row = desk.table.row("another tenant for each search, with its `SET`");
            row.set_samples(engine, times).aim(&[Lower(Postgres, Gin, 1.0)]);
        }
        if engine == Postgres {
            desk.time_listing_keys(&measured[0])?;
        }
    }
    Ok(table)
}

/// Each row's tenant.
fn owners(rows: usize) -> Vec<usize> {
    let measured = MEASURED.iter().zip(0..).flat_map(|(own, number)| vec![number; own.0]);
    let mut owners: Vec<usize> = measured.chain((2..TENANTS).cycle()).take(rows).collect();
    fastrand::Rng::with_seed(0).shuffle(&mut owners);
    owners
}

fn build(
    shop: &Workshop,
    engine: Engine,
    name: &str,
    passages: &[Passage],
    owners: &[usize],
) -> Result<SqlStore> {
    let store = shop.load(engine, name, &[])?.into_sql();
    let (db, key) = (&store.db, store.db.pick("text", "uuid"));
    db.run(&format!(
        "DROP TABLE docs; CREATE TABLE docs (
             id {key} NOT NULL PRIMARY KEY, title text, body text, tenant_id integer, state integer)"
    ));
    let row = |((id, passage), &owner): ((i64, &Passage), &usize)| {
        let [owner, state] = [owner, scatter(id as usize, 2) % 5].map(|own| (own as i64).into());
        vec![
            Keys::Uuid.spell(id).into(),
            (&passage.title).into(),
            (&passage.body).into(),
            owner,
            state,
        ]
    };
    fill(db, "docs", 5, (1..).zip(passages).zip(owners).map(row))?;
    let inlay = format!(
        r#"SELECT inlay_create('docs_search', 'docs', 'title^{}, body, tenant_id value, state value',
               '{{"tenant": "tenant_id"}}')"#,
        shop.options.title_weight
    );
    db.try_run(if engine == Gin { GIN } else { &inlay })?;
    db.run("CREATE INDEX by_tenant ON docs (tenant_id); ANALYZE docs");
    if engine.on_postgres() {
        db.run(POLICY);
    }
    store.settle();
    Ok(store)
}

impl Tenant {
    /// With up to so many queries of words from its own rows.
    fn new(
        shop: &Workshop,
        (passages, owners): (&[Passage], &[usize]),
        number: usize,
        most_queries: usize,
    ) -> Result<Self> {
        let own = (1..).zip(passages).zip(owners).filter(|(_, owner)| **owner == number);
        let (ids, own): (Vec<i64>, Vec<Passage>) =
            own.map(|((id, it), _)| (id, it.clone())).unzip();
        let mut queries = sample_queries(shop, &own, "a-z")?;
        queries.retain(|own| matches!(own.kind, QueryKind::Word | QueryKind::Any | QueryKind::All));
        fastrand::Rng::with_seed(number as u64).shuffle(&mut queries);
        queries.truncate(most_queries);
        let weight = shop.options.title_weight;
        let answers = exact::answers(&own, &queries, weight, |_, hits| Expected::new(hits));
        Ok(Self { number, ids, cases: queries.into_iter().zip(answers).collect() })
    }

    fn check(&self, expected: &Expected, rows: &Rows) -> Result<()> {
        let hits = rows.iter().map(|row| Ok((Keys::read(&row[0])?, row[1].real())));
        let holder = |own: i64| Keys::number(self.ids[own as usize - 1]);
        expected.check(&hits.collect::<Result<Vec<Hit>>>()?, LIMIT, holder)
    }
}

impl Desk<'_> {
    /// Times a statement whose parameter is each of a tenant's queries.
    fn time(
        &self,
        tenant: &Tenant,
        sql: &str,
        mut check: impl FnMut(usize, &Rows) -> Result<()>,
    ) -> Result<Vec<f64>> {
        let statement = prepare(self.db, sql)?;
        let texts = tenant.cases.iter().map(|(query, _)| [query.web_syntax()]);
        time_checked(self.shop, texts, |texts| statement(texts), &mut check)
            .with_context(|| format!("{}: {sql}", self.engine))
    }

    fn time_the_option(&mut self, tenant: &Tenant) -> Result<()> {
        let options = format!(r#"'{{"tenant": {}}}'"#, tenant.number);
        let top = self.time(tenant, &top(&format!("docs_search($1, {options})")), |at, rows| {
            tenant.check(&tenant.cases[at].1, rows)
        })?;
        let sums_to_count = |at: usize, rows: &Rows| {
            let count: i64 = rows.iter().map(|row| row[0].integer()).sum();
            ensure!(count as usize == tenant.cases[at].1.count, "a wrong count: {rows:?}");
            Ok(())
        };
        let count = format!("SELECT inlay_count('docs_search', $1, {options})");
        let facets =
            format!("SELECT count FROM inlay_facets('docs_search', $1, 'state', {options})");
        let [count, facets] = [count, facets].map(|sql| self.time(tenant, &sql, sums_to_count));
        for (label, times) in [("", top), (", count", count?), (", facets", facets?)] {
            let label = format!("{} rows: the option `tenant`{label}", tenant.ids.len());
            self.table.row(&label).set_samples(self.engine, times);
        }
        Ok(())
    }

    /// Each statement must give what the option `filter` does.
    fn time_ordinary_sql(&mut self, tenant: &Tenant) -> Result<()> {
        let (number, rows, mut right) = (tenant.number, tenant.ids.len(), Vec::new());
        let filtered = format!(r#"docs_search($1, '{{"filter": {{"tenant_id": {number}}}}}')"#);
        let rest = format!("ORDER BY 2 DESC, id LIMIT {LIMIT}");
        let sql = format!("SELECT CAST(id AS text) AS key, _score, title FROM {filtered} {rest}");
        let by_option = self.time(tenant, &sql, |at, rows| {
            ensure!(at == right.len(), "the answer has changed");
            right.push(rows.clone());
            Ok(())
        })?;
        let label = format!("{rows} rows: the option `filter`, with titles");
        self.table.row(&label).set_samples(self.engine, by_option.clone());

        let score = "inlay_score('docs_search', $1, id)";
        let join =
            |on| format!("_score, docs.title FROM docs_search($1) JOIN docs USING ({on}) WHERE");
        let scored = format!("{score}, title FROM docs WHERE {score} IS NOT NULL AND");
        let other = match self.engine {
            Postgres => ("`inlay_score`", scored),
            _ => ("a join on the tenant too", join("id, tenant_id")),
        };
        for (name, sql) in [("a join", join("id")), other] {
            let sql =
                format!("SELECT CAST(id AS text) AS key, {sql} docs.tenant_id = {number} {rest}");
            let times = self.time(tenant, &sql, |at, rows| {
                ensure!(
                    right.get(at).is_none_or(|right| right == rows),
                    "a wrong answer: {rows:?}"
                );
                Ok(())
            })?;
            let row = self.table.row(&format!("{rows} rows: {name}, × `filter`"));
            row.set(self.engine, ratio(&times, &by_option));
            row.aim(&[AtMost(Sqlite, 2.5), AtMost(Postgres, 2.5)]);
        }
        Ok(())
    }

    /// A change of tenant is timed with the search that follows it.
    fn under_policy<'t>(
        &self,
        searches: impl Iterator<Item = (&'t Tenant, &'t Case)>,
    ) -> Result<Vec<f64>> {
        let gin = format!(
            "SELECT id::text, ts_rank(words, to_tsquery('english', $1))::float8 FROM docs
             WHERE words @@ to_tsquery('english', $1) ORDER BY 2 DESC LIMIT {LIMIT}"
        );
        let is_gin = self.engine == Gin;
        let search = prepare(self.db, &if is_gin { gin } else { top("docs_search($1)") })?;
        let set = prepare(self.db, "SELECT set_config('app.tenant', $1, false)")?;
        let (searches, current) = (Vec::from_iter(searches), std::cell::Cell::new(None));
        let ask = |&mut &(tenant, (query, _)): &mut &(&Tenant, &Case)| {
            if current.replace(Some(tenant.number)) != Some(tenant.number) {
                set(&[tenant.number.to_string()])?;
            }
            let operator = if query.kind == QueryKind::All { " & " } else { " | " };
            search(&[if is_gin { query.words.join(operator) } else { query.web_syntax() }])
        };
        time_checked(self.shop, &searches, ask, |at, rows| {
            let (tenant, (_, expected)) = searches[at];
            if is_gin { Ok(()) } else { tenant.check(expected, rows) }
        })
    }

    /// Under a policy that reads no value field alone.
    fn time_listing_keys(&mut self, tenant: &Tenant) -> Result<()> {
        self.db.run(&format!(
            "BEGIN; RESET ROLE; ALTER POLICY own ON docs USING (tenant_id = {} AND title IS NOT NULL);
             SET ROLE agent",
            tenant.number
        ));
        let check = |at: usize, rows: &Rows| tenant.check(&tenant.cases[at].1, rows);
        let times = self.time(tenant, &top("docs_search($1)"), check)?;
        let plain = self.time(tenant, "SELECT count(id) FROM docs WHERE $1 <> ''", |_, rows| {
            ensure!(rows[0] == [Value::from(tenant.ids.len() as i64)], "a wrong count: {rows:?}");
            Ok(())
        })?;
        self.db.run("ROLLBACK");
        let label = format!("{} rows: by listing keys", tenant.ids.len());
        let row = self.table.row(&format!("{label}, × `SELECT count(id)`"));
        row.set(Postgres, ratio(&times, &plain)).aim(&[AtMost(Postgres, 3.0)]);
        self.table.row(&label).set_samples(Postgres, times);
        Ok(())
    }
}

fn top(search: &str) -> String {
    format!("SELECT CAST(id AS text), _score FROM {search} ORDER BY _score DESC LIMIT {LIMIT}")
}
