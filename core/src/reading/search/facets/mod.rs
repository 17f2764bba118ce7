//! Counts a search's matches, and their values in any number of facets, in one pass.
//!
//! Each segment's rows are first counted by ordinal (`tallying`). Only then are the ordinals turned
//! into values, `buckets` or a `summary`, which can be added to those of other segments and shards.

mod buckets;
mod multiples;
mod request;
mod summary;
mod tallying;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

pub(crate) use self::buckets::Buckets;
use self::multiples::Multiples;
pub(crate) use self::request::{Facet, FacetKind, within};
pub(crate) use self::summary::Summary;
use self::tallying::{Counted, Tallied, Tallying};
use super::Search;
use super::groups::{Count, Group, Numbering, drop_repeats};
use super::matcher::{Matcher, SegmentContext};
use super::tally::{Tally, Ties, commonest};
use crate::Result;
use crate::common::effort::Effort;
use crate::common::remote::{IS_REMOTE, SideBySide, side_by_side};
use crate::host::ReadHost;
use crate::reading::query::Node;
use crate::schema::definition::ValueField;
use crate::storage::searcher::ValueCounts;
use crate::storage::segment::values::ValuesReader;
use crate::text::scalar;

/// A condition that all counts observe, but for the facets of its own field.
pub(crate) type Selection = (ValueField, Node);

/// What one source has counted.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Survey {
    pub count: Count,
    pub facets: Vec<FacetCounts>,
    /// What the numbers of groups in those stand for, if it is to be added to others.
    groups: Vec<Group>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct FacetCounts {
    /// Each by its value's whole key or its bucket's id, which may repeat. A summary counts groups by
    /// the kind of their values.
    entries: Vec<(Vec<u8>, Count)>,
    pub summary: Summary,
    /// Whether dates were met where numbers are counted, or the reverse.
    pub has_other_kind: bool,
}

impl Survey {
    pub fn sum(mut surveys: Vec<Self>) -> Self {
        if surveys.len() == 1 {
            return surveys.remove(0);
        }
        let (mut sum, mut known) = (Self::default(), hashbrown::HashMap::new());
        for mut survey in surveys {
            let number = |group| {
                let next = known.len() as u32;
                *known.entry(group).or_insert(next)
            };
            let numbers: Vec<u32> = survey.groups.into_iter().map(number).collect();
            survey.count.renumber(&numbers);
            sum.count.add(survey.count);
            sum.facets.resize_with(survey.facets.len().max(sum.facets.len()), FacetCounts::default);
            for (sum, mut own) in sum.facets.iter_mut().zip(survey.facets) {
                own.entries.iter_mut().for_each(|(_, count)| count.renumber(&numbers));
                sum.entries.append(&mut own.entries);
                sum.summary.add(own.summary);
                sum.has_other_kind |= own.has_other_kind;
            }
        }
        sum
    }
}

impl FacetCounts {
    /// Counts of distinct texts.
    pub fn of_texts(texts: Vec<(Vec<u8>, u64)>) -> Self {
        let entry = |(text, rows): (Vec<u8>, u64)| {
            ([vec![scalar::TEXT], text].concat(), Count::of_rows(rows))
        };
        Self { entries: texts.into_iter().map(entry).collect(), ..Self::default() }
    }

    pub fn of_text(text: &str, count: Count) -> Self {
        let key = [&[scalar::TEXT], text.as_bytes()].concat();
        Self { entries: vec![(key, count)], ..Self::default() }
    }

    pub fn totals(&mut self) -> BTreeMap<Vec<u8>, u64> {
        let mut sums = BTreeMap::<_, Count>::new();
        self.entries.drain(..).for_each(|(id, count)| sums.entry(id).or_default().add(count));
        sums.into_iter().map(|(id, count)| (id, count.total())).collect()
    }

    /// The whole keys of the `limit` commonest values, with their counts. Ties go by value.
    pub fn commonest(&mut self, limit: usize) -> Vec<(Vec<u8>, u64)> {
        let mut values = Vec::from_iter(self.totals());
        values.sort_by_key(|&(_, count)| Reverse(count));
        values.truncate(limit);
        values
    }
}

impl Search {
    /// The exact number of matches, or of their groups.
    pub fn count(&self, host: &dyn ReadHost) -> Result<u64> {
        Ok(self.survey(host, &[], &[], true)?.count.total())
    }

