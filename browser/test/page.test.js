// examples/search-page, in headless Chromium.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, afterEach, before, beforeEach, test } from "node:test";
import { buildPage, launch, native, root, scratchFolder, serve } from "./site.js";

const folder = scratchFolder();
let browser, site, page, errors;

before(async () => {
  buildPage(folder, join(root, "browser/test/articles.sql"));
  [browser, site] = await Promise.all([launch(), serve(folder)]);
});
beforeEach(async () => {
  [page, errors, site.faults] = [await browser.newPage(), [], {}];
  page.on("pageerror", (error) => errors.push(error));
  await page.goto(site.url);
  await settled();
});
afterEach(() => assert.deepEqual(errors, []));
after(() => Promise.all([browser.close(), site.close()]));

const settled = () => page.waitForSelector('body[aria-busy="false"]');
const texts = (selector) => page.locator(selector).allTextContents();
const shownIds = () => page.$$eval("#results li", (items) => items.map((item) => Number(item.dataset.id)));

function nativeIds(query, options, limit = 10) {
  const sql = `SELECT id FROM articles_search('${query}', '${JSON.stringify(options)}') ORDER BY _score DESC LIMIT ${limit}`;
  return native(join(folder, "articles.db"), sql).map((row) => row.id);
}

async function type(text) {
  await page.fill("#query", "");
  await page.keyboard.type(text);
  await settled();
}

test("results, facets and further pages equal the native extension's", async () => {
  await type("fox word1");
  assert.deepEqual(await shownIds(), nativeIds("fox word1", { prefix: true }));
  await page.click("#facets button:has-text('topic3')");
  await settled();
  await page.click("#more");
  await settled();
  const options = { prefix: true, filter: { topic: "topic3" } };
  assert.deepEqual(await shownIds(), nativeIds("fox word1", options, 20));
  const count = nativeIds("fox word1", options, -1).length.toLocaleString("en");
  assert.deepEqual(await texts('#summary, #facets [aria-pressed="true"] small'), [count, `${count} results`]);
  assert.match((await texts("#fetched"))[0], /^[\d.]+ [kM]B of [\d.]+ MB fetched, in \d+ requests$/);
});

test("Ukrainian is completed, found and marked, by keyboard alone", async () => {
  await type("Дні");
  assert.deepEqual(await texts("#completions li"), ["дніпрі1"]);
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await settled();
  assert.equal(await page.inputValue("#query"), "дніпрі ");
  assert.deepEqual(await texts("#results mark"), ["Дніпрі"]);
  await type("м'ята");
  assert.deepEqual(await texts("#results mark"), ["М’ята", "Мʼята", "м'ята"]);
  for (const key of ["Escape", "ArrowDown", "ArrowDown"]) await page.keyboard.press(key);
  assert.deepEqual(await texts(":focus h2"), ["Київ"]);
  await page.$eval(":focus p", (snippet) => snippet.replaceChildren());
  await page.keyboard.press("Enter");
  await page.waitForSelector(":focus p mark");
  await page.keyboard.press("/");
  assert.equal(await page.inputValue(":focus"), "м'ята");
});

test("markup in documents and queries stays text", async () => {
  await type("<i>markup</i>");
  await type("markup");
  assert.deepEqual(await texts("#results h2, #results small"), ['<img src=x onerror="globalThis.ran = 1"> Markup', "<b>bold</b>"]);
  assert.match((await texts("#results p"))[0], /globalThis.ran = 1<\/script> markup &amp; <mark>more/);
  assert.deepEqual(await texts("#results mark"), ["Markup", "markup"]);
  assert.deepEqual(await texts("#facets button"), ["<b>bold</b>1"]);
  assert.equal(await page.locator("body :is(img, script, b, i)").count(), 0);
  assert.equal(await page.evaluate(() => globalThis.ran), undefined);
});

test("the page says when the network fails, and follows a new snapshot", async () => {
  site.faults = { fails: Infinity, status: 500 };
  await type("rare16");
  assert.match((await texts("#summary.error"))[0], /status 500/);
  const other = scratchFolder();
  buildPage(other, join(root, "examples/articles.sql"));
  site.faults = { instead: join(other, "articles.db") };
  await type("flatbread");
  assert.equal((await texts("#results h2"))[0], "Flatbread in a pan");
});
