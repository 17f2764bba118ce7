//! What is published about a build.

use anyhow::{Context, Result, ensure};
use inlay_core::definition::Detail;
use inlay_core::snapshot::Build;
use serde::{Deserialize, Serialize};

/// In a channel's folder, the copy of its newest build's manifest.
pub const POINTER: &str = "current.json";

#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    #[serde(flatten)]
    pub build: Build,
    pub index: String,
    pub table: String,
    pub columns: Vec<String>,
    pub detail: Detail,
    pub rows: u64,
    /// Of those, the rows with a field that could not be indexed.
    pub failed: u64,
    pub format: u32,
    pub size: u64,
    pub sha256: String,
}

impl Manifest {
    pub fn from_json(json: &[u8]) -> Result<Self> {
        let remedy = "is not a manifest; publish a new build";
        let manifest: Self =
            serde_json::from_slice(json).with_context(|| format!("{POINTER} {remedy}"))?;
        ensure!(
            is_build_id(&manifest.build.build),
            "{POINTER} has no valid build id, so it {remedy}"
        );
        Ok(manifest)
    }

    pub fn names(&self) -> String {
        names(&self.index, &self.table)
    }

    pub fn file_name(&self) -> String {
        format!("{}.db", self.build.build)
    }
}

/// What all the builds of a channel share.
pub fn names(index: &str, table: &str) -> String {
    format!("the index {index:?} of {table:?}")
}

/// Ids sort by time.
pub fn build_id(time: jiff::Timestamp) -> String {
    time.strftime("%Y%m%dT%H%M%S%6fZ").to_string()
}

pub fn is_build_id(text: &str) -> bool {
    text.bytes()
        .map(|byte| if byte.is_ascii_digit() { b'0' } else { byte })
        .eq(*b"00000000T000000000000Z")
}

/// A channel's name is a folder's, and part of an address.
pub fn channel_name(text: &str) -> Result<String> {
    let name = text.trim().to_ascii_lowercase();
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    ensure!(!name.is_empty() && name.bytes().all(is_plain), "use only letters, digits, - and _");
    Ok(name)
}
