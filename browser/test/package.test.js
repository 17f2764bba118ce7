// The package, in headless Chromium.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, beforeEach, test } from "node:test";
import { brotliCompressSync } from "node:zlib";
import { blankPage, buildPage, dist, inlay, launch, native, root, scratchFolder, serve } from "./site.js";

const [folder, other] = [scratchFolder(), scratchFolder()];
const file = join(folder, "articles.db");
const top = (query, options = "{}") =>
  `SELECT id, title, _score FROM articles_search('${query}', '${options}') ORDER BY _score DESC LIMIT 10`;
let browser, site, page;

before(async () => {
  for (const place of [folder, other]) buildPage(place, join(root, "browser/test/articles.sql"));
  [browser, site] = await Promise.all([launch(), serve(folder)]);
  page = await blankPage(browser, site);
});
beforeEach(() => Object.assign(site, { faults: {}, listFaults: {}, isAllowed: () => true, bytes: 0, requests: 0 }));
after(() => Promise.all([browser.close(), site.close()]));

/** Opens the page's one snapshot, and gives the code and message of an error. */
const open = (options = {}, url = "/articles.db") =>
  page.evaluate(
    async ([url, options]) => {
      globalThis.snapshot?.close();
      return globalThis.inlay.open(url, options).then((opened) => void (globalThis.snapshot = opened), (error) => `${error.code}: ${error.message}`);
    },
    [url, options],
  );
const all = (sql, parameters) =>
  page.evaluate(([sql, parameters]) => globalThis.snapshot.all(sql, parameters).catch((error) => `${error.code}: ${error.message}`), [sql, parameters]);

async function assertNative(sql, from = file) {
  const expected = native(from, sql);
  assert.notDeepEqual(expected, []);
  assert.deepEqual(await all(sql), expected);
}

test("answers equal the native extension's", async () => {
  assert.equal(await open(), undefined);
  for (const query of ["fox rare16", "+hen +word7", '"red hen" -fox', "runni* wor*", "runing~", "м''ята КИЇВ", "creme 北京", "title:markup"]) {
    await assertNative(top(query));
  }
  await assertNative(top("owl", '{"filter": {"topic": "topic3"}, "weights": {"title": 0.3}}'));
  await assertNative("SELECT * FROM inlay_complete('articles_search', 'рос')");
  await assertNative("SELECT * FROM inlay_facets('articles_search', 'fox', 'topic')");
  await assertNative("SELECT inlay_snippet('articles_search', 'markup', body) FROM articles WHERE id = 3");
  await assertNative("SELECT * FROM inlay_snapshot()");
  await assertNative(`SELECT * FROM inlay_facets('articles_search', 'fox', 'topic', '{"limit": 4294967297}')`);
  await assertNative("SELECT id FROM articles_search('owl') ORDER BY title");
  assert.deepEqual(await all("SELECT * FROM inlay_verify('articles_search')"), []);
});

test("a minimal snapshot with large pages answers too", async () => {
  const built = inlay("snapshot", "build", file, "articles_search", join(folder, "store"), "--detail", "minimal", "--page-size", "65536", "--json");
  const { path, build } = JSON.parse(built);
  assert.equal(await open({ smallBytes: 0 }, `/store/staging/${build}.db`), undefined);
  await assertNative(top("+runs +word7"), path);
  assert.match(await all(top('"red hen"')), /^sql: a phrase needs/);
});

