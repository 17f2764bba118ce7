//! Runs the custom scan.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;

use inlay_core::host::Host;
use inlay_core::{Condition, Key, Result, SearchRequest, Value};
use pgrx::pg_sys::{self, CustomScanState, List, Node, TupleTableSlot};
use pgrx::{PgList, pg_guard};

use super::plan::constant_text;
use super::restrictions::Test;
use super::rows::Hits;
use crate::pg::call::Run;
use crate::pg::{
    Arena, Codec, Relation, Scalar, Snapshot, allocate, c_string, items, keep_until_reset, raise,
};
use crate::schema::record::open_source;
use crate::statement::Statement;

pub const NAME: &CStr = c"Inlay Search";

/// A table of callbacks, whose only pointer is to [`NAME`].
pub struct Methods<T>(pub T);

// SAFETY: nothing writes to a table or to its name.
unsafe impl<T> Sync for Methods<T> {}

pub static SCAN_METHODS: Methods<pg_sys::CustomScanMethods> = Methods(pg_sys::CustomScanMethods {
    CustomName: NAME.as_ptr(),
    CreateCustomScanState: Some(create),
});

static EXEC_METHODS: Methods<pg_sys::CustomExecMethods> = Methods(pg_sys::CustomExecMethods {
    CustomName: NAME.as_ptr(),
    BeginCustomScan: Some(begin),
    ExecCustomScan: Some(next_row),
    EndCustomScan: Some(end),
    ReScanCustomScan: Some(rescan),
    ExplainCustomScan: Some(explain),
    MarkPosCustomScan: None,
    RestrPosCustomScan: None,
    EstimateDSMCustomScan: None,
    InitializeDSMCustomScan: None,
    ReInitializeDSMCustomScan: None,
    InitializeWorkerCustomScan: None,
    ShutdownCustomScan: None,
});

/// What the planner tells the scan. A plan must be made of nodes, so this travels as a list.
pub struct Settings {
    /// The [`label`](super::rows::label) of each column that the call declares.
    pub labels: Vec<usize>,
    pub by_score: bool,
    pub limit: Option<usize>,
    /// Whether `tests` are the parts of the only key wanted.
    pub is_one_key: bool,
    /// Each with its column's position.
    pub tests: Vec<(usize, Test)>,
}

impl Settings {
    pub fn to_list(&self) -> *mut List {
        let fixed = [
            self.labels.len(),
            self.by_score.into(),
            self.limit.unwrap_or(0),
            self.is_one_key.into(),
        ];
        let tests = self.tests.iter().flat_map(|&(column, test)| [column, test as usize]);
        // SAFETY: `lappend_int` takes the empty list.
        let append = |list, number: usize| unsafe {
            pg_sys::lappend_int(list, number.try_into().unwrap_or(i32::MAX))
        };
        fixed.into_iter().chain(self.labels.iter().copied()).chain(tests).fold(null_mut(), append)
    }

    /// # Safety
    /// `list` is a copy of what [`Settings::to_list`] gave.
    unsafe fn from_list(list: *mut List) -> Self {
        // SAFETY: the caller's promise.
        let list = unsafe { PgList::<()>::from_pg(list) };
        let numbers: Vec<usize> = list.iter_int().map(|number| number as usize).collect();
        let [width, by_score, limit, is_one_key, ref rest @ ..] = numbers[..] else {
            unreachable!()
        };
        let (labels, tests) = rest.split_at(width);
        Self {
            labels: labels.to_vec(),
            by_score: by_score != 0,
            limit: (limit > 0).then_some(limit),
            is_one_key: is_one_key != 0,
            tests: tests
                .as_chunks()
                .0
                .iter()
                .map(|&[column, test]| (column, Test::ALL[test]))
                .collect(),
        }
    }
}

#[repr(C)]
struct ScanState {
    server: CustomScanState,
    /// In the query's memory context, and `None` once the scan has ended.
    running: *mut Option<Running>,
}

struct Running {
    hits: Hits,
    settings: Settings,
    /// The query, the options, and then the operand of each test.
    arguments: Vec<(*mut pg_sys::ExprState, Codec)>,
    has_started: bool,
    /// While it is open, this session cannot alter or truncate the table under a cursor.
    _source: Vec<Relation>,
}

/// # Safety
/// `node` is one that `create` made, between `begin` and `end`.
unsafe fn running<'a>(node: *mut CustomScanState) -> &'a mut Running {
    // SAFETY: the caller's promise.
    unsafe { &mut *(*node.cast::<ScanState>()).running }.as_mut().expect("the scan has begun")
}

#[pg_guard]
unsafe extern "C-unwind" fn create(_plan: *mut pg_sys::CustomScan) -> *mut Node {
    let mut server = CustomScanState { methods: &EXEC_METHODS.0, ..Default::default() };
    server.ss.ps.type_ = pg_sys::NodeTag::T_CustomScanState;
    allocate(ScanState { server, running: null_mut() }).cast()
}

