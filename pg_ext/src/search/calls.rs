//! Finds the searches in a query that is being planned. There are three ways to write one:
//!
//! | The query has | The planner shows |
//! | --- | --- |
//! | an index's function in `FROM` | the search function, which it has inlined |
//! | the same with a subquery as an argument | the index's function, which it will not inline |
//! | a `WHERE` that fails if `inlay_score` of the row's key is NULL | the table |

use std::cell::Cell;
use std::rc::Rc;

use inlay_core::Index;
use pgrx::pg_sys::{self, Node, NodeTag, Oid, PlannerInfo, RangeTblEntry, RelOptInfo, Var};

use super::rows::{Place, label};
use crate::pg::expression::{Forwarding, declared_columns};
use crate::pg::predicate::bare;
use crate::pg::{Scalar, items, node_as};
use crate::schema::layout::Layout;
use crate::schema::wrappers::Wrapper;
use crate::schema::{self, registry};

thread_local! {
    /// Known once the planner has asked how many rows it returns.
    pub static SEARCH_FUNCTION: Cell<Oid> = const { Cell::new(Oid::INVALID) };
}

/// A search in a query that is being planned. Its pointers are the planner's.
pub struct Search {
    pub root: *mut PlannerInfo,
    pub relation: *mut RelOptInfo,
    pub layout: Rc<Layout>,
    pub index: Rc<Index>,
    /// The query and the options.
    pub arguments: [*mut Node; 2],
    /// Of the columns that it declares: the key's first and the score last.
    pub labels: Vec<usize>,
    /// The function whose call the scan replaces, unless the planner has inlined it.
    pub function: Option<Oid>,
    /// The call of `inlay_score`, if the relation is the table itself.
    pub score_call: Option<*mut Node>,
}

