//! An index's definition, and what that means on its table today.

use inlay_core::definition::{Definition, Field, Watch, quote_name};
use inlay_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::watching::{self, Behind};
use crate::pg::catalog::Table;
use crate::pg::expression::{Context, Expression};
use crate::pg::{Codec, Lock, Oid, Relation, roles};

/// Kept as JSON in DDL, where a dump without data keeps it too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Left unparsed, so that triggers work even with a definition from a later release.
    pub definition: serde_json::Value,
    /// Every column that the index reads, those of the key first.
    pub columns: Vec<UsedColumn>,
    pub key_length: usize,
    /// One for each of the definition's fields.
    pub fields: Vec<Origin>,
    pub condition: Option<String>,
    /// For a view. Each query is SQL for [`roles::run_pinned_as`], with numbered parameters.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub watch: Vec<Watch>,
    /// [`Behind::sql`] when the rows were computed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub views: Option<String>,
    /// [`Behind::columns`] at that time. A migration may change them while the view is dropped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reads: Vec<(String, String)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UsedColumn {
    pub name: String,
    /// [`Codec::fingerprint`].
    pub type_fingerprint: u32,
    /// [`Column::own_collation`](crate::pg::catalog::Column::own_collation).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collation: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// A position in [`Record::columns`].
    Column(usize),
    /// SQL for [`roles::run_pinned_as`]: every name in it has its schema.
    Sql(String),
}

/// The SQL to derive a record from.
pub struct Text {
    pub key: Vec<String>,
    pub fields: Vec<String>,
    pub condition: Option<String>,
    pub watch: Vec<Watch>,
}

impl From<&Definition> for Text {
    fn from(definition: &Definition) -> Self {
        Self {
            key: definition.key.iter().map(|column| quote_name(&column.name)).collect(),
            fields: definition.fields.iter().map(Field::sql).collect(),
            condition: definition.condition.clone(),
            watch: definition
                .watch
                .iter()
                .map(|watch| Watch { query: watch.sql(), ..watch.clone() })
                .collect(),
        }
    }
}

impl Record {
    pub fn from_json(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok().filter(|record: &Self| {
            let count = record.columns.len();
            let is_in_range =
                |origin: &Origin| !matches!(origin, &Origin::Column(at) if at >= count);
            (1..=count).contains(&record.key_length) && record.fields.iter().all(is_in_range)
        })
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub fn definition(&self) -> Result<Definition> {
        let definition = Definition::from_json(&self.definition.to_string())?;
        if (definition.key.len(), definition.fields.len()) == (self.key_length, self.fields.len()) {
            return Ok(definition);
        }
        Err(Error::Invalid(
            "the index's definition has been altered; drop it and create it again".into(),
        ))
    }

    /// Whether it holds any SQL, be that a view's.
    pub fn computes(&self) -> bool {
        !self.watch.is_empty()
            || self.condition.is_some()
            || self.fields.iter().any(|origin| matches!(origin, Origin::Sql(_)))
    }

    /// Whether its SQL may use anything that is not built in. Any such name has its schema.
    pub fn may_use_definitions(&self) -> bool {
        let is_qualified =
            |origin: &Origin| matches!(origin, Origin::Sql(sql) if sql.contains('.'));
        !self.watch.is_empty()
            || self.condition.as_ref().is_some_and(|sql| sql.contains('.'))
            || self.fields.iter().any(is_qualified)
    }

    pub fn text(&self) -> Text {
        let column = |at: usize| quote_name(&self.columns[at].name);
        let field = |origin: &Origin| match origin {
            Origin::Column(at) => column(*at),
            Origin::Sql(sql) => sql.clone(),
        };
        Text {
            key: (0..self.key_length).map(column).collect(),
            fields: self.fields.iter().map(field).collect(),
            condition: self.condition.clone(),
            watch: self.watch.clone(),
        }
    }

    /// Resolves `text` against the table, as the current user and under the current settings.
    /// Also gives each field's type.
    pub fn derive(
        table: &Table,
        definition: serde_json::Value,
        text: &Text,
    ) -> Result<(Self, Vec<Oid>)> {
        let relation = open_source(table.id)?;
        let context = Context { table: &relation };
        let parse =
            |all: &[String]| all.iter().map(|sql| context.value(sql)).collect::<Result<Vec<_>>>();
        let (key, fields) = (parse(&text.key)?, parse(&text.fields)?);
        let condition = text.condition.as_deref().map(|sql| context.condition(sql)).transpose()?;

        let behind = if table.is_view() { Behind::of(table) } else { Behind::default() };
        if table.is_view() {
            let key: Vec<i16> = key.iter().flat_map(Expression::columns).collect();
            watching::check_rows_apart(table, &key, &text.watch)?;
        }
        let reads = behind.columns()?;
        let watch =
            text.watch.iter().map(|watch| watching::derive(watch, key.len(), table, &behind));
        let watch = watch.collect::<Result<_>>()?;

        let mut numbers = Vec::new();
        for number in key.iter().chain(&fields).chain(&condition).flat_map(Expression::columns) {
            if !numbers.contains(&number) {
                numbers.push(number);
            }
        }
        let all_columns = table.columns();
        let used =
            numbers.iter().filter_map(|&number| all_columns.iter().find(|c| c.number == number));
        let columns = used
            .map(|c| UsedColumn {
                name: c.name.clone(),
                type_fingerprint: Codec::new(c.type_id).fingerprint(),
                collation: c.own_collation(),
            })
            .collect();

        let to_sql = |expression: &Expression| {
            // Refuses now a function that the owner may not call.
            expression.compile();
            format!("({})", expression.to_sql(&relation))
        };
        let origin = |field: &Expression| {
            let position =
                field.as_column().and_then(|column| numbers.iter().position(|&n| n == column));
            position.map_or_else(|| Origin::Sql(to_sql(field)), Origin::Column)
        };
        let record = roles::run_pinned_as(table.owner, || Self {
            definition,
            columns,
            key_length: key.len(),
            fields: fields.iter().map(origin).collect(),
            condition: condition.as_ref().map(to_sql),
            watch,
            views: table.is_view().then(|| behind.sql()),
            reads,
        });
        Ok((record, fields.iter().map(Expression::type_id).collect()))
    }
}

/// Opens the source, or one of its partitions, for reading.
pub fn open_source(table: Oid) -> Result<Relation> {
    Relation::open(table, Lock::AccessShare)
        .ok_or_else(|| Error::Detached("its table was dropped".into()))
}
