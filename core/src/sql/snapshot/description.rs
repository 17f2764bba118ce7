//! What a source says of an index, which its snapshot is made from and checked against.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::Build;
use super::export::{Column, Export, bare};
use crate::common::effort::Effort;
use crate::common::limits;
use crate::common::options::{Options, excerpt};
use crate::host::{Host, Scope};
use crate::schema::definition::{Definition, FieldKind, Maintenance};
use crate::sql::open_index::{OpenIndex, SearchRequest};
use crate::storage::manifest::FORMAT_VERSION;
use crate::text::analysis::Rules;
use crate::{Error, Key, Result};

/// An index's `defaults` must not narrow the sentinel, or read it otherwise. A minimal index has fewer
/// variants than a full one, and either may be the copy of the other.
const SENTINEL_OPTIONS: &str =
    r#"{"filter": null, "sort": null, "syntax": null, "synonyms": null, "variants": false}"#;
const SENTINEL_HITS: usize = 10;
/// With none given, the sentinel is this many words from among the first rows.
const SENTINEL_WORDS: usize = 3;
const FIRST_ROWS: u64 = 100;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Description {
    /// Of the format and of the text rules.
    versions: [u32; 2],
    /// The index and its table, without schemas or quotes.
    pub index: String,
    pub table: String,
    pub definition: Definition,
    pub columns: Vec<Column>,
    pub rows: u64,
    /// A digest that changes with every write to the index.
    pub state: String,
    pub sentinel: Sentinel,
}

/// A search that the copy must answer as the source does.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sentinel {
    pub query: String,
    pub matches: u64,
    best: Vec<(Key, f64)>,
}

impl Description {
    pub(crate) fn new(export: &Export<'_>, sentinel: Option<String>) -> Result<Self> {
        let (open, host) = (export.open, export.open.host());
        Ok(Self {
            versions: [FORMAT_VERSION, open.reader().schema()?.analyzer.rules().version()],
            index: bare(&host.name()),
            table: bare(&host.source_name()),
            definition: open.index().definition().clone(),
            columns: export.columns.clone(),
            rows: open.reader().searcher()?.rows,
            state: state_of(host)?,
            sentinel: Sentinel::new(open, sentinel.map_or_else(|| first_words(export), Ok)?)?,
        })
    }

    /// Reads what `inlay_describe` returned.
    pub fn from_json(json: &str) -> Result<Self> {
        let read = serde_json::from_str::<Self>(json).ok();
        read.filter(|read| read.versions[0] == FORMAT_VERSION && read.rules().is_ok()).ok_or_else(
            || {
                let message = "the database runs a release of Inlay with another format; use the \
                           inlay command of that release";
                Error::Invalid(message.into())
            },
        )
    }

    /// The source's text rules, by which the copy is built so that it answers alike.
    pub fn rules(&self) -> Result<Rules> {
        Rules::from_version(self.versions[1])
    }

    /// The copy's definition. Its fields are plain columns, and its rows have passed `where`.
    pub fn definition_for(&self, build: Build) -> Definition {
        let mut definition = Definition {
            source: self.table.clone(),
            watch: Vec::new(),
            maintenance: Maintenance::Auto,
            condition: None,
            snapshot: Some(build),
            ..self.definition.clone()
        };
        for field in &mut definition.fields {
            field.expression = None;
            field.is_left_out = self.columns.iter().all(|column| column.name != field.name);
        }
        definition
    }

    /// Fails unless `copy` has this one's rows, and answers its sentinel alike. With another
    /// detail, only the number of matches can agree.
    pub fn check_copy(&self, copy: &Self) -> Result<()> {
        let problem = if copy.rows != self.rows {
            format!("has {} rows, but the source's index has {}", copy.rows, self.rows)
        } else if copy.sentinel.matches != self.sentinel.matches
            || (copy.definition.detail == self.definition.detail
                && copy.sentinel.best != self.sentinel.best)
        {
            format!("answers \"{}\" otherwise than the source", excerpt(&self.sentinel.query))
        } else {
            return Ok(());
        };
        Err(Error::Invalid(format!("the copy {problem}; check the source with inlay_verify")))
    }
}

impl Sentinel {
    fn new(open: &OpenIndex, query: String) -> Result<Self> {
        let options = Some(SENTINEL_OPTIONS);
        let hits =
            open.search(SearchRequest { query: Some(&query), options, ..Default::default() })?;
        let best = hits.take(SENTINEL_HITS).map(|hit| hit.map(|hit| (hit.key, hit.score)));
        let matches =
            open.reader().prepare(Some(&query), Options::parse(options)?)?.count(open.host())?;
        Ok(Self { best: best.collect::<Result<_>>()?, matches, query })
    }
}

fn first_words(export: &Export<'_>) -> Result<String> {
    let analyzer = export.open.reader().schema()?.analyzer;
    let effort = Effort::new(export.open.host());
    let (index, mut words) = (export.open.index(), Vec::new());
    for row in export.page(None, FIRST_ROWS)?.1 {
        let fields = index.definition().fields.iter().zip(&row.fields);
        let texts = fields.filter(|(field, _)| matches!(field.kind, FieldKind::Text { .. }));
        for (field, value) in texts {
            let value = match value {
                Ok(value) if value.bytes() <= limits::FIELD_BYTES => value,
                _ => continue,
            };
            let text = excerpt(&field.visible_text(value, &effort)?.text).to_lowercase();
            analyzer.tokenize(&text, |token| words.push(text[token.start..token.end].to_owned()));
        }
        words.retain(|word| word.chars().all(char::is_alphabetic));
        if words.len() >= SENTINEL_WORDS {
            break;
        }
    }
    words.truncate(SENTINEL_WORDS);
    Ok(if words.is_empty() { "*".to_owned() } else { words.join(" ") })
}

fn state_of(host: &dyn Host) -> Result<String> {
    let mut digest = Xxh3::new();
    digest.update(&host.manifest()?.unwrap_or_default());
    for entry in host.entries(Scope::All, None, usize::MAX)? {
        digest.update(&entry.id.to_le_bytes());
    }
    Ok(format!("{:016x}", digest.digest()))
}
