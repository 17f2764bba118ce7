//! The records in which format 1 differs from today's, and their conversions.
//!
//! An index with text rules 1 is also written in this format, for as long as that can hold it. So
//! the connections that are open during an upgrade, and still run release 0.1.0, go on searching it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::file;
use super::records::{self, Backfill, File, Journal, StoredLayout, StoredSegment};
use crate::text::analysis::Rules;
use crate::{Error, Result};

/// Format 1 stored a language as its place in this list.
const LANGUAGES: [&str; 20] = [
    "none",
    "english",
    "arabic",
    "danish",
    "dutch",
    "finnish",
    "french",
    "german",
    "greek",
    "hungarian",
    "italian",
    "norwegian",
    "portuguese",
    "romanian",
    "russian",
    "spanish",
    "swedish",
    "tamil",
    "turkish",
    "ukrainian",
];

/// The version of the state of every pending merge in format 1.
const MERGE_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Manifest {
    layout: Layout,
    segments: Vec<StoredSegment>,
    merges: Vec<PendingMerge>,
    garbage: Vec<Range<i64>>,
    backfill: Option<Backfill>,
    journal: Journal,
}

#[derive(Serialize, Deserialize)]
struct Layout {
    language: u32,
    is_minimal: bool,
    units: Vec<u32>,
    value_fields: usize,
    dimensions: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
struct PendingMerge {
    inputs: Vec<u64>,
    state: File,
    files: Vec<File>,
}

/// Reads what lies between a manifest's header and its checksum.
pub(super) fn manifest(body: &[u8]) -> Result<records::Manifest> {
    let Manifest { layout, segments, merges, garbage, backfill, journal } = file::decode(body)?;
    let Layout { language, is_minimal, units, value_fields, dimensions } = layout;
    let language = LANGUAGES
        .get(language as usize)
        .ok_or_else(|| Error::damaged("it has no known language"))?;
    let language = (*language).to_owned();
    let layout =
        StoredLayout { language, is_minimal, units, value_fields, dimensions, tenant: None };
    let convert = |PendingMerge { inputs, state, files }| records::PendingMerge {
        version: MERGE_VERSION,
        inputs,
        state,
        files,
    };
    let merges = merges.into_iter().map(convert).collect();
    let rules = Rules::One;
    Ok(records::Manifest { rules, layout, segments, merges, garbage, backfill, journal })
}

/// The record of a manifest in format 1, if that can hold it.
pub(super) fn record_of(manifest: &records::Manifest) -> Option<impl Serialize> {
    let records::Manifest { rules, layout, segments, merges, garbage, backfill, journal } =
        manifest;
    if *rules != Rules::One || merges.iter().any(|merge| merge.version != MERGE_VERSION) {
        return None;
    }
    let StoredLayout { language, is_minimal, units, value_fields, dimensions, tenant: None } =
        layout.clone()
    else {
        return None;
    };
    let language = LANGUAGES.iter().position(|name| *name == language)? as u32;
    let convert =
        |records::PendingMerge { inputs, state, files, .. }| PendingMerge { inputs, state, files };
    Some(Manifest {
        layout: Layout { language, is_minimal, units, value_fields, dimensions },
        segments: segments.clone(),
        merges: merges.iter().cloned().map(convert).collect(),
        garbage: garbage.clone(),
        backfill: backfill.clone(),
        journal: journal.clone(),
    })
}

/// Reads a batch's entry, which in format 1 had no versions.
pub(super) fn batch_entry(bytes: &[u8]) -> Result<records::BatchEntry> {
    let (turn, record) = file::decode(bytes)?;
    Ok(records::BatchEntry { turn, record, versions: [1, Rules::One.version()] })
}