#[pg_guard]
unsafe extern "C-unwind" fn begin(
    node: *mut CustomScanState,
    executor: *mut pg_sys::EState,
    _flags: c_int,
) {
    // SAFETY: the node is ours, its plan is one that `make_plan` made, and the query's memory
    // context is current.
    unsafe {
        let plan = &*(*node).ss.ps.plan.cast::<pg_sys::CustomScan>();
        let (settings, expressions) =
            (Settings::from_list(plan.custom_private), items::<Node>(plan.custom_exprs));
        let column = |target: *mut pg_sys::TargetEntry| {
            let column = &*(*target).expr.cast::<pg_sys::Var>();
            (column.varattno as usize - 1, column.vartype)
        };
        let wanted: Vec<_> = items(plan.custom_scan_tlist).into_iter().map(column).collect();
        let storage = constant_text(expressions[0]).unwrap_or_default();
        let snapshot =
            (*executor).es_snapshot.as_ref().map_or_else(Snapshot::active, |s| Snapshot::copy(s));
        let statement = Statement::of(Run::of(&*executor));
        let hits = Hits::open(statement, &storage, snapshot, &settings.labels, &wanted)
            .unwrap_or_else(|error| raise(error));
        let members = hits.host().layout.members().iter();
        let _source = members.filter_map(|table| open_source(table.id).ok()).collect();
        let argument = |&expression: &*mut Node| {
            (
                pg_sys::ExecInitExpr(expression.cast(), node.cast()),
                Codec::new(pg_sys::exprType(expression)),
            )
        };
        let arguments = expressions[1..].iter().map(argument).collect();
        let running = Running { hits, settings, arguments, has_started: false, _source };
        (*node.cast::<ScanState>()).running =
            keep_until_reset((*executor).es_query_cxt, Some(running));
    }
}

impl Running {
    /// # Safety
    /// `context` is the scan's.
    unsafe fn start(&mut self, context: *mut pg_sys::ExprContext) -> Result<()> {
        let evaluate = |(state, codec): &(*mut pg_sys::ExprState, Codec)| {
            let mut is_null = false;
            // SAFETY: the expression was compiled for this scan, and has the codec's type.
            unsafe {
                let datum = pg_sys::ExecEvalExprSwitchContext(*state, context, &mut is_null);
                codec.value((!is_null).then(|| Scalar::new(datum, codec.type_id()))).into_owned()
            }
        };
        let values: Vec<Value<'static>> =
            Arena::scratch(|| self.arguments.iter().map(evaluate).collect());
        let (query, options, operands) = (values[0].to_text(), values[1].to_text(), &values[2..]);
        let condition = |(&(column, test), operand): (&(usize, Test), _)| {
            let field = self.hits.field_at(column, test.field_kind())?.to_owned();
            Some(Condition { field, comparison: test.comparison(operand)? })
        };
        let conditions = self.settings.tests.iter().zip(operands).filter_map(condition).collect();
        let is_one_key =
            self.settings.is_one_key && operands.len() == self.hits.definition().key.len();
        self.has_started = true;
        self.hits.start(SearchRequest {
            query: query.as_deref(),
            options: options.as_deref(),
            expected_rows: self.settings.limit,
            by_score: self.settings.by_score,
            only_key: is_one_key.then(|| Key::new(operands)),
            conditions,
        })
    }
}

/// Does what `ExecScan` does. That one would yield no row while a concurrent update is rechecked,
/// because this scan has no table of its own.
#[pg_guard]
unsafe extern "C-unwind" fn next_row(node: *mut CustomScanState) -> *mut TupleTableSlot {
    // SAFETY: the node is ours. Its slot is virtual, with a column for each value of a row, whose
    // types `Hits::open` has checked.
    unsafe {
        let (running, state) = (running(node), &raw mut (*node).ss.ps);
        let (context, slot) = ((*state).ps_ExprContext, (*node).ss.ss_ScanTupleSlot);
        if !running.has_started {
            running.start(context).unwrap_or_else(|error| raise(error));
        }
        let store = |row: &[Option<Scalar<'_>>]| {
            for (at, value) in row.iter().enumerate() {
                *(*slot).tts_values.add(at) = value.map_or(pg_sys::Datum::null(), Scalar::datum);
                *(*slot).tts_isnull.add(at) = value.is_none();
            }
        };
        loop {
            pg_sys::MemoryContextReset((*context).ecxt_per_tuple_memory);
            pg_sys::ExecClearTuple(slot);
            if !running.hits.next(store).unwrap_or_else(|error| raise(error)) {
                return null_mut();
            }
            (*context).ecxt_scantuple = pg_sys::ExecStoreVirtualTuple(slot);
            if pg_sys::ExecQual((*state).qual, context) {
                let projection = (*state).ps_ProjInfo;
                return if projection.is_null() { slot } else { pg_sys::ExecProject(projection) };
            }
            if let Some(counters) = (*state).instrument.as_mut() {
                counters.nfiltered1 += 1.0;
            }
        }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn rescan(node: *mut CustomScanState) {
    // SAFETY: the executor rescans only a scan that has begun.
    unsafe { running(node) }.has_started = false;
}

#[pg_guard]
unsafe extern "C-unwind" fn end(node: *mut CustomScanState) {
    // SAFETY: the executor ends only a scan that has begun.
    drop(unsafe { &mut *(*node.cast::<ScanState>()).running }.take());
}

#[pg_guard]
unsafe extern "C-unwind" fn explain(
    node: *mut CustomScanState,
    _ancestors: *mut List,
    output: *mut pg_sys::ExplainState,
) {
    // SAFETY: EXPLAIN begins a scan before it asks about it, and copies the texts.
    unsafe {
        let running = running(node);
        let show = |label: &CStr, text: &str| {
            pg_sys::ExplainPropertyText(label.as_ptr(), c_string(text).as_ptr(), output)
        };
        show(c"Index", &running.hits.host().name());
        let field =
            |&(column, test): &(usize, Test)| running.hits.field_at(column, test.field_kind());
        let mut fields: Vec<&str> = running.settings.tests.iter().filter_map(field).collect();
        fields.dedup();
        if running.settings.is_one_key {
            show(c"Narrowed By", "key");
        } else if !fields.is_empty() {
            show(c"Narrowed By", &fields.join(", "));
        }
        if let Some(way) = running.hits.describe_security().unwrap_or_else(|error| raise(error)) {
            show(c"Row Security", &way);
        }
    }
}
