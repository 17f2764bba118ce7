//! Reads what a facet is to count: the option `facets`, or the options of `inlay_facets`.

use serde_json::value::RawValue;

use super::Buckets;
use crate::common::options::{Options, excerpt};
use crate::common::{json, limits};
use crate::{Error, Result};

const DEFAULT_LIMIT: usize = 10;

#[derive(Debug)]
pub(crate) struct Facet {
    /// What the answer calls it.
    pub name: String,
    pub field: String,
    pub kind: FacetKind,
}

#[derive(Debug)]
pub(crate) enum FacetKind {
    Values {
        limit: usize,
        prefix: Option<String>,
    },
    Buckets(Buckets),
    /// The option `stats`.
    Summary,
}

impl Facet {
    /// Takes the option `facets`: an object of facets by name, or just the names of fields.
    pub fn take_all(options: &mut Options) -> Result<Vec<Self>> {
        let Some(text) = options.take_text("facets") else { return Ok(Vec::new()) };
        let named = json::named_objects(text.get())?.ok_or_else(|| {
            Error::Invalid(format!(
                "option \"facets\" must be an object such as {{\"status\": {{}}}}, or a list of \
                 value fields, not {}",
                excerpt(text.get())
            ))
        })?;
        if named.len() > limits::FACETS {
            return Err(Error::Limit(format!(
                "option \"facets\" has {} facets, over the limit of {}; ask for fewer",
                named.len(),
                limits::FACETS
            )));
        }
        let parse = |(name, text): (String, Option<&RawValue>)| {
            Self::parse(&name, text.map(RawValue::get)).map_err(|error| within(&name, error))
        };
        named.into_iter().map(parse).collect()
    }

    /// Whether it counts the matches of each index.
    pub fn is_of_indexes(&self) -> bool {
        self.field == "_index" && matches!(self.kind, FacetKind::Values { prefix: None, .. })
    }

    fn parse(name: &str, options: Option<&str>) -> Result<Self> {
        if let Some(text) = options.filter(|text| !text.starts_with('{')) {
            return Err(Error::Invalid(format!(
                "a facet is an object such as {{}} or {{\"limit\": 20}}, not {}",
                excerpt(text)
            )));
        }
        let mut options = Options::parse(options)?;
        let field = options.take::<String>("field", "a value field's name")?;
        let kind = match options.take_flag("stats")? {
            true if ["ranges", "interval", "limit", "prefix"]
                .into_iter()
                .any(|own| options.is_given(own)) =>
            {
                return Err(several_kinds());
            }
            true => FacetKind::Summary,
            false => FacetKind::take_with_prefix(&mut options)?,
        };
        options.finish()?;
        Ok(Self {
            name: name.to_owned(),
            field: field.as_deref().unwrap_or(name).trim().to_owned(),
            kind,
        })
    }
}

/// Says which facet an error is about.
pub(crate) fn within(name: &str, error: Error) -> Error {
    let place = |message| format!("in the facet \"{}\": {message}", excerpt(name));
    match error {
        Error::Invalid(message) => Error::Invalid(place(message)),
        Error::Limit(message) => Error::Limit(place(message)),
        other => other,
    }
}

impl FacetKind {
    fn take_with_prefix(options: &mut Options) -> Result<Self> {
        let prefix = options.take::<String>("prefix", "a string")?;
        match Self::take(options)? {
            Self::Values { limit, .. } => Ok(Self::Values { limit, prefix }),
            _ if prefix.is_some() => Err(several_kinds()),
            kind => Ok(kind),
        }
    }

    /// Takes `limit`, `ranges`, `interval` and `time_zone`.
    pub fn take(options: &mut Options) -> Result<Self> {
        match (Buckets::take(options)?, options.take_count("limit", 0)?) {
            (Some(_), Some(_)) => Err(several_kinds()),
            (Some(buckets), None) => Ok(Self::Buckets(buckets)),
            (None, limit) => {
                Ok(Self::Values { limit: limit.unwrap_or(DEFAULT_LIMIT), prefix: None })
            }
        }
    }
}

pub(super) fn several_kinds() -> Error {
    Error::Invalid(
        "a facet has values (\"limit\", \"prefix\"), \"ranges\", an \"interval\" or \"stats\", but only \
         one of those; for another of the same field, add a facet such as \"other\": {\"field\": …}"
            .into(),
    )
}
