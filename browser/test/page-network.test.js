// examples/search-page while its server is slow or fails, in headless Chromium. The snapshot is too large to be
// fetched whole, so each new search needs the server.

import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, beforeEach, test } from "node:test";
import { expected, newVisitor } from "./page-visitor.js";
import { buildPage, launch, root, scratchFolder, serve } from "./site.js";

const folder = scratchFolder();
const NOTHING = { ids: [], status: "", topics: [] };
const BROKEN = { fails: Infinity, status: 500 };
let browser, site, visitor, page;

before(async () => {
  buildPage(folder, join(root, "browser/test/articles.sql"));
  [browser, site] = await Promise.all([launch(), serve(folder)]);
});
beforeEach(async () => {
  Object.assign(site, { faults: {}, listFaults: {} });
  visitor = await newVisitor(browser, { viewport: { width: 800, height: 400 } });
  page = visitor.page;
});
afterEach(async () => {
  await page.close();
  assert.deepEqual(visitor.errors, []);
});
after(() => Promise.all([browser.close(), site.close()]));

const visit = (query) => visitor.visit(`${site.url}?${new URLSearchParams({ q: query })}`);
const problem = () => page.textContent("[role=alert]");
const opacity = () => page.$eval("#results", (list) => Number(getComputedStyle(list).opacity));

/** Holds the requests for the snapshot, and waits until `action` has led to one. Gives a function that answers them. */
async function holdDuring(action) {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  const asked = new Promise((resolve) => (site.faults = { hold: () => (resolve(), released) }));
  await Promise.all([asked, action()]);
  return release;
}

async function passTime(ms) {
  await page.clock.runFor(ms);
  await visitor.settled();
}

test("a late answer shows as loading, and only the last of the searches typed meanwhile is shown", async () => {
  await visitor.visit(site.url);
  await page.fill("#query", "rare16");
  await page.waitForSelector("[role=option]");
  const old = await visitor.screen();
  const release = await holdDuring(() => page.fill("#query", "word17 "));
  assert.deepEqual([await visitor.screen(), await opacity()], [old, 1]);
  for (const key of "owl") {
    await page.keyboard.press(key);
    await page.clock.runFor(150);
  }
  assert.equal((await visitor.screen()).status, "Searching…");
  assert.ok((await opacity()) < 1);
  assert.deepEqual(await visitor.texts("[role=option]"), []);
  await page.$eval("#more", (more) => more.click());

  await page.$eval("#results", (list) => {
    globalThis.changes = 0;
    new MutationObserver((records) => (globalThis.changes += records.length)).observe(list, { childList: true });
  });
  release();
  await visitor.settled();
  assert.deepEqual([await visitor.screen(), await opacity()], [expected(folder, "word17 owl"), 1]);
  assert.equal(await page.evaluate(() => globalThis.changes), 1);
});

test("a slow search is left to go on while bytes arrive", async () => {
  await visit("rare16 ");
  const releaseFirst = await holdDuring(() => page.fill("#query", "word17 "));
  await page.clock.runFor(4000);
  const fetched = await page.textContent("#fetched");
  const releaseRest = await holdDuring(releaseFirst);
  await page.locator("#fetched", { hasNotText: fetched }).waitFor();
  await page.clock.runFor(4000);
  assert.deepEqual([(await visitor.screen()).status, await problem()], ["Searching…", ""]);
  releaseRest();
  await visitor.settled();
  assert.deepEqual(await visitor.screen(), expected(folder, "word17 "));
});

test("a hung request can be given up, on opening and later", async () => {
  for (const [query, action] of [["rare16 ", () => page.goto(`${site.url}?q=rare16+`)], ["word17 ", () => page.fill("#query", "word17 ")]]) {
    await holdDuring(action);
    await page.clock.runFor(5000);
    assert.deepEqual([await visitor.screen(), await problem()], [{ ...NOTHING, status: "Searching…" }, "This is taking longer than usual."]);
    // The held request is never answered.
    site.faults = {};
    await visitor.click("#retry");
    assert.deepEqual([await visitor.screen(), await problem(), await visitor.focused()], [expected(folder, query), "", "summary"]);
  }
});

