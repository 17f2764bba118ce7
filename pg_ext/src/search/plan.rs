//! Offers the planner a custom scan for each search, which it knows to be sorted and to stop early.

use std::cell::Cell;
use std::ptr::null_mut;

use inlay_core::Result;
use pgrx::pg_guard;
use pgrx::pg_sys::{self, Datum, List, Node, NodeTag, PlannerInfo, RelOptInfo, RestrictInfo};

use super::calls::{SEARCH_FUNCTION, Search};
use super::execute;
use super::restrictions::{Restriction, Test};
use super::rows::{Place, field_at};
use super::settings::{Promise, Settings};
use crate::pg::call::Call;
use crate::pg::{allocate, items, list};

/// Few enough that a join looks rows up one by one, and so stops when the search may.
const EXPECTED_ROWS: f64 = 1000.0;
/// With fewer, a join might read the table anew for each.
const LEAST_ROWS: f64 = 10.0;
const STARTUP_COST: f64 = 10.0;
const ROW_COST: f64 = 1.0;
/// The cost of scoring one key. The table leads a join if it gives up to a few thousand rows.
const KEY_COST: f64 = 0.2;
/// The share of a table's rows that a search is taken to match. A scan then costs less than calling
/// `inlay_score` on each of the same rows.
const MATCHING_SHARE: f64 = 0.1;

thread_local! {
    static NEXT_HOOK: Cell<pg_sys::set_rel_pathlist_hook_type> = const { Cell::new(None) };
}

/// The planner calls this while it sizes the search or simplifies `inlay_score`, which loads the
/// library before paths are chosen. That is why nothing needs preloading.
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
        if let Some(search) = Search::recognize(root, relation, &*entry)
            && let Some(used) = search.used_columns()
        {
            // A table can still be read in its other ways. Calling the function is never better.
            if search.score_call.is_none() {
                (*relation).pathlist = null_mut();
            }
            for way in search.ways() {
                pg_sys::add_path(relation, search.path(&used, way).cast());
            }
        }
    }
}

/// A test of a column, with its operand.
type Narrowing = (Place, Test, *mut Node);

/// One way to run a search.
struct Way {
    tests: Vec<Narrowing>,
    is_one_key: bool,
    /// The relations from whose rows it takes values.
    outer: pg_sys::Relids,
    rows: f64,
    startup_cost: f64,
    run_cost: f64,
}

/// What the index can use of one relation's conditions.
struct Usable {
    tests: Vec<Narrowing>,
    /// The share of rows that pass those tests and the relation's policies.
    share: f64,
    /// Whether there are other conditions.
    is_partial: bool,
}

impl Search {
    fn ways(&self) -> Vec<Way> {
        // SAFETY: the planner's nodes are valid.
        let relation = unsafe { &*self.relation };
        let row_cost = ROW_COST + relation.baserestrictcost.per_tuple;
        let alone = |tests, rows, run_cost| Way {
            tests,
            is_one_key: false,
            outer: relation.lateral_relids,
            rows,
            startup_cost: STARTUP_COST,
            run_cost,
        };
        if let Some(key) = self.only_key() {
            return vec![Way { is_one_key: true, ..alone(key, relation.rows, row_cost) }];
        }
        let own = self.usable(self.relation, |number| self.place(number));
        if self.score_call.is_some() {
            let matches = relation.tuples * own.share * MATCHING_SHARE;
            return vec![alone(own.tests, relation.rows, matches * ROW_COST)];
        }
        let Some(table) = self.joined_table() else {
            return vec![alone(own.tests, relation.rows, relation.tuples * row_cost)];
        };
        let joined = self.usable(table.relation, Place::Stored);
        let narrowed = |rows: f64| (rows * joined.share).max(LEAST_ROWS.min(rows)).round();
        let (tests, rows) = ([own.tests, joined.tests].concat(), narrowed(relation.rows));
        let mut ways = vec![alone(tests, rows, narrowed(relation.tuples) * row_cost)];
        // SAFETY: the planner's nodes are valid.
        let query = unsafe { &*(*self.root).parse };
        // A query with no order of its own counts on the search's, which a leading table would lose.
        let is_order_free = !query.sortClause.is_null() || query.hasAggs;
        if joined.is_partial && is_order_free && relation.lateral_relids.is_null() {
            let part = |(at, column)| (Place::Declared(at), Test::Equal, column);
            ways.push(Way {
                tests: table.key.into_iter().enumerate().map(part).collect(),
                is_one_key: true,
                // SAFETY: the planner's nodes are valid.
                outer: unsafe { (*table.relation).relids },
                rows: 1.0,
                startup_cost: 0.0,
                run_cost: KEY_COST,
            });
        }
        ways
    }

