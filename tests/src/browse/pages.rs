//! Holds `inlay_search` to a brute force: its order, groups, cursors and facets.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde_json::{Value as Json, json};

use super::model::{self, Filter, Id, Query, Row, Scalar, VALUE_FIELDS};
use super::{Browsing, NO_LIMIT, assert_same, at_paths, sort_option};

const TAGS: usize = 1;
const AMOUNT: usize = 2;
const SEEN: usize = 3;
const MINUTES_IN_DAY: i64 = 24 * 60;

/// `None` stands for the score.
type SortKey = Option<(usize, bool)>;

struct Search {
    query: Query,
    /// It stands in `$and`.
    binding: Filter,
    /// Each stands at the top of the filter, under its field.
    ticked: Vec<(usize, Filter)>,
    sort: Vec<SortKey>,
    group: Option<usize>,
    by_paths: bool,
}

/// What a row counts as.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash, Clone)]
enum Unit {
    Row(String),
    Group(String),
}

impl Search {
    fn options(&self, mut others: Json) -> String {
        others["filter"] = json!({"$and": [self.binding.json()]});
        for (field, filter) in &self.ticked {
            others["filter"][VALUE_FIELDS[*field]] = filter.json()[VALUE_FIELDS[*field]].take();
        }
        let key =
            |key: &SortKey| key.map_or("-_score".into(), |(field, down)| sort_option(field, down));
        others["sort"] = self.sort.iter().map(key).collect();
        others["group"] = self.group.map(|field| VALUE_FIELDS[field]).into();
        if self.by_paths { at_paths(&others.to_string()) } else { others.to_string() }
    }

    fn matches(&self, row: &Row, but_for: Option<usize>) -> bool {
        let is_met =
            |(field, filter): &(usize, Filter)| Some(*field) == but_for || filter.passes(row);
        self.query.matches(row) && self.binding.passes(row) && self.ticked.iter().all(is_met)
    }

    fn unit(&self, id: &Id, row: &Row) -> Unit {
        match self.group.and_then(|field| row.values(field).iter().min()) {
            Some(value) => Unit::Group(format!("{value:?}")),
            None => Unit::Row(id.json().to_string()),
        }
    }
}

