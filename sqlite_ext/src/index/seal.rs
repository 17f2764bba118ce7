//! The seal: an empty view and a trigger on it, which do nothing and outlive the source.
//!
//! It is created after the other triggers, an order that dumps and `VACUUM` keep. So any of them that
//! is newer has been dropped and made again, and may have missed writes. For an index on a view, the
//! seal's trigger quotes the DDL that computed the rows.
//!
//! The view names the source and its columns in common tables that it never uses. SQLite rewrites
//! those in a rename, as it does the triggers. But they stay when a migration drops the table, and
//! unlike any other mention they do not make the next `ALTER TABLE` fail meanwhile.

use inlay_core::Result;
use inlay_core::definition::{Watch, quote_name, schema_and_name};
use serde::{Deserialize, Serialize};

use super::declaration::Column;
use super::{Located, parts};
use crate::ffi::Connection;
use crate::schema::tokens::{self, Token};
use crate::schema::{Behind, Name, Object, Objects, Table, join, quote_text};

pub const SEAL: &str = "seal";
pub const SEAL_QUERY: &str = "SELECT 1 AS unused WHERE 0";

const FACTS: &str = "as sealed";
const SOURCE: &str = "its source";
/// A view cannot have parameters, so a string that starts with this stands for each.
const PARAMETER: &str = "inlay parameter ";

pub struct Seal<'a> {
    index: &'a Name,
    sql: &'a str,
    tokens: Vec<Token<'a>>,
    pub facts: Facts,
}

/// The source when it was sealed.
#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub source: String,
    /// The names of all of its columns.
    pub all: Vec<String>,
    /// Those that the index reads, by their names at that time.
    pub read: Vec<Column>,
}

pub fn create(db: Connection, index: &Name, located: &Located) -> Result<()> {
    let Located { table, names, declaration, .. } = located;
    let named =
        |(column, name): (&Column, &String)| Column { name: name.clone(), ..column.clone() };
    let facts = Facts {
        source: table.name.object.clone(),
        all: table.columns.iter().map(|column| column.name.clone()).collect(),
        read: declaration.columns.iter().zip(names).map(named).collect(),
    };
    let facts = format!("SELECT {}", quote_text(&serde_json::json!(facts).to_string()));
    let mut common = vec![(FACTS.to_owned(), facts)];
    if table.behind.is_none() {
        common.push((SOURCE.to_owned(), mention(&table.name.object, names)));
    }
    for (number, watch) in declaration.definition.watch.iter().enumerate() {
        let (_, (watched, _)) = schema_and_name(&watch.table)?;
        common.push((format!("its watch {number}"), mention(&watched, &watch.columns)));
        common.extend(query_of(watch, index).map(|sql| (format!("its query {number}"), sql)));
    }
    let common = join(common, ",\n", |(name, sql)| format!("  {} AS ({sql})", quote_name(&name)));
    let seal = index.part(SEAL);
    let (seal, view) = (seal.sql(), quote_name(&seal.object));
    db.execute(&format!("CREATE VIEW {seal} AS WITH\n{common}\n{SEAL_QUERY}"))?;
    let quoted = table.behind.as_ref().map_or_else(|| "1".to_owned(), |all| quote_text(&all.ddl()));
    db.execute(&format!(
        "CREATE TRIGGER {seal} INSTEAD OF DELETE ON {view} BEGIN SELECT {quoted}; END"
    ))
}

/// Whether the seal's trigger quotes the views behind `source` as they are now. True for a table.
pub fn quotes_views(trigger: &Object, source: &Table) -> bool {
    source.behind.as_ref().is_none_or(|behind| {
        let quoted = tokens::split(&trigger.sql).iter().rev().find_map(|token| token.string());
        quoted.is_some_and(|quoted| tokens::is_same(&quoted, &behind.ddl()))
    })
}

