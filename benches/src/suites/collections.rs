//! Building and searching tables of other sizes, lengths, keys and languages than the corpus has.

use std::convert::identity;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use inlay_tests::Value;

use super::search::{self, of_kind};
use super::statements::{self, TOP_TEN};
use super::timing::time_checked;
use super::{relevance, timed, ukrainian};
use crate::corpus::{Passage, Query, scatter};
use crate::engines::Engine::{self, FasterPeer, Postgres, Sqlite};
use crate::engines::rows::{Rows, fill, prepare};
use crate::engines::{Ask, Hit, SqlStore};
use crate::exact::Case;
use crate::report::Table;
use crate::report::Target::{AtMost, Lower, Near};
use crate::usage::{extra_megabytes, processor_seconds};
use crate::workshop::Workshop;
use crate::{chosen, spelling};

/// Of the corpus, for the tables that differ in keys or in length.
const PASSAGES: usize = 200_000;
const LONG_WORDS: usize = 5000;
/// A generated row has two runs of this many words.
const RUN_WORDS: usize = 10;
/// Of each kind. Scoring ten million rows for the right answers is slow.
const GENERATED_QUERIES: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub enum Keys {
    Integer,
    Text,
    Uuid,
}

struct Collection<'a> {
    /// For what is kept of it.
    name: &'a str,
    passages: &'a [Passage],
    keys: Keys,
    queries: Vec<Query>,
}

pub fn corpora(shop: &Workshop) -> Result<Vec<Table>> {
    let first = &shop.passages()?[..PASSAGES.min(shop.rows())];
    let mut tables = Vec::new();
    let mut add = |title, name, passages: &[Passage], keys, queries| {
        tables.extend(Collection { name, passages, keys, queries }.measure(shop, title)?);
        anyhow::Ok(())
    };
    add("passages with integer keys", "first", first, Keys::Integer, shop.queries()?)?;
    add("passages with text keys", "first", first, Keys::Text, shop.queries()?)?;
    add("passages with UUID keys", "first", first, Keys::Uuid, shop.queries()?)?;
    add("documents of 5,000 words", "long", &joined(first), Keys::Integer, shop.queries()?)?;
    if let Some(data) = &shop.options.data {
        let abstracts = abstracts(data)?;
        let queries = sample_queries(shop, &abstracts, "a-z")?;
        add(
            "abstracts of the judged collections",
            "abstracts",
            &abstracts,
            Keys::Integer,
            queries,
        )?;
        let paragraphs = paragraphs(&ukrainian::passages(data)?);
        let queries = sample_queries(shop, &paragraphs, "а-яіїєґ")?;
        add("Ukrainian paragraphs", "ukrainian", &paragraphs, Keys::Integer, queries)?;
    }
    Ok(tables)
}

pub fn scale(shop: &Workshop) -> Result<Vec<Table>> {
    let mut queries = shop.queries()?;
    queries.truncate(5 * GENERATED_QUERIES);
    let name = &format!("from{}generated", shop.rows());
    let passages =
        generated(shop.passages()?, shop.options.sizes.iter().copied().max().unwrap_or(0));
    let measure = |&rows: &usize| {
        let (passages, queries) = (&passages[..rows], queries.clone());
        Collection { name, passages, keys: Keys::Integer, queries }.measure(shop, "generated rows")
    };
    let tables = shop.options.sizes.iter().map(measure).collect::<Result<Vec<_>>>()?;
    Ok(tables.into_iter().flatten().collect())
}

impl Collection<'_> {
    fn measure(self, shop: &Workshop, title: &str) -> Result<[Table; 2]> {
        let Self { passages, keys, .. } = self;
        let mut table = Table::new(format!("{} {title}", passages.len()));
        let name = format!("{}{}", self.name, passages.len());
        let cases = shop.answer(&name, || Ok(passages), self.queries.clone())?;
        let targets = [Lower(Sqlite, FasterPeer, 1.3), Near(Postgres, Sqlite, 1.2, 50.0)];
        let mut builds = Table::new(format!("Building {} {title}", passages.len()));
        for engine in shop.inlay_and_libraries() {
            let store = match engine.is_inlay() {
                false => shop.kept(engine, &name, |name| {
                    let mut store = shop.load(engine, name, passages)?;
                    store.index(passages, shop.options.title_weight).map(|()| store)
                })?,
                true => self.build(shop, engine, &mut builds)?.into(),
            };
            for kind in chosen(&shop.options.kind) {
                let cases = of_kind(&cases, kind);
                let times = match store.as_sql() {
                    Some(store) if keys != Keys::Integer => time_by_key(shop, store, &cases),
                    _ => search::time(shop, engine, &store, &cases, Ask::Top(10), identity),
                };
                let label = format!("top 10, {}, µs", spelling(&kind));
                let times = times.with_context(|| format!("{engine}: {title}"))?;
                table.row(&label).set_samples(engine, times).add_faster_peer().aim(&targets);
            }
            if engine.is_inlay() {
                let store = store.into_sql();
                if keys == Keys::Integer {
                    let time = time_select(shop, &store, passages.len())?;
                    builds.row("for scale: `SELECT` by primary key, µs").set_samples(engine, time);
                }
                store.remove(shop)?;
            }
        }
        table.add_geometric_mean(&[Lower(Sqlite, FasterPeer, 2.0)]);
        for engine in shop.engines(|engine| engine == Engine::Fts5 && keys == Keys::Integer) {
            let store = shop.load(engine, "scratch", passages)?.into_sql();
            let seconds = timed(|| store.index(shop.options.title_weight))?.1 / 1e6;
            builds.row("build, s").set(engine, seconds).aim(&[Lower(Sqlite, engine, 3.0)]);
            store.remove(shop)?;
        }
        Ok([table, builds])
    }

    fn build(&self, shop: &Workshop, engine: Engine, table: &mut Table) -> Result<SqlStore> {
        let has_integers = self.keys == Keys::Integer;
        let loaded = if has_integers { self.passages } else { &[] };
        let store = shop.load(engine, "scratch", loaded)?.into_sql();
        if !has_integers {
            let key = if self.keys == Keys::Uuid { store.db.pick("text", "uuid") } else { "text" };
            store.db.run(&format!(
                "DROP TABLE docs; CREATE TABLE docs (id {key} NOT NULL PRIMARY KEY, title text, body text)"
            ));
            let row = |(id, Passage { title, body }): (i64, &Passage)| {
                vec![self.keys.spell(id).into(), title.into(), body.into()]
            };
            fill(&store.db, "docs", 3, (1..).zip(self.passages).map(row))?;
            store.settle();
        }
        let (pid, weight) = (store.pid(), shop.options.title_weight);
        let before = processor_seconds(pid);
        let (timing, memory) = extra_megabytes(pid, || timed(|| store.index(weight)));
        let working = processor_seconds(pid) - before;
        let text: usize = self.passages.iter().map(|it| it.title.len() + it.body.len()).sum();
        table.row("build, s").set(engine, timing?.1 / 1e6);
        table.row("processor time for 1 MB of text, ms").set(engine, working * 1e9 / text as f64);
        let bounded = [AtMost(Sqlite, 512.0), AtMost(Postgres, 512.0)];
        table.row("extra memory, MB").set(engine, memory).aim(&bounded);
        table.row("size, MB").set(engine, store.status("bytes") / 1e6);
        table.row("segments").set(engine, store.status("segments"));
        store.settle();
        Ok(store)
    }
}

