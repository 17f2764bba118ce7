//! The engine on its in-memory host, against the oracle.

mod backlog;
mod browsing;
mod damage;
mod histories;
mod languages;
mod layers;
mod pruning;
mod tenants;
mod upkeep;
mod vectors;
mod wide_queries;
mod workers;

use inlay_core::Tuning;
use inlay_tests::history::{KeyKind, Shape};
use inlay_tests::oracle::{Settings, Vocabulary};

/// Flushes, cuts segments and leaves merges half done within a few dozen rows.
fn tiny_tuning() -> Tuning {
    Tuning { flush_rows: 3, builder_bytes: 16 << 10, merge_step: 50, ..Tuning::default() }
}

/// Integer keys, `body, title^3`, and the default parameters.
fn usual_shape(roots: u32, words: usize) -> Shape {
    let settings = Settings::new(&[("body", 1.0), ("title", 3.0)]);
    Shape { keys: KeyKind::Integer, settings, vocabulary: Vocabulary(roots), words, batch: 50 }
}
