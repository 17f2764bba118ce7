// Searches articles.db, a snapshot of: inlay_create('articles_search', 'articles', 'title^3, body, topic value')

import { InlayError, open } from "inlay-browser";

/** @typedef {import("inlay-browser").Snapshot} Snapshot */
/** @typedef {{value: string, count: number}} Counted */
/** @typedef {{id: number, title: string | null, snippet: string | null, topic: string | null}} Hit */

const PAGE_ROWS = 10;
const COMPLETIONS = 5;
const HITS = `
  SELECT id, topic, inlay_highlight('articles_search', ?1, title, ?2) AS title,
         inlay_snippet('articles_search', ?1, body, ?2) AS snippet
  FROM articles_search(?1, ?2) ORDER BY _score DESC LIMIT ?3 OFFSET ?4`;
const BODY = "SELECT inlay_highlight('articles_search', ?, body, ?) AS body FROM articles WHERE id = ?";
const COUNT = "SELECT inlay_count('articles_search', ?, ?) AS count";
const FACETS = "SELECT value, count FROM inlay_facets('articles_search', ?, 'topic', ?)";
const WORDS = `SELECT value, count FROM inlay_complete('articles_search', ?, '{"field": "body", "limit": ${COMPLETIONS}}')`;
/** The word that is being typed, without its sign or quote. */
const LAST_WORD = /[\p{L}\p{N}][\p{L}\p{M}\p{N}'’ʼ]*$/u;

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const input = /** @type {HTMLInputElement} */ (part("query"));
const [completions, facets, summary, results, more] = ["completions", "facets", "summary", "results", "more"].map(part);

/** @type {Promise<Snapshot> | undefined} */
let opened;
/** @type {string | undefined} */
let topic;
/** Counts the searches, so that an old one can tell that it is no longer wanted. */
let latest = 0;
let queue = Promise.resolve();

/**
 * @param {string} tag
 * @param {...(Node | string)} children Strings stay text.
 */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/**
 * @param {string} tag
 * @param {string | null} html From inlay_highlight or inlay_snippet, which escape all but their own marks.
 */
const marked = (tag, html) => Object.assign(element(tag), { innerHTML: html ?? "" });

/** @param {number} bytes */
const size = (bytes) => (bytes < 1e6 ? `${Math.round(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`);

/** @param {unknown} error */
function showError(error) {
  summary.className = "error";
  summary.textContent = error instanceof Error ? error.message : String(error);
}

/** @param {import("inlay-browser").Progress} progress */
function showProgress({ bytes, requests, size: all }) {
  part("fetched").textContent = `${size(bytes)} of ${size(all)} fetched, in ${requests} request${requests > 1 ? "s" : ""}`;
}

/**
 * @param {Hit} hit
 * @param {() => Promise<string | null>} wholeBody
 */
function hitItem({ id, title, snippet, topic }, wholeBody) {
  const item = element("li", marked("h2", title), element("small", topic ?? ""), marked("p", snippet));
  item.dataset.id = String(id);
  item.tabIndex = -1;
  item.onclick = () => wholeBody().then((body) => item.lastChild?.replaceWith(marked("p", body)), showError);
  return item;
}

/** @param {Counted[]} counted */
function showFacets(counted) {
  const hadFocus = facets.contains(document.activeElement);
  const lacksChosen = topic !== undefined && counted.every(({ value }) => value !== topic);
  const buttons = [...counted, ...(lacksChosen ? [{ value: String(topic), count: 0 }] : [])].map(({ value, count }) => {
    const button = element("button", value, element("small", count.toLocaleString()));
    button.ariaPressed = String(value === topic);
    button.onclick = () => {
      topic = value === topic ? undefined : value;
      search();
    };
    return button;
  });
  const place = [...facets.children].indexOf(/** @type {Element} */ (document.activeElement));
  facets.replaceChildren(...buttons);
  if (hadFocus) buttons[place]?.focus();
}

/** @param {Counted[]} counted */
function showCompletions(counted) {
  const items = counted.map(({ value, count }, at) => {
    const item = element("li", value, element("small", count.toLocaleString()));
    Object.assign(item, { id: `completion-${at}`, role: "option" });
    item.onclick = () => {
      input.value = input.value.replace(LAST_WORD, () => `${value} `);
      input.focus();
      showCompletions([]);
      search();
    };
    return item;
  });
  completions.replaceChildren(...items);
  completions.hidden = items.length === 0;
  input.ariaExpanded = String(items.length > 0);
  input.removeAttribute("aria-activedescendant");
}

/**
 * Shows each part as soon as it is there, the cheapest first.
 * @param {Snapshot} snapshot
 * @param {{offset: number, completes: boolean}} wanted
 * @param {() => boolean} isLatest
 */
async function run(snapshot, { offset, completes }, isLatest) {
  const [query, word] = [input.value.trim() || "*", input.value.match(LAST_WORD)?.[0]];
  // One or two letters start so many words that ranking them all would fetch megabytes.
  const typing = { prefix: (word?.length ?? 0) > 2 };
  const options = JSON.stringify({ ...typing, filter: topic === undefined ? null : { topic } });
  if (completes) {
    const counted = word ? await snapshot.all(WORDS, [word]) : [];
    if (!isLatest()) return;
    showCompletions(/** @type {Counted[]} */ (counted));
  }
  let shown = offset;
  for await (const hit of snapshot.rows(HITS, [query, options, PAGE_ROWS, offset])) {
    if (!isLatest()) return;
    if (shown++ === 0) results.replaceChildren();
    const wholeBody = async () => String((await snapshot.all(BODY, [query, options, hit.id]))[0].body ?? "");
    results.append(hitItem(/** @type {Hit} */ (hit), wholeBody));
  }
  if (shown === 0) results.replaceChildren();
  if (!isLatest()) return;
  const count = Number((await snapshot.all(COUNT, [query, options]))[0].count);
  summary.textContent = `${count.toLocaleString()} result${count === 1 ? "" : "s"}`;
  more.hidden = shown >= count;
  if (!isLatest()) return;
  showFacets(/** @type {Counted[]} */ (await snapshot.all(FACETS, [query, JSON.stringify(typing)])));
}

function search({ offset = 0, completes = false } = {}) {
  const number = ++latest;
  const isLatest = () => number === latest;
  document.body.ariaBusy = "true";
  more.hidden = true;
  /** @param {boolean} mayReopen */
  const attempt = async (mayReopen) => {
    try {
      summary.className = "";
      opened ??= open("articles.db", { onProgress: showProgress });
      await run(await opened, { offset: mayReopen ? offset : 0, completes }, isLatest);
    } catch (error) {
      const code = error instanceof InlayError ? error.code : "closed";
      const snapshot = await opened?.catch(() => undefined);
      if (!snapshot || code === "replaced" || code === "closed") {
        snapshot?.close();
        opened = undefined;
      }
      if (code === "replaced" && mayReopen) return attempt(false);
      results.replaceChildren();
      showError(error);
    }
  };
  queue = queue.then(async () => {
    if (isLatest()) await attempt(true);
    if (isLatest()) document.body.ariaBusy = "false";
  });
}

/** @param {number} step Moves through the completions if there are any, and else through the results. */
function move(step) {
  if (completions.hidden || document.activeElement !== input) {
    const stops = /** @type {HTMLElement[]} */ ([input, ...results.children]);
    stops[stops.indexOf(/** @type {HTMLElement} */ (document.activeElement)) + step]?.focus();
    return;
  }
  const items = [...completions.children];
  const at = items.findIndex((item) => item.ariaSelected === "true");
  const next = items.at((Math.max(at, step < 0 ? 0 : -1) + step) % items.length);
  items.forEach((item) => (item.ariaSelected = String(item === next)));
  input.setAttribute("aria-activedescendant", next?.id ?? "");
}

input.oninput = () => search({ completes: true });
more.onclick = () => search({ offset: results.children.length });
document.onsubmit = (event) => {
  event.preventDefault();
  const chosen = completions.querySelector('[aria-selected="true"]');
  if (chosen instanceof HTMLElement) return chosen.click();
  showCompletions([]);
  search();
};
document.onkeydown = (event) => {
  if (event.isComposing) return;
  if (event.key === "ArrowDown" || event.key === "ArrowUp") move(event.key === "ArrowDown" ? 1 : -1);
  else if (event.key === "Escape" && !completions.hidden) showCompletions([]);
  else if (event.key === "Enter" && event.target instanceof HTMLLIElement) event.target.click();
  else if (event.key === "/" && document.activeElement !== input) input.focus();
  else return;
  event.preventDefault();
};
search();
