//! Turns the words and phrases of a query into patterns, with their prefixes and typing errors, and
//! records which of them score and which are highlighted.

use hashbrown::HashSet;

use super::senses::Sense;
use super::signals::OwnTerms;
use super::{Context, Operand, Parser, too_long};
use crate::Result;
use crate::common::limits;
use crate::reading::query::lexer::{self, Item, Suffix};
use crate::reading::query::matching::Matching;
use crate::reading::query::{
    Expansion, ExpansionId, FEW, Fuzzy, Node, Pattern, PatternId, Phrase, Reach, Relation, Scored,
    Sequence, Words, field_test,
};
use crate::text::analysis::{Analyzer, Needle, Token, Word, is_loosely_joined};

/// A longer query is a pasted text, whose later words cost more to try joined and split than they
/// could find.
const WORDS_WITH_VARIANTS: usize = 100;

/// What the user would call one word: tokens that must be found together.
pub(super) struct Unit {
    /// Each with its ordinal.
    pub words: Vec<(u32, Word)>,
    /// The [senses](Parser::senses) of each word.
    senses: Vec<Vec<Sense>>,
    /// Whether a `*` before it lets its first word be the end of a longer one.
    pub has_open_start: bool,
    /// Its text without punctuation, if it may have variants.
    pub squashed: Option<String>,
    /// The terms of its other spellings, in any of the query's languages.
    pub spellings: Vec<Sequence>,
    /// Whether its words may also stand apart, if it may have variants.
    is_loose: bool,
    pub ending: Ending,
    /// The typing errors allowed in each word. `None` leaves that to the word's length.
    typos: Option<u32>,
    quoting: Quoting,
}

impl Unit {
    /// Its words, with their ordinals, as one of the query's analyzers has them.
    pub fn words_in(&self, language: usize) -> impl Iterator<Item = (u32, &Word)> {
        self.words.iter().zip(&self.senses).map(move |((ordinal, word), senses)| {
            let sense = senses.iter().find(|sense| sense.language == language);
            (*ordinal, sense.map_or(word, |sense| &sense.word))
        })
    }

    /// If it is one word, that word with the term that it most likely has in a language.
    pub fn likeliest_in(&self, language: usize) -> Option<&Word> {
        let ([(_, word)], [senses]) = (&self.words[..], &self.senses[..]) else { return None };
        let sense = senses.iter().find(|sense| sense.language == language && sense.is_likeliest);
        Some(sense.map_or(word, |sense| &sense.word))
    }
}

/// Whether a unit's last word is a prefix.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Finished,
    /// It has a `*`.
    Prefix,
    /// It may be complete, so its other forms match too.
    BeingTyped,
}

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    Unquoted,
    AsWritten,
    /// In any of its forms, with up to so many other words between.
    Near(u32),
}

