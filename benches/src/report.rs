//! Measurements and their targets, as Markdown and as JSON.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::engines::Engine;

#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    pub about: String,
    pub tables: Vec<Table>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Table {
    title: String,
    rows: Vec<Row>,
    notes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Row {
    label: String,
    /// The table shows the mean. Samples are in query order, and a slow engine has fewer.
    samples: BTreeMap<Engine, Vec<f64>>,
    #[serde(skip)]
    targets: Vec<Target>,
}

/// What the first engine named should reach. Ratios use only the samples that both engines have.
#[derive(Debug, Clone, Copy)]
pub enum Target {
    /// The peer's figure is at least this many times ours.
    Lower(Engine, Engine, f64),
    /// Ours is at least this many times the peer's.
    Higher(Engine, Engine, f64),
    /// Ours is at most a factor times the other's, plus a constant.
    Near(Engine, Engine, f64, f64),
    AtMost(Engine, f64),
}

impl Run {
    pub fn save(&self, path: &Path) -> Result<()> {
        std::fs::write(path, serde_json::to_vec(self)?).with_context(|| path.display().to_string())
    }

    pub fn table(&self, title: &str) -> Option<&Table> {
        self.tables.iter().find(|table| table.title == title)
    }

    pub fn load(path: &Path) -> Result<Self> {
        let json = std::fs::read(path).with_context(|| path.display().to_string())?;
        serde_json::from_slice(&json).with_context(|| format!("{} is no saved run", path.display()))
    }
}

impl Table {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), rows: Vec::new(), notes: Vec::new() }
    }

    /// The row with this label, added if it is new.
    pub fn row(&mut self, label: &str) -> &mut Row {
        let at = self.rows.iter().position(|row| row.label == label).unwrap_or_else(|| {
            self.rows.push(Row { label: label.into(), samples: BTreeMap::new(), targets: vec![] });
            self.rows.len() - 1
        });
        &mut self.rows[at]
    }

    /// The figures of a row, as the table shows them.
    pub fn figures(&self, label: &str) -> BTreeMap<Engine, f64> {
        let samples =
            self.rows.iter().filter(|row| row.label == label).flat_map(|row| &row.samples);
        samples.map(|(engine, samples)| (*engine, mean(samples))).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.notes.is_empty()
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Adds the geometric mean of the rows so far, for the engines that have every sample.
    pub fn add_geometric_mean(&mut self, targets: &[Target]) {
        let measured = self.rows.len();
        for engine in self.engines() {
            let logarithm = |row: &Row| {
                let samples = row.samples.get(&engine)?;
                (samples.len() == row.most_samples()).then(|| mean(samples).ln())
            };
            let logarithms: Option<Vec<f64>> =
                self.rows[..measured].iter().map(logarithm).collect();
            if let Some(logarithms) = logarithms {
                self.row("geometric mean").set(engine, mean(&logarithms).exp()).aim(targets);
            }
        }
    }

    fn engines(&self) -> Vec<Engine> {
        let engines = self.rows.iter().flat_map(|row| row.samples.keys().copied());
        engines.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }
}

impl Row {
    pub fn set(&mut self, engine: Engine, value: f64) -> &mut Self {
        self.set_samples(engine, vec![value])
    }

    pub fn set_samples(&mut self, engine: Engine, samples: Vec<f64>) -> &mut Self {
        self.samples.insert(engine, samples);
        self
    }

    /// Enters the lower figure of Lucene and Tantivy, if the row has either.
    pub fn add_faster_peer(&mut self) -> &mut Self {
        let peers = [Engine::Lucene, Engine::Tantivy].map(|peer| self.samples.get(&peer));
        let faster =
            peers.into_iter().flatten().reduce(|a, b| if ratio(a, b) < 1.0 { a } else { b });
        self.samples.extend(faster.cloned().map(|samples| (Engine::FasterPeer, samples)));
        self
    }

    pub fn aim(&mut self, targets: &[Target]) -> &mut Self {
        self.targets = targets.to_vec();
        self
    }

    fn most_samples(&self) -> usize {
        self.samples.values().map(Vec::len).max().unwrap_or(0)
    }

