//! A call from the server to one of our functions.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::rc::Rc;

use inlay_core::Result;
use pgrx::pg_guard;
use pgrx::pg_sys::{self, Datum, Node, NodeTag};

use super::scalar::attribute;
use super::{Code, Oid, Scalar, Tuple, error, keep_until_reset, node_as, owned_string};

/// Exports `$body: fn(Call) -> Result<Datum>` as the C function `$symbol`.
macro_rules! export {
    ($symbol:literal, $body:path) => {
        const _: () = {
            use pgrx::pg_sys;

            #[unsafe(export_name = concat!("pg_finfo_", $symbol))]
            extern "C" fn convention() -> &'static pg_sys::Pg_finfo_record {
                &pg_sys::Pg_finfo_record { api_version: 1 }
            }

            #[unsafe(export_name = $symbol)]
            unsafe extern "C-unwind" fn entry(info: pg_sys::FunctionCallInfo) -> pg_sys::Datum {
                // SAFETY: only the server calls this, and nothing here needs dropping.
                unsafe {
                    pg_sys::panic::pgrx_extern_c_guard(|| {
                        $body($crate::pg::call::Call::new(info))
                            .unwrap_or_else(|error| $crate::pg::raise(error))
                    })
                }
            }
        };
    };
}
pub(crate) use export;

/// Tells a run of a query from the others under way, by its memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Run(pg_sys::MemoryContext);

impl Run {
    pub fn of(executor: &pg_sys::EState) -> Self {
        Self(executor.es_query_cxt)
    }
}

pub struct Call(pg_sys::FunctionCallInfo);

impl Call {
    /// # Safety
    /// `info` describes the call in progress.
    pub unsafe fn new(info: pg_sys::FunctionCallInfo) -> Self {
        Self(info)
    }

    fn info(&self) -> &pg_sys::FunctionCallInfoBaseData {
        // SAFETY: valid for the whole call.
        unsafe { &*self.0 }
    }

    fn site(&self) -> &pg_sys::FmgrInfo {
        // SAFETY: a function declared in SQL is always called with its look-up information.
        unsafe { &*self.info().flinfo }
    }

    pub fn function_name(&self) -> String {
        // SAFETY: returns a string or null.
        unsafe { owned_string(pg_sys::get_func_name(self.site().fn_oid)) }.unwrap_or_default()
    }

    /// The type of each argument, which is the same for every call from one place.
    pub fn argument_types(&self) -> Vec<Oid> {
        let (mut declared, mut count) = (null_mut(), 0);
        // SAFETY: the server returns `count` types.
        unsafe {
            pg_sys::get_func_signature(self.site().fn_oid, &mut declared, &mut count);
            let actual = |at| match *declared.add(at as usize) {
                pg_sys::ANYOID => pg_sys::get_fn_expr_argtype(self.info().flinfo, at),
                declared => declared,
            };
            (0..count).map(actual).collect()
        }
    }

