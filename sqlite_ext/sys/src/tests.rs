//! Each declaration makes a *claim*: an expression in C that is true if the header agrees with it.

use std::io::Write;
use std::process::{Command, Stdio};

const PRELUDE: &str = "
    #include <stddef.h>
    #include <sqlite3ext.h>
    typedef int c_int;
    typedef unsigned int c_uint;
    typedef unsigned char u8;
    typedef sqlite3_int64 i64;
    typedef sqlite3_uint64 u64;
    typedef double f64;
    typedef struct sqlite3_index_constraint sqlite3_index_constraint;
    typedef struct sqlite3_index_orderby sqlite3_index_orderby;
    typedef struct sqlite3_index_constraint_usage sqlite3_index_constraint_usage;
";

macro_rules! field_claim {
    ($owner:ident, $field:ident, fn $arguments:tt) => {
        field_claim!($owner, $field, fn $arguments -> void)
    };
    ($owner:ident, $field:ident, fn $arguments:tt -> $result:ident) => {
        field_claim!($owner, $field, $result (*) $arguments)
    };
    ($owner:ident, $field:ident, $($type:tt)+) => {
        format!(
            "offsetof({0}, {1}) == {2} && _Generic((({0} *) 0)->{1}, {3}: 1, default: 0)",
            stringify!($owner),
            stringify!($field),
            std::mem::offset_of!($owner, $field),
            stringify!($($type)+),
        )
    };
}

/// Only a module may be longer in a later header.
macro_rules! size_claim {
    ($name:ident) => {{
        let relation = if stringify!($name) == "sqlite3_module" { ">=" } else { "==" };
        format!("sizeof({}) {relation} {}", stringify!($name), size_of::<$name>())
    }};
}

#[test]
fn the_declarations_agree_with_the_header() {
    let claims = [crate::constants::claims(), crate::routines::claims(), crate::structs::claims()];
    let mut program = [PRELUDE, crate::types::IN_C].concat();
    for claim in claims.concat() {
        program += &format!("_Static_assert({claim}, {claim:?});\n");
    }
    let mut command = Command::new("cc");
    command.args(["-fsyntax-only", "-x", "c", "-"]).stdin(Stdio::piped());
    let mut compiler = command.spawn().unwrap();
    compiler.stdin.take().unwrap().write_all(program.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success(), "the C compiler has named the false claims");
}
