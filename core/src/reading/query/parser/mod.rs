//! Builds a query from its lexemes.
//!
//! ```text
//! group = and {OR and}
//! and   = list {AND list}
//! list  = {NOT item | -item | +item | item}
//! item  = words | "phrase" | * | field:test | (group)
//! ```
//!
//! `NOT` excludes from its list, and `-` from its whole group.

mod alternatives;
mod senses;
mod signals;
mod stop_words;
mod words;

use std::iter::Peekable;

use hashbrown::HashSet;

use self::signals::Signals;
use self::stop_words::{Languages, StopWords};
use super::lexer::{self, Item, Lexeme, Modifiers, Sign, Suffix};
use super::matching::Matching;
use super::{Distinct, Fields, Lexicon, Node, Phrase, Query, SearchOptions};
use crate::common::effort::Effort;
use crate::common::{budget, limits};
use crate::schema::Schema;
use crate::text::analysis::Analyzer;
use crate::{Error, Result};

/// How much of the limits the queries of one search have taken.
#[derive(Default)]
pub(super) struct Used {
    bytes: usize,
    words: usize,
    synonym_words: usize,
}

/// The languages of a query, and the fields that are in them.
#[derive(Clone, Copy)]
pub(super) struct Reading<'a> {
    pub analyzers: &'a [Analyzer],
    pub fields: Fields,
    pub lexicon: &'a dyn Lexicon,
}

pub(super) fn parse(
    schema: &Schema,
    text: &str,
    options: &SearchOptions,
    reading: Reading<'_>,
    used: &mut Used,
    effort: &Effort<'_>,
) -> Result<Query> {
    used.bytes += text.len();
    if used.bytes > limits::QUERY_BYTES {
        return Err(too_long(limits::QUERY_BYTES, "bytes"));
    }
    budget::claim(text.len() * Analyzer::GROUP_BYTES_PER_BYTE)?;
    let lexemes = if options.is_plain {
        vec![Lexeme::Item(Modifiers::default(), Item::Words(text, Suffix::None))]
    } else {
        lexer::lex(text, options.names(schema.definition()), options.prefix)
    };
    let has_words = |lexeme: &Lexeme<'_>| match lexeme {
        Lexeme::Item(_, Item::Words(text, _) | Item::Phrase(text, _)) => {
            !schema.analyzer.query_groups(text).is_empty()
        }
        _ => false,
    };
    let mut parser = Parser {
        schema,
        options,
        reading,
        is_one_item: matches!(lexemes[..], [Lexeme::Item(modifiers, _)] if modifiers == Modifiers::default()),
        prefix_at: if options.prefix { lexemes.iter().rposition(has_words) } else { None },
        lexemes: lexemes.into_iter().enumerate().peekable(),
        query: Query::empty(),
        used,
        effort,
        has_every: false,
        scored_keys: Distinct::default(),
        signals: Signals::default(),
        stop_words: StopWords::new(reading.analyzers[0]),
        lone_stop_words: Vec::new(),
    };
    if reading.analyzers.len() > 1 {
        parser.choose_stop_words()?;
    }
    let whole = parser.run()?;
    parser.add_whole_field();
    if parser.query.sought.is_empty() {
        parser.query.sought = parser.lone_stop_words;
    }
    let mut query = parser.query;
    let narrows = |node: &&Node| matches!(node, Node::Not(_)) || node.is_of_values();
    let narrowing = whole.node.iter().flat_map(Node::conjuncts).filter(narrows);
    let required = whole.required.iter().flat_map(Node::conjuncts).filter(|node| !narrows(node));
    query.constraints = required.chain(narrowing).cloned().collect();
    if let Some(root) = whole.node
        && (parser.has_every || query.has_words())
    {
        query.root = root;
    }
    Ok(query)
}

fn too_long(limit: usize, unit: &str) -> Error {
    Error::Limit(format!("the query is over the limit of {limit} {unit}; shorten it"))
}

struct Parser<'a> {
    schema: &'a Schema,
    options: &'a SearchOptions,
    reading: Reading<'a>,
    lexemes: Peekable<std::iter::Enumerate<std::vec::IntoIter<Lexeme<'a>>>>,
    /// Whether the query is one run of words, with no sign or field.
    is_one_item: bool,
    /// The index of the lexeme that is still being typed, under the option `prefix`.
    prefix_at: Option<usize>,
    query: Query,
    used: &'a mut Used,
    effort: &'a Effort<'a>,
    /// Whether the query has a `*` that is not negated, or tests a value field.
    has_every: bool,
    /// What tells the entries of [`Query::scored`] apart: the name, and whether it takes all forms.
    scored_keys: Distinct<(String, bool)>,
    signals: Signals,
    stop_words: StopWords,
    /// The plain stop words, which a highlight marks only if the query has no other word.
    lone_stop_words: Vec<Phrase>,
}

/// What the enclosing groups and modifiers mean for an item.
#[derive(Clone, Copy)]
struct Context {
    fields: Fields,
    is_negated: bool,
    /// Whether the item has a sign or `NOT`.
    is_signed: bool,
    depth: usize,
}