    /// `type_id` must be the argument's, as [`Call::argument_types`] gives it.
    pub fn argument(&self, at: usize, type_id: Oid) -> Option<Scalar<'_>> {
        // SAFETY: the call has `nargs` arguments.
        unsafe {
            let argument = self.info().args.as_slice(self.info().nargs as usize).get(at)?;
            (!argument.isnull).then(|| Scalar::new(argument.value, type_id))
        }
    }

    /// What `make` gave on the first call from this place. A function always asks for one type.
    pub fn remembered<T>(&self, make: impl FnOnce() -> Result<T>) -> Result<Rc<T>> {
        let site = self.info().flinfo;
        // SAFETY: `fn_extra` is ours, and lives as long as `fn_mcxt`.
        unsafe {
            if (*site).fn_extra.is_null() {
                (*site).fn_extra = keep_until_reset((*site).fn_mcxt, Rc::new(make()?)).cast();
            }
            Ok(Rc::clone(&*(*site).fn_extra.cast::<Rc<T>>()))
        }
    }

    /// The memory that this place lives in.
    pub fn run(&self) -> Run {
        Run(self.site().fn_mcxt)
    }

    /// Whether all calls from this place are sure to belong to one run of a query: it is in the
    /// client's own query, it returns a set, or an argument comes from a row. Any other place may
    /// outlive its statement: PL/pgSQL keeps an expression that needs no query for a whole transaction.
    pub fn is_in_one_run(&self) -> bool {
        // SAFETY: each pointer is null or valid while a function runs.
        unsafe {
            let query = pg_sys::ActivePortal.as_ref().and_then(|portal| portal.queryDesc.as_ref());
            let executor = query.and_then(|query| query.estate.as_ref());
            let rows =
                node_as::<pg_sys::ReturnSetInfo>(self.info().resultinfo, NodeTag::T_ReturnSetInfo);
            let context = rows.and_then(|rows| rows.econtext.as_ref());
            executor.is_some_and(|executor| Run::of(executor) == self.run())
                || context.is_some_and(|context| Run(context.ecxt_per_query_memory) == self.run())
                || reads_row(self.site().fn_expr, null_mut())
        }
    }

    pub fn result(&self, value: Option<Scalar<'_>>) -> Datum {
        // SAFETY: valid for the whole call.
        unsafe { (*self.0).isnull = value.is_none() };
        value.map_or(Datum::null(), Scalar::datum)
    }

    /// Starts the result of a function that returns rows.
    pub fn rows(&self) -> Rows<'_> {
        // SAFETY: the server raises an error unless the caller takes a set, and else fills it in.
        unsafe {
            // 15.0 has this function only under its first name, which the later 15s keep.
            #[cfg(feature = "pg15")]
            pg_sys::SetSingleFuncCall(self.0, pg_sys::SRF_SINGLE_USE_EXPECTED);
            #[cfg(not(feature = "pg15"))]
            pg_sys::InitMaterializedSRF(self.0, pg_sys::MAT_SRF_USE_EXPECTED_DESC);
            let result = &*self.info().resultinfo.cast::<pg_sys::ReturnSetInfo>();
            let type_of =
                |number| attribute(result.setDesc, number).map_or(Oid::INVALID, |c| c.atttypid);
            let name_of = |number| {
                attribute(result.setDesc, number).map(|c| pgrx::name_data_to_str(&c.attname))
            };
            let numbers = 1..=(*result.setDesc).natts as i16;
            Rows {
                result,
                types: numbers.clone().map(type_of).collect(),
                names: numbers.filter_map(name_of).collect(),
            }
        }
    }

    pub fn trigger(&self) -> Result<Firing<'_>> {
        // SAFETY: the tag is checked.
        let data = unsafe { node_as(self.info().context, NodeTag::T_TriggerData) };
        data.map(|data| Firing(data)).ok_or_else(not_a_trigger)
    }

    pub(super) fn event(&self) -> Result<&pg_sys::EventTriggerData> {
        // SAFETY: the tag is checked.
        let data = unsafe { node_as(self.info().context, NodeTag::T_EventTriggerData) };
        data.map(|data| &*data).ok_or_else(not_a_trigger)
    }

    /// Answers the planner if it asks how many rows a function returns. Gives that function's id.
    pub fn estimate_rows(&self, rows: f64) -> (Datum, Option<Oid>) {
        let request = self.argument(0, pg_sys::INTERNALOID).map_or(Datum::null(), Scalar::datum);
        // SAFETY: a support function's argument is a node, and the tag is checked.
        let asked = unsafe {
            node_as::<pg_sys::SupportRequestRows>(
                request.cast_mut_ptr::<()>(),
                NodeTag::T_SupportRequestRows,
            )
        };
        let Some(asked) = asked else { return (Datum::null(), None) };
        asked.rows = rows;
        (request, Some(asked.funcid))
    }
}

