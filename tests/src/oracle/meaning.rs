//! What a query means, as `docs/queries.md` has it: which rows match, what scores, what is marked.

use std::collections::{BTreeMap, BTreeSet};

use super::lexicon::{Lexicon, Text, WordId, WordSet, letters_of};
use super::pattern::Pattern;
use super::query::{Atom, Clause, Matching, Occur, Query};
use super::words::Unit;
use super::{Row, Settings};

/// One summand of the score.
pub(super) struct Summand {
    /// As `inlay_explain` shows it.
    pub name: String,
    /// Tells `run*` from `run` under the option `prefix`, which are shown alike.
    pub takes_stem: bool,
    pub pattern: Pattern,
    pub fields: BTreeSet<usize>,
    pub mentions: usize,
    pub is_stop_word: bool,
}

/// Two words that the query has side by side.
pub(super) struct Neighbours {
    pub summands: [usize; 2],
    pub forms: [WordSet; 2],
}

/// The query as one text, to compare with whole fields.
#[derive(Default)]
pub(super) struct Whole {
    pub letters: String,
    pub is_prefix: bool,
    pub has_typos: bool,
    pub ends_in_typed_letter: bool,
}

#[derive(Clone)]
pub(super) enum Rule {
    Holds(Pattern, Option<usize>),
    /// Words in order, with at most so many others between them.
    Phrase(Vec<WordSet>, usize, Option<usize>),
    /// So many of these.
    AtLeast(usize, Vec<Rule>),
    Not(Box<Rule>),
}

pub(super) struct Meaning {
    rule: Rule,
    pub summands: Vec<Summand>,
    pub neighbours: Vec<Neighbours>,
    pub whole: Option<Whole>,
    /// What a highlight marks.
    sought: Vec<Rule>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub field: Option<usize>,
    pub is_negated: bool,
    /// Whether the atom itself has a sign or `NOT`.
    pub is_signed: bool,
}

/// A rule that a list may do without, and its [`Unit::lone_word`].
type Optional = (Rule, Option<(String, bool)>);

pub(super) struct Reader<'a> {
    pub query: &'a Query,
    pub settings: &'a Settings,
    pub lexicon: &'a Lexicon,
    /// How many summands there will be in the end.
    pub all_summands: usize,
    /// Atoms with words that are still to come, and the words so far.
    pub left: usize,
    pub words: usize,
    /// Whether the query is one word, with no sign or field.
    pub is_one_word: bool,
    has_every: bool,
    has_or: bool,
    pub summands: Vec<Summand>,
    pub neighbours: Vec<Neighbours>,
    /// The last word's summand and forms, if the next may be its neighbour.
    pub previous: Option<(usize, WordSet)>,
    pub whole: Whole,
    pub sought: Vec<Rule>,
    pub lone_stop_words: Vec<Rule>,
}

impl Meaning {
    /// `like` are the stems that the option of that name has chosen.
    pub fn new(
        query: &Query,
        settings: &Settings,
        lexicon: &Lexicon,
        like: Option<&[String]>,
    ) -> Self {
        let plain;
        let clauses = if query.plain {
            let text = query.text();
            let word = |run: &str| {
                let words = run.split(|c: char| !c.is_ascii_alphabetic()).filter(|w| !w.is_empty());
                let words: Vec<String> = words.map(str::to_owned).collect();
                let inside = run.trim_matches(|c: char| !c.is_ascii_alphabetic());
                let is_loose = inside.split('-').eq(&words);
                let atom = if is_loose { Atom::Joined } else { Atom::Name };
                (!words.is_empty()).then_some((Occur::Bare, atom(words)))
            };
            plain = text.split([' ', '"', '(', ')', '*']).filter_map(word).collect::<Vec<_>>();
            &plain
        } else {
            &query.clauses
        };
        let left = clauses.iter().map(|clause| clause.1.worded_atoms()).sum();
        let lone = match &clauses[..] {
            [(Occur::Bare, Atom::Group(branches))] => branches.concat().concat(),
            _ => clauses.clone(),
        };
        let is_one_word = match &lone[..] {
            [(Occur::Bare, Atom::Joined(words))] => words.len() == 1,
            [(Occur::Bare, atom)] => {
                matches!(atom, Atom::Word(_) | Atom::Prefix(_) | Atom::Typos(..))
            }
            _ => false,
        };
        let read = |all_summands| {
            let (summands, neighbours, previous, whole, sought, lone_stop_words) =
                Default::default();
            let (words, has_every, has_or) = Default::default();
            let mut reader = Reader {
                query,
                settings,
                lexicon,
                all_summands,
                is_one_word,
                left,
                words,
                has_every,
                has_or,
                summands,
                neighbours,
                previous,
                whole,
                sought,
                lone_stop_words,
            };
            (reader.group(&[vec![clauses.clone()]], Place::default()), reader)
        };
        // A form's closeness depends on the number of words, which a first reading tells.
        let (mut rule, mut reader) = read(read(0).1.summands.len());
        let has_whole = !query.textbook && !reader.has_or && !reader.summands.is_empty();
        if let Some(stems) = like {
            let any = stems.iter().map(|stem| reader.liked(stem)).collect();
            rule = Rule::all(vec![rule, Rule::AtLeast(1, any)]);
        } else if reader.summands.is_empty() && !reader.has_every {
            rule = Rule::AtLeast(1, Vec::new());
        }
        let Reader { summands, neighbours, mut whole, sought, lone_stop_words, .. } = reader;
        whole.letters = letters_of(&whole.letters);
        whole.is_prefix &= whole.letters.len() >= 3;
        let sought = if sought.is_empty() { lone_stop_words } else { sought };
        Self { rule, summands, neighbours, whole: has_whole.then_some(whole), sought }
    }

