//! Turns the words and phrases of a query into patterns, with their prefixes, typing errors and
//! synonyms, and records which of them score and which are highlighted.

use super::{Context, Parser, too_long};
use crate::Result;
use crate::common::limits;
use crate::reading::query::lexer::{Item, Suffix};
use crate::reading::query::synonyms::{self, Start};
use crate::reading::query::{Fuzzy, Node, Pattern, PatternId, Phrase, Sequence};
use crate::text::analysis::{Token, Word};

/// What the user would call one word: tokens that must be found together.
pub(super) struct Unit {
    /// Each with its ordinal.
    words: Vec<(u32, Word)>,
    /// `Some` if the last word is a prefix, and `Some(true)` if its stem matches too.
    prefix: Option<bool>,
    /// The typing errors allowed in each word. `None` leaves that to the word's length.
    typos: Option<u32>,
}

impl Parser<'_> {
    /// The nodes of one item. `at` is the index of its lexeme.
    pub(super) fn item(
        &mut self,
        at: usize,
        item: Item<'_>,
        context: Context,
    ) -> Result<Vec<Node>> {
        Ok(match item {
            Item::Every => {
                self.count_words(1)?;
                self.has_every |= !context.is_negated;
                vec![Node::EVERY]
            }
            Item::Words(text, suffix) => {
                let units = self.units(at, text, suffix, context)?;
                self.words(&units, context)?
            }
            Item::Phrase(text, suffix) => {
                let words: Vec<_> = self
                    .units(usize::MAX, text, Suffix::None, context)?
                    .into_iter()
                    .flat_map(|unit| unit.words)
                    .collect();
                if words.len() > 1 {
                    self.schema.definition().require_full("a phrase", "the places of words")?;
                }
                let slop = if let Suffix::Tilde(slop) = suffix { slop.unwrap_or(0) } else { 0 };
                let unit = Unit {
                    words,
                    prefix: (suffix == Suffix::Prefix).then_some(false),
                    typos: Some(0),
                };
                if unit.words.is_empty() {
                    Vec::new()
                } else {
                    vec![self.unit(&unit, slop, context)]
                }
            }
        })
    }

    fn count_words(&mut self, words: usize) -> Result<()> {
        self.used.words += words;
        if self.used.words > limits::QUERY_WORDS {
            return Err(too_long(limits::QUERY_WORDS, "words"));
        }
        Ok(())
    }

    /// Analyses `text` into units, and applies `suffix` to the last.
    pub(super) fn units(
        &mut self,
        at: usize,
        text: &str,
        suffix: Suffix,
        context: Context,
    ) -> Result<Vec<Unit>> {
        let analyzer = &self.schema.analyzer;
        let groups = analyzer.query_groups(text);
        self.count_words(groups.iter().map(Vec::len).sum())?;
        let analyze = |token: &Token| {
            let mut word = Word::default();
            analyzer.try_analyze(&text[token.start..token.end], &mut word, self.effort)?;
            self.effort.spend(50).map(|()| (token.ordinal, word))
        };
        // An error in what is excluded would hide rows that the user did not name.
        let typos = (self.options.fuzzy.is_none() || context.is_negated).then_some(0);
        let unit = |group: &Vec<_>| {
            Ok(Unit {
                words: group.iter().map(analyze).collect::<Result<_>>()?,
                prefix: None,
                typos,
            })
        };
        let mut units = groups.iter().map(unit).collect::<Result<Vec<_>>>()?;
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
    pub(super) fn words(&mut self, mut units: &[Unit], context: Context) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        while let Some(first) = units.first() {
            self.effort.spend(50)?;
            let Some((count, members)) = self.synonyms(units)? else {
                nodes.push(self.unit(first, 0, context));
                units = &units[1..];
                continue;
            };
            if members.iter().any(|member| member.len() > 1) {
                let purpose = "a synonym of several words is a phrase, which";
                self.schema.definition().require_full(purpose, "the places of words")?;
            }
            let exact = match &members[0][..] {
                [(_, term)] => Pattern::Term(term.clone()),
                _ => Pattern::OneOf(members[..1].to_vec()),
            };
            let has_typos = self.typos(first, &first.words[0].1) > 0;
            let is_plain_word =
                matches!(exact, Pattern::Term(_)) && first.prefix.is_none() && !has_typos;
            let group = self.pattern(Pattern::OneOf(members), Some(exact), context);
            let mut choices = vec![self.phrase_node(Phrase::word(group, context.fields), context)];
            // Synonyms only ever add rows to those that the words find without them.
            if !is_plain_word {
                let own = units[..count].iter().map(|unit| self.unit(unit, 0, context)).collect();
                let needs_all = self.options.match_all || context.needs_all;
                choices.push(if needs_all { Node::all(own) } else { Node::any(own) });
            }
            nodes.push(Node::any(choices));
            units = &units[count..];
        }
        Ok(nodes)
    }

    /// Finds the longest run at the start of `units` that has synonyms. Returns its number of units
    /// and its group's members, with the run itself first.
    fn synonyms(&mut self, units: &[Unit]) -> Result<Option<(usize, Vec<Sequence>)>> {
        let synonyms = &self.options.synonyms;
        if synonyms.is_empty() {
            return Ok(None);
        }
        let (mut typed, mut start, mut longest) = (Sequence::new(), Start::default(), None);
        'units: for (count, unit) in (1..).zip(units) {
            let first = typed.last().map_or(0, |(ordinal, _)| ordinal + 1);
            for (ordinal, word) in &unit.words {
                let term = (first + ordinal - unit.words[0].0, word.term.clone());
                let Some(next) = synonyms.step(start, typed.push_mut(term)) else { break 'units };
                start = next;
            }
            if synonyms.members(start).any(|member| *member != typed) {
                longest = Some((count, typed.len(), start));
            }
        }
        let members = longest.into_iter().flat_map(|(.., start)| synonyms.members(start));
        let mut others: Vec<&Sequence> = members.collect();
        self.used.synonym_words += typed.len() + others.iter().map(|m| m.len()).sum::<usize>();
        synonyms::check_words(self.used.synonym_words)?;
        let Some((count, terms, _)) = longest else { return Ok(None) };
        typed.truncate(terms);
        others.retain(|member| **member != typed);
        others.sort();
        others.dedup();
        Ok(Some((count, std::iter::once(typed).chain(others.into_iter().cloned()).collect())))
    }

    /// How many typing errors one word of `unit` may have.
    fn typos(&self, unit: &Unit, word: &Word) -> u8 {
        match unit.typos {
            Some(typos) => typos.min(2) as u8,
            None => self.options.fuzzy.unwrap_or(Fuzzy::DEFAULT).typos(&word.folded),
        }
    }

    /// The node for one unit without its synonyms: a word, or a phrase if it has several tokens.
    fn unit(&mut self, unit: &Unit, slop: u32, context: Context) -> Node {
        let mut parts = Vec::new();
        for (at, (ordinal, word)) in unit.words.iter().enumerate() {
            let prefix = if at + 1 == unit.words.len() { unit.prefix } else { None };
            let typos = self.typos(unit, word);
            let term = Pattern::Term(word.term.clone());
            let words = |is_prefix, typos, term| Pattern::Words {
                folded: word.folded.clone(),
                is_prefix,
                typos,
                term,
            };
            let pattern = match (prefix, typos) {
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
        self.phrase_node(Phrase { parts, slop, fields: context.fields }, context)
    }

    /// The node for a word or phrase, which is also recorded for highlighting unless it is negated.
    fn phrase_node(&mut self, phrase: Phrase, context: Context) -> Node {
        let node = match phrase.parts[..] {
            [(_, only)] => Node::Holds(only, phrase.fields),
            // `built-in` and `北京大学` are one word to the user, who asked for no phrase.
            _ if self.schema.layout.is_minimal => {
                let part = |part: &(u32, PatternId)| {
                    self.phrase_node(Phrase::word(part.1, phrase.fields), context)
                };
                return Node::all(phrase.parts.iter().map(part).collect());
            }
            _ => Node::Phrase(phrase.clone()),
        };
        if !context.is_negated {
            self.query.sought.push(phrase);
        }
        node
    }

    /// Interns a pattern, and makes it score unless it is negated.
    fn pattern(&mut self, pattern: Pattern, exact: Option<Pattern>, context: Context) -> PatternId {
        let pattern = self.query.intern(pattern);
        if !context.is_negated {
            self.query.score(pattern, context.fields, exact);
        }
        pattern
    }
}
