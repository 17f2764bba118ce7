//! The time from a cancel to the statement's return, rollback included, at several points of it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use inlay_tests::postgres::NoTls;
use inlay_tests::{Db, Host};

use super::timed;
use crate::engines::Engine::{self, Postgres, Sqlite};
use crate::report::Table;
use crate::report::Target::AtMost;
use crate::workshop::Workshop;

const POINTS: [f64; 5] = [0.05, 0.25, 0.45, 0.65, 0.85];
const LONG_QUERY_WORDS: usize = 3000;

pub fn run(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("Cancelling, worst of five, ms");
    let words = shop.passages()?.iter().flat_map(|passage| passage.body.split(' '));
    let words = words.filter(|word| word.bytes().all(|byte| byte.is_ascii_lowercase()));
    let long_query = words.take(LONG_QUERY_WORDS).collect::<Vec<_>>().join(" ");
    let statements = [
        ("a build", "SELECT inlay_create('other_search', 'docs', 'title, body')".to_owned()),
        ("a long search", format!("SELECT sum(_score) FROM docs_search('{long_query}')")),
    ];
    for engine in shop.engines(Engine::is_inlay) {
        let store = shop.copy(engine, shop.rows(), "scratch")?;
        let undo = || store.db.run(r#"SELECT inlay_drop('other_search', '{"if_exists": true}')"#);
        for (name, sql) in &statements {
            let whole = Duration::from_secs_f64(timed(|| Ok(store.db.try_run(sql)?))?.1 / 1e6);
            undo();
            let mut waits = Vec::new();
            for point in POINTS {
                waits.extend(cancel_after(&store.connect().db, sql, whole.mul_f64(point))?);
                undo();
            }
            let worst = waits.into_iter().max();
            ensure!(worst.is_some(), "{name} always ended before its cancel; index more rows");
            let row = table.row(name).set(engine, worst.unwrap_or_default().as_secs_f64() * 1e3);
            row.aim(&[AtMost(Sqlite, 100.0), AtMost(Postgres, 100.0)]);
        }
        super::search::check_some(shop, &store.into())?;
    }
    Ok(table)
}

/// `None` if the statement ended first.
fn cancel_after(db: &Db, sql: &str, delay: Duration) -> Result<Option<Duration>> {
    let cancel: Box<dyn FnOnce() + Send> = match db.host() {
        Host::Sqlite => {
            let handle = db.sqlite().get_interrupt_handle();
            Box::new(move || handle.interrupt())
        }
        Host::Postgres => {
            let token = db.postgres().cancel_token();
            Box::new(move || token.cancel_query(NoTls).expect("the server takes the cancel"))
        }
    };
    let canceller = std::thread::spawn(move || {
        std::thread::sleep(delay);
        let sent = Instant::now();
        cancel();
        sent
    });
    let outcome = db.try_run(sql);
    let ended = Instant::now();
    let sent = canceller.join().unwrap();
    if let Err(error) = outcome {
        ensure!(error.code == db.pick("9", "57014"), "not the host's code for a cancel: {error}");
    }
    Ok(ended.checked_duration_since(sent))
}