test("More keeps the rows while it is late or fails, says so on screen, and goes on from the cursor", async () => {
  await visit("word17 ");
  const first = await visitor.screen();
  await page.focus("#more");
  const release = await holdDuring(() => page.keyboard.press("Enter"));
  await page.clock.runFor(5000);
  assert.deepEqual([await visitor.screen(), await opacity(), await visitor.texts(":focus")], [first, 1, ["Loading…"]]);

  Object.assign(site.faults, BROKEN);
  release();
  await visitor.settled();
  assert.deepEqual([await visitor.screen(), await visitor.focused()], [first, "more"]);
  assert.equal(await problem(), "More results could not be loaded. Check your connection.");
  const [{ y, height }, scrolled] = [await page.locator("#notice").boundingBox(), await page.evaluate(() => scrollY)];
  assert.ok(scrolled > 400 && y >= 0 && y + height <= 400, `the notice is at ${y}, with the page scrolled by ${scrolled}`);

  site.faults = {};
  await passTime(2000);
  const all = expected(folder, "word17 ", { limit: 20 });
  assert.deepEqual([await visitor.screen(), await problem(), await visitor.focused()], [all, "", String(all.ids[10])]);
});

test("a failed search leaves nothing of the last one, and is tried again a few times, and on coming online", async () => {
  await visitor.visit(`${site.url}?topic=topic3&topic=topic4`);
  await page.fill("#query", "rare16");
  await page.waitForSelector("[role=option]");
  site.faults = { ...BROKEN };
  await page.fill("#query", "word17");
  await visitor.settled();
  assert.deepEqual(await visitor.screen(), { ...NOTHING, topics: ["topic3", "topic4"] });
  assert.deepEqual(await visitor.texts(":is(button, [role=option]):visible"), ["Try again"]);
  assert.equal(await problem(), "The results could not be loaded. Check your connection.");

  const tries = [];
  page.on("console", (message) => message.text().startsWith("InlayError") && tries.push(message));
  for (const pause of [2000, 5000, 15_000, 30_000, 60_000, 600_000]) await passTime(pause);
  assert.equal(tries.length, 5);

  site.faults = {};
  await page.context().setOffline(true);
  await page.context().setOffline(false);
  await page.waitForSelector("#results li");
  assert.deepEqual([await visitor.screen(), await problem()], [expected(folder, "word17", { topics: ["topic3", "topic4"] }), ""]);
});

test("a snapshot that cannot be opened is reported in a visitor's words", async () => {
  site.listFaults = { fails: Infinity, instead: join(folder, "articles.db") };
  await visit("rare16 ");
  assert.deepEqual([await visitor.screen(), await problem()], [NOTHING, "The results could not be loaded. Check your connection."]);
  Object.assign(site, { listFaults: {}, faults: { instead: join(folder, "index.html") } });
  await visitor.click("#retry");
  assert.equal(await problem(), "Search is not available at the moment.");
  site.faults = {};
  await visitor.click("#retry");
  assert.deepEqual([await visitor.screen(), await problem()], [expected(folder, "rare16 "), ""]);
});

test("the page follows a new snapshot, in More and in a search", async () => {
  const other = scratchFolder();
  buildPage(other, join(root, "examples/articles.sql"));
  await visit("word17 ");
  copyFileSync(join(folder, "articles.db"), join(other, "copy.db"));
  site.faults = { instead: join(other, "copy.db") };
  await visitor.click("#more");
  assert.deepEqual([await visitor.screen(), await problem()], [expected(folder, "word17 ", { limit: 20 }), ""]);
  site.faults = { instead: join(other, "articles.db") };
  await page.fill("#query", "red fox");
  await visitor.settled();
  assert.deepEqual([await visitor.screen(), await problem()], [expected(other, "red fox"), ""]);
});
