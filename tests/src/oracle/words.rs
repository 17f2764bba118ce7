//! What the words of a query stand for: their forms, prefixes, typing errors, synonyms and variants.

use super::formula::{self, MISTYPED, PARTIAL, SYNONYM_OR_VARIANT, UNFINISHED_VARIANT};
use super::lexicon::{WordSet, is_near};
use super::meaning::{Neighbours, Place, Reader, Rule, Summand};
use super::pattern::{Pattern, Role, Shape, Way};
use super::query::{Atom, Matching};

/// Words that are found together.
pub(super) struct Unit {
    words: Vec<String>,
    has_star: bool,
    /// Whether a `*` stands before it.
    is_open: bool,
    is_being_typed: bool,
    /// `None` leaves it to each word's length.
    typos: Option<usize>,
    is_quoted: bool,
    /// `None` if it is not quoted, or must be found as written.
    slop: Option<usize>,
    has_variants: bool,
    /// Whether hyphens alone join its words.
    is_loose: bool,
}

impl Unit {
    /// Its word and whether that is being typed, if it is a single one without quotes.
    pub fn lone_word(&self) -> Option<(String, bool)> {
        (self.words.len() == 1 && !self.is_quoted && !self.is_open)
            .then(|| (self.words[0].clone(), self.is_being_typed))
    }
}

