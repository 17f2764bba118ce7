//! Finds the source table where a query joins it to its own search by key. A hit then counts for
//! nothing unless its row meets the table's conditions, so those can narrow the search too.

use pgrx::pg_sys::{self, EquivalenceClass, Node, NodeTag, RelOptInfo, Var};

use super::calls::Search;
use super::restrictions::plain_family;
use crate::pg::predicate::{bare, is_bytewise};
use crate::pg::{items, node_as};

/// Its pointers are the planner's.
pub struct JoinedTable {
    pub relation: *mut RelOptInfo,
    /// Its column for each part of the key.
    pub key: Vec<*mut Node>,
}

impl JoinedTable {
    /// The number of its column by which `key` sorts, with that column. One that the query equates
    /// with another will not do: the planner would take the hits to be in the order of both.
    ///
    /// # Safety
    /// `key` is valid.
    pub unsafe fn sorted_column(&self, key: &pg_sys::PathKey) -> Option<(i16, *mut Node)> {
        // SAFETY: the caller's promise; the tag is checked.
        unsafe {
            let members = items::<pg_sys::EquivalenceMember>((*key.pk_eclass).ec_members);
            let mut own = members.into_iter().filter(|&member| !(*member).em_is_child);
            let (Some(only), None) = (own.next(), own.next()) else { return None };
            let column = node_as::<Var>((*only).em_expr, NodeTag::T_Var)?;
            (pg_sys::bms_equal((*only).em_relids, (*self.relation).relids) && column.varattno > 0)
                .then_some((column.varattno, (&raw mut *column).cast()))
        }
    }
}

impl Search {
    /// The planner puts two columns in one class only if no row in which they differ can count, so
    /// the sides of an outer join are not found here.
    pub fn joined_table(&self) -> Option<JoinedTable> {
        let source = self.layout.attached_source().ok().filter(|_| self.score_call.is_none())?;
        // SAFETY: the planner's nodes are valid, and its arrays have this size.
        unsafe {
            let (root, own) = (&*self.root, (*self.relation).relid);
            let classes = items::<EquivalenceClass>(root.eq_classes);
            // A table that inherits from it may have another row with the same key.
            let is_just = |entry: *mut pg_sys::RangeTblEntry| {
                (*entry).relid == source.table.id
                    && (!(*entry).inh || source.table.is_partitioned())
            };
            (1..root.simple_rel_array_size as usize).find_map(|at| {
                let relation = *root.simple_rel_array.add(at);
                let is_source = relation.as_ref()?.reloptkind == pg_sys::RelOptKind::RELOPT_BASEREL
                    && (*relation).rtekind == pg_sys::RTEKind::RTE_RELATION
                    && is_just(*root.simple_rte_array.add(at));
                let column = |part: usize| {
                    let number = source.numbers[part].filter(|_| is_source)?;
                    classes.iter().find_map(|&class| {
                        member(&*class, own, part as i16 + 1)?;
                        member(&*class, at as u32, number)
                    })
                };
                let key = (0..self.key_length()).map(column).collect::<Option<_>>()?;
                Some(JoinedTable { relation, key })
            })
        }
    }
}

/// A relation's column among the members of a class, if those are equal only when they are the
/// same. In a class with a constant they are not joined, but each compared with that.
///
/// # Safety
/// `class` is valid.
unsafe fn member(class: &EquivalenceClass, relation: u32, number: i16) -> Option<*mut Node> {
    if class.ec_has_const || class.ec_broken || !is_bytewise(class.ec_collation) {
        return None;
    }
    // SAFETY: the caller's promise; the tag is checked.
    unsafe {
        items::<pg_sys::EquivalenceMember>(class.ec_members).into_iter().find_map(|member| {
            let column = node_as::<Var>(bare((*member).em_expr.cast()), NodeTag::T_Var)?;
            // A column from the optional side of an outer join also counts that join as its own.
            let is_it = (column.varno as u32, column.varattno) == (relation, number)
                && pg_sys::bms_num_members((*member).em_relids) == 1
                && pg_sys::list_member_oid(class.ec_opfamilies, plain_family(column.vartype)?);
            is_it.then_some((&raw mut *column).cast())
        })
    }
}
