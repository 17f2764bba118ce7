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

use std::iter::Peekable;

use super::lexer::{self, Item, Lexeme, Modifiers, Sign, Suffix};
use super::{Fields, Node, Pattern, PatternId, Phrase, Query, Scored, SearchOptions, Sequence};
use crate::analysis::Word;
use crate::index::Index;
use crate::{Error, Result, limits};

/// How much of the limits the queries of one search have taken.
#[derive(Default)]
pub(super) struct Used {
    bytes: usize,
    words: usize,
}

pub(super) fn parse(
    index: &Index,
    text: &str,
    options: &SearchOptions,
    used: &mut Used,
) -> Result<Query> {
    used.bytes += text.len();
    if used.bytes > limits::QUERY_BYTES {
        return Err(too_long(limits::QUERY_BYTES, "bytes"));
    }
    let lexemes = match options.is_plain {
        true => vec![Lexeme::Item(Modifiers::default(), Item::Words(text, Suffix::None))],
        false => lexer::lex(text, index.definition()),
    };
    let last_item = lexemes.iter().rposition(|lexeme| match lexeme {
        Lexeme::Item(_, Item::Words(text, _) | Item::Phrase(text, _)) => {
            text.chars().any(char::is_alphanumeric)
        }
        _ => false,
    });
    let mut parser = Parser {
        index,
        options,
        prefix_at: last_item.filter(|_| options.prefix),
        lexemes: lexemes.into_iter().enumerate().peekable(),
        query: Query::empty(),
        words: used.words,
        has_every: false,
    };
    let root = parser.group(Context { fields: Fields::ALL, is_negated: false, depth: 0 })?;
    let mut query = parser.query;
    used.words = parser.words;
    let conjuncts = root.iter().flat_map(Node::conjuncts);
    query.excluded = conjuncts.filter(|node| matches!(node, Node::Not(_))).cloned().collect();
    if let Some(root) = root.filter(|_| parser.has_every || query.has_words()) {
        query.root = root;
    }
    Ok(query)
}

fn too_long(limit: usize, unit: &str) -> Error {
    Error::Limit(format!("the query is over the limit of {limit} {unit}; shorten it"))
}

struct Parser<'a> {
    index: &'a Index,
    options: &'a SearchOptions,
    lexemes: Peekable<std::iter::Enumerate<std::vec::IntoIter<Lexeme<'a>>>>,
    /// The lexeme that is still being typed.
    prefix_at: Option<usize>,
    query: Query,
    words: usize,
    has_every: bool,
}

#[derive(Clone, Copy)]
struct Context {
    fields: Fields,
    is_negated: bool,
    depth: usize,
}

/// What the user would call one word: tokens that must be found together.
struct Unit {
    /// Each with its ordinal.
    words: Vec<(u32, Word)>,
    /// Whether the last is a prefix, and whether its stem counts too.
    prefix: Option<bool>,
    /// `None` leaves it to the word's length.
    typos: Option<u32>,
}

impl<'a> Parser<'a> {
    fn take(&mut self, wanted: Lexeme<'_>) -> bool {
        self.lexemes.next_if(|(_, lexeme)| *lexeme == wanted).is_some()
    }