impl Browsing<'_> {
    fn random_search(&mut self) -> Search {
        let samples = &mut self.samples;
        let keys = samples.rng.choice([0, 1, 2, 2, 3]).unwrap();
        let key =
            |_| (samples.rng.u8(..3) > 0).then(|| (samples.rng.usize(..4), samples.rng.bool()));
        let sort = (0..keys).map(key).collect();
        let mut ticked = BTreeMap::new();
        for _ in 0..samples.rng.choice([0, 0, 1, 2]).unwrap() {
            if let filter @ (Filter::AnyOf(field, _) | Filter::Between(field, ..)) =
                samples.filter(0)
            {
                ticked.insert(field, filter);
            }
        }
        // Which of two long texts with one start is a row's least is left open.
        let is_decided = |field: &usize| *field != TAGS || samples.long_share == 0.0;
        let group = Some(samples.rng.usize(..8)).filter(|&field| field < 4).filter(is_decided);
        let binding =
            if samples.rng.u8(..3) == 0 { samples.filter(1) } else { Filter::And(Vec::new()) };
        let (query, by_paths) = (samples.query(), samples.rng.u8(..4) == 0);
        Search { query, binding, ticked: ticked.into_iter().collect(), sort, group, by_paths }
    }

    /// The answer, which must be the same on every shelf, cursor and all.
    fn page(&self, search: &Search, options: Json) -> Json {
        let arguments = [&search.query.text()[..], &search.options(options)];
        let first = self.shelves[0].call("inlay_search", &arguments);
        let page = |lines: &[String]| serde_json::from_str::<Json>(&lines[0]).unwrap();
        for shelf in &self.shelves[1..] {
            assert_eq!(
                page(&shelf.call("inlay_search", &arguments)),
                page(&first),
                "{arguments:?}"
            );
        }
        page(&first)
    }

    /// The rows that a search yields. Scores have their own oracle.
    fn in_order(&self, search: &Search) -> Vec<(Id, f64)> {
        let mut hits = self.shelves[0].search(&search.query.text(), "{}", NO_LIMIT);
        hits.retain(|(id, _)| search.matches(&self.rows[id], None));
        hits.sort_by(|a, b| a.0.cmp(&b.0));
        for key in if search.sort.is_empty() { &[None][..] } else { &search.sort }.iter().rev() {
            match *key {
                None => hits.sort_by_key(|hit| Reverse(hit.1.to_bits())),
                Some((field, is_descending)) => {
                    hits.sort_by_cached_key(|hit| {
                        model::sort_value(&self.rows[&hit.0], field, is_descending)
                    });
                }
            }
        }
        let mut seen = HashSet::new();
        hits.retain(|(id, _)| seen.insert(search.unit(id, &self.rows[id])));
        hits
    }

    pub(super) fn check_pages(&mut self) {
        let search = self.random_search();
        let (right, text) = (self.in_order(&search), search.query.text());
        let question = || format!("{text} {}", search.options(json!({})));
        self.expect(
            "inlay_count",
            &[&text, &search.options(json!({}))],
            &[right.len().to_string()],
        );
        let (mut given, mut after) = (0, Json::Null);
        for _ in 0..3 {
            let limit = self.samples.rng.choice([1, 2, 7, 40, 1 + right.len() / 2]).unwrap();
            let rest = &right[given..];
            let rest = &rest[..limit.min(rest.len())];
            for shelf in &self.shelves {
                let found = shelf.search(&text, &search.options(json!({"after": after})), limit);
                assert_same(&found, rest, || format!("{} behind {given}", question()));
            }
            let mut page =
                self.page(&search, json!({"limit": limit, "after": after, "columns": []}));
            let hits = rest.iter().map(|(id, score)| json!({"id": id.json(), "_score": score}));
            assert_eq!(page["hits"], Json::from_iter(hits), "{} behind {given}", question());
            (given, after) = (given + rest.len(), page["next"].take());
            assert_eq!(
                (page["count"].as_u64(), after.is_null()),
                (Some(right.len() as u64), given == right.len())
            );
            if after.is_null() {
                break;
            }
        }
        self.check_facets(&search);
    }

    fn check_facets(&mut self, search: &Search) {
        let (field, limit) = (self.samples.rng.usize(..4), self.limit());
        let numeric = self.samples.rng.choice([AMOUNT, TAGS]).unwrap();
        let dated = self.samples.rng.choice([SEEN, TAGS]).unwrap();
        let numbers = |value: &Scalar| value.number();
        let minutes =
            |value: &Scalar| if let Scalar::Date(at, _) = value { Some(*at) } else { None };
        let mut facets = json!({"a": {"field": VALUE_FIELDS[field], "limit": limit}});
        let mut right = json!({});

        let mut counts = Vec::from_iter(self.count_by(search, field, |value| Some(value.clone())));
        counts.sort_by_key(|(_, count)| Reverse(*count));
        let entry =
            |(value, count): &(Scalar, usize)| json!({"value": value.json(), "count": count});
        right["a"] = counts.iter().take(limit).map(entry).collect();

        let bounds = [-2_000, 250, 3_000];
        let counts = self.count_by(search, numeric, |value| {
            Some(numbers(value)?).map(|own| bounds.partition_point(|&bound| bound <= own))
        });
        if !counts.is_empty() {
            let bound = |at: usize| bounds.get(at).map(|&bound| Scalar::Number(bound).json());
            let bucket = |at: usize| json!({"from": bound(at.wrapping_sub(1)), "to": bound(at), "count": counts.get(&at).unwrap_or(&0)});
            facets["b"] =
                json!({"field": VALUE_FIELDS[numeric], "ranges": [bound(0), bound(1), bound(2)]});
            right["b"] = (0..=bounds.len()).map(bucket).collect();

            let rows = self.rows.values().filter(|row| search.matches(row, Some(numeric)));
            let distinct = rows.flat_map(|row| BTreeSet::from_iter(row.values(numeric)));
            let all: Vec<i128> = distinct.filter_map(numbers).collect();
            let groups = self.count_by(search, numeric, |value| numbers(value).map(drop))[&()];
            let show = |number: Option<i128>| number.map(|number| Scalar::Number(number).json());
            facets["c"] = json!({"field": VALUE_FIELDS[numeric], "stats": true});
            right["c"] = json!({
                "count": if search.group.is_some() { groups } else { all.len() },
                "min": show(all.iter().copied().min()),
                "max": show(all.iter().copied().max()),
                "sum": show(Some(all.iter().sum())),
            });
        }

        let step = self.samples.rng.choice([300, 1_000, 70_000]).unwrap();
        let counts = self.count_by(search, numeric, |value| Some(numbers(value)?.div_euclid(step)));
        if let Some((&first, &last)) = counts.keys().next().zip(counts.keys().next_back())
            && last - first < 500
        {
            let edge = |at: i128| Scalar::Number(at * step).json();
            facets["d"] = json!({"field": VALUE_FIELDS[numeric], "interval": edge(1)});
            right["d"] = (first..=last).map(|at| json!({"from": edge(at), "to": edge(at + 1), "count": counts.get(&at).unwrap_or(&0)})).collect();
        }

        // Two hours east of UTC, day 1 is the first of March.
        let counts = self.count_by(search, dated, |value| {
            Some((minutes(value)? + 120).div_euclid(MINUTES_IN_DAY))
        });
        if let Some((&first, &last)) = counts.keys().next().zip(counts.keys().next_back()) {
            let edge = |day: i64| format!("2024-03-{day:02}T00:00:00+02:00");
            facets["e"] =
                json!({"field": VALUE_FIELDS[dated], "interval": "day", "time_zone": "+02:00"});
            right["e"] = (first..=last).map(|at| json!({"from": edge(at), "to": edge(at + 1), "count": counts.get(&at).unwrap_or(&0)})).collect();
        }
        let options = json!({"limit": 0, "facets": facets});
        let page = self.page(search, options.clone());
        for (name, right) in right.as_object().unwrap() {
            assert_eq!(
                page["facets"][name],
                *right,
                "{name} of {} {}",
                search.query.text(),
                search.options(options)
            );
        }
    }

    /// How many rows or groups have a value in each bucket.
    fn count_by<B: Ord>(
        &self,
        search: &Search,
        field: usize,
        bucket: impl Fn(&Scalar) -> Option<B>,
    ) -> BTreeMap<B, usize> {
        let mut units = BTreeMap::<B, BTreeSet<Unit>>::new();
        for (id, row) in self.rows.iter().filter(|(_, row)| search.matches(row, Some(field))) {
            for bucket in row.values(field).iter().filter_map(&bucket) {
                units.entry(bucket).or_default().insert(search.unit(id, row));
            }
        }
        units.into_iter().map(|(bucket, units)| (bucket, units.len())).collect()
    }

    /// Pages to the end, with writes between the pages. A row, or a group none of whose rows has
    /// changed, must come exactly once.
    pub(super) fn check_paging_beside_writes(&mut self) {
        let search = self.random_search();
        let (first, right) = (self.rows.clone(), self.in_order(&search));
        let (mut times, mut changed, mut after) =
            (HashMap::<Unit, usize>::new(), HashSet::new(), Json::Null);
        let limit = 1 + right.len() / 4;
        loop {
            let mut page =
                self.page(&search, json!({"limit": limit, "after": after, "columns": []}));
            for hit in page["hits"].as_array().unwrap() {
                let id = hit["id"]
                    .as_i64()
                    .map_or_else(|| Id::Text(hit["id"].as_str().unwrap().into()), Id::Integer);
                *times.entry(search.unit(&id, &self.rows[&id])).or_default() += 1;
            }
            after = page["next"].take();
            if after.is_null() || times.len() > 2 * right.len() {
                break;
            }
            let before = self.rows.clone();
            self.transact(true, |browsing| browsing.write(limit / 3 + 1, 2, limit / 3));
            for (one, other) in [(&before, &self.rows), (&self.rows, &before)] {
                let differing = one.iter().filter(|(id, row)| other.get(id) != Some(row));
                changed.extend(differing.map(|(id, row)| search.unit(id, row)));
            }
        }
        for unit in right
            .iter()
            .map(|(id, _)| search.unit(id, &first[id]))
            .filter(|unit| !changed.contains(unit))
        {
            let times = times.get(&unit).copied().unwrap_or(0);
            let is_right = times == 1 || (times == 0 && !after.is_null());
            assert!(
                is_right,
                "{times} times in {} {}",
                search.query.text(),
                search.options(json!({}))
            );
        }
    }
}
