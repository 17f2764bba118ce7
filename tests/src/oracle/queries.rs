//! Made-up queries, with every operator and option.

use fastrand::Rng;

use super::vocabulary::{b, k1, weight};
use super::{Atom, Clause, Matching, Occur, Query, Settings, Vocabulary};

struct Author<'a> {
    rng: &'a mut Rng,
    vocabulary: Vocabulary,
    settings: &'a Settings,
}

impl Vocabulary {
    /// A query of any shape, at times with options. A third have only plain words.
    pub fn query(self, rng: &mut Rng, settings: &Settings) -> Query {
        let mut author = Author { rng, vocabulary: self, settings };
        let count = if author.one_in(6) { author.rng.usize(5..16) } else { author.rng.usize(1..5) };
        let shape = author.rng.u8(..6);
        let is_plain = shape < 2;
        let clauses = match shape {
            0..2 => (0..count).map(|_| (Occur::Bare, Atom::Word(author.word()))).collect(),
            2 => vec![(Occur::Bare, author.group(1))],
            _ => (0..count).map(|_| author.clause(count.max(3), 2)).collect(),
        };
        let mut query = Query {
            clauses,
            matching: match author.rng.u8(..12) {
                0 | 1 if count < 5 => Matching::All,
                2 if count < 5 => Matching::Keywords,
                3 if is_plain => Matching::Count(author.rng.usize(1..5)),
                4 if is_plain => Matching::Percent(author.rng.usize(..=100)),
                _ => Matching::Any,
            },
            textbook: author.one_in(4),
            no_variants: author.one_in(4),
            plain: author.one_in(12),
            prefix: author.one_in(6),
            fuzzy: author.one_in(6),
            ..Query::default()
        };
        // The oracle reads no digits, and plain syntax would make a word of the 2 in `~2`.
        query.plain &= !query.text().contains(char::is_numeric);
        if author.one_in(5) {
            query.synonyms = author.synonyms(&query.text());
        }
        if rng.u8(..5) == 0 {
            query.k1 = rng.bool().then(|| k1(rng));
            query.b = rng.bool().then(|| b(rng));
            for (name, _) in &settings.fields {
                query.weights.extend(rng.bool().then(|| (*name, weight(rng))));
            }
        }
        query
    }
}

impl Author<'_> {
    fn one_in(&mut self, times: usize) -> bool {
        self.rng.usize(..times) == 0
    }

    /// A few of these are in no row.
    fn word(&mut self) -> String {
        Vocabulary(self.vocabulary.0 + self.vocabulary.0 / 4 + 1).word(self.rng)
    }

    /// Phrases of rare words would hardly ever match.
    fn common_words(&mut self, fewest: usize, most: usize) -> Vec<String> {
        let common = Vocabulary(self.vocabulary.0.min(12));
        (0..self.rng.usize(fewest..=most)).map(|_| common.word(self.rng)).collect()
    }

    fn start_of(&mut self, word: &str) -> String {
        word[..self.rng.usize(1..=word.len())].to_owned()
    }

    fn mistyped(&mut self) -> String {
        let mut letters: Vec<char> = self.word().chars().collect();
        for _ in 0..self.rng.usize(..3) {
            let (at, letter) = (self.rng.usize(1..=letters.len()) - 1, self.rng.lowercase());
            match self.rng.u8(..4) {
                0 if at > 0 => letters.swap(at - 1, at),
                1 => letters.insert(at, letter),
                2 if letters.len() > 1 => drop(letters.remove(at)),
                _ => letters[at] = letter,
            }
        }
        letters.into_iter().collect()
    }

    /// One clause in `rarity` has a sign, and as many are more than a word.
    fn clause(&mut self, rarity: usize, depth: usize) -> Clause {
        let signs = [Occur::Required, Occur::Required, Occur::Excluded, Occur::Not];
        let occur = if self.one_in(rarity) { self.rng.choice(signs).unwrap() } else { Occur::Bare };
        if self.one_in(40) {
            return (occur, Atom::Group(vec![vec![vec![(Occur::Excluded, self.atom(0))]]]));
        }
        (
            occur,
            if self.rng.usize(..rarity) < 2 { self.atom(depth) } else { Atom::Word(self.word()) },
        )
    }

    fn atom(&mut self, depth: usize) -> Atom {
        let atom = match self.rng.u8(..24) {
            0..4 => Atom::Phrase(self.common_words(1, 3)),
            4..6 => Atom::Near(self.common_words(2, 4), self.rng.usize(..5)),
            6 => {
                let mut words = self.common_words(1, 3);
                let last = words.pop().unwrap();
                words.push(self.start_of(&last));
                Atom::PhrasePrefix(words)
            }
            7 => Atom::Joined(self.common_words(2, 3)),
            8 => Atom::Name(self.common_words(2, 3)),
            21 => {
                let (word, has_star) = (self.word(), self.rng.bool());
                let word = if has_star { self.start_of(&word) } else { word };
                Atom::Within(word[self.rng.usize(..word.len())..].to_owned(), has_star)
            }
            9..13 => {
                let word = self.word();
                Atom::Prefix(self.start_of(&word))
            }
            13..16 => Atom::Typos(self.mistyped(), self.rng.bool().then(|| self.rng.usize(..3))),
            16 => Atom::Every,
            17..21 if depth > 0 => self.group(depth - 1),
            _ => Atom::Word(self.word()),
        };
        if !self.one_in(4) {
            return atom;
        }
        Atom::Field(self.rng.choice(&self.settings.fields).unwrap().0, atom.into())
    }

    /// Each branch starts by asking for something.
    fn group(&mut self, depth: usize) -> Atom {
        let mut branches = Vec::new();
        for _ in 0..self.rng.usize(1..4) {
            let mut lists = vec![vec![(Occur::Bare, self.atom(depth))]];
            for _ in 0..self.rng.usize(..3) {
                let clause = self.clause(3, depth);
                if self.rng.bool() { lists.push(vec![clause]) } else { lists[0].push(clause) }
            }
            branches.push(lists);
        }
        Atom::Group(branches)
    }

    /// Groups that each have some words of `text` among their members.
    fn synonyms(&mut self, text: &str) -> Vec<Vec<Vec<String>>> {
        let words = text.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
        let words: Vec<String> = words.map(str::to_owned).collect();
        let mut groups = Vec::new();
        for _ in 0..self.rng.usize(1..4).min(words.len()) {
            let start = self.rng.usize(..words.len());
            let end = words.len().min(start + self.rng.usize(1..3));
            groups.push(vec![
                self.common_words(1, 2),
                words[start..end].to_vec(),
                vec![self.word()],
            ]);
        }
        groups
    }
}
