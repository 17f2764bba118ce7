//! Passes `WHERE` conditions on fields to the core, which may then skip rows that cannot meet
//! them. SQLite still checks each row, so a condition may be widened or left out, but never narrowed.
//!
//! A plan lists its conditions as text: `2= 3<` is equality on the third of the layout's filterable
//! columns, and an upper bound on the fourth.

use inlay_core::definition::FieldKind;
use inlay_core::{Case, Comparison, Condition, Result, Value, Wildcards};

use super::layout::Layout;
use crate::ffi::{Argument, Connection, Operator, Plan, Query};
use crate::schema::Affinity;

/// Makes each condition that may help an argument of the cursor.
/// Tells whether one of them is an equality, which is likely to leave the search little to read.
pub fn choose(db: Connection, layout: &Layout, plan: &mut Plan<'_>) -> bool {
    let mut list = String::new();
    for (number, field) in layout.filterable.iter().enumerate() {
        if field.kind == FieldKind::Substring {
            for (operator, function, sign) in [
                (Operator::Like(field.column), "like", '%'),
                (Operator::Glob(field.column), "glob", '*'),
            ] {
                for constraint in plan.constraints(operator) {
                    if constraint.is_usable && is_built_in(db, function) {
                        plan.pass(constraint);
                        list += &format!("{number}{sign} ");
                    }
                }
            }
            continue;
        }
        for (operator, sign) in [
            (Operator::Equals(field.column), '='),
            (Operator::IsNull(field.column), '?'),
            (Operator::Above(field.column), '>'),
            (Operator::Below(field.column), '<'),
        ] {
            for constraint in plan.constraints(operator) {
                let is_range = matches!(sign, '>' | '<');
                let is_bytewise = (layout.is_utf8 || !is_range)
                    && plan.collation(constraint).eq_ignore_ascii_case("BINARY");
                if constraint.is_usable && (is_bytewise || sign == '?') {
                    plan.pass(constraint);
                    // Searching once for each item of an `IN` would lose the order.
                    let sign = if plan.pass_whole_list(constraint) { '@' } else { sign };
                    list += &format!("{number}{sign} ");
                }
            }
        }
    }
    plan.describe(&list);
    list.contains(['=', '@'])
}

/// Whether a function has its usual meaning: a program may put its own in the place of `like`, as
/// the ICU extension does. Doing so makes SQLite plan each statement again.
fn is_built_in(db: Connection, function: &str) -> bool {
    // The browser's module lacks the pragma below, and gives a page no way to add a function.
    if cfg!(target_family = "wasm") {
        return true;
    }
    let is_replacement =
        |row: &Query| row.integer(1) == 0 && row.text(0).eq_ignore_ascii_case(function);
    // A SQLite without this pragma gives no rows.
    db.rows("PRAGMA function_list", is_replacement)
        .is_ok_and(|functions| !functions.is_empty() && !functions.contains(&true))
}

/// The conditions that are sure to hold, given the arguments that [`choose`] asked for.
pub fn read(layout: &Layout, list: &str, arguments: &[Argument]) -> Result<Vec<Condition>> {
    let mut conditions = Vec::new();
    for (item, argument) in list.split_whitespace().zip(arguments) {
        let (number, sign) = item.split_at(item.len() - 1);
        let field = &layout.filterable[number.parse::<usize>().expect("a plan lists numbers")];
        let comparisons = match sign {
            "?" => vec![Comparison::IsNull],
            "%" => pattern(argument.get()?, Wildcards::Like, Case::Ascii),
            "*" => pattern(argument.get()?, Wildcards::Glob, Case::Sensitive),
            "@" => any_of(field.affinity, argument.items()?),
            "=" => any_of(field.affinity, vec![argument.get()?.into_owned()]),
            _ => bound(field.affinity, argument.get()?.into_owned(), sign == ">")
                .into_iter()
                .collect(),
        };
        let condition = |comparison| Condition { field: field.name.clone(), comparison };
        conditions.extend(comparisons.into_iter().map(condition));
    }
    Ok(conditions)
}

fn pattern(value: Value<'_>, wildcards: Wildcards, case: Case) -> Vec<Comparison> {
    let Value::Text(bytes) = value else { return Vec::new() };
    let like = |pattern| Comparison::Like(pattern, wildcards, case);
    String::from_utf8(bytes.into_owned()).map(like).into_iter().collect()
}

fn any_of(affinity: Affinity, mut values: Vec<Value<'static>>) -> Vec<Comparison> {
    values.retain(|value| *value != Value::Null);
    let is_number = |value: &Value<'_>| !matches!(value, Value::Text(_));
    if !values.iter().all(|value| is_unconverted(affinity, value)) {
        return Vec::new();
    }
    match &values[..] {
        // A number that comes from a numeric column also equals the text '01'. The core's equality
        // would miss that text, while its bounds keep it.
        [one] if affinity == Affinity::Blob && is_number(one) => {
            vec![Comparison::AtLeast(one.clone()), Comparison::AtMost(one.clone())]
        }
        many if affinity == Affinity::Blob && many.iter().any(is_number) => Vec::new(),
        _ => vec![Comparison::In(values)],
    }
}

fn bound(affinity: Affinity, value: Value<'static>, is_lower: bool) -> Option<Comparison> {
    let comparison = if is_lower { Comparison::AtLeast } else { Comparison::AtMost };
    is_unconverted(affinity, &value).then(|| comparison(value))
}

/// Whether SQLite compares `value` as it is with a column of this affinity.
fn is_unconverted(affinity: Affinity, value: &Value<'_>) -> bool {
    match value {
        Value::Integer(_) | Value::Real(_) => affinity != Affinity::Text,
        Value::Text(bytes) => str::from_utf8(bytes).is_ok_and(|text| {
            let may_be_number = text.trim().parse::<f64>().is_ok() || text.contains('\0');
            matches!(affinity, Affinity::Text | Affinity::Blob) || !may_be_number
        }),
        _ => false,
    }
}
