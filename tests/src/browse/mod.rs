//! Plays a seeded history of writes to a table with value fields on several databases, and holds
//! their completions, facets, filters, sorting and pages to a brute force.

mod completions;
mod model;
mod pages;
mod samples;
mod shelves;

use std::collections::HashMap;

use fastrand::Rng;
use serde_json::{Value as Json, json};

use self::completions::Question;
use self::model::{Id, PATHS, Row, Rows, TEXT_FIELDS, VALUE_FIELDS};
use self::samples::Samples;
pub use self::shelves::{MemoryShelf, Shelf};

const FIELDS: &str =
    "title^2, body, label value, tags value, amount value, seen value, doc json value";
const NO_LIMIT: usize = 1_000_000;

pub struct Browsing<'a> {
    seed: u64,
    samples: Samples,
    /// The value field that the option `tenant` names.
    tenant: Option<&'static str>,
    /// What the reader may see.
    pub rows: Rows,
    shelves: Vec<&'a mut dyn Shelf>,
}

impl<'a> Browsing<'a> {
    /// Creates the table with about `rows` rows in it, and then the index.
    pub fn new(seed: u64, rows: usize, mut shelves: Vec<&'a mut dyn Shelf>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (variety, long_share) =
            (rng.choice([8, 100, 5000]).unwrap(), rng.choice([0.0, 0.02, 0.5]).unwrap());
        let samples = Samples { rng, variety, long_share, has_text_keys: seed % 2 == 1 };
        shelves.iter_mut().for_each(|shelf| shelf.create_table(samples.has_text_keys));
        // Grouping rows by a tenant must change no answer, whatever its field holds.
        let tenant = [None, Some("label"), Some("tags"), Some("amount"), None][seed as usize % 5];
        let mut browsing = Self { seed, samples, tenant, rows: Rows::new(), shelves };
        browsing.transact(true, |browsing| browsing.write(rows, 0, 0));
        let build = if seed % 6 == 2 { "later" } else { "now" };
        let options = json!({"defaults": {"variants": false}, "language": "none", "build": build, "tenant": tenant});
        browsing.call("inlay_create", &["items", FIELDS, &options.to_string()]);
        browsing
    }

