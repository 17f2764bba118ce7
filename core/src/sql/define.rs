//! The functions that create, rebuild and drop indexes.

use super::arguments::{Arguments, key_from_json};
use super::{Output, inspect};
use crate::definition::Definition;
use crate::host::Access;
use crate::{Error, OpenIndex, Result, upkeep, verify};

pub(super) fn create(arguments: &Arguments<'_>) -> Result<Output> {
    let (name, database) = (arguments.required("index")?, arguments.database);
    let table = database.describe(&arguments.required("source")?)?;
    let definition = Definition::new(&table, &arguments.required("fields")?, arguments.options()?)?;
    rebuild(&database.create(&name, &definition)?)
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
        return rebuild(&arguments.open(Access::Rebuild)?);
    }
    let index = arguments.open(Access::Maintain)?;
    index.host().check_attached()?;
    let columns = &index.index().definition().key;
    let mut keys = given
        .iter()
        .flatten()
        .map(|key| key_from_json(columns, key))
        .collect::<Result<Vec<_>>>()?;
    if failed {
        let view = index.index().views.view(index.index(), index.host())?;
        keys.extend(inspect::failed_rows(&view, index.host())?.into_keys());
    }
    keys.sort();
    keys.dedup();
    index.host().enqueue(&keys)?;
    upkeep::flush_all(index.index(), index.host())?;
    Ok((keys.len() as u64).into())
}

/// Rebuilds the index if anything is wrong with it, and returns how many problems there were.
pub(super) fn repair(arguments: &Arguments<'_>) -> Result<Output> {
    let problems = match arguments.open(Access::Maintain) {
        Ok(index) => verify::problems(index.index(), index.host(), usize::MAX)?.len(),
        Err(Error::Detached(_) | Error::Damaged(_)) => 1,
        Err(error) => return Err(error),
    };
    if problems > 0 {
        rebuild(&arguments.open(Access::Rebuild)?)?;
    }
    Ok((problems as u64).into())
}

fn rebuild(index: &OpenIndex) -> Result<Output> {
    upkeep::rebuild(index.index(), index.host())?;
    documents(index)
}

fn documents(index: &OpenIndex) -> Result<Output> {
    Ok(index.index().views.view(index.index(), index.host())?.rows.into())
}
