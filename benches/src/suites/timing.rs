//! Timing questions within the budget, with every answer checked.

use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::engines::{Ask, Engine, Hit, Prepared};
use crate::exact::Expected;
use crate::report::{mean, quantile};
use crate::workshop::Workshop;

/// A first pass takes this many questions, whatever the budget.
const FEWEST_QUESTIONS: usize = 3;
const MOST_PASSES: usize = 7;
/// Few questions get more passes, up to this many calls: PostgreSQL plans its first five anew.
const ENOUGH_CALLS: usize = 50;
/// Questions that take this many µs warm their own caches, and are asked only once.
const SLOW: f64 = 1e6;

/// A result, and the microseconds that it took.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    let result = work()?;
    Ok((result, start.elapsed().as_secs_f64() * 1e6))
}

/// Each question's median time. A first pass warms the caches and finds how many questions fit the
/// budget. Outside the time, `check` sees each first answer, and any later one that differs.
pub fn time_checked<Q, A: PartialEq>(
    shop: &Workshop,
    questions: impl IntoIterator<Item = Q>,
    ask: impl Fn(&mut Q) -> Result<A>,
    check: impl FnMut(usize, &A) -> Result<()>,
) -> Result<Vec<f64>> {
    time_within(shop.options.budget, FEWEST_QUESTIONS, questions, ask, check)
}

/// Like [`time_checked`], but asks every question: the budget only limits the passes.
pub fn time_all<Q, A: PartialEq>(
    shop: &Workshop,
    questions: Vec<Q>,
    ask: impl Fn(&mut Q) -> Result<A>,
    check: impl FnMut(usize, &A) -> Result<()>,
) -> Result<Vec<f64>> {
    time_within(shop.options.budget, questions.len(), questions, ask, check)
}

fn time_within<Q, A: PartialEq>(
    budget: f64,
    fewest: usize,
    questions: impl IntoIterator<Item = Q>,
    ask: impl Fn(&mut Q) -> Result<A>,
    mut check: impl FnMut(usize, &A) -> Result<()>,
) -> Result<Vec<f64>> {
    let start = Instant::now();
    let (mut asked, mut first_times) = (Vec::new(), Vec::new());
    for mut question in questions {
        if asked.len() >= fewest && start.elapsed().as_secs_f64() > budget {
            break;
        }
        let (answer, time) = timed(|| ask(&mut question))?;
        check(asked.len(), &answer)?;
        asked.push((question, answer, Vec::new()));
        first_times.push(time);
    }
    if mean(&first_times) > SLOW {
        return Ok(first_times);
    }
    let start = Instant::now();
    for _ in 0..MOST_PASSES.max(ENOUGH_CALLS / asked.len().max(1)) {
        for (at, (question, first, times)) in asked.iter_mut().enumerate() {
            let (answer, time) = timed(|| ask(question))?;
            if answer != *first {
                check(at, &answer)?;
            }
            times.push(time);
        }
        if start.elapsed().as_secs_f64() > budget / 2.0 {
            break;
        }
    }
    Ok(asked.iter().map(|(_, _, times)| quantile(times, 0.5)).collect())
}

/// Peers have other tokens and scores, and some drop stop words: only their silence can be caught.
/// `holder` is as for [`Expected::check`].
pub fn time_searches(
    shop: &Workshop,
    engine: Engine,
    searches: Vec<(Prepared<'_>, &Expected)>,
    ask: Ask,
    holder: impl Fn(i64) -> i64,
) -> Result<Vec<f64>> {
    let (searches, expected): (Vec<_>, Vec<_>) = searches.into_iter().unzip();
    let mut is_silent = vec![false; searches.len()];
    let check = |at: usize, hits: &Vec<Hit>| {
        let (right, found) = (expected[at].count, hits.len());
        let found = if ask == Ask::Count { hits[0].0 as usize } else { found };
        is_silent[at] = found == 0 && right > 0;
        match ask {
            _ if !engine.is_inlay() => {}
            Ask::Count => ensure!(found == right, "query {at} counted {found}, not {right}"),
            Ask::Top(limit) => expected[at]
                .check(hits, limit, &holder)
                .with_context(|| format!("a wrong answer to query {at}"))?,
        }
        Ok(())
    };
    let times = time_checked(shop, searches, |search| search(), check)?;
    check_silence(is_silent.iter().filter(|&&is_silent| is_silent).count(), times.len())?;
    Ok(times)
}

/// Fails if an engine found nothing for most of the queries that have an answer.
pub fn check_silence(silent: usize, asked: usize) -> Result<()> {
    ensure!(silent * 3 <= asked * 2, "no rows for {silent} of {asked} queries");
    Ok(())
}