impl Parser<'_> {
    /// The operands of one item. `at` is the index of its lexeme.
    pub(super) fn item(
        &mut self,
        at: usize,
        item: Item<'_>,
        context: Context,
    ) -> Result<Vec<Operand>> {
        match item {
            Item::Every => {
                self.count_words(1)?;
                self.has_every |= !context.is_negated;
                Ok(vec![Node::EVERY.into()])
            }
            Item::Values(name, tests) => {
                self.count_words(lexer::tests(tests).count())?;
                self.has_every = true;
                let field = self.options.names(self.schema.definition()).value_field(name)?;
                let node = field.map(|field| field_test::parse(field, lexer::tests(tests)));
                Ok(vec![node.unwrap_or(Node::NONE).into()])
            }
            Item::Words(text, suffix) => {
                let units = self.units(at, text, suffix, context)?;
                self.words(&units, context)
            }
            Item::Phrase(text, suffix) => {
                let units = self.units(usize::MAX, text, Suffix::None, context)?;
                let (words, senses): (Vec<_>, _) = units
                    .into_iter()
                    .flat_map(|unit| unit.words.into_iter().zip(unit.senses))
                    .unzip();
                if words.len() > 1 {
                    self.schema.definition().require_full("a phrase", "the places of words")?;
                }
                let (ending, quoting) = match suffix {
                    Suffix::None => (Ending::Finished, Quoting::AsWritten),
                    Suffix::Prefix => (Ending::Prefix, Quoting::AsWritten),
                    Suffix::Tilde(slop) => (Ending::Finished, Quoting::Near(slop.unwrap_or(0))),
                };
                let unit = Unit {
                    words,
                    senses,
                    has_open_start: false,
                    squashed: None,
                    spellings: Vec::new(),
                    is_loose: false,
                    ending,
                    typos: Some(0),
                    quoting,
                };
                let operand = || self.unit(&unit, Pattern::new(), context);
                Ok(Vec::from_iter((!unit.words.is_empty()).then(operand)))
            }
        }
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
        let analyzer = self.reading.analyzers[0];
        let mut units = Vec::new();
        for group in analyzer.query_groups(text) {
            self.count_words(group.len())?;
            self.signals.words += group.len();
            let analyze = |token: &Token| {
                let mut word = Word::default();
                analyzer.try_analyze(&text[token.start..token.end], &mut word, self.effort)?;
                self.effort.spend(50).map(|()| (token.ordinal, word))
            };
            let range = group[0].start..group[group.len() - 1].end;
            let written = &text[range.clone()];
            let has_open_start =
                !self.options.is_plain && matches!(&text[..group[0].start], "*" | "＊");
            let has_variants = self.options.variants
                && !has_open_start
                && self.signals.words <= WORDS_WITH_VARIANTS
                && written.len() <= limits::WORD_BYTES;
            let (mut squashed, mut spellings) = (has_variants.then(String::new), Vec::new());
            if let Some(squashed) = &mut squashed {
                analyzer.squash(written, squashed);
                let in_language = |own: &Analyzer| own.other_spellings(text, range.clone());
                spellings.extend(self.reading.analyzers.iter().flat_map(in_language));
            }
            let words: Vec<_> = group.iter().map(analyze).collect::<Result<_>>()?;
            units.push(Unit {
                senses: words.iter().map(|(_, word)| self.senses(word)).collect::<Result<_>>()?,
                words,
                has_open_start,
                squashed,
                spellings,
                // Whoever excludes `heat-pump` still wants the rows that have its words apart.
                is_loose: !context.is_negated && is_loosely_joined(text, &group),
                ending: Ending::Finished,
                // An error in what is excluded would hide rows that the user did not name.
                typos: (self.options.fuzzy.is_none() || context.is_negated).then_some(0),
                quoting: Quoting::Unquoted,
            });
        }
        if let Some(last) = units.last_mut() {
            if self.prefix_at == Some(at) {
                last.ending = Ending::BeingTyped;
            } else if suffix == Suffix::Prefix {
                (last.ending, last.squashed) = (Ending::Prefix, None);
            }
            if let Suffix::Tilde(typos) = suffix {
                last.typos = typos;
            }
            if !context.is_negated {
                self.add_text(text);
            }
        }
        Ok(units)
    }

    /// An operand for each of some units that stand side by side.
    pub(super) fn words(&mut self, units: &[Unit], context: Context) -> Result<Vec<Operand>> {
        let others = self.alternatives(units)?;
        let operand = |(unit, others): (&Unit, Pattern)| {
            self.effort.spend(100 * unit.words.len() + 10 * others.len())?;
            Ok(self.unit(unit, others, context))
        };
        units.iter().zip(others).map(operand).collect()
    }

    /// The operand for one unit: a word, or a phrase if it has several tokens, or else any of
    /// `others`.
    fn unit(&mut self, unit: &Unit, others: Pattern, context: Context) -> Operand {
        let lone = match &unit.words[..] {
            [(_, word)] if unit.quoting == Quoting::Unquoted && !unit.has_open_start => Some(word),
            _ => None,
        };
        let is_stop_word = lone.is_some_and(|word| self.is_stop_word(word));
        let (mut parts, mut clauses) = (Vec::<(u32, PatternId)>::new(), Vec::new());
        for (number, (ordinal, word)) in (1..).zip(&unit.words) {
            let ending = if number == unit.words.len() { unit.ending } else { Ending::Finished };
            let typos = self.typos_in(unit, word);
            let is_whole = unit.quoting == Quoting::AsWritten;
            let (senses, is_open) = (&unit.senses[number - 1], number == 1 && unit.has_open_start);
            let own = match is_open {
                true => self.pattern_within(word, ending),
                false => self.pattern((word, senses), ending, typos, is_whole),
            };
            let mut scored = match ending {
                Ending::Finished if is_whole => self.pattern((word, senses), ending, 0, false),
                _ => own.clone(),
            };
            extend(&mut scored, &others);
            let matched = if unit.words.len() == 1 && !is_whole { scored.clone() } else { own };
            let (distance, pattern) =
                (ordinal - unit.words[0].0, self.query.patterns.intern(matched));
            let mut neighbour = None;
            if !context.is_negated {
                let first = scored[0].expansion;
                let clause = self.score(word, (is_open, ending, typos), scored, context);
                self.query.imply(pattern, clause);
                clauses.push(clause);
                // Every match of a quoted phrase has its words side by side.
                let may_neighbour =
                    unit.quoting == Quoting::Unquoted && ending != Ending::Prefix && !is_open;
                neighbour = may_neighbour.then(|| (clause, self.own_terms(first, senses)));
            }
            self.follow_with(neighbour, parts.last().map_or(1, |before| distance - before.0));
            parts.push((distance, pattern));
        }

        let slop = if let Quoting::Near(slop) = unit.quoting { slop } else { 0 };
        let is_lone = is_stop_word && unit.ending == Ending::Finished && !context.is_signed;
        let apart = self.keywords_apart(unit, &parts, context);
        let phrase =
            self.phrase_node(Phrase { parts, slop, fields: context.fields }, is_lone, context);
        // A row that has the phrase has its keywords too.
        let mut node = apart.unwrap_or(phrase);
        if unit.words.len() > 1 && !others.is_empty() {
            let others = self.query.patterns.intern(others);
            clauses.into_iter().for_each(|clause| self.query.imply(others, clause));
            let others = self.phrase_node(Phrase::word(others, context.fields), false, context);
            node = Node::any(vec![node, others]);
        }
        let is_being_typed = unit.ending == Ending::BeingTyped;
        let keyword = lone.filter(|_| self.options.matching == Matching::Keywords);
        let spared_by = keyword.map_or(0, |word| self.doing_without(word, is_being_typed));
        let word = lone.map(|word| (word.term.clone(), context.fields));
        Operand { node, spared_by, is_being_typed, word }
    }

    /// The node for the rows that have a unit's keywords in any order, if it is loose and has several.
    /// `built-in` and `e-mail` have one, and mean nothing apart.
    fn keywords_apart(
        &mut self,
        unit: &Unit,
        parts: &[(u32, PatternId)],
        context: Context,
    ) -> Option<Node> {
        if !unit.is_loose || unit.squashed.is_none() {
            return None;
        }
        let is_keyword = |word: &Word| word.folded.chars().count() > 1 && !self.is_stop_word(word);
        let keywords = unit.words.iter().zip(parts).filter(|((_, word), _)| is_keyword(word));
        let keywords: Vec<_> =
            keywords.map(|(_, part)| Phrase::word(part.1, context.fields)).collect();
        let has_several = keywords.len() > 1;
        let nodes = keywords.into_iter().map(|word| self.phrase_node(word, false, context));
        has_several.then(|| Node::all(nodes.collect()))
    }

    /// How many typing errors a word of a unit may have.
    pub(super) fn typos_in(&self, unit: &Unit, word: &Word) -> u8 {
        match unit.typos {
            Some(typos) => typos.min(2) as u8,
            None => self.options.fuzzy.unwrap_or(Fuzzy::DEFAULT).typos(&word.folded),
        }
    }

    /// The pattern for a word without its synonyms and variants. The word itself comes first.
    /// `is_whole` takes only whole words as written.
    fn pattern(
        &mut self,
        (word, senses): (&Word, &[Sense]),
        ending: Ending,
        typos: u8,
        is_whole: bool,
    ) -> Pattern {
        let takes_forms = ending != Ending::Prefix && !is_whole;
        let words = |reach| {
            let except = takes_forms.then(|| word.term.clone());
            Expansion::Words(Words { folded: word.folded.clone(), reach, is_whole, except })
        };
        let itself = if takes_forms { self.forms(word) } else { words(Reach::Same) };
        let (mut pattern, is_prefix) = (Pattern::new(), ending != Ending::Finished);
        pattern.push(self.query.alternative(itself, Relation::Typed));
        // Even as written, `&` is another word in each language.
        for sense in
            senses.iter().skip(1).filter(|own| takes_forms || own.word.folded != word.folded)
        {
            let forms = self.forms(&sense.word);
            pattern.push(self.query.alternative(forms, Relation::Typed));
        }
        if is_prefix {
            pattern.push(self.query.alternative(words(Reach::Longer), Relation::Typed));
            let respelled = self.reading.analyzers.iter().filter_map(|own| own.respelled(word));
            for needle in respelled.filter(|_| !is_whole) {
                pattern.push(self.query.alternative(Expansion::Within(needle), Relation::Typed));
            }
        }
        // Words with one error are much quicker to find, and often leave the others no chance.
        for typos in 1..=typos {
            let mistyped = words(Reach::Mistyped { typos, is_prefix });
            pattern.push(self.query.alternative(mistyped, Relation::Mistyped));
        }
        pattern
    }

    /// The expansion for all forms of a word's term.
    fn forms(&self, word: &Word) -> Expansion {
        match self.options.is_natural {
            true => Expansion::Forms(word.clone()),
            false => Expansion::Term(word.term.clone()),
        }
    }

    /// The expansions that are a word's own term in each language. `first` is that of its pattern.
    fn own_terms(&mut self, first: ExpansionId, senses: &[Sense]) -> OwnTerms {
        let mut terms = OwnTerms::from_iter(senses.is_empty().then_some(first));
        for sense in senses.iter().filter(|sense| sense.is_likeliest) {
            let forms = self.forms(&sense.word);
            terms.push(self.query.expansions.intern(forms));
        }
        terms
    }

    /// The pattern for a word with a `*` before it.
    fn pattern_within(&mut self, word: &Word, ending: Ending) -> Pattern {
        let needle = if ending == Ending::Finished { Needle::End } else { Needle::Inside };
        let within = Expansion::Within(needle(word.folded.clone()));
        Pattern::from_iter([self.query.alternative(within, Relation::Typed)])
    }

    /// Makes a word score, or widens its scoring clause if it has one. Returns the clause's index.
    fn score(
        &mut self,
        word: &Word,
        (is_open, ending, typos): (bool, Ending, u8),
        pattern: Pattern,
        context: Context,
    ) -> usize {
        let is_prefix = ending != Ending::Finished;
        let star = if is_prefix { "*" } else { "" };
        let name = match (is_prefix, typos) {
            _ if is_open => ["*", &word.folded, star].concat(),
            (false, 0) => word.term.clone(),
            _ => [&word.folded, star, ["", "~1", "~2"][usize::from(typos)]].concat(),
        };
        self.signals.ends_in_prefix = is_prefix;
        self.signals.ends_in_letter = word.folded.chars().nth(1).is_none();
        self.signals.has_typos |= typos > 0 && !is_open;
        let is_stop_word = !is_prefix && !is_open && self.is_stop_word(word);
        let (at, fields) =
            (self.scored_keys.intern((name.clone(), ending != Ending::Prefix)), context.fields);
        if let Some(earlier) = self.query.scored.get_mut(at) {
            extend(&mut earlier.pattern, &pattern);
            earlier.fields = earlier.fields.union(fields);
            earlier.mentions += 1;
            earlier.is_stop_word &= is_stop_word;
        } else {
            self.query.scored.push(Scored { name, pattern, fields, mentions: 1, is_stop_word });
        }
        at
    }

    /// The node for a word or phrase, which is also recorded for highlighting unless it is negated.
    fn phrase_node(&mut self, phrase: Phrase, is_lone_stop_word: bool, context: Context) -> Node {
        let node = match phrase.parts[..] {
            [(_, only)] => Node::Holds(only, phrase.fields),
            // `built-in` and `北京大学` are one word to the user, who asked for no phrase.
            _ if self.schema.layout.is_minimal => {
                let part = |part: &(u32, PatternId)| {
                    self.phrase_node(Phrase::word(part.1, phrase.fields), false, context)
                };
                return Node::all(phrase.parts.iter().map(part).collect());
            }
            _ => Node::Phrase(phrase.clone()),
        };
        match (context.is_negated, is_lone_stop_word) {
            (true, _) => {}
            (false, true) => self.lone_stop_words.push(phrase),
            (false, false) => self.query.sought.push(phrase),
        }
        node
    }
}

/// Adds the alternatives that `pattern` lacks.
fn extend(pattern: &mut Pattern, more: &Pattern) {
    if pattern.len() + more.len() > FEW {
        let mut known: HashSet<_> = pattern.iter().copied().collect();
        return pattern.extend(more.iter().copied().filter(|&other| known.insert(other)));
    }
    for other in more {
        if !pattern.contains(other) {
            pattern.push(*other);
        }
    }
}
