//! The query language beyond plain words, and snippets. Each answer of Inlay's is checked against
//! brute force.

use std::cell::LazyCell;
use std::convert::identity;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use tantivy::Term;
use tantivy::collector::TopDocs;
use tantivy::query::{BooleanQuery, FuzzyTermQuery, MoreLikeThisQuery, Query, QueryParser};
use tantivy::snippet::SnippetGenerator;

use super::timing::time_searches;
use crate::corpus::{self, Passage, QueryKind, SearchOptions};
use crate::engines::Engine::{Fts5, Gin, Sqlite, Tantivy};
use crate::engines::{Ask, Prepared, SqlStore, Store, TantivyStore};
use crate::exact::{Concordance, Expected};
use crate::report::Table;
use crate::report::Target::Lower;
use crate::workshop::Workshop;

const LIMIT: usize = 10;
/// Tantivy measures a snippet in characters. This is about 24 words.
const SNIPPET_CHARACTERS: usize = 150;

#[derive(Hash)]
enum Case {
    Prefix(String),
    /// A word, and the start of the next.
    Typing(String, String),
    Fuzzy(String),
    /// `(a OR b) AND c NOT d`
    Boolean([String; 4]),
    /// A row's index.
    Like(usize),
    Snippets(String),
}

pub fn run(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("Query language, top 10, µs");
    let engines = shop.engines(|engine| engine != Gin).into_iter();
    let stores: Vec<_> = engines
        .map(|engine| Ok((engine, shop.fresh(engine, shop.rows())?)))
        .collect::<Result<_>>()?;
    let passages = shop.passages()?;
    let concordance = LazyCell::new(|| Concordance::new(passages, shop.options.title_weight, None));
    let source = include_str!("language.rs");
    for (label, cases) in cases(shop)?.into_iter().filter(|row| row.0.contains(&shop.options.only))
    {
        let expected: Vec<Expected> = shop.remembered((&cases, shop.rows(), source), || {
            Ok(cases.iter().map(|case| case.answer(&concordance, passages)).collect())
        })?;
        for (engine, store) in &stores {
            let searches = cases.iter().map(|case| match store {
                Store::Tantivy(store) => case.on_tantivy(store, passages).map(Some),
                Store::Sql(store) if *engine == Fts5 => case.on_fts5(store),
                Store::Sql(store) => case.on_inlay(store).map(Some),
                Store::Lucene(_) => Ok(None),
            });
            if let Some(searches) = searches.collect::<Result<Option<Vec<_>>>>()? {
                let searches = searches.into_iter().zip(&expected).collect();
                let samples = time_searches(shop, *engine, searches, Ask::Top(LIMIT), identity)
                    .with_context(|| format!("{engine}: {label}"))?;
                table.row(label).set_samples(*engine, samples).aim(&[Lower(Sqlite, Tantivy, 2.0)]);
            }
        }
    }
    table.note(
        "Inlay and FTS5 rank the rows that a prefix matches, and Inlay those of a typing error; \
         Tantivy gives them all one score. Both peers match stems, where Inlay matches words as \
         written. Tantivy is handed the texts for `like` and snippets; the others read their table.",
    );
    Ok(table)
}

fn cases(shop: &Workshop) -> Result<Vec<(&'static str, Vec<Case>)>> {
    let (mut rng, wanted) = (Rng::with_seed(shop.options.seed), shop.options.queries as usize);
    let of_kind = shop.cases()?.iter().filter(|(query, _)| query.kind == QueryKind::Any);
    let lists: Vec<&Vec<String>> = of_kind.map(|(query, _)| &query.words).collect();
    let prefixes = |letters: usize| {
        lists.iter().map(|words| Case::Prefix(words[0][..letters].into())).collect()
    };
    let mut mistyped = |letters: std::ops::Range<usize>| {
        let words = lists.iter().copied().flatten().filter(|word| letters.contains(&word.len()));
        let mistype = |word: &String| {
            let (mut letters, at) = (word.chars().collect::<Vec<_>>(), rng.usize(1..word.len()));
            if rng.bool() {
                letters.swap(at - 1, at)
            } else {
                letters[at] = rng.lowercase()
            }
            Case::Fuzzy(letters.into_iter().collect())
        };
        words.take(wanted).map(mistype).collect()
    };
    let (short, long) = (mistyped(5..9), mistyped(9..usize::MAX));
    let typing = |words: &&Vec<String>| {
        Case::Typing(words[0].clone(), words[1][..rng.usize(1..=words[1].len())].into())
    };
    let typing = lists.iter().map(typing).collect();
    let boolean = |(one, next): (&&Vec<String>, &&Vec<String>)| {
        Case::Boolean([&one[0], &next[0], &one[1], &next[1]].map(String::clone))
    };
    Ok(vec![
        ("prefix, 1 letter", prefixes(1)),
        ("prefix, 3 letters", prefixes(3)),
        ("prefix, 5 letters", prefixes(5)),
        ("as you type, the second word", typing),
        ("fuzzy, 1 error allowed", short),
        ("fuzzy, 2 errors allowed", long),
        (
            "`(a OR b) AND c NOT d`",
            lists.iter().zip(lists.iter().cycle().skip(1)).map(boolean).collect(),
        ),
        ("`like`", (0..wanted).map(|_| Case::Like(rng.usize(..shop.rows()))).collect()),
        (
            "a word, with snippets",
            lists.iter().map(|words| Case::Snippets(words[0].clone())).collect(),
        ),
    ])
}

