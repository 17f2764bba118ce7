//! The list of SQL functions.

use super::Type::{Bytes, Integer, Json, Real, Text};
use super::{
    Accepts, Body, Effect, Function, Parameter, Returns, browse, define, ensure, generations,
    highlight, inspect, publish, score, status,
};
use crate::{CAN_WRITE, Error};

const fn text(name: &'static str) -> Parameter {
    Parameter { name, accepts: Accepts::Text, optional: false }
}

const fn writing(body: Body) -> Body {
    if CAN_WRITE { body } else { |_| Err(Error::only_reads()) }
}

const INDEX: Parameter = text("index");
const QUERY: Parameter = text("query");
const TEXT: Parameter = Parameter { name: "text", accepts: Accepts::Json, optional: false };
const KEY: Parameter = Parameter { name: "key", accepts: Accepts::Key, optional: false };
const OPTIONS: Parameter = Parameter { name: "options", accepts: Accepts::Json, optional: true };

pub static FUNCTIONS: &[Function] = &[
    Function {
        name: "inlay_create",
        about: "Indexes a table or a view, and returns the number of rows indexed",
        parameters: &[INDEX, text("source"), text("fields"), OPTIONS],
        returns: Returns::Value(Integer),
        effect: Effect::Writes,
        body: writing(define::create),
    },
    Function {
        name: "inlay_ensure",
        about: "Creates, repairs or redefines an index as needed; returns 1 if it did, or else 0",
        parameters: &[INDEX, text("source"), text("fields"), OPTIONS],
        returns: Returns::Value(Integer),
        effect: Effect::Writes,
        body: writing(ensure::ensure),
    },
    Function {
        name: "inlay_drop",
        about: "Removes an index; returns 1, or 0 if there was none and if_exists is set",
        parameters: &[INDEX, OPTIONS],
        returns: Returns::Value(Integer),
        effect: Effect::Writes,
        body: writing(define::drop),
    },
    Function {
        name: "inlay_count",
        about: "The number of rows that match a query",
        parameters: &[INDEX, QUERY, OPTIONS],
        returns: Returns::Value(Integer),
        effect: Effect::Reads,
        body: score::count,
    },
    Function {
        name: "inlay_facets",
        about: "The commonest values of a field among a query's matches",
        parameters: &[INDEX, QUERY, text("field"), OPTIONS],
        returns: Returns::Rows(&[("value", Text), ("count", Integer)]),
        effect: Effect::Reads,
        body: browse::facets,
    },
    Function {
        name: "inlay_complete",
        about: "The commonest values or words that start with a prefix",
        parameters: &[INDEX, text("prefix"), OPTIONS],
        returns: Returns::Rows(&[
            ("field", Text),
            ("value", Text),
            ("count", Integer),
            ("keys", Json),
            ("index_name", Text),
        ]),
        effect: Effect::Reads,
        body: browse::complete,
    },
    Function {
        name: "inlay_score",
        about: "One row's score for a query, or NULL if it does not match",
        parameters: &[INDEX, QUERY, KEY, OPTIONS],
        returns: Returns::Value(Real),
        effect: Effect::Reads,
        body: score::score,
    },
    Function {
        name: "inlay_bm25",
        about: "The score of any text against an index's statistics",
        parameters: &[INDEX, QUERY, TEXT, OPTIONS],
        returns: Returns::Value(Real),
        effect: Effect::Reads,
        body: score::bm25,
    },
    Function {
        name: "inlay_explain",
        about: "Each term's share of one row's score",
        parameters: &[INDEX, QUERY, KEY, OPTIONS],
        returns: Returns::Value(Json),
        effect: Effect::Reads,
        body: score::explain,
    },
    Function {
        name: "inlay_statistics",
        about: "What one shard adds to a query's statistics",
        parameters: &[INDEX, QUERY, OPTIONS],
        returns: Returns::Value(Json),
        effect: Effect::Reads,
        body: score::statistics,
    },
    Function {
        name: "inlay_highlight",
        about: "A text as HTML, with a query's matches marked",
        parameters: &[INDEX, QUERY, TEXT, OPTIONS],
        returns: Returns::Value(Text),
        effect: Effect::Reads,
        body: highlight::highlight,
    },
    Function {
        name: "inlay_snippet",
        about: "The best passage of a text as HTML, with a query's matches marked",
        parameters: &[INDEX, QUERY, TEXT, OPTIONS],
        returns: Returns::Value(Text),
        effect: Effect::Reads,
        body: highlight::snippet,
    },
    Function {
        name: "inlay_tokens",
        about: "The terms that an index makes of a text",
        parameters: &[INDEX, TEXT, OPTIONS],
        returns: Returns::Rows(&[
            ("term", Text),
            ("ordinal", Integer),
            ("start_byte", Integer),
            ("end_byte", Integer),
        ]),
        effect: Effect::Reads,
        body: inspect::tokens,
    },
    Function {
        name: "inlay_terms",
        about: "An index's terms, and how many rows hold each",
        parameters: &[INDEX],
        returns: Returns::Rows(&[("term", Text), ("count", Integer)]),
        effect: Effect::Reads,
        body: inspect::terms,
    },
    Function {
        name: "inlay_status",
        about: "The definition and state of one index, or of all",
        parameters: &[Parameter { optional: true, ..INDEX }],
        returns: Returns::Rows(&[
            ("name", Text),
            ("source", Text),
            ("fields", Text),
            ("options", Json),
            ("documents", Integer),
            ("pending", Integer),
            ("failed", Integer),
            ("segments", Integer),
            ("bytes", Integer),
            ("progress", Real),
            ("problem", Text),
            ("advice", Text),
            ("dead_bytes", Integer),
        ]),
        effect: Effect::Reads,
        body: status::status,
    },
    Function {
        name: "inlay_work",
        about: "One bounded step of backfill, queue and merging; returns the work left, 0 for none",
        parameters: &[INDEX, OPTIONS],
        returns: Returns::Value(Integer),
        effect: Effect::Writes,
        body: writing(generations::work),
    },
    Function {
        name: "inlay_failures",
        about: "The rows that could not be indexed in full",
        parameters: &[INDEX],
        returns: Returns::Rows(&[("key", Text), ("error", Text), ("attempts", Integer)]),
        effect: Effect::Reads,
        body: status::failures,
    },
    Function {
        name: "inlay_verify",
        about: "What is wrong with an index; no rows if it is sound",
        parameters: &[INDEX, OPTIONS],
        returns: Returns::Rows(&[("problem", Text), ("detail", Text)]),
        effect: Effect::Reads,
        body: inspect::verify,
    },
    Function {
        name: "inlay_repair",
        about: "Mends what inlay_verify finds, and returns the number of problems",
        parameters: &[INDEX],
        returns: Returns::Value(Integer),
        effect: Effect::Writes,
        body: writing(define::repair),
    },
    Function {
        name: "inlay_reindex",
        about: "Indexes all rows again, or some, and returns their number",
        parameters: &[INDEX, OPTIONS],
        returns: Returns::Value(Integer),
        effect: Effect::Writes,
        body: writing(define::reindex),
    },
    Function {
        name: "inlay_optimize",
        about: "Merges an index to one segment, and returns its number of rows",
        parameters: &[INDEX],
        returns: Returns::Value(Integer),
        effect: Effect::Writes,
        body: writing(define::optimize),
    },
    Function {
        name: "inlay_snapshot",
        about: "Which build each snapshot is, and whether its file has been replaced",
        parameters: &[],
        returns: Returns::Rows(&[
            ("name", Text),
            ("build", Text),
            ("channel", Text),
            ("created", Text),
            ("watermark", Text),
            ("reopen", Integer),
        ]),
        effect: Effect::Reads,
        body: publish::served,
    },
    Function {
        name: "inlay_describe",
        about: "What a snapshot of an index must hold; for the inlay command",
        parameters: &[INDEX, OPTIONS],
        returns: Returns::Value(Json),
        effect: Effect::Reads,
        body: writing(publish::describe),
    },
    Function {
        name: "inlay_export",
        about: "One page of the rows for a snapshot; for the inlay command",
        parameters: &[INDEX, OPTIONS],
        returns: Returns::Value(Bytes),
        effect: Effect::Reads,
        body: writing(publish::export),
    },
    Function {
        name: "inlay_version",
        about: "The version of Inlay",
        parameters: &[],
        returns: Returns::Value(Text),
        effect: Effect::Pure,
        body: |_| Ok(crate::VERSION.into()),
    },
];
