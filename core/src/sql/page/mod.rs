//! `inlay_search`: hits, their count, facets, a cursor and a suggestion, from one or more sources.
//!
//! A *source* is an index, or a shard on another server. The page puts a few [`Question`]s to all
//! its sources, and merges their [`Answer`]s. It reads no index itself, so the same code serves one
//! index, several, and `shards`.

mod hits;
mod request;
mod shards;
mod source;
mod suggestion;
mod writing;

use std::ops::Range;

use hashbrown::HashSet;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use self::request::Request;
pub(super) use self::shards::{gather, shard};
use self::source::Source;
pub(super) use self::source::survey_facet;
use self::writing::{Object, to_json};
use super::Output;
use super::arguments::Arguments;
use crate::reading::query::bookmark::{self, Start};
use crate::reading::query::{After, Bookmark, Figures, Position, Statistics};
use crate::reading::search::NearWord;
use crate::reading::search::facets::Survey;
use crate::reading::search::groups::Group;
use crate::{Error, Key, Result};

#[derive(Debug, Serialize, Deserialize)]
enum Question {
    /// The count and the facets, and the query's rare words.
    Survey,
    /// The first `wanted` rows. Each list has an entry for each source, or none.
    Rank {
        wanted: usize,
        after: Vec<After>,
        frozen: Vec<Option<Figures>>,
        statistics: Option<Statistics>,
    },
    /// The columns and marked texts of some hits, each with the number of its source.
    Show { hits: Vec<(usize, Key, u64)>, statistics: Option<Statistics> },
    /// The words that are near some of the query's.
    NearWords(Vec<Range<usize>>),
    /// The count of another query.
    Count(String),
}

/// Each [`Question`] fills some of it.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Answer {
    survey: Survey,
    /// The bytes of each word in the query, and its rows, counted no further than needed.
    words: Vec<(Range<usize>, u64)>,
    is_grouped: bool,
    /// What a shard adds to the statistics of scores.
    of_scores: Option<Statistics>,
    /// And to those of snippets.
    of_snippets: Option<Statistics>,
    rows: Vec<Row>,
    /// `None` if scores depend on other rows in ways that figures cannot hold.
    figures: Option<Figures>,
    /// Whether the order of rows may therefore change.
    is_unsteady: bool,
    shown: Vec<Option<String>>,
    near_words: Vec<Vec<NearWord>>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Row {
    position: Position,
    /// The bits of an `f64`.
    score: u64,
    group: Option<Group>,
}

/// Puts a question to every source.
type Ask<'a> = &'a mut dyn FnMut(Question) -> Result<Vec<Answer>>;

pub(super) fn search(arguments: &Arguments<'_>) -> Result<Output> {
    let (indexes, is_list) = arguments.open_all()?;
    let (query, mut options) = (arguments.text("query").unwrap_or_default(), arguments.options()?);
    let mut after = options.split_off(&["after"]);
    let fingerprint = || {
        let indexes = indexes.iter().map(|index| bookmark::of_index(index.index().definition()));
        bookmark::fingerprint(indexes.collect(), &query, &options)
    };
    let bookmark = Bookmark::take(&mut after, fingerprint)?;
    let request = Request::new(&query, options.clone())?;
    let sources = Source::open_all(&indexes, &request, is_list)?;
    let mut ask = |question| sources.iter().map(|source| source.answer(&question)).collect();
    Ok(assemble(&request, bookmark, &fingerprint, &mut ask)?.into())
}

/// Makes the page's JSON.
fn assemble(
    request: &Request<'_>,
    bookmark: Option<Bookmark>,
    fingerprint: &dyn Fn() -> Result<u64>,
    ask: Ask<'_>,
) -> Result<String> {
    let mut answers = ask(Question::Survey)?;
    let of_scores =
        Statistics::sum(answers.iter_mut().filter_map(|own| own.of_scores.take()).collect())?;
    let of_snippets =
        Statistics::sum(answers.iter_mut().filter_map(|own| own.of_snippets.take()).collect())?;
    let sources = answers.len();
    let shares_groups = sources > 1 && answers.iter().any(|answer| answer.is_grouped);
    let (surveys, words): (Vec<_>, Vec<_>) =
        answers.into_iter().map(|own| (own.survey, own.words)).unzip();
    let survey = Survey::sum(surveys);
    let (count, facets) = (survey.count.total(), writing::facets(&request.facets, survey.facets)?);

    let (mut hits, mut next) = (Vec::new(), None);
    if request.limit > 0 && count > 0 {
        let mut page =
            Page::rank(request.limit, bookmark, (sources, shares_groups), of_scores, ask)?;
        if page.rows.len() > request.limit {
            page.rows.truncate(request.limit);
            next = Some(page.bookmark(fingerprint()?).to_text()?);
        }
        hits = page.show(of_snippets, ask)?;
    }
    let suggestion = suggestion::find(request.query, words, count, ask)?;
    let mut page = Object::default();
    page.add("count", &count).add("hits", &hits).add("facets", &facets);
    page.add("next", &next).add("suggestion", &suggestion);
    Ok(to_json(&page).get().to_owned())
}

