//! Builds a query from its lexemes.
//!
//! ```text
//! group = and {OR and}
//! and   = list {AND list}
//! list  = {NOT item | -item | +item | item}
//! item  = words | "phrase" | * | (group)
//! ```
//!
//! `NOT` excludes from its list, and `-` from its whole group.

mod words;

use std::iter::Peekable;

use hashbrown::HashSet;

use super::lexer::{self, Item, Lexeme, Modifiers, Sign, Suffix};
use super::{Fields, Node, Phrase, Query, SearchOptions};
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

pub(super) fn parse(
    schema: &Schema,
    text: &str,
    options: &SearchOptions,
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
        lexer::lex(text, schema.definition())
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
        prefix_at: if options.prefix { lexemes.iter().rposition(has_words) } else { None },
        lexemes: lexemes.into_iter().enumerate().peekable(),
        query: Query::empty(),
        used,
        effort,
        has_every: false,
    };
    let whole = parser.run()?;
    let mut query = parser.query;
    let is_exclusion = |node: &&Node| matches!(node, Node::Not(_));
    let exclusions = whole.node.iter().flat_map(Node::conjuncts).filter(is_exclusion);
    let required =
        whole.required.iter().flat_map(Node::conjuncts).filter(|node| !is_exclusion(node));
    query.constraints = required.chain(exclusions).cloned().collect();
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
    lexemes: Peekable<std::iter::Enumerate<std::vec::IntoIter<Lexeme<'a>>>>,
    /// The index of the lexeme that is still being typed, under the option `prefix`.
    prefix_at: Option<usize>,
    query: Query,
    used: &'a mut Used,
    effort: &'a Effort<'a>,
    /// Whether the query has a `*` that is not negated.
    has_every: bool,
}

/// What the enclosing groups and modifiers mean for an item.
#[derive(Clone, Copy)]
struct Context {
    fields: Fields,
    is_negated: bool,
    /// Whether a sign or `NOT` makes the words of one item count only together.
    needs_all: bool,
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
    optional: Vec<Node>,
    negated: Vec<Node>,
    stars: Vec<Node>,
}

/// The modifiers, and any `NOT`, before an item or a parenthesis.
#[derive(Clone, Copy, Default)]
struct Marks {
    modifiers: Modifiers,
    has_not: bool,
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
    fn add(&mut self, nodes: Vec<Node>, marks: Marks, item: Option<Item<'_>>, asks: bool) {
        let (list, sign) = (&mut self.list, marks.modifiers.sign);
        match (marks.has_not, sign == Some(Sign::Excluded), item) {
            _ if nodes.is_empty() => {}
            (true, false, _) => list.negated.push(Node::all(nodes).not()),
            (false, true, _) => self.excluded.push(Node::all(nodes).not()),
            // `fox (-hen)` narrows the list, though nothing marks the parentheses.
            _ if !asks => list.negated.extend(nodes),
            _ if sign.is_some() => list.required.extend(nodes),
            (.., Some(Item::Phrase(..))) => list.required.extend(nodes),
            (.., Some(Item::Every)) => list.stars = nodes,
            _ => list.optional.extend(nodes),
        }
    }

    /// Ends the list being read. `is_conjunct` says that an `AND` stands before or after it.
    fn end_list(&mut self, match_all: bool, is_conjunct: bool) {
        let List { mut required, mut optional, mut negated, stars } =
            std::mem::take(&mut self.list);
        let is_outermost = self.context.depth == 0;
        if is_outermost && !is_conjunct {
            self.demanded.extend_from_slice(&required);
        }
        // Beside words a `*` is punctuation, as in `2 * 4`.
        if optional.is_empty() {
            optional = stars;
        }
        if match_all {
            required.append(&mut optional);
        } else if required.is_empty() && !optional.is_empty() {
            required.push(Node::any(distinct(optional)));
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
        let whole = Context { fields: Fields::ALL, is_negated: false, needs_all: false, depth: 0 };
        let (mut group, mut outer) = (Group::new(whole, Marks::default()), Vec::new());
        loop {
            if let Some(inner) = self.read_items(&mut group)? {
                outer.push(std::mem::replace(&mut group, inner));
                continue;
            }
            let has_and = self.take(Lexeme::And);
            group.end_list(self.options.match_all, has_and || !group.conjuncts.is_empty());
            if has_and {
                continue;
            }
            group.end_branch();
            if self.take(Lexeme::Or) {
                continue;
            }
            let (marks, parsed) = (group.marks, group.finish());
            let Some(parent) = outer.pop() else { return Ok(parsed) };
            group = parent;
            self.take(Lexeme::Close);
            group.add(Vec::from_iter(parsed.node), marks, None, parsed.asks);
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
                fields: modifiers.field.map_or(context.fields, Fields::only),
                is_negated: context.is_negated ^ has_not ^ (modifiers.sign == Some(Sign::Excluded)),
                needs_all: has_not || modifiers.sign.is_some(),
                ..context
            };
            let Lexeme::Item(_, item) = lexeme else {
                if context.depth == limits::QUERY_DEPTH {
                    return Err(too_long(limits::QUERY_DEPTH, "nested parentheses"));
                }
                let inner = Context { needs_all: false, depth: context.depth + 1, ..inner };
                return Ok(Some(Group::new(inner, marks)));
            };
            group.add(self.item(at, item, inner)?, marks, Some(item), true);
        }
    }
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
