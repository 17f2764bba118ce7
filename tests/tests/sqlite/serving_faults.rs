//! Whatever goes wrong in a build or a pull, the file that is served stays whole.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use inlay_tests::snapshot::{Site, fails, succeeds};
use inlay_tests::{Db, kill_rounds};
use serde_json::Value as Json;

use crate::serving::source;

fn grow(db: &Db) {
    db.run(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
         INSERT INTO docs (body) SELECT 'fox ' || hex(randomblob(40)) FROM n",
    );
}

#[track_caller]
fn assert_whole(site: &Site) {
    let reader = site.reader();
    assert_eq!(reader.lines("PRAGMA integrity_check", &[]), ["ok"]);
    assert_eq!(reader.lines("SELECT * FROM inlay_verify('docs_search')", &[]), [""; 0]);
}

fn overwrite(path: &std::path::Path, bytes: &[u8]) {
    fs::remove_file(path).unwrap();
    fs::write(path, bytes).unwrap();
}

#[test]
fn kills_at_any_point_leave_the_store_and_the_file_whole() {
    let (db, site, mut random) = (source(), Site::default(), fastrand::Rng::with_seed(8));
    grow(&db);
    site.release(&db, &[]);
    let mut kill = |make: &dyn Fn() -> Command, before: &dyn Fn()| {
        before();
        let start = Instant::now();
        succeeds(make());
        let whole = start.elapsed();
        before();
        let mut child = make().spawn().unwrap();
        thread::sleep(whole.mul_f64(random.f64()));
        child.kill().and_then(|()| child.wait()).unwrap();
    };
    for _ in 0..kill_rounds().min(40) {
        kill(&|| site.build(&db, &[]), &|| ());
        let old = std::cell::RefCell::new(String::new());
        kill(&|| site.pull(&[]), &|| {
            old.replace(site.served());
            succeeds(site.build(&db, &[]));
        });
        assert_whole(&site);
        succeeds(site.pull(&[]));
        assert_eq!(succeeds(site.on_file("rollback", &[]))["build"], *old.borrow());
    }
}

#[test]
fn a_build_that_differs_from_its_manifest_is_rejected() {
    let (db, site) = (source(), Site::default());
    let older = succeeds(site.build(&db, &[]));
    let served = site.release(&db, &[])["build"].clone();
    let manifest = succeeds(site.build(&db, &[]));
    let (path, pointer) = (
        PathBuf::from(manifest["path"].as_str().unwrap()),
        site.store.join("staging/current.json"),
    );
    let whole = fs::read(&path).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for (bytes, message) in
        [(&whole[..9000], "size"), (&[&whole[..], &[0]].concat(), "size"), (&flipped, "SHA-256")]
    {
        overwrite(&path, bytes);
        fails(site.pull(&[]), message);
    }
    overwrite(&path, &whole);
    let changes: [(&str, Json, &str); 7] = [
        ("rows", 4.into(), "counts"),
        ("created", "2999-01-01T00:00:00Z".into(), "unlike what the manifest says"),
        ("format", 99.into(), "upgrade Inlay"),
        ("index", "other".into(), "another file"),
        ("build", "../../served".into(), "no valid build id"),
        ("build", older["build"].clone(), "is older than"),
        ("size", Json::Null, "not a manifest"),
    ];
    for (fact, value, message) in changes {
        let mut changed = manifest.clone();
        changed[fact] = value;
        overwrite(&pointer, changed.to_string().as_bytes());
        fails(site.pull(&[]), message);
    }
    assert_eq!(site.served(), served);
    assert_whole(&site);
}

#[test]
fn a_pull_replaces_nothing_but_a_snapshot() {
    let (db, site) = (source(), Site::default());
    succeeds(site.build(&db, &[]));
    Db::open_sqlite(&site.file).run("CREATE TABLE mine AS SELECT 1");
    fails(site.pull(&[]), "is not a snapshot");
    assert_eq!(site.reader().integers("SELECT * FROM mine", &[]), [1]);
}

#[test]
fn a_full_disk_is_a_clear_error() {
    let (db, site) = (source(), Site::default());
    let served = site.release(&db, &[])["build"].clone();
    grow(&db);
    let with_little_room = |command: Command| {
        let mut shell = Command::new("sh");
        shell.args(["-c", "trap '' XFSZ; ulimit -f 200; exec \"$@\"", "sh"]);
        shell.arg(command.get_program()).args(command.get_args());
        shell
    };
    fails(with_little_room(site.build(&db, &[])), "free space");
    assert_eq!(succeeds(site.pull(&[]))["outcome"], "current");
    succeeds(site.build(&db, &[]));
    fails(with_little_room(site.pull(&[])), "free space");
    assert_eq!(site.served(), served);
    assert_whole(&site);
}

#[derive(Clone, Copy)]
enum Reply {
    Whole,
    Busy,
    CutShort,
    Stalls,
    Silent,
}

/// Serves the store with these replies, one for each request, and gives its address.
fn serve(site: &Site, replies: Vec<Reply>) -> String {
    let (listener, store) = (TcpListener::bind("127.0.0.1:0").unwrap(), site.store.clone());
    let address = format!("http://{}/", listener.local_addr().unwrap());
    thread::spawn(move || {
        let mut stalled = Vec::new();
        for (reply, stream) in replies.into_iter().zip(listener.incoming()) {
            let mut stream = stream.unwrap();
            let head = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<String> = head.take_while(|line| !line.is_empty()).collect();
            let body = fs::read(store.join(&head[0].split(' ').nth(1).unwrap()[1..])).unwrap();
            let status = if matches!(reply, Reply::Busy) { 503 } else { 200 };
            let head = format!(
                "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                body.len()
            );
            let whole = [head.as_bytes(), &body].concat();
            let sent = match reply {
                Reply::Whole | Reply::Busy => whole.len(),
                Reply::CutShort | Reply::Stalls => whole.len() / 2,
                Reply::Silent => 0,
            };
            stream.write_all(&whole[..sent]).unwrap();
            stalled.extend(matches!(reply, Reply::Stalls | Reply::Silent).then_some(stream));
        }
        thread::sleep(Duration::from_secs(60));
    });
    address
}

#[test]
fn a_server_that_fails_is_tried_again() {
    use Reply::*;
    let (db, site) = (source(), Site::default());
    let served = site.release(&db, &[])["build"].clone();
    succeeds(site.build(&db, &[]));
    for (replies, message) in [(vec![Silent], "timeout"), (vec![Whole, Stalls], "stopped sending")]
    {
        fails(
            site.pull_from(&serve(&site, replies), &["--timeout", "1s", "--retries", "0"]),
            message,
        );
        assert_eq!(site.served(), served);
    }
    let address = serve(&site, vec![Busy, Whole, CutShort, Whole, Whole]);
    assert_eq!(succeeds(site.pull_from(&address, &[]))["outcome"], "adopted");
    assert_whole(&site);
}