/// The rows of a page, and one more if there is one.
struct Page {
    /// Each with the number of its source.
    rows: Vec<(usize, Row)>,
    earlier: Option<Bookmark>,
    figures: Vec<Option<Figures>>,
    is_unsteady: bool,
}

impl Page {
    fn rank(
        limit: usize,
        earlier: Option<Bookmark>,
        (sources, shares_groups): (usize, bool),
        statistics: Option<Statistics>,
        ask: Ask<'_>,
    ) -> Result<Self> {
        let (mut figures, mut is_unsteady) = (Vec::new(), false);
        let after =
            earlier.iter().flat_map(|own| (0..sources as u32).map(|source| own.for_source(source)));
        let frozen: Vec<_> = earlier
            .iter()
            .flat_map(|own| (0..sources).map(|source| own.figures_of(source)))
            .collect();
        let mut first = |after: Vec<After>, wanted: usize| {
            let (frozen, statistics, mut rows) = (frozen.clone(), statistics.clone(), Vec::new());
            figures.clear();
            for (source, answer) in
                ask(Question::Rank { wanted, after, frozen, statistics })?.into_iter().enumerate()
            {
                figures.push(answer.figures);
                is_unsteady |= answer.is_unsteady;
                rows.extend(answer.rows.into_iter().map(|row| (source, row)));
            }
            rows.sort_by(|a, b| a.1.position.cmp(&b.1.position));
            let mut groups = HashSet::new();
            rows.retain(|(_, row)| {
                row.group.as_ref().is_none_or(|group| groups.insert(group.clone()))
            });
            rows.truncate(wanted);
            Ok(rows)
        };
        let wanted = limit.saturating_add(1);
        let rows = match &earlier {
            // No source can tell whether another has given a group already.
            Some(Bookmark { start: Start::Behind(last), source, passed, .. }) if shares_groups => {
                let is_behind =
                    |(own, row): &(usize, Row)| (&row.position, *own) > (last, *source as usize);
                let behind = |rows: Vec<_>| Ok(rows.into_iter().filter(is_behind).collect());
                bookmark::read_past(
                    (*passed as usize, wanted),
                    |asked| first(Vec::new(), asked),
                    behind,
                )?
            }
            _ => first(after.collect(), wanted)?,
        };
        if statistics.is_some() {
            figures = vec![figures.into_iter().flatten().reduce(Figures::with_words_of)];
        }
        Ok(Self { rows, earlier, figures, is_unsteady })
    }

    /// It must have rows.
    fn bookmark(&self, search: u64) -> Bookmark {
        let (source, last) = &self.rows[self.rows.len() - 1];
        let mut start = Start::Behind(last.position.clone());
        if self.is_unsteady {
            let identity = |(source, row): &(usize, Row)| {
                bookmark::identity(*source as u32, &row.position.key, row.group.as_deref())
            };
            let mut given: Vec<u64> = self.rows.iter().map(identity).collect();
            if let Some(Bookmark { start: Start::Besides(earlier), .. }) = &self.earlier {
                given.extend(earlier);
            }
            given.sort_unstable();
            start = Start::Besides(given);
        }
        let passed = self
            .earlier
            .as_ref()
            .map_or(0, |own| own.passed)
            .saturating_add(self.rows.len() as u32);
        Bookmark { search, passed, figures: self.figures.clone(), start, source: *source as u32 }
    }

    fn show(self, statistics: Option<Statistics>, ask: Ask<'_>) -> Result<Vec<Box<RawValue>>> {
        let sources: Vec<usize> = self.rows.iter().map(|row| row.0).collect();
        let hits = self.rows.into_iter().map(|(source, row)| (source, row.position.key, row.score));
        let answers = ask(Question::Show { hits: hits.collect(), statistics })?;
        let mut shown: Vec<_> =
            answers.into_iter().map(|answer| answer.shown.into_iter()).collect();
        let hits = sources.into_iter().filter_map(|source| shown.get_mut(source)?.next()?);
        hits.map(|hit| {
            RawValue::from_string(hit).map_err(|error| Error::Invalid(error.to_string()))
        })
        .collect()
    }
}
