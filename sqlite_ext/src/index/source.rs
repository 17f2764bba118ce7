//! Reads the indexed table or view.

use std::cell::Cell;

use inlay_core::definition::quote_name;
use inlay_core::host::{KeyRange, OwnedRow, Row, RowVisitor, Stretch};
use inlay_core::joined::{self, Joined, Wanted};
use inlay_core::{Error, Key, Result, Value};

use super::Located;
use super::columns::Columns;
use super::declaration::unqualified;
use super::format1::Conflicts;
use super::joined::Queries;
use super::ranges::Ranges;
use super::storage::read_key;
use crate::ffi::{self, Connection, Prepared, Query};
use crate::schema::{Name, join};

const ROWIDS_COUNTED: u32 = 100_000;

pub struct Source {
    db: Connection,
    index: Name,
    pub located: Located,
    pub conflicts: Conflicts,
    /// Whether the key's unique index compares as its columns do.
    pub has_key_collations: bool,
    pub ranges: Ranges,
    pub columns: Columns,
    /// For a view, the rows that `where` admits. Only among those need a key be unique, so the
    /// condition is part of every statement that reads fields.
    admitted: Option<Ranges>,
    pub queries: Queries,
    /// The key and the stored fields, as a `SELECT` lists them.
    stored: String,
    /// Selects those of every row.
    scan: Prepared,
    /// Selects those of the row with a given key.
    fetch: Prepared,
    /// Selects the key, as stored, of the row that a given key equals.
    find_key: Prepared,
    /// For a table, whether `where` admits the row with a given key.
    condition: Option<Prepared>,
    fields: Vec<Field>,
    /// For a key that is an implicit rowid: whether those are other than 1, 2, 3….
    has_gaps: Option<Prepared>,
    are_expressions_checked: Cell<bool>,
}

struct Field {
    select: Prepared,
    /// Whether it is an expression or a generated column. That may fail on a row, so it is read by
    /// `select` alone, where its error cannot end a scan of the table.
    is_computed: bool,
}

/// A query at the row that holds a value, or none if the row is gone, or the error in computing it.
type Computed = Result<Option<Query>, String>;

impl Source {
    pub fn new(db: Connection, index: &Name, located: Located, announced: &[String]) -> Self {
        let Located { table, names, declaration, .. } = &located;
        let key_names = &names[..declaration.key().len()];
        let unique = table.unique_on(key_names).expect("the key is unique");
        let collation_of = |name: &String| {
            let term = unique.terms.iter().find(|term| term.column.as_ref() == Some(name));
            term.map_or("BINARY", |term| &term.collation)
        };
        let key = || declaration.key().iter().zip(key_names.iter().map(collation_of));
        // The definition goes on using the names that the columns had at its creation.
        let renamed = join(names.iter().zip(&declaration.columns), ", ", |(name, column)| {
            format!("t.{} AS {}", quote_name(name), quote_name(&column.name))
        });
        let all_rows = format!("(SELECT {renamed} FROM {} AS t)", table.name.sql());
        let definition = &declaration.definition;
        let (condition, is_view) = (definition.condition.as_ref(), definition.is_view());
        // A view's condition is part of every statement, while a table's is run for each row.
        let (views_condition, tables_condition) =
            if is_view { (condition, None) } else { (None, condition) };
        let rows = match views_condition {
            Some(sql) => format!("(SELECT * FROM {all_rows} WHERE {})", unqualified(sql)),
            None => all_rows.clone(),
        };
        let has_key = join(key(), " AND ", |(column, collation)| {
            format!("{} IS ? COLLATE {}", quote_name(&column.name), quote_name(collation))
        });
        // Many rows of a table may share a key with a NULL in it, and one is enough to report that.
        // All of a view's are needed, to tell that it repeats a key.
        let limit = if is_view { "" } else { "LIMIT 1" };
        let by_key =
            |what: &str| db.prepared(format!("SELECT {what} FROM {rows} WHERE {has_key} {limit}"));

        let key_columns = join(declaration.key(), ", ", |column| quote_name(&column.name));
        let mut stored = key_columns.clone();
        let mut fields = Vec::new();
        for field in &declaration.definition.fields {
            let column = declaration.position(&field.name).and_then(|at| table.column(&names[at]));
            let is_computed = field.expression.is_some() || column.is_some_and(|c| c.is_generated);
            stored = format!("{stored}, {}", if is_computed { "NULL".into() } else { field.sql() });
            fields.push(Field { select: by_key(&unqualified(&field.sql())), is_computed });
        }
        let terms = unique.terms.iter().filter_map(|term| {
            let at = key_names.iter().position(|name| term.column.as_ref() == Some(name))?;
            Some((at, format!("COLLATE {}", quote_name(&term.collation))))
        });
        let first_names: Vec<&str> = declaration.key().iter().map(|column| &*column.name).collect();
        let terms: Vec<_> = terms.collect();
        let ranges_of = |rows: &String| Ranges::new(db, rows.clone(), &first_names, terms.clone());
        let (ranges, admitted) = (ranges_of(&all_rows), is_view.then(|| ranges_of(&rows)));
        let queries = Queries::new(db, table, &definition.watch, key_names.len());
        Self {
            db,
            index: index.clone(),
            columns: Columns::new(db, table, key_names, terms.clone()),
            conflicts: Conflicts::new(db, table, key_names, announced),
            has_key_collations: key().all(|(column, by)| column.collation.eq_ignore_ascii_case(by)),
            scan: db.prepared(format!("SELECT {stored} FROM {rows}")),
            fetch: by_key(&stored),
            find_key: by_key(&key_columns),
            condition: tables_condition.map(|sql| by_key(&format!("{} IS TRUE", unqualified(sql)))),
            fields,
            has_gaps: located.has_implicit_key().then(|| {
                let rowid = &key_columns;
                db.prepared(format!(
                    "SELECT (SELECT min({rowid}) FROM {rows}) <> 1 \
                     OR (SELECT max({rowid}) FROM {rows}) \
                     <> (SELECT count(*) FROM (SELECT 1 FROM {rows} LIMIT {ROWIDS_COUNTED}))"
                ))
            }),
            are_expressions_checked: Cell::new(false),
            ranges,
            admitted,
            queries,
            stored,
            located,
        }
    }

