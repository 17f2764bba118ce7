//! What the planner tells the scan.

use std::ffi::CStr;

use pgrx::pg_sys::{self, List};
use serde::{Deserialize, Serialize};

use super::restrictions::Test;
use super::rows::Place;
use crate::pg::{c_string, items, list};

#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub storage: String,
    /// The [`label`](super::rows::label) of each column that the call declares.
    pub labels: Vec<usize>,
    /// The source table, if the plan names any of its columns by number.
    pub table: Option<u32>,
    /// The function whose work the scan does, if the server checks no privilege on it.
    pub function: Option<u32>,
    /// Where each column of the scan's rows comes from.
    pub columns: Vec<Place>,
    pub order: Promise,
    pub limit: Option<usize>,
    /// Whether `tests` are the parts of the only key wanted.
    pub is_one_key: bool,
    pub tests: Vec<(Place, Test)>,
}

/// An [`Order`](inlay_core::Order), whose field is found when the scan begins.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Promise {
    None,
    Score,
    ScoreFunction,
    Value { column: Place, is_of_times: bool, is_descending: bool, has_nulls_first: bool },
}

impl Settings {
    /// A plan must be made of nodes, so this travels as a list of one string.
    pub fn to_list(&self) -> *mut List {
        let text = c_string(&serde_json::to_string(self).expect("settings can be written"));
        // SAFETY: the node points to a copy in the same memory context as itself.
        list([unsafe { pg_sys::makeString(pg_sys::pstrdup(text.as_ptr())) }])
    }

    /// # Safety
    /// `list` is a copy of what [`Settings::to_list`] gave.
    pub unsafe fn from_list(list: *mut List) -> Self {
        // SAFETY: the caller's promise.
        let text = unsafe { CStr::from_ptr((*items::<pg_sys::String>(list)[0]).sval) };
        serde_json::from_slice(text.to_bytes()).expect("this library wrote them")
    }
}
