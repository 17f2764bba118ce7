//! Names as users write them, and the name of an index's storage.

use inlay_core::definition::schema_and_name;
use inlay_core::{Error, Result};
use pgrx::pg_sys::NAMEDATALEN;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::pg::catalog::{self, Table};
use crate::pg::{self, Code, Oid, roles, sql};

const NEXT_SUFFIX: &str = "_next";

/// One identifier, and whether it was quoted.
struct Identifier(String, bool);

impl Identifier {
    /// What SQL would read, then the text as it stands.
    fn spellings(&self) -> impl Iterator<Item = String> {
        let Self(text, quoted) = self;
        let folded = Some(text.to_ascii_lowercase()).filter(|folded| !quoted && folded != text);
        folded.into_iter().chain([text.clone()])
    }

    /// A name that SQL could only write in quotes keeps its capitals without them.
    fn new_name(&self) -> String {
        let Self(text, quoted) = self;
        let is_bare = text.chars().all(|c| c.is_alphanumeric() || "_$".contains(c));
        if is_bare && !quoted { text.to_ascii_lowercase() } else { text.clone() }
    }
}

pub struct Name {
    schema: Option<Identifier>,
    name: Identifier,
}

impl Name {
    pub fn parse(text: &str) -> Result<Self> {
        let (schema, name) = schema_and_name(text)?;
        let identifier = |(text, quoted)| Identifier(text, quoted);
        Ok(Self { schema: schema.map(identifier), name: identifier(name) })
    }

    /// The first thing that `get` finds under this name.
    pub fn find<T>(&self, get: impl Fn(Oid, &str) -> Option<T>) -> Result<Option<T>> {
        let schemas = match &self.schema {
            None => catalog::search_path(),
            Some(_) => self.schema().into_iter().collect(),
        };
        if let (Some(_), &[schema]) = (&self.schema, &schemas[..])
            && !roles::may_use_schema(schema)
        {
            let message = format!("permission denied for schema {}", catalog::schema_name(schema));
            return Err(pg::error(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, message));
        }
        Ok(self.find_in(&schemas, get))
    }

    /// The same among these schemas, whatever the name says.
    pub fn find_in<T>(&self, schemas: &[Oid], get: impl Fn(Oid, &str) -> Option<T>) -> Option<T> {
        self.name.spellings().find_map(|name| schemas.iter().find_map(|&schema| get(schema, &name)))
    }

    pub fn has_schema(&self) -> bool {
        self.schema.is_some()
    }

    fn schema(&self) -> Option<Oid> {
        self.schema.as_ref()?.spellings().find_map(|name| catalog::schema(&name))
    }

    /// The table that a name with a schema stands for, whoever asks.
    pub fn qualified_table(text: &str) -> Option<Table> {
        let name = Self::parse(text).ok()?;
        Table::named(name.schema()?, &name.name.0)
    }

    /// The schema and name of an object to create.
    pub fn place(&self) -> Result<(Oid, String)> {
        let name = self.name.new_name();
        let most = NAMEDATALEN as usize - 1;
        if name.len() > most {
            return Err(Error::Limit(format!(
                "an index's name takes at most {most} bytes; shorten it"
            )));
        }
        let written = || self.schema.as_ref().map(Identifier::new_name);
        let schema = self.schema().map(catalog::schema_name).or_else(written);
        Ok((catalog::creation_schema(schema.as_deref().into_iter().chain([&*name])), name))
    }
}

/// The shortest name that finds an object, given the test for its like in a schema.
pub fn shortest(schema: Oid, name: &str, is_in: impl Fn(Oid) -> bool) -> String {
    if catalog::search_path().into_iter().find(|&schema| is_in(schema)) == Some(schema) {
        sql::identifier(name)
    } else {
        catalog::qualify(schema, name)
    }
}

/// The names to try for an index's storage. They are the same in every database, so that
/// dumps of equal schemas are equal.
pub fn for_storage(schema: Oid, index: &str) -> impl Iterator<Item = String> {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
    let stem: String = index.chars().take(32).map(plain).collect();
    let whole = catalog::qualify(schema, index);
    (0..)
        .map(move |seed| format!("{stem}_{:08x}", xxh3_64_with_seed(whole.as_bytes(), seed) as u32))
}

/// Whether [`for_storage`] or [`next_of`] can give this name.
pub fn is_for_storage(name: &str) -> bool {
    let live = name.strip_suffix(NEXT_SUFFIX).unwrap_or(name);
    live.rsplit_once('_').is_some_and(|(_, hash)| {
        hash.len() == 8 && hash.bytes().all(|digit| digit.is_ascii_hexdigit())
    })
}

/// The storage of an index's next generation.
pub fn next_of(storage: &str) -> String {
    format!("{storage}{NEXT_SUFFIX}")
}

/// As much of a name as the server keeps.
pub fn clipped(name: &str) -> &str {
    &name[..name.floor_char_boundary(NAMEDATALEN as usize - 1)]
}
