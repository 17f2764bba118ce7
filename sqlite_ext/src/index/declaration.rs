//! What an index's DDL holds: `CREATE VIRTUAL TABLE name USING inlay('definition', 'columns', 2)`.
//! The number is the edition of its triggers. Release 0.1.0 wrote none.

use inlay_core::definition::{ColumnType, Definition, Field, quote_name};
use inlay_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::ffi::{self, Connection};
use crate::schema::tokens::Token;
use crate::schema::{self, Name, Object, Table, join, quote_text, tokens};

pub const MODULE: &str = "inlay";

#[derive(Debug, Clone, PartialEq)]
pub struct Declaration {
    /// Its `source` is a bare name: a database may be attached under any schema.
    pub definition: Definition,
    /// The source columns that the index reads, the key's first. Having their types here lets the
    /// virtual table connect without reading the database, which would take a lock while SQLite
    /// prepares the user's statement.
    pub columns: Vec<Column>,
    /// Whether its triggers are those of release 0.1.0.
    pub is_format_1: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// The name at creation, which the definition and the search table keep after a rename.
    pub name: String,
    #[serde(rename = "type")]
    pub declared_type: String,
    pub collation: String,
    #[serde(rename = "rowid")]
    pub is_rowid: bool,
}

impl Column {
    fn new(name: &str, column: &schema::Column) -> Self {
        Self {
            name: name.to_owned(),
            declared_type: column.declared_type.clone(),
            collation: column.collation.to_ascii_uppercase(),
            is_rowid: column.is_rowid,
        }
    }

    /// Whether only their names may differ.
    pub fn is_typed_as(&self, other: &Self) -> bool {
        *self == Self { name: self.name.clone(), ..other.clone() }
    }
}

impl Declaration {
    pub fn new(definition: &Definition, table: &Table) -> Result<Self> {
        let named = |name: &String| {
            let names = table.columns.iter().map(|column| &column.name);
            table.column(name).ok_or_else(|| Error::unknown("column", name, names))
        };
        let mut read = Vec::new();
        for column in &definition.key {
            read.push(named(&column.name)?);
        }
        for field in definition.fields.iter().filter(|field| is_column(field)) {
            read.push(named(&field.name)?);
        }
        for (_, sql) in expressions(definition) {
            let Name { schema, object } = &table.name;
            if let Some((other, _)) =
                qualifiers(sql).iter().find(|(q, _)| !q.names(object) && !q.names(schema))
            {
                return Err(Error::unknown("table", other.text, [object]));
            }
            let sql = unqualified(sql);
            // SQLite would take a misspelt name in double quotes for a string.
            for token in tokens::split(&sql).iter().filter(|token| token.text.starts_with('"')) {
                named(&token.name().unwrap_or_default().into_owned())?;
            }
            read.extend(table.columns_in(&sql));
        }
        let mut columns: Vec<Column> = Vec::new();
        for column in read {
            if columns.iter().all(|other| other.name != column.name) {
                columns.push(Column::new(&column.name, column));
            }
        }
        let definition = Definition { source: table.name.object.clone(), ..definition.clone() };
        Ok(Self { definition, columns, is_format_1: false })
    }

    /// Whether a schema object is an index, or the next generation of one.
    pub fn is_index(object: &Object) -> bool {
        let mut from_using = tokens::each(&object.sql).skip_while(|token| !token.is("USING"));
        object.is_virtual_table() && from_using.nth(1).is_some_and(|module| module.names(MODULE))
    }

    /// The declaration of a schema object, if it is an index.
    pub fn of(object: &Object) -> Option<Result<Self>> {
        if !Self::is_index(object) {
            return None;
        }
        let ddl = tokens::split(&object.sql);
        let (arguments, _) = tokens::first_list(&ddl);
        let arguments = arguments.iter().map(|argument| tokens::span(&object.sql, argument));
        Some(Self::from_arguments(&arguments.collect::<Vec<_>>()))
    }

    /// Reads the module's arguments, which are SQL strings.
    pub fn from_arguments(arguments: &[impl AsRef<str>]) -> Result<Self> {
        let malformed = || {
            Error::Invalid(
                "the index's definition cannot be read; drop the index, and make it with \
                 inlay_create"
                    .into(),
            )
        };
        let columns = Self::columns_in(arguments).ok_or_else(malformed)?;
        let definition = Definition::from_json(&string(arguments, 0).ok_or_else(malformed)?)?;
        let declaration = Self { definition, columns, is_format_1: arguments.len() < 3 };
        let Definition { key, fields, .. } = &declaration.definition;
        let leading = declaration.columns.iter().take(key.len()).map(|column| &column.name);
        let is_whole = !key.is_empty()
            && leading.eq(key.iter().map(|column| &column.name))
            && fields.iter().all(|f| !is_column(f) || declaration.position(&f.name).is_some());
        if is_whole { Ok(declaration) } else { Err(malformed()) }
    }

    /// The columns alone, which may be legible when the definition is not.
    pub fn columns_in(arguments: &[impl AsRef<str>]) -> Option<Vec<Column>> {
        serde_json::from_str(&string(arguments, 1)?).ok()
    }

