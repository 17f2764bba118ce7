//! Works out how much of the order that a query wants its search can give.

use inlay_core::definition::FieldKind;
use pgrx::pg_sys::{self, Node, PathKey};

use super::calls::Search;
use super::restrictions::{Kind, plain_family};
use super::rows::{Place, field_at};
use super::settings::Promise;
use crate::pg::{Codec, Oid, catalog, items};

impl Search {
    /// That is by descending score or by a value field, and then by the key's bytes. `used` are the
    /// columns that the query reads.
    pub fn order(&self, used: &[(Place, *mut Node)]) -> (Promise, Vec<*mut PathKey>) {
        let unsorted =
            if self.score_call.is_some() { Promise::ScoreFunction } else { Promise::None };
        // SAFETY: the planner's nodes are valid.
        unsafe {
            let wanted = items::<PathKey>((*self.root).query_pathkeys);
            let column_of = |key: *mut PathKey| {
                let class = (*key).pk_eclass;
                let own = used.iter().copied().find(|&(_, column)| {
                    let relations = (*self.relation).relids;
                    !pg_sys::find_ec_member_matching_expr(class, column.cast(), relations).is_null()
                });
                let of_table = || {
                    let (number, column) = self.joined_table()?.sorted_column(&*key)?;
                    Some((Place::Stored(number), column))
                };
                own.or_else(of_table).filter(|&(_, column)| is_usual_order(&*key, column))
            };
            let first = wanted.first().and_then(|&key| self.promise(&*key, column_of(key)?));
            let Some(promise) = first else { return (unsorted, Vec::new()) };
            // A key is never NULL, so it does not matter where NULLs go.
            let is_part = |&(&key, part): &(&*mut PathKey, usize)| {
                column_of(key).is_some_and(|(place, column)| {
                    place == Place::Declared(part)
                        && !is_descending(&*key)
                        && Codec::new(pg_sys::exprType(column)).sorts_as_key()
                })
            };
            let parts = wanted[1..].iter().zip(0..self.key_length()).take_while(is_part).count();
            (promise, wanted[..=parts].to_vec())
        }
    }

    /// # Safety
    /// `key` sorts by the valid expression `column`.
    unsafe fn promise(
        &self,
        key: &PathKey,
        (place, column): (Place, *mut Node),
    ) -> Option<Promise> {
        let is_descending = is_descending(key);
        if place == self.score() {
            let by_score =
                if self.score_call.is_some() { Promise::ScoreFunction } else { Promise::Score };
            return is_descending.then_some(by_score);
        }
        // SAFETY: the caller's promise, and the planner's nodes are valid.
        let (type_id, root) = unsafe { (pg_sys::exprType(column), &*self.root) };
        // Grouping reads every row in any case, and may not need them sorted.
        field_at(&self.layout, place, FieldKind::Value)
            .filter(|_| root.query_pathkeys == root.sort_pathkeys)?;
        let is_of_times = match Kind::of(type_id)? {
            Kind::Integer | Kind::Number(_) => false,
            Kind::Time(_) => true,
            Kind::Text | Kind::Unordered(_) => return None,
        };
        let has_nulls_first = key.pk_nulls_first;
        Some(Promise::Value { column: place, is_of_times, is_descending, has_nulls_first })
    }
}

/// Whether `key` sorts `column` with its type's usual operators, and any text by its bytes.
///
/// # Safety
/// Both are valid.
unsafe fn is_usual_order(key: &PathKey, column: *mut Node) -> bool {
    // SAFETY: the caller's promise.
    let (type_id, collation) = unsafe { (pg_sys::exprType(column), (*key.pk_eclass).ec_collation) };
    plain_family(type_id) == Some(key.pk_opfamily)
        && (collation == Oid::INVALID || catalog::sorts_bytewise(collation))
}

fn is_descending(key: &PathKey) -> bool {
    #[cfg(feature = "pg18")]
    let direction = key.pk_cmptype;
    #[cfg(not(feature = "pg18"))]
    let direction = key.pk_strategy as u32;
    direction == pg_sys::BTGreaterStrategyNumber
}
