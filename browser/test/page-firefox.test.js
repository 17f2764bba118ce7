// The main path of examples/search-page, in headless Firefox. Playwright needs a build of its own, so Puppeteer drives it.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import puppeteer from "puppeteer-core";
import { SETTLED, expected, readScreen } from "./page-visitor.js";
import { buildPage, onPath, root, scratchFolder, serve } from "./site.js";

test("Firefox completes, searches, filters and pages by range requests, and finds the search again", async (context) => {
  const folder = scratchFolder();
  buildPage(folder, join(root, "browser/test/articles.sql"));
  const site = await serve(folder);
  context.after(site.close);
  const browser = await puppeteer.launch({ browser: "firefox", executablePath: process.env.FIREFOX ?? onPath("firefox-esr") });
  context.after(() => browser.close());
  const [page, errors] = [await browser.newPage(), []];
  page.on("pageerror", (error) => errors.push(error));
  const screen = () => page.waitForSelector(SETTLED).then(() => page.evaluate(readScreen));

  await page.goto(site.url);
  await page.waitForSelector(SETTLED);
  await page.type("#query", "word17 runn");
  await page.waitForSelector(SETTLED);
  await page.locator("[role=option]::-p-text(running)").click();
  const query = "word17 running ";
  assert.deepEqual(await screen(), expected(folder, query));
  await page.click("#more");
  assert.deepEqual(await screen(), expected(folder, query, { limit: 20 }));

  const topics = ["topic3", "topic4"];
  for (const topic of topics) {
    await page.locator(`#topics [value="${topic}"]`).click();
    await page.waitForSelector(SETTLED);
  }
  assert.deepEqual(await screen(), expected(folder, query, { topics }));
  await page.reload();
  assert.deepEqual(await screen(), expected(folder, query, { topics }));
  await page.evaluate(() => new Promise((done) => (addEventListener("popstate", () => done()), history.go(-2))));
  assert.deepEqual(await screen(), expected(folder, query));
  assert.match(await page.$eval("#fetched", (line) => line.textContent), /^[\d.]+ kB of [\d.]+ MB fetched, in \d+ requests$/);
  assert.deepEqual(errors, []);
});
