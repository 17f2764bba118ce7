// examples/search-page on a good link, in headless Chromium.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, beforeEach, test } from "node:test";
import { expected, newVisitor } from "./page-visitor.js";
import { buildPage, launch, root, scratchFolder, serve } from "./site.js";

const folder = scratchFolder();
let browser, site, visitor, page;

before(async () => {
  const scripts = ["examples/articles.sql", "browser/test/page-articles.sql"].map((path) => readFileSync(join(root, path)));
  writeFileSync(join(folder, "articles.sql"), scripts.join("\n"));
  buildPage(folder, join(folder, "articles.sql"));
  [browser, site] = await Promise.all([launch(), serve(folder)]);
});
beforeEach(async () => {
  visitor = await newVisitor(browser);
  page = visitor.page;
  await visitor.visit(site.url);
});
afterEach(async () => {
  await page.close();
  assert.deepEqual(visitor.errors, []);
});
after(() => Promise.all([browser.close(), site.close()]));

const topic = (name) => `#topics input[value="${name}"]`;
const ticked = () => page.$$eval("#topics :checked", (boxes) => boxes.map((box) => box.value));

/** Puts all of a text in the box at once, so that the only completions to come are its own. */
async function completionsOf(text) {
  await page.fill("#query", "");
  await page.fill("#query", text);
  await page.waitForSelector("[role=option]");
  return visitor.texts("[role=option]");
}

test("topics add up, and the search outlives Back, Forward and a reload", async () => {
  const start = await visitor.screen();
  await visitor.type("log");
  await visitor.click(topic("cooking"));
  await page.focus(topic("nature"));
  await visitor.press("Space");
  const both = expected(folder, "log", { topics: ["cooking", "nature"] });
  assert.deepEqual([await visitor.screen(), await visitor.focused()], [both, "nature"]);
  assert.equal(page.url(), `${site.url}?q=log&topic=cooking&topic=nature`);

  await page.reload();
  await visitor.settled();
  assert.deepEqual([await visitor.screen(), await ticked(), await page.inputValue("#query")], [both, ["cooking", "nature"], "log"]);
  assert.equal(await page.title(), "log – Search with Inlay");

  const travel = async (steps) => {
    await page.evaluate((steps) => new Promise((done) => (addEventListener("popstate", () => done()), history.go(steps))), steps);
    await visitor.settled();
    return [await visitor.screen(), await ticked(), await page.inputValue("#query")];
  };
  assert.deepEqual(await travel(-2), [expected(folder, "log"), [], "log"]);
  assert.deepEqual(await travel(-1), [start, [], ""]);
  assert.deepEqual(await travel(3), [both, ["cooking", "nature"], "log"]);
});

test("typing errors are forgiven or corrected, and an empty answer offers a way on", async () => {
  await visitor.type("pakage");
  assert.deepEqual(await visitor.texts("#results mark"), ["Packages", "package"]);
  await visitor.type("fxo");
  assert.deepEqual(await visitor.texts("#summary :is(#status, button):visible"), ["No results for “fxo”", "Did you mean fox?"]);
  await visitor.click("#suggestion");
  assert.deepEqual([await visitor.screen(), await page.inputValue("#query"), await visitor.focused()], [expected(folder, "fox"), "fox", "summary"]);

  await visitor.visit(`${site.url}?q=fox&topic=cooking`);
  assert.deepEqual([(await visitor.screen()).ids, await ticked()], [[], ["cooking"]]);
  await visitor.click("#widen");
  assert.deepEqual([await visitor.screen(), await ticked()], [expected(folder, "fox"), []]);
});

test("completions keep to the other words and the topics, and move nothing", async () => {
  const top = async () => (await page.locator("#results").boundingBox()).y;
  const before = await top();
  assert.equal((await completionsOf("re"))[0], "red");
  assert.equal(await top(), before);
  assert.deepEqual(await completionsOf("standby re"), ["receives", "replays", "replication"]);
  await visitor.click(topic("databases"));
  assert.equal(await page.getAttribute("#query", "aria-expanded"), "false");
  assert.deepEqual(await completionsOf("red"), ["redo"]);
  await visitor.click("[role=option]");
  assert.deepEqual([(await visitor.screen()).ids, await page.inputValue(":focus")], [[3], "redo "]);
});

test("the list never empties between keys", async () => {
  await page.evaluate(() => {
    const list = document.querySelector("#results");
    globalThis.lengths = [];
    new MutationObserver(() => globalThis.lengths.push(list.children.length)).observe(list, { childList: true });
  });
  for (const key of "arctic fox") await visitor.press(key);
  assert.deepEqual([...new Set(await page.evaluate(() => globalThis.lengths))], [2]);
  // Enter says that a short word is finished.
  await visitor.type("fox my");
  assert.equal((await visitor.screen()).status, "3 results for “fox”");
  await visitor.press("Enter");
  assert.match((await visitor.screen()).status, /for “fox my”$/);
});

