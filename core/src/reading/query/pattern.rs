//! What one word of a query looks for.

use smallvec::SmallVec;

use crate::text::analysis::{Analyzer, Needle, Word};

/// Indexes [`Query::patterns`](super::Query::patterns).
pub(crate) type PatternId = usize;
/// Indexes [`Query::expansions`](super::Query::expansions).
pub(crate) type ExpansionId = usize;

/// Terms at fixed distances, each with its ordinal from the first.
pub(crate) type Sequence = Vec<(u32, String)>;

/// The ways in which a word can be found. A row *holds* the pattern if it has any of them, and
/// scores by the best.
pub(crate) type Pattern = SmallVec<[Alternative; 4]>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Alternative {
    pub expansion: ExpansionId,
    pub relation: Relation,
}

/// Why an expansion stands for a word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Relation {
    /// It is the word, or starts with it.
    Typed,
    Synonym,
    /// It is the word split, joined to its neighbours, or in a compound.
    Variant,
    /// It is a longer word that starts with this one, split or in a compound.
    UnfinishedVariant,
    /// It is a synonym of a word that starts with this one.
    SynonymOfLonger,
    Mistyped,
}

/// Something to look up in a segment's dictionaries.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Expansion {
    /// Every form of a term, all equally close.
    Term(String),
    /// Every form of a word's term, each as close as it is to the word.
    Forms(Word),
    Words(Words),
    /// Several terms in a row.
    Run(Sequence),
    /// Each way to write a folded word as two, in one language.
    Split(String, Analyzer),
    /// Each way to read a folded word as one word and the start of the next.
    UnfinishedSplit(String, Analyzer),
    /// The words that have something inside them.
    Within(Needle),
    /// The [hidden](crate::storage::segment::hidden) terms whose text, with its first character,
    /// is near this one.
    Hidden(String, Reach),
}

/// The words as written that are near a folded word.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Words {
    pub folded: String,
    pub reach: Reach,
    /// Whether the parts of words do not count.
    pub is_whole: bool,
    /// A term that need not be read, since another expansion has all its forms.
    pub except: Option<String>,
}

/// How near a word must be. Each leaves out the words that the ones before it take.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Reach {
    Same,
    Longer,
    Mistyped { typos: u8, is_prefix: bool },
}

impl Expansion {
    /// The term, if it stands for all forms of just one.
    pub fn term(&self) -> Option<&str> {
        match self {
            Self::Term(term) | Self::Hidden(term, Reach::Same) => Some(term),
            Self::Forms(word) => Some(&word.term),
            _ => None,
        }
    }

    pub fn reach(&self) -> Reach {
        match self {
            Self::Words(Words { reach, .. }) | Self::Hidden(_, reach) => *reach,
            Self::Within(needle) if needle.whole().is_none() => Reach::Longer,
            _ => Reach::Same,
        }
    }

    /// Whether it may stand for thousands of terms.
    pub fn is_wide(&self) -> bool {
        self.reach() != Reach::Same || matches!(self, Self::Within(_))
    }

    /// Whether finding its rows takes much more than looking up a term.
    pub fn is_costly(&self) -> bool {
        self.is_wide() || self.has_runs()
    }

    /// Whether it stands for several terms in a row.
    pub fn has_runs(&self) -> bool {
        matches!(self, Self::Run(_) | Self::Split(..) | Self::UnfinishedSplit(..))
    }

    pub fn of_sequence(mut terms: Sequence) -> Self {
        if terms.len() == 1 { Self::Term(terms.remove(0).1) } else { Self::Run(terms) }
    }
}
