//! The functions that create, rebuild and drop indexes.

use std::collections::BTreeMap;

use super::arguments::Arguments;
use super::{Output, generations};
use crate::common::options::Options;
use crate::host::Access;
use crate::host::joined::REPEATED_KEY;
use crate::reading::overlay::Freshness;
use crate::reading::query::SearchOptions;
use crate::schema::definition::{Definition, key_from_json};
use crate::sql::open_index::OpenIndex;
use crate::sql::verify;
use crate::storage::searcher::failed_rows;
use crate::writing::upkeep::{self, Build};
use crate::{Error, Result};

pub(super) fn create(arguments: &Arguments<'_>) -> Result<Output> {
    let name = arguments.required("index")?;
    let (definition, build) = definition_in(arguments)?;
    let index = arguments.database.create(&name, &definition)?;
    fill_new(&index, build)?;
    documents(&index)
}

/// What the arguments of `inlay_create` ask for.
pub(super) fn definition_in(arguments: &Arguments<'_>) -> Result<(Definition, Build)> {
    let table = arguments.database.describe(&arguments.required("source")?)?;
    let mut options = arguments.options()?;
    let build = take_build(&mut options)?.unwrap_or_default();
    let definition = Definition::new(&table, &arguments.required("fields")?, options)?;
    SearchOptions::check_defaults(&definition)?;
    Ok((definition, build))
}

fn take_build(options: &mut Options) -> Result<Option<Build>> {
    options.take("build", "\"now\" or \"later\"")
}

/// Fills an index under a new definition. A view that repeats a key is a mistake in that.
pub(super) fn fill_new(open: &OpenIndex, build: Build) -> Result<()> {
    let (index, host) = (open.index(), open.host());
    upkeep::rebuild(index, host, build)?;
    if !index.definition().is_view() {
        return Ok(());
    }
    let failed = failed_rows(&index.stored(host)?.segments, host)?;
    match failed.iter().find(|(_, failure)| failure.errors == [REPEATED_KEY]) {
        Some((key, _)) => Err(Error::Invalid(format!(
            "the view has several rows with the key {}; group them into one, or choose a key that \
             is unique",
            key.to_json()?
        ))),
        None => Ok(()),
    }
}

pub(super) fn drop(arguments: &Arguments<'_>) -> Result<Output> {
    let mut options = arguments.options()?;
    let if_exists = options.take_flag("if_exists")?;
    options.finish()?;
    match arguments.database.drop_index(&arguments.required("index")?) {
        Err(Error::NoIndex { .. }) if if_exists => Ok(0u64.into()),
        result => result.map(|()| 1u64.into()),
    }
}

pub(super) fn optimize(arguments: &Arguments<'_>) -> Result<Output> {
    let index = open_to_maintain(arguments)?;
    upkeep::optimize(index.index(), index.host())?;
    documents(&index)
}

pub(super) fn reindex(arguments: &Arguments<'_>) -> Result<Output> {
    let mut options = arguments.options()?;
    let given = options.take::<Vec<serde_json::Value>>("keys", "a list of keys")?;
    let failed = options.take_flag("failed")?;
    let build = take_build(&mut options)?;
    options.finish()?;
    if given.is_none() && !failed {
        let name = arguments.required("index")?;
        return match build.unwrap_or_default() {
            Build::Later if generations::can_answer(&arguments.open(Access::Prepare)?)? => {
                generations::abandon_next(arguments.database, &name)?;
                generations::start_next(arguments.database, &name, None).map(|()| 0u64.into())
            }
            build => rebuild(arguments, build),
        };
    }
    if build == Some(Build::Later) {
        let message =
            "option \"build\" is for the whole index; leave it out beside \"keys\" or \"failed\"";
        return Err(Error::Invalid(message.into()));
    }
    let index = open_to_maintain(arguments)?;
    let (index, host) = (index.index(), index.host());
    let mut rows = BTreeMap::new();
    for key in given.iter().flatten() {
        rows.insert(key_from_json(&index.definition().key, key)?, 1);
    }
    upkeep::flush_all(index, host)?;
    for (key, failure) in failed_rows(&index.stored(host)?.segments, host)? {
        if failed || rows.contains_key(&key) {
            rows.insert(key, failure.attempts.saturating_add(1));
        }
    }
    upkeep::retry(index, host, &rows)?;
    Ok((rows.len() as u64).into())
}

/// Rebuilds the index if anything is wrong with it, and returns how many problems there were.
pub(super) fn repair(arguments: &Arguments<'_>) -> Result<Output> {
    // With no lock: a rebuild locks the table before the index, and so must everyone.
    let problems = match arguments.open(Access::Prepare) {
        Ok(index) => verify::problems(&index, usize::MAX)?.len(),
        Err(Error::Detached(_) | Error::Damaged(_)) => 1,
        Err(error) => return Err(error),
    };
    if problems > 0 {
        rebuild(arguments, Build::Now)?;
    }
    Ok((problems as u64).into())
}

fn open_to_maintain(arguments: &Arguments<'_>) -> Result<OpenIndex> {
    arguments.database.recover(&arguments.required("index")?)?;
    let index = arguments.open(Access::Maintain)?;
    index.host().check_attached().map(|()| index)
}

fn rebuild(arguments: &Arguments<'_>, build: Build) -> Result<Output> {
    arguments.database.drop_next(&arguments.required("index")?)?;
    let index = arguments.open(Access::Rebuild)?;
    upkeep::rebuild(index.index(), index.host(), build)?;
    documents(&index)
}

fn documents(index: &OpenIndex) -> Result<Output> {
    Ok(index.unrestricted(Freshness::Stale)?.rows.into())
}
