//! Writes a snapshot's file.
//!
//! The index is built in a scratch file and then copied in order of chunk, so that the snapshot has
//! no free pages, and a term's chunks are neighbours.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::rc::Rc;

use inlay_core::analysis::Rules;
use inlay_core::definition::{ColumnType, Definition, quote_name};
use inlay_core::snapshot::{self, Column, Store};
use inlay_core::{Error, Key, Result, Value};

use crate::ffi::{self, Connection, Prepared};
use crate::index::{Declaration, Handle, IndexHost, Shared};
use crate::schema::{Name, Objects, Table, join};
use crate::snapshot::ORIGINALS;
use crate::snapshot::pages::{PAGE_BYTES, PAGES, PageMap};

/// Writes the rows in `pages`, and their index, to the first of two files that do not exist yet.
/// The caller removes the second, and both after an error.
pub fn write_snapshot(
    [path, scratch]: [&Path; 2],
    page_size: u32,
    (index, definition, rules): (&str, &Definition, Rules),
    columns: &[Column],
    pages: &mut dyn Iterator<Item = Result<Vec<u8>>>,
) -> Result<()> {
    let index = Name { schema: "main".to_owned(), object: index.to_owned() };
    let create = |db| create(db, page_size, &index, definition, columns);
    ffi::with_file(path, |db| {
        let handle = create(db)?;
        let (mut rows, mut first_page) = (Rows::new(db, &index, definition, columns), 0);
        ffi::with_file(scratch, |scratch| {
            let built = create(scratch)?;
            attach(&built)?;
            snapshot::fill(&IndexHost::writing(&built)?, rules, columns, pages, &mut rows)?;
            first_page = db.rows("PRAGMA page_count", |row| row.integer(0))?[0];
            let mut chunk =
                scratch.query(&format!("SELECT * FROM {}", built.storage.tables[0].sql()))?;
            let insert = db
                .prepared(format!("INSERT INTO {} VALUES (?, ?)", handle.storage.tables[0].sql()));
            while chunk.step()? {
                insert.run(&[chunk.value(0)?, chunk.value(1)?])?;
            }
            handle.storage.publish(&built.storage.manifest()?.unwrap_or_default(), &[], true)
        })?;
        attach(&handle)?;
        db.execute("COMMIT")?;
        if page_size as usize == PAGE_BYTES {
            let map =
                map_pages(path, first_page).map_err(|error| ffi::io_error(error.to_string()))?;
            handle.storage.write_state(PAGES, serde_json::json!(map).to_string().into())?;
        }
        Ok(())
    })
}

/// Finds the chunks in the pages from `first` on.
fn map_pages(path: &Path, first: i64) -> io::Result<PageMap> {
    let mut file = BufReader::with_capacity(1 << 20, File::open(path)?);
    let pages = file.get_ref().metadata()?.len() as i64 / PAGE_BYTES as i64;
    file.seek_relative(first * PAGE_BYTES as i64)?;
    PageMap::of((first..pages).map(|number| {
        let mut page = [0; PAGE_BYTES];
        file.read_exact(&mut page).map(|()| (number, page))
    }))
}

/// Makes the empty tables, in a transaction that stays open.
fn create(
    db: Connection,
    page_size: u32,
    index: &Name,
    definition: &Definition,
    columns: &[Column],
) -> Result<Rc<Handle>> {
    let (table, originals) = (index.sibling(&definition.source), index.part(ORIGINALS).sql());
    let key = join(&definition.key, ", ", |column| quote_name(&column.name) + " COLLATE BINARY");
    let statements = [
        format!("PRAGMA page_size = {page_size}"),
        // A file that is not finished is thrown away, and the caller syncs one that is.
        "PRAGMA journal_mode = OFF".to_owned(),
        "PRAGMA synchronous = OFF".to_owned(),
        "PRAGMA cache_size = -32768".to_owned(),
        "BEGIN".to_owned(),
        format!(
            "CREATE TABLE {}({}, PRIMARY KEY ({key}))",
            table.sql(),
            join(columns, ", ", declare)
        ),
        format!(
            "CREATE TABLE {originals}(key, field, value, PRIMARY KEY (key, field)) WITHOUT ROWID"
        ),
    ];
    statements.iter().try_for_each(|sql| db.execute(sql))?;
    let table = Table::read(db, &table, &Objects::read(db, "main")?)?;
    let declaration = Declaration::new(definition, &table.expect("the table has been created"))?;
    db.execute(&declaration.create_statement(index))?;
    Ok(Rc::new(Handle::new(
        db,
        index.clone(),
        declaration,
        Rc::default(),
        Rc::new(Shared::new(db)),
    )))
}

fn attach(handle: &Rc<Handle>) -> Result<()> {
    handle.attach(&handle.locate()?)
}

/// A column's DDL, with a type whose affinity leaves the source's values as they are.
fn declare(column: &Column) -> String {
    let declared_type = match column.column_type {
        ColumnType::Integer => " INTEGER",
        ColumnType::Bytes => " BLOB",
        ColumnType::Any => " NUMERIC",
        ColumnType::Untyped | ColumnType::Json | ColumnType::Other => "",
        _ => " TEXT",
    };
    let collation = join(&column.collation, "", |name| format!(" COLLATE {}", quote_name(name)));
    format!("{}{declared_type}{collation}", quote_name(&column.name))
}

struct Rows {
    insert: Prepared,
    insert_original: Prepared,
    /// Whether the key is the rowid, which takes only integers.
    is_rowid: bool,
}

impl Rows {
    fn new(db: Connection, index: &Name, definition: &Definition, columns: &[Column]) -> Self {
        let (table, originals) = (index.sibling(&definition.source), index.part(ORIGINALS));
        let places = join(columns, ", ", |_| "?".to_owned());
        Self {
            insert: db.prepared(format!("INSERT INTO {} VALUES ({places})", table.sql())),
            insert_original: db
                .prepared(format!("INSERT INTO {} VALUES (?, ?, ?)", originals.sql())),
            is_rowid: definition.key.len() == 1 && columns[0].column_type == ColumnType::Integer,
        }
    }
}

impl Store for Rows {
    fn insert(&mut self, values: &[Value<'_>]) -> Result<()> {
        if self.is_rowid && !matches!(values[0], Value::Integer(_)) {
            let key = Key::new(&values[..1]).to_json()?;
            return Err(Error::Invalid(format!(
                "the key {key} is in a column of integers, but is not one; correct that row"
            )));
        }
        self.insert.run(values)
    }

    fn insert_original(&mut self, key: &Key, field: usize, value: &Value<'_>) -> Result<()> {
        let key = Value::Bytes(key.as_bytes().into());
        self.insert_original.run(&[key, (field as u64).into(), value.clone()])
    }
}
