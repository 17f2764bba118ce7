//! Builds each package from a commit of the working tree, installs it elsewhere as a user would, and
//! searches with it. The applications in `examples/` run on the installed packages.

mod command;
mod datasette;
mod debian;
mod drizzle;
mod migrations;
mod node;
mod orms;
mod python;
mod rails;
mod support;
