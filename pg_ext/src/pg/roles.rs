//! Who is asking, what they may do, and acting as someone else.

use std::ffi::CStr;

use inlay_core::Result;
use pgrx::pg_sys::{self, AclResult::ACLCHECK_OK};

use super::{Code, Oid, error, owned_string};

/// The settings that can change how SQL is parsed, or how a value is computed or printed.
const PINNED_SETTINGS: [(&CStr, &CStr); 14] = [
    (c"quote_all_identifiers", c"off"),
    (c"search_path", c"pg_catalog, pg_temp"),
    (c"TimeZone", c"UTC"),
    (c"DateStyle", c"ISO, MDY"),
    (c"IntervalStyle", c"postgres"),
    (c"extra_float_digits", c"1"),
    (c"bytea_output", c"hex"),
    (c"lc_monetary", c"C"),
    (c"lc_numeric", c"C"),
    (c"lc_time", c"C"),
    (c"standard_conforming_strings", c"on"),
    (c"array_nulls", c"on"),
    (c"transform_null_equals", c"off"),
    (c"row_security", c"off"),
];

pub fn current() -> Oid {
    // SAFETY: reads the session's state.
    unsafe { pg_sys::GetUserId() }
}

pub fn name(role: Oid) -> String {
    // SAFETY: returns a string, or raises an error for an unknown role.
    unsafe { owned_string(pg_sys::GetUserNameFromId(role, false)) }.unwrap_or_default()
}

/// Whether the current user counts as the owner of what `role` owns.
pub fn acts_as(role: Oid) -> bool {
    includes(current(), role)
}

/// Whether `role` counts as the owner of what `owner` owns.
pub fn includes(role: Oid, owner: Oid) -> bool {
    // SAFETY: a catalogue look-up.
    unsafe { pg_sys::has_privs_of_role(role, owner) }
}

pub fn may_execute(function: Oid) -> bool {
    let execute = pg_sys::ACL_EXECUTE as pg_sys::AclMode;
    // SAFETY: a catalogue look-up.
    #[cfg(feature = "pg15")]
    let result = unsafe { pg_sys::pg_proc_aclcheck(function, current(), execute) };
    // SAFETY: a catalogue look-up.
    #[cfg(not(feature = "pg15"))]
    let result = unsafe {
        pg_sys::object_aclcheck(pg_sys::ProcedureRelationId, function, current(), execute)
    };
    result == ACLCHECK_OK
}

pub fn may_use_schema(schema: Oid) -> bool {
    let usage = pg_sys::ACL_USAGE as pg_sys::AclMode;
    // SAFETY: a catalogue look-up.
    #[cfg(feature = "pg15")]
    let result = unsafe { pg_sys::pg_namespace_aclcheck(schema, current(), usage) };
    // SAFETY: a catalogue look-up.
    #[cfg(not(feature = "pg15"))]
    let result =
        unsafe { pg_sys::object_aclcheck(pg_sys::NamespaceRelationId, schema, current(), usage) };
    result == ACLCHECK_OK
}

pub fn may_create_in(schema: Oid, role: Oid) -> bool {
    let create = pg_sys::ACL_CREATE as pg_sys::AclMode;
    // SAFETY: a catalogue look-up.
    #[cfg(feature = "pg15")]
    let result = unsafe { pg_sys::pg_namespace_aclcheck(schema, role, create) };
    // SAFETY: a catalogue look-up.
    #[cfg(not(feature = "pg15"))]
    let result =
        unsafe { pg_sys::object_aclcheck(pg_sys::NamespaceRelationId, schema, role, create) };
    result == ACLCHECK_OK
}

pub fn is_superuser() -> bool {
    // SAFETY: a catalogue look-up.
    unsafe { pg_sys::superuser() }
}

/// Whether the current user could select these columns.
pub fn may_select(table: Oid, columns: &[Option<i16>]) -> bool {
    let (user, select) = (current(), pg_sys::ACL_SELECT as pg_sys::AclMode);
    // SAFETY: catalogue look-ups.
    unsafe {
        let may_read = |number| pg_sys::pg_attribute_aclcheck(table, number, user, select);
        may_use_schema(pg_sys::get_rel_namespace(table))
            && (pg_sys::pg_class_aclcheck(table, user, select) == ACLCHECK_OK
                || columns.iter().all(|column| column.map(may_read) == Some(ACLCHECK_OK)))
    }
}