fn typos(word: &str) -> u8 {
    if word.len() < 9 { 1 } else { 2 }
}

impl Case {
    fn answer(&self, all: &Concordance, passages: &[Passage]) -> Expected {
        let any = |words: &[&String], options| {
            let words = words.iter().copied().cloned().collect();
            all.matches(&corpus::Query { kind: QueryKind::Any, words }, options)
        };
        let plain = SearchOptions::DEFAULT;
        Expected::new(match self {
            Self::Prefix(start) => all.matches_of_prefix(start),
            Self::Typing(word, start) => {
                any(&[word, start], SearchOptions { prefix: true, ..plain })
            }
            Self::Fuzzy(word) => any(&[word], SearchOptions { fuzzy: true, ..plain }),
            Self::Boolean(words) => all.matches_of_boolean(words),
            Self::Like(liked) => all.matches_of_like(passages, *liked),
            Self::Snippets(word) => any(&[word], plain),
        })
    }

    fn on_inlay<'a>(&self, store: &'a SqlStore) -> Result<Prepared<'a>> {
        let (search, text) = match self {
            Self::Prefix(start) => ("($1)", format!("{start}*")),
            Self::Typing(word, start) => (r#"($1, '{"prefix": true}')"#, format!("{word} {start}")),
            Self::Fuzzy(word) => (r#"($1, '{"fuzzy": true}')"#, word.clone()),
            Self::Boolean([a, b, c, d]) => ("($1)", format!("({a} OR {b}) AND {c} NOT {d}")),
            Self::Like(row) => ("('', $1)", format!(r#"{{"like": {}}}"#, row + 1)),
            // A snippet without a mark would lose its row, and so fail the check.
            Self::Snippets(word) => (
                "($1) WHERE inlay_snippet('docs_search', $1, title || ' ' || body) LIKE '%<mark>%'",
                word.clone(),
            ),
        };
        store.prepare_sql(
            format!(
                "SELECT id, _score FROM docs_search{search} ORDER BY _score DESC LIMIT {LIMIT}"
            ),
            text,
        )
    }

    fn on_fts5<'a>(&self, store: &'a SqlStore) -> Result<Option<Prepared<'a>>> {
        let (shown, text) = match self {
            Self::Prefix(start) => ("rank", format!("{start}*")),
            Self::Typing(word, start) => ("rank", format!("{word} OR {start}*")),
            Self::Boolean([a, b, c, d]) => ("rank", format!("({a} OR {b}) AND {c} NOT {d}")),
            Self::Snippets(word) => {
                ("length(snippet(docs_search, -1, '<mark>', '</mark>', '…', 24))", word.clone())
            }
            Self::Fuzzy(_) | Self::Like(_) => return Ok(None),
        };
        let sql = format!("SELECT rowid, {shown} FROM docs_search($1) ORDER BY rank LIMIT {LIMIT}");
        store.prepare_sql(sql, text).map(Some)
    }

    fn on_tantivy<'a>(
        &'a self,
        store: &'a TantivyStore,
        passages: &'a [Passage],
    ) -> Result<Prepared<'a>> {
        let (searcher, index) = (store.searcher(), store.searcher().index());
        let field = index.schema().get_field("text")?;
        let (parser, mut analyzer) =
            (QueryParser::for_index(index, vec![field]), index.tokenizer_for_field(field)?);
        let prefix = move |start: &str| -> Box<dyn Query> {
            Box::new(FuzzyTermQuery::new_prefix(Term::from_field_text(field, start), 0, true))
        };
        let text_of = |passage: &Passage| format!("{} {}", passage.title, passage.body);
        Ok(Box::new(move || {
            let query: Box<dyn Query> = match self {
                Self::Prefix(start) => prefix(start),
                Self::Typing(word, start) => {
                    Box::new(BooleanQuery::union(vec![parser.parse_query(word)?, prefix(start)]))
                }
                Self::Fuzzy(word) => {
                    let mut stems = analyzer.token_stream(word);
                    let Some(stem) = stems.next() else { bail!("{word} has no stem") };
                    Box::new(FuzzyTermQuery::new(
                        Term::from_field_text(field, &stem.text),
                        typos(word),
                        true,
                    ))
                }
                Self::Boolean([a, b, c, d]) => {
                    parser.parse_query(&format!("+({a} {b}) +{c} -{d}"))?
                }
                Self::Like(row) => Box::new(
                    MoreLikeThisQuery::builder()
                        .with_min_doc_frequency(2)
                        .with_min_term_frequency(1)
                        .with_max_query_terms(25)
                        .with_document_fields(vec![(field, vec![text_of(&passages[*row]).into()])]),
                ),
                Self::Snippets(word) => parser.parse_query(word)?,
            };
            let best = searcher.search(&query, &TopDocs::with_limit(LIMIT).order_by_score())?;
            if let Self::Snippets(_) = self {
                let mut generator = SnippetGenerator::create(searcher, &*query, field)?;
                generator.set_max_num_chars(SNIPPET_CHARACTERS);
                for (_, at) in &best {
                    let passage = &passages[store.id(at.doc_id.into())? as usize - 1];
                    ensure!(
                        generator.snippet(&text_of(passage)).to_html().contains("<b>"),
                        "no mark"
                    );
                }
            }
            Ok(best.iter().map(|(score, at)| (at.doc_id.into(), f64::from(*score))).collect())
        }))
    }
}
