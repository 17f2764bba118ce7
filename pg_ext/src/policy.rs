//! Proves that the current user's policies equal a filter on the index's value fields.
//!
//! The server's rewriter says which policies apply, so nothing here knows how they are chosen, and
//! nothing is kept from one statement to the next. One reading of a table is the *lead*: each column
//! that its policy tests is a value field, so that policy is the filter. A view may read other tables
//! under policies. Those must hide no row that the view joins to a visible one: each asks what the
//! lead's does, of a column that the view finds equal to the lead's.

use inlay_core::definition::{Definition, FieldKind};
use inlay_core::host::{FieldTest, Policy, RowFilter};
use inlay_core::{Error, Result, Value};

use crate::pg::catalog::Table;
use crate::pg::operand::Operand;
use crate::pg::predicate::{Predicate, Refusal, Relation, Test};
use crate::pg::query::Parsed;
use crate::pg::secured::{Guarded, Secured};
use crate::pg::{Oid, Snapshot, sql};
use crate::schema::layout::Layout;
use crate::schema::record::Origin;
use crate::source::catch;

/// The most columns that a query may have.
const MOST_OPERANDS: usize = 1600;

/// It lives in the current memory context.
pub struct Proof {
    predicate: Predicate,
    /// The number of each column that it tests, with the position of that column's field.
    fields: Vec<(i16, usize)>,
    operands: Vec<Operand>,
}

/// The current user's policies, under the session's settings as they are now.
pub fn current(layout: &Layout, snapshot: &Snapshot) -> Result<Policy> {
    let proof = match Proof::find(layout)? {
        Ok(proof) => proof,
        Err(reason) => return Ok(Policy::Opaque(reason)),
    };
    // The server may never come to the part that fails, so it decides whether this is an error.
    Ok(match catch(|| Ok(Operand::evaluate(&proof.operands, snapshot)))? {
        Ok(values) => Policy::Filter(proof.filter(&proof.predicate, &values)),
        Err(_) => Policy::Opaque("a part of a policy raises an error".into()),
    })
}

impl Proof {
    /// The inner error says why there is none. It runs no part of a policy.
    pub fn find(layout: &Layout) -> Result<Result<Self, String>> {
        let definition = layout.index.as_ref().map_err(Error::clone)?.definition();
        let names = layout.record.columns.iter().map(|column| sql::identifier(&column.name));
        let (names, source) = (names.collect::<Vec<_>>(), layout.attached_source()?);
        let query = format!("SELECT {} FROM {}", names.join(", "), source.table.sql_name());
        let secured = Secured::new(Parsed::of_text(&query, &[])?);
        let mut policies = Vec::new();
        for guarded in &secured.guarded {
            match &guarded.policy {
                Ok(policy) if policy.conjuncts().is_empty() => {}
                Ok(policy) => policies.push((guarded, policy)),
                Err(refusal) => return Ok(Err(explain(guarded.table, refusal))),
            }
        }
        let mut reason = None;
        for &(lead, policy) in &policies {
            match Self::led_by((layout, definition), &secured, lead, policy) {
                Ok(proof) => match first_unmatched(&secured, &policies, lead) {
                    None => return Ok(Ok(proof)),
                    Some(other) => reason = Some(explain_unmatched(lead.table, other.table)),
                },
                Err(own) => reason = reason.or(Some(own)),
            }
        }
        let predicate = Predicate::All(Vec::new());
        Ok(reason.map_or(Ok(Self { predicate, fields: Vec::new(), operands: Vec::new() }), Err))
    }

    fn led_by(
        (layout, definition): (&Layout, &Definition),
        secured: &Secured,
        lead: &Guarded,
        policy: &Predicate,
    ) -> Result<Self, String> {
        if !secured.outputs.iter().flatten().any(|origin| origin.0 == lead.reading) {
            return Err(format!("no field is sure to show a column of {}", table_name(lead.table)));
        }
        let field_of = |number: i16| {
            let mut fields = definition.fields.iter().zip(&layout.record.fields);
            let position = fields.position(|(field, origin)| {
                let &Origin::Column(at) = origin else { return false };
                (field.kind == FieldKind::Value && !field.has_paths())
                    && secured.outputs[at] == Some((lead.reading, number))
            });
            position.ok_or_else(|| {
                format!(
                    "a policy reads {}, which is not a value field",
                    name_of(lead.table, number)
                )
            })
        };
        let (mut fields, mut operands) = (Vec::new(), Vec::new());
        for leaf in policy.leaves() {
            if let &Predicate::Column(number, ..) = leaf {
                fields.push((number, field_of(number)?));
            }
            if let &Predicate::Given(operand, _)
            | &Predicate::Column(_, Test::Compare { operand, .. }, _) = leaf
                && !operands.contains(&operand)
            {
                operands.push(operand);
            }
        }
        if operands.len() > MOST_OPERANDS {
            return Err(explain(lead.table, &Refusal::TooLarge));
        }
        Ok(Self { predicate: policy.clone(), fields, operands })
    }