    pub fn matches(&self, row: &Row) -> bool {
        self.rule.matches(row)
    }

    /// The positions in a text that a highlight marks.
    pub fn marks(&self, text: &Text, lexicon: &Lexicon) -> BTreeSet<usize> {
        let mut marks = BTreeSet::new();
        for rule in &self.sought {
            match rule {
                Rule::Holds(pattern, _) => {
                    let found = pattern.iter().flat_map(|way| way.find(text, lexicon));
                    marks.extend(found.flat_map(|(positions, ..)| positions));
                }
                Rule::Phrase(words, slop, _) => {
                    let starts = 0..text.words.len();
                    marks.extend(
                        starts.filter_map(|at| nearest(words, *slop, &text.words, at)).flatten(),
                    );
                }
                _ => unreachable!("only words and phrases are sought"),
            }
        }
        marks
    }
}

/// The positions of a phrase that starts at `start`, each word as early as it can be.
fn nearest(words: &[WordSet], slop: usize, text: &[WordId], start: usize) -> Option<Vec<usize>> {
    let mut positions = (words[0][text[start]] > 0.0).then(|| vec![start])?;
    let end = text.len().min(start + words.len() + slop);
    for word in &words[1..] {
        positions.push((positions[positions.len() - 1] + 1..end).find(|&at| word[text[at]] > 0.0)?);
    }
    Some(positions)
}

impl Rule {
    pub fn all(rules: Vec<Self>) -> Self {
        Self::AtLeast(rules.len(), rules)
    }

    fn matches(&self, row: &Row) -> bool {
        let fields = |only: &Option<usize>| only.map_or(&row.0[..], |at| &row.0[at..=at]).iter();
        match self {
            Self::Holds(pattern, only) => {
                fields(only).any(|text| pattern.iter().any(|way| way.is_in(text)))
            }
            Self::Phrase(words, slop, only) => fields(only).any(|Text { words: text, .. }| {
                (0..text.len()).any(|at| nearest(words, *slop, text, at).is_some())
            }),
            Self::AtLeast(count, rules) => {
                rules.iter().filter(|rule| rule.matches(row)).take(*count).count() == *count
            }
            Self::Not(rule) => !rule.matches(row),
        }
    }
}

impl Atom {
    fn worded_atoms(&self) -> usize {
        match self {
            Self::Every => 0,
            Self::Field(_, atom) => atom.worded_atoms(),
            Self::Group(branches) => {
                branches.iter().flatten().flatten().map(|c| c.1.worded_atoms()).sum()
            }
            _ => 1,
        }
    }

    pub(super) fn is_quoted(&self) -> bool {
        match self {
            Self::Field(_, atom) => atom.is_quoted(),
            atom => matches!(atom, Self::Phrase(_) | Self::Near(..) | Self::PhrasePrefix(_)),
        }
    }

    fn is_star(&self) -> bool {
        matches!(self, Self::Every) || matches!(self, Self::Field(_, atom) if atom.is_star())
    }

    fn only_excludes(&self) -> bool {
        let Self::Group(branches) = self else { return false };
        branches.iter().flatten().flatten().all(|c| matches!(c.0, Occur::Excluded | Occur::Not))
    }
}

