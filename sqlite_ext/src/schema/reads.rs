//! Finds what a view or a query reads and calls, and reports it to the core, which judges it.

use inlay_core::Result;
use inlay_core::definition::quote_name;
use inlay_core::definition::tokens::Dialect;
use inlay_core::definition::view::{Reads, Relation, RelationColumn, RelationKind, ViewSql};

use super::tokens::{self, Token};
use super::{Name, Object, Objects, Table};
use crate::ffi::Connection;

/// The table functions whose rows depend on their arguments alone.
const PURE_TABLES: [&str; 5] =
    ["json_each", "json_tree", "jsonb_each", "jsonb_tree", "generate_series"];
/// The words that end a `FROM` clause.
const AFTER_FROM: [&str; 11] = [
    "WHERE",
    "GROUP",
    "HAVING",
    "WINDOW",
    "ORDER",
    "LIMIT",
    "UNION",
    "INTERSECT",
    "EXCEPT",
    "SELECT",
    "VALUES",
];
/// Flags of `PRAGMA function_list`.
const DETERMINISTIC: i64 = 0x800;
const INNOCUOUS: i64 = 0x20_0000;

/// What some SQL reads, directly and through views.
#[derive(Debug, Default)]
pub struct Behind {
    pub tables: Vec<Table>,
    /// For a view, that is the first.
    views: Vec<View>,
    /// Those of [`PURE_TABLES`] that it calls.
    functions: Vec<&'static str>,
    impure_call: Option<String>,
    untriggered: Option<String>,
}

#[derive(Debug)]
struct View {
    name: Name,
    ddl: String,
}

impl View {
    /// What comes before `AS` only names things.
    fn query(&self) -> &str {
        &self.ddl
            [tokens::each(&self.ddl).find(|token| token.is("AS")).map_or(0, |word| word.end())..]
    }
}

/// The database in which names are looked up.
#[derive(Clone, Copy)]
struct Place<'a> {
    db: Connection,
    /// Any object in it.
    sibling: &'a Name,
    objects: &'a Objects,
}

impl Behind {
    pub fn of_view(db: Connection, name: &Name, objects: &Objects, view: &Object) -> Result<Self> {
        let mut behind = Self::default();
        behind.add_view(Place { db, sibling: name, objects }, view)?;
        Ok(behind)
    }

    /// What a query of `watch` reads, in the database of `view`. It runs outside the schema, whose
    /// limits on the functions that a database file may call must therefore be kept here.
    pub fn of_query(db: Connection, view: &Name, objects: &Objects, sql: &str) -> Result<Self> {
        let mut behind = Self::default();
        behind.add(Place { db, sibling: view, objects }, sql, true)?;
        Ok(behind)
    }

    /// The DDL of all the views, which decides what the rows are.
    pub fn ddl(&self) -> String {
        super::join(&self.views, "\n;\n", |view| view.ddl.clone())
    }

    pub fn view_names(&self) -> impl Iterator<Item = &Name> {
        self.views.iter().map(|view| &view.name)
    }

    /// The facts that can be told without compiling anything: only tables have their columns.
    pub fn reads(&self) -> Reads {
        let relation =
            |name: String, kind, columns| Relation { name, kind, columns, partitions: Vec::new() };
        let views = self
            .views
            .iter()
            .map(|view| relation(view.name.bare(), RelationKind::View, Vec::new()));
        let tables = self
            .tables
            .iter()
            .map(|table| relation(table.name.bare(), RelationKind::Table, columns_of(table)));
        let functions = self
            .functions
            .iter()
            .map(|name| relation(name.to_string(), RelationKind::Function, Vec::new()));
        Reads {
            dialect: Dialect::Sqlite,
            relations: views.chain(tables).chain(functions).collect(),
            impure_call: self.impure_call.clone(),
            untriggered: self.untriggered.clone(),
        }
    }

