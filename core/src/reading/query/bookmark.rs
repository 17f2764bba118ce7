//! The option `after`: what a page leaves for the next one. The manual calls it a cursor.
//!
//! It holds the last row's position, which rows that come and go cannot move. Scores would still
//! drift past it as the statistics change, so it holds the first page's statistics too. A fusion's
//! ranks and the words of `like` cannot be held so, and there it lists the rows that were given.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Figures, Position};
use crate::common::budget;
use crate::common::options::Options;
use crate::schema::definition::Definition;
use crate::storage::file;
use crate::{Error, Key, Result};

/// Changes with the layout of a [`Bookmark`].
const VERSION: u8 = 1;

/// The options that change neither which rows come nor their order.
const OF_ONE_PAGE: [&str; 8] =
    ["after", "columns", "facets", "highlight", "limit", "snippet", "stale", "statistics"];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    /// The [`fingerprint`] of its search.
    pub search: u64,
    /// How many rows the earlier pages had. It only says how much work to expect.
    pub passed: u32,
    /// By source. One serves all, if they are shards.
    pub figures: Vec<Option<Figures>>,
    pub start: Start,
    /// The source of the last row.
    pub source: u32,
}

/// Which rows are still to come.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Start {
    Behind(Position),
    /// All but those with these [`identities`](identity), which ascend.
    Besides(Vec<u64>),
}

/// A bookmark, as one of its sources reads it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct After {
    pub passed: usize,
    pub start: Start,
    /// Whether a row at the very position is still to come, as one of a later source is.
    pub is_inclusive: bool,
    pub source: u32,
}

impl Bookmark {
    pub fn to_text(&self) -> Result<String> {
        let mut bytes = file::encode(&(VERSION, self))?;
        bytes.extend((xxh3_64(&bytes) as u32).to_le_bytes());
        Ok(URL_SAFE_NO_PAD.encode(bytes))
    }

    /// Takes the option, which must be of the search with this fingerprint. A form sends an empty
    /// text for the first page.
    pub fn take(
        options: &mut Options,
        fingerprint: impl FnOnce() -> Result<u64>,
    ) -> Result<Option<Self>> {
        let text = options.take::<String>("after", "the \"next\" of an inlay_search")?;
        let Some(text) = text.as_deref().map(str::trim).filter(|text| !text.is_empty()) else {
            return Ok(None);
        };
        // One byte may stand for an entry of a list.
        budget::claim(text.len().saturating_mul(64))?;
        let bookmark = Self::from_text(text).ok_or_else(|| {
            Error::Invalid(
                "option \"after\" is damaged, or is no cursor; pass the whole \"next\" of an \
                 inlay_search, or leave it out for the first page"
                    .into(),
            )
        })?;
        if bookmark.search == fingerprint()? { Ok(Some(bookmark)) } else { Err(foreign()) }
    }

    fn from_text(text: &str) -> Option<Self> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
        let (body, checksum) = bytes.split_last_chunk()?;
        if *checksum != (xxh3_64(body) as u32).to_le_bytes() {
            return None;
        }
        file::decode(body.strip_prefix(&[VERSION])?).ok()
    }

    pub fn for_source(&self, source: u32) -> After {
        let (passed, start) = (self.passed as usize, self.start.clone());
        After { passed, start, is_inclusive: source > self.source, source }
    }

    pub fn figures_of(&self, source: usize) -> Option<Figures> {
        self.figures.get(source).or(self.figures.first()).cloned().flatten()
    }
}

/// The error for a bookmark that does not fit its search.
pub(crate) fn foreign() -> Error {
    Error::Invalid(
        "option \"after\" is a cursor of another search, or the index has been redefined; pass the \
         index, query and options that gave it, or leave it out to start again"
            .into(),
    )
}

/// Stands for all in a definition that decides answers, but for its table. Shards share it.
pub(crate) fn of_definition(definition: &Definition) -> u64 {
    let mut options = definition.options_json();
    options["maintenance"] = Json::Null;
    xxh3_64(json!([definition.fields_text(), options]).to_string().as_bytes())
}

/// Stands for an index. PostgreSQL's default schema is left out, so that both hosts give the same.
pub(crate) fn of_index(definition: &Definition) -> u64 {
    let table = definition.source.replace('"', "");
    xxh3_64_with_seed(table.trim_start_matches("public.").as_bytes(), of_definition(definition))
}

/// Tells searches apart, however their JSON is spaced and ordered.
pub(crate) fn fingerprint(indexes: Vec<u64>, query: &str, options: &Options) -> Result<u64> {
    let mut given = options.given_but(&OF_ONE_PAGE)?;
    // These say what the reader may see, which changes as rows and time do. They move no position.
    if let Some(Json::Object(mut filter)) = given.remove("filter") {
        filter.retain(|name, _| name != "$and" && name != "$keys");
        given.extend((!filter.is_empty()).then(|| ("filter".into(), filter.into())));
    }
    let all = json!([indexes, query.trim(), given]);
    Ok(xxh3_64(all.to_string().as_bytes()))
}

/// Stands for a row that has been given, or for its group if it has one.
pub(crate) fn identity(source: u32, key: &Key, group: Option<&[u8]>) -> u64 {
    match group {
        Some(group) => xxh3_64(group),
        None => xxh3_64(&[&[0xFF], &source.to_le_bytes()[..], key.as_bytes()].concat()),
    }
}

/// The first `wanted` rows that `keep` leaves of a list that can be read only from its start.
/// About `passed` rows come before them.
pub(crate) fn read_past<T>(
    (passed, wanted): (usize, usize),
    mut first: impl FnMut(usize) -> Result<Vec<T>>,
    mut keep: impl FnMut(Vec<T>) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let mut asked = wanted.saturating_add(passed).saturating_add(passed / 8);
    loop {
        let rows = first(asked)?;
        let is_all = rows.len() < asked;
        let mut rows = keep(rows)?;
        if is_all || rows.len() >= wanted {
            rows.truncate(wanted);
            return Ok(rows);
        }
        asked = asked.saturating_mul(4);
    }
}
