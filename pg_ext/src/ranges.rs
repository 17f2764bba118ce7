//! Reads the source by ranges of keys. That takes SQL, since only the planner can merge partitions.

use inlay_core::host::{Bounds, KeyRange, Stretch};
use inlay_core::{Error, Key, Result};

use crate::pg::sql::{Parameter, Query, identifier};
use crate::pg::{Scalar, Snapshot, Tuple, catalog};
use crate::schema::layout::{Layout, Source, selected};

pub struct Ranges<'a> {
    layout: &'a Layout,
    source: &'a Source,
    /// Positions in the key, in the order of its unique index.
    order: Vec<usize>,
}

impl<'a> Ranges<'a> {
    pub fn new(layout: &'a Layout) -> Result<Self> {
        let source = layout.attached_source()?;
        let indexed = source.leaves.first().and_then(|leaf| Some(leaf.key_index.clone()?.1));
        let order = indexed.unwrap_or_else(|| (0..layout.record.key_length).collect());
        Ok(Self { layout, source, order })
    }

    /// Text that changes with the order of keys.
    pub fn describe_order(&self) -> String {
        let describe = |&at: &usize| {
            let collation = self.source.columns[at].as_ref().map(|column| column.collation);
            format!("{at} {};", collation.map(catalog::describe_collation).unwrap_or_default())
        };
        self.order.iter().map(describe).collect()
    }

    /// Visits the rows of a range, in order: the record's first `columns`, then `others` of the source's.
    pub fn select<'k>(
        &self,
        columns: usize,
        others: &[&str],
        bounds: impl Into<Bounds<'k>>,
        snapshot: &Snapshot,
        visit: impl FnMut(Tuple<'_>) -> Result<()>,
    ) -> Result<()> {
        let (rows, values) = self.rows_in(bounds.into())?;
        let (columns, order) = (self.list(0..columns), self.list(self.order.iter().copied()));
        let others: String = others.iter().map(|name| format!(", {}", identifier(name))).collect();
        let query = format!("SELECT {columns}{others} {rows} ORDER BY {order}");
        once(&query, &values).each_row(snapshot, visit)
    }

    /// A query for the record's columns in the rows whose key is `$1`, `$2`, ….
    pub fn by_key(&self) -> String {
        let equal = |&at: &usize| {
            format!("{} OPERATOR({}.=) ${}", self.name(at), self.operators(at), at + 1)
        };
        let condition = self.order.iter().map(equal).collect::<Vec<_>>().join(" AND ");
        let columns = self.list(0..self.layout.record.columns.len());
        format!("SELECT {columns} FROM {} WHERE {condition}", self.source.table.sql_name())
    }

    /// The schema of a key column's operators.
    fn operators(&self, column: usize) -> String {
        identifier(&catalog::operator_schema(self.source.codec(column).type_id()))
    }

    pub fn count(&self, range: &KeyRange, limit: u64, snapshot: &Snapshot) -> Result<Stretch> {
        let (rows, values) = self.rows_in(range.into())?;
        let key_length = self.layout.record.key_length;
        let (key, order) = (self.list(0..key_length), self.list(self.order.iter().copied()));
        let skipped = limit.saturating_sub(1);
        let query = format!("SELECT {key} {rows} ORDER BY {order} OFFSET {skipped} LIMIT 1");
        let mut stretch = Stretch { rows: limit, last: None };
        once(&query, &values).each_row(snapshot, |row| {
            stretch.last = self.layout.key(&selected(key_length), row);
            Ok(())
        })?;
        if stretch.last.is_none() {
            let query = format!("SELECT pg_catalog.count(*) {rows}");
            once(&query, &values).each_row(snapshot, |row| {
                stretch.rows = row.get(1).and_then(Scalar::as_integer).unwrap_or(0) as u64;
                Ok(())
            })?;
        }
        Ok(stretch)
    }

    fn name(&self, column: usize) -> String {
        identifier(&self.layout.record.columns[column].name)
    }

    fn list(&self, columns: impl Iterator<Item = usize>) -> String {
        columns.map(|at| self.name(at)).collect::<Vec<_>>().join(", ")
    }

    /// A `FROM` and a `WHERE`, and their parameters.
    fn rows_in(&self, bounds: Bounds<'_>) -> Result<(String, Vec<Parameter<'static>>)> {
        let mut conditions: Vec<_> =
            self.order.iter().map(|&at| format!("{} IS NOT NULL", self.name(at))).collect();
        let mut values = Vec::new();
        for (bound, operator) in bounds.0 {
            let Some(key) = bound else { continue };
            conditions.push(self.compare(operator, values.len()));
            let parts = parameters(self.layout, key)?
                .ok_or_else(|| Error::Damaged("a key of another type".into()))?;
            values.extend(parts);
        }
        let table = self.source.table.sql_name();
        Ok((format!("FROM {table} WHERE {}", conditions.join(" AND ")), values))
    }

    /// Compares the key with the parameters that follow the first `taken`.
    fn compare(&self, operator: &str, taken: usize) -> String {
        let schema = |at: usize| self.operators(at);
        let place = |at: usize| format!("${}", taken + at + 1);
        let first = self.order[0];
        if self.order.iter().all(|&at| schema(at) == schema(first)) {
            let places = self.order.iter().map(|&at| place(at)).collect::<Vec<_>>().join(", ");
            let columns = self.list(self.order.iter().copied());
            return format!("({columns}) OPERATOR({}.{operator}) ({places})", schema(first));
        }
        // A comparison of rows takes all its operators from one schema.
        let test = |at, sign: &str| {
            format!("{} OPERATOR({}.{sign}) {}", self.name(at), schema(at), place(at))
        };
        let (strict, loose) = (&operator[..1], format!("{}=", &operator[..1]));
        let mut backwards = self.order.iter().rev();
        let last = backwards.next().map(|&at| test(at, operator)).unwrap_or_default();
        backwards.fold(last, |rest, &at| {
            format!("({} AND ({} OR {rest}))", test(at, &loose), test(at, strict))
        })
    }
}

/// A key's parts as values of their columns' types, if they can be.
pub fn parameters(layout: &Layout, key: &Key) -> Result<Option<Vec<Parameter<'static>>>> {
    let (source, parts) = (layout.attached_source()?, key.parts()?);
    let scalar = |at: usize| {
        source.codec(at).scalar(parts.get(at)?).map(|part| (part.type_id(), Some(part)))
    };
    Ok((0..layout.record.key_length).map(scalar).collect())
}

fn once<'a>(text: &'a str, parameters: &'a [Parameter<'a>]) -> Query<'a> {
    Query { text, parameters, is_repeated: false }
}
