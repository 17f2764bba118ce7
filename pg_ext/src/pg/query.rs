//! Parsed queries: a view's, or one that a user wrote. They live in the current memory context.

use std::ffi::c_void;

use inlay_core::definition::ColumnType;
use inlay_core::{Error, Result};
use pgrx::pg_guard;
use pgrx::pg_sys::{self, Node, NodeTag};

use super::catalog::{self, Column, Function};
use super::{Codec, Oid, c_string, items, node_as, owned_string};

/// The built-in `STABLE` functions that read only their arguments and the pinned settings.
/// Text search is `IMMUTABLE` wherever it is given a configuration.
const PURE: &str = "anytextcat array_in array_out array_to_json array_to_string cash_in cash_out \
    concat concat_ws convert convert_from convert_to date domain_in enum_in enum_out extract format \
    generate_series in_range interval_in length make_timestamptz money multirange_out numeric \
    overlaps quote_literal quote_nullable range_out record_out row_to_json textanycat time timestamp \
    timestamptz timetz to_char to_date to_json to_jsonb to_number to_timestamp xml xml_in";
/// So do those whose names start so, but for the ones that [`is_pure`] sets apart.
const PURE_FAMILIES: [&str; 6] =
    ["json_", "jsonb_", "date_", "interval_", "timestamp_", "timestamptz_"];
/// These take `now` and `today` from the clock.
const TIME_INPUTS: [&str; 5] =
    ["date_in", "time_in", "timetz_in", "timestamp_in", "timestamptz_in"];

fn is_pure(name: &str) -> bool {
    let is_in_family = PURE_FAMILIES.iter().any(|start| name.starts_with(start));
    PURE.split_whitespace().any(|pure| pure == name)
        || (is_in_family && !TIME_INPUTS.contains(&name) && !name.ends_with("_to_tsvector"))
}

/// Whether a query may take different texts in this column for equal: under a nondeterministic
/// collation, or by the operators of a type such as `citext`.
pub fn compares_loosely(column: &Column) -> bool {
    if Codec::new(column.type_id).column_type() != ColumnType::Text {
        return false;
    }
    // SAFETY: a catalogue look-up, of a collation that the column depends on.
    let is_deterministic = column.collation == Oid::INVALID
        || unsafe { pg_sys::get_collation_isdeterministic(column.collation) };
    !is_deterministic || catalog::operator_schema(column.type_id) != "pg_catalog"
}

pub struct Parsed(*mut pg_sys::Query);

/// What a query depends on.
#[derive(Default)]
pub struct Uses {
    pub relations: Vec<Oid>,
    pub functions: Vec<Oid>,
    /// Whether it asks for `CURRENT_DATE`, `CURRENT_USER` or the like.
    reads_session: bool,
    takes_sample: bool,
    /// Whether it takes some row as one value, and so reads columns that it does not name.
    pub reads_whole_row: bool,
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

    pub(super) fn into_tree(self) -> *mut pg_sys::Query {
        self.0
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

    /// The tree as text, which names everything by its id or number and so outlives any rename.
    pub fn to_ids(&self) -> String {
        // SAFETY: the tree is valid.
        unsafe { owned_string(pg_sys::nodeToString(self.0.cast())) }.unwrap_or_default()
    }

    /// The inverse of [`Parsed::to_ids`].
    pub fn of_ids(ids: &str) -> Self {
        // SAFETY: the server wrote this text from a query.
        Self(unsafe { pg_sys::stringToNode(c_string(ids).as_ptr()) }.cast())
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
            // SAFETY: a catalogue look-up, of a function that the query depends on.
            let volatility = unsafe { pg_sys::func_volatile(id) as u8 };
            let name =
                (volatility != pg_sys::PROVOLATILE_IMMUTABLE).then(|| Function::get(id))??.name;
            let is_stable_built_in = volatility == pg_sys::PROVOLATILE_STABLE
                && id.to_u32() < pg_sys::FirstNormalObjectId;
            if is_stable_built_in && TIME_INPUTS.contains(&&*name) {
                return Some("a cast from text to a time (unlike to_date and to_timestamp, it accepts 'now')".to_owned());
            }
            (!(is_stable_built_in && is_pure(&name))).then(|| format!("{name}()"))
        });
        impure
            .or_else(|| self.reads_session.then(|| "the clock or the session".to_owned()))
            .or_else(|| self.takes_sample.then(|| "TABLESAMPLE".to_owned()))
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
            if entry.rtekind == pg_sys::RTEKind::RTE_RELATION {
                (*uses.cast::<Uses>()).relations.push(entry.relid);
            }
            (*uses.cast::<Uses>()).takes_sample |= !entry.tablesample.is_null();
            return false;
        }
        if let Some(column) = node_as::<pg_sys::Var>(node, NodeTag::T_Var) {
            (*uses.cast::<Uses>()).reads_whole_row |= column.varattno == 0;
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
