//! The parts of a policy that do not depend on the row, and their values.

use std::ptr::null_mut;

use inlay_core::Value;
use pgrx::pg_guard;
use pgrx::pg_sys::{self, Node, NodeTag};

use super::{Codec, Oid, Snapshot, Tuple, allocate, list};

/// It lives in the current memory context.
#[derive(Clone, Copy)]
pub struct Operand(*mut Node);

impl PartialEq for Operand {
    fn eq(&self, other: &Self) -> bool {
        // SAFETY: both trees are valid.
        self.0 == other.0 || unsafe { pg_sys::equal(self.0.cast(), other.0.cast()) }
    }
}

impl Operand {
    /// `None` if the expression reads the row, even from within a subquery.
    ///
    /// # Safety
    /// `node` is a valid expression that has been rewritten but not planned, and that takes no
    /// parameter or value from the one around it.
    pub(super) unsafe fn new(node: *mut Node) -> Option<Self> {
        // SAFETY: the caller's promise.
        (!unsafe { pg_sys::contain_vars_of_level(node, 0) }).then_some(Self(node))
    }

    pub fn type_id(self) -> Oid {
        // SAFETY: the tree is valid.
        unsafe { pg_sys::exprType(self.0) }
    }

    /// The value of each, from one query that the current user runs. The server checks their
    /// privileges on its functions and tables, as it does when it applies the policy.
    pub fn evaluate(operands: &[Self], snapshot: &Snapshot) -> Vec<Value<'static>> {
        if operands.is_empty() {
            return Vec::new();
        }
        let mut receiver = Receiver {
            server: pg_sys::DestReceiver {
                receiveSlot: Some(receive),
                // SAFETY: this receiver is static, and does nothing.
                ..unsafe { *pg_sys::None_Receiver }
            },
            codecs: operands.iter().map(|operand| Codec::new(operand.type_id())).collect(),
            values: Vec::new(),
        };
        // SAFETY: the steps that the server takes with a rewritten query. The planner changes the
        // trees, so it gets copies. After an error the server releases what the executor holds.
        snapshot.activate(|| unsafe {
            let target = |(operand, number): (&Self, i16)| {
                let copy = pg_sys::copyObjectImpl(operand.0.cast());
                pg_sys::makeTargetEntry(copy.cast(), number, null_mut(), false)
            };
            let query = allocate(pg_sys::Query {
                type_: NodeTag::T_Query,
                commandType: pg_sys::CmdType::CMD_SELECT,
                canSetTag: true,
                hasSubLinks: true,
                jointree: pg_sys::makeFromExpr(null_mut(), null_mut()),
                targetList: list(operands.iter().zip(1..).map(target)),
                ..Default::default()
            });
            let text = c"/* Inlay: the values in a policy */".as_ptr();
            let run = pg_sys::CreateQueryDesc(
                pg_sys::pg_plan_query(query, text, 0, null_mut()),
                text,
                pg_sys::GetActiveSnapshot(),
                null_mut(),
                (&raw mut receiver).cast(),
                null_mut(),
                null_mut(),
                0,
            );
            pg_sys::ExecutorStart(run, 0);
            let forward = pg_sys::ScanDirection::ForwardScanDirection;
            #[cfg(feature = "pg18")]
            pg_sys::ExecutorRun(run, forward, 0);
            #[cfg(not(feature = "pg18"))]
            pg_sys::ExecutorRun(run, forward, 0, true);
            pg_sys::ExecutorFinish(run);
            pg_sys::ExecutorEnd(run);
            pg_sys::FreeQueryDesc(run);
        });
        assert_eq!(receiver.values.len(), operands.len(), "the query gives one row");
        receiver.values
    }
}

#[repr(C)]
struct Receiver {
    server: pg_sys::DestReceiver,
    codecs: Vec<Codec>,
    values: Vec<Value<'static>>,
}

#[pg_guard]
unsafe extern "C-unwind" fn receive(
    slot: *mut pg_sys::TupleTableSlot,
    receiver: *mut pg_sys::DestReceiver,
) -> bool {
    // SAFETY: the receiver is the one that `evaluate` made, and the slot holds a row for this call.
    let (row, receiver) = unsafe { (Tuple::new(slot), &mut *receiver.cast::<Receiver>()) };
    let value = |(codec, number): (&Codec, i16)| codec.value(row.get(number)).into_owned();
    receiver.values.extend(receiver.codecs.iter().zip(1..).map(value));
    true
}