/// Fails as a call of the function by the current user would.
pub fn require_execute(function: Oid) -> Result<()> {
    let (user, execute) = (current(), pg_sys::ACL_EXECUTE as pg_sys::AclMode);
    // SAFETY: catalogue look-ups, of which the last returns a string or null.
    unsafe {
        #[cfg(feature = "pg15")]
        let outcome = pg_sys::pg_proc_aclcheck(function, user, execute);
        #[cfg(not(feature = "pg15"))]
        let outcome = pg_sys::object_aclcheck(pg_sys::ProcedureRelationId, function, user, execute);
        if outcome == ACLCHECK_OK {
            return Ok(());
        }
        let name = owned_string(pg_sys::get_func_name(function)).unwrap_or_default();
        let message = format!("permission denied for function {name}");
        Err(error(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, message))
    }
}

/// Whether policies limit the rows of `role`. Raises an error if `row_security` is off.
pub fn is_under_row_security(table: Oid, role: Oid) -> bool {
    // SAFETY: a catalogue look-up.
    let result = unsafe { pg_sys::check_enable_rls(table, role, false) };
    result == pg_sys::CheckEnableRlsResult::RLS_ENABLED as i32
}

/// Whether policies limit the rows of `role` even under [`run_seeing_all_as`].
pub fn cannot_see_all(table: Oid, table_owner: Oid, role: Oid) -> bool {
    // SAFETY: a catalogue look-up.
    let result = unsafe { pg_sys::check_enable_rls(table, role, true) };
    result == pg_sys::CheckEnableRlsResult::RLS_ENABLED as i32 && !includes(role, table_owner)
}

/// Runs `work` as `role`. As when the server maintains its own indexes, the code that it calls
/// can leave no mark on the session.
pub fn run_as<T>(role: Oid, work: impl FnOnce() -> T) -> T {
    let (mut user, mut context) = (Oid::INVALID, 0);
    // SAFETY: both changes are undone below, or by the server after an error.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut context);
        pg_sys::SetUserIdAndSecContext(
            role,
            context | pg_sys::SECURITY_RESTRICTED_OPERATION as i32,
        );
        let level = pg_sys::NewGUCNestLevel();
        let result = work();
        pg_sys::AtEOXact_GUC(false, level);
        pg_sys::SetUserIdAndSecContext(user, context);
        result
    }
}

/// Like [`run_as`], with settings that are the same in every session.
pub fn run_pinned_as<T>(role: Oid, work: impl FnOnce() -> T) -> T {
    run_as(role, || {
        PINNED_SETTINGS.into_iter().for_each(|(name, value)| set(name, value));
        work()
    })
}

/// Like [`run_pinned_as`], and SQL sees every row of `role`'s tables, even under `FORCE ROW LEVEL
/// SECURITY`, as the checks of a foreign key do.
pub fn run_seeing_all_as<T>(role: Oid, work: impl FnOnce() -> T) -> T {
    run_pinned_as(role, || {
        let (mut user, mut context) = (Oid::INVALID, 0);
        // SAFETY: `run_as` undoes the change.
        unsafe {
            pg_sys::GetUserIdAndSecContext(&mut user, &mut context);
            pg_sys::SetUserIdAndSecContext(user, context | pg_sys::SECURITY_NOFORCE_RLS as i32);
        }
        work()
    })
}

/// Changes a setting until the enclosing [`run_as`] ends.
pub(super) fn set(name: &CStr, value: &CStr) {
    // SAFETY: the server copies both strings.
    unsafe {
        pg_sys::set_config_option(
            name.as_ptr(),
            value.as_ptr(),
            pg_sys::GucContext::PGC_USERSET,
            pg_sys::GucSource::PGC_S_SESSION,
            pg_sys::GucAction::GUC_ACTION_SAVE,
            true,
            0,
            false,
        );
    }
}
