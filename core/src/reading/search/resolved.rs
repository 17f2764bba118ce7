//! Looks a query's expansions up in a segment's dictionaries. Lucene calls this rewriting the query.
//!
//! Each is looked up when it is first needed, since ranking can often do without the costly ones.
//! One word has several expansions, and most lead to nothing, so the connection's cache keeps what each
//! led to. That depends on neither deletions nor the other segments.

use std::cell::{Cell, OnceCell};
use std::cmp::Reverse;
use std::rc::Rc;

use smallvec::SmallVec;

use super::closeness::{self, Distance};
use super::matcher::SegmentContext;
use super::members::{Grades, Member, Members, Run};
use super::phrase::{PhraseMatcher, Positions};
use super::typos::FuzzyMatcher;
use crate::common::effort::Effort;
use crate::common::limits;
use crate::common::remote::{IS_REMOTE, SideBySide, side_by_side};
use crate::reading::query::{Expansion, ExpansionId, Fields, Query, Reach, Words};
use crate::storage::file::DerivedKey;
use crate::storage::file::forward_cursor::ForwardCursor;
use crate::storage::searcher::Searcher;
use crate::storage::segment::terms::{FIRST_WORD, Term};
use crate::storage::segment::{Postings, SegmentReader, hidden, minimal, words};
use crate::{Error, Result};

/// Given the rarest term of a run, the ascending rows in which to look for the run. `None` stands for all.
type Among<'t> = &'t dyn Fn(&Term) -> Result<Option<Vec<u32>>>;

/// An expansion with more terms than this is not kept. They cost more to read than to find.
const MOST_KEPT_TERMS: usize = 256;

/// A browser asks at once for a prefix's or a typing error's lists that are no longer than this.
const SHORT_LIST_BYTES: u64 = 4 << 10;

/// In a segment of so few rows, runs are found at once in all of them.
const FEW_ROWS: u32 = 4096;

/// Each term of a run, with its distance from the first.
type RunTerms = SmallVec<[(u32, Term); 2]>;

/// The expansions of one search that have been looked up so far.
#[derive(Clone)]
pub(crate) struct Resolved {
    /// Indexed by segment and then by expansion.
    members: Vec<OnceCell<Rc<Members>>>,
    /// By expansion, its key in the cache but for the segment.
    keys: Vec<DerivedKey>,
    /// By expansion, the pairs of terms that it splits into.
    splits: Vec<OnceCell<Vec<[String; 2]>>>,
    /// How many more rows the costly expansions may match. Each takes time and memory.
    allowance: Cell<u64>,
}

impl Resolved {
    pub fn new(searcher: &Searcher, query: &Query) -> Self {
        let rows = searcher.segments.iter().map(|live| u64::from(live.segment.meta.parts.rows));
        let cells = searcher.segments.len() * query.expansions.len();
        // A form's grade depends on the number of words.
        let words = |expansion: &Expansion| {
            matches!(expansion, Expansion::Forms(_)).then_some(query.scored.len())
        };
        let key = |expansion| DerivedKey::new(0, ("members", expansion, words(expansion)));
        Self {
            keys: query.expansions.iter().map(key).collect(),
            members: std::iter::repeat_with(OnceCell::new).take(cells).collect(),
            splits: vec![OnceCell::new(); query.expansions.len()],
            allowance: (rows.sum::<u64>().max(100_000) * limits::EXPANSIONS_PER_ROW).into(),
        }
    }
}

