//! `inlay_ensure`: compares an index's generations with the definition that is wanted, and does the
//! least that gives it.

use super::arguments::Arguments;
use super::define::{definition_in, fill_new};
use super::generations::{abandon_next, sound_manifest, start_next};
use super::{Database, Output};
use crate::host::Access;
use crate::schema::definition::Definition;
use crate::sql::open_index::OpenIndex;
use crate::writing::upkeep::{self, Build};
use crate::{Error, Result};

pub(super) fn ensure(arguments: &Arguments<'_>) -> Result<Output> {
    let (name, database) = (arguments.required("index")?, arguments.database);
    let (definition, build) = definition_in(arguments)?;
    let name = match database.create(&name, &definition) {
        Err(Error::Taken { index, .. }) => index,
        created => return fill_new(&created?, build).map(|()| 1u64.into()),
    };
    let stand = |index: OpenIndex| Standing::of(database, &index, &definition);
    let live = database.open(&name, Access::Prepare)?;
    let tenants = [live.index().definition(), &definition].map(Definition::tenant_name);
    let changes_tenant = matches!(tenants, [Some(old), Some(new)] if old != new);
    let live = stand(live)?;
    let next = database.open_next(&name, Access::Prepare)?.map(stand).transpose()?;
    match decide_ensure(live, next, build) {
        Ensure::Nothing => return Ok(0u64.into()),
        Ensure::AbandonNext => abandon_next(database, &name)?,
        // Until the swap, a search for one of the new tenants would get the rows of an old one.
        Ensure::StartNext if changes_tenant => {
            return Err(Error::Invalid(
                "option \"tenant\" cannot move to another field while the old index answers; leave \
                 out \"build\": \"later\", or create an index under a new name"
                    .into(),
            ));
        }
        Ensure::StartNext => {
            if next.is_some() {
                abandon_next(database, &name)?;
            }
            match start_next(database, &name, Some(&definition)) {
                // Another caller has got there first, perhaps with the same definition.
                Err(Error::Taken { .. }) => return ensure(arguments),
                started => started?,
            }
        }
        Ensure::RestartNext => {
            // Another caller may have swapped it in meanwhile.
            let Some(next) = database.open_next(&name, Access::Publish)? else {
                return ensure(arguments);
            };
            upkeep::restart_backfill(next.index(), next.host())?;
        }
        Ensure::Rebuild => {
            database.drop_next(&name)?;
            database.redefine(&name, &definition, &|index| fill_new(index, build))?;
        }
    }
    Ok(1u64.into())
}

/// What `inlay_ensure` does to an index that exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Ensure {
    Nothing,
    /// Drops a next generation that is not what is wanted.
    AbandonNext,
    /// Starts a next generation, in place of any other.
    StartNext,
    /// Empties the next generation, to fill it by the current rules. No one waits for that.
    RestartNext,
    /// Gives the live generation the definition at once, and drops any next one.
    Rebuild,
}

fn decide_ensure(live: Standing, next: Option<Standing>, build: Build) -> Ensure {
    let is_as_wanted = |standing| matches!(standing, Standing::Ready | Standing::Filling);
    let live_will_do =
        live == Standing::Ready || (live, build) == (Standing::Filling, Build::Later);
    if live_will_do {
        return if next.is_none_or(is_as_wanted) { Ensure::Nothing } else { Ensure::AbandonNext };
    }
    match build {
        Build::Later if next.is_some_and(is_as_wanted) => Ensure::Nothing,
        Build::Later if next == Some(Standing::Outdated) => Ensure::RestartNext,
        Build::Later if matches!(live, Standing::Different | Standing::Outdated) => {
            Ensure::StartNext
        }
        Build::Later | Build::Now => Ensure::Rebuild,
    }
}

/// How a generation compares with the definition that is wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// It cannot answer, so nothing is gained by keeping it.
    Broken,
    /// It has another definition.
    Different,
    /// It has that definition, and older text rules or triggers.
    Outdated,
    /// It has that definition, and an unfinished backfill.
    Filling,
    Ready,
}

impl Standing {
    fn of(database: &dyn Database, open: &OpenIndex, wanted: &Definition) -> Result<Self> {
        let Some(manifest) = sound_manifest(open)? else { return Ok(Self::Broken) };
        // The source may have been renamed since.
        let source = database.describe(&open.host().source_name())?.name;
        let definition = Definition { source, ..open.index().definition().clone() };
        Ok(if definition != *wanted {
            Self::Different
        } else if manifest.rules.is_outdated_for(definition.language)
            || open.host().has_old_triggers()
        {
            Self::Outdated
        } else if manifest.backfill.is_some() {
            Self::Filling
        } else {
            Self::Ready
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ensure_does_the_least_that_gives_the_definition() {
        use Build::{Later, Now};
        use Ensure::*;
        use Standing::*;
        let next =
            [None, Some(Ready), Some(Filling), Some(Different), Some(Broken), Some(Outdated)];
        let cases = [
            (Ready, Now, [Nothing, Nothing, Nothing, AbandonNext, AbandonNext, AbandonNext]),
            (Ready, Later, [Nothing, Nothing, Nothing, AbandonNext, AbandonNext, AbandonNext]),
            (Filling, Now, [Rebuild; 6]),
            (Filling, Later, [Nothing, Nothing, Nothing, AbandonNext, AbandonNext, AbandonNext]),
            (Different, Now, [Rebuild; 6]),
            (Different, Later, [StartNext, Nothing, Nothing, StartNext, StartNext, RestartNext]),
            (Outdated, Now, [Rebuild; 6]),
            (Outdated, Later, [StartNext, Nothing, Nothing, StartNext, StartNext, RestartNext]),
            (Broken, Now, [Rebuild; 6]),
            (Broken, Later, [Rebuild, Nothing, Nothing, Rebuild, Rebuild, RestartNext]),
        ];
        for (live, build, actions) in cases {
            let decided = next.map(|next| decide_ensure(live, next, build));
            assert_eq!(decided, actions, "{live:?}, {build:?}");
        }
    }
}
