//! Turns a search's hits into the rows of its table function.

use std::rc::Rc;

use inlay_core::definition::{Definition, Field, FieldKind};
use inlay_core::host::{Source as _, Visibility as _};
use inlay_core::{Cursor, Error, Hit, Result, SearchRequest};
use pgrx::pg_sys::FLOAT8OID;
use serde::{Deserialize, Serialize};

use crate::access;
use crate::host::PostgresHost;
use crate::joined::Reader;
use crate::pg::{self, Arena, Code, Oid, Reading, Scalar, Snapshot, roles};
use crate::policy::Proof;
use crate::schema::install::shown_fields;
use crate::schema::layout::Layout;
use crate::schema::names::clipped;
use crate::schema::record::Origin;
use crate::source::{Fields, Finder, catch};
use crate::statement::{Opened, Statement};

/// A column, as a plan names it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Place {
    /// By its position among those that the call declares.
    Declared(usize),
    /// Any column of the source table, by its number.
    Stored(i16),
}

#[derive(Clone, Copy)]
enum Output {
    /// Part of the key, taken from the hit.
    Key(usize),
    /// One of the record's columns, fetched from the table.
    Column(usize),
    /// An expression field, computed from the table.
    Computed(usize),
    /// Any column of a table that has no partitions, by its number.
    Stored(i16),
    Score,
}

/// The names of the table function's columns, but for the score.
fn column_names(definition: &Definition) -> impl Iterator<Item = &str> {
    let key = definition.key.iter().map(|column| column.name.as_str());
    key.chain(definition.shown_fields().into_iter().map(|field| field.name.as_str()))
}

/// Stands for a column's name in a plan. A statement that waited for the index to be redefined
/// still has the earlier list of columns, so they are found by name.
pub fn label(name: &str) -> usize {
    xxhash_rust::xxh3::xxh3_64(clipped(name).as_bytes()) as usize & i32::MAX as usize
}

/// The name of the field of this kind that a column shows, if the call declares the index's own columns.
pub fn field_at(layout: &Layout, place: Place, kind: FieldKind) -> Option<&str> {
    let definition = layout.index.as_ref().ok()?.definition();
    let is_it = |(field, origin): &(&Field, &Origin)| match (place, origin) {
        _ if field.kind != kind => false,
        (Place::Declared(at), _) => column_names(definition).nth(at) == Some(&field.name),
        (Place::Stored(number), &&Origin::Column(at)) => {
            layout.source.as_ref().is_some_and(|source| source.numbers[at] == Some(number))
        }
        (Place::Stored(_), Origin::Sql(_)) => false,
    };
    let (field, _) = definition.fields.iter().zip(&layout.record.fields).find(is_it)?;
    Some(&field.name)
}

/// The error for a plan that was made before the index was redefined.
pub fn mismatch() -> Error {
    Error::Detached("the columns of its function are no longer the table's".into())
}

/// It must not outlive the memory context in which it was opened.
pub struct Hits {
    statement: Rc<Statement>,
    opened: Opened,
    cursor: Option<Cursor>,
    /// For each column that the caller declares, its position now.
    positions: Vec<Option<usize>>,
    arena: Arena,
    shape: Shape,
}

struct Shape {
    host: Rc<PostgresHost>,
    outputs: Vec<Output>,
    /// `None` if no output needs the table.
    finder: Option<Finder>,
    /// The same, for a view.
    reader: Option<Reader>,
    /// `None` if no output is computed.
    fields: Option<Fields>,
}

