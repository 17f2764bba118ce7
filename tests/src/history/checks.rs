//! Compares every subject with the oracle, and with the others bit for bit.

use std::collections::BTreeMap;
use std::fmt::Debug;

use serde_json::Value as Json;

use super::{History, Subject, keys};
use crate::oracle::{Hit, Key, Query, agree};
use crate::{Value, params};

impl History<'_> {
    pub fn random_query(&mut self) -> Query {
        self.shape.vocabulary.query(&mut self.rng, &self.shape.settings)
    }

    pub fn check_searches(&mut self, count: usize) {
        for _ in 0..count {
            let query = self.random_query();
            self.check_search(&query);
            match self.rng.u8(..16) {
                0 => self.check_fusion(),
                1..5 => self.check_highlight(&query),
                _ => {}
            }
        }
    }

    /// Checks all matches, the pruned searches for the best few, and the functions of one row.
    pub fn check_search(&mut self, query: &Query) -> Vec<Hit> {
        let all = self.unanimous(query, |subject| subject.search(query, None));
        self.oracle.check(query, &all);
        for limit in [1, 10, 100] {
            let best = self.unanimous(query, |subject| subject.search(query, Some(limit)));
            assert_eq!(best, all[..limit.min(all.len())], "{query} LIMIT {limit}");
        }
        let arguments = params![query.text(), query.options()];
        let count = self.unanimous(query, |subject| subject.value("inlay_count", arguments));
        assert_eq!(count.integer(), all.len() as i64, "inlay_count{query}");

        if self.rng.u8(..3) == 0 {
            self.check_later_page(query, &all);
        }

        let mut keys = self.existing_keys(1);
        keys.push(self.unused_key());
        keys.extend(self.rng.choice(&all).map(|(key, _)| key.clone()));
        for key in keys {
            let score = all.iter().find(|hit| hit.0 == key).map(|hit| hit.1);
            self.check_row(query, &key, score);
        }
        all
    }

    /// The rows behind a cursor are pruned from both ends.
    fn check_later_page(&mut self, query: &Query, all: &[Hit]) {
        let passed = self.rng.choice([1, 10, 1 + all.len() / 3]).unwrap().min(2000);
        let (mut options, mut scores) =
            (serde_json::from_str::<Json>(&query.options()).unwrap(), Vec::new());
        options["columns"] = Json::Array(Vec::new());
        for limit in [passed, 10] {
            options["limit"] = limit.into();
            let arguments = params![query.text(), options.to_string()];
            let mut page =
                self.unanimous(query, |subject| subject.value("inlay_search", arguments).json());
            scores.extend(
                page["hits"].as_array().unwrap().iter().map(|hit| hit["_score"].as_f64().unwrap()),
            );
            options["after"] = page["next"].take();
            if options["after"].is_null() {
                break;
            }
        }
        let right: Vec<f64> = all.iter().take(passed + 10).map(|hit| hit.1).collect();
        assert_eq!(scores, right, "{query} behind {passed} rows");
    }

    fn check_row(&mut self, query: &Query, key: &Key, score: Option<f64>) {
        let arguments = params![query.text(), keys::argument(key), query.options()];
        let found = self.unanimous(query, |subject| subject.value("inlay_score", arguments));
        assert_eq!(found, Value::from(score), "inlay_score{query} of {key:?}");
        let Some(score) = score else { return };

        let json =
            self.unanimous(query, |subject| subject.value("inlay_explain", arguments).json());
        let context = format!("inlay_explain{query} of {key:?} gave {json}");
        assert_eq!(json["score"].as_f64(), Some(score), "{context}");
        let terms = json["terms"].as_array().expect(&context);
        let pairs = json["neighbours"].as_array().into_iter().flatten();
        let parts =
            terms.iter().chain(pairs).map(|part| &part["score"]).chain([&json["whole_field"]]);
        assert_eq!(parts.filter_map(Json::as_f64).sum::<f64>(), score, "{context}");
        let shares = self.oracle.explain(query, key);
        assert_eq!(terms.len(), shares.len(), "{context}");
        for (share, term) in shares.into_iter().zip(terms) {
            assert_eq!(term["term"], share.term, "{context}");
            let right = [("df", share.df as f64), ("idf", share.idf), ("weight", share.weight)];
            for (name, right) in right {
                assert!(agree(term[name].as_f64().expect(&context), right), "{context}: {share:?}");
            }
            let error = (term["score"].as_f64().expect(&context) - share.score).abs();
            assert!(error <= score * 1e-4, "{context}: {share:?}");
        }
    }

    /// Checks the vocabulary, the number of rows, and that the index finds itself sound.
    pub fn check_contents(&mut self) {
        let terms = self.unanimous(&"inlay_terms", |subject| subject.table("inlay_terms"));
        let pairs = terms.iter().map(|row| (row[0].text().to_owned(), row[1].integer()));
        let vocabulary: BTreeMap<_, _> = pairs.collect();
        assert_eq!(vocabulary.len(), terms.len(), "inlay_terms repeats a term");
        assert_eq!(vocabulary, self.oracle.vocabulary());
        for subject in &mut self.subjects {
            let documents = subject.table("inlay_status")[0][4].integer();
            assert_eq!(documents, self.oracle.keys().len() as i64, "inlay_status");
            assert_eq!(subject.table("inlay_verify"), Vec::<Vec<Value>>::new());
        }
    }

    /// Checks that scores owe nothing to the past: a new index of the same rows gives the same bits.
    pub fn check_against_fresh_index(&mut self, searches: usize) {
        let queries: Vec<Query> = (0..searches).map(|_| self.random_query()).collect();
        let before: Vec<_> = queries.iter().map(|query| self.check_search(query)).collect();
        let [fields, options] = self.shape.settings.arguments();
        self.call("inlay_drop", &[]);
        self.call("inlay_create", params!["docs", fields, options]);
        for (query, before) in queries.iter().zip(before) {
            let after = self.unanimous(query, |subject| subject.search(query, None));
            assert!(after == before, "{query}: a fresh index gives other bits");
        }
    }

    pub(super) fn unanimous<T: PartialEq + Debug>(
        &mut self,
        question: &dyn std::fmt::Display,
        mut ask: impl FnMut(&mut dyn Subject) -> T,
    ) -> T {
        let mut answers = self.subjects.iter_mut().map(|subject| ask(*subject));
        let first = answers.next().unwrap();
        for (other, number) in answers.zip(1..) {
            assert_eq!(first, other, "{question}: subjects 0 and {number} differ");
        }
        first
    }
}
