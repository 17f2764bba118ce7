//! Reads the indexed table's rows and computes their fields.

use std::rc::Rc;

use inlay_core::definition::{Field, FieldKind};
use inlay_core::host::{ColumnsVisitor, KeyRange, Row, RowVisitor};
use inlay_core::{Error, Key, Result, Value};

use crate::pg::expression::{Context, Input, Program};
use crate::pg::{
    self, Arena, Codec, Compare, Direction, Floats, IndexScan, Reading, Scalar, Snapshot, Tuple,
};
use crate::pg::{roles, sql, transaction};
use crate::ranges::{Ranges, selected};
use crate::schema::layout::{Layout, Leaf, Source};
use crate::schema::record::{Origin, open_source};

pub fn scan(layout: &Layout, snapshot: &Rc<Snapshot>, visit: RowVisitor<'_>) -> Result<()> {
    let source = layout.attached_source()?;
    as_owner(layout, source, || {
        let (mut fields, mut arena) = (Fields::with_floats(layout)?, Arena::new());
        source.leaves.iter().try_for_each(|leaf| {
            pg::scan_table(&open_source(leaf.id)?, Rc::clone(snapshot), |row| {
                arena.run(|| fields.visit(layout, leaf, row, visit))
            })
        })
    })
}

pub fn scan_range(
    layout: &Layout,
    snapshot: &Snapshot,
    range: &KeyRange,
    visit: RowVisitor<'_>,
) -> Result<()> {
    let (ranges, columns) = (Ranges::new(layout)?, layout.record.columns.len());
    let leaf = &layout.attached_source()?.selected;
    roles::run_seeing_all_as(layout.storage.owner, || {
        let mut fields = Fields::with_floats(layout)?;
        ranges.select(columns, &[], range, snapshot, |row| fields.visit(layout, leaf, row, visit))
    })
}

/// Asks as the current user, so that the server checks their privileges.
pub fn select(
    layout: &Layout,
    snapshot: &Snapshot,
    range: &KeyRange,
    names: &[&str],
    visit: ColumnsVisitor<'_>,
) -> Result<()> {
    let (columns, key_length) =
        (layout.attached_source()?.table.columns(), layout.record.key_length);
    let find = |name: &&str| columns.iter().find(|column| column.name == *name);
    let codecs: Vec<_> = names.iter().filter_map(find).map(|c| Codec::new(c.type_id)).collect();
    let (ranges, numbers) = (Ranges::new(layout)?, selected(key_length + names.len()));
    roles::run_pinned_as(roles::current(), || {
        ranges.select(key_length, names, range, snapshot, |row| {
            let Some(key) = layout.key(&numbers, row) else { return Ok(()) };
            let values = codecs.iter().zip(&numbers[key_length..]);
            visit(key, values.map(|(codec, &number)| codec.value(row.get(number))).collect())
        })
    })
}

pub fn fetch(
    layout: &Layout,
    snapshot: Rc<Snapshot>,
    keys: &[Key],
    visit: RowVisitor<'_>,
) -> Result<()> {
    let source = layout.attached_source()?;
    as_owner(layout, source, || {
        let (mut fields, mut arena) = (Fields::with_floats(layout)?, Arena::new());
        let mut finder = Finder::new(source, snapshot, Reading::Untracked);
        keys.iter().try_for_each(|key| {
            arena.run(|| match finder.find(source, &key.parts()?)? {
                Some((leaf, row)) => fields.visit(layout, leaf, row, visit),
                None => Ok(()),
            })
        })
    })
}

/// Asks the table as the current user, so that its policies apply.
pub fn visible_keys(
    layout: &Layout,
    snapshot: &Snapshot,
    visit: &mut dyn FnMut(Key) -> Result<()>,
) -> Result<()> {
    let key = &layout.record.columns[..layout.record.key_length];
    let columns: Vec<String> = key.iter().map(|column| sql::identifier(&column.name)).collect();
    let query = format!(
        "SELECT {} FROM {}",
        columns.join(", "),
        layout.attached_source()?.table.sql_name()
    );
    let numbers = selected(key.len());
    sql::each_row(&query, snapshot, |row| layout.key(&numbers, row).map_or(Ok(()), &mut *visit))
}

