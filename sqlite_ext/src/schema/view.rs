//! A view's columns.

use inlay_core::definition::quote_name;
use inlay_core::{Error, Result};

use super::table::Term;
use super::{Behind, Column, Name, Objects, Table, Unique};
use crate::ffi::Connection;

impl Table {
    /// Reads the view `name`, if `objects` has it. Refuses one that triggers cannot follow.
    pub fn read_view(db: Connection, name: &Name, objects: &Objects) -> Result<Option<Self>> {
        let Some(object) = objects.find("view", &name.object) else { return Ok(None) };
        let name = name.sibling(&object.name);
        let behind = Behind::of_view(db, &name, objects, object)?;
        behind.reads().check_view().map_err(|problem| {
            Error::Invalid(format!(
                "{problem}; use only deterministic functions, and the ordinary tables beside the view"
            ))
        })?;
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
        self.uniques.push(Unique { terms, condition: None, ddl: None });
    }
}

/// Finds the collation of a view's column by experiment, since no pragma tells it: a `UNION` compares
/// by the collation of its first arm, so the number of distinct rows shows which that is.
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
