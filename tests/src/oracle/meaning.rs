//! What a query means, as `docs/queries.md` has it: which rows match, what scores, what is marked.

use std::collections::BTreeSet;

use super::lexicon::{Lexicon, WordId, WordSet, is_near};
use super::query::{Atom, Clause, Occur, Query};
use super::{Row, Settings};

/// Any of several runs of words.
#[derive(Clone)]
pub(super) struct Pattern(Vec<Vec<WordSet>>);

/// One summand of the score.
pub(super) struct Summand {
    /// As `inlay_explain` shows it.
    pub name: String,
    /// Tells `run*` from `run` under the option `prefix`, which are shown alike.
    takes_stem: bool,
    pub pattern: Pattern,
    /// The word as typed, if the pattern stands for others too.
    pub exact: Option<Pattern>,
    pub fields: BTreeSet<usize>,
}

enum Rule {
    Holds(Pattern, Option<usize>),
    /// Words in order, with at most so many others between them.
    Phrase(Vec<WordSet>, usize, Option<usize>),
    All(Vec<Rule>),
    Any(Vec<Rule>),
    Not(Box<Rule>),
}

pub(super) struct Meaning {
    rule: Rule,
    pub summands: Vec<Summand>,
    /// What is not negated.
    sought: Vec<Rule>,
}

/// Words that are found together.
struct Unit {
    words: Vec<String>,
    has_star: bool,
    is_being_typed: bool,
    /// `None` leaves it to each word's length.
    typos: Option<usize>,
    slop: usize,
}

#[derive(Clone, Copy, Default)]
struct Place {
    field: Option<usize>,
    is_negated: bool,
}

struct Reader<'a> {
    query: &'a Query,
    settings: &'a Settings,
    lexicon: &'a Lexicon,
    /// Atoms with words that are still to come.
    left: usize,
    has_every: bool,
    summands: Vec<Summand>,
    sought: Vec<Rule>,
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
                (!words.is_empty()).then_some((Occur::Bare, Atom::Joined(words)))
            };
            plain = text.split([' ', '"', '(', ')', '*']).filter_map(word).collect::<Vec<_>>();
            &plain
        } else {
            &query.clauses
        };
        let left = clauses.iter().map(|clause| clause.1.worded_atoms()).sum();
        let (summands, sought) = Default::default();
        let mut reader =
            Reader { query, settings, lexicon, left, has_every: false, summands, sought };
        let mut rule = reader.group(&[vec![clauses.clone()]], Place::default());
        if let Some(stems) = like {
            let any = stems.iter().map(|stem| {
                let pattern = reader.stems(&[vec![stem.clone()]]);
                reader.score(stem.clone(), false, &pattern, None, Place::default());
                reader.sought.push(Rule::Holds(pattern.clone(), None));
                Rule::Holds(pattern, None)
            });
            rule = Rule::All(vec![rule, Rule::Any(any.collect())]);
        } else if reader.summands.is_empty() && !reader.has_every {
            rule = Rule::Any(Vec::new());
        }
        Self { rule, summands: reader.summands, sought: reader.sought }
    }

    pub fn matches(&self, row: &Row) -> bool {
        self.rule.matches(row)
    }

    /// The positions in a text that a highlight marks.
    pub fn marks(&self, text: &[WordId]) -> BTreeSet<usize> {
        let mut marks = BTreeSet::new();
        for (rule, start) in
            self.sought.iter().flat_map(|rule| (0..text.len()).map(move |at| (rule, at)))
        {
            match rule {
                Rule::Holds(pattern, _) => marks.extend(
                    pattern.0.iter().filter_map(|run| nearest(run, 0, text, start)).flatten(),
                ),
                Rule::Phrase(words, slop, _) => {
                    marks.extend(nearest(words, *slop, text, start).into_iter().flatten())
                }
                _ => unreachable!("only words and phrases are sought"),
            }
        }
        marks
    }
}

/// The positions of a phrase that starts at `start`, each word as early as it can be.
fn nearest(words: &[WordSet], slop: usize, text: &[WordId], start: usize) -> Option<Vec<usize>> {
    let mut positions = words[0][text[start]].then(|| vec![start])?;
    let end = text.len().min(start + words.len() + slop);
    for word in &words[1..] {
        positions.push((positions[positions.len() - 1] + 1..end).find(|&at| word[text[at]])?);
    }
    Some(positions)
}

