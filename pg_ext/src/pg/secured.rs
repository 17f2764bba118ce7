//! The policies that the server would apply to a query, and how the query's rows depend on theirs.
//!
//! A column is *traced* to a table's if it shows that column unchanged, and if leaving out the
//! table's rows with some value would leave out just the query's rows with that value. That fails
//! through a `LIMIT`, a window or the optional side of an outer join, for example.

use std::ffi::c_void;
use std::ptr::null_mut;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, JoinType, Node, NodeTag, Query, RTEKind, RangeTblEntry};

use super::predicate::{Predicate, Refusal, bare, equated, is_bytewise};
use super::query::Parsed;
use super::{Oid, items, node_as};

/// One place where a query reads a table. It only tells that place from others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Reading(*mut RangeTblEntry);

/// A column of a table, by its number, in one reading.
pub type Origin = (Reading, i16);

/// A reading to which policies apply.
pub struct Guarded {
    pub reading: Reading,
    pub table: Oid,
    pub policy: Result<Predicate, Refusal>,
}

/// It lives in the current memory context.
#[derive(Default)]
pub struct Secured {
    pub guarded: Vec<Guarded>,
    /// For each column of the result, the one to which it is traced.
    pub outputs: Vec<Option<Origin>>,
    /// A row of the first reading counts for nothing unless its column equals the second.
    pub equalities: Vec<(Origin, Origin)>,
    /// The queries around the part that is being read, outermost first.
    scopes: Vec<*mut Query>,
}

impl Secured {
    /// Expands views and applies the current user's policies, as running the query would. It locks
    /// what those read.
    pub fn new(parsed: Parsed) -> Self {
        let mut secured = Self::default();
        // SAFETY: the tree is valid and our own, and rewriting a SELECT gives one query.
        unsafe {
            let [query] = items::<Query>(pg_sys::QueryRewrite(parsed.into_tree()))[..] else {
                unreachable!()
            };
            walk(query.cast(), (&raw mut secured).cast());
            let outermost = [query];
            let output = |target: *mut pg_sys::TargetEntry| {
                let (scopes, table, number) = resolve(&outermost, (*target).expr.cast())?;
                descend(scopes, table, number)
            };
            secured.outputs = items((*query).targetList).into_iter().map(output).collect();
        }
        secured
    }

    /// Notes the equalities in a part of the innermost query's `FROM`.
    ///
    /// # Safety
    /// `node` is a valid part of that query's join tree.
    unsafe fn note_joins(&mut self, node: *mut Node) {
        // SAFETY: the caller's promise; each tag is checked.
        unsafe {
            let (condition, parts) = parts_of(node);
            parts.iter().for_each(|part| self.note_joins(part.node));
            let filtered = parts.iter().filter(|part| part.is_filtered);
            let filtered: Vec<_> = filtered.flat_map(|part| tables_in(part.node)).collect();
            let mut conjuncts = vec![condition];
            while let Some(conjunct) = conjuncts.pop() {
                if pg_sys::is_andclause(conjunct.cast()) {
                    conjuncts.extend(items::<Node>((*conjunct.cast::<pg_sys::BoolExpr>()).args));
                }
                let Some([a, b]) = equated(conjunct) else { continue };
                let Some((a, b)) = resolve(&self.scopes, a).zip(resolve(&self.scopes, b)) else {
                    continue;
                };
                for (own, other) in [(a, b), (b, a)] {
                    if own.0.len() == self.scopes.len()
                        && filtered.iter().any(|&(table, _)| table == own.1)
                    {
                        let trace = |(scopes, table, number)| descend(scopes, table, number);
                        self.equalities.extend(trace(own).zip(trace(other)));
                    }
                }
            }
        }
    }
}

/// # Safety
/// `node` is null or valid, and `secured` points to a [`Secured`].
#[pg_guard]
unsafe extern "C-unwind" fn walk(node: *mut Node, secured: *mut c_void) -> bool {
    // SAFETY: the caller's promise; each tag is checked.
    unsafe {
        let found = secured.cast::<Secured>();
        if let Some(entry) = node_as::<RangeTblEntry>(node, NodeTag::T_RangeTblEntry) {
            // They are taken out so that the walk stays out of their own subqueries.
            let policies = items::<Node>(std::mem::replace(&mut entry.securityQuals, null_mut()));
            if !policies.is_empty() {
                let parts = policies.into_iter().map(|policy| Predicate::read(policy));
                let policy = parts.collect::<Result<_, _>>().map(Predicate::All);
                let (reading, table) = (Reading(node.cast()), entry.relid);
                (*found).guarded.push(Guarded { reading, table, policy });
            }
            return false;
        }
        let Some(query) = node_as::<Query>(node, NodeTag::T_Query) else {
            return pg_sys::expression_tree_walker(node, Some(walk), secured);
        };
        (*found).scopes.push(query);
        (*found).note_joins(query.jointree.cast());
        let flags = pg_sys::QTW_EXAMINE_RTES_BEFORE as i32;
        pg_sys::query_tree_walker(query, Some(walk), secured, flags);
        (*found).scopes.pop();
        false
    }
}

