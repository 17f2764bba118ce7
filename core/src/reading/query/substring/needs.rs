//! Finds the runs of characters that every match of a pattern must hold.
//!
//! The idea is that of Cox, "Regular Expression Matching with a Trigram Index" (2012). With
//! positions, a run is checked whole, so a pattern that is only a run needs no other check.

use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind, Look};
use smallvec::{SmallVec, smallvec};

use crate::storage::segment::trigrams::{EDGE, Symbol};

/// A class of more characters is a gap, since each combination of three is a term to look up. Four
/// hold all the cases of any letter.
const MOST_SYMBOLS: usize = 4;
/// Only this many characters and operators of a pattern are used. That leaves few rows to check.
const MOST_STEPS: usize = 1024;

/// What may stand at one position.
pub(crate) type Symbols = SmallVec<[Symbol; MOST_SYMBOLS]>;

/// A condition on a text. It is no deeper than its pattern.
#[derive(Debug)]
pub(crate) enum Need {
    /// It holds these one after another. There is at least one.
    Run(Vec<Symbols>),
    All(Vec<Need>),
    Any(Vec<Need>),
}

impl Need {
    /// What the texts that match `pattern` meet, and whether no other text does.
    pub(super) fn of(pattern: &Hir) -> (Self, bool) {
        let mut needs = Needs::default();
        needs.walk(pattern);
        needs.finish()
    }

    /// The same for the texts that match any of some patterns.
    pub(super) fn of_any(patterns: &[Hir]) -> (Self, bool) {
        let (mut needs, are_exact): (Vec<_>, Vec<_>) = patterns.iter().map(Self::of).unzip();
        let need = if needs.len() == 1 { needs.remove(0) } else { Self::Any(needs) };
        (need, !are_exact.contains(&false))
    }

    /// Whether it has a run that no single trigram covers.
    pub fn compares_positions(&self) -> bool {
        match self {
            Self::Run(run) => run.len() > 3,
            Self::All(needs) | Self::Any(needs) => needs.iter().any(Self::compares_positions),
        }
    }

    /// How many symbols in a row it is sure to ask for.
    pub(super) fn strength(&self) -> usize {
        match self {
            Self::Run(run) => run.len(),
            Self::All(needs) => needs.iter().map(Self::strength).max().unwrap_or(0),
            Self::Any(needs) => needs.iter().map(Self::strength).min().unwrap_or(0),
        }
    }
}

/// Collects the needs of a pattern's parts, from left to right.
#[derive(Default)]
pub(super) struct Needs {
    earlier: Vec<Need>,
    run: Vec<Symbols>,
    /// Whether some part of the pattern is in none of the needs.
    has_skipped: bool,
    steps: usize,
}

impl Needs {
    /// Whether it takes all that follows for a gap.
    pub fn is_full(&self) -> bool {
        self.steps > MOST_STEPS
    }

    pub fn push(&mut self, symbols: Symbols) {
        self.steps += 1;
        if self.is_full() { self.gap() } else { self.run.push(symbols) }
    }

    pub fn push_class(&mut self, class: &ClassUnicode) {
        let characters = class.iter().flat_map(|range| range.start()..=range.end());
        let symbols: Symbols = characters.map(Symbol::from).take(MOST_SYMBOLS + 1).collect();
        if symbols.len() > MOST_SYMBOLS { self.gap() } else { self.push(symbols) }
    }

    /// Any text may come here.
    pub fn gap(&mut self) {
        self.steps += 1;
        self.has_skipped = true;
        self.end_run();
    }

    fn end_run(&mut self) {
        if !self.run.is_empty() {
            self.earlier.push(Need::Run(std::mem::take(&mut self.run)));
        }
    }

    fn walk(&mut self, pattern: &Hir) {
        self.steps += 1;
        match pattern.kind() {
            _ if self.is_full() => self.gap(),
            HirKind::Empty => {}
            HirKind::Literal(literal) => {
                for character in String::from_utf8_lossy(&literal.0).chars().take(MOST_STEPS + 1) {
                    self.push(smallvec![character.into()]);
                }
            }
            HirKind::Class(Class::Unicode(class)) => self.push_class(class),
            HirKind::Class(Class::Bytes(class)) => match class.to_unicode_class() {
                Some(class) => self.push_class(&class),
                None => self.gap(),
            },
            HirKind::Look(Look::Start) if self.run.is_empty() => self.push(smallvec![EDGE]),
            HirKind::Look(Look::End) => {
                self.push(smallvec![EDGE]);
                self.end_run();
            }
            // It takes no character, so the run goes on.
            HirKind::Look(_) => self.has_skipped = true,
            HirKind::Capture(capture) => self.walk(&capture.sub),
            HirKind::Concat(parts) => parts.iter().for_each(|part| self.walk(part)),
            HirKind::Repetition(repetition) => {
                self.repeat(&repetition.sub, repetition.min);
                if repetition.max != Some(repetition.min) {
                    // Whatever follows comes right after the last repeats.
                    self.gap();
                    self.repeat(&repetition.sub, repetition.min);
                }
            }
            HirKind::Alternation(branches) => self.any_of(branches),
        }
    }

    fn repeat(&mut self, pattern: &Hir, times: u32) {
        for _ in 0..times {
            if self.is_full() {
                return self.gap();
            }
            self.walk(pattern);
        }
    }

    fn any_of(&mut self, branches: &[Hir]) {
        self.end_run();
        let mut needs = Vec::new();
        for branch in branches {
            let mut own = Self { steps: self.steps, ..Self::default() };
            own.walk(branch);
            self.steps = own.steps;
            let (need, is_exact) = own.finish();
            self.has_skipped |= !is_exact;
            needs.push(need);
        }
        self.earlier.push(Need::Any(needs));
    }

    /// The need of all the parts, and whether it is the whole pattern.
    pub fn finish(mut self) -> (Need, bool) {
        self.end_run();
        let is_exact = !self.has_skipped && self.earlier.len() <= 1;
        let mut needs = self.earlier;
        // One or two characters take many terms to find, and leave out few rows that more keep.
        let enough = needs.iter().map(Need::strength).max().unwrap_or(0).min(3);
        needs.retain(|need| need.strength() >= enough);
        let need = match needs.len() {
            // Every text has a start, which NULL has not.
            0 => Need::Run(vec![smallvec![EDGE]]),
            1 => needs.remove(0),
            _ => Need::All(needs),
        };
        (need, is_exact)
    }
}
