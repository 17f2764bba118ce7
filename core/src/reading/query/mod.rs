//! A query, from its text to a tree that says which rows match, and the patterns that score them.
//!
//! `lexer` and `parser` read the text, `filter` the JSON option, and `condition` the host's
//! `WHERE`. All give [`Node`]s. Nothing here reads a segment.

pub(crate) mod bookmark;
mod boost;
mod condition;
mod field_test;
mod filter;
mod fuzzy;
mod languages;
mod lexer;
mod matching;
mod names;
mod node;
mod options;
mod parser;
mod pattern;
mod prefix;
mod sort;
mod statistics;
mod substring;
mod synonyms;
mod value_filter;
mod value_list;
mod vectors;

use std::convert::Infallible;
use std::hash::Hash;
use std::ops::Range;

use hashbrown::HashMap;
use smallvec::{SmallVec, smallvec};

pub(crate) use self::bookmark::{After, Bookmark};
pub(crate) use self::boost::{Boost, Curve};
pub use self::condition::{Comparison, Condition};
use self::filter::parse as parse_filter;
pub(crate) use self::fuzzy::Fuzzy;
pub(crate) use self::languages::{Analyzers, Lexicon, is_searched_in};
pub(crate) use self::names::Names;
pub(crate) use self::node::{Fields, Node, Phrase};
pub(crate) use self::options::SearchOptions;
pub(crate) use self::pattern::{
    Alternative, Expansion, ExpansionId, Pattern, PatternId, Reach, Relation, Sequence, Words,
};
pub(crate) use self::sort::{Position, Sort, SortKey, SortValue};
pub(crate) use self::statistics::{Figures, Frequencies, Statistics};
pub use self::substring::{Case, Wildcards};
pub(crate) use self::substring::{Need, SubstringFilter, Symbols};
pub(crate) use self::synonyms::SynonymCache;
pub(crate) use self::value_filter::{Span, ValueFilter, Values};
use self::value_list::ValueList;
pub(crate) use self::vectors::VectorQuery;
use crate::Result;
use crate::common::effort::Effort;
use crate::schema::Schema;
use crate::storage::segment::hidden;
use crate::text::analysis::Word;

/// With up to this many entries, a list is searched faster than it is hashed.
const FEW: usize = 16;

/// The bytes of each word in a query's text that a suggestion may correct.
pub(crate) fn plain_words(
    schema: &Schema,
    text: &str,
    options: &SearchOptions,
) -> Vec<Range<usize>> {
    let mut pieces = vec![text];
    if !options.is_plain {
        let lexemes = lexer::lex(text, options.names(schema.definition()), options.prefix);
        pieces = lexer::sought_texts(&lexemes).collect();
    }
    let words = pieces.into_iter().flat_map(|piece| {
        let start = piece.as_ptr().addr() - text.as_ptr().addr();
        let groups = schema.analyzer.query_groups(piece).into_iter().filter(|own| own.len() == 1);
        groups.map(move |group| start + group[0].start..start + group[0].end)
    });
    // A stop word is spelt right even if no row has it.
    let mut word = Word::default();
    let may_be_wrong = |bytes: &Range<usize>| {
        schema.analyzer.analyze(&text[bytes.clone()], &mut word);
        !schema.analyzer.is_stop_word(&word)
    };
    words.filter(may_be_wrong).collect()
}

/// A distinct word that adds to the score: a *scoring clause*.
#[derive(Debug, Clone)]
pub(crate) struct Scored {
    /// Its term, or if it is a prefix or may be mistyped, the word as a query would spell it.
    pub name: String,
    /// The alternatives of all its mentions.
    pub pattern: Pattern,
    pub fields: Fields,
    /// How often the query asks for it.
    pub mentions: u32,
    pub is_stop_word: bool,
}

/// Two words that the query has side by side.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Neighbours {
    /// Each word's index in [`Query::scored`], and the expansion that is its term.
    pub words: [(usize, ExpansionId); 2],
    /// How far the second word's ordinal is from the first's.
    pub distance: u32,
}

