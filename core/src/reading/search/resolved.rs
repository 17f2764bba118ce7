//! Looks a query's patterns up in a segment's dictionaries. Lucene calls this rewriting the query.

use std::rc::Rc;

use super::expansion::{Expansion, Member, Scoring};
use super::typos::FuzzyMatcher;
use crate::Result;
use crate::common::effort::Effort;
use crate::host::ReadHost;
use crate::reading::query::{Pattern, Sequence};
use crate::storage::file::forward_cursor::ForwardCursor;
use crate::storage::searcher::LiveSegment;
use crate::storage::segment::terms::{FIRST_WORD, Term};
use crate::storage::segment::{SegmentReader, minimal, words};

/// What a pattern stands for in one segment.
#[derive(Clone)]
pub(crate) enum Resolved {
    Nowhere,
    /// All forms of one term, so that its stored postings and impacts serve as they are.
    Term(Rc<[u8]>, Term),
    /// Several terms or phrases, or only some forms of a term.
    Expansion(Rc<Expansion>),
}

/// The terms that a pattern stands for, in an order that is the same in every segment.
#[derive(Default)]
struct ExpandedTerms {
    members: Vec<Member>,
    /// The text of the first member, which is needed if that is the only one.
    first_text: Vec<u8>,
    /// The synonyms of several words: each term with its distance from the first.
    phrases: Vec<Vec<(u32, Term)>>,
}

impl Resolved {
    /// `scoring` is called only for an expansion, and gives `None` if the pattern does not score.
    pub fn new(
        pattern: &Pattern,
        segment: &SegmentReader<'_>,
        scoring: impl FnOnce() -> Option<Scoring>,
        effort: &Effort<'_>,
    ) -> Result<Self> {
        let ExpandedTerms { members, first_text, phrases } = match pattern {
            _ if segment.meta.parts.is_minimal => {
                ExpandedTerms::of_minimal(segment, pattern, effort)?
            }
            Pattern::Term(text) => {
                let term = segment.term(text.as_bytes())?;
                return Ok(
                    term.map_or(Self::Nowhere, |term| Self::Term(text.as_bytes().into(), term))
                );
            }
            Pattern::Words { folded, is_prefix, typos, term } => {
                let target = FuzzyMatcher::new(folded, *is_prefix, *typos);
                ExpandedTerms::of_words(
                    segment,
                    &target,
                    term.as_deref().map(str::as_bytes),
                    effort,
                )?
            }
            Pattern::OneOf(sequences) => ExpandedTerms::of_synonyms(segment, sequences, effort)?,
        };
        Ok(match (&members[..], &phrases[..]) {
            ([], []) => Self::Nowhere,
            ([Member { term, forms: None }], []) => Self::Term(first_text.into(), term.clone()),
            _ => Self::Expansion(Rc::new(Expansion::new(
                segment,
                members,
                phrases,
                scoring(),
                effort,
            )?)),
        })
    }

    /// How many live rows hold the pattern.
    pub fn live_rows(&self, segment: &LiveSegment, host: &dyn ReadHost) -> Result<u64> {
        Ok(match self {
            Self::Nowhere => 0,
            Self::Term(text, term) => segment.holding(host, text, term)?.into(),
            Self::Expansion(expansion) => expansion.live_rows(segment),
        })
    }
}

impl ExpandedTerms {
    fn push(&mut self, text: &[u8], member: Member) {
        if self.members.is_empty() {
            text.clone_into(&mut self.first_text);
        }
        self.members.push(member);
    }

    /// A minimal index keeps postings for each word and not for each stem, so even a term expands.
    fn of_minimal(
        segment: &SegmentReader<'_>,
        pattern: &Pattern,
        effort: &Effort<'_>,
    ) -> Result<Self> {
        let (mut words, mut expansion) = (minimal::Words::new(), Self::default());
        let stems: Vec<&String> = match pattern {
            Pattern::Term(stem) => vec![stem],
            Pattern::OneOf(sequences) => sequences.iter().flatten().map(|part| &part.1).collect(),
            Pattern::Words { folded, is_prefix, typos, term } => {
                let (target, mut cursor) =
                    (FuzzyMatcher::new(folded, *is_prefix, *typos), segment.terms().cursor(0));
                for ordinal in target.ranges(&segment.terms(), effort)?.into_iter().flatten() {
                    let word = cursor.move_to(ordinal)?;
                    if word.key() >= FIRST_WORD {
                        words.insert(word.key().to_vec(), Term::parse(word.shared_payload())?);
                    }
                    effort.spend(20)?;
                }
                term.iter().collect()
            }
        };
        for stem in stems {
            segment.words_of_stem(stem.as_bytes(), &mut words)?;
            effort.spend(200)?;
        }
        for (word, term) in words {
            expansion.push(&word, Member { term, forms: None });
        }
        Ok(expansion)
    }

