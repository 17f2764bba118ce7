//! Reads JSON that users give, within the statement's budget.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::Result;
use crate::common::budget;

/// Parses `text`, or gives `None` if it is no `T`. Fails only for want of memory: parsed JSON can
/// take a hundred times the bytes of its text, and nothing can stop the parser midway.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<Option<T>> {
    budget::claim(parsed_bytes(text.as_bytes()))?;
    Ok(serde_json::from_str(text).ok())
}

/// The entries of an object, each still as text, or the names in a list of strings with nothing for each.
pub(crate) fn named_objects(text: &str) -> Result<Option<BTreeMap<String, Option<&RawValue>>>> {
    budget::claim(parsed_bytes(text.as_bytes()))?;
    let names = || {
        serde_json::from_str(text).or_else(|_| serde_json::from_str(text).map(|name| vec![name]))
    };
    let listed =
        || names().map(|names: Vec<String>| names.into_iter().map(|name| (name, None)).collect());
    Ok(serde_json::from_str(text).or_else(|_| listed()).ok())
}

/// At most what `text` takes as a `serde_json::Value`, whose vectors have up to twice the room that
/// they need, and whose maps come in nodes of eleven entries.
pub(crate) fn parsed_bytes(text: &[u8]) -> usize {
    let bytes_of = |byte: &u8| match byte {
        b',' => 64,
        b':' => 128,
        b'[' => 160,
        b'{' => 680,
        _ => 1,
    };
    text.iter().map(bytes_of).fold(0, usize::saturating_add)
}
