// What the tests of examples/search-page do and see as its visitor.

import { join } from "node:path";
import { native } from "./site.js";

/** What the native extension finds for the page's kind of search, on one long page. */
export function expected(folder, query, { topics, limit = 10 } = {}) {
  const options = { match: "keywords", fuzzy: true, prefix: !query.endsWith(" "), filter: topics && { topic: topics }, facets: ["topic"], limit };
  const [row] = native(join(folder, "articles.db"), `SELECT inlay_search('articles_search', '${query}', '${JSON.stringify(options)}') AS page`);
  const { hits, count, facets } = JSON.parse(row.page);
  return {
    ids: hits.map((hit) => hit.id),
    status: `${count.toLocaleString("en")} results for “${query.trim()}”`,
    topics: facets.topic.map(({ value, count }) => `${value} ${count.toLocaleString("en")}`),
  };
}

/** Runs in the page, and gives what `expected` does. */
export function readScreen() {
  const all = (selector) => [...document.querySelectorAll(selector)];
  return {
    ids: all("#results li").map((item) => Number(item.dataset.id)),
    status: document.querySelector("[role=status]").textContent,
    topics: all("#topics label").map((label) => label.textContent.trim()),
  };
}

export const SETTLED = '#results[aria-busy="false"]';

/** A tab in Chromium. Its clock stands still unless a test moves it, so the machine's speed decides nothing. */
export async function newVisitor(browser, options = {}) {
  const page = await browser.newPage({ locale: "en", ...options });
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  await page.clock.install({ time: 0 });
  await page.clock.pauseAt("2000-01-01");
  const settled = () => page.waitForSelector(SETTLED, { state: "attached" });
  const settling = (action) => (argument) => action(argument).then(settled);
  return {
    page,
    errors,
    settled,
    visit: settling((url) => page.goto(url)),
    click: settling((selector) => page.click(selector)),
    press: settling((key) => page.keyboard.press(key)),
    type: settling((text) => page.fill("#query", "").then(() => page.keyboard.type(text))),
    screen: () => page.evaluate(readScreen),
    texts: (selector) => page.locator(selector).allTextContents(),
    focused: () => page.evaluate(() => document.activeElement.dataset.id ?? (document.activeElement.id || document.activeElement.value)),
  };
}