    /// Runs transactions that write up to `batch` rows at once, with checks inside and between them.
    pub fn wander(&mut self, transactions: usize, batch: usize) {
        for _ in 0..transactions {
            let [commits, checks_inside, checks_after, optimizes] =
                [0.85, 0.15, 0.3, 0.02].map(|share| self.samples.rng.f64() < share);
            self.transact(commits, |browsing| {
                for _ in 0..browsing.samples.rng.usize(1..=2) {
                    let rng = &mut browsing.samples.rng;
                    let most = rng.choice([1, 3, batch / 4, batch]).unwrap();
                    let [new, changed, gone] =
                        [most, most / 2, most * 2 / 3].map(|most| rng.usize(..=most));
                    browsing.write(new, changed, gone);
                    if checks_inside {
                        browsing.check();
                    }
                }
            });
            if self.samples.rng.u8(..5) == 0 {
                self.call("inlay_work", &[r#"{"rows": 50}"#]);
            }
            if self.samples.rng.u8(..10) == 0 {
                self.check_paging_beside_writes();
            }
            if optimizes {
                self.call("inlay_optimize", &[]);
            }
            if checks_after || (checks_inside && !commits) {
                self.check();
            }
        }
        self.shelves.iter().for_each(|shelf| assert_eq!(shelf.call("inlay_verify", &[]), [""; 0]));
    }

    fn transact(&mut self, commits: bool, work: impl FnOnce(&mut Self)) {
        let before = (!commits).then(|| self.rows.clone());
        self.shelves.iter_mut().for_each(|shelf| shelf.begin());
        work(self);
        self.shelves.iter_mut().for_each(|shelf| shelf.end(commits));
        if let Some(before) = before {
            self.rows = before;
        }
    }

    fn write(&mut self, new: usize, changed: usize, gone: usize) {
        let mut ids: Vec<Id> = self
            .samples
            .rng
            .choose_multiple(self.rows.keys(), changed + gone)
            .into_iter()
            .cloned()
            .collect();
        self.samples.rng.shuffle(&mut ids);
        // Sometimes a common value loses its rows, which leaves its stored counts far too high.
        if gone > 3
            && self.samples.rng.u8(..3) == 0
            && let Some(first) = ids.first()
        {
            let alike =
                self.rows.iter().filter(|(_, row)| row.values[0] == self.rows[first].values[0]);
            ids = alike.map(|(id, _)| id.clone()).chain(ids.clone()).take(changed + gone).collect();
        }
        ids.extend((0..new).map(|_| self.samples.id()));
        let writes: Vec<_> = ids
            .into_iter()
            .enumerate()
            .map(|(at, id)| (id, (at >= gone).then(|| self.samples.row())))
            .collect();
        self.shelves.iter_mut().for_each(|shelf| shelf.write(&writes));
        for (id, row) in writes {
            match row {
                Some(row) => self.rows.insert(id, row),
                None => self.rows.remove(&id),
            };
        }
    }

    fn call(&self, function: &str, arguments: &[&str]) {
        self.shelves.iter().for_each(|shelf| _ = shelf.call(function, arguments));
    }

    /// Asks a few random questions of each kind.
    pub fn check(&mut self) {
        (0..6).for_each(|_| self.check_completion());
        (0..3).for_each(|_| self.check_search());
        self.check_pages();
    }

    fn limit(&mut self) -> usize {
        self.samples.rng.choice([1, 2, 3, 10, 10, 40, NO_LIMIT]).unwrap()
    }

    fn check_completion(&mut self) {
        let (limit, rng) = (self.limit(), &mut self.samples.rng);
        let names = [&TEXT_FIELDS[..], &VALUE_FIELDS].concat();
        let count = rng.choice([0, 0, 1, 1, 1, 3]).unwrap();
        let (fields, fuzzy, is_filtered) =
            (rng.choose_multiple(names, count), rng.u8(..4) == 0, rng.u8(..3) == 0);
        let sort = (rng.u8(..5) < 2).then(|| (rng.usize(..VALUE_FIELDS.len()), rng.bool()));
        // Under `fuzzy` the query has typing errors too, which are the search oracle's to check.
        let query = (!fuzzy && rng.u8(..3) == 0).then(|| self.samples.query());
        let filter = is_filtered.then(|| self.samples.filter(1));
        let at = self.samples.rng.usize(..=self.rows.len());
        let row = self.rows.values().nth(at).cloned().unwrap_or_else(|| self.samples.row());
        let name = self.samples.rng.choice(&fields).unwrap_or(&VALUE_FIELDS[at % 2]);
        let model = match VALUE_FIELDS.iter().position(|field| field == name) {
            Some(field) => row.values(field).first().map(model::Scalar::spelling),
            None => row.texts[1].split(' ').next().map(str::to_owned),
        };
        let prefix = self.samples.prefix(&model.unwrap_or_default(), fuzzy);

        let rows: Vec<_> = self
            .rows
            .iter()
            .filter(|(_, row)| filter.as_ref().is_none_or(|filter| filter.passes(row)))
            .filter(|(_, row)| query.as_ref().is_none_or(|query| query.matches(row)))
            .collect();
        let is_text = |value: &model::Scalar| matches!(value, model::Scalar::Text(_));
        let has_text = |row: &Row| {
            let own = row.values.iter().zip(VALUE_FIELDS).filter(|own| Some(own.1) != self.tenant);
            own.flat_map(|own| own.0).flatten().any(is_text)
        };
        let takes_words = fields.is_empty() && !self.rows.values().any(has_text);
        let asked = if takes_words { &TEXT_FIELDS[..] } else { &fields };
        let question =
            Question { prefix: &prefix, fields: asked, tenant: self.tenant, fuzzy, sort };
        let right = completions::complete(&rows, &question);
        let right: Vec<_> =
            right.into_iter().take(limit).map(|line| line + "|items_search").collect();
        let named = (!fields.is_empty()).then_some(&fields);
        let options = json!({
            "field": named,
            "limit": limit,
            "fuzzy": fuzzy,
            "filter": filter.map(|filter| filter.json()),
            "query": query.map(|query| query.text()),
            "sort": sort.map(|(field, is_descending)| sort_option(field, is_descending)),
        });
        self.expect("inlay_complete", &[&prefix, &options.to_string()], &right);
        // Ties go by the fields' names, and only `body` has another place among the paths.
        if !fields.contains(&"body") && self.samples.rng.bool() {
            let renamed = |line: &String| match line.split_once('|') {
                Some((name, rest)) if named.is_some() => format!("{}|{rest}", path_of(name)),
                _ => line.clone(),
            };
            let right: Vec<_> = right.iter().map(renamed).collect();
            self.expect("inlay_complete", &[&prefix, &at_paths(&options.to_string())], &right);
        }
    }

    fn check_search(&mut self) {
        let (query, limit) = (self.samples.query(), self.limit());
        let filter = (self.samples.rng.u8(..3) > 0).then(|| self.samples.filter(2));
        let (field, is_descending) =
            (self.samples.rng.usize(..VALUE_FIELDS.len()), self.samples.rng.bool());
        let is_match = |row: &Row| {
            filter.as_ref().is_none_or(|filter| filter.passes(row)) && query.matches(row)
        };
        let rows: Vec<_> = self.rows.iter().filter(|(_, row)| is_match(row)).collect();
        let by_paths = self.samples.rng.bool();
        let options = |mut others: Json| {
            others["filter"] = filter.as_ref().map(model::Filter::json).into();
            if by_paths { at_paths(&others.to_string()) } else { others.to_string() }
        };
        let name = if by_paths { PATHS[field] } else { VALUE_FIELDS[field] };
        let (text, filtered) = (&query.text(), &options(json!({})));
        self.expect("inlay_count", &[text, filtered], &[rows.len().to_string()]);
        let facets = model::facets(&rows, field);
        self.expect(
            "inlay_facets",
            &[text, name, &options(json!({"limit": limit}))],
            &facets[..limit.min(facets.len())],
        );

        // Scores have their own oracle. Here they must only not change.
        let ranking = self.shelves[0].search(text, "{}", NO_LIMIT);
        let scores: HashMap<String, f64> =
            ranking.iter().map(|(id, score)| (id.json().to_string(), *score)).collect();
        let scored = |id: Id| (id.clone(), scores[&id.json().to_string()]);
        let ranked: Vec<_> =
            ranking.iter().filter(|hit| is_match(&self.rows[&hit.0])).cloned().collect();
        assert_eq!(ranked.len(), rows.len(), "the matches of {text}");
        let sorted = model::sorted(&rows, field, is_descending).into_iter().map(scored).collect();
        let sort = options(json!({"sort": sort_option(field, is_descending)}));
        for (options, right) in [(filtered, ranked), (&sort, sorted)] {
            for (number, shelf) in self.shelves.iter().enumerate() {
                let found = shelf.search(text, options, limit);
                assert_same(&found, &right[..limit.min(right.len())], || {
                    format!("shelf {number}: {text} {options}")
                });
            }
        }
    }

    fn expect(&self, function: &str, arguments: &[&str], right: &[String]) {
        for (number, shelf) in self.shelves.iter().enumerate() {
            assert_same(&shelf.call(function, arguments), right, || {
                format!("shelf {number}: {function}{arguments:?}")
            });
        }
    }
}

fn path_of(name: &str) -> &str {
    VALUE_FIELDS.iter().position(|own| *own == name).map_or(name, |field| PATHS[field])
}

/// The same options, with each value field's path in place of its name.
fn at_paths(options: &str) -> String {
    VALUE_FIELDS.iter().zip(PATHS).fold(options.to_owned(), |options, (name, path)| {
        options.replace(&format!("{name}\""), &format!("{path}\""))
    })
}

fn sort_option(field: usize, is_descending: bool) -> String {
    format!("{}{}", if is_descending { "-" } else { "" }, VALUE_FIELDS[field])
}

fn assert_same<T: PartialEq + std::fmt::Debug>(
    found: &[T],
    right: &[T],
    question: impl Fn() -> String,
) {
    if let Some(at) = (0..found.len().max(right.len())).find(|&at| found.get(at) != right.get(at)) {
        panic!("{}\nrow {at} is {:?}, not {:?}", question(), found.get(at), right.get(at));
    }
}

impl Drop for Browsing<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("INLAY_SEEDS={} failed at {} rows", self.seed, self.rows.len());
        }
    }
}