impl Keys {
    /// A row's key starts with this number, so keys are in its order and not in the rows'.
    pub fn number(id: i64) -> i64 {
        (scatter(id as usize, 0) >> 1) as i64
    }

    pub fn spell(self, id: i64) -> String {
        let digits = format!("{:016x}{:016x}", Self::number(id), scatter(id as usize, 1));
        match self {
            Self::Uuid => [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-"),
            _ => format!("manuals/{}.html", &digits[..16]),
        }
    }

    pub fn read(key: &Value) -> Result<i64> {
        let digits = key.text().trim_start_matches("manuals/").replace('-', "");
        Ok(i64::from_str_radix(digits.get(..16).context("a short key")?, 16)?)
    }
}

fn time_by_key(shop: &Workshop, store: &SqlStore, cases: &[&Case]) -> Result<Vec<f64>> {
    statements::time(shop, &store.db, TOP_TEN, cases, |at, rows: &Rows| {
        let hits = rows.iter().map(|row| Ok((Keys::read(&row[0])?, row[1].real())));
        cases[at].1.check(&hits.collect::<Result<Vec<Hit>>>()?, 10, Keys::number)
    })
}

fn time_select(shop: &Workshop, store: &SqlStore, rows: usize) -> Result<Vec<f64>> {
    let select =
        prepare(&store.db, "SELECT title FROM docs WHERE id = CAST(CAST($1 AS text) AS bigint)")?;
    let ids = (0..100).map(|at| [(scatter(at, 3) % rows + 1).to_string()]);
    time_checked(
        shop,
        ids,
        |id| select(id),
        |_, found| {
            ensure!(found.len() == 1, "{found:?}");
            Ok(())
        },
    )
}

/// Neighbouring passages, as documents of [`LONG_WORDS`].
fn joined(passages: &[Passage]) -> Vec<Passage> {
    let (mut documents, mut words) = (Vec::new(), LONG_WORDS);
    for passage in passages {
        if words >= LONG_WORDS {
            documents.push(Passage { title: passage.title.clone(), body: String::new() });
            words = 0;
        }
        let last = documents.len() - 1;
        documents[last].body.extend([&passage.body, "\n"]);
        words += passage.body.split_whitespace().count();
    }
    documents
}

/// Each row has the title of a random passage, runs of words from two, and a code of six letters
/// in one row of ten, so that the vocabulary keeps growing as a real one does.
pub fn generated(passages: &[Passage], rows: usize) -> Vec<Passage> {
    let mut rng = Rng::with_seed(0);
    let row = |id: usize| {
        let sources = [(); 2].map(|()| &passages[rng.usize(..passages.len())]);
        let mut body = String::new();
        for Passage { body: text, .. } in sources {
            let rest = &text[text.floor_char_boundary(rng.usize(..=text.len() / 2))..];
            rest.split(' ').skip(1).take(RUN_WORDS).for_each(|word| body.extend([word, " "]));
        }
        if id.is_multiple_of(10) {
            body.extend((0..6).map(|_| rng.lowercase()));
        }
        Passage { title: sources[0].title.clone(), body }
    };
    (0..rows).map(row).collect()
}

fn abstracts(data: &Path) -> Result<Vec<Passage>> {
    let folders = relevance::collections(data)?;
    let each = folders.iter().map(|folder| Ok(relevance::read(folder)?.0));
    Ok(each.collect::<Result<Vec<_>>>()?.concat())
}

fn paragraphs(texts: &[Passage]) -> Vec<Passage> {
    let lines = texts.iter().flat_map(|text| text.body.lines()).filter(|line| !line.is_empty());
    lines.map(|line| Passage { title: String::new(), body: line.to_owned() }).collect()
}

pub fn sample_queries(shop: &Workshop, passages: &[Passage], letters: &str) -> Result<Vec<Query>> {
    let (path, lines) = (shop.path("sample.jsonl"), passages.iter().map(serde_json::to_string));
    fs::write(&path, lines.collect::<Result<Vec<_>, _>>()?.join("\n"))?;
    shop.sample_queries(&path, letters)
}