/// Whether an expression holds a column, or a parameter that one node of a plan passes to another.
/// Only a query has either. A variable of PL/pgSQL, like `$1`, is a parameter of another kind.
///
/// # Safety
/// `node` is null or valid.
#[pg_guard]
unsafe extern "C-unwind" fn reads_row(node: *mut Node, context: *mut c_void) -> bool {
    // SAFETY: the caller's promise, and the tag is checked.
    unsafe {
        if let Some(parameter) = node_as::<pg_sys::Param>(node, NodeTag::T_Param) {
            return parameter.paramkind == pg_sys::ParamKind::PARAM_EXEC;
        }
        pgrx::is_a(node, NodeTag::T_Var)
            || pg_sys::expression_tree_walker(node, Some(reads_row), context)
    }
}

fn not_a_trigger() -> inlay_core::Error {
    error(Code::ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED, "only a trigger can call this function")
}

pub struct Rows<'a> {
    result: &'a pg_sys::ReturnSetInfo,
    pub types: Vec<Oid>,
    pub names: Vec<&'a str>,
}

impl Rows<'_> {
    pub fn width(&self) -> usize {
        self.types.len()
    }

    pub fn push(&self, row: &[Option<Scalar<'_>>]) {
        // SAFETY: a catalogue look-up.
        let is_stored_as = |from, to| from == to || unsafe { pg_sys::IsBinaryCoercible(from, to) };
        assert_eq!(row.len(), self.types.len());
        assert!(
            row.iter()
                .zip(&self.types)
                .all(|(v, &to)| v.is_none_or(|v| is_stored_as(v.type_id(), to)))
        );
        let (mut datums, mut nulls): (Vec<_>, Vec<_>) = row
            .iter()
            .map(|value| (value.map_or(Datum::null(), Scalar::datum), value.is_none()))
            .unzip();
        let (store, descriptor) = (self.result.setResult, self.result.setDesc);
        // SAFETY: the row has the result's shape, and the store copies it.
        unsafe {
            pg_sys::tuplestore_putvalues(store, descriptor, datums.as_mut_ptr(), nulls.as_mut_ptr())
        };
    }
}

/// A trigger, as it fires.
pub struct Firing<'a>(&'a pg_sys::TriggerData);

impl Firing<'_> {
    fn definition(&self) -> &pg_sys::Trigger {
        // SAFETY: valid for the whole call.
        unsafe { &*self.0.tg_trigger }
    }

    pub fn table(&self) -> Oid {
        // SAFETY: the table is open for the whole call.
        unsafe { (*self.0.tg_relation).rd_id }
    }

    pub fn argument(&self) -> Option<&str> {
        let trigger = self.definition();
        // SAFETY: the trigger has `tgnargs` strings.
        (trigger.tgnargs > 0).then(|| unsafe { CStr::from_ptr(*trigger.tgargs) }.to_str().ok())?
    }

    /// Whether the trigger is for these `TRIGGER_TYPE_*` events and is enabled `ALWAYS`, which
    /// only the table's owner can do.
    pub fn is_owners(&self, events: u32) -> bool {
        let trigger = self.definition();
        trigger.tgtype as u32 == events && trigger.tgenabled as u8 == pg_sys::TRIGGER_FIRES_ALWAYS
    }

    /// The row before and after the change.
    pub fn rows(&self) -> (Option<Tuple<'_>>, Option<Tuple<'_>>) {
        let row = |slot: *mut pg_sys::TupleTableSlot| {
            // SAFETY: a slot that the server passes holds its row for the whole call.
            (!slot.is_null()).then(|| unsafe { Tuple::new(slot) })
        };
        match self.0.tg_event & pg_sys::TRIGGER_EVENT_OPMASK {
            pg_sys::TRIGGER_EVENT_INSERT => (None, row(self.0.tg_trigslot)),
            pg_sys::TRIGGER_EVENT_UPDATE => (row(self.0.tg_trigslot), row(self.0.tg_newslot)),
            _ => (row(self.0.tg_trigslot), None),
        }
    }
}
