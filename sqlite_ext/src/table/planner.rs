//! Tells SQLite's planner what a search can do.
//!
//! A plan's number is a set of the flags below. The first five are also its arguments, in order,
//! and those of its [`conditions`] follow.

use inlay_core::definition::FieldKind;
use inlay_core::{Order, ValueOrder};

use super::layout::{Filterable, Layout};
use super::{Live, conditions};
use crate::ffi::{Connection, Constraint, Operator, Plan};
use crate::schema::Affinity;

pub const QUERY: u32 = 1;
pub const OPTIONS: u32 = 1 << 1;
/// A value for each key column.
pub const KEY: u32 = 1 << 2;
pub const LIMIT: u32 = 1 << 3;
pub const OFFSET: u32 = 1 << 4;
/// Rows must come by descending score, then by key.
const BY_SCORE: u32 = 1 << 5;
/// The key is compared under its columns' collations, and not only by bytes.
pub const COLLATED: u32 = 1 << 6;
/// The statement gives its query by another operator than `=`, such as `MATCH`.
pub const QUERY_MISWRITTEN: u32 = 1 << 7;
/// The statement reads every field, so one look-up of each row is cheapest.
pub const WHOLE_ROWS: u32 = 1 << 8;
/// The statement uses `_query`, and SQLite passes no value for it: see [`super::withheld`].
pub const QUERY_UNPASSED: u32 = 1 << 9;
/// Rows must come by a value field, then by key. The number of that field among the layout's
/// filterable ones is in the bits from [`SORTED_FIELD_SHIFT`] on.
const BY_VALUE: u32 = 1 << 10;
const DESCENDING: u32 = 1 << 11;
const SORTED_FIELD_SHIFT: u32 = 16;

/// Searching is lazy, so a scan is priced for its first rows. That puts it outermost in a join,
/// where it keeps its order and `LIMIT` stops it, unless the other side is down to a row or two.
const SCAN_COST: f64 = 200.0;
const SCAN_ROWS: i64 = 10;
/// The cost of looking up one key. It is not much below that of a scan, so that the source does not
/// lead on a mere guess that it has few rows to give.
const KEY_COST: f64 = 150.0;

/// The costs of a scan and of a look-up, where `ANALYZE` has counted the source's rows. SQLite then
/// knows how many rows a condition on the source leaves, and does not just suppose ten.
///
/// If that is `n` of `N` rows, a scan must try about `20 N / n` matches to fill a page. So the source
/// should lead below a few times `√N` rows, and SQLite prices each of those at about 5.
fn costs(analyzed_rows: Option<u64>) -> (f64, f64) {
    analyzed_rows
        .map_or((SCAN_COST, KEY_COST), |rows| (SCAN_COST.max(15.0 * (rows as f64).sqrt()), 1.0))
}

pub fn choose(db: Connection, live: &Live, plan: &mut Plan<'_>) -> Option<()> {
    let layout = &live.layout;
    if !plan.take_parameter(layout.query())? {
        let flags =
            if plan.compares(layout.query()) || !plan.constraints(Operator::Match).is_empty() {
                QUERY_MISWRITTEN
            } else if plan.uses(layout.query()) {
                QUERY_UNPASSED
            } else {
                0
            };
        plan.choose(flags, Plan::LAST_RESORT, 1);
        return Some(());
    }
    let mut flags = QUERY;
    if plan.take_parameter(layout.options())? {
        flags |= OPTIONS;
    }
    if let Some(key) = key_constraints(live, plan) {
        for (constraint, is_collated) in key {
            plan.pass(constraint);
            flags |= KEY | if is_collated { COLLATED } else { 0 };
        }
    }
    if (layout.key_columns..layout.score()).all(|column| plan.uses(column)) {
        flags |= WHOLE_ROWS;
    }
    let order = plan.order();
    let given = order_flags(layout, plan, &order);
    if let Some(given) = given {
        plan.consume_order();
        flags |= given;
    }
    if order.is_empty() || given.is_some() {
        for (operator, flag) in [(Operator::Limit, LIMIT), (Operator::Offset, OFFSET)] {
            if let Some(constraint) = plan.constraints(operator).into_iter().find(|c| c.is_usable) {
                plan.pass(constraint);
                flags |= flag;
            }
        }
    }
    // A statement with no order of its own counts on the search's, which a leading source would lose.
    let may_be_sorted = plan.uses(layout.score()) || !order.is_empty();
    let (scan_cost, key_cost) = costs(live.handle.analyzed_rows.get().filter(|_| may_be_sorted));
    if flags & KEY == 0 {
        let is_narrowed = conditions::choose(db, layout, plan);
        plan.choose(flags, if is_narrowed { SCAN_COST } else { scan_cost }, SCAN_ROWS);
    } else {
        plan.choose(flags, key_cost, 1);
    }
    Some(())
}

/// A constraint on each key column that at most one row meets, and whether it is collated.
fn key_constraints(live: &Live, plan: &mut Plan<'_>) -> Option<Vec<(Constraint, bool)>> {
    let columns = live.handle.declaration.key().iter().enumerate();
    let constraints = columns.map(|(number, column)| {
        let equal = plan.constraints(Operator::Equals(number)).into_iter();
        equal.filter(|constraint| constraint.is_usable).find_map(|constraint| {
            let collation = plan.collation(constraint).to_ascii_uppercase();
            let is_collated = collation != "BINARY" && !column.is_rowid;
            (!is_collated || collation == column.collation).then_some((constraint, is_collated))
        })
    });
    constraints.collect()
}

/// The flags for `_score DESC` or a column of numbers, and perhaps then the start of the key.
fn order_flags(
    layout: &Layout,
    plan: &mut Plan<'_>,
    order: &[(Option<usize>, bool)],
) -> Option<u32> {
    let (&(column, is_descending), rest) = order.split_first()?;
    let key_columns = if layout.is_key_bytewise { layout.key_columns } else { 0 };
    if !(0..key_columns).map(|column| (Some(column), false)).collect::<Vec<_>>().starts_with(rest) {
        return None;
    }
    if column == Some(layout.score()) {
        return is_descending.then_some(BY_SCORE);
    }
    // The core would sort the text in other columns no sooner than SQLite does.
    let is_sortable = |field: &Filterable| {
        (Some(field.column), field.kind) == (column, FieldKind::Value)
            && matches!(field.affinity, Affinity::Integer | Affinity::Real)
            && field.is_plain
    };
    let number = layout.filterable.iter().position(is_sortable).filter(|_| !plan.only_groups())?;
    let direction = if is_descending { DESCENDING } else { 0 };
    Some(BY_VALUE | direction | (number as u32) << SORTED_FIELD_SHIFT)
}

/// The order that a plan with these flags has promised. SQLite takes NULL for the least value, and
/// does not offer an order that says otherwise.
pub fn promised_order(layout: &Layout, flags: u32) -> Order {
    if flags & BY_VALUE == 0 {
        return if flags & BY_SCORE == 0 { Order::Unpromised } else { Order::ByScore };
    }
    let is_descending = flags & DESCENDING != 0;
    Order::ByValue(ValueOrder {
        field: layout.filterable[(flags >> SORTED_FIELD_SHIFT) as usize].name.clone(),
        is_of_times: false,
        is_descending,
        has_nulls_first: !is_descending,
    })
}