    /// The statement that makes a new index with this definition and these columns.
    pub fn create_statement(&self, name: &Name) -> String {
        format!(
            "CREATE VIRTUAL TABLE {} USING {MODULE}({}, {}, 2)",
            name.sql(),
            quote_text(&self.definition.to_json()),
            quote_text(&serde_json::json!(self.columns).to_string())
        )
    }

    /// This declaration for `table` as it is now, where its columns are called `names`.
    pub fn adapted(&self, table: &Table, names: &[String]) -> Self {
        let current = || names.iter().filter_map(|name| table.column(name));
        let mut definition = self.definition.clone();
        definition.source.clone_from(&table.name.object);
        for (key, column) in definition.key.iter_mut().zip(current()) {
            if table.behind.is_none() && column.column_type() != ColumnType::Other {
                key.column_type = column.column_type();
            }
        }
        let columns = self.columns.iter().zip(current());
        let columns = columns.map(|(column, current)| Column::new(&column.name, current)).collect();
        Self { definition, columns, is_format_1: self.is_format_1 }
    }

    /// Whether the table in the schema that the connection last read has these columns, with these
    /// types. Takes no lock.
    pub fn matches_known_table(&self, db: Connection, index: &Name) -> bool {
        self.columns.iter().all(|column| {
            let known = db.type_and_collation(&index.schema, &self.definition.source, &column.name);
            known.is_ok_and(|(declared_type, collation)| {
                let is_implicit = column.is_rowid && column.declared_type.is_empty();
                (is_implicit || declared_type.eq_ignore_ascii_case(&column.declared_type))
                    && collation.eq_ignore_ascii_case(&column.collation)
            })
        })
    }

    /// Whether the triggers write to the queue themselves, in SQL that needs no extension.
    pub fn has_plain_triggers(&self) -> bool {
        let definition = &self.definition;
        let is_current = !self.is_format_1 && definition.snapshot.is_none();
        is_current || definition.is_manual() || definition.is_view()
    }

    pub fn key(&self) -> &[Column] {
        &self.columns[..self.definition.key.len()]
    }

    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|other| other.name == column)
    }

    /// The position of the column that a field shows, unless the field is an expression.
    pub fn column_of(&self, field: &Field) -> Option<usize> {
        if field.expression.is_none() { self.position(&field.name) } else { None }
    }

    /// Refuses an expression that could change while its row does not. SQLite judges it as that of
    /// a generated column, in a statement that is compiled and never run. That also keeps a
    /// database file from calling functions that its schema may not call.
    pub fn check_expressions(&self, db: Connection, index: &Name) -> Result<()> {
        let columns = join(&self.columns, ", ", |column| quote_name(&column.name));
        let table = index.part("expression check").sql();
        for (what, sql) in expressions(&self.definition) {
            let expression = unqualified(sql);
            let judged = db.query(&format!(
                "CREATE TABLE {table}({columns}, \"the expression\" AS ({expression} = 1))"
            ));
            let problem = match judged {
                Err(error) if ffi::is_fatal(&error) => return Err(error),
                // An application with an authorizer also decides which functions may be called.
                Err(error) if !ffi::is_refused(&error) => {
                    error.to_string().replace(" in generated columns", "")
                }
                _ if tokens::reads_clock(&tokens::split(sql)) => {
                    "it depends on the time or the time zone".to_owned()
                }
                _ => continue,
            };
            return Err(Error::Invalid(format!(
                "{what} cannot be computed as {sql} ({problem}); write a deterministic expression \
                 over the columns of {}",
                self.definition.source
            )));
        }
        Ok(())
    }
}

fn is_column(field: &Field) -> bool {
    field.expression.is_none() && !field.is_left_out
}

/// An expression without the table's name before its columns, which a rename would outdate.
pub fn unqualified(sql: &str) -> String {
    let mut rest = sql.to_owned();
    for (qualifier, dot) in qualifiers(sql).into_iter().rev() {
        rest.replace_range(qualifier.at..dot.end(), " ");
    }
    rest
}

/// Each name that qualifies another, with its dot. In `AND .5` the dot starts a number.
fn qualifiers(sql: &str) -> Vec<(Token<'_>, Token<'_>)> {
    let qualifies =
        |run: &&[Token<'_>]| run[0].name().is_some() && run[1].is(".") && run[2].name().is_some();
    tokens::split(sql).windows(3).filter(qualifies).map(|run| (run[0], run[1])).collect()
}

/// The definition's SQL, each piece with what users call it.
fn expressions(definition: &Definition) -> impl Iterator<Item = (String, &String)> {
    let fields = definition.fields.iter().filter_map(|field| {
        Some((format!("field \"{}\"", field.name), field.expression.as_ref()?))
    });
    fields.chain(definition.condition.iter().map(|sql| ("option \"where\"".to_owned(), sql)))
}

fn string(arguments: &[impl AsRef<str>], position: usize) -> Option<String> {
    tokens::split(arguments.get(position)?.as_ref()).first()?.string()
}