/// The whole query or a pair of parentheses, while it is read.
struct Group {
    context: Context,
    /// What stands before its opening parenthesis.
    marks: Marks,
    branches: Vec<Node>,
    /// The finished lists of the current branch, which `AND` joins.
    conjuncts: Vec<Node>,
    /// What those lists require explicitly, by a sign, quotes or `AND`.
    demanded: Vec<Node>,
    excluded: Vec<Node>,
    /// Whether it does more than exclude.
    asks: bool,
    list: List,
}

/// Items that stand side by side with no operator between them, sorted by their role.
#[derive(Default)]
struct List {
    required: Vec<Node>,
    optional: Vec<Operand>,
    negated: Vec<Node>,
    stars: Vec<Node>,
}

/// The modifiers, and any `NOT`, before an item or a parenthesis.
#[derive(Clone, Copy, Default)]
struct Marks {
    modifiers: Modifiers,
    has_not: bool,
}

/// The node of a word, a phrase or parentheses.
struct Operand {
    node: Node,
    /// The languages in which `"match": "keywords"` does without it.
    spared_by: Languages,
    is_being_typed: bool,
    /// If it is one word without quotes, its term and fields.
    word: Option<(String, Fields)>,
}

impl From<Node> for Operand {
    fn from(node: Node) -> Self {
        Self { node, spared_by: 0, is_being_typed: false, word: None }
    }
}

/// A group that has been read.
struct Parsed {
    /// `None` if there is no word in it.
    node: Option<Node>,
    asks: bool,
    /// What it requires by a sign, quotes or `AND`, and not by the option `match`.
    required: Vec<Node>,
}

impl Group {
    fn new(context: Context, marks: Marks) -> Self {
        let (branches, conjuncts, demanded, excluded, asks, list) = Default::default();
        Self { context, marks, branches, conjuncts, demanded, excluded, asks, list }
    }

    /// Adds the nodes of one item, or of parentheses, to the list being read.
    fn add(&mut self, operands: Vec<Operand>, marks: Marks, item: Option<Item<'_>>, asks: bool) {
        let (list, sign) = (&mut self.list, marks.modifiers.sign);
        let nodes = |operands: Vec<Operand>| operands.into_iter().map(|own| own.node).collect();
        match (marks.has_not, sign == Some(Sign::Excluded), item) {
            _ if operands.is_empty() => {}
            (true, false, _) => list.negated.push(Node::all(nodes(operands)).not()),
            (false, true, _) => self.excluded.push(Node::all(nodes(operands)).not()),
            // `fox (-hen)` narrows the list, though nothing marks the parentheses.
            _ if !asks => list.negated.extend(nodes(operands)),
            _ if sign.is_some() => list.required.extend(nodes(operands)),
            (.., Some(Item::Phrase(..))) => list.required.extend(nodes(operands)),
            (.., Some(Item::Every)) => list.stars = nodes(operands),
            _ => list.optional.extend(operands),
        }
    }

    /// Ends the list being read. `is_conjunct` says that an `AND` stands before or after it.
    fn end_list(&mut self, matching: Matching, stop_words: &StopWords, is_conjunct: bool) {
        let List { mut required, optional, mut negated, stars } = std::mem::take(&mut self.list);
        let is_outermost = self.context.depth == 0;
        if is_outermost && !is_conjunct {
            self.demanded.extend_from_slice(&required);
        }
        let mut optional = match matching {
            Matching::Count(_) | Matching::Percent(_) => once_for_each_term(optional),
            Matching::Keywords => {
                stop_words::keywords(optional, !required.is_empty(), &stop_words.rows)
            }
            _ => optional.into_iter().map(|operand| operand.node).collect(),
        };
        // Beside words a `*` is punctuation, as in `2 * 4`.
        if optional.is_empty() {
            optional = stars;
        }
        if !optional.is_empty() && (matching != Matching::Any || required.is_empty()) {
            let optional = distinct(optional);
            match Node::at_least(matching.needed_of(optional.len()), optional) {
                Node::All(all) if !all.is_empty() => required.extend(all),
                node => required.push(node),
            }
        }
        if is_outermost && is_conjunct {
            self.demanded.extend_from_slice(&required);
        }
        self.asks |= !required.is_empty();
        required.append(&mut negated);
        if !required.is_empty() {
            self.conjuncts.push(Node::all(distinct(required)));
        }
    }

    fn end_branch(&mut self) {
        if !self.conjuncts.is_empty() {
            self.branches.push(Node::all(std::mem::take(&mut self.conjuncts)));
        }
    }

    fn finish(mut self) -> Parsed {
        let required = if self.branches.len() == 1 { self.demanded } else { Vec::new() };
        let mut parts = Vec::new();
        if !self.branches.is_empty() {
            parts.push(Node::any(distinct(self.branches)));
        }
        parts.append(&mut self.excluded);
        let node = if parts.is_empty() { None } else { Some(Node::all(distinct(parts))) };
        Parsed { node, asks: self.asks, required }
    }
}

