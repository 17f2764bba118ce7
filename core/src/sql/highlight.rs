//! The functions that show where a query matches a text.

use super::Output;
use super::arguments::Arguments;
use crate::Result;
use crate::host::Access;
use crate::passage::Extent;

pub(super) fn highlight(arguments: &Arguments<'_>) -> Result<Output> {
    show(arguments, Extent::Whole)
}

pub(super) fn snippet(arguments: &Arguments<'_>) -> Result<Output> {
    show(arguments, Extent::Snippet)
}

fn show(arguments: &Arguments<'_>, extent: Extent) -> Result<Output> {
    let index = arguments.open(Access::Read)?;
    let [query, options, text] = ["query", "options", "text"].map(|name| arguments.text(name));
    let shown =
        text.map(|text| index.highlight([query.as_deref(), options.as_deref()], &text, extent));
    Ok(shown.transpose()?.into())
}
