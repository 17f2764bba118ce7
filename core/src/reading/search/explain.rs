//! Explains a row's score, for `inlay_explain`.

use serde_json::{Value as Json, json};

use super::Search;
use super::clause_lists::WordScore;
use super::ranking::Facts;
use super::segment_scorer::Share;
use crate::Result;
use crate::host::ReadHost;
use crate::reading::query::Fields;
use crate::storage::searcher::RowId;

impl Search {
    pub fn explain(&self, host: &dyn ReadHost, id: RowId) -> Result<Facts> {
        let mut facts = match &self.ranking {
            Some(ranking) => ranking.explain(host, id)?,
            None => self.explain_terms(host, id)?,
        };
        let score = self.score(host, id)?;
        facts.insert("matches".into(), score.is_some().into());
        facts.insert("score".into(), score.into());
        Ok(facts)
    }

    fn explain_terms(&self, host: &dyn ReadHost, id: RowId) -> Result<Facts> {
        let (scorer, mut facts) = (&self.scorer, Facts::new());
        let (mut terms, mut pairs) = (vec![Json::Null; self.clauses.len()], Vec::new());
        let in_words = |tf: f32| f64::from(tf) / scorer.scale;
        self.itemised_scores(host, &[id], |_, share| match share {
            Share::Word(clause, word) => {
                terms[clause] = self.explain_word(clause, in_words(word.tf), word)
            }
            Share::Neighbours { pair, tf, score } => {
                let words = self.query.neighbours[pair].words;
                let terms = words.map(|(clause, _)| &self.query.scored[clause].name);
                pairs.push(json!({"terms": terms, "tf": in_words(tf), "score": score}));
            }
            Share::WholeField(score) => drop(facts.insert("whole_field".into(), score.into())),
            Share::Boost(factor) => drop(facts.insert("boost".into(), factor.into())),
        })?;
        if !pairs.is_empty() {
            facts.insert("neighbours".into(), pairs.into());
        }
        let lengths = self.searcher.segments[id.segment].reader(host).lengths_of(&[id.row])?;
        let length = lengths.iter().zip(&scorer.weights).map(|(&n, weight)| n as f64 * weight);
        let always: [(&str, Json); _] = [
            ("rows", scorer.rows.into()),
            ("length", (length.sum::<f64>() / scorer.scale).into()),
            ("average_length", (scorer.total_length / scorer.scale / scorer.rows as f64).into()),
            ("terms", terms.into()),
        ];
        facts.extend(always.map(|(name, fact)| (name.into(), fact)));
        Ok(facts)
    }

    fn explain_word(&self, at: usize, tf: f64, word: WordScore) -> Json {
        let (scored, clause) = (&self.query.scored[at], &self.clauses[at]);
        let mut term = json!({
            "term": scored.name,
            "tf": tf,
            "df": clause.df,
            "idf": self.scorer.idf(clause.df),
            "weight": clause.weight,
            // Its further digits would be those of single precision.
            "closeness": (f64::from(word.closeness) * 1e6).round() / 1e6,
            "score": word.score,
        });
        if scored.fields != Fields::ALL {
            let fields = (0..=u8::MAX).zip(self.definition.text_fields());
            let fields = fields.filter(|(field, _)| scored.fields.contains(*field));
            term["fields"] = fields.map(|(_, (name, _))| name).collect();
        }
        term
    }
}
