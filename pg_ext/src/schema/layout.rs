//! An index's objects as the catalogue shows them at one moment.
//!
//! Loading one takes no lock on the source and runs no user's code, so a trigger can do it.

use std::cell::Cell;
use std::rc::Rc;

use inlay_core::{Error, Index, Key, Result, Value};

use super::names::Name;
use super::record::Record;
use super::watching::{Behind, Watched};
use super::{attachment, triggers};
use crate::pg::catalog::{Column, Table};
use crate::pg::{Codec, Oid, Snapshot, Tuple};
use crate::storage::Storage;
use crate::storage::state::{self, State};

pub struct Layout {
    pub storage: Storage,
    pub record: Record,
    pub index: Result<Rc<Index>>,
    pub state: State,
    pub source: Option<Source>,
    pub watched: Vec<Watched>,
    /// Why the index cannot answer.
    pub problem: Option<String>,
    /// Tells this layout from every other in the connection.
    pub serial: u64,
    pub is_stale: Cell<bool>,
    /// The stamp of the last snapshot found to agree with `state`.
    pub agreed_stamp: Cell<Option<u128>>,
}

pub struct Source {
    pub table: Table,
    /// Whether the index's triggers point to this table, rather than only its name.
    pub is_certain: bool,
    /// Present for a view.
    pub behind: Option<Behind>,
    /// The table and every partition beneath it, parents first; or the view and all that it reads.
    pub members: Vec<Table>,
    /// The members that hold rows, by id. A view has none.
    pub leaves: Vec<Leaf>,
    /// Stands for the rows of a query that selects the record's columns.
    pub selected: Leaf,
    /// These three follow [`Record::columns`], with `None` for a column that is gone.
    pub columns: Vec<Option<Column>>,
    pub numbers: Vec<Option<i16>>,
    pub codecs: Vec<Option<Codec>>,
}

/// A table that holds rows. Partitions number their columns each in its own way.
pub struct Leaf {
    pub id: Oid,
    /// Follows [`Record::columns`], with 0 for a column that is gone.
    pub numbers: Vec<i16>,
    /// The key's unique index, and for each of its columns the position in the key.
    pub key_index: Option<(Oid, Vec<usize>)>,
}

impl Layout {
    /// `None` if there is no such storage. `make_index` is given the record.
    pub fn load(
        name: &str,
        serial: u64,
        make_index: impl FnOnce(&Record) -> Result<Rc<Index>>,
    ) -> Option<Self> {
        let storage = Storage::find(name)?;
        let record = Record::from_json(&state::record(&storage)?)?;
        let state = state::newest(&storage, Snapshot::moving()).ok()?;
        let (table, index) = (find_table(&storage, &record, &state), make_index(&record));
        Some(Self::new((storage, record, state), table, index, serial))
    }

    /// `table` comes with whether it is certainly the source.
    pub fn new(
        (storage, record, state): (Storage, Record, State),
        table: Option<(Table, bool)>,
        index: Result<Rc<Index>>,
        serial: u64,
    ) -> Self {
        let source = table.map(|(table, is_certain)| Source::new(table, is_certain, &record));
        let mut layout = Self {
            index,
            watched: Watched::all(&record),
            storage,
            record,
            state,
            source,
            problem: None,
            serial,
            is_stale: Cell::new(false),
            agreed_stamp: Cell::new(None),
        };
        layout.problem = layout.state.detached.clone().or_else(|| attachment::check(&layout).err());
        layout
    }

    pub fn is_view(&self) -> bool {
        !self.record.watch.is_empty()
    }

    pub fn source_kind(&self) -> &'static str {
        if self.is_view() { "view" } else { "table" }
    }

    /// The source, unless it may have changed without firing the triggers.
    pub fn attached_source(&self) -> Result<&Source> {
        match (&self.source, &self.problem) {
            (Some(source), None) => Ok(source),
            (_, problem) => Err(Error::Detached(problem.clone().unwrap_or_default())),
        }
    }

    pub fn members(&self) -> &[Table] {
        self.source.as_ref().map_or(&[], |source| &source.members)
    }

    pub fn covers(&self, table: Oid) -> bool {
        self.members().iter().any(|member| member.id == table)
            || self.watched.iter().any(|watched| watched.numbers_in(table).is_some())
    }

    /// The tables that carry its triggers.
    pub fn triggered(&self) -> impl Iterator<Item = &Table> {
        let watched = self.watched.iter().flat_map(|watched| &watched.members);
        let own = if self.is_view() { &[] } else { self.members() };
        own.iter().chain(watched.map(|(member, _)| member))
    }

    /// Whether a column that it reads has another type or collation than its record says.
    pub fn is_retyped(&self) -> bool {
        let columns =
            self.source.iter().flat_map(|source| source.columns.iter().zip(&source.codecs));
        columns.zip(&self.record.columns).any(|((column, codec), used)| {
            codec.as_ref().is_some_and(|codec| codec.fingerprint() != used.type_fingerprint)
                || column.as_ref().is_some_and(|column| column.own_collation() != used.collation)
        })
    }

    /// Whether a change to this table can change the layout.
    pub fn depends_on(&self, table: Oid) -> bool {
        self.problem.is_some() || self.covers(table) || self.storage.tables().any(|t| t.id == table)
    }

    /// The table's name now, or the last one known.
    pub fn source_name(&self) -> String {
        let current = self.source.as_ref().map(|source| source.table.sql_name());
        let first = || known_names(&self.record, &self.state).next().map(str::to_owned);
        current.or_else(first).unwrap_or_default()
    }

    /// The key of a row whose columns have these numbers, if it has one.
    pub fn key(&self, numbers: &[i16], row: Tuple<'_>) -> Option<Key> {
        let codecs = &self.source.as_ref()?.codecs[..self.record.key_length];
        let part = |(codec, &number): (&Option<Codec>, &i16)| -> Option<Value<'_>> {
            let (codec, value) = (codec.as_ref()?, row.get(number)?);
            (codec.is_key() && value.type_id() == codec.type_id()).then(|| codec.value(Some(value)))
        };
        Some(Key::new(&codecs.iter().zip(numbers).map(part).collect::<Option<Vec<_>>>()?))
    }
}

