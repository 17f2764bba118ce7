//! The planner's question to a virtual table, and the answer: `sqlite3_index_info`.

use std::ffi::c_int;

use super::{c_string, owned_string, slice, sys};

pub struct Plan<'a> {
    info: &'a mut sys::sqlite3_index_info,
    arguments: c_int,
}

#[derive(Debug, Clone, Copy)]
pub struct Constraint {
    position: usize,
    pub operator: Operator,
    /// False if its value comes from a table that this plan would read later.
    pub is_usable: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    /// `=` on this column.
    Equals(usize),
    IsNull(usize),
    /// `>` or `>=`.
    Above(usize),
    /// `<` or `<=`.
    Below(usize),
    /// `LIKE` with no `ESCAPE`.
    Like(usize),
    Glob(usize),
    Match,
    Limit,
    Offset,
}

impl<'a> Plan<'a> {
    /// The cost of a plan that lacks its arguments. The planner also asks about each side of an
    /// `OR` without them, and must never prefer that.
    pub const LAST_RESORT: f64 = 1e50;

    /// # Safety
    /// `info` must be the argument of a running `xBestIndex`.
    pub(super) unsafe fn new(info: &'a mut sys::sqlite3_index_info) -> Self {
        Self { info, arguments: 0 }
    }

    /// The query's constraints with this operator.
    pub fn constraints(&self, wanted: Operator) -> Vec<Constraint> {
        // SAFETY: SQLite gives the array with its length.
        let all = unsafe { slice(self.info.aConstraint, self.info.nConstraint) };
        let known = all.iter().enumerate().filter_map(|(position, constraint)| {
            let column = usize::try_from(constraint.iColumn).ok();
            let operator = match u32::from(constraint.op) {
                sys::SQLITE_INDEX_CONSTRAINT_EQ => Operator::Equals(column?),
                sys::SQLITE_INDEX_CONSTRAINT_ISNULL => Operator::IsNull(column?),
                sys::SQLITE_INDEX_CONSTRAINT_GT | sys::SQLITE_INDEX_CONSTRAINT_GE => {
                    Operator::Above(column?)
                }
                sys::SQLITE_INDEX_CONSTRAINT_LT | sys::SQLITE_INDEX_CONSTRAINT_LE => {
                    Operator::Below(column?)
                }
                sys::SQLITE_INDEX_CONSTRAINT_LIKE => Operator::Like(column?),
                sys::SQLITE_INDEX_CONSTRAINT_GLOB => Operator::Glob(column?),
                sys::SQLITE_INDEX_CONSTRAINT_MATCH => Operator::Match,
                sys::SQLITE_INDEX_CONSTRAINT_LIMIT => Operator::Limit,
                sys::SQLITE_INDEX_CONSTRAINT_OFFSET => Operator::Offset,
                _ => return None,
            };
            Some(Constraint { position, operator, is_usable: constraint.usable != 0 })
        });
        known.filter(|constraint| constraint.operator == wanted).collect()
    }

    /// Whether the query compares this column with a value, by any operator.
    pub fn compares(&self, column: usize) -> bool {
        let is_unary = |operator| {
            [sys::SQLITE_INDEX_CONSTRAINT_ISNULL, sys::SQLITE_INDEX_CONSTRAINT_ISNOTNULL]
                .contains(&operator)
        };
        // SAFETY: SQLite gives the array with its length.
        let all = unsafe { slice(self.info.aConstraint, self.info.nConstraint) };
        all.iter().any(|each| each.iColumn == column as c_int && !is_unary(each.op.into()))
    }

    /// Whether the query may mention this column. The last bit stands for all later ones.
    pub fn uses(&self, column: usize) -> bool {
        self.info.colUsed >> column.min(63) & 1 == 1
    }

    /// The collation under which SQLite will compare.
    pub fn collation(&mut self, constraint: Constraint) -> String {
        // SAFETY: `xBestIndex` is running, and the position is one of its constraints'.
        unsafe { owned_string(sqlite!(vtab_collation(self.info, constraint.position as c_int))) }
            .unwrap_or_default()
    }

    /// Each term of `ORDER BY`: its column (`None` for the rowid), and whether it descends.
    pub fn order(&self) -> Vec<(Option<usize>, bool)> {
        // SAFETY: SQLite gives the array with its length.
        let terms = unsafe { slice(self.info.aOrderBy, self.info.nOrderBy) };
        terms.iter().map(|term| (term.iColumn.try_into().ok(), term.desc != 0)).collect()
    }

    /// Whether that order is only for `GROUP BY` or `DISTINCT`.
    pub fn only_groups(&mut self) -> bool {
        // SAFETY: `xBestIndex` is running.
        unsafe { sqlite!(vtab_distinct(self.info)) != 0 }
    }

    /// Makes the constraint's value the cursor's next argument. SQLite still applies it.
    pub fn pass(&mut self, constraint: Constraint) {
        self.set_usage(constraint, false);
    }

    /// If a passed constraint is an `IN`, makes its argument the whole list, and says so.
    pub fn pass_whole_list(&mut self, constraint: Constraint) -> bool {
        // SAFETY: `xBestIndex` is running, and the position is one of its constraints'.
        unsafe { sqlite!(vtab_in(self.info, constraint.position as c_int, 1)) != 0 }
    }

    /// Sets the text that the cursor will be given.
    pub fn describe(&mut self, text: &str) {
        let text = c_string(text);
        // SAFETY: the format takes one C string, and SQLite frees what it allocated.
        self.info.idxStr = unsafe { sqlite!(mprintf(c"%s".as_ptr(), text.as_ptr())) };
        self.info.needToFreeIdxStr = 1;
    }

    /// Passes the value that a hidden column equals, and tells whether there is one.
    /// `None` if it is not known yet, so that this plan cannot work.
    pub fn take_parameter(&mut self, column: usize) -> Option<bool> {
        let constraints = self.constraints(Operator::Equals(column));
        if constraints.is_empty() {
            return Some(false);
        }
        // A call's own arguments come after the terms of `WHERE`.
        self.set_usage(constraints.into_iter().rfind(|constraint| constraint.is_usable)?, true);
        Some(true)
    }

    pub fn consume_order(&mut self) {
        self.info.orderByConsumed = 1;
    }

    /// Sets the number that the cursor will be given, and what the plan costs.
    pub fn choose(&mut self, number: u32, cost: f64, rows: i64) {
        self.info.idxNum = number as c_int;
        self.info.estimatedCost = cost;
        self.info.estimatedRows = rows;
    }

    fn set_usage(&mut self, constraint: Constraint, omit: bool) {
        assert!(constraint.position < self.info.nConstraint as usize);
        self.arguments += 1;
        // SAFETY: there is a usage for each constraint.
        let usage = unsafe { &mut *self.info.aConstraintUsage.add(constraint.position) };
        usage.argvIndex = self.arguments;
        usage.omit = u8::from(omit);
    }
}