    /// A target's column heading and cell, if its engines ran.
    fn judge(&self, target: Target) -> Option<(String, String)> {
        let both = |a, b| Some(shared_means(self.samples.get(&a)?, self.samples.get(&b)?));
        let ratio = |ours, peer, ratio: f64, wanted: f64| {
            let cell = format!("{}× ({wanted}×)", number(ratio));
            (format!("{ours} against {peer}"), cell, ratio >= wanted)
        };
        let limit = |ours, value: f64, limit: f64| {
            (format!("{ours}'s limit"), format!("≤ {}", number(limit)), value <= limit)
        };
        let (heading, cell, met) = match target {
            Target::Lower(ours, peer, wanted) => {
                both(ours, peer).map(|(a, b)| ratio(ours, peer, b / a, wanted))?
            }
            Target::Higher(ours, peer, wanted) => {
                both(ours, peer).map(|(a, b)| ratio(ours, peer, a / b, wanted))?
            }
            Target::Near(ours, other, factor, plus) => {
                both(ours, other).map(|(a, b)| limit(ours, a, b * factor + plus))?
            }
            Target::AtMost(ours, most) => limit(ours, mean(self.samples.get(&ours)?), most),
        };
        Some((heading, if met { cell } else { format!("**{cell} missed**") }))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut headings: Vec<String> = self.engines().iter().map(Engine::to_string).collect();
        let mut lines = Vec::new();
        for row in &self.rows {
            let most = row.most_samples();
            let figures = row.samples.iter().map(|(engine, samples)| {
                let fewer = (samples.len() < most).then(|| format!(" (n={})", samples.len()));
                (engine.to_string(), number(mean(samples)) + &fewer.unwrap_or_default())
            });
            let cells: Vec<_> =
                figures.chain(row.targets.iter().filter_map(|&t| row.judge(t))).collect();
            for (heading, _) in &cells {
                if !headings.contains(heading) {
                    headings.push(heading.clone());
                }
            }
            lines.push((&row.label, BTreeMap::from_iter(cells)));
        }
        writeln!(out, "### {}\n", self.title)?;
        if !lines.is_empty() {
            writeln!(out, "| | {} |", headings.join(" | "))?;
            writeln!(out, "| --- |{}", " ---: |".repeat(headings.len()))?;
            for (label, cells) in lines {
                let cells: Vec<_> =
                    headings.iter().map(|h| cells.get(h).map_or("", |c| c)).collect();
                writeln!(out, "| {label} | {} |", cells.join(" | "))?;
            }
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "\n{note}"))
    }
}

/// Every figure that two runs share, with its change.
pub fn compare(before: &Run, after: &Run) -> String {
    let mut text = format!("Before: {}\n\nAfter: {}\n", before.about, after.about);
    for table in &after.tables {
        let Some(old) = before.table(&table.title) else { continue };
        let _ = writeln!(text, "\n### {}\n", table.title);
        text += "| | Engine | Before | After | Change |\n| --- | --- | ---: | ---: | ---: |\n";
        for row in &table.rows {
            let old = old.rows.iter().find(|old| old.label == row.label);
            for (engine, samples) in &row.samples {
                let Some(old) = old.and_then(|old| old.samples.get(engine)) else { continue };
                let (old, new) = shared_means(old, samples);
                let change = (new / old - 1.0) * 100.0;
                let (label, old, new) = (&row.label, number(old), number(new));
                let _ = writeln!(text, "| {label} | {engine} | {old} | {new} | {change:+.1}% |");
            }
        }
    }
    text
}

pub fn mean(samples: &[f64]) -> f64 {
    samples.iter().sum::<f64>() / samples.len() as f64
}

/// The sample that `share` of the samples do not exceed.
pub fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share) as usize]
}

/// How many times as long the first queries took as the same ones of the second.
pub fn ratio(a: &[f64], b: &[f64]) -> f64 {
    let (a, b) = shared_means(a, b);
    a / b
}

fn shared_means(a: &[f64], b: &[f64]) -> (f64, f64) {
    let shared = a.len().min(b.len());
    (mean(&a[..shared]), mean(&b[..shared]))
}

/// Three significant digits, or all of a count or of a larger number's whole part.
pub fn number(value: f64) -> String {
    if value.fract() == 0.0 {
        return format!("{value:.0}");
    }
    let decimals = [100.0, 10.0, 1.0].iter().take_while(|&&bound| value.abs() < bound).count();
    format!("{value:.decimals$}")
}
