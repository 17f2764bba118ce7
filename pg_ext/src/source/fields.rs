//! Computes an index's fields from a row.

use inlay_core::definition::{Field, FieldKind};
use inlay_core::host::{Row, RowVisitor};
use inlay_core::{Error, Result, Value};

use crate::pg::expression::{Context, Input, Program};
use crate::pg::{Codec, Floats, Scalar, Tuple, transaction};
use crate::schema::layout::{Layout, Leaf, Source};
use crate::schema::record::{Origin, open_source};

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
        let context = Context { table: &table };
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