/// A parsed query. Matching (`root`) and scoring (`scored`) are separate, and share `expansions`.
#[derive(Debug, Clone)]
pub(crate) struct Query {
    pub root: Node,
    /// The languages in which its text was read.
    pub analyzers: Analyzers,
    pub expansions: Distinct<Expansion>,
    pub patterns: Distinct<Pattern>,
    /// Each word that is not negated, once. It scores wherever a matching row holds it.
    pub scored: Vec<Scored>,
    pub neighbours: Vec<Neighbours>,
    /// The expansions that find the fields that are the whole query, or nearly.
    pub whole_field: SmallVec<[ExpansionId; 3]>,
    /// Each word and phrase that a highlight marks.
    pub sought: Vec<Phrase>,
    /// The text's required words, phrases and exclusions, even if it asks for nothing else. They
    /// apply to every ranking of a fused search.
    constraints: Vec<Node>,
    /// By pattern: the entries of `scored` that a row holds if it holds the pattern.
    implied: Vec<SmallVec<[usize; 2]>>,
}

/// A list without repeats, in which an entry's index is its id.
#[derive(Debug, Clone)]
pub(crate) struct Distinct<T> {
    entries: Vec<T>,
    /// The ids of the entries after the first [`FEW`].
    later: HashMap<T, usize>,
}

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), later: HashMap::new() }
    }
}

impl<T> std::ops::Deref for Distinct<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.entries
    }
}

impl<T: Clone + Eq + Hash> Distinct<T> {
    /// The id of `entry`, which is added if it is new.
    pub fn intern(&mut self, entry: T) -> usize {
        let next = self.entries.len();
        let id = match self.entries.iter().take(FEW).position(|known| *known == entry) {
            Some(id) => id,
            None if next < FEW => next,
            None => *self.later.entry(entry.clone()).or_insert(next),
        };
        if id == next {
            self.entries.push(entry);
        }
        id
    }
}

impl Query {
    /// A query that matches nothing.
    pub fn empty() -> Self {
        Self {
            root: Node::NONE,
            analyzers: Analyzers::new(),
            expansions: Distinct::default(),
            patterns: Distinct::default(),
            scored: Vec::new(),
            neighbours: Vec::new(),
            whole_field: SmallVec::new(),
            sought: Vec::new(),
            constraints: Vec::new(),
            implied: Vec::new(),
        }
    }

    /// The query `text`, then those of the option `also`, each within the option `filter`.
    /// Fails only past a limit: what does not parse is searched as words.
    pub fn parse_all(
        schema: &Schema,
        text: &str,
        options: &SearchOptions,
        lexicon: &dyn Lexicon,
        effort: &Effort<'_>,
    ) -> Result<Vec<Self>> {
        let (analyzers, fields) = languages::choose(schema, options.language, lexicon)?;
        let mut used = parser::Used::default();
        let parse = |text| {
            let reading = parser::Reading { analyzers: &analyzers, fields, lexicon };
            let mut query = parser::parse(schema, text, options, reading, &mut used, effort)?;
            query.analyzers.clone_from(&analyzers);
            if let Some(tag) = &options.tag_of_rows {
                let rows = query.rows_tagged(tag);
                query.constraints.push(rows.clone());
                query.require(rows);
            }
            for filter in &options.filters {
                query.require(filter.clone());
            }
            Ok(query)
        };
        std::iter::once(text).chain(options.also.iter().map(String::as_str)).map(parse).collect()
    }

    /// Whether reading its text may have asked the [`Lexicon`].
    pub fn depends_on_rows(&self, schema: &Schema) -> bool {
        schema.definition().language_field().is_some()
            || self.analyzers.len() > 1
            || self.analyzers.iter().any(|analyzer| !analyzer.has_one_term_per_word())
    }

    /// Whether it ranks rows, and does not just list or exclude them.
    pub fn has_words(&self) -> bool {
        !self.scored.is_empty()
    }

    /// The conditions on values, such as `status:open`, that every match meets.
    pub fn tests_of_values(&self) -> Vec<Node> {
        self.root.conjuncts().iter().filter(|node| node.is_of_values()).cloned().collect()
    }

    /// A query for every row that meets this one's constraints and the option `filter`.
    pub fn unranked(&self, options: &SearchOptions) -> Self {
        let mut query = Self::empty();
        query.root = Node::all(options.filters.clone());
        query.constrain_by(self);
        query
    }

