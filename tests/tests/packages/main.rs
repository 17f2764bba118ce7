//! Builds each package from a commit of the working tree, installs it elsewhere as a user would, and
//! searches with it. The recipes in `examples/` run on the installed packages.

mod command;
mod debian;
mod drizzle;
mod migrations;
mod node;
mod python;
mod rails;
mod recipes;
mod support;