    /// All the facts, for the proof that `watch` leads to every key that a change affects.
    pub fn reads_and_sql(&self, db: Connection) -> Result<(Reads, ViewSql)> {
        let mut reads = self.reads();
        for (at, relation) in reads.relations.iter_mut().enumerate() {
            let pragma = match relation.kind {
                RelationKind::Table => continue,
                RelationKind::View => self.views[at].name.pragma("table_xinfo"),
                RelationKind::Function => {
                    format!("PRAGMA table_xinfo({})", quote_name(&relation.name))
                }
            };
            relation.columns = db.rows(&pragma, |row| RelationColumn {
                name: row.text(1),
                is_hidden: row.integer(6) == 1,
                ..RelationColumn::default()
            })?;
        }
        let mut functions = db.rows("PRAGMA function_list", |row| (row.text(0), row.text(2)))?;
        functions.retain(|(_, kind)| kind != "s");
        let aggregates = functions.into_iter().map(|(name, _)| name).collect();
        let queries = self.views.iter().map(|view| (view.name.bare(), view.query().to_owned()));
        Ok((reads, ViewSql { queries: queries.collect(), aggregates }))
    }

    fn add_view(&mut self, place: Place<'_>, view: &Object) -> Result<()> {
        let view = View { name: place.sibling.sibling(&view.name), ddl: view.sql.clone() };
        if self.views.iter().any(|known| known.name.is(&view.name)) {
            return Ok(());
        }
        let query = view.query().to_owned();
        self.views.push(view);
        self.add(place, &query, false)
    }

    /// `is_outside_schema` says that SQLite itself will not limit the functions that `sql` calls.
    fn add(&mut self, place: Place<'_>, sql: &str, is_outside_schema: bool) -> Result<()> {
        let Place { db, sibling, objects } = place;
        let tokens = tokens::split(sql);
        if self.impure_call.is_none() {
            self.impure_call = impure_call(db, &tokens, is_outside_schema)?;
        }
        for (schema, name) in relations(&tokens) {
            // Only a temporary view can read another database.
            let is_here =
                schema.is_none_or(|schema| sibling.schema != "temp" || schema.names("temp"));
            let object = if is_here { objects.holder_of("table", &name) } else { None };
            let function = PURE_TABLES.into_iter().find(|pure| pure.eq_ignore_ascii_case(&name));
            match (object.filter(|object| object.kind != "index"), function) {
                (Some(view), _) if view.kind == "view" => self.add_view(place, view)?,
                (Some(table), _) if table.is_virtual_table() => {
                    self.untriggered = Some(format!("\"{name}\" is a virtual table"));
                }
                (Some(table), _) => {
                    let name = sibling.sibling(&table.name);
                    if !self.tables.iter().any(|known| known.name.is(&name)) {
                        self.tables.extend(Table::read(db, &name, objects)?);
                    }
                }
                (None, Some(function)) if self.functions.contains(&function) => {}
                (None, Some(function)) => self.functions.push(function),
                (None, None) if schema.is_none() && is_defined_in(&tokens, &name) => {}
                (None, None) => {
                    let problem = "is missing, virtual or in another database";
                    self.untriggered = Some(format!("\"{name}\" {problem}"));
                }
            }
        }
        Ok(())
    }
}

fn columns_of(table: &Table) -> Vec<RelationColumn> {
    let mut columns: Vec<RelationColumn> = Vec::new();
    for column in &table.columns {
        let is_implicit = column.is_rowid && column.declared_type.is_empty();
        if is_implicit && !table.has_implicit_rowid() {
            continue;
        }
        let mut synonyms = Vec::new();
        if column.is_rowid {
            let is_free = |name: &&str| {
                table.column(name).is_none_or(|own| own.is_rowid)
                    && !name.eq_ignore_ascii_case(&column.name)
            };
            synonyms
                .extend(super::table::ROWID_NAMES.into_iter().filter(is_free).map(String::from));
        }
        columns.push(RelationColumn {
            name: column.name.clone(),
            synonyms,
            is_in_primary_key: column.is_in_primary_key,
            is_never_null: column.is_rowid || column.is_required,
            is_hidden: is_implicit,
            compares_loosely: !column.collation.eq_ignore_ascii_case("BINARY"),
            // Any other column can hold a value of any type.
            casts_exactly: column.is_rowid,
            may_be_renumbered: is_implicit,
        });
    }
    columns
}