    /// Narrows the matches to those that meet the constraints of `other`, which add to no score.
    pub fn constrain_by(&mut self, other: &Self) {
        for node in &other.constraints {
            let node = self.adopt(node, other);
            self.require(node);
        }
    }

    /// Narrows the matches to the rows that hold any of `terms`, which must be distinct, and scores
    /// those.
    pub fn with_any_of(mut self, terms: Vec<String>) -> Self {
        let holds = |term: String| {
            let (pattern, fields) = (self.pattern_of_term(term.clone()), Fields::ALL);
            self.imply(pattern, self.scored.len());
            self.scored.push(Scored {
                name: term,
                pattern: self.patterns[pattern].clone(),
                fields,
                mentions: 1,
                is_stop_word: false,
            });
            self.sought.push(Phrase::word(pattern, fields));
            Node::Holds(pattern, fields)
        };
        let any = Node::any(terms.into_iter().map(holds).collect());
        self.require(any);
        self
    }

    /// The pattern for all forms of a term, and nothing else.
    pub fn pattern_of_term(&mut self, term: String) -> PatternId {
        let alternative = self.alternative(Expansion::Term(term), Relation::Typed);
        self.patterns.intern(smallvec![alternative])
    }

    /// The rows whose column of languages has this tag.
    fn rows_tagged(&mut self, tag: &str) -> Node {
        Node::Holds(self.pattern_of_term(hidden::of_language(tag)), Fields::ALL)
    }

    fn alternative(&mut self, expansion: Expansion, relation: Relation) -> Alternative {
        Alternative { expansion: self.expansions.intern(expansion), relation }
    }

    /// Copies a node of another query.
    fn adopt(&mut self, node: &Node, from: &Self) -> Node {
        let copy = |node: &Node, mut children: Vec<Node>| {
            Ok::<_, Infallible>(match node {
                Node::All(_) => Node::All(children),
                Node::Any(_) => Node::Any(children),
                Node::AtLeast(count, _) => Node::AtLeast(*count, children),
                Node::Not(_) => children.remove(0).not(),
                Node::Holds(id, fields) => Node::Holds(self.adopt_pattern(*id, from), *fields),
                Node::Phrase(phrase) => Node::Phrase(self.adopt_phrase(phrase, from)),
                other => other.clone(),
            })
        };
        let Ok(copy) = node.fold(copy);
        copy
    }

    pub fn adopt_phrase(&mut self, phrase: &Phrase, from: &Self) -> Phrase {
        let parts = phrase.parts.iter().map(|&(at, id)| (at, self.adopt_pattern(id, from)));
        Phrase { parts: parts.collect(), ..*phrase }
    }

    fn adopt_pattern(&mut self, id: PatternId, from: &Self) -> PatternId {
        let adopt = |other: &Alternative| {
            self.alternative(from.expansions[other.expansion].clone(), other.relation)
        };
        let pattern = from.patterns[id].iter().map(adopt).collect();
        self.patterns.intern(pattern)
    }

    /// Records that every row that holds `pattern` holds an entry of `scored`.
    fn imply(&mut self, pattern: PatternId, scored: usize) {
        self.implied.resize(self.patterns.len(), SmallVec::new());
        if !self.implied[pattern].contains(&scored) {
            self.implied[pattern].push(scored);
        }
    }

    /// The entries of `scored` that every row holds that holds `pattern` in one of `fields`.
    pub fn implied_by(&self, pattern: PatternId, fields: Fields) -> impl Iterator<Item = usize> {
        let implied = self.implied.get(pattern).into_iter().flatten().copied();
        implied.filter(move |&at| self.scored[at].fields.covers(fields))
    }

    /// Makes every match score 0.
    pub fn stop_ranking(&mut self) {
        (self.scored, self.neighbours, self.whole_field, self.implied) = Default::default();
    }

    /// Narrows the matches to those of `node` too.
    pub fn require(&mut self, node: Node) {
        self.root = Node::all(vec![std::mem::replace(&mut self.root, Node::EVERY), node]);
    }
}