    /// The names of the fields that it tests, in the definition's order.
    pub fn field_names<'d>(&self, definition: &'d Definition) -> Vec<&'d str> {
        let is_tested = |at: &usize| self.fields.iter().any(|(_, position)| position == at);
        (0..definition.fields.len())
            .filter(is_tested)
            .map(|at| &*definition.fields[at].name)
            .collect()
    }

    /// `values` are those of the operands.
    fn filter(&self, predicate: &Predicate, values: &[Value<'static>]) -> RowFilter {
        let each =
            |parts: &[Predicate]| parts.iter().map(|part| self.filter(part, values)).collect();
        let value_of = |operand| {
            let at = self.operands.iter().position(|known| known == operand);
            &values[at.expect("every operand is listed")]
        };
        match predicate {
            Predicate::All(parts) => RowFilter::all(each(parts)),
            Predicate::Any(parts) => RowFilter::any(each(parts)),
            Predicate::Not(inner) => self.filter(inner, values).negated(),
            Predicate::Given(operand, outcome) => {
                RowFilter::constant(*value_of(operand) == Value::Boolean(*outcome))
            }
            Predicate::Column(number, test, outcome) => {
                let field = self.fields.iter().find(|field| field.0 == *number);
                let field = field.expect("every column is listed").1;
                let (holds, is_unknown) = match test {
                    Test::IsNull => (is_null(field), RowFilter::constant(false)),
                    Test::Compare { relation, operand, is_spelled } => {
                        compare(field, *relation, value_of(operand), *is_spelled)
                    }
                };
                if *outcome { holds } else { RowFilter::any(vec![holds, is_unknown]).negated() }
            }
        }
    }
}

fn is_null(field: usize) -> RowFilter {
    RowFilter::Field(field, FieldTest::IsNull)
}

/// The rows for which a comparison is true, and those of the others for which it is unknown.
fn compare(
    field: usize,
    relation: Relation,
    value: &Value<'static>,
    is_spelled: bool,
) -> (RowFilter, RowFilter) {
    let (none, all) = (RowFilter::constant(false), RowFilter::constant(true));
    let listed = match value {
        Value::Null if relation == Relation::NotDistinct => return (is_null(field), none),
        Value::Null => return (none, all),
        Value::List(elements) => &elements[..],
        value => std::slice::from_ref(value),
    };
    let known = listed.iter().filter(|value| **value != Value::Null);
    let known =
        known.filter_map(|value| if is_spelled { unspell(value) } else { Some(value.clone()) });
    let test = match relation {
        Relation::Less | Relation::AtMost => {
            FieldTest::IsBelow { bound: value.clone(), or_equal: relation == Relation::AtMost }
        }
        Relation::Overlaps => FieldTest::HasOneOf(known.collect()),
        _ => FieldTest::IsOneOf(known.collect()),
    };
    let is_unknown = match relation {
        Relation::NotDistinct => none,
        Relation::AnyOf if listed.is_empty() => none,
        Relation::AnyOf if listed.contains(&Value::Null) => all,
        _ => is_null(field),
    };
    (RowFilter::Field(field, test), is_unknown)
}

/// The integer that prints as this text, if one does.
fn unspell(text: &Value<'_>) -> Option<Value<'static>> {
    let text = text.to_text()?;
    text.parse::<i64>().ok().filter(|number| number.to_string() == text).map(Value::Integer)
}

/// A reading whose policy may hide a row that counts for one of the lead's visible rows.
fn first_unmatched<'a>(
    secured: &Secured,
    policies: &[(&'a Guarded, &Predicate)],
    lead: &Guarded,
) -> Option<&'a Guarded> {
    let (mut matched, mut others): (Vec<_>, Vec<_>) =
        policies.iter().copied().partition(|(guarded, _)| guarded.reading == lead.reading);
    let follows = |(own, part): (&Guarded, &Predicate), (known, policy): (&Guarded, &Predicate)| {
        let alike = |a, b| secured.equalities.contains(&((own.reading, a), (known.reading, b)));
        policy.conjuncts().into_iter().any(|other| part.is_like(other, &alike))
    };
    while let Some(at) = others.iter().position(|&(own, policy)| {
        let is_implied = |part| matched.iter().any(|&known| follows((own, part), known));
        policy.conjuncts().into_iter().all(is_implied)
    }) {
        matched.push(others.remove(at));
    }
    others.first().map(|(guarded, _)| *guarded)
}

fn explain(table: Oid, refusal: &Refusal) -> String {
    let problem = match refusal {
        Refusal::Volatile => "calls a volatile function".into(),
        Refusal::TooLarge => "has too many parts".into(),
        Refusal::Comparison(number) => {
            format!("compares {} in a way that the index cannot", name_of(table, *number))
        }
        Refusal::Other => "does more with the row than compare its columns with values".into(),
    };
    format!("a policy on {} {problem}", table_name(table))
}

fn explain_unmatched(lead: Oid, other: Oid) -> String {
    let (lead, other) = (table_name(lead), table_name(other));
    format!("the policies on {lead} and {other} differ, or the view does not join on their columns")
}

fn table_name(table: Oid) -> String {
    Table::get(table).map(|table| sql::identifier(&table.name)).unwrap_or_default()
}

fn name_of(table: Oid, number: i16) -> String {
    let columns = Table::get(table).map(|table| table.columns()).unwrap_or_default();
    let column = columns.iter().find(|column| column.number == number);
    column.map(|column| sql::identifier(&column.name)).unwrap_or_default()
}