impl Hits {
    /// The caller declares columns with these [`label`]s, and wants those in `wanted`: a place and a type each.
    pub fn open(
        statement: Rc<Statement>,
        storage: &str,
        snapshot: Rc<Snapshot>,
        labels: &[usize],
        wanted: &[(Place, Oid)],
    ) -> Result<Self> {
        let host = access::read(storage, snapshot)?;
        let (opened, layout) = (statement.open(Rc::clone(&host))?, &host.layout);
        let (source, record) = (layout.attached_source()?, &layout.record);
        let key = |at| {
            if source.codec(at).is_reversible() { Output::Key(at) } else { Output::Column(at) }
        };
        let field = |at: usize| match record.fields[at] {
            Origin::Column(column) => Output::Column(column),
            Origin::Sql(_) => Output::Computed(at),
        };
        let mut all: Vec<Output> = (0..record.key_length).map(key).collect();
        all.extend(shown_fields(layout.index.clone()?.definition()).map(field));
        all.push(Output::Score);

        let names = column_names(layout.index.as_ref().map_err(Error::clone)?.definition());
        let now: Vec<usize> = names.chain(["_score"]).map(label).collect();
        if !labels.starts_with(&now[..record.key_length]) || labels.last() != now.last() {
            return Err(mismatch());
        }
        let position = |(at, label): (usize, &usize)| match now.get(at) == Some(label) {
            true => Some(at),
            false => now.iter().position(|other| other == label),
        };
        let positions: Vec<_> = labels.iter().enumerate().map(position).collect();
        let outputs = wanted.iter().map(|&(place, _)| match place {
            Place::Declared(at) => Some(all[(*positions.get(at)?)?]),
            Place::Stored(number) => Some(Output::Stored(number)),
        });
        let outputs: Vec<Output> = outputs.collect::<Option<_>>().ok_or_else(mismatch)?;
        let computes = outputs.iter().any(|output| matches!(output, Output::Computed(_)));
        let compile = || roles::run_pinned_as(layout.storage.owner, || Fields::compile(layout));
        let fields = computes.then(compile).transpose()?;
        let fits = |(output, &(_, expected)): (&Output, &(Place, Oid))| match *output {
            Output::Key(at) | Output::Column(at) => source.codec(at).fits(expected),
            Output::Computed(at) => {
                fields.as_ref().and_then(|f| f.codec(at)).is_some_and(|c| c.fits(expected))
            }
            // The plan holds the table's lock, so its columns are as it found them.
            Output::Stored(_) => true,
            Output::Score => expected == FLOAT8OID,
        };
        if !outputs.iter().zip(wanted).all(fits) {
            return Err(mismatch());
        }
        let fetches =
            outputs.iter().any(|output| !matches!(output, Output::Key(_) | Output::Score));
        let finder = (fetches && !layout.is_view())
            .then(|| Finder::new(source, host.snapshot(), Reading::Tracked));
        let reader = (fetches && layout.is_view())
            .then(|| Reader::new(layout, host.snapshot(), host.hides_rows()));
        let shape = Shape { reader: reader.transpose()?, host, outputs, finder, fields };
        Ok(Self { statement, opened, cursor: None, positions, arena: Arena::new(), shape })
    }

    /// The name of the field of this kind that one of the caller's columns shows.
    pub fn field_at(&self, place: Place, kind: FieldKind) -> Option<&str> {
        let now = match place {
            Place::Declared(at) => Place::Declared((*self.positions.get(at)?)?),
            stored => stored,
        };
        field_at(&self.host().layout, now, kind)
    }

    pub fn host(&self) -> &PostgresHost {
        &self.shape.host
    }

    pub fn definition(&self) -> &Definition {
        self.host().layout.index.as_ref().expect("the index has been opened").definition()
    }

    /// Policies are chosen for the role that opens a query. They can be asked here only as the
    /// current user, whose own may show more, so a cursor under policies cannot change hands.
    fn check_user(&self) -> Result<()> {
        let user = self.opened.session.user();
        if !self.host().hides_rows() || user == roles::current() {
            return Ok(());
        }
        let name = roles::name(user);
        Err(pg::error(
            Code::ERRCODE_INSUFFICIENT_PRIVILEGE,
            format!(
                "role {name} opened this search under row-level security; fetch its rows as that role"
            ),
        ))
    }