    pub fn scan(&self, visit: RowVisitor<'_>) -> Result<()> {
        if self.admitted.is_some() {
            return self.scan_range(&KeyRange::default(), visit);
        }
        self.visit(self.scan.query(&[])?, visit)
    }

    pub fn scan_range(&self, range: &KeyRange, visit: RowVisitor<'_>) -> Result<()> {
        if self.admitted.is_some() {
            return joined::scan_range(self, range, visit);
        }
        if range.after.is_none() {
            self.visit(self.ranges.select_unkeyed(&self.stored)?, visit)?;
        }
        self.visit(self.ranges.select(&self.stored, range)?, visit)
    }

    pub fn count_range(&self, range: &KeyRange, limit: u64) -> Result<Stretch> {
        let counted = self.ranges.count(range, limit);
        if self.admitted.is_some() { counted.map_err(keys_have_failed) } else { counted }
    }

    pub fn fetch(&self, keys: &[Key], visit: RowVisitor<'_>) -> Result<()> {
        if self.admitted.is_some() {
            return joined::fetch(self, keys, visit);
        }
        keys.iter().try_for_each(|key| self.visit(self.by_key(&self.fetch, key)?, visit))
    }

    /// The key, as stored, of the row that SQLite takes `values` to mean.
    pub fn find_key(&self, values: &[Value<'_>]) -> Result<Option<Key>> {
        self.check_views_condition()?;
        self.find_key.first(values)?.map(|row| read_key(&row, 0..values.len())).transpose()
    }

    /// One field of a row, in column 0. `None` if the row is gone or the field fails.
    pub fn field(&self, field: usize, key: &Key) -> Result<Option<Query>> {
        Ok(self.compute(&self.fields[field].select, key)?.ok().flatten())
    }

    /// A row's stored fields, each in the column that [`Source::stored_column`] gives.
    pub fn stored_fields(&self, key: &Key) -> Result<Option<Query>> {
        let mut row = self.by_key(&self.fetch, key)?;
        Ok(row.step()?.then_some(row))
    }

    pub fn stored_column(&self, field: usize) -> Option<usize> {
        (!self.fields[field].is_computed).then_some(self.located.declaration.key().len() + field)
    }

    pub fn has_implicit_key(&self) -> bool {
        self.has_gaps.is_some()
    }

    /// Whether a dump and restore may renumber the keys, as it does unless they are 1, 2, 3…. Past
    /// [`ROWIDS_COUNTED`] rows the answer is yes, since counting them all would take too long.
    pub fn may_have_gaps(&self) -> Result<bool> {
        let Some(has_gaps) = &self.has_gaps else { return Ok(false) };
        Ok(has_gaps.first(&[])?.is_some_and(|row| row.integer(0) != 0))
    }

    fn visit(&self, mut row: Query, visit: RowVisitor<'_>) -> Result<()> {
        let key_columns = self.located.declaration.key().len();
        while row.step()? {
            let key = read_key(&row, 0..key_columns)?;
            match self.condition.as_ref().map(|sql| self.compute(sql, &key)).transpose()? {
                Some(Ok(verdict)) if verdict.as_ref().is_none_or(|row| row.integer(0) == 0) => {}
                Some(Err(error)) => {
                    visit(Row::rejected(key, &format!("option \"where\": {error}")))?
                }
                None | Some(Ok(_)) => {
                    let fields = self.read_fields(&row, &key)?;
                    visit(Row::new(key, &fields))?;
                }
            }
        }
        Ok(())
    }

    fn read_fields<'a>(&self, row: &'a Query, key: &Key) -> Result<Vec<Result<Value<'a>, String>>> {
        let read = |(column, field): (usize, &Field)| {
            if !field.is_computed {
                return row.value(column).map(Ok);
            }
            Ok(match self.compute(&field.select, key)? {
                Ok(Some(computed)) => Ok(computed.value(0)?.into_owned()),
                Ok(None) => Ok(Value::Null),
                Err(error) => Err(error),
            })
        };
        (self.located.declaration.key().len()..).zip(&self.fields).map(read).collect()
    }

    fn check_expressions(&self) -> Result<()> {
        // This waits for the first use, since an application may register its functions after it
        // connects, or only on the connections that search.
        if !self.are_expressions_checked.get() {
            self.located.declaration.check_expressions(self.db, &self.index)?;
            self.are_expressions_checked.set(true);
        }
        Ok(())
    }

    fn check_views_condition(&self) -> Result<()> {
        if self.admitted.is_some() { self.check_expressions() } else { Ok(()) }
    }

    fn compute(&self, select: &Prepared, key: &Key) -> Result<Computed> {
        self.check_expressions()?;
        let mut row = self.by_key(select, key)?;
        match row.step() {
            Ok(is_found) => Ok(Ok(is_found.then_some(row))),
            Err(error) if ffi::is_fatal(&error) => Err(error),
            Err(error) => Ok(Err(error.to_string())),
        }
    }

    fn by_key(&self, select: &Prepared, key: &Key) -> Result<Query> {
        self.check_views_condition()?;
        match key.as_integer() {
            Some(integer) => select.query(&[integer.into()]),
            None => select.query(&key.parts()?),
        }
    }
}

