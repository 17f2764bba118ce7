//! The plugins for Datasette and sqlite-utils, as the wheel installs them.

use inlay_tests::{output_of, repository};

use crate::python::python;

#[test]
fn is_a_plugin_of_sqlite_utils_and_datasette() {
    let tests = repository().join("packages/python/tests/datasette_plugin");
    output_of(python(tests).args(["-m", "unittest"]));
}
