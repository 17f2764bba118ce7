//! Replaces a call of the search function by a custom scan that the planner knows to be sorted.

use std::cell::Cell;
use std::ptr::null_mut;
use std::rc::Rc;

use inlay_core::{Index, Result};
use pgrx::pg_sys::{self, Datum, List, Node, NodeTag, PlannerInfo, RelOptInfo, Var};
use pgrx::{PgList, pg_guard};

use super::execute::{self, Settings};
use super::restrictions::{Restriction, Test, plain_family};
use super::rows::{field_at, label};
use crate::pg::call::Call;
use crate::pg::expression::declared_columns;
use crate::pg::{Codec, Oid, Scalar, allocate, catalog, items, list, node_as};
use crate::schema::registry;

/// Few enough that a join looks rows up one by one, and so stops when the search may.
const EXPECTED_ROWS: f64 = 1000.0;
const STARTUP_COST: f64 = 10.0;
const ROW_COST: f64 = 1.0;

thread_local! {
    static SEARCH_FUNCTION: Cell<Oid> = const { Cell::new(Oid::INVALID) };
    static NEXT_HOOK: Cell<pg_sys::set_rel_pathlist_hook_type> = const { Cell::new(None) };
}

/// The planner calls this while it sizes the search, which loads the library just before paths
/// are chosen. That is why nothing needs preloading.
pub fn support(call: Call) -> Result<Datum> {
    let (answer, function) = call.estimate_rows(EXPECTED_ROWS);
    function.inspect(|&function| SEARCH_FUNCTION.set(function));
    Ok(answer)
}

