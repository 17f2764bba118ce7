//! A Meilisearch server of the benchmark's own, on the loopback address and without analytics.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value as Json, json};
use ureq::Agent;
use ureq::http::Request;

const POLL: Duration = Duration::from_millis(100);

pub struct Meilisearch {
    process: Child,
    address: String,
    agent: Agent,
}

impl Meilisearch {
    /// `peers` is the folder of `--peers`. `folder` holds the indexes, and may be an earlier run's.
    pub fn start(peers: &Path, folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder)?;
        let program = std::path::absolute(peers.join("bin/meilisearch"))?;
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.to_string();
        let log = folder.join("log");
        let output = File::create(&log)?;
        let process = Command::new(&program)
            .args(["--no-analytics", "--http-addr", &address, "--max-indexing-threads", "1"])
            .env_clear()
            .current_dir(folder)
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()
            .with_context(|| format!("cannot run {}: see --peers in --help", program.display()))?;
        let agent = Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        let mut server = Self { process, address, agent };
        while server.get("/health").is_err() {
            ensure!(server.process.try_wait()?.is_none(), "Meilisearch ended: see {log:?}");
            sleep(POLL);
        }
        Ok(server)
    }

    pub fn version(&self) -> Result<String> {
        Ok(self.get("/version")?["pkgVersion"].as_str().context("no version")?.to_owned())
    }

    /// Indexes `rows`, which are JSON Lines with an `id`, unless the index has them already. Earlier
    /// `fields` count for more, and `last_rule` follows the default ranking rules.
    pub fn index(&self, name: &str, rows: &str, fields: &[&str], last_rule: &str) -> Result<()> {
        let index = format!("/indexes/{name}");
        let held = self.get(&format!("{index}/stats"));
        if held.is_ok_and(|stats| stats["numberOfDocuments"] == rows.lines().count()) {
            return Ok(());
        }
        let settings = format!("{index}/settings");
        let reset = json!({"searchableAttributes": fields, "rankingRules": null});
        self.finish(self.send("PATCH", &settings, &reset)?)?;
        let mut rules = self.get(&format!("{settings}/ranking-rules"))?;
        rules.as_array_mut().context("no ranking rules")?.push(last_rule.into());
        self.finish(self.send("PATCH", &settings, &json!({"rankingRules": rules}))?)?;
        let documents = format!("{index}/documents?primaryKey=id");
        self.finish(self.request("POST", &documents, "application/x-ndjson", rows)?)
    }

    pub fn best_ids(&self, name: &str, query: &str, limit: usize) -> Result<Vec<i64>> {
        let search = json!({"q": query, "limit": limit});
        let answer = self.send("POST", &format!("/indexes/{name}/search"), &search)?;
        let hits = answer["hits"].as_array().context("no hits")?;
        hits.iter().map(|hit| hit["id"].as_i64().context("a hit has no id")).collect()
    }

    /// Waits for the task that a request has queued.
    fn finish(&self, queued: Json) -> Result<()> {
        loop {
            let task = self.get(&format!("/tasks/{}", queued["taskUid"]))?;
            match task["status"].as_str() {
                Some("succeeded") => return Ok(()),
                Some("enqueued" | "processing") => sleep(POLL),
                _ => bail!("a task of Meilisearch failed: {task}"),
            }
        }
    }

    fn get(&self, path: &str) -> Result<Json> {
        self.request("GET", path, "application/json", "")
    }

    fn send(&self, method: &str, path: &str, body: &Json) -> Result<Json> {
        self.request(method, path, "application/json", &body.to_string())
    }

    fn request(&self, method: &str, path: &str, content_type: &str, body: &str) -> Result<Json> {
        let request = Request::builder()
            .method(method)
            .uri(format!("http://{}{path}", self.address))
            .header("Content-Type", content_type);
        let mut response = self.agent.run(request.body(body)?)?;
        let text = response.body_mut().read_to_string()?;
        ensure!(response.status().is_success(), "Meilisearch refused {method} {path}: {text}");
        Ok(serde_json::from_str(&text)?)
    }
}

impl Drop for Meilisearch {
    fn drop(&mut self) {
        // It may have ended already, and its storage survives a kill.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