impl Reader<'_> {
    pub fn unit(&mut self, atom: &Atom, place: Place) -> Unit {
        self.left -= 1;
        let is_quoted = atom.is_quoted();
        let is_fuzzy = self.query.fuzzy && !place.is_negated && !is_quoted;
        let words = match atom {
            Atom::Word(word)
            | Atom::Prefix(word)
            | Atom::Within(word, _)
            | Atom::Typos(word, _) => std::slice::from_ref(word),
            Atom::Joined(words)
            | Atom::Name(words)
            | Atom::Phrase(words)
            | Atom::Near(words, _)
            | Atom::PhrasePrefix(words) => words,
            _ => unreachable!("{atom} has no words of its own"),
        };
        self.words += words.len();
        if !place.is_negated {
            self.whole.letters += &words.concat();
        }
        let is_being_typed = self.query.prefix && self.left == 0 && !is_quoted;
        let has_star =
            matches!(atom, Atom::Prefix(_) | Atom::PhrasePrefix(_) | Atom::Within(_, true))
                && !is_being_typed;
        let is_open = matches!(atom, Atom::Within(..));
        Unit {
            words: words.iter().map(|word| word.to_ascii_lowercase()).collect(),
            has_star,
            is_open,
            is_being_typed,
            typos: if let Atom::Typos(_, typos) = atom { *typos } else { (!is_fuzzy).then_some(0) },
            is_quoted,
            slop: if let Atom::Near(_, slop) = atom { Some(*slop) } else { None },
            has_variants: !self.query.no_variants
                && !is_quoted
                && !has_star
                && !is_open
                && self.words <= 100,
            is_loose: matches!(atom, Atom::Joined(_)),
        }
    }

    /// A rule for each of some units that stand side by side.
    pub fn words(&mut self, units: &[Unit], place: Place) -> Vec<Rule> {
        let (mut others, mut covered) = (vec![Pattern::new(); units.len()], 0);
        for start in (0..units.len()).filter(|&start| !units[start].is_quoted) {
            let seeks_synonyms = start >= covered;
            for end in (start + 1..=units.len()).rev() {
                let (run, mut ways) = (&units[start..end], self.variants(&units[start..end]));
                if seeks_synonyms && run.iter().all(|unit| !unit.is_open) {
                    ways.extend(self.synonyms(run, true));
                    let synonyms = self.synonyms(run, false);
                    if start >= covered && !synonyms.is_empty() {
                        ways.extend(synonyms);
                        covered = end;
                    }
                }
                others[start..end].iter_mut().for_each(|own| own.extend(ways.iter().cloned()));
            }
        }
        units.iter().zip(others).map(|(unit, others)| self.together(unit, others, place)).collect()
    }

    /// The synonyms of `units`, or those of the longer words that the last may become.
    fn synonyms(&self, units: &[Unit], of_longer: bool) -> Pattern {
        let stems =
            |words: &[String]| words.iter().map(|w| self.lexicon.stem(w)).collect::<Vec<_>>();
        let typed: Vec<String> = units.iter().flat_map(|unit| unit.words.clone()).collect();
        let (last, earlier) = typed.split_last().expect("a unit has words");
        let may_grow = units[units.len() - 1].is_being_typed && typed.concat().len() >= 2;
        let members = self.query.synonyms.iter().flatten();
        let grows_into = |member: &&Vec<String>| {
            let (own, before) = member.split_last().expect("a synonym has words");
            let own = own.to_ascii_lowercase();
            may_grow && own.starts_with(last) && own != *last && stems(before) == stems(earlier)
        };
        // A longer word may also be the start of a member that has more words.
        let starts: Vec<_> =
            members.filter_map(|own| Some(own.get(..typed.len())?.to_vec())).collect();
        let (meant, factor, role) = match of_longer {
            true => (starts.iter().filter(grows_into).collect(), PARTIAL, Role::Far),
            false => (vec![&typed], 1.0, Role::Near),
        };
        let mut ways = Pattern::new();
        for meant in meant.into_iter().map(|words| stems(words)) {
            for group in &self.query.synonyms {
                let group: Vec<_> = group.iter().map(|words| stems(words)).collect();
                let others = group.iter().filter(|own| group.contains(&meant) && **own != meant);
                let factor = SYNONYM_OR_VARIANT * factor;
                ways.extend(others.map(|stems| Way { shape: self.run(stems), factor, role }));
            }
        }
        ways
    }

    /// The ways to write all of `units` as one word, or a single word as two.
    fn variants(&self, units: &[Unit]) -> Pattern {
        let (lexicon, mut shapes) = (self.lexicon, Vec::new());
        if units.len() > 3 || units.iter().any(|unit| !unit.has_variants) {
            return Pattern::new();
        }
        let joined: String = units.iter().map(|unit| unit.words.concat()).collect();
        let (stem, is_prefix) =
            (lexicon.stem(&joined), units[units.len() - 1].is_being_typed && joined.len() >= 3);
        let closeness = |word: &str, own: &str| match is_prefix && is_longer(word, &joined) {
            _ if own == stem => 1.0,
            true => PARTIAL,
            false => 0.0,
        };
        shapes.push(Shape::Joined(lexicon.select(|own, _| closeness(own, own)), joined.len()));
        if self.is_one_word {
            let has_typos = units[0].typos.unwrap_or(formula::typos_allowed(&joined)) > 0;
            let mistyped = f64::from(has_typos) * MISTYPED[1];
            shapes.push(Shape::Whole(joined.clone(), (f64::from(is_prefix) * PARTIAL, mistyped)));
            let is_mistyped = |own: &str| own != joined && is_near(&joined, own, 1, false);
            shapes.push(Shape::Joined(
                lexicon.select(|own, _| f64::from(is_mistyped(own)) * mistyped),
                0,
            ));
        } else if joined.len() >= 9 && units.len() == 1 && units[0].words.len() == 1 {
            shapes.push(Shape::Whole(joined.clone(), (0.0, 0.0)));
        }
        let mut unfinished = Pattern::new();
        if units.len() > 1 || units[0].words.len() > 1 {
            let last = units[units.len() - 1].words.last().expect("a unit has words");
            let is_ending = lexicon.stem(&joined[..joined.len() - last.len()]) == stem;
            shapes.push(Shape::Word(lexicon.select(|word, own| match is_ending && own == stem {
                true => 0.0,
                false => closeness(word, own),
            })));
        } else if !lexicon.is_stop_word(&joined) {
            for (left, right) in (2..joined.len().max(1) - 1).map(|at| joined.split_at(at)) {
                let is_particle = ["down", "in", "off", "on", "out", "over", "up"].contains(&right);
                let are_long = joined.len() <= 6 || left.len().min(right.len()) >= 3;
                let may_end = is_particle || (are_long && !lexicon.is_stop_word(right));
                if may_end && !lexicon.is_stop_word(left) && lexicon.stem(left) != stem {
                    shapes.push(self.run(&[lexicon.stem(left), lexicon.stem(right)]));
                }
            }
            if is_prefix && (self.words == 1 || self.query.matching != Matching::Any) {
                unfinished = self.unfinished_splits(&joined);
            }
        }
        let way = |shape| Way { shape, factor: SYNONYM_OR_VARIANT, role: Role::Far };
        shapes.into_iter().map(way).chain(unfinished).filter(Way::is_possible).collect()
    }

    /// The ways to read a word that is being typed as one word and the start of the next.
    fn unfinished_splits(&self, typed: &str) -> Pattern {
        let lexicon = self.lexicon;
        let way = |(left, right): (&str, &str)| {
            let stem = lexicon.stem(left);
            let is_fit = !lexicon.is_stop_word(left)
                && !lexicon.is_stop_word(right)
                && stem != lexicon.stem(typed);
            let seconds = lexicon.select(|_, own| f64::from(own.starts_with(right)));
            let shape = Shape::Run(vec![lexicon.forms(&stem), seconds]);
            is_fit.then_some(Way { shape, factor: UNFINISHED_VARIANT, role: Role::Far })
        };
        (3..typed.len() - 1).map(|at| typed.split_at(at)).filter_map(way).collect()
    }

    fn run(&self, stems: &[String]) -> Shape {
        match stems {
            [only] => Shape::Word(self.lexicon.forms(only)),
            _ => Shape::Run(stems.iter().map(|stem| self.lexicon.forms(stem)).collect()),
        }
    }

    /// The rule for a unit, which any of `others` may stand for.
    fn together(&mut self, unit: &Unit, others: Pattern, place: Place) -> Rule {
        let (is_as_written, mut sets) = (unit.is_quoted && unit.slop.is_none(), Vec::new());
        for (word, number) in unit.words.iter().zip(1..) {
            let is_prefix = number == unit.words.len() && (unit.has_star || unit.is_being_typed);
            let typos = unit.typos.unwrap_or(formula::typos_allowed(word));
            let takes_stem = !is_prefix || unit.is_being_typed;
            let (typos, own) = match unit.is_open {
                true => (0, self.within(word, is_prefix)),
                false => (typos, self.own_ways(word, (takes_stem, is_prefix), typos)),
            };
            let words = own
                .iter()
                .map(|way| if let Shape::Word(set) = &way.shape { set } else { unreachable!() });
            let any = words.cloned().reduce(|a, b| a.iter().zip(&*b).map(|(a, b)| a + b).collect());
            sets.push(match is_as_written && !is_prefix {
                true => self.lexicon.select(|other, _| f64::from(other == word)),
                false => any.expect("a word stands for itself"),
            });
            let previous = self.previous.take();
            if place.is_negated {
                continue;
            }
            let name = match (is_prefix, typos) {
                _ if unit.is_open => format!("*{word}{}", if is_prefix { "*" } else { "" }),
                (false, 0) => self.lexicon.stem(word),
                _ => {
                    format!("{word}{}{}", if is_prefix { "*" } else { "" }, ["", "~1", "~2"][typos])
                }
            };
            let is_stop_word = !is_prefix && !unit.is_open && self.lexicon.is_stop_word(word);
            let at =
                self.score((name, takes_stem), [own, others.clone()].concat(), is_stop_word, place);
            (self.whole.is_prefix, self.whole.has_typos) =
                (is_prefix, self.whole.has_typos || typos > 0);
            self.whole.ends_in_typed_letter = is_prefix && word.len() == 1;
            if !unit.is_quoted && !unit.is_open && takes_stem && !self.query.textbook {
                self.follow(previous, at, self.lexicon.forms(&self.lexicon.stem(word)));
            }
        }
        let keywords = unit.words.iter().zip(&sets);
        let keywords =
            keywords.filter(|(word, _)| word.len() > 1 && !self.lexicon.is_stop_word(word));
        let apart = Vec::from_iter(
            keywords.map(|(_, set)| Rule::Phrase(vec![set.clone()], 0, place.field)),
        );
        let mut rules = vec![
            Rule::Phrase(sets, unit.slop.unwrap_or(0), place.field),
            Rule::Holds(others, place.field),
        ];
        let is_lone = !(unit.has_star || unit.is_being_typed || place.is_signed)
            && unit.lone_word().is_some_and(|word| self.lexicon.is_stop_word(&word.0));
        match (place.is_negated, is_lone) {
            (true, _) => {}
            (false, true) => self.lone_stop_words.extend(rules.iter().cloned()),
            (false, false) => self.sought.extend(rules.iter().cloned()),
        }
        if unit.is_loose && unit.has_variants && !place.is_negated && apart.len() > 1 {
            self.sought.extend(apart.iter().cloned());
            rules.push(Rule::all(apart));
        }
        Rule::AtLeast(1, rules)
    }

    /// The words that end in `text`, or have it anywhere.
    fn within(&self, text: &str, is_anywhere: bool) -> Pattern {
        let set = self.lexicon.select(|word, _| match word {
            _ if word == text => 1.0,
            _ if word.ends_with(text) || (is_anywhere && word.contains(text)) => PARTIAL,
            _ => 0.0,
        });
        vec![Way { shape: Shape::Word(set), factor: 1.0, role: Role::Near }]
    }

    fn own_ways(&self, word: &str, (takes_stem, is_prefix): (bool, bool), typos: usize) -> Pattern {
        let (stem, mut ways) = (self.lexicon.stem(word), Pattern::new());
        let mut add = |role, closeness: &dyn Fn(&str, &str) -> f64| {
            ways.push(Way {
                shape: Shape::Word(self.lexicon.select(closeness)),
                factor: 1.0,
                role,
            });
        };
        if takes_stem {
            add(Role::Near, &|other, its_stem| match its_stem == stem {
                true if self.query.textbook => 1.0,
                true => formula::of_form(word, other, self.all_summands),
                false => 0.0,
            });
        }
        if is_prefix {
            add(Role::Prefix, &|other, _| match is_longer(other, word) {
                true => PARTIAL,
                false => f64::from(other == word),
            });
        }
        if typos > 0 {
            add(Role::Far, &|other, _| {
                let grade = |is_prefix| {
                    let errors =
                        (0..=typos).find(|&errors| is_near(word, other, errors, is_prefix));
                    MISTYPED[errors.unwrap_or(0)]
                };
                match is_prefix {
                    true if other.starts_with(word) => 0.0,
                    true => grade(false).max(PARTIAL * grade(true)),
                    false => grade(false),
                }
            });
        }
        ways
    }

    fn follow(&mut self, previous: Option<(usize, WordSet)>, summand: usize, forms: WordSet) {
        self.previous = Some((summand, forms.clone()));
        if let Some((before, its_forms)) = previous
            && self.neighbours.len() < 100
            && self.neighbours.iter().all(|pair| pair.summands != [before, summand])
        {
            self.neighbours
                .push(Neighbours { summands: [before, summand], forms: [its_forms, forms] });
        }
    }

    /// The rule for a stem that the option `like` has chosen.
    pub fn liked(&mut self, stem: &str) -> Rule {
        let way =
            Way { shape: Shape::Word(self.lexicon.forms(stem)), factor: 1.0, role: Role::Near };
        self.score((stem.to_owned(), true), vec![way.clone()], false, Place::default());
        self.sought.push_mut(Rule::Holds(vec![way], None)).clone()
    }

    /// Returns the index of the word's summand.
    fn score(
        &mut self,
        (name, takes_stem): (String, bool),
        pattern: Pattern,
        is_stop_word: bool,
        place: Place,
    ) -> usize {
        let is_same = |other: &Summand| other.name == name && other.takes_stem == takes_stem;
        let at = self.summands.iter().position(is_same).unwrap_or(self.summands.len());
        if at == self.summands.len() {
            let (pattern, fields, mentions) = Default::default();
            self.summands.push(Summand {
                name,
                takes_stem,
                pattern,
                fields,
                mentions,
                is_stop_word,
            });
        }
        let summand = &mut self.summands[at];
        summand.pattern.extend(pattern);
        summand.fields.extend(place.field.map_or(0..self.settings.fields.len(), |at| at..at + 1));
        summand.mentions += 1;
        summand.is_stop_word &= is_stop_word;
        at
    }
}

fn is_longer(word: &str, start: &str) -> bool {
    word.starts_with(start) && word != start
}