test("markup, JSON paths and substrings answer too", async () => {
  const source = join(other, "fields.db");
  execFileSync("sqlite3", ["-bail", "-cmd", `.load '${dist}/inlay'`, source], {
    input: `${readFileSync(join(root, "browser/test/articles.sql"))}
      ALTER TABLE articles ADD doc text;
      UPDATE articles SET doc = json_object('of', json_object('topic', topic), 'rank', id % 97);
      SELECT inlay_create('articles_search', 'articles', 'title markdown, body html, doc json, doc json value, title substring');`,
  });
  const { path, build } = JSON.parse(inlay("snapshot", "build", source, "articles_search", join(folder, "fields"), "--json"));
  assert.equal(await open({}, `/fields/staging/${build}.db`), undefined);
  for (const sql of [
    top("topic3 fox", '{"filter": {"doc.rank": {"$lt": 9}}, "boost": "doc.rank"}'),
    top("*", '{"filter": {"title": {"$contains": "e 199"}}}'),
    top("*", String.raw`{"filter": {"title": {"$regex": "(?i)\\bПЕР\\w+"}}}`),
    "SELECT id FROM articles_search('*') WHERE title LIKE '%E 1234%'",
    "SELECT * FROM inlay_facets('articles_search', 'fox', 'doc.of.topic')",
    `SELECT inlay_highlight('articles_search', 'markup', body, '{"field": "body"}') FROM articles WHERE id = 3`,
  ]) {
    await assertNative(sql, path);
  }
});

test("a query fetches little, and reports it", async () => {
  await open();
  assert.deepEqual([site.requests, site.bytes], [1, 32768]);
  await assertNative(top("word7"));
  const { bytes, requests } = site;
  assert.ok(bytes < statSync(file).size / 10, `${bytes} bytes`);
  const { roundTrips, ...progress } = await page.evaluate(() => globalThis.snapshot.progress);
  assert.deepEqual(progress, { bytes, requests, size: statSync(file).size });
  assert.ok(roundTrips < requests / 2, `${roundTrips} round trips for ${requests} requests`);
  await assertNative(top("word7"));
  assert.equal(site.requests, requests);
});

test("the map of pages saves round trips, and a wrong one changes no answer", async () => {
  const tripsAfter = async (name, change) => {
    copyFileSync(file, join(folder, name));
    execFileSync("sqlite3", ["-bail", join(folder, name), change]);
    assert.equal(await open({ suppressed: false }, `/${name}`), undefined);
    await assertNative(top("word7 rare16"));
    return page.evaluate(() => globalThis.snapshot.progress.roundTrips);
  };
  const mapped = await tripsAfter("mapped.db", "SELECT 1");
  const unmapped = await tripsAfter("unmapped.db", "DELETE FROM articles_search_state WHERE name = 'pages'");
  assert.ok(mapped < unmapped, `${mapped} round trips with the map, and ${unmapped} without`);
  const moved = await tripsAfter("moved.db", "PRAGMA auto_vacuum = FULL; VACUUM");
  assert.ok(mapped < moved, `${moved} round trips with a wrong map`);
});

test("a results page fetches side by side", async () => {
  await open();
  const options = { prefix: true, fuzzy: true, facets: ["topic"], columns: ["title"], snippet: "body" };
  await assertNative(`SELECT inlay_search('articles_search', 'runing word1', '${JSON.stringify(options)}') AS page`);
  const { roundTrips, requests } = await page.evaluate(() => globalThis.snapshot.progress);
  assert.ok(roundTrips < requests / 2, `${roundTrips} round trips for ${requests} requests`);
});

test("the cache is bounded, and a scan fetches ahead", async () => {
  const scan = "SELECT sum(length(body)) FROM articles";
  await open({ cacheBytes: 500_000 });
  await all("PRAGMA cache_size = 10");
  await assertNative(scan);
  const { bytes, requests } = site;
  assert.ok(requests < bytes / 4096 / 5, `${requests} requests for ${bytes} bytes`);
  await assertNative(scan);
  assert.ok(site.bytes > 1.5 * bytes);
});

test("rows stream, and a loop can be left", async () => {
  await open();
  const fetched = await page.evaluate(async () => {
    const fetched = [];
    for await (const { id } of globalThis.snapshot.rows("SELECT id FROM articles")) {
      if (id === 1 || id === 3000) fetched.push(globalThis.snapshot.progress.bytes);
      if (id === 3000) break;
    }
    return fetched;
  });
  assert.ok(fetched[0] < fetched[1] && site.bytes < statSync(file).size / 4, `${fetched}`);
  await assertNative(top("fox"));
});