impl Reader<'_> {
    fn group(&mut self, branches: &[Vec<Vec<Clause>>], place: Place) -> Rule {
        let (mut any, mut all) = (Vec::new(), Vec::new());
        let place = Place { is_signed: false, ..place };
        self.has_or |= branches.len() > 1 && !place.is_negated;
        for lists in branches {
            any.push(Rule::all(
                lists.iter().map(|list| self.list(list, place, &mut all)).collect(),
            ));
        }
        all.push(Rule::AtLeast(1, any));
        Rule::all(all)
    }

    fn list(&mut self, clauses: &[Clause], place: Place, of_group: &mut Vec<Rule>) -> Rule {
        let (mut required, mut optional, mut narrowing) = (Vec::new(), Vec::new(), Vec::new());
        let is_plain = |(occur, atom): &Clause| {
            *occur == Occur::Bare
                && matches!(
                    atom,
                    Atom::Word(_)
                        | Atom::Prefix(_)
                        | Atom::Within(..)
                        | Atom::Typos(..)
                        | Atom::Joined(_)
                        | Atom::Name(_)
                )
        };
        let mut star = None;
        self.previous = None;
        for run in clauses.chunk_by(|a, b| is_plain(a) && is_plain(b)) {
            let (occur, atom) = &run[0];
            if is_plain(&run[0]) {
                let units: Vec<Unit> = run.iter().map(|own| self.unit(&own.1, place)).collect();
                let words = units.iter().map(Unit::lone_word);
                optional.extend(self.words(&units, place).into_iter().zip(words));
                continue;
            }
            let is_negated = place.is_negated != matches!(occur, Occur::Excluded | Occur::Not);
            let inner = Place { is_negated, is_signed: *occur != Occur::Bare, ..place };
            let (rule, word) = self.atom(atom, inner);
            match occur {
                Occur::Excluded => of_group.push(Rule::Not(rule.into())),
                Occur::Not => narrowing.push(Rule::Not(rule.into())),
                _ if atom.only_excludes() => narrowing.push(rule),
                Occur::Bare if atom.is_star() => star = Some((rule, None)),
                Occur::Bare if !atom.is_quoted() => optional.push((rule, word)),
                _ => required.push(rule),
            }
        }
        self.previous = None;
        let is_keyword = |own: &Optional| match &own.1 {
            Some((start, true)) => !self.lexicon.starts_stop_word(start),
            Some((word, false)) => !self.lexicon.is_stop_word(word),
            None => true,
        };
        let is_being_typed = |own: &Optional| matches!(own.1, Some((_, true)));
        if self.query.matching == Matching::Keywords {
            if !required.is_empty() || optional.iter().any(is_keyword) {
                optional.retain(is_keyword);
            } else if optional.iter().any(is_being_typed) {
                optional.retain(is_being_typed);
            }
        }
        optional.extend(star.filter(|_| optional.is_empty()));
        if !optional.is_empty() && (required.is_empty() || self.query.matching != Matching::Any) {
            required.push(self.enough_of(optional));
        }
        required.extend(narrowing);
        Rule::all(required)
    }

    /// As many as the option `match` asks for. It counts only among plain words.
    fn enough_of(&self, optional: Vec<Optional>) -> Rule {
        let needed = |words: usize| match self.query.matching {
            Matching::Count(count) => count.min(words),
            Matching::Percent(percent) => (percent * words / 100).max(1),
            Matching::All | Matching::Keywords => words,
            Matching::Any => 1,
        };
        if !matches!(self.query.matching, Matching::Count(_) | Matching::Percent(_)) {
            let rules: Vec<Rule> = optional.into_iter().map(|own| own.0).collect();
            return Rule::AtLeast(needed(rules.len()), rules);
        }
        let mut by_stem = BTreeMap::<_, Vec<Rule>>::new();
        for (rule, word) in optional {
            by_stem.entry(word.map(|word| self.lexicon.stem(&word.0))).or_default().push(rule);
        }
        let words = by_stem.into_values().map(|mentions| Rule::AtLeast(1, mentions));
        Rule::AtLeast(needed(words.len()), words.collect())
    }

    fn atom(&mut self, atom: &Atom, place: Place) -> Optional {
        match atom {
            Atom::Every => {
                self.has_every |= !place.is_negated;
                (Rule::all(Vec::new()), None)
            }
            Atom::Field(name, atom) => {
                let field = self.settings.fields.iter().position(|field| field.0 == *name);
                self.atom(atom, Place { field, ..place })
            }
            Atom::Group(branches) => (self.group(branches, place), None),
            _ => {
                let units = [self.unit(atom, place)];
                (self.words(&units, place).remove(0), units[0].lone_word())
            }
        }
    }
}