    /// `None` if there is no word in it.
    fn group(&mut self, context: Context) -> Result<Option<Node>> {
        if context.depth > limits::QUERY_DEPTH {
            return Err(too_long(limits::QUERY_DEPTH, "nested parentheses"));
        }
        let (mut branches, mut conjuncts, mut excluded) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            conjuncts.extend(self.list(context, &mut excluded)?);
            if self.take(Lexeme::And) {
                continue;
            }
            branches
                .extend((!conjuncts.is_empty()).then(|| Node::all(std::mem::take(&mut conjuncts))));
            if !self.take(Lexeme::Or) {
                break;
            }
        }
        let parts: Vec<Node> = (!branches.is_empty())
            .then(|| Node::any(branches))
            .into_iter()
            .chain(excluded)
            .collect();
        Ok((!parts.is_empty()).then(|| Node::all(parts)))
    }

    fn list(&mut self, context: Context, excluded: &mut Vec<Node>) -> Result<Option<Node>> {
        let (mut required, mut optional, mut negated) = (Vec::new(), Vec::new(), Vec::new());
        // Plain words wait here, since several in a row may be one synonym.
        let mut plain = Vec::new();
        loop {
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
                plain.extend(self.units(at, text, suffix)?);
                continue;
            }
            optional.extend(self.words(&std::mem::take(&mut plain), context));
            let Some((at, lexeme @ (Lexeme::Item(modifiers, _) | Lexeme::Open(modifiers)))) = next
            else {
                break;
            };
            let has_minus = modifiers.sign == Some(Sign::Excluded);
            let inner = Context {
                fields: modifiers.field.map_or(context.fields, Fields::only),
                is_negated: context.is_negated ^ has_not ^ has_minus,
                ..context
            };
            let nodes = self.item(at, lexeme, inner)?;
            let is_phrase = matches!(lexeme, Lexeme::Item(_, Item::Phrase(..)));
            // `fox (-hen)` narrows the list, though nothing marks the parentheses.
            let only_excludes = |node: &Node| {
                *node != Node::EVERY
                    && node.conjuncts().iter().all(|part| matches!(part, Node::Not(_)))
            };
            match (has_not, has_minus) {
                _ if nodes.is_empty() => {}
                (true, false) => negated.push(Node::all(nodes).not()),
                (false, true) => excluded.push(Node::all(nodes).not()),
                _ if nodes.iter().all(only_excludes) => negated.extend(nodes),
                _ if is_phrase || modifiers.sign.is_some() => required.extend(nodes),
                _ => optional.extend(nodes),
            }
        }
        if self.options.match_all {
            required.append(&mut optional);
        } else if required.is_empty() && !optional.is_empty() {
            required.push(Node::any(optional));
        }
        required.append(&mut negated);
        Ok((!required.is_empty()).then(|| Node::all(required)))
    }

    fn item(&mut self, at: usize, lexeme: Lexeme<'_>, context: Context) -> Result<Vec<Node>> {
        Ok(match lexeme {
            Lexeme::Item(_, Item::Every) => {
                self.has_every |= !context.is_negated;
                vec![Node::EVERY]
            }
            Lexeme::Item(_, Item::Words(text, suffix)) => {
                let units = self.units(at, text, suffix)?;
                self.words(&units, context)
            }
            Lexeme::Item(_, Item::Phrase(text, suffix)) => {
                let words: Vec<_> = self
                    .units(usize::MAX, text, Suffix::None)?
                    .into_iter()
                    .flat_map(|unit| unit.words)
                    .collect();
                let slop = if let Suffix::Tilde(slop) = suffix { slop.unwrap_or(0) } else { 0 };
                let unit = Unit {
                    words,
                    prefix: (suffix == Suffix::Prefix).then_some(false),
                    typos: Some(0),
                };
                (!unit.words.is_empty())
                    .then(|| self.unit(&unit, slop, context))
                    .into_iter()
                    .collect()
            }
            _ => {
                let inner = self.group(Context { depth: context.depth + 1, ..context })?;
                self.take(Lexeme::Close);
                inner.into_iter().collect()
            }
        })
    }

    fn units(&mut self, at: usize, text: &str, suffix: Suffix) -> Result<Vec<Unit>> {
        let analyzer = &self.index.analyzer;
        let groups = analyzer.query_groups(text);
        self.words += groups.iter().map(Vec::len).sum::<usize>();
        if self.words > limits::QUERY_WORDS {
            return Err(too_long(limits::QUERY_WORDS, "words"));
        }
        let analyze = |token: &crate::analysis::Token| {
            let mut word = Word::default();
            analyzer.analyze(&text[token.start..token.end], &mut word);
            (token.ordinal, word)
        };
        let typos = (!self.options.fuzzy).then_some(0);
        let unit = |group: &Vec<_>| Unit {
            words: group.iter().map(analyze).collect(),
            prefix: None,
            typos,
        };
        let mut units: Vec<Unit> = groups.iter().map(unit).collect();
        if let Some(last) = units.last_mut() {
            // A word that is still being typed may be complete, so its other forms match too.
            last.prefix = (self.prefix_at == Some(at)).then_some(true);
            match suffix {
                Suffix::None => {}
                Suffix::Prefix => last.prefix = last.prefix.or(Some(false)),
                Suffix::Tilde(typos) => last.typos = typos,
            }
        }
        Ok(units)
    }

    /// A node for each unit, or for each run of them that has synonyms.
    fn words(&mut self, mut units: &[Unit], context: Context) -> Vec<Node> {
        let mut nodes = Vec::new();
        while let Some(first) = units.first() {
            let synonyms = &self.options.synonyms;
            let longest = (1..=units.len().min(synonyms.longest)).rev();
            let found = longest
                .map(|count| (count, sequence(&units[..count])))
                .find_map(|(count, typed)| Some((count, synonyms.of(&typed)?, typed)));
            let Some((count, members, typed)) = found else {
                nodes.push(self.unit(first, 0, context));
                units = &units[1..];
                continue;
            };
            let exact = match &typed[..] {
                [(_, term)] => Pattern::Term(term.clone()),
                _ => Pattern::OneOf(vec![typed]),
            };
            let is_plain_word = matches!(exact, Pattern::Term(_))
                && first.prefix.is_none()
                && first.typos == Some(0);
            let group = self.pattern(Pattern::OneOf(members), Some(exact), context);
            let mut choices = vec![Node::Holds(group, context.fields)];
            if !is_plain_word {
                let own = units[..count].iter().map(|unit| self.unit(unit, 0, context)).collect();
                choices.push(if self.options.match_all { Node::all(own) } else { Node::any(own) });
            }
            nodes.push(Node::any(choices));
            units = &units[count..];
        }
        nodes
    }

    fn unit(&mut self, unit: &Unit, slop: u32, context: Context) -> Node {
        let mut parts = Vec::new();
        for (at, (ordinal, word)) in unit.words.iter().enumerate() {
            let prefix = unit.prefix.filter(|_| at + 1 == unit.words.len());
            // An error in what is excluded would hide rows that the user did not name.
            let typos = unit.typos.unwrap_or_else(|| {
                if context.is_negated && self.options.fuzzy {
                    0
                } else {
                    allowed_typos(&word.folded)
                }
            });
            let term = Pattern::Term(word.term.clone());
            let words = |is_prefix, typos, term| Pattern::Words {
                folded: word.folded.clone(),
                is_prefix,
                typos,
                term,
            };
            let pattern = match (prefix, typos.min(2) as u8) {
                (None, 0) => self.pattern(term, None, context),
                (Some(false), typos) => {
                    self.pattern(words(true, typos, None), Some(words(false, 0, None)), context)
                }
                (prefix, typos) => self.pattern(
                    words(prefix.is_some(), typos, Some(word.term.clone())),
                    Some(term),
                    context,
                ),
            };
            parts.push((ordinal - unit.words[0].0, pattern));
        }
        match parts[..] {
            [(_, only)] => Node::Holds(only, context.fields),
            _ => Node::Phrase(Phrase { parts, slop, fields: context.fields }),
        }
    }

    fn pattern(&mut self, pattern: Pattern, exact: Option<Pattern>, context: Context) -> PatternId {
        let pattern = self.query.intern(pattern);
        if !context.is_negated {
            let exact = exact.map(|exact| self.query.intern(exact));
            self.query.score(Scored { pattern, fields: context.fields, exact });
        }
        pattern
    }
}

/// One from five letters and two from nine. None in a word with a digit, which is likely a code.
pub(crate) fn allowed_typos(folded: &str) -> u32 {
    match folded.chars().count() {
        _ if folded.chars().any(char::is_numeric) => 0,
        ..5 => 0,
        5..9 => 1,
        9.. => 2,
    }
}

/// The terms of units that follow each other.
fn sequence(units: &[Unit]) -> Sequence {
    let mut terms = Sequence::new();
    for unit in units {
        let start = terms.last().map_or(0, |(ordinal, _)| ordinal + 1);
        terms.extend(
            unit.words
                .iter()
                .map(|(ordinal, word)| (start + ordinal - unit.words[0].0, word.term.clone())),
        );
    }
    terms
}