    /// Counts the matches that meet `selections`, and the facets. If it `is_alone`, no other source's
    /// survey will be added to it, and so it need not list every value.
    pub fn survey(
        &self,
        host: &dyn ReadHost,
        selections: &[Selection],
        facets: &[(ValueField, &FacetKind)],
        is_alone: bool,
    ) -> Result<Survey> {
        if IS_REMOTE {
            self.look_ahead((host, &Effort::new(host)), true);
        }
        if facets.is_empty() && selections.is_empty() && self.group.is_none() {
            return Ok(Survey {
                count: Count::of_rows(self.count_rows(host)?),
                ..Survey::default()
            });
        }
        let numbering =
            self.group.map(|field| Numbering::new(&self.searcher, host, field, !is_alone));
        let (effort, mut groups, mut survey) =
            (Effort::new(host), numbering.transpose()?, Survey::default());
        survey.facets.resize_with(facets.len(), FacetCounts::default);
        let (mut tallies, mut fields) = (vec![Vec::new(); facets.len()], Vec::<Counted>::new());
        for &(field, kind) in facets {
            let has_buckets = matches!(kind, FacetKind::Buckets(_));
            match fields.iter_mut().find(|own| own.field == field) {
                Some(own) => own.has_buckets |= has_buckets,
                None => fields.push(Counted { field, has_buckets }),
            }
        }
        for segment in 0..self.searcher.segments.len() {
            let context = self.matching(host, &effort, segment)?;
            let (count, mut all) = self.pass(context, selections, &fields, groups.as_mut())?;
            survey.count.add(count);
            side_by_side(facets.iter().enumerate(), |(at, &(field, kind))| {
                let own = &mut all[fields.iter().take_while(|own| own.field != field).count()];
                let is_needed_later = facets[at + 1..].iter().any(|later| later.0 == field);
                let mut tallied = if is_needed_later {
                    Cow::Borrowed(&*own)
                } else {
                    Cow::Owned(std::mem::take(own))
                };
                if let FacetKind::Values { prefix: Some(prefix), .. } = kind {
                    let values = ValuesReader::new(&context.segment, field)?;
                    let wanted = context.values_with_prefix(&values, &tallied.tally, prefix)?;
                    tallied.to_mut().retain(|ordinal| wanted.binary_search(&ordinal).is_ok());
                }
                if is_alone && groups.is_none() && matches!(kind, FacetKind::Values { .. }) {
                    tallies[at].push(tallied.into_owned().tally);
                    return Ok(());
                }
                Reading { context, field, groups: groups.as_ref() }.add(
                    kind,
                    &tallied,
                    &mut survey.facets[at],
                )
            })?;
        }
        for ((&(field, kind), tallies), counts) in
            facets.iter().zip(tallies).zip(&mut survey.facets)
        {
            if let &FacetKind::Values { limit, .. } = kind {
                self.add_commonest((host, &effort), field, tallies, limit, counts)?;
            }
        }
        survey.groups = groups.map(Numbering::into_groups).unwrap_or_default();
        Ok(survey)
    }

    /// Goes through one segment's matches.
    fn pass<'a>(
        &'a self,
        context: SegmentContext<'a>,
        selections: &[Selection],
        fields: &[Counted],
        groups: Option<&mut Numbering<'_>>,
    ) -> Result<(Count, Vec<Tallied>)> {
        let matcher = Matcher::new(context, &self.query.root)?;
        let open = |&counted: &Counted| {
            let takes_all =
                matcher.matches_all() && selections.iter().all(|own| own.0 == counted.field);
            Tallying::new(context, counted, (matcher.max_matches, takes_all), groups.is_some())
        };
        let mut tallyings = fields.iter().map(open).collect::<Result<Vec<_>>>()?;
        // A selection that no facet waits to leave out narrows the matches like any filter.
        let (mut binding, mut optional) = (vec![matcher], Vec::new());
        for (field, node) in selections {
            let selected = Matcher::new(context, node)?;
            let waits = |(counted, own): (&Counted, &Tallying<'_>)| {
                counted.field == *field && own.needs_rows()
            };
            match fields.iter().zip(&tallyings).any(waits) {
                true => optional.push((*field, selected, Vec::new())),
                false => binding.push(selected),
            }
        }
        let mut matcher =
            if binding.len() == 1 { binding.remove(0) } else { Matcher::all(context, binding) };
        let (mut count, mut grouped, mut unselected) = (0, Vec::new(), Vec::new());
        let has_groups = groups.is_some();
        if groups.is_none() && !tallyings.iter().any(Tallying::needs_rows) {
            count = matcher.count()?;
        } else {
            let mut add = |rows: &mut Vec<u32>| {
                context.live.retain_live(rows);
                unselected.extend_from_slice(if has_groups { rows } else { &[] });
                // Each selection keeps the rows that meet all the others.
                for at in 0..optional.len() {
                    let (earlier, [(_, selected, own), ..]) = optional.split_at_mut(at) else {
                        break;
                    };
                    own.clone_from(rows);
                    earlier.iter_mut().try_for_each(|(_, _, rows)| selected.retain(rows))?;
                    selected.retain(rows)?;
                }
                count += rows.len() as u64;
                grouped.extend_from_slice(if has_groups { rows } else { &[] });
                side_by_side(
                    tallyings.iter_mut().zip(fields),
                    |(tallying, Counted { field, .. })| {
                        tallying.add(
                            optional.iter().find(|own| own.0 == *field).map_or(rows, |own| &own.2),
                        )
                    },
                )
            };
            let mut reads = SideBySide::default();
            matcher.ask_for_all();
            matcher.for_each_batch(&mut |rows| reads.note(add(rows)).map(ControlFlow::Continue))?;
            reads.finish()?;
        }
        let count = match groups {
            Some(groups) => {
                groups.read(context.number, &unselected, context.effort)?;
                groups.count(&grouped)
            }
            None => Count::of_rows(count),
        };
        Ok((count, tallyings.into_iter().map(|own| own.finish(context)).collect::<Result<_>>()?))
    }

    /// Adds the `limit` commonest values, and reads as few others as it can.
    fn add_commonest(
        &self,
        (host, effort): (&dyn ReadHost, &Effort<'_>),
        field: ValueField,
        tallies: Vec<Tally>,
        limit: usize,
        counts: &mut FacetCounts,
    ) -> Result<()> {
        let (mut values, mut best) =
            (ValueCounts::new(&self.searcher.segments, host, field)?, Vec::new());
        for (key, count) in commonest(&values, tallies, limit, Ties::ByValue, effort)? {
            best.push((Reverse(count), values.whole_key(&self.definition, key)?));
            // Wide values that start alike must all be read, but need not all be kept.
            if best.len() / 2 > limit {
                best.sort();
                best.truncate(limit);
            }
        }
        counts
            .entries
            .extend(best.into_iter().map(|(Reverse(rows), key)| (key, Count::of_rows(rows))));
        Ok(())
    }
}