impl Pattern {
    /// The words of each occurrence in a field.
    pub fn occurrences<'a>(
        &'a self,
        field: &'a [WordId],
    ) -> impl Iterator<Item = &'a [WordId]> + 'a {
        self.0.iter().flat_map(move |run| {
            let is_run =
                move |words: &&[WordId]| words.iter().zip(run).all(|(&word, set)| set[word]);
            field.windows(run.len()).filter(is_run)
        })
    }

    pub fn count(&self, field: &[WordId]) -> usize {
        match &self.0[..] {
            // The same, but quick enough for large tables.
            [run] if run.len() == 1 => field.iter().filter(|&&word| run[0][word]).count(),
            _ => self.occurrences(field).count(),
        }
    }

    pub fn is_in(&self, field: &[WordId]) -> bool {
        self.count(field) > 0
    }
}

impl Rule {
    fn matches(&self, row: &Row) -> bool {
        let fields = |only: &Option<usize>| only.map_or(&row.0[..], |at| &row.0[at..=at]).iter();
        match self {
            Self::Holds(pattern, only) => fields(only).any(|field| pattern.is_in(field)),
            Self::Phrase(words, slop, only) => fields(only)
                .any(|field| (0..field.len()).any(|at| nearest(words, *slop, field, at).is_some())),
            Self::All(rules) => rules.iter().all(|rule| rule.matches(row)),
            Self::Any(rules) => rules.iter().any(|rule| rule.matches(row)),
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

    fn is_quoted(&self) -> bool {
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
        for lists in branches {
            any.push(Rule::All(
                lists.iter().map(|list| self.list(list, place, &mut all)).collect(),
            ));
        }
        all.push(Rule::Any(any));
        Rule::All(all)
    }

    fn list(&mut self, clauses: &[Clause], place: Place, of_group: &mut Vec<Rule>) -> Rule {
        let (mut required, mut optional, mut narrowing) = (Vec::new(), Vec::new(), Vec::new());
        let is_plain = |(occur, atom): &Clause| {
            *occur == Occur::Bare
                && matches!(
                    atom,
                    Atom::Word(_) | Atom::Prefix(_) | Atom::Typos(..) | Atom::Joined(_)
                )
        };
        let mut star = None;
        for run in clauses.chunk_by(|a, b| is_plain(a) && is_plain(b)) {
            let (occur, atom) = &run[0];
            if is_plain(&run[0]) {
                let units: Vec<Unit> =
                    run.iter().map(|clause| self.unit(&clause.1, place)).collect();
                optional.extend(self.words(&units, place, false));
                continue;
            }
            let is_negative = matches!(occur, Occur::Excluded | Occur::Not);
            let inner = Place { is_negated: place.is_negated != is_negative, ..place };
            let rule = self.atom(atom, inner, *occur != Occur::Bare);
            match occur {
                Occur::Excluded => of_group.push(Rule::Not(rule.into())),
                Occur::Not => narrowing.push(Rule::Not(rule.into())),
                _ if atom.only_excludes() => narrowing.push(rule),
                Occur::Bare if atom.is_star() => star = Some(rule),
                Occur::Bare if !atom.is_quoted() => optional.push(rule),
                _ => required.push(rule),
            }
        }
        optional.extend(star.filter(|_| optional.is_empty()));
        if self.query.match_all {
            required.extend(optional);
        } else if required.is_empty() && !optional.is_empty() {
            required.push(Rule::Any(optional));
        }
        required.extend(narrowing);
        Rule::All(required)
    }

    fn atom(&mut self, atom: &Atom, place: Place, is_signed: bool) -> Rule {
        match atom {
            Atom::Every => {
                self.has_every |= !place.is_negated;
                Rule::All(Vec::new())
            }
            Atom::Field(name, atom) => {
                let field = self.settings.fields.iter().position(|field| field.0 == *name);
                self.atom(atom, Place { field, ..place }, is_signed)
            }
            Atom::Group(branches) => self.group(branches, place),
            _ => {
                let unit = self.unit(atom, place);
                if atom.is_quoted() {
                    self.together(&unit, place)
                } else {
                    Rule::All(self.words(&[unit], place, is_signed))
                }
            }
        }
    }

    fn unit(&mut self, atom: &Atom, place: Place) -> Unit {
        self.left -= 1;
        let is_fuzzy = self.query.fuzzy && !place.is_negated && !atom.is_quoted();
        let words = match atom {
            Atom::Word(word) | Atom::Prefix(word) | Atom::Typos(word, _) => {
                std::slice::from_ref(word)
            }
            Atom::Joined(words)
            | Atom::Phrase(words)
            | Atom::Near(words, _)
            | Atom::PhrasePrefix(words) => words,
            _ => unreachable!("{atom} has no words of its own"),
        };
        Unit {
            words: words.iter().map(|word| word.to_ascii_lowercase()).collect(),
            has_star: matches!(atom, Atom::Prefix(_) | Atom::PhrasePrefix(_)),
            is_being_typed: self.query.prefix && self.left == 0 && !atom.is_quoted(),
            typos: if let Atom::Typos(_, typos) = atom { *typos } else { (!is_fuzzy).then_some(0) },
            slop: if let Atom::Near(_, slop) = atom { *slop } else { 0 },
        }
    }

    /// A rule for each unit, or for each longest run of them that has synonyms.
    fn words(&mut self, mut units: &[Unit], place: Place, is_signed: bool) -> Vec<Rule> {
        let mut rules = Vec::new();
        while let Some(first) = units.first() {
            let longest =
                (1..=units.len()).rev().find_map(|n| Some((n, self.synonyms(&units[..n])?)));
            let Some((count, members)) = longest else {
                rules.push(self.together(first, place));
                units = &units[1..];
                continue;
            };
            let (pattern, exact) = (self.stems(&members), self.stems(&members[..1]));
            let name = members.iter().map(|stems| stems.join(" ")).collect::<Vec<_>>().join(" | ");
            self.score(name, false, &pattern, Some(exact), place);
            self.sought.extend((!place.is_negated).then(|| Rule::Holds(pattern.clone(), None)));
            let mut any = vec![Rule::Holds(pattern, place.field)];
            if members[0].len() > 1
                || first.has_star
                || first.is_being_typed
                || first.typos_in(&first.words[0]) > 0
            {
                let own = units[..count].iter().map(|unit| self.together(unit, place)).collect();
                any.push(if self.query.match_all || is_signed {
                    Rule::All(own)
                } else {
                    Rule::Any(own)
                });
            }
            rules.push(Rule::Any(any));
            units = &units[count..];
        }
        rules
    }

    /// The stems of `units`, then those of their synonyms, if they have any.
    fn synonyms(&self, units: &[Unit]) -> Option<Vec<Vec<String>>> {
        let stems =
            |words: &Vec<String>| words.iter().map(|w| self.lexicon.stem(w)).collect::<Vec<_>>();
        let typed: Vec<String> = units.iter().flat_map(|unit| stems(&unit.words)).collect();
        let groups =
            self.query.synonyms.iter().map(|group| group.iter().map(stems).collect::<Vec<_>>());
        let mut others: BTreeSet<_> =
            groups.filter(|group| group.contains(&typed)).flatten().collect();
        others.remove(&typed);
        (!others.is_empty()).then(|| std::iter::once(typed).chain(others).collect())
    }

    fn together(&mut self, unit: &Unit, place: Place) -> Rule {
        let mut sets = Vec::new();
        for (word, number) in unit.words.iter().zip(1..) {
            let (is_last, typos) = (number == unit.words.len(), unit.typos_in(word));
            let is_prefix = is_last && (unit.has_star || unit.is_being_typed);
            let (takes_stem, stem) = (!is_prefix || unit.is_being_typed, self.lexicon.stem(word));
            let exact =
                self.lexicon.select(
                    |other, its_stem| if takes_stem { its_stem == stem } else { other == word },
                );
            let alone = |set: &WordSet| Pattern(vec![vec![set.clone()]]);
            if !is_prefix && typos == 0 {
                self.score(stem, false, &alone(&exact), None, place);
                sets.push(exact);
                continue;
            }
            let set = self.lexicon.select(|other, its_stem| {
                (takes_stem && its_stem == stem) || is_near(word, other, typos, is_prefix)
            });
            let name =
                format!("{word}{}{}", if is_prefix { "*" } else { "" }, ["", "~1", "~2"][typos]);
            self.score(name, takes_stem, &alone(&set), Some(alone(&exact)), place);
            sets.push(set);
        }
        self.sought
            .extend((!place.is_negated).then(|| Rule::Phrase(sets.clone(), unit.slop, None)));
        Rule::Phrase(sets, unit.slop, place.field)
    }

    fn stems(&self, runs: &[Vec<String>]) -> Pattern {
        let forms = |stem: &String| self.lexicon.select(|_, other| other == stem);
        Pattern(runs.iter().map(|run| run.iter().map(forms).collect()).collect())
    }

    fn score(
        &mut self,
        name: String,
        takes_stem: bool,
        pattern: &Pattern,
        exact: Option<Pattern>,
        place: Place,
    ) {
        if place.is_negated {
            return;
        }
        let fields = place.field.map_or(0..self.settings.fields.len(), |only| only..only + 1);
        match self
            .summands
            .iter_mut()
            .find(|other| other.name == name && other.takes_stem == takes_stem)
        {
            Some(earlier) => earlier.fields.extend(fields),
            None => self.summands.push(Summand {
                name,
                takes_stem,
                pattern: pattern.clone(),
                exact,
                fields: fields.collect(),
            }),
        }
    }
}

impl Unit {
    fn typos_in(&self, word: &str) -> usize {
        self.typos.unwrap_or(usize::from(word.len() >= 5) + usize::from(word.len() >= 9))
    }
}
