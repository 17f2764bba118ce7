//! Replaces an index. Its next generation is a second virtual table, whose name has a suffix.

use std::rc::Rc;

use inlay_core::definition::Definition;
use inlay_core::host::Access;
use inlay_core::sql::{Database, Generations};
use inlay_core::{CAN_WRITE, Error, OpenIndex, Result};

use super::Catalog;
use crate::ffi;
use crate::index::{self, Handle, IndexHost, Pin, Storage, parts};
use crate::schema::Name;

impl Catalog<'_> {
    /// The name of an index's next generation, if it has one.
    fn next_name(&self, name: &str) -> Result<Option<Name>> {
        // Finding the live index brings this connection's copy of the schema up to date.
        let live = self.session.find(name)?.0;
        let next = index::next_of(&live.name);
        if !self.session.db.knows_table(&next.schema, &next.object) {
            return Ok(None);
        }
        let survey = live.shared.survey(&next.schema)?;
        Ok(parts::find(&live.name, "table", index::NEXT, &survey.objects).is_some().then_some(next))
    }

    fn find_next(&self, name: &str) -> Result<Option<(Rc<Handle>, Pin)>> {
        unless_gone(self.next_name(name)?.map(|next| self.session.find(&next.sql())))
    }

    fn drop_keeping_manifest(&self, name: &Name) -> Result<Option<Vec<u8>>> {
        let manifest = match Storage::new(self.session.db, name, None).manifest() {
            Err(error) if !ffi::is_fatal(&error) => None,
            manifest => manifest?,
        };
        self.drop_table(name).map(|()| manifest)
    }

    /// Takes the write lock, and gives the index as it is by then.
    fn lock(&self, name: &str) -> Result<Rc<Handle>> {
        self.open(name, Access::Maintain)?;
        Ok(self.session.find(name)?.0)
    }
}

impl Generations for Catalog<'_> {
    fn redefine(
        &self,
        name: &str,
        definition: &Definition,
        fill: &dyn Fn(&OpenIndex) -> Result<()>,
    ) -> Result<()> {
        self.lock(name)?;
        self.drop_index(name)?;
        fill(&self.create(name, definition)?)
    }

    fn open_next(&self, name: &str, access: Access) -> Result<Option<OpenIndex>> {
        unless_gone(self.find_next(name)?.map(|found| self.open_found(found, access)))
    }

    fn create_next(&self, name: &str, definition: Option<&Definition>) -> Result<OpenIndex> {
        if !CAN_WRITE {
            return Err(Error::only_reads());
        }
        let live = self.lock(name)?;
        let name = index::next_of(&live.name);
        self.check_free(&name)?;
        if let Some(definition) = definition {
            return self.install(&name, definition, &self.table(&definition.source)?);
        }
        let located = live.locate()?.for_new_index();
        located.check_links(self.session.db)?;
        IndexHost::writing(&self.declare(&name, &located)?)
    }

    fn drop_next(&self, name: &str) -> Result<Option<Vec<u8>>> {
        if self.next_name(name)?.is_some() {
            self.lock(name)?;
        }
        self.next_name(name)?.map_or(Ok(None), |next| self.drop_keeping_manifest(&next))
    }

    fn lock_to_promote(&self, name: &str) -> Result<bool> {
        self.lock(name).map(|_| true)
    }

    fn promote(&self, name: &str) -> Result<Option<Vec<u8>>> {
        if !CAN_WRITE {
            return Err(Error::only_reads());
        }
        let name = self.session.find(name)?.0.name.clone();
        let next = self.session.find(&index::next_of(&name).sql())?.0;
        let located = next.locate()?.for_new_index();
        self.session.is_replacing.set(true);
        let dropped = self.drop_keeping_manifest(&name);
        self.session.is_replacing.set(false);
        let old = dropped?;
        self.declare(&name, &located)?.storage.take_over(&next.storage)?;
        self.drop_table(&next.name).map(|()| old)
    }
}

/// Takes a next generation that is gone for none: another connection may drop or promote it at any time.
fn unless_gone<T>(found: Option<Result<T>>) -> Result<Option<T>> {
    match found {
        Some(Err(Error::NoIndex { .. })) => Ok(None),
        found => found.transpose(),
    }
}