impl Parser<'_> {
    fn take(&mut self, wanted: Lexeme<'_>) -> bool {
        self.lexemes.next_if(|(_, lexeme)| *lexeme == wanted).is_some()
    }

    /// Reads the whole query. Open groups wait in a list, since recursion would need more stack
    /// than some hosts' threads have.
    fn run(&mut self) -> Result<Parsed> {
        let whole =
            Context { fields: self.reading.fields, is_negated: false, is_signed: false, depth: 0 };
        let (mut group, mut outer) = (Group::new(whole, Marks::default()), Vec::new());
        loop {
            if let Some(inner) = self.read_items(&mut group)? {
                self.signals.interrupt();
                outer.push(std::mem::replace(&mut group, inner));
                continue;
            }
            self.signals.interrupt();
            let has_and = self.take(Lexeme::And);
            let is_conjunct = has_and || !group.conjuncts.is_empty();
            group.end_list(self.options.matching, &self.stop_words, is_conjunct);
            if has_and {
                continue;
            }
            group.end_branch();
            if self.take(Lexeme::Or) {
                self.signals.has_or |= !group.context.is_negated;
                continue;
            }
            let (marks, parsed) = (group.marks, group.finish());
            let Some(parent) = outer.pop() else { return Ok(parsed) };
            group = parent;
            self.take(Lexeme::Close);
            group.add(Vec::from_iter(parsed.node.map(Operand::from)), marks, None, parsed.asks);
        }
    }

    /// Adds items to the list being read until it ends, or until a parenthesis opens a group.
    fn read_items(&mut self, group: &mut Group) -> Result<Option<Group>> {
        // Plain words wait here, since several in a row may be one synonym.
        let (context, mut plain) = (group.context, Vec::new());
        loop {
            self.effort.spend(50)?;
            let mut has_not = false;
            while self.take(Lexeme::Not) {
                has_not = !has_not;
            }
            let next = self
                .lexemes
                .next_if(|(_, lexeme)| matches!(lexeme, Lexeme::Item(..) | Lexeme::Open(_)));
            if let Some((at, Lexeme::Item(modifiers, Item::Words(text, suffix)))) = next
                && modifiers == Modifiers::default()
                && !has_not
            {
                plain.extend(self.units(at, text, suffix, context)?);
                continue;
            }
            group.list.optional.extend(self.words(&std::mem::take(&mut plain), context)?);
            let Some((at, lexeme @ (Lexeme::Item(modifiers, _) | Lexeme::Open(modifiers)))) = next
            else {
                return Ok(None);
            };
            let definition = self.schema.definition();
            if modifiers.field.is_some() && definition.text_fields().count() > 1 {
                definition.require_full("a search of one field", "each word's fields")?;
            }
            let marks = Marks { modifiers, has_not };
            let inner = Context {
                fields: modifiers
                    .field
                    .map_or(context.fields, Fields::only)
                    .intersection(self.reading.fields),
                is_negated: context.is_negated ^ has_not ^ (modifiers.sign == Some(Sign::Excluded)),
                is_signed: has_not || modifiers.sign.is_some(),
                ..context
            };
            let Lexeme::Item(_, item) = lexeme else {
                if context.depth == limits::QUERY_DEPTH {
                    return Err(too_long(limits::QUERY_DEPTH, "nested parentheses"));
                }
                let inner = Context { is_signed: false, depth: context.depth + 1, ..inner };
                return Ok(Some(Group::new(inner, marks)));
            };
            // The words beside a test of values stay as needed as they were without it.
            let asks = !matches!(item, Item::Values(..));
            group.add(self.item(at, item, inner)?, marks, Some(item), asks);
        }
    }
}

/// Joins the mentions of a word, in whatever form, so that it counts as one word of the query.
fn once_for_each_term(operands: Vec<Operand>) -> Vec<Node> {
    let (mut words, mut mentions, mut others) = (Distinct::default(), Vec::new(), Vec::new());
    for Operand { node, word, .. } in operands {
        match word.map(|word| words.intern(word)) {
            Some(at) if at == mentions.len() => mentions.push(vec![node]),
            Some(at) => mentions[at].push(node),
            None => others.push(node),
        }
    }
    mentions.into_iter().map(|nodes| Node::any(distinct(nodes))).chain(others).collect()
}

/// Leaves out repeated words and phrases, each of which would be read again.
fn distinct(mut nodes: Vec<Node>) -> Vec<Node> {
    if nodes.len() > 1 {
        let mut seen = HashSet::new();
        nodes.retain(|node| {
            let (is_negated, node) =
                if let Node::Not(node) = node { (true, &**node) } else { (false, node) };
            match node {
                Node::Holds(pattern, fields) => {
                    seen.insert((is_negated, Phrase::word(*pattern, *fields)))
                }
                Node::Phrase(phrase) => seen.insert((is_negated, phrase.clone())),
                _ => true,
            }
        });
    }
    nodes
}