/// Reads the values behind one segment's tally.
struct Reading<'a, 'g, 'n> {
    context: SegmentContext<'a>,
    field: ValueField,
    groups: Option<&'g Numbering<'n>>,
}

impl Reading<'_, '_, '_> {
    fn add(self, kind: &FacetKind, tallied: &Tallied, counts: &mut FacetCounts) -> Result<()> {
        let SegmentContext { live, host, definition, effort, .. } = self.context;
        let mut values = ValueCounts::new(std::slice::from_ref(live), host, self.field)?;
        let dictionary = values.segments[0].1.dictionary;
        let (mut cursor, mut parts) = (dictionary.cursor(), tallied.parts());
        // A row counts once in a bucket, however many of its values lie there.
        let mut buckets = BTreeMap::<Vec<u8>, (u64, Vec<u32>)>::new();
        let mut add = |id: Vec<u8>, (count, rows): (u64, &[u32])| {
            let bucket = buckets.entry(id).or_default();
            bucket.0 += count;
            bucket.1.extend_from_slice(rows);
        };
        let (mut adder, mut histogram) = (summary::Adder::default(), buckets::Span::default());
        let mut multiples = None;
        if matches!(kind, FacetKind::Summary) && self.groups.is_none() {
            let values = (self.field, &values.segments[0].1);
            multiples = Multiples::open(self.context, values, tallied.tally.len())?;
        }
        while let Some(ordinal) = parts.next_ordinal() {
            let key = cursor.move_to(ordinal)?.key();
            effort.spend(5)?;
            match kind {
                FacetKind::Values { .. } => {
                    add(values.whole_key(definition, key.to_vec())?, parts.take_below(ordinal + 1))
                }
                FacetKind::Summary => {
                    let (count, rows) = parts.take_below(ordinal + 1);
                    if let Some(kind) = adder.add(key, count).filter(|_| self.groups.is_some()) {
                        add(vec![kind], (count, rows));
                    }
                    // Only the least and the greatest number need their keys.
                    if let Some(multiples) = multiples.take() {
                        adder
                            .add_inner(&multiples, parts.take_all_but_last(multiples.ordinals.end));
                    }
                }
                FacetKind::Buckets(kind) => {
                    effort.spend(100)?;
                    let found = kind.find(key, &mut histogram)?;
                    counts.has_other_kind |= found.is_other_kind;
                    let end = found.end.map_or(Ok(0), |end| dictionary.lower_bound(&end))?;
                    let part = parts.take_below(end.max(ordinal + 1));
                    found.id.into_iter().for_each(|id| add(id, part));
                }
            }
        }
        counts.summary.add(adder.finish());
        let may_repeat = !values.segments[0].1.has_one_each();
        for (id, (count, mut rows)) in buckets {
            effort.spend(10 + 2 * rows.len())?;
            if may_repeat {
                drop_repeats(&mut rows);
            }
            let count = match self.groups {
                Some(groups) => groups.count(&rows),
                None if rows.is_empty() => Count::of_rows(count),
                None => Count::of_rows(rows.len() as u64),
            };
            counts.entries.push((id, count));
        }
        Ok(())
    }
}