/// Whether one of the views behind `source` has been created since the seal.
pub fn has_newer_view(index: &Name, source: &Table, objects: &Objects) -> bool {
    let seal = parts::find(index, "view", SEAL, objects);
    let names = source.behind.iter().flat_map(Behind::view_names);
    let mut views = names.filter_map(|name| objects.find("view", &name.object));
    views.any(|view| seal.is_none_or(|seal| objects.is_newer(view, seal)))
}

impl<'a> Seal<'a> {
    /// `None` if it is gone, or is one of format 1, which names nothing.
    pub fn read(index: &'a Name, objects: &'a Objects) -> Option<Self> {
        let sql = &*parts::find(index, "view", SEAL, objects)?.sql;
        let tokens = tokens::split(sql);
        let facts = serde_json::from_str(&common_table(&tokens, FACTS)?.last()?.string()?).ok()?;
        Some(Self { index, sql, tokens, facts })
    }

    /// What the source table, and each column that the index reads, was last renamed to.
    pub fn source(&self) -> Option<(String, Vec<String>)> {
        mentioned(common_table(&self.tokens, SOURCE)?)
    }

    /// The entry of `watch` with this number, after any renames.
    pub fn watch(&self, number: usize, declared: &Watch) -> Option<Watch> {
        let (table, columns) =
            mentioned(common_table(&self.tokens, &format!("its watch {number}"))?)?;
        let carried = common_table(&self.tokens, &format!("its query {number}"));
        let carried = carried.map(|query| tokens::span(self.sql, query));
        let query = match carried.zip(query_of(declared, self.index)) {
            Some((now, first)) if columns != declared.columns || !tokens::is_same(now, &first) => {
                Some(replace_tokens(now, |token| {
                    let place: usize = token.string()?.strip_prefix(PARAMETER)?.parse().ok()?;
                    Some(format!(":{}", quote_name(columns.get(place.checked_sub(1)?)?)))
                }))
            }
            _ => declared.query.clone(),
        };
        Some(Watch { table: self.index.sibling(&table).bare(), columns, query })
    }
}

fn mention(table: &str, columns: &[String]) -> String {
    let columns = join(columns, "", |name| format!(", t.{}", quote_name(name)));
    format!("SELECT 1{columns} FROM {} AS t", quote_name(table))
}

/// The inverse of [`mention`].
fn mentioned(query: &[Token<'_>]) -> Option<(String, Vec<String>)> {
    let [columns @ .., table, _, _] = query else { return None };
    let columns = columns.windows(2).filter(|pair| pair[0].is("."));
    let columns = columns.map(|pair| pair[1].name().map(String::from)).collect::<Option<_>>()?;
    Some((table.name()?.into_owned(), columns))
}

/// An entry's query, as a view can hold it. One that names its database is left out, since the file
/// could then be attached under no other name.
fn query_of(watch: &Watch, index: &Name) -> Option<String> {
    let sql = watch.sql()?;
    let names_database = |pair: &[Token<'_>]| pair[0].names(&index.schema) && pair[1].is(".");
    let stand_in = |token: &Token<'_>| {
        Some(quote_text(&format!("{PARAMETER}{}", token.text.strip_prefix('$')?)))
    };
    (!tokens::split(&sql).windows(2).any(names_database)).then(|| replace_tokens(&sql, stand_in))
}

fn replace_tokens(sql: &str, replacement: impl Fn(&Token<'_>) -> Option<String>) -> String {
    let mut replaced = sql.to_owned();
    for token in tokens::split(sql).iter().rev() {
        if let Some(text) = replacement(token) {
            replaced.replace_range(token.at..token.end(), &text);
        }
    }
    replaced
}

/// The query of the common table with this name.
fn common_table<'t, 'a>(tokens: &'t [Token<'a>], name: &str) -> Option<&'t [Token<'a>]> {
    let starts = |run: &[Token<'_>]| run[0].names(name) && run[1].is("AS") && run[2].is("(");
    let from_list = &tokens[tokens.windows(3).position(starts)? + 2..];
    let (_, rest) = tokens::first_list(from_list);
    from_list.get(1..from_list.len() - rest.len() - 1)
}