    /// How policies are applied, if any are: as the last search did, or else as the next would.
    pub fn describe_security(&self) -> Result<Option<String>> {
        let (host, definition) = (&self.opened.host, self.definition());
        if !host.hides_rows() {
            return Ok(None);
        }
        let fallback = host.fallback.borrow().clone();
        let fields = fallback.map(|reason| Ok(Err(reason))).unwrap_or_else(|| {
            Arena::scratch(|| {
                Ok(Proof::find(&host.layout)?.map(|proof| proof.field_names(definition)))
            })
        })?;
        Ok(Some(match fields {
            Ok(fields) if fields.is_empty() => "in the index".into(),
            Ok(fields) => format!("in the index, by {}", fields.join(", ")),
            Err(reason) if host.layout.is_view() => format!("by reading the view, since {reason}"),
            Err(reason) => format!("by listing keys, since {reason}"),
        }))
    }

    /// Starts a search over the rows that policies show now, as a sort would read them.
    pub fn start(&mut self, request: SearchRequest<'_>) -> Result<()> {
        self.cursor = None;
        self.check_user()?;
        if self.host().hides_rows() && !self.opened.session.is_unchanged() {
            self.opened = self.statement.open(Rc::clone(&self.shape.host))?;
        }
        self.cursor = Some(self.opened.index.search(request)?);
        Ok(())
    }

    /// Passes the next row to `take`, if there is one. Its values last until the next call.
    pub fn next(&mut self, mut take: impl FnMut(&[Option<Scalar<'_>>])) -> Result<bool> {
        self.check_user()?;
        for hit in self.cursor.iter_mut().flatten() {
            pg::check_interrupt();
            let hit = hit?;
            if self.arena.run(|| self.shape.emit(&hit, &mut take))? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Shape {
    /// False if the hit's row is gone.
    fn emit(&mut self, hit: &Hit, take: &mut impl FnMut(&[Option<Scalar<'_>>])) -> Result<bool> {
        let layout = &self.host.layout;
        let (source, key) = (layout.attached_source()?, hit.key.parts()?);
        let found = match &self.reader {
            Some(reader) => Some(reader.find(&hit.key)?.map(|row| (&source.selected, row))),
            None => self.finder.as_mut().map(|finder| finder.find(source, &key)).transpose()?,
        };
        let found = match found {
            // The statement under way has deleted it, and its trigger has yet to fire.
            Some(None) if !self.host.is_settled() => return Ok(false),
            // A view's row is read through its policies, which may have come to hide it.
            Some(None) if layout.is_view() && self.host.hides_rows() => return Ok(false),
            Some(None) => {
                return Err(Error::Detached("a row has left it without firing a trigger".into()));
            }
            found => found.flatten(),
        };
        if let Some((fields, (leaf, row))) = self.fields.as_mut().zip(found) {
            fields.load(source, leaf, row);
        }
        let value = |output: &Output| -> Result<Option<Scalar<'_>>> {
            Ok(match *output {
                Output::Key(at) => {
                    let part = key.get(at).and_then(|part| source.codec(at).scalar(part));
                    Some(part.ok_or_else(|| Error::Damaged("a key of another type".into()))?)
                }
                Output::Column(at) => found.and_then(|(leaf, row)| row.get(leaf.numbers[at])),
                Output::Stored(number) => found.and_then(|(_, row)| row.get(number)),
                // A field that fails shows as NULL here, and with its error in inlay_failures.
                Output::Computed(at) => {
                    catch(|| Ok(self.fields.as_ref().and_then(|f| f.compute(at))))?.unwrap_or(None)
                }
                Output::Score => Some(Scalar::double(hit.score)),
            })
        };
        let values = || self.outputs.iter().map(value).collect::<Result<Vec<_>>>();
        take(&if self.fields.is_some() {
            roles::run_pinned_as(layout.storage.owner, values)
        } else {
            values()
        }?);
        Ok(true)
    }
}
