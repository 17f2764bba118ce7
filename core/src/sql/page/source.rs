//! Answers a page's questions from one index.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use super::hits::Columns;
use super::request::Request;
use super::{Answer, Question, Row, suggestion};
use crate::common::remote::IS_REMOTE;
use crate::reading::complete::facets_of_all;
use crate::reading::query::{
    After, Figures, Node, SearchOptions, SortKey, Statistics, plain_words,
};
use crate::reading::reader::IndexReader;
use crate::reading::search::Search;
use crate::reading::search::compose::{not_shardable, ranks_by_others};
use crate::reading::search::facets::{Facet, FacetCounts, FacetKind, Selection, Survey, within};
use crate::schema::definition::{Definition, ValueField};
use crate::sql::open_index::OpenIndex;
use crate::{Error, Result};

/// What a source is to the page.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Alone,
    OneOfSeveral,
    Shard,
}

pub(super) struct Source<'a> {
    index: &'a OpenIndex,
    request: &'a Request<'a>,
    /// Its place among the sources.
    number: usize,
    role: Role,
    options: SearchOptions,
    /// The field of each facet, unless only other sources have it or it counts the indexes.
    faceted: Vec<Option<ValueField>>,
    columns: Columns<'a>,
    /// The search by this source's own statistics, from its first row.
    search: OnceCell<Search>,
}

impl<'a> Source<'a> {
    /// If the indexes were given as a list, each hit names its own.
    pub fn open_all(
        indexes: &'a [OpenIndex],
        request: &'a Request<'a>,
        is_list: bool,
    ) -> Result<Vec<Self>> {
        let role = if indexes.len() == 1 { Role::Alone } else { Role::OneOfSeveral };
        let all = Columns::of_each(indexes, request, is_list)?;
        let definition = |index: &OpenIndex| Ok(index.reader().schema()?.definition.clone());
        let definitions: Rc<[Rc<Definition>]> = match role {
            Role::Alone => Rc::default(),
            _ => indexes.iter().map(definition).collect::<Result<_>>()?,
        };
        let open = |(number, (index, columns))| {
            Self::open(index, request, (number, role), columns, definitions.clone())
        };
        indexes.iter().zip(all).enumerate().map(open).collect()
    }

    pub fn open_shard(
        index: &'a OpenIndex,
        request: &'a Request<'a>,
        number: usize,
    ) -> Result<Self> {
        let columns = Columns::of_each(std::slice::from_ref(index), request, false)?.remove(0);
        Self::open(index, request, (number, Role::Shard), columns, Rc::default())
    }

    fn open(
        index: &'a OpenIndex,
        request: &'a Request<'a>,
        (number, role): (usize, Role),
        columns: Columns<'a>,
        others: Rc<[Rc<Definition>]>,
    ) -> Result<Self> {
        let (reader, mut options) = (index.reader(), request.search.clone());
        // The rows of all sources must come in one order, and be grouped alike.
        if role == Role::OneOfSeveral {
            options.ignore_default("sort");
            options.ignore_default("group");
        }
        reader.searcher()?;
        let options = reader.options_beside(options, others)?;
        let names = options.names(reader.definition());
        let field_of = |facet: &Facet| match columns.name.is_some() && facet.is_of_indexes() {
            true => Ok(None),
            false => names.value_field(&facet.field),
        };
        let faceted = request.facets.iter().map(field_of).collect::<Result<_>>()?;
        Ok(Self {
            index,
            request,
            number,
            role,
            options,
            faceted,
            columns,
            search: OnceCell::new(),
        })
    }