test("Ukrainian is completed, found and marked, by keyboard alone", async () => {
  assert.deepEqual(await completionsOf("Дніп"), ["дніпрі"]);
  await visitor.press("ArrowDown");
  const active = await page.getByRole("combobox", { expanded: true }).getAttribute("aria-activedescendant");
  assert.deepEqual(await visitor.texts(`#${active}[aria-selected=true]`), ["дніпрі"]);
  await visitor.press("Enter");
  assert.deepEqual([await page.inputValue("#query"), await visitor.texts("#results mark")], ["дніпрі ", ["Дніпрі"]]);
  await completionsOf("м'ята");
  assert.deepEqual(await visitor.texts("#results mark"), ["М’ята", "Мʼята", "м'ята"]);
  for (const key of ["Escape", "ArrowDown", "ArrowDown"]) await visitor.press(key);
  assert.deepEqual(await visitor.texts(":focus h2"), ["Київ"]);
  await visitor.press("/");
  assert.equal(await page.inputValue(":focus"), "м'ята");
});

test("a result's text can be selected, opened and closed, and More hands on the focus", async () => {
  const [text, toggle] = ["p", "button"].map((tag) => page.locator(`[data-id="1"] ${tag}`));
  const snippet = await text.textContent();
  await text.dblclick({ position: { x: 10, y: 10 } });
  assert.deepEqual([await page.evaluate(() => String(getSelection())), await text.textContent()], ["Postgres", snippet]);
  for (const [open, close] of [[() => toggle.click(), () => toggle.click()], ["Enter", "Escape"].map((key) => () => page.press('[data-id="1"]', key))]) {
    await open();
    assert.match(await text.textContent(), /last checkpoint\.$/);
    assert.equal(await toggle.getAttribute("aria-expanded"), "true");
    await close();
    assert.deepEqual([await text.textContent(), await toggle.getAttribute("aria-expanded")], [snippet, "false"]);
  }
  for (const first of ["11", "21"]) {
    await page.focus("#more");
    await visitor.press("Enter");
    assert.equal(await visitor.focused(), first);
  }
  assert.deepEqual((await visitor.screen()).ids, Array.from({ length: 24 }, (_, at) => at + 1));
  assert.equal(await page.isVisible("#more"), false);
});

test("markup in documents, queries and the address stays text", async () => {
  await visitor.visit(`${site.url}?${new URLSearchParams([["q", "<i> markup"], ["topic", "<b>bold</b>"], ["topic", "<img src=x>"]])}`);
  assert.deepEqual(await visitor.screen(), { ids: [23], status: "1 result for “<i> markup”", topics: ["<b>bold</b> 1", "<img src=x>"] });
  await visitor.type("markup");
  assert.deepEqual(await visitor.texts("#results h2, #results small"), ['<img src=x onerror="globalThis.ran = 1"> Markup', "<b>bold</b>"]);
  await page.click("#results button");
  assert.match((await visitor.texts("#results p"))[0], /^<script>globalThis.ran = 1<\/script> markup &amp; <mark>more/);
  assert.deepEqual(await visitor.texts("#results mark"), ["Markup", "markup"]);
  assert.equal(await page.locator("body :is(img, script, b, i)").count(), 0);
  assert.equal(await page.evaluate(() => globalThis.ran), undefined);
});

test("a search past the engine's limits is explained", async () => {
  await page.fill("#query", `${"(".repeat(70)}fox${")".repeat(70)}`);
  await visitor.settled();
  assert.deepEqual(await visitor.texts("#notice :visible"), ["This search cannot be run. Try fewer or simpler words."]);
});

test("a phone gets large targets, no keyboard hints, and a page no wider than itself", async () => {
  await page.setViewportSize({ width: 320, height: 640 });
  const smallTargets = () =>
    page.locator(":is(#query, button, label, [role=option]):visible").evaluateAll((targets) =>
      targets.filter((target) => Math.min(target.offsetWidth, target.offsetHeight) < 44).map((target) => target.outerHTML));
  const overflow = () => page.evaluate(() => document.documentElement.scrollWidth > innerWidth);
  assert.deepEqual([await smallTargets(), await overflow(), await page.isVisible("#keys")], [[], false, false]);
  assert.match((await completionsOf("donau"))[0], /^donau.*gesellschaft$/);
  assert.deepEqual([await smallTargets(), await overflow()], [[], false]);
  await visitor.click("[role=option]");
  assert.equal(await overflow(), false);
  await visitor.visit(`${site.url}?q=lgo&topic=databases`);
  const isCut = await page.$eval("#suggestion", (button) => button.scrollWidth > button.clientWidth);
  assert.deepEqual([await visitor.texts("#hint button:visible"), isCut], [["Did you mean log?", "Search all topics"], false]);
  assert.deepEqual([await smallTargets(), await overflow()], [[], false]);
});