fn keys_have_failed(error: Error) -> Error {
    if ffi::is_fatal(&error) { error } else { joined::keys_have_failed(&error) }
}

impl Joined for Source {
    fn keys(&self, range: &KeyRange, visit: &mut dyn FnMut(Key) -> Result<()>) -> Result<()> {
        let mut row =
            self.ranges.select(&self.ranges.key_columns(), range).map_err(keys_have_failed)?;
        while row.step().map_err(keys_have_failed)? {
            visit(read_key(&row, 0..self.located.declaration.key().len())?)?;
        }
        Ok(())
    }

    fn rows(&self, wanted: Wanted<'_>) -> Result<Result<Vec<OwnedRow>, String>> {
        self.check_expressions()?;
        let query = match wanted {
            Wanted::Key(key) if key.parts()?.contains(&Value::Null) => return Ok(Ok(Vec::new())),
            Wanted::Key(key) => self.by_key(&self.fetch, key)?,
            Wanted::Range(range) => {
                self.admitted.as_ref().unwrap_or(&self.ranges).select(&self.stored, range)?
            }
        };
        let mut rows = Vec::new();
        let outcome = self.visit(query, &mut |row| {
            rows.push(row.to_owned());
            Ok(())
        });
        match outcome {
            Err(error) if ffi::is_fatal(&error) => Err(error),
            outcome => Ok(outcome.map(|()| rows).map_err(|error| error.to_string())),
        }
    }
}