    pub fn answer(&self, question: &Question) -> Result<Answer> {
        match question {
            Question::Survey => self.survey(),
            Question::Rank { wanted, after, frozen, statistics } => {
                let frozen = frozen.get(self.number).cloned().flatten();
                self.rank(*wanted, after.get(self.number), frozen, statistics.as_ref())
            }
            Question::Show { hits, statistics } => {
                let own = hits.iter().filter(|hit| hit.0 == self.number);
                let own: Vec<_> =
                    own.map(|(_, key, score)| (key.clone(), f64::from_bits(*score))).collect();
                let options = self.options_with(statistics.as_ref());
                Ok(Answer { shown: self.columns.show(&own, &options)?, ..Answer::default() })
            }
            Question::NearWords(words) => {
                let (reader, options) = (self.reader(), suggestion::of_words(&self.options));
                let allowed =
                    reader.compose("*", &options, self.search()?.query.tests_of_values())?;
                let near = |bytes: &Range<usize>| {
                    let folded = reader
                        .schema()?
                        .analyzer
                        .fold(self.request.query.get(bytes.clone()).unwrap_or_default());
                    allowed.near_words(reader.host(), &folded, suggestion::typos(&folded))
                };
                Ok(Answer {
                    near_words: words.iter().map(near).collect::<Result<_>>()?,
                    ..Answer::default()
                })
            }
            Question::Count(query) => {
                let mut options = self.options.clone();
                options.statistics = None;
                let search = self.reader().compose(query, &options, Vec::new())?;
                let survey =
                    search.survey(self.index.host(), &[], &[], self.role == Role::Alone)?;
                Ok(Answer { survey, ..Answer::default() })
            }
        }
    }