/// One of the things that a `FROM` or a join combines.
struct Part {
    node: *mut Node,
    /// Whether its rows that do not meet the condition count for nothing.
    is_filtered: bool,
    /// Whether NULLs take its place when it has no row to give.
    is_optional: bool,
}

/// The condition, which may be null, and the parts of a `FROM` or a join.
///
/// # Safety
/// `node` is a valid part of a join tree.
unsafe fn parts_of(node: *mut Node) -> (*mut Node, Vec<Part>) {
    // SAFETY: the caller's promise; each tag is checked.
    unsafe {
        if let Some(from) = node_as::<pg_sys::FromExpr>(node, NodeTag::T_FromExpr) {
            let part = |node| Part { node, is_filtered: true, is_optional: false };
            return (from.quals, items(from.fromlist).into_iter().map(part).collect());
        }
        let Some(join) = node_as::<pg_sys::JoinExpr>(node, NodeTag::T_JoinExpr) else {
            return (null_mut(), Vec::new());
        };
        let (keeps_left, keeps_right) = match join.jointype {
            JoinType::JOIN_INNER => (false, false),
            JoinType::JOIN_LEFT => (true, false),
            JoinType::JOIN_RIGHT => (false, true),
            _ => (true, true),
        };
        let left = Part { node: join.larg, is_filtered: !keeps_left, is_optional: keeps_right };
        let right = Part { node: join.rarg, is_filtered: !keeps_right, is_optional: keeps_left };
        (join.quals, vec![left, right])
    }
}

/// The place in the range table of each table or subquery beneath `node`, and whether it is optional.
///
/// # Safety
/// `node` is a valid part of a join tree.
unsafe fn tables_in(node: *mut Node) -> Vec<(i32, bool)> {
    // SAFETY: the caller's promise; the tag is checked.
    unsafe {
        if let Some(table) = node_as::<pg_sys::RangeTblRef>(node, NodeTag::T_RangeTblRef) {
            return vec![(table.rtindex, false)];
        }
        let beneath = |part: Part| {
            let tables = tables_in(part.node).into_iter();
            tables.map(move |(table, is_optional)| (table, is_optional || part.is_optional))
        };
        parts_of(node).1.into_iter().flat_map(beneath).collect()
    }
}

/// # Safety
/// `query` is valid.
unsafe fn entry_at(query: *mut Query, table: i32) -> Option<*mut RangeTblEntry> {
    // SAFETY: the caller's promise.
    unsafe { items((*query).rtable) }.get(usize::try_from(table - 1).ok()?).copied()
}

/// If `node` is a column, the queries down to the one whose `FROM` has it, its table's place there,
/// and its number. It sees through the names that a join or a grouping gives.
///
/// # Safety
/// `node` is null, or a valid part of the last of `scopes`.
unsafe fn resolve(scopes: &[*mut Query], node: *mut Node) -> Option<(&[*mut Query], i32, i16)> {
    // SAFETY: the caller's promise; the tag is checked.
    unsafe {
        let column = node_as::<pg_sys::Var>(bare(node), NodeTag::T_Var)?;
        let scopes = &scopes[..scopes.len().checked_sub(column.varlevelsup as usize)?];
        let entry = &*entry_at(*scopes.last()?, column.varno)?;
        let at = usize::try_from(column.varattno - 1).ok()?;
        let meanings = match entry.rtekind {
            RTEKind::RTE_JOIN => entry.joinaliasvars,
            #[cfg(feature = "pg18")]
            RTEKind::RTE_GROUP => entry.groupexprs,
            _ => return Some((scopes, column.varno, column.varattno)),
        };
        resolve(scopes, *items(meanings).get(at)?)
    }
}

/// Traces a column of a table or a subquery in the last of `scopes`.
///
/// # Safety
/// The queries are valid.
unsafe fn descend(scopes: &[*mut Query], table: i32, number: i16) -> Option<Origin> {
    // SAFETY: the caller's promise.
    unsafe {
        let entry = entry_at(*scopes.last()?, table)?;
        let query = match (*entry).rtekind {
            RTEKind::RTE_RELATION => return Some((Reading(entry), number)),
            RTEKind::RTE_SUBQUERY => &mut *(*entry).subquery,
            _ => return None,
        };
        let mixes_rows = query.hasWindowFuncs
            || query.hasDistinctOn
            || (query.hasAggs && query.groupClause.is_null())
            || !(query.groupingSets.is_null() && query.setOperations.is_null())
            || !(query.limitCount.is_null() && query.limitOffset.is_null());
        let shown = pg_sys::get_tle_by_resno(query.targetList, number).as_ref()?.expr.cast();
        // A group shows one of its values, which must then all be the same.
        let is_plain = pg_sys::exprType(shown) == pg_sys::exprType(bare(shown))
            && is_bytewise(pg_sys::exprCollation(shown))
            && is_bytewise(pg_sys::exprCollation(bare(shown)));
        if mixes_rows || !is_plain {
            return None;
        }
        let inner = [scopes, &[&raw mut *query]].concat();
        let (scopes, table, number) = resolve(&inner, shown)?;
        let is_required = tables_in(query.jointree.cast()).contains(&(table, false));
        if scopes.len() == inner.len() && is_required {
            descend(scopes, table, number)
        } else {
            None
        }
    }
}