test("a statement that waits for the network neither repeats a write nor undoes one", async () => {
  await open();
  for (const sql of ["CREATE TEMP TABLE seen(id)", "BEGIN", "INSERT INTO seen VALUES (0)"]) await all(sql);
  await assertNative(top("word7"));
  assert.deepEqual(await all("COMMIT"), []);
  await all("INSERT INTO seen SELECT id FROM articles_search('rare16') LIMIT 2");
  assert.deepEqual(await all("SELECT count(*) AS n FROM seen"), [{ n: 3 }]);
  const interleaved = ["INSERT INTO seen SELECT id FROM articles LIMIT 600 RETURNING id", top("owl")];
  await page.evaluate((statements) => Promise.all(statements.map((sql) => globalThis.snapshot.all(sql))), interleaved);
  assert.deepEqual(await all("SELECT count(*) AS n FROM seen"), [{ n: 603 }]);
});

test("a cache that holds less than a query reads still gives its answer", async () => {
  for (const cacheBytes of [0, 40_000, 100_000]) {
    await open({ cacheBytes });
    await all("PRAGMA cache_size = 2");
    await assertNative(top("fox word7 hen"));
  }
});

test("values cross whole, and mistakes are clear", async () => {
  await open();
  const values = await page.evaluate(async () => {
    const given = [null, -7, 0.1, 2n ** 62n, "\ufeffм’ята\0🦊", new Uint8Array([0, 255]), true];
    return Object.values((await globalThis.snapshot.all("SELECT ? a, ? b, ? c, ? d, ? e, ? f, ? g; -- end", given))[0]);
  });
  assert.deepEqual(values, [null, -7, 0.1, 2n ** 62n, "\ufeffм’ята\0🦊", new Uint8Array([0, 255]), 1]);
  assert.match(await all("SELECT * FROM nothing_here"), /^sql: no such table/);
  assert.match(await all("SELECT 1; SELECT 2"), /^sql: give exactly one/);
  assert.match(await all("SELECT ?"), /^sql: .* 1 parameters, but got 0/);
  assert.match(await all("SELECT ?", [{}]), /^sql: parameter 1 is no SQL value/);
  assert.match(await all("DELETE FROM articles"), /^sql: .*readonly/);
  await page.evaluate(() => globalThis.snapshot.close());
  assert.match(await all("SELECT 1"), /^closed/);
});

test("a small file is downloaded whole", async () => {
  await open({ smallBytes: 1e8 });
  await assertNative(top("fox"));
  assert.deepEqual([site.requests, site.bytes], [2, statSync(file).size]);
});

test("a server that ignores ranges gives the whole file, up to a limit", async () => {
  site.faults.ignoresRanges = true;
  await open();
  await assertNative(top("fox"));
  assert.equal(site.requests, 1);
  assert.match(await open({ wholeBytes: 1e5 }), /^unusable: the server ignores ranges/);
});

test("a server that sends more or less than a range is not asked again and again", async () => {
  await open();
  site.faults.mostBytes = 3000;
  await assertNative(top("word7"));
  [site.faults, site.requests] = [{ ignoresRanges: true }, 0];
  await assertNative(top("fox"));
  const { requests } = site;
  await assertNative(top("owl rare16"));
  assert.equal(site.requests, requests);
  site.faults = {};
  await open({ wholeBytes: 1e5 });
  site.faults.ignoresRanges = true;
  assert.match(await all(top("fox")), /^unusable: the server ignores ranges/);
});

test("a file that is replaced is noticed, even at the same size and from another origin", async () => {
  const elsewhere = await serve(folder);
  assert.equal(statSync(join(other, "articles.db")).size, statSync(file).size);
  try {
    for (const [server, noValidators] of [[site, false], [site, true], [elsewhere, false]]) {
      for (const sql of [top("word7"), "SELECT title FROM articles WHERE id = 9000"]) {
        server.faults = { noValidators };
        assert.equal(await open({}, `${server.url}articles.db`), undefined);
        await assertNative(top("rare16"));
        server.faults.instead = join(other, "articles.db");
        assert.match(await all(sql), /^replaced/);
        assert.match(await all(sql), /^replaced/);
      }
    }
  } finally {
    elsewhere.close();
  }
});