impl Search {
    /// # Safety
    /// The arguments are those of the planner's hook.
    pub unsafe fn recognize(
        root: *mut PlannerInfo,
        relation: *mut RelOptInfo,
        entry: &RangeTblEntry,
    ) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            match entry.rtekind {
                _ if pg_sys::is_dummy_rel(relation) => None,
                pg_sys::RTEKind::RTE_FUNCTION => Self::of_function(root, relation, entry),
                pg_sys::RTEKind::RTE_RELATION => Self::of_table(root, relation, entry),
                _ => None,
            }
        }
    }

    /// # Safety
    /// The arguments are those of the planner's hook, for a function in `FROM`.
    unsafe fn of_function(
        root: *mut PlannerInfo,
        relation: *mut RelOptInfo,
        entry: &RangeTblEntry,
    ) -> Option<Self> {
        // SAFETY: the caller's promise; each tag is checked.
        let (storage, arguments, columns, function) = unsafe {
            let [function] = items::<pg_sys::RangeTblFunction>(entry.functions)[..] else {
                return None;
            };
            let call = node_as::<pg_sys::FuncExpr>((*function).funcexpr, NodeTag::T_FuncExpr)
                .filter(|_| !entry.funcordinality)?;
            match items::<Node>(call.args)[..] {
                [storage, query, options] if call.funcid == SEARCH_FUNCTION.get() => {
                    (constant_text(storage)?, [query, options], declared_columns(&*function), None)
                }
                // Unlike the function, the scan computes its arguments each time that it starts.
                [query, options]
                    if call.funcid.to_u32() >= pg_sys::FirstNormalObjectId
                        && !pg_sys::contain_subplans(call.args.cast())
                        && !pg_sys::contain_volatile_functions(call.args.cast()) =>
                {
                    let wrapper = Wrapper::get(call.funcid)
                        .filter(|wrapper| Forwarding::is_all_of(&wrapper.function))?;
                    let columns = wrapper.columns.clone();
                    (wrapper.storage.clone(), [query, options], columns, Some(call.funcid))
                }
                _ => return None,
            }
        };
        let layout = registry::layout(&storage)?;
        let index = layout.index.clone().ok()?;
        let labels: Vec<_> = columns.iter().map(|(name, _)| label(name)).collect();
        let has_key = index.definition().key.len() < labels.len();
        let score_call = None;
        has_key.then_some(Self {
            root,
            relation,
            layout,
            index,
            arguments,
            labels,
            function,
            score_call,
        })
    }

    /// # Safety
    /// The arguments are those of the planner's hook, for a table.
    unsafe fn of_table(
        root: *mut PlannerInfo,
        relation: *mut RelOptInfo,
        entry: &RangeTblEntry,
    ) -> Option<Self> {
        // SAFETY: the caller's promise; each tag is checked.
        unsafe {
            let is_plain = (*relation).reloptkind == pg_sys::RelOptKind::RELOPT_BASEREL
                && !entry.inh
                && entry.tablesample.is_null()
                && (*(*root).parse).commandType == pg_sys::CmdType::CMD_SELECT
                && (*root).rowMarks.is_null();
            if !is_plain {
                return None;
            }
            let restrictions = items::<pg_sys::RestrictInfo>((*relation).baserestrictinfo);
            let mut required = restrictions.into_iter().flat_map(|r| not_null((*r).clause.cast()));
            required.find_map(|call| Self::of_score_call(root, relation, entry.relid, call))
        }
    }

    /// # Safety
    /// `node` is part of a restriction of `relation`, which is this table.
    unsafe fn of_score_call(
        root: *mut PlannerInfo,
        relation: *mut RelOptInfo,
        table: Oid,
        node: *mut Node,
    ) -> Option<Self> {
        // SAFETY: the caller's promise; each tag is checked.
        unsafe {
            let call = node_as::<pg_sys::FuncExpr>(node, NodeTag::T_FuncExpr)?;
            let [name, query, key, options] = items::<Node>(call.args)[..] else { return None };
            let key = node_as::<Var>(bare(key), NodeTag::T_Var)?;
            let is_fixed =
                |node| pg_sys::is_pseudo_constant_clause(node) && !pg_sys::contain_subplans(node);
            // Only a superuser can give a function this support, and no other has four arguments.
            if Some(pg_sys::get_func_support(call.funcid)) != schema::support_function()
                || !(is_fixed(query) && is_fixed(options))
            {
                return None;
            }
            let wrapper = Wrapper::named(&constant_text(name)?).ok()??;
            let layout = registry::layout(&wrapper.storage)?;
            let (index, source) = (layout.index.clone().ok()?, layout.attached_source().ok()?);
            let [column] = &index.definition().key[..] else { return None };
            if source.table.id != table
                || source.table.is_partitioned()
                || source.numbers[0] != Some(key.varattno)
            {
                return None;
            }
            // The name is not looked up again, so the plan must go if the index is renamed.
            pg_sys::record_plan_function_dependency(root, wrapper.function.id);
            Some(Self {
                root,
                relation,
                labels: vec![label(&column.name), label("_score")],
                layout,
                index,
                arguments: [query, options],
                function: Some(call.funcid),
                score_call: Some(node),
            })
        }
    }

    pub fn key_length(&self) -> usize {
        self.index.definition().key.len()
    }

    pub fn score(&self) -> Place {
        Place::Declared(self.labels.len() - 1)
    }

    /// The relation's column with this number, which is above 0.
    pub fn place(&self, number: i16) -> Place {
        let key = || self.layout.source.as_ref()?.numbers[0];
        match self.score_call {
            None => Place::Declared(number as usize - 1),
            Some(_) if key() == Some(number) => Place::Declared(0),
            Some(_) => Place::Stored(number),
        }
    }

    /// The columns that the query reads, each with its expression. `None` if it reads the row as a
    /// whole, or a column of the system's.
    pub fn used_columns(&self) -> Option<Vec<(Place, *mut Node)>> {
        // SAFETY: the planner's nodes are valid.
        let mut columns: Vec<(i16, *mut Var)> = unsafe {
            let relation = &*self.relation;
            let clauses = items::<pg_sys::RestrictInfo>(relation.baserestrictinfo).into_iter();
            let trees = clauses.map(|r| (*r).clause.cast::<Node>());
            let flags = pg_sys::PVC_RECURSE_PLACEHOLDERS as i32;
            trees
                .chain([(*relation.reltarget).exprs.cast()])
                .flat_map(|tree| items::<Var>(pg_sys::pull_var_clause(tree, flags)))
                .filter(|&var| (*var).varno as u32 == relation.relid)
                .map(|var| ((*var).varattno, var))
                .collect()
        };
        columns.sort_by_key(|column| column.0);
        columns.dedup_by_key(|column| column.0);
        let place =
            |(number, var): (i16, *mut Var)| (number > 0).then(|| (self.place(number), var.cast()));
        let score = self.score_call.map(|call| Some((self.score(), call)));
        columns.into_iter().map(place).chain(score).collect()
    }
}

/// Expressions that are not NULL in any row for which `clause` is true.
///
/// # Safety
/// `clause` is valid.
unsafe fn not_null(clause: *mut Node) -> Vec<*mut Node> {
    // SAFETY: the caller's promise; each tag is checked.
    unsafe {
        if let Some(test) = node_as::<pg_sys::NullTest>(clause, NodeTag::T_NullTest)
            && test.nulltesttype == pg_sys::NullTestType::IS_NOT_NULL
        {
            return vec![test.arg.cast()];
        }
        let Some(operation) = node_as::<pg_sys::OpExpr>(clause, NodeTag::T_OpExpr) else {
            return Vec::new();
        };
        let mut sides = items::<Node>(operation.args);
        sides.retain(|&side| {
            pgrx::is_a(side, NodeTag::T_FuncExpr) && pg_sys::op_strict(operation.opno)
        });
        sides
    }
}

/// # Safety
/// `node` is a valid expression.
unsafe fn constant_text(node: *mut Node) -> Option<String> {
    // SAFETY: the caller's promise; a constant holds a datum of its type.
    unsafe {
        let constant =
            node_as::<pg_sys::Const>(node, NodeTag::T_Const).filter(|c| !c.constisnull)?;
        Scalar::new(constant.constvalue, constant.consttype).as_string()
    }
}
