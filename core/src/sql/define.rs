//! The functions that create, rebuild and drop indexes.

use std::collections::BTreeMap;

use super::Output;
use super::arguments::{Arguments, key_from_json};
use crate::definition::Definition;
use crate::host::Access;
use crate::options::Options;
use crate::upkeep::{self, Build};
use crate::view::{Freshness, failed_rows};
use crate::{Error, OpenIndex, Result, verify};

pub(super) fn create(arguments: &Arguments<'_>) -> Result<Output> {
    let (name, database) = (arguments.required("index")?, arguments.database);
    let table = database.describe(&arguments.required("source")?)?;
    let mut options = arguments.options()?;
    let build = take_build(&mut options)?;
    let definition = Definition::new(&table, &arguments.required("fields")?, options)?;
    rebuild(&database.create(&name, &definition)?, build)
}

fn take_build(options: &mut Options) -> Result<Build> {
    Ok(options.take("build", "\"now\" or \"later\"")?.unwrap_or_default())
}

pub(super) fn work(arguments: &Arguments<'_>) -> Result<Output> {
    let mut options = arguments.options()?;
    let rows = options.take_if("rows", "a whole number, 1 or more", |&rows: &usize| rows > 0)?;
    options.finish()?;
    let rows = rows.unwrap_or(upkeep::work::STEP_ROWS).min(upkeep::work::MOST_STEP_ROWS);
    Ok(upkeep::work::step(&|access| arguments.open(access), rows)?.into())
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
    let index = arguments.open(Access::Maintain)?;
    index.host().check_attached()?;
    upkeep::optimize(index.index(), index.host())?;
    documents(&index)
}

pub(super) fn reindex(arguments: &Arguments<'_>) -> Result<Output> {
    let mut options = arguments.options()?;
    let given = options.take::<Vec<serde_json::Value>>("keys", "a list of keys")?;
    let failed = options.take_flag("failed")?;
    options.finish()?;
    if given.is_none() && !failed {
        return rebuild(&arguments.open(Access::Rebuild)?, Build::Now);
    }
    let index = arguments.open(Access::Maintain)?;
    index.host().check_attached()?;
    let (index, host) = (index.index(), index.host());
    let mut rows = BTreeMap::new();
    for key in given.iter().flatten() {
        rows.insert(key_from_json(&index.definition().key, key)?, 1);
    }
    upkeep::flush_all(index, host)?;
    for (key, failure) in failed_rows(&index.views.stored(index, host)?.segments, host)? {
        if failed || rows.contains_key(&key) {
            rows.insert(key, failure.attempts.saturating_add(1));
        }
    }
    upkeep::retry(index, host, &rows)?;
    Ok((rows.len() as u64).into())
}

/// Rebuilds the index if anything is wrong with it, and returns how many problems there were.
pub(super) fn repair(arguments: &Arguments<'_>) -> Result<Output> {
    let problems = match arguments.open(Access::Maintain) {
        Ok(index) => verify::problems(index.index(), index.host(), usize::MAX)?.len(),
        Err(Error::Detached(_) | Error::Damaged(_)) => 1,
        Err(error) => return Err(error),
    };
    if problems > 0 {
        rebuild(&arguments.open(Access::Rebuild)?, Build::Now)?;
    }
    Ok((problems as u64).into())
}

fn rebuild(index: &OpenIndex, build: Build) -> Result<Output> {
    upkeep::rebuild(index.index(), index.host(), build)?;
    documents(index)
}

fn documents(index: &OpenIndex) -> Result<Output> {
    Ok(index.index().views.view(index.index(), index.host(), Freshness::Stale)?.rows.into())
}
