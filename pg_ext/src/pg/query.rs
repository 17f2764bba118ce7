//! Parsed queries: a view's, or one that a user wrote. They live in the current memory context.

use std::ffi::c_void;

use inlay_core::{Error, Result};
use pgrx::pg_guard;
use pgrx::pg_sys::{self, Node, NodeTag};

use super::catalog::{self, Function};
use super::{Oid, c_string, items, node_as, owned_string};

/// The built-in `STABLE` functions that read more than their arguments and the pinned settings.
const IMPURE: [&str; 14] = [
    "now",
    "transaction_timestamp",
    "statement_timestamp",
    "current_setting",
    "current_user",
    "session_user",
    "current_database",
    "current_schema",
    "current_schemas",
    "inet_client_addr",
    "to_tsvector",
    "ts_headline",
    "txid_current",
    "age",
];

pub struct Parsed(*mut pg_sys::Query);

/// What a query depends on.
#[derive(Default)]
pub struct Uses {
    pub relations: Vec<Oid>,
    pub functions: Vec<Oid>,
    /// Whether it asks for `CURRENT_DATE`, `CURRENT_USER` or the like.
    reads_session: bool,
}

impl Parsed {
    /// Takes no lock.
    pub fn of_view(view: Oid) -> Option<Self> {
        let action = c_string(&catalog::view_action(view)?);
        // SAFETY: the server wrote this text from a list of queries.
        unsafe { items(pg_sys::stringToNode(action.as_ptr()).cast()) }.first().copied().map(Self)
    }

    /// A plain `SELECT`, whose `$1`, `$2`, … have these types.
    pub fn of_text(sql: &str, parameters: &[Oid]) -> Result<Self> {
        let refused = || Error::Invalid("it is not one query that only reads".into());
        let text = c_string(sql);
        // SAFETY: the server's own steps from text to a query, each of which raises its errors.
        unsafe {
            let mode = pg_sys::RawParseMode::RAW_PARSE_DEFAULT;
            let [raw] = items::<pg_sys::RawStmt>(pg_sys::raw_parser(text.as_ptr(), mode))[..]
            else {
                return Err(refused());
            };
            let (types, count) = (parameters.as_ptr(), parameters.len() as i32);
            let query = pg_sys::parse_analyze_fixedparams(
                raw,
                text.as_ptr(),
                types,
                count,
                std::ptr::null_mut(),
            );
            let only_reads = (*query).commandType == pg_sys::CmdType::CMD_SELECT
                && !((*query).hasModifyingCTE || (*query).hasForUpdate);
            only_reads.then_some(Self(query)).ok_or_else(refused)
        }
    }

    pub fn columns(&self) -> usize {
        // SAFETY: the tree is valid, and this list holds targets.
        unsafe {
            items::<pg_sys::TargetEntry>((*self.0).targetList)
                .into_iter()
                .filter(|&t| !(*t).resjunk)
                .count()
        }
    }

    /// SQL that means the same under the current settings. Locks what it reads.
    pub fn to_sql(&self) -> String {
        // SAFETY: the tree is valid, and is our own copy.
        unsafe { owned_string(pg_sys::pg_get_querydef(self.0, false)) }.unwrap_or_default()
    }

    pub fn uses(&self) -> Uses {
        let mut uses = Uses::default();
        // SAFETY: the tree is valid, and the context is what `walk` takes it for.
        unsafe { walk(self.0.cast(), (&raw mut uses).cast()) };
        uses
    }
}

impl Uses {
    /// Names something in the query whose result can change while no row does.
    pub fn impurity(&self) -> Option<String> {
        let impure = self.functions.iter().find_map(|&id| {
            // SAFETY: catalogue look-ups, of a function that the query depends on.
            let (volatility, arguments) =
                unsafe { (pg_sys::func_volatile(id) as u8, pg_sys::get_func_nargs(id)) };
            let function =
                (volatility != pg_sys::PROVOLATILE_IMMUTABLE).then(|| Function::get(id))??;
            let is_pure = volatility == pg_sys::PROVOLATILE_STABLE
                && id.to_u32() < pg_sys::FirstNormalObjectId
                && !(IMPURE.contains(&&*function.name)
                    && (arguments < 2 || function.name != "age"));
            (!is_pure).then(|| format!("{}()", function.name))
        });
        impure.or_else(|| self.reads_session.then(|| "the clock or the session".to_owned()))
    }
}

/// # Safety
/// `node` is null or valid, and `uses` points to a [`Uses`].
#[pg_guard]
unsafe extern "C-unwind" fn walk(node: *mut Node, uses: *mut c_void) -> bool {
    // SAFETY: the caller's promise; each cast follows the tag.
    unsafe {
        if node.is_null() {
            return false;
        }
        if let Some(entry) = node_as::<pg_sys::RangeTblEntry>(node, NodeTag::T_RangeTblEntry) {
            let is_relation = entry.rtekind == pg_sys::RTEKind::RTE_RELATION;
            (*uses.cast::<Uses>()).relations.extend(is_relation.then_some(entry.relid));
            return false;
        }
        if let Some(query) = node_as::<pg_sys::Query>(node, NodeTag::T_Query) {
            return pg_sys::query_tree_walker(
                query,
                Some(walk),
                uses,
                pg_sys::QTW_EXAMINE_RTES_BEFORE as i32,
            );
        }
        (*uses.cast::<Uses>()).reads_session |= (*node).type_ == NodeTag::T_SQLValueFunction;
        pg_sys::check_functions_in_node(node, Some(note_function), uses);
        pg_sys::expression_tree_walker(node, Some(walk), uses)
    }
}

/// # Safety
/// `uses` points to a [`Uses`].
#[pg_guard]
unsafe extern "C-unwind" fn note_function(function: Oid, uses: *mut c_void) -> bool {
    // SAFETY: the caller's promise.
    unsafe { (*uses.cast::<Uses>()).functions.push(function) };
    false
}
