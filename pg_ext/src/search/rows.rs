//! Turns a search's hits into the rows of its table function.

use std::rc::Rc;

use inlay_core::definition::{Definition, Field, FieldKind};
use inlay_core::host::Source as _;
use inlay_core::{Cursor, Error, Hit, OpenIndex, Result, SearchRequest};
use pgrx::pg_sys::FLOAT8OID;

use crate::access;
use crate::host::PostgresHost;
use crate::pg::{self, Arena, Oid, Reading, Scalar, Snapshot, roles};
use crate::schema::install::shown_fields;
use crate::schema::record::Origin;
use crate::source::{Fields, Finder, catch};

#[derive(Clone, Copy)]
enum Output {
    /// Part of the key, taken from the hit.
    Key(usize),
    /// One of the record's columns, fetched from the table.
    Column(usize),
    /// An expression field, computed from the table.
    Computed(usize),
    Score,
}

/// The name of the table function's column at `position`, if that is a value field.
pub fn value_field(definition: &Definition, position: usize) -> Option<&str> {
    let key = definition.key.iter().map(|column| &column.name);
    let name =
        key.chain(definition.shown_fields().into_iter().map(|field| &field.name)).nth(position)?;
    let is_value = |field: &Field| field.name == *name && field.kind == FieldKind::Value;
    definition.fields.iter().any(is_value).then_some(name)
}

/// It must not outlive the memory context in which it was opened.
pub struct Hits {
    index: OpenIndex,
    cursor: Option<Cursor>,
    arena: Arena,
    shape: Shape,
}

struct Shape {
    host: Rc<PostgresHost>,
    outputs: Vec<Output>,
    /// `None` if no output needs the table.
    finder: Option<Finder>,
    /// `None` if no output is computed.
    fields: Option<Fields>,
}

impl Hits {
    /// The caller expects `width` columns, and wants those in `wanted`: a position and a type each.
    pub fn open(
        storage: &str,
        snapshot: Rc<Snapshot>,
        width: usize,
        wanted: &[(usize, Oid)],
    ) -> Result<Self> {
        let host = access::read(storage, snapshot)?;
        let (index, layout) = (host.open()?, &host.layout);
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

        let mismatch =
            || Error::Detached("the columns of its function are no longer the table's".into());
        if all.len() != width {
            return Err(mismatch());
        }
        let outputs: Vec<Output> = wanted.iter().map(|&(position, _)| all[position]).collect();
        let computes = outputs.iter().any(|output| matches!(output, Output::Computed(_)));
        let compile = || roles::run_pinned_as(layout.storage.owner, || Fields::compile(layout));
        let fields = computes.then(compile).transpose()?;
        let fits = |(output, &(_, expected)): (&Output, &(usize, Oid))| match *output {
            Output::Key(at) | Output::Column(at) => source.codec(at).fits(expected),
            Output::Computed(at) => {
                fields.as_ref().and_then(|f| f.codec(at)).is_some_and(|c| c.fits(expected))
            }
            Output::Score => expected == FLOAT8OID,
        };
        if !outputs.iter().zip(wanted).all(fits) {
            return Err(mismatch());
        }
        let fetches = computes || outputs.iter().any(|output| matches!(output, Output::Column(_)));
        let finder = fetches.then(|| Finder::new(source, host.snapshot(), Reading::Tracked));
        Ok(Self {
            index,
            cursor: None,
            arena: Arena::new(),
            shape: Shape { host, outputs, finder, fields },
        })
    }

    pub fn host(&self) -> &PostgresHost {
        &self.shape.host
    }

    pub fn definition(&self) -> &Definition {
        self.host().layout.index.as_ref().expect("the index has been opened").definition()
    }

    pub fn start(&mut self, request: SearchRequest<'_>) -> Result<()> {
        self.cursor = None;
        self.cursor = Some(self.index.search(request)?);
        Ok(())
    }

    /// Passes the next row to `take`, if there is one. Its values last until the next call.
    pub fn next(&mut self, mut take: impl FnMut(&[Option<Scalar<'_>>])) -> Result<bool> {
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
        let found =
            match self.finder.as_mut().map(|finder| finder.find(source, &key)).transpose()? {
                // The statement under way has deleted it, and its trigger has yet to fire.
                Some(None) if !self.host.is_settled() => return Ok(false),
                Some(None) => {
                    return Err(Error::Detached(
                        "a row has left it without firing a trigger".into(),
                    ));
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