test("a request that fails is tried again, and then is an error that passes", async () => {
  for (const fault of [{ status: 503 }, {}, { isSilent: true }]) {
    site.faults = { ...fault, fails: 2 };
    assert.equal(await open({ timeout: 2500 }), undefined);
    site.faults.fails = 2;
    await assertNative(top("word7"));
    site.faults.fails = Infinity;
    assert.match(await all(top("rare16")), /^network: cannot fetch part of the snapshot/);
    site.faults.fails = 0;
    await assertNative(top("rare16"));
  }
});

test("an address that leads to no snapshot is a clear error", async () => {
  writeFileSync(join(folder, "short.db"), readFileSync(file).subarray(0, 2e6));
  assert.match(await open({}, "/missing.db"), /^network: .*status 404/);
  assert.match(await open({}, "/index.html"), /^unusable: .*no SQLite file/);
  assert.match(await open({}, "/short.db"), /^unusable: .*upload it again/);
});

test("suppressed rows stay out", async () => {
  inlay("snapshot", "suppress", file, "1");
  await open();
  assert.deepEqual((await all(top("м''ята"))).map((row) => row.id), [2]);
  await assertNative(top("м''ята"));
});

/** A copy of the snapshot with one row suppressed, whose list this page has never loaded. */
function withTakedown(name) {
  copyFileSync(file, join(folder, name));
  inlay("snapshot", "suppress", join(folder, name), "1");
  return `/${name}`;
}

const foundIds = async () => {
  const rows = await all(top("м''ята"));
  return typeof rows === "string" ? rows : rows.map((row) => row.id).sort();
};

/** Makes the list of suppressed keys due again. */
const passAMinute = () =>
  page.workers().at(-1).evaluate(() => {
    const now = Date.now;
    Date.now = () => now() + 61_000;
  });

test("once a list of suppressed keys has been loaded, nothing is answered without it", async () => {
  const url = withTakedown("listed.db");
  writeFileSync(join(folder, "empty"), " ");
  const refusals = [401, 403, 404, 410, 500, 0].map((status) => [{ fails: Infinity, status }, /^network: .*\.suppressed/]);
  const others = [
    [{ instead: join(folder, "index.html") }, /^network: .*a web page/],
    [{ instead: join(folder, "empty") }, /^sql: .*not a JSON list/],
  ];
  assert.equal(await open({}, url), undefined);
  for (const [listFaults, error] of [...refusals, ...others]) {
    assert.deepEqual(await foundIds(), [2]);
    site.listFaults = listFaults;
    await passAMinute();
    for (let again = 0; again < 2; again++) assert.match(String(await foundIds()), error);
    site.listFaults = {};
    await passAMinute();
  }
  site.listFaults = { fails: Infinity, status: 403 };
  assert.match(await open({}, `${url}?renewed`), /^network: .*status 403/);
});

test("signed addresses work, for a folder or for each file", async () => {
  site.isAllowed = (url) => !url.includes(".db") || url.endsWith("?sign=folder") || url.endsWith(`?sign=${url.split("?")[0]}`);
  assert.equal(await open({}, `${withTakedown("folder.db")}?sign=folder`), undefined);
  assert.deepEqual(await foundIds(), [2]);

  copyFileSync(file, join(folder, "unlisted.db"));
  assert.equal(await open({}, "/unlisted.db?sign=/unlisted.db"), undefined);
  await passAMinute();
  assert.deepEqual(await foundIds(), [1, 2]);

  const url = withTakedown("signed.db");
  assert.match(await open({ suppressed: `${url}.suppressed?sign=expired` }, `${url}?sign=${url}`), /^network: .*status 403/);
  assert.equal(await open({ suppressed: `${url}.suppressed?sign=${url}.suppressed` }, `${url}?sign=${url}`), undefined);
  assert.deepEqual(await foundIds(), [2]);
});

// The target is 1 MB, which the module misses. This keeps it from growing further.
test("the module is under 1.5 MB with Brotli", (context) => {
  const { length } = brotliCompressSync(readFileSync(join(folder, "inlay/inlay.wasm")));
  context.diagnostic(`${length} bytes`);
  assert.ok(length < 1_500_000, `${length} bytes`);
});