    /// A test for each part of the key, if the query's conditions give them all.
    fn only_key(&self) -> Option<Vec<Narrowing>> {
        // SAFETY: this list holds the relation's restrictions.
        let all: Vec<_> = unsafe {
            let clauses = items::<RestrictInfo>((*self.relation).baserestrictinfo).into_iter();
            clauses.filter_map(|info| Restriction::read((*info).clause.cast())).collect()
        };
        let part = |at| {
            let mut tests = all.iter().map(|own| (self.place(own.column), own.test, own.operand));
            tests.find(|&(place, test, _)| (place, test) == (Place::Declared(at), Test::Equal))
        };
        (0..self.key_length()).map(part).collect()
    }

    /// `relation` is the search's or its table's, and `place` names its columns.
    fn usable(&self, relation: *mut RelOptInfo, place: impl Fn(i16) -> Place) -> Usable {
        let (mut tests, mut applied, mut is_partial) = (Vec::new(), Vec::new(), false);
        // SAFETY: the planner's nodes are valid, and this list holds the relation's restrictions.
        let share = unsafe {
            let entry = *(*self.root).simple_rte_array.add((*relation).relid as usize);
            // Policies take the lowest levels. The index applies them by itself.
            let policies = items::<Node>((*entry).securityQuals).len();
            for info in items::<RestrictInfo>((*relation).baserestrictinfo) {
                if (*info).security_level as usize >= policies {
                    let test = Restriction::read((*info).clause.cast())
                        .map(|found| (place(found.column), found.test, found.operand))
                        .filter(|test| {
                            field_at(&self.layout, test.0, test.1.field_kind()).is_some()
                        });
                    let Some(test) = test else {
                        is_partial = true;
                        continue;
                    };
                    tests.push(test);
                }
                applied.push(info);
            }
            let inner = pg_sys::JoinType::JOIN_INNER;
            pg_sys::clauselist_selectivity(self.root, list(applied), 0, inner, null_mut())
        };
        Usable { tests, share, is_partial }
    }

    /// `used` are the columns that the query reads.
    fn path(&self, used: &[(Place, *mut Node)], way: Way) -> *mut pg_sys::CustomPath {
        let (order, keys) = self.order(used);
        let columns: Vec<_> = used.iter().map(|column| column.0).collect();
        let tests: Vec<_> = way.tests.iter().map(|&(place, test, _)| (place, test)).collect();
        let sorted = if let Promise::Value { column, .. } = &order { Some(column) } else { None };
        let mut places = columns.iter().chain(tests.iter().map(|test| &test.0)).chain(sorted);
        let names_table = places.any(|place| matches!(place, Place::Stored(_)));
        let source = self.layout.source.as_ref().filter(|_| names_table);
        // SAFETY: the planner's nodes are valid, and the new ones are in its memory context.
        unsafe {
            let (root, relation) = (&*self.root, &*self.relation);
            let settings = Settings {
                storage: self.layout.storage.name.clone(),
                labels: self.labels.clone(),
                table: source.map(|source| source.table.id.to_u32()),
                function: self.function.map(|function| function.to_u32()),
                columns,
                order,
                limit: (root.limit_tuples > 0.0).then_some(root.limit_tuples as usize),
                is_one_key: way.is_one_key,
                tests,
            };
            let operands = way.tests.iter().map(|test| test.2);
            let expressions = list(self.arguments.into_iter().chain(operands));
            let used = list(used.iter().map(|column| column.1));
            let mut path = pg_sys::CustomPath {
                flags: pg_sys::CUSTOMPATH_SUPPORT_PROJECTION,
                custom_private: list([settings.to_list(), expressions, used]),
                methods: &PATH_METHODS.0,
                ..Default::default()
            };
            path.path = pg_sys::Path {
                type_: NodeTag::T_CustomPath,
                pathtype: NodeTag::T_CustomScan,
                parent: self.relation,
                pathtarget: relation.reltarget,
                param_info: pg_sys::get_baserel_parampathinfo(self.root, self.relation, way.outer),
                rows: way.rows,
                startup_cost: way.startup_cost,
                total_cost: way.startup_cost + way.run_cost,
                pathkeys: list(keys),
                ..path.path
            };
            allocate(path)
        }
    }
}

static PATH_METHODS: execute::Methods<pg_sys::CustomPathMethods> =
    execute::Methods(pg_sys::CustomPathMethods {
        CustomName: execute::NAME.as_ptr(),
        PlanCustomPath: Some(make_plan),
        ReparameterizeCustomPathByChild: None,
    });

/// The scan has no table of its own, so the server takes each expression that is among its columns
/// from there. That is what replaces the calls of `inlay_score`.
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
        let target = |(column, number): (*mut pg_sys::Expr, i16)| {
            pg_sys::makeTargetEntry(column, number, null_mut(), false)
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