pub fn install_planner_hook() {
    // SAFETY: runs as the library loads, on the server's only thread.
    unsafe {
        NEXT_HOOK.set(pg_sys::set_rel_pathlist_hook);
        pg_sys::set_rel_pathlist_hook = Some(choose_path);
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn choose_path(
    root: *mut PlannerInfo,
    relation: *mut RelOptInfo,
    position: pg_sys::Index,
    entry: *mut pg_sys::RangeTblEntry,
) {
    // SAFETY: the planner passes valid nodes, which live until planning ends.
    unsafe {
        if let Some(next) = NEXT_HOOK.get() {
            pg_sys::ffi::pg_guard_ffi_boundary(|| next(root, relation, position, entry));
        }
        if (*entry).rtekind == pg_sys::RTEKind::RTE_FUNCTION
            && let Some(path) =
                Search::recognize(root, relation, &*entry).and_then(|search| search.path())
        {
            (*relation).pathlist = list([path]);
        }
    }
}

/// A call of the search function in a query being planned. Its pointers are the planner's.
struct Search {
    root: *mut PlannerInfo,
    relation: *mut RelOptInfo,
    arguments: Vec<*mut Node>,
    /// Every column that the call declares: the key's first and the score last.
    columns: Vec<*mut Var>,
    labels: Vec<usize>,
    key_length: usize,
    index: Rc<Index>,
}

impl Search {
    /// # Safety
    /// The arguments are those of the planner's hook, for a function in FROM.
    unsafe fn recognize(
        root: *mut PlannerInfo,
        relation: *mut RelOptInfo,
        entry: &pg_sys::RangeTblEntry,
    ) -> Option<Self> {
        // SAFETY: the caller's promise; each tag is checked.
        unsafe {
            let [function] = items::<pg_sys::RangeTblFunction>(entry.functions)[..] else {
                return None;
            };
            let function = &*function;
            let call = node_as::<pg_sys::FuncExpr>(function.funcexpr, NodeTag::T_FuncExpr)?;
            if call.funcid != SEARCH_FUNCTION.get()
                || entry.funcordinality
                || pg_sys::is_dummy_rel(relation)
            {
                return None;
            }
            let arguments = items::<Node>(call.args);
            let index = registry::layout(&constant_text(arguments[0])?)?.index.clone().ok()?;
            let key_length = index.definition().key.len();
            let [types, modifiers, collations] =
                [function.funccoltypes, function.funccoltypmods, function.funccolcollations]
                    .map(|l| PgList::<()>::from_pg(l));
            let column = |at: usize| {
                let (type_id, modifier, collation) =
                    (types.get_oid(at)?, modifiers.get_int(at)?, collations.get_oid(at)?);
                Some(pg_sys::makeVar(
                    (*relation).relid as i32,
                    at as i16 + 1,
                    type_id,
                    modifier,
                    collation,
                    0,
                ))
            };
            let columns: Vec<_> = (0..types.len()).filter_map(column).collect();
            (key_length < columns.len()).then_some(Self {
                root,
                relation,
                arguments,
                columns,
                labels: declared_columns(function).iter().map(|(name, _)| label(name)).collect(),
                key_length,
                index,
            })
        }
    }

    fn path(&self) -> Option<*mut pg_sys::CustomPath> {
        let (used, order) = (self.used_columns()?, self.order());
        let (restrictions, is_one_key) = self.narrowing();
        // SAFETY: the planner's nodes are valid, and the new ones are in its memory context.
        unsafe {
            let (root, relation) = (&*self.root, &*self.relation);
            let settings = Settings {
                labels: self.labels.clone(),
                by_score: !order.is_empty(),
                limit: (root.limit_tuples > 0.0).then_some(root.limit_tuples as usize),
                is_one_key,
                tests: restrictions.iter().map(|found| (found.column, found.test)).collect(),
            };
            let rows = if is_one_key { 1.0 } else { relation.tuples };
            let operands = restrictions.iter().map(|found| found.operand);
            let expressions = list(self.arguments.iter().copied().chain(operands));
            let mut path = pg_sys::CustomPath {
                flags: pg_sys::CUSTOMPATH_SUPPORT_PROJECTION,
                custom_private: list([settings.to_list(), expressions, list(used)]),
                methods: &PATH_METHODS.0,
                ..Default::default()
            };
            path.path = pg_sys::Path {
                type_: NodeTag::T_CustomPath,
                pathtype: NodeTag::T_CustomScan,
                parent: self.relation,
                pathtarget: relation.reltarget,
                param_info: pg_sys::get_baserel_parampathinfo(
                    self.root,
                    self.relation,
                    relation.lateral_relids,
                ),
                rows: relation.rows,
                startup_cost: STARTUP_COST,
                total_cost: STARTUP_COST + rows * (ROW_COST + relation.baserestrictcost.per_tuple),
                pathkeys: list(order),
                ..path.path
            };
            Some(allocate(path))
        }
    }

    /// The columns that the query reads, or `None` if it reads the row as a whole.
    fn used_columns(&self) -> Option<Vec<*mut Var>> {
        // SAFETY: the planner's nodes are valid.
        let mut numbers: Vec<i16> = unsafe {
            let trees = self.clauses().chain([(*(*self.relation).reltarget).exprs.cast()]);
            let flags = pg_sys::PVC_RECURSE_PLACEHOLDERS as i32;
            let vars = trees
                .flat_map(|tree| items::<Var>(pg_sys::pull_var_clause(tree, flags)))
                .map(|var| &*var);
            vars.filter(|var| var.varno as u32 == (*self.relation).relid)
                .map(|var| var.varattno)
                .collect()
        };
        numbers.sort_unstable();
        numbers.dedup();
        numbers
            .into_iter()
            .map(|number| self.columns.get(usize::try_from(number - 1).ok()?).copied())
            .collect()
    }

    fn clauses(&self) -> impl Iterator<Item = *mut Node> {
        // SAFETY: this list holds restrictions.
        unsafe {
            items::<pg_sys::RestrictInfo>((*self.relation).baserestrictinfo)
                .into_iter()
                .map(|r| (*r).clause.cast())
        }
    }

    /// As much of the order that the query wants as the search gives: by descending score, then by
    /// the key's bytes. Neither is ever NULL, so it does not matter where NULLs go.
    fn order(&self) -> Vec<*mut pg_sys::PathKey> {
        let score = self.columns.last().map(|&score| (score, pg_sys::BTGreaterStrategyNumber));
        let key = self.columns[..self.key_length]
            .iter()
            .map(|&column| (column, pg_sys::BTLessStrategyNumber));
        // SAFETY: the planner's nodes are valid.
        unsafe {
            let is_given =
                |&(wanted, (column, direction)): &(*mut pg_sys::PathKey, (*mut Var, u32))| {
                    let (wanted, class) = (&*wanted, (*wanted).pk_eclass);
                    #[cfg(feature = "pg18")]
                    let wanted_direction = wanted.pk_cmptype;
                    #[cfg(not(feature = "pg18"))]
                    let wanted_direction = wanted.pk_strategy as u32;
                    wanted_direction == direction
                        && Codec::new((*column).vartype).sorts_as_key()
                        && plain_family((*column).vartype) == Some(wanted.pk_opfamily)
                        && !pg_sys::find_ec_member_matching_expr(
                            class,
                            column.cast(),
                            (*self.relation).relids,
                        )
                        .is_null()
                        && ((*class).ec_collation == Oid::INVALID
                            || catalog::sorts_bytewise((*class).ec_collation))
                };
            let wanted = items((*self.root).query_pathkeys).into_iter();
            wanted
                .zip(score.into_iter().chain(key))
                .take_while(is_given)
                .map(|(wanted, _)| wanted)
                .collect()
        }
    }

    /// The restrictions that the index can use, and whether they are the parts of one key.
    fn narrowing(&self) -> (Vec<Restriction>, bool) {
        // SAFETY: the clauses are this relation's.
        let read = |clause| unsafe { Restriction::read(clause) };
        let all = || self.clauses().filter_map(read);
        let part = |at| all().find(|found| found.column == at && found.test == Test::Equal);
        if let Some(key) = (0..self.key_length).map(part).collect() {
            return (key, true);
        }
        let definition = self.index.definition();
        let has_field = |found: &Restriction| {
            field_at(definition, found.column, found.test.field_kind()).is_some()
        };
        (all().filter(has_field).collect(), false)
    }
}

/// # Safety
/// `node` is a valid expression.
pub(super) unsafe fn constant_text(node: *mut Node) -> Option<String> {
    // SAFETY: the caller's promise; a constant holds a datum of its type.
    unsafe {
        let constant =
            node_as::<pg_sys::Const>(node, NodeTag::T_Const).filter(|c| !c.constisnull)?;
        Scalar::new(constant.constvalue, constant.consttype).as_string()
    }
}

static PATH_METHODS: execute::Methods<pg_sys::CustomPathMethods> =
    execute::Methods(pg_sys::CustomPathMethods {
        CustomName: execute::NAME.as_ptr(),
        PlanCustomPath: Some(make_plan),
        ReparameterizeCustomPathByChild: None,
    });

#[pg_guard]
unsafe extern "C-unwind" fn make_plan(
    _root: *mut PlannerInfo,
    _relation: *mut RelOptInfo,
    path: *mut pg_sys::CustomPath,
    targets: *mut List,
    clauses: *mut List,
    _children: *mut List,
) -> *mut pg_sys::Plan {
    // SAFETY: the path is one that `Search::path` made.
    unsafe {
        let [settings, expressions, used] = items::<List>((*path).custom_private)[..] else {
            unreachable!()
        };
        let target = |(column, number): (*mut Var, i16)| {
            pg_sys::makeTargetEntry(column.cast(), number, null_mut(), false)
        };
        let mut scan = pg_sys::CustomScan {
            flags: (*path).flags,
            custom_exprs: expressions,
            custom_private: settings,
            custom_scan_tlist: list(items(used).into_iter().zip(1..).map(target)),
            methods: &execute::SCAN_METHODS.0,
            ..Default::default()
        };
        scan.scan.plan.type_ = NodeTag::T_CustomScan;
        scan.scan.plan.targetlist = targets;
        scan.scan.plan.qual = pg_sys::extract_actual_clauses(clauses, false);
        allocate(scan).cast()
    }
}