/// Reading plain columns runs no one's code and depends on no setting, so it skips the switch.
pub fn as_owner<T>(layout: &Layout, source: &Source, work: impl FnOnce() -> T) -> T {
    let is_plain =
        |origin: &Origin| matches!(origin, &Origin::Column(at) if !source.codec(at).prints());
    if layout.record.condition.is_none() && layout.record.fields.iter().all(is_plain) {
        work()
    } else {
        roles::run_pinned_as(layout.storage.owner, work)
    }
}

/// Finds rows by key. It must not outlive the memory context in which it was made.
pub struct Finder {
    /// One for each leaf, opened when it is first needed.
    scans: Vec<Option<IndexScan>>,
    /// The leaf that had the last row, which often has the next.
    last: usize,
    snapshot: Rc<Snapshot>,
    reading: Reading,
    memory: Arena,
}

impl Finder {
    pub fn new(source: &Source, snapshot: Rc<Snapshot>, reading: Reading) -> Self {
        let scans = source.leaves.iter().map(|_| None).collect();
        Self { scans, last: 0, snapshot, reading, memory: Arena::new() }
    }

    pub fn find<'s>(
        &mut self,
        source: &'s Source,
        key: &[Value<'_>],
    ) -> Result<Option<(&'s Leaf, Tuple<'_>)>> {
        let scalar = |&at: &usize| source.codec(at).scalar(key.get(at)?);
        for at in (self.last..self.scans.len()).chain(0..self.last) {
            let leaf = &source.leaves[at];
            let (index, order) =
                leaf.key_index.as_ref().expect("an attached source has its indexes");
            let Some(values) = order.iter().map(scalar).collect::<Option<Vec<_>>>() else { break };
            let scan = match &mut self.scans[at] {
                Some(scan) => scan,
                unopened => {
                    let equal: Vec<_> =
                        order.iter().map(|&part| (leaf.numbers[part], Compare::Equal)).collect();
                    let (table, snapshot) = (open_source(leaf.id)?, Rc::clone(&self.snapshot));
                    unopened.insert(
                        self.memory.keep(|| {
                            IndexScan::new(table, *index, &equal, snapshot, self.reading)
                        })?,
                    )
                }
            };
            if scan.seek(&values, Direction::Forward)? {
                self.last = at;
                return Ok(self.scans[at]
                    .as_ref()
                    .and_then(IndexScan::current)
                    .map(|row| (leaf, row)));
            }
        }
        Ok(None)
    }
}

/// An index's compiled expressions. They are made and run only as the owner, with pinned settings.
pub struct Fields {
    /// One for each field; `None` for a plain column.
    programs: Vec<Option<(Program, Codec)>>,
    /// One for each field; `Some` for a vector that can be read as it is stored.
    floats: Vec<Option<Floats>>,
    condition: Option<Program>,
    input: Option<Input>,
}

impl Fields {
    /// For [`Fields::visit`].
    pub fn with_floats(layout: &Layout) -> Result<Self> {
        let (mut fields, source) = (Self::compile(layout)?, layout.attached_source()?);
        let index = layout.index.as_ref().map_err(Error::clone)?;
        let floats = |(at, field): (usize, &Field)| {
            let FieldKind::Vector { dimensions } = field.kind else { return None };
            let codec = match layout.record.fields.get(at)? {
                &Origin::Column(column) => source.codec(column),
                Origin::Sql(_) => fields.codec(at)?,
            };
            Floats::new(codec.type_id(), dimensions)
        };
        fields.floats = index.definition().fields.iter().enumerate().map(floats).collect();
        Ok(fields)
    }