impl<'a> SegmentContext<'a> {
    /// Fails if the query's expansions match too many rows in all.
    pub fn members(self, id: ExpansionId) -> Result<&'a Members> {
        if let Some(members) = self.known_members(id)? {
            return Ok(members);
        }
        self.effort.spend(100)?;
        // They also serve the statistics, which count rows that a filter leaves out.
        let mut members = Self { segment: self.live.reader(self.host), ..self }.resolve(id)?;
        if IS_REMOTE && self.query.expansions[id].is_costly() {
            members
                .terms
                .iter()
                .for_each(|own| self.segment.ask_for_postings(&own.term, SHORT_LIST_BYTES));
        }
        if members.terms.len() > MOST_KEPT_TERMS {
            return self.adopt(id, members.into());
        }
        let bytes = members.detach();
        self.adopt(id, self.segment.cache.keep_derived(self.key(id), members, bytes))
    }

    /// Those of an expansion that this search, or an earlier one, has looked up.
    pub fn known_members(self, id: ExpansionId) -> Result<Option<&'a Members>> {
        if let Some(members) = self.cell(id).get() {
            return Ok(Some(members));
        }
        self.segment.cache.derived(self.key(id)).map(|kept| self.adopt(id, kept)).transpose()
    }

    fn adopt(self, id: ExpansionId, members: Rc<Members>) -> Result<&'a Members> {
        if self.query.expansions[id].is_costly() {
            self.allow(members.postings())?;
        }
        Ok(self.cell(id).get_or_init(|| members))
    }

    fn key(self, id: ExpansionId) -> DerivedKey {
        let (key, file) = (self.resolved.keys[id], self.segment.meta.id());
        match self.live.hidden.others().filter(|_| self.query.expansions[id].has_runs()) {
            // Runs are found only within the range of the live rows.
            Some(shown) => DerivedKey::new(file, ("runs within", key, shown.range.rows())),
            None => key.of_file(file),
        }
    }

    /// Whether an expansion stands for runs that are better found in some rows only. Finding them in
    /// all pays once they are wanted a second time.
    pub fn has_runs_to_sieve(self, id: ExpansionId) -> bool {
        matches!(self.query.expansions[id], Expansion::Run(_) | Expansion::Split(..))
            && self.cell(id).get().is_none()
            && self.segment.range.len() > FEW_ROWS
            && !self.segment.cache.is_wanted_again(self.key(id))
    }

    /// The runs of an expansion in some rows. They are not kept.
    pub fn runs_among(self, id: ExpansionId, among: Among<'_>) -> Result<Vec<Run>> {
        let runs = self.runs(id, among)?;
        self.allow(runs.iter().map(|run| run.places.len() as u64).sum())?;
        Ok(runs)
    }

    fn cell(self, id: ExpansionId) -> &'a OnceCell<Rc<Members>> {
        &self.resolved.members[self.number * self.query.expansions.len() + id]
    }

    fn allow(self, postings: u64) -> Result<()> {
        let rows = postings.min(self.segment.rows().into());
        let left = self.resolved.allowance.get().checked_sub(rows);
        self.resolved.allowance.set(left.ok_or_else(too_wide)?);
        Ok(())
    }

    fn resolve(self, id: ExpansionId) -> Result<Members> {
        let (expansion, mut members) = (&self.query.expansions[id], Members::default());
        match expansion {
            Expansion::Within(needle) if self.segment.meta.parts.is_minimal => {
                members.terms = self.within_minimal(needle)?;
            }
            _ if self.segment.meta.parts.is_minimal => {
                members.terms = self.of_minimal(expansion)?
            }
            Expansion::Term(text) | Expansion::Hidden(text, Reach::Same) => {
                let term = self.segment.term(text.as_bytes())?;
                members.terms.extend(term.map(|term| Member::whole(text.as_bytes(), term)));
            }
            Expansion::Forms(word) => {
                let grade = |form: &[u8]| {
                    let form = (words::folded(form), words::spelling(form));
                    closeness::of_form(word, form, self.query.scored.len())
                };
                if let Some(term) = self.segment.term(word.term.as_bytes())? {
                    members.terms.extend(self.graded(
                        expansion,
                        word.term.as_bytes(),
                        term,
                        grade,
                    )?);
                }
            }
            Expansion::Within(needle) => members.terms = self.within(expansion, needle)?,
            Expansion::Words(words) => members.terms = self.of_words(expansion, words)?,
            Expansion::Hidden(text, reach) => {
                let distance = Distance::new(text, *reach);
                self.for_each_term(&distance.matcher, |text, term| {
                    let grade = distance.grade(text);
                    members.terms.extend(
                        (grade > 0.0).then(|| Member { grade, ..Member::whole(text, term) }),
                    );
                })?;
            }
            Expansion::UnfinishedSplit(folded, analyzer) => {
                side_by_side(analyzer.unfinished_splits(folded), |split| {
                    self.unfinished_run(&split).map(|run| members.runs.extend(run))
                })?;
            }
            Expansion::Run(_) | Expansion::Split(..) => {
                members.runs = self.runs(id, &|_| Ok(None))?
            }
        }
        Ok(members)
    }

    fn runs(self, id: ExpansionId, among: Among<'_>) -> Result<Vec<Run>> {
        let mut runs = Vec::new();
        match &self.query.expansions[id] {
            Expansion::Run(terms) => {
                runs.extend(self.run(terms.iter().map(|(at, term)| (*at, &term[..])), among)?);
            }
            Expansion::Split(folded, analyzer) => {
                let splits = || analyzer.splits(folded);
                side_by_side(self.resolved.splits[id].get_or_init(splits), |[left, right]| {
                    self.run([(0, &left[..]), (1, right)].into_iter(), among)
                        .map(|run| runs.extend(run))
                })?;
            }
            _ => {}
        }
        Ok(runs)
    }

    /// The member for a term, given the grade of each form. `None` if all are 0.
    pub(super) fn graded(
        self,
        expansion: &Expansion,
        text: &[u8],
        term: Term,
        grade_of: impl Fn(&[u8]) -> f32,
    ) -> Result<Option<Member>> {
        let grade_of = |[shared, own]: [&[u8]; 2]| {
            let mut form = SmallVec::<[u8; 32]>::from_slice(shared);
            form.extend_from_slice(own);
            grade_of(&form)
        };
        let of_forms: SmallVec<[f32; 16]> = term.forms(text).map(grade_of).collect();
        let grade = of_forms.iter().copied().fold(0.0, f32::max);
        let (most_of_part, mut parts) = (closeness::most_of_part(expansion), None);
        if grade > most_of_part && hidden::are_kept(&self.searcher.schema) {
            let term = self.segment.term(&hidden::of_part(text))?;
            parts = term.map(|term| (term, most_of_part));
        }
        let is_even = parts.is_none() && of_forms.iter().all(|&other| other == grade);
        let grades = (grade > 0.0 && !is_even)
            .then(|| Box::new(Grades { of_forms: of_forms.into_vec(), parts }));
        Ok((grade > 0.0).then(|| Member { text: text.into(), term, grade, grades }))
    }

    /// The terms of the words that are near a folded one.
    fn of_words(self, expansion: &Expansion, wanted: &Words) -> Result<Vec<Member>> {
        let (distance, mut members) = (Distance::new(&wanted.folded, wanted.reach), Vec::new());
        let mut consider = |entry: &ForwardCursor<'_>| {
            if wanted.except.as_ref().is_none_or(|own| own.as_bytes() != entry.key()) {
                let term = Term::parse(entry.shared_payload())?;
                let grade = |form: &[u8]| distance.grade(words::folded(form));
                members.extend(self.graded(expansion, entry.key(), term, grade)?);
            }
            self.effort.spend(10)
        };
        // Most words with a prefix have terms with that prefix, and those lie together.
        let prefix = distance.matcher.plain_prefix();
        let mut others = terms_of_words(&self.segment, &distance.matcher, self.effort)?;
        others.extend(prefix.map(<[u8]>::to_vec));
        others
            .retain(|text| prefix.is_none_or(|prefix| text == prefix || !text.starts_with(prefix)));
        others.sort();
        others.dedup();
        self.segment.terms().read_ahead(|first, next| {
            let later = &others[others.partition_point(|text| **text < *first)..];
            later.first().is_some_and(|text| next.is_none_or(|next| **text < *next))
                || prefix.is_some_and(|prefix| first.starts_with(prefix))
        })?;
        let mut terms = ForwardCursor::new(self.segment.terms())?;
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
            self.effort.spend(50)?;
        }
        Ok(members)
    }

    /// A minimal index keeps postings for each word and not for each stem, so even a term expands.
    /// It ranks nothing, and does not know which words are parts.
    fn of_minimal(self, expansion: &Expansion) -> Result<Vec<Member>> {
        let mut found = minimal::Words::new();
        if let Some(stem) = expansion.term() {
            self.segment.words_of_stem(stem.as_bytes(), &mut found)?;
        } else if let Expansion::Words(wanted) = expansion {
            let distance = Distance::new(&wanted.folded, wanted.reach);
            self.for_each_term(&distance.matcher, |word, term| {
                if word >= FIRST_WORD && distance.grade(words::folded(word)) > 0.0 {
                    found.insert(word.to_vec(), term);
                }
            })?;
        }
        Ok(found.into_iter().map(|(word, term)| Member::whole(&word, term)).collect())
    }

    /// Visits the entries of the term dictionary that `target` matches.
    fn for_each_term(
        self,
        target: &FuzzyMatcher,
        mut visit: impl FnMut(&[u8], Term),
    ) -> Result<()> {
        target.plain_prefix().map_or(Ok(()), |own| self.segment.terms().read_prefix_ahead(own))?;
        let mut cursor = self.segment.terms().cursor(0);
        for ordinal in target.ranges(&self.segment.terms(), self.effort)?.into_iter().flatten() {
            let entry = cursor.move_to(ordinal)?;
            if !hidden::is_reversed(entry.key()) {
                visit(entry.key(), Term::parse(entry.shared_payload())?);
            }
            self.effort.spend(20)?;
        }
        Ok(())
    }

    /// The terms of a run, unless the segment lacks one.
    pub(super) fn terms_of_run<'t>(
        self,
        texts: impl Iterator<Item = (u32, &'t str)>,
    ) -> Result<Option<RunTerms>> {
        // The longest is the likeliest to be missing.
        let (mut longest_first, mut terms) =
            (SmallVec::<[_; 2]>::from_iter(texts), SmallVec::new());
        longest_first.sort_by_key(|(_, text)| Reverse(text.len()));
        for (distance, text) in longest_first {
            self.effort.spend(100)?;
            let Some(term) = self.segment.term(text.as_bytes())? else { return Ok(None) };
            terms.push((distance, term));
        }
        Ok(Some(terms))
    }

    /// Where some terms stand in a row, each at its distance from the first. `None` if nowhere.
    fn run<'t>(
        self,
        texts: impl Iterator<Item = (u32, &'t str)> + Clone,
        among: Among<'_>,
    ) -> Result<Option<Run>> {
        let Some(mut terms) = self.terms_of_run(texts.clone())? else { return Ok(None) };
        terms.sort_by_key(|(_, term)| term.rows);
        let open = |(_, term): &(u32, Term)| Postings::open(&self.segment, term);
        let (mut rarest, mut second) = (open(&terms[0])?, open(&terms[1])?);
        let rows = match among(&terms[0].1)? {
            Some(mut rows) => second.retain(&mut rows).map(|()| rows)?,
            None => rows_of_both(&mut rarest, &mut second, self.effort)?,
        };
        if rows.is_empty() {
            return Ok(None);
        }
        let others = terms[2..].iter().map(open).collect::<Result<Vec<_>>>()?;
        let positions = [rarest, second].into_iter().chain(others).map(Positions::Stored).collect();
        let mut parts: Vec<_> = terms.iter().map(|(distance, _)| *distance).zip(0..).collect();
        parts.sort_unstable();
        let mut places = Vec::new();
        PhraseMatcher::in_order(positions, parts, 0, Fields::ALL, self.effort)
            .for_each_end(&rows, |row, field| places.push((row, field)))?;
        places.sort_unstable();
        let name = || texts.map(|(_, text)| text).collect::<Vec<_>>().join(" ");
        Ok((!places.is_empty()).then(|| Run { name: name(), places }))
    }
}

fn rows_of_both(
    rarer: &mut Postings<'_>,
    commoner: &mut Postings<'_>,
    effort: &Effort<'_>,
) -> Result<Vec<u32>> {
    let (mut rows, mut batch, mut reads) = (Vec::new(), Vec::new(), SideBySide::default());
    rarer.ask_for_all();
    for index in 0..rarer.blocks() {
        rarer.prefetch(index + 2);
        batch.extend_from_slice(rarer.block(index)?.rows()?);
        if batch.len() >= 512 || index + 1 == rarer.blocks() {
            effort.spend(batch.len())?;
            reads.note(commoner.retain(&mut batch))?;
            rows.append(&mut batch);
        }
    }
    reads.finish().map(|()| rows)
}

fn too_wide() -> Error {
    Error::Limit(format!(
        "the query's prefixes, typing errors and synonyms match each row more than the limit of \
         {} times over; use fewer, or longer ones",
        limits::EXPANSIONS_PER_ROW
    ))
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
        let both = [segment.words(), segment.terms()];
        side_by_side(both, |tree| tree.read_prefix_ahead(prefix))?;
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