    /// The synonyms whose terms all occur in the segment.
    fn of_synonyms(
        segment: &SegmentReader<'_>,
        sequences: &[Sequence],
        effort: &Effort<'_>,
    ) -> Result<Self> {
        let mut expansion = Self::default();
        for sequence in sequences {
            let find = |(ordinal, text): &(u32, String)| {
                effort.spend(100)?;
                Ok(segment.term(text.as_bytes())?.map(|term| (*ordinal, term)))
            };
            match sequence.iter().map(find).collect::<Result<Option<Vec<_>>>>()? {
                Some(mut terms) if terms.len() == 1 => {
                    let member = Member { term: terms.remove(0).1, forms: None };
                    expansion.push(sequence[0].1.as_bytes(), member);
                }
                terms => expansion.phrases.extend(terms),
            }
        }
        Ok(expansion)
    }

    /// The words that `target` matches, and all forms of `whole_term`.
    fn of_words(
        segment: &SegmentReader<'_>,
        target: &FuzzyMatcher,
        whole_term: Option<&[u8]>,
        effort: &Effort<'_>,
    ) -> Result<Self> {
        let (mut expansion, mut form) = (Self::default(), Vec::new());
        let prefix = target.plain_prefix();
        let mut is_near = |[shared, own]: [&[u8]; 2]| {
            prefix.is_some_and(|prefix| shared.starts_with(prefix)) || {
                shared.clone_into(&mut form);
                form.extend_from_slice(own);
                target.matches(words::folded(&form))
            }
        };
        let mut consider = |entry: &ForwardCursor<'_>| {
            let (text, term) = (entry.key(), Term::parse(entry.shared_payload())?);
            let is_whole = whole_term == Some(text) || term.forms(text).all(&mut is_near);
            let forms = if is_whole {
                None
            } else {
                Some(term.forms(text).map(&mut is_near).collect::<Vec<_>>())
            };
            if forms.as_ref().is_none_or(|forms| forms.contains(&true)) {
                expansion.push(text, Member { term, forms });
            }
            effort.spend(10)
        };
        // Most words with a prefix have terms with that prefix, and those lie together.
        let mut others = terms_of_words(segment, target, effort)?;
        others.extend(whole_term.map(<[u8]>::to_vec));
        others.extend(prefix.map(<[u8]>::to_vec));
        others
            .retain(|text| prefix.is_none_or(|prefix| text == prefix || !text.starts_with(prefix)));
        others.sort();
        others.dedup();
        let mut terms = ForwardCursor::new(segment.terms())?;
        for text in others {
            let mut has_entry = terms.seek(&text)?;
            if prefix == Some(&text) {
                while has_entry && terms.key().starts_with(&text) {
                    consider(&terms)?;
                    has_entry = terms.advance()?;
                }
            } else if has_entry && terms.key() == text {
                consider(&terms)?;
            }
            effort.spend(50)?;
        }
        Ok(expansion)
    }
}

/// The terms of the words that `target` matches. Most terms that start with its plain prefix are
/// left out, since the caller scans those anyway.
fn terms_of_words(
    segment: &SegmentReader<'_>,
    target: &FuzzyMatcher,
    effort: &Effort<'_>,
) -> Result<Vec<Vec<u8>>> {
    let (mut texts, prefix) = (Vec::<Vec<u8>>::new(), target.plain_prefix());
    let mut add = |key: &[u8], payload: &[u8]| {
        let [shared, own] = words::term(key, payload)?;
        let is_last = || texts.last().and_then(|last| last.strip_prefix(shared)) == Some(own);
        if prefix.is_none_or(|prefix| shared.len() < prefix.len()) && !is_last() {
            texts.push([shared, own].concat());
        }
        effort.spend(3)
    };
    if let Some(prefix) = prefix {
        let mut forward = ForwardCursor::new(segment.words())?;
        let mut has_word = forward.seek(prefix)?;
        while has_word && forward.key().starts_with(prefix) {
            add(forward.key(), forward.payload())?;
            has_word = forward.advance()?;
        }
    } else {
        let mut cursor = segment.words().cursor(0);
        for ordinal in target.ranges(&segment.words(), effort)?.into_iter().flatten() {
            let word = cursor.move_to(ordinal)?;
            add(word.key(), word.payload())?;
        }
    }
    Ok(texts)
}