fn known_names<'a>(record: &'a Record, state: &'a State) -> impl Iterator<Item = &'a str> {
    state.source.as_deref().into_iter().chain(record.definition["source"].as_str())
}

/// The source is the table that has the storage's owner and carries its triggers. Anyone with the
/// TRIGGER privilege can add a trigger, but only the owner can enable it `ALWAYS`.
fn find_table(storage: &Storage, record: &Record, state: &State) -> Option<(Table, bool)> {
    let is_owners = |table: &Table| table.owner == storage.owner;
    let named: Vec<Table> =
        known_names(record, state).filter_map(Name::qualified_table).filter(is_owners).collect();
    if !record.watch.is_empty() {
        // A view carries no trigger that only its owner could make, so it is known by name alone.
        return named.into_iter().find(Table::is_view).map(|view| (view, true));
    }
    let carries =
        |table: &&Table| triggers::on(table, &storage.name).iter().any(triggers::marks_source);
    if let Some(table) = named.iter().find(carries) {
        return Some((table.clone(), true));
    }
    let all = triggers::everywhere(&storage.name);
    let table_of =
        |trigger: &crate::pg::catalog::Trigger| Table::get(trigger.table).filter(is_owners);
    let certain = all.iter().filter(|trigger| triggers::marks_source(trigger)).find_map(table_of);
    let disabled =
        || all.iter().filter(|trigger| triggers::is_for_rows(trigger)).find_map(table_of);
    let likely = || named.into_iter().next().or_else(disabled).map(|table| (table, false));
    certain.map(|table| (table, true)).or_else(likely)
}

impl Source {
    fn new(table: Table, is_certain: bool, record: &Record) -> Self {
        let behind = (!record.watch.is_empty()).then(|| Behind::of(&table));
        let members = match &behind {
            Some(behind) => behind.members(),
            None if table.is_partitioned() => table.with_descendants(),
            None => vec![table.clone()],
        };
        let mut leaves = if behind.is_some() { Vec::new() } else { Leaf::all(&members, record) };
        let selected =
            Leaf { id: Oid::INVALID, numbers: selected(record.columns.len()), key_index: None };
        leaves.sort_by_key(|leaf| leaf.id.to_u32());
        let columns = used_columns(&table, record);
        let numbers = columns.iter().map(|column| Some(column.as_ref()?.number)).collect();
        let codecs =
            columns.iter().map(|column| Some(Codec::new(column.as_ref()?.type_id))).collect();
        Self { table, is_certain, behind, members, leaves, selected, columns, numbers, codecs }
    }

    pub fn leaf(&self, id: Oid) -> Option<&Leaf> {
        let at = self.leaves.binary_search_by_key(&id.to_u32(), |leaf| leaf.id.to_u32()).ok()?;
        Some(&self.leaves[at])
    }

    /// For a source that is attached, and so has all its columns.
    pub fn codec(&self, column: usize) -> &Codec {
        self.codecs[column].as_ref().expect("an attached source has its columns")
    }
}

impl Leaf {
    /// Those of `tables` that hold rows.
    pub fn all(tables: &[Table], record: &Record) -> Vec<Self> {
        tables
            .iter()
            .filter(|table| !table.is_partitioned())
            .map(|table| Self::new(table, record))
            .collect()
    }

    fn new(table: &Table, record: &Record) -> Self {
        let numbers: Vec<i16> = used_columns(table, record)
            .into_iter()
            .map(|column| column.map_or(0, |c| c.number))
            .collect();
        let key = &numbers[..record.key_length];
        let key_index = table.unique_indexes().into_iter().find_map(|index| {
            let position = |column: &i16| key.iter().position(|number| number == column);
            let order: Vec<usize> = index.columns.iter().map(position).collect::<Option<_>>()?;
            key.iter().all(|number| index.columns.contains(number)).then_some((index.id, order))
        });
        Self { id: table.id, numbers, key_index }
    }
}

/// The numbers of the columns of a query that selects so many of the record's.
pub fn selected(columns: usize) -> Vec<i16> {
    (1..=columns as i16).collect()
}

fn used_columns(table: &Table, record: &Record) -> Vec<Option<Column>> {
    let all = table.columns();
    record
        .columns
        .iter()
        .map(|used| all.iter().find(|column| column.name == used.name).cloned())
        .collect()
}