/// Each name that follows `FROM`, `JOIN`, `IN` or a comma between tables, with any schema.
fn relations<'a>(tokens: &[Token<'a>]) -> Vec<(Option<Token<'a>>, String)> {
    // For each open parenthesis, whether a `FROM` clause is under way.
    let (mut in_from, mut expects_table, mut found) = (vec![false], false, Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        let (was_expected, depth) = (std::mem::take(&mut expects_table), in_from.len() - 1);
        let follows = |word| at > 0 && tokens[at - 1].is(word);
        if token.is("(") {
            expects_table = was_expected && !follows("IN");
            in_from.push(expects_table);
        } else if token.is(")") {
            in_from.truncate(depth.max(1));
        } else if token.is("WITH") || AFTER_FROM.iter().any(|word| token.is(word)) {
            in_from[depth] = false;
        } else if (token.is("FROM") && !follows("DISTINCT")) || token.is("JOIN") {
            (in_from[depth], expects_table) = (true, true);
        } else if token.is("IN") || token.is(",") {
            expects_table = token.is("IN") || in_from[depth];
        } else if was_expected {
            let (schema, name) = match &tokens[at..] {
                [schema, dot, name, ..] if dot.is(".") => (Some(*schema), name),
                _ => (None, token),
            };
            found
                .extend(name.name().map(String::from).or(name.string()).map(|name| (schema, name)));
        }
    }
    found
}

/// Whether a `WITH` clause defines `name`.
fn is_defined_in(tokens: &[Token<'_>], name: &str) -> bool {
    (0..tokens.len()).filter(|&at| tokens[at].names(name)).any(|at| {
        let has_columns = tokens.get(at + 1).is_some_and(|token| token.is("("));
        let rest = if has_columns { tokens::first_list(&tokens[at..]).1 } else { &tokens[at + 1..] };
        matches!(rest, [r#as, next, ..] if r#as.is("AS") && ["(", "NOT", "MATERIALIZED"].iter().any(|w| next.is(w)))
    })
}

/// Names something that the tokens call, whose result can change while no row does.
fn impure_call(
    db: Connection,
    tokens: &[Token<'_>],
    is_outside_schema: bool,
) -> Result<Option<String>> {
    let clocks = ["CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP"];
    if tokens::reads_clock(tokens)
        || tokens.iter().any(|token| clocks.iter().any(|word| token.is(word)))
    {
        return Ok(Some("the clock".to_owned()));
    }
    let impure = db.rows("PRAGMA function_list", |row| {
        let (is_built_in, is_scalar, flags) =
            (row.integer(1) != 0, row.text(2) == "s", row.integer(5));
        let is_unsafe = is_outside_schema && !is_built_in && flags & INNOCUOUS == 0;
        (is_unsafe || (is_scalar && flags & DETERMINISTIC == 0)).then(|| row.text(0))
    })?;
    let is_called =
        |name: &String| tokens.windows(2).any(|call| call[1].is("(") && call[0].names(name));
    Ok(impure.into_iter().flatten().find(is_called).map(|name| format!("{name}()")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_are_told_from_columns_of_the_same_name() {
        let sql = "SELECT tags, x IS DISTINCT FROM y, (SELECT 1 FROM main.a, 'b' AS c) \
                   FROM (d JOIN [e] ON f(g, h) USING (i, j)), json_each(k, l), (SELECT m, n FROM o) \
                   WHERE p IN q AND r IN (s, t) ORDER BY u, v";
        let names: Vec<String> =
            relations(&tokens::split(sql)).into_iter().map(|found| found.1).collect();
        assert_eq!(names, ["a", "b", "d", "e", "json_each", "o", "q"]);
    }
}
