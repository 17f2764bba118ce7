//! The options that a page takes besides those of a search.

use serde_json::value::RawValue;

use crate::common::json;
use crate::common::options::{OneOrMany, Options, excerpt};
use crate::reading::highlight::{Extent, Style};
use crate::reading::search::facets::Facet;
use crate::{Error, Result};

const DEFAULT_LIMIT: usize = 10;

pub(super) struct Request<'a> {
    pub query: &'a str,
    pub limit: usize,
    /// `None` stands for the index's fields.
    pub columns: Option<Vec<String>>,
    /// The text fields to highlight or to cut into snippets.
    pub marked: Vec<(String, Style)>,
    pub facets: Vec<Facet>,
    /// The rest.
    pub search: Options,
}

impl<'a> Request<'a> {
    pub fn new(query: &'a str, mut options: Options) -> Result<Self> {
        let columns = options.take("columns", "a list of columns")?.map(OneOrMany::into_vec);
        let mut marked = take_marked(&mut options, "highlight", Extent::Whole)?;
        for (name, style) in take_marked(&mut options, "snippet", Extent::Snippet)? {
            if marked.iter().any(|(other, _)| *other == name) {
                return Err(Error::Invalid(format!(
                    "\"{}\" is in both \"highlight\" and \"snippet\"; leave it out of one",
                    excerpt(&name)
                )));
            }
            marked.push((name, style));
        }
        Ok(Self {
            query,
            limit: options.take_limit(DEFAULT_LIMIT)?,
            columns,
            marked,
            facets: Facet::take_all(&mut options)?,
            search: options,
        })
    }
}

/// Takes a list of fields, or an object that gives each its own options.
fn take_marked(
    options: &mut Options,
    option: &'static str,
    extent: Extent,
) -> Result<Vec<(String, Style)>> {
    let Some(text) = options.take_text(option) else { return Ok(Vec::new()) };
    let fields = json::named_objects(text.get())?.ok_or_else(|| {
        Error::Invalid(format!(
            "option \"{option}\" must be a list of text fields, not {}",
            excerpt(text.get())
        ))
    })?;
    let with_style = |(name, own): (String, Option<&RawValue>)| {
        let mut own = Options::parse(own.map(RawValue::get))?;
        let style = Style::take(&mut own, extent)?;
        own.finish().map(|()| (name.trim().to_owned(), style))
    };
    fields.into_iter().map(with_style).collect()
}