    pub fn compile(layout: &Layout) -> Result<Self> {
        let record = &layout.record;
        let mut fields = Self {
            programs: record.fields.iter().map(|_| None).collect(),
            floats: Vec::new(),
            condition: None,
            input: None,
        };
        if record.condition.is_none()
            && record.fields.iter().all(|origin| matches!(origin, Origin::Column(_)))
        {
            return Ok(fields);
        }
        let table = open_source(layout.attached_source()?.table.id)?;
        let context = Context { table: &table, renamed: None };
        catch(|| {
            for (origin, program) in record.fields.iter().zip(&mut fields.programs) {
                if let Origin::Sql(sql) = origin {
                    let expression = context.value(sql)?;
                    *program = Some((expression.compile(), Codec::new(expression.type_id())));
                }
            }
            let condition =
                record.condition.as_deref().map(|sql| context.condition(sql)).transpose()?;
            fields.condition = condition.map(|condition| condition.compile());
            Ok(())
        })?
        .map_err(Error::Detached)?;
        fields.input = Some(Input::new(&table));
        Ok(fields)
    }

    pub fn codec(&self, field: usize) -> Option<&Codec> {
        self.programs[field].as_ref().map(|(_, codec)| codec)
    }

    /// Makes this the row that expressions read.
    pub fn load(&mut self, source: &Source, leaf: &Leaf, row: Tuple<'_>) {
        if let Some(input) = &mut self.input {
            let columns = source.numbers.iter().zip(&leaf.numbers);
            input.load(
                columns.filter_map(|(&in_table, &in_leaf)| Some((in_table?, row.get(in_leaf)))),
            );
        }
    }

    /// The value of an expression field in the loaded row.
    pub fn compute(&self, field: usize) -> Option<Scalar<'_>> {
        self.input.as_ref()?.evaluate(&self.programs[field].as_ref()?.0)
    }

    pub fn visit(
        &mut self,
        layout: &Layout,
        leaf: &Leaf,
        row: Tuple<'_>,
        visit: RowVisitor<'_>,
    ) -> Result<()> {
        let source = layout.attached_source()?;
        let Some(key) = layout.key(&leaf.numbers, row) else { return Ok(()) };
        self.load(source, leaf, row);
        let origins = &layout.record.fields;
        if let Some((condition, input)) = self.condition.as_ref().zip(self.input.as_ref()) {
            match catch(|| Ok(input.evaluate(condition).and_then(Scalar::as_bool)))? {
                Ok(Some(true)) => {}
                Ok(_) => return Ok(()),
                Err(error) => {
                    return visit(Row::rejected(key, &format!("option \"where\": {error}")));
                }
            }
        }
        let blob =
            |field: usize, scalar: Option<_>| self.floats.get(field)?.as_ref()?.read(scalar?);
        let value = |(field, origin): (usize, &Origin)| match (origin, self.codec(field)) {
            (&Origin::Column(at), _) => {
                let (codec, stored) = (source.codec(at), row.get(leaf.numbers[at]));
                if let Some(blob) = blob(field, stored) {
                    Ok(Ok(blob))
                } else if codec.prints() {
                    catch(|| Ok(codec.value(stored)))
                } else {
                    Ok(Ok(codec.value(stored)))
                }
            }
            (_, codec) => catch(|| {
                let computed = self.compute(field);
                let value = blob(field, computed).or_else(|| Some(codec?.value(computed)));
                Ok(value.unwrap_or(Value::Null))
            }),
        };
        let fields = origins.iter().enumerate().map(value).collect::<Result<Vec<_>>>()?;
        visit(Row::new(key, &fields))
    }
}

/// Tells an error that the values at hand cause (the inner one) from one that ends the statement.
pub fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<Result<T, String>> {
    match transaction::attempt(work) {
        Err(error) if transaction::is_transient(&error) => Err(error),
        outcome => Ok(outcome.map_err(|error| error.to_string())),
    }
}
