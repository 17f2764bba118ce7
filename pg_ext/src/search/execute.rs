//! Runs the custom scan.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;

use inlay_core::definition::FieldKind;
use inlay_core::host::Host;
use inlay_core::{Condition, Key, Order, Result, SearchRequest, Value, ValueOrder};
use pgrx::pg_guard;
use pgrx::pg_sys::{self, CustomScanState, List, Node, TupleTableSlot};

use super::restrictions::Test;
use super::rows::{Hits, Place, mismatch};
use super::settings::{Promise, Settings};
use crate::pg::call::Run;
use crate::pg::{
    Arena, Codec, Relation, Scalar, Snapshot, allocate, c_string, items, keep_until_reset, raise,
    roles,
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

#[repr(C)]
struct ScanState {
    server: CustomScanState,
    /// In the query's memory context, and `None` once the scan has ended.
    running: *mut Option<Running>,
}

struct Running {
    hits: Hits,
    settings: Settings,
    order: Order,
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
        let type_of = |target: *mut pg_sys::TargetEntry| pg_sys::exprType((*target).expr.cast());
        let types = items(plan.custom_scan_tlist).into_iter().map(type_of);
        let wanted: Vec<_> = settings.columns.iter().copied().zip(types).collect();
        let snapshot =
            (*executor).es_snapshot.as_ref().map_or_else(Snapshot::active, |s| Snapshot::copy(s));
        let statement = Statement::of(Run::of(&*executor));
        let hits = Hits::open(statement, &settings.storage, snapshot, &settings.labels, &wanted)
            .unwrap_or_else(|error| raise(error));
        let order = check(&settings, &hits).unwrap_or_else(|error| raise(error));
        let members = hits.host().layout.members().iter();
        let _source = members.filter_map(|table| open_source(table.id).ok()).collect();
        let argument = |&expression: &*mut Node| {
            (
                pg_sys::ExecInitExpr(expression.cast(), node.cast()),
                Codec::new(pg_sys::exprType(expression)),
            )
        };
        let arguments = expressions.iter().map(argument).collect();
        let running = Running { hits, settings, order, arguments, has_started: false, _source };
        (*node.cast::<ScanState>()).running =
            keep_until_reset((*executor).es_query_cxt, Some(running));
    }
}

/// Fails unless this user may run the plan on the index as it is now. Gives the order of its rows.
fn check(settings: &Settings, hits: &Hits) -> Result<Order> {
    settings.function.map_or(Ok(()), |function| roles::require_execute(function.into()))?;
    let source = hits.host().layout.attached_source()?;
    if settings.table.is_some_and(|table| table != source.table.id.to_u32()) {
        return Err(mismatch());
    }
    Ok(match settings.order {
        Promise::None => Order::Unpromised,
        Promise::Score => Order::ByScore,
        Promise::ScoreFunction => Order::ByScoreFunction,
        Promise::Value { column, is_of_times, is_descending, has_nulls_first } => {
            let field = hits.field_at(column, FieldKind::Value).ok_or_else(mismatch)?.to_owned();
            Order::ByValue(ValueOrder { field, is_of_times, is_descending, has_nulls_first })
        }
    })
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
        let condition = |(&(column, test), operand): (&(Place, Test), _)| {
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
            order: self.order.clone(),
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
            |&(column, test): &(Place, Test)| running.hits.field_at(column, test.field_kind());
        let mut fields: Vec<&str> = running.settings.tests.iter().filter_map(field).collect();
        fields.dedup();
        if running.settings.is_one_key {
            show(c"Narrowed By", "key");
        } else if !fields.is_empty() {
            show(c"Narrowed By", &fields.join(", "));
        }
        if let Order::ByValue(order) = &running.order {
            show(c"Sorted By", &order.field);
        }
        if let Some(way) = running.hits.describe_security().unwrap_or_else(|error| raise(error)) {
            show(c"Row Security", &way);
        }
    }
}
