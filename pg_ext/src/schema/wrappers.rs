//! An index's table function: SQL wrappers that the planner inlines. They also give the index its
//! name and schema, so it exists for as long as one of them does.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use inlay_core::Result;
use pgrx::pg_sys::{JSONBOID, JSONOID, TEXTOID};

use super::internal_function;
use super::names::{self, Name};
use crate::pg::catalog::{self, Function};
use crate::pg::expression::Forwarding;
use crate::pg::{Arena, Oid, roles};
use crate::storage::Storage;

pub(super) const OPTIONS_TYPES: [Oid; 3] = [TEXTOID, JSONOID, JSONBOID];

pub struct Wrapper {
    pub function: Function,
    pub storage: String,
    pub columns: Vec<(String, Oid)>,
}

#[derive(Default)]
struct Known {
    by_id: RefCell<HashMap<Oid, Rc<Wrapper>>>,
    all: RefCell<Option<Rc<[Rc<Wrapper>]>>>,
}

thread_local! {
    /// Replaced whole on any change, so that a look-up under way fills only the old one.
    static KNOWN: RefCell<Option<Rc<Known>>> = const { RefCell::new(None) };
}

pub fn functions_changed() {
    KNOWN.set(None);
}

fn known() -> Rc<Known> {
    KNOWN.with_borrow_mut(|known| Rc::clone(known.get_or_insert_default()))
}

fn search_function() -> Option<Oid> {
    internal_function("search", &[TEXTOID; 3])
}

impl Wrapper {
    /// `None` for any other function, and for one that someone has written to look like a wrapper
    /// of another's index.
    pub fn get(id: Oid) -> Option<Rc<Self>> {
        let known = known();
        if let Some(wrapper) = known.by_id.borrow().get(&id) {
            return Some(Rc::clone(wrapper));
        }
        let (search, function) = (search_function()?, Function::get(id)?);
        let body =
            Arena::scratch(|| Forwarding::read(&function)).filter(|body| body.callee == search)?;
        let is_genuine = Storage::find(&body.argument)
            .is_none_or(|storage| storage.owner == function.owner)
            || names::for_storage(function.schema, &function.name).next()? == body.argument;
        let wrapper = Self { function, storage: body.argument, columns: body.columns };
        let wrapper = is_genuine.then(|| Rc::new(wrapper))?;
        known.by_id.borrow_mut().insert(id, Rc::clone(&wrapper));
        Some(wrapper)
    }

    pub fn at(schema: Oid, name: &str) -> Option<Rc<Self>> {
        let mut is_replaced = false;
        for options in OPTIONS_TYPES {
            let Some(id) = Function::find(schema, name, &[TEXTOID, options]) else { continue };
            if let Some(wrapper) = Self::get(id) {
                return Some(wrapper);
            }
            is_replaced |= Function::get(id).is_none();
        }
        if !is_replaced {
            return None;
        }
        // Another transaction has just committed new functions. The server's cache of names learns
        // of that a moment later than the catalogue shows it, so this reads the catalogue.
        catalog::callers(search_function()?, catalog::FUNCTIONS)
            .into_iter()
            .filter_map(Self::get)
            .find(|wrapper| wrapper.function.schema == schema && wrapper.function.name == name)
    }

    pub fn named(name: &str) -> Result<Option<Rc<Self>>> {
        let name = Name::parse(name)?;
        if let Some(wrapper) = name.find(Self::at)? {
            return Ok(Some(wrapper));
        }
        // A restore refreshes a materialized view with no path, as does REFRESH itself from version 17.
        if name.has_schema() || !catalog::is_path_restricted() {
            return Ok(None);
        }
        let mut schemas = Vec::from_iter(all().iter().map(|wrapper| wrapper.function.schema));
        schemas.sort_by_key(|schema| schema.to_u32());
        schemas.dedup();
        let found = schemas.into_iter().filter_map(|schema| name.find_in(&[schema], Self::at));
        let only = <[_; 1]>::try_from(Vec::from_iter(found)).ok().map(|[only]| only);
        Ok(only.filter(|wrapper| roles::may_use_schema(wrapper.function.schema)))
    }

    /// The index's name, with its schema only if the search path does not find it.
    pub fn index_name(&self) -> String {
        let Function { schema, name, .. } = &self.function;
        names::shortest(*schema, name, |schema| Self::at(schema, name).is_some())
    }
}

pub fn all() -> Rc<[Rc<Wrapper>]> {
    let known = known();
    let cached = known.all.borrow().clone();
    cached.unwrap_or_else(|| {
        let ids = search_function().map(|search| catalog::callers(search, catalog::FUNCTIONS));
        let all: Rc<[_]> = ids.into_iter().flatten().filter_map(Wrapper::get).collect();
        known.all.replace(Some(Rc::clone(&all)));
        all
    })
}

pub fn of(storage: &str) -> Vec<Rc<Wrapper>> {
    all().iter().filter(|wrapper| wrapper.storage == storage).cloned().collect()
}

pub fn index_name(storage: &str) -> String {
    all()
        .iter()
        .find(|w| w.storage == storage || names::next_of(&w.storage) == storage)
        .map_or_else(|| storage.to_owned(), |w| w.index_name())
}
