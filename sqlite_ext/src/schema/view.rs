//! A view's columns, and the tables that it reads.

use inlay_core::definition::quote_name;
use inlay_core::{Error, Result};

use super::table::Term;
use super::tokens::{self, Token};
use super::{Column, Name, Object, Table, Unique};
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

/// What some SQL reads.
#[derive(Debug, Default)]
pub struct Behind {
    pub tables: Vec<Table>,
    /// The DDL of each view on the way.
    pub views: Vec<String>,
}

impl Table {
    /// Reads the view `name`, if `objects` has it. Refuses one that triggers cannot follow.
    pub fn read_view(db: Connection, name: &Name, objects: &[Object]) -> Result<Option<Self>> {
        let Some(object) = objects.iter().find(|object| object.is("view", &name.object)) else {
            return Ok(None);
        };
        let name = name.sibling(&object.name);
        let mut behind = Behind::default();
        behind.add_view(db, &name, objects, object)?;
        let mut columns = db.rows(&name.pragma("table_xinfo"), |row| Column {
            name: row.text(1),
            // Newer versions call a column of no affinity a blob.
            declared_type: Some(row.text(2))
                .filter(|declared| declared != "BLOB")
                .unwrap_or_default(),
            ..Column::default()
        })?;
        for column in &mut columns {
            column.collation = collation_of(db, &name, &column.name)?.to_owned();
        }
        let (uniques, behind) = (Vec::new(), Some(behind));
        Ok(Some(Self { name, columns, uniques, replaces: false, autoincrements: false, behind }))
    }

    /// Takes the user's word that these columns of a view are unique.
    pub fn assume_unique(&mut self, names: &[String]) {
        let term = |column: &Column| Term {
            sql: quote_name(&column.name),
            column: Some(column.name.clone()),
            collation: column.collation.clone(),
        };
        let terms = names.iter().filter_map(|name| self.column(name)).map(term).collect();
        self.uniques.push(Unique { terms, condition: None });
    }
}

impl Behind {
    fn add_view(
        &mut self,
        db: Connection,
        place: &Name,
        objects: &[Object],
        view: &Object,
    ) -> Result<()> {
        if self.views.contains(&view.sql) {
            return Ok(());
        }
        self.views.push(view.sql.clone());
        let what = format!("view \"{}\"", view.name);
        // What comes before `AS` only names things.
        let start =
            tokens::split(&view.sql).iter().find(|token| token.is("AS")).map_or(0, Token::end);
        self.add(db, place, objects, (&what, &view.sql[start..]), false)
    }

    /// Adds what `sql` reads. Refuses it if its result could change while no table does. SQL that
    /// `is_unvetted` runs outside the schema, whose limits on functions must then be kept here.
    pub fn add(
        &mut self,
        db: Connection,
        place: &Name,
        objects: &[Object],
        (what, sql): (&str, &str),
        is_unvetted: bool,
    ) -> Result<()> {
        let refuse = |problem: String| Err(Error::Invalid(format!("{what} {problem}")));
        let tokens = tokens::split(sql);
        if let Some(function) = impure_call(db, &tokens, is_unvetted)? {
            return refuse(format!(
                "calls {function}, whose result can change while no row does; use only deterministic functions"
            ));
        }
        for (schema, name) in relations(&tokens) {
            let is_here =
                schema.is_none_or(|schema| place.schema != "temp" || schema.names("temp"));
            let object = |kind| objects.iter().find(|object| is_here && object.is(kind, &name));
            if let Some(view) = object("view") {
                self.add_view(db, place, objects, view)?;
            } else if let Some(table) =
                Table::read(db, &place.sibling(&name), objects)?.filter(|_| is_here)
            {
                if self.tables.iter().all(|other| !other.name.is(&table.name)) {
                    self.tables.push(table);
                }
            } else if object("table").is_some()
                || !(PURE_TABLES.iter().any(|pure| pure.eq_ignore_ascii_case(&name))
                    || is_defined_in(&tokens, &name))
            {
                return refuse(format!(
                    "reads \"{name}\", which is missing, virtual or in another database, so no trigger can \
                     follow it; read only the ordinary tables beside it"
                ));
            }
        }
        Ok(())
    }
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

fn impure_call(db: Connection, tokens: &[Token<'_>], is_unvetted: bool) -> Result<Option<String>> {
    let clocks = ["CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP"];
    if tokens::reads_clock(tokens)
        || tokens.iter().any(|token| clocks.iter().any(|word| token.is(word)))
    {
        return Ok(Some("the clock".to_owned()));
    }
    let impure = db.rows("PRAGMA function_list", |row| {
        let (is_built_in, is_scalar, flags) =
            (row.integer(1) != 0, row.text(2) == "s", row.integer(5));
        let is_unsafe = is_unvetted && !is_built_in && flags & INNOCUOUS == 0;
        (is_unsafe || (is_scalar && flags & DETERMINISTIC == 0)).then(|| row.text(0))
    })?;
    let is_called =
        |name: &String| tokens.windows(2).any(|call| call[1].is("(") && call[0].names(name));
    Ok(impure.into_iter().flatten().find(is_called).map(|name| format!("{name}()")))
}

/// SQLite tells no view's collations, but a compound query compares by its first column's.
fn collation_of(db: Connection, view: &Name, column: &str) -> Result<&'static str> {
    let (view, column) = (view.sql(), quote_name(column));
    let sql = format!(
        "SELECT count(*) FROM (SELECT {column} FROM {view} WHERE 0 \
         UNION SELECT 'a' UNION SELECT 'A' UNION SELECT 'a ' UNION SELECT 'a  ')"
    );
    Ok(match db.rows(&sql, |row| row.integer(0))?[..] {
        [2] => "RTRIM",
        [3] => "NOCASE",
        _ => "BINARY",
    })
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