    fn reader(&self) -> &'a IndexReader {
        self.index.reader()
    }

    fn options_with(&self, statistics: Option<&Statistics>) -> SearchOptions {
        let mut options = self.options.clone();
        options.statistics = statistics.cloned().or(options.statistics);
        options
    }

    fn search(&self) -> Result<&Search> {
        if let Some(search) = self.search.get() {
            return Ok(search);
        }
        let search = self.reader().compose(self.request.query, &self.options, Vec::new())?;
        Ok(self.search.get_or_init(|| search))
    }

    fn ranks_by_others(&self) -> Result<bool> {
        let options = &self.options;
        let may = options.like.is_some() || !options.also.is_empty() || !options.vectors.is_empty();
        Ok(may && ranks_by_others(&self.reader().queries(self.request.query, options)?[0], options))
    }

    fn survey(&self) -> Result<Answer> {
        let (survey, words) = (self.count(), self.count_words());
        if IS_REMOTE && (survey.is_err() || words.is_err()) && self.request.limit > 0 {
            // What the hits need can come in the same round trip.
            drop(self.rank(self.request.limit.saturating_add(1), None, None, None));
        }
        let is_grouped = self.options.group.is_some();
        let mut answer = Answer { survey: survey?, words: words?, is_grouped, ..Answer::default() };
        if self.role == Role::Shard {
            if self.ranks_by_others()? {
                return Err(not_shardable());
            }
            answer.of_scores = Some(self.search()?.statistics(self.index.host())?);
            answer.of_snippets = self.columns.statistics(&self.options)?;
        }
        Ok(answer)
    }

    fn count(&self) -> Result<Survey> {
        let (mut options, mut selections) = (self.options.clone(), Vec::<Selection>::new());
        for (node, field) in
            std::mem::take(&mut options.filters).into_iter().zip(&self.options.filtered_fields)
        {
            match field.filter(|_| self.faceted.contains(field)) {
                Some(field) => match selections.iter_mut().find(|own| own.0 == field) {
                    Some((_, known)) => *known = Node::all(vec![known.clone(), node]),
                    None => selections.push((field, node)),
                },
                None => options.filters.push(node),
            }
        }
        let unselected = (!selections.is_empty())
            .then(|| self.reader().compose(self.request.query, &options, Vec::new()));
        let unselected = unselected.transpose()?;
        let search = unselected.as_ref().map_or_else(|| self.search(), Ok)?;

        let (is_alone, mut pending, mut known) = (self.role == Role::Alone, Vec::new(), Vec::new());
        for (facet, field) in self.request.facets.iter().zip(&self.faceted) {
            let counts = match *field {
                Some(field) if is_alone && selections.iter().all(|own| own.0 == field) => {
                    of_all_rows(self.reader(), search, field, &facet.kind)?
                }
                Some(_) => None,
                None => Some(FacetCounts::default()),
            };
            pending.extend(field.filter(|_| counts.is_none()).map(|field| (field, &facet.kind)));
            known.push(counts);
        }
        let surveyed = search.survey(self.index.host(), &selections, &pending, is_alone);
        let mut survey = surveyed.map_err(|error| self.name_histogram(error))?;
        let mut counted = std::mem::take(&mut survey.facets).into_iter();
        survey.facets =
            known.into_iter().filter_map(|known| known.or_else(|| counted.next())).collect();
        for (facet, counts) in self.request.facets.iter().zip(&mut survey.facets) {
            if let Some(name) = self.columns.name.as_ref().filter(|_| facet.is_of_indexes()) {
                *counts = FacetCounts::of_text(name, survey.count.clone());
            }
        }
        Ok(survey)
    }

    /// Says which facet has too many buckets, if only one could.
    fn name_histogram(&self, error: Error) -> Error {
        let mut facets =
            self.request.facets.iter().filter(|facet| matches!(facet.kind, FacetKind::Buckets(_)));
        match (facets.next(), facets.next()) {
            (Some(only), None) => within(&only.name, error),
            _ => error,
        }
    }

    /// The words of the query, and how many of the rows that the filter allows have each.
    fn count_words(&self) -> Result<Vec<(Range<usize>, u64)>> {
        let (reader, query) = (self.reader(), self.request.query);
        if !suggestion::applies(query, &self.options) {
            return Ok(Vec::new());
        }
        let (words, mut options) = (
            plain_words(reader.schema()?, query, &self.options),
            suggestion::of_words(&self.options),
        );
        let last = words.last().cloned();
        let count = |bytes: Range<usize>| {
            options.prefix = self.options.prefix && Some(&bytes) == last.as_ref();
            let search = reader.compose(&query[bytes.clone()], &options, Vec::new())?;
            Ok((bytes, search.count_up_to(reader.host(), suggestion::ENOUGH_ROWS)?))
        };
        words.into_iter().map(count).collect()
    }

    fn rank(
        &self,
        wanted: usize,
        after: Option<&After>,
        frozen: Option<Figures>,
        statistics: Option<&Statistics>,
    ) -> Result<Answer> {
        let (host, resumed) = (self.index.host(), OnceCell::new());
        let search = if after.is_none() && frozen.is_none() && statistics.is_none() {
            self.search()?
        } else {
            let mut options = self.options_with(statistics);
            (options.after, options.frozen) = (after.cloned(), frozen);
            let search = self.reader().compose(self.request.query, &options, Vec::new())?;
            resumed.get_or_init(|| search)
        };
        let ranked = search.first(host, wanted)?;
        let ids: Vec<_> = ranked.iter().map(|row| row.0).collect();
        let rows = search
            .positions(host, &ranked)?
            .into_iter()
            .zip(search.groups_of(host, &ids)?)
            .zip(&ranked);
        let rows = rows.map(|((position, group), (_, score))| Row {
            position,
            score: score.to_bits(),
            group,
        });
        let by_others = self.ranks_by_others()?;
        let figures = match after.is_none() && !self.options.filters.is_empty() {
            _ if by_others => None,
            true => Some(search.figures_of_matches(host)?),
            false => Some(search.figures.clone()),
        };
        Ok(Answer {
            rows: rows.collect(),
            figures,
            is_unsteady: by_others && self.options.sort.contains(&SortKey::Score),
            ..Answer::default()
        })
    }
}

/// One facet of a search.
pub(crate) fn survey_facet(
    index: &IndexReader,
    search: &Search,
    field: ValueField,
    kind: &FacetKind,
) -> Result<FacetCounts> {
    match of_all_rows(index, search, field, kind)? {
        Some(counts) => Ok(counts),
        None => Ok(search.survey(index.host(), &[], &[(field, kind)], true)?.facets.remove(0)),
    }
}

/// A facet's values, if every row matches and the dictionaries alone can give them.
fn of_all_rows(
    index: &IndexReader,
    search: &Search,
    field: ValueField,
    kind: &FacetKind,
) -> Result<Option<FacetCounts>> {
    match kind {
        &FacetKind::Values { limit, prefix: None }
            if search.query.root.is_every() && !search.passes_rows_over() =>
        {
            Ok(facets_of_all(index, &search.searcher, field, limit)?.map(FacetCounts::of_texts))
        }
        _ => Ok(None),
    }
}
