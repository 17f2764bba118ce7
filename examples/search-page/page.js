// Decides what to search for and when, and what to do while the answer is late or fails.
// The search lives in the address, as in ?q=red+fox&topic=nature&topic=travel.

import { InlayError } from "inlay-browser";
import { findPage, findWords } from "./articles.js";
import { Combobox } from "./combobox.js";
import { Connection } from "./connection.js";
import { addShortcuts } from "./keys.js";
import { WAITING_MS, appendPage, clearPage, endWaiting, part, showPage, showProblem, showProgress, startWaiting } from "./view.js";

/** @import { Search } from "./articles.js" */

/** After so long without a byte from the server, the last search's rows are taken away, and the visitor may start over. */
const STALL_MS = 5000;
/** The pauses before the tries that follow a failure of the network. */
const RETRY_MS = [2000, 5000, 15_000, 30_000, 60_000];
/** The word that is being typed, unless an operator applies to it. */
const LAST_WORD = /(?<=^|\s)(?<!NOT\s+)[\p{L}\p{N}][\p{L}\p{M}\p{N}'’ʼ]*$/u;
/** A last word of one or two letters is most likely unfinished, and would find nothing. It waits for a space or Enter. */
const SHORT_WORD = /(?<=^|\s)\p{LC}{1,2}$/u;

const input = /** @type {HTMLInputElement} */ (part("query"));
const connection = new Connection("articles.db", {
  onProgress: (progress) => {
    showProgress(progress);
    watchForStall();
  },
});
const completions = new Combobox(input, part("completions"), {
  onChoose: (word) => submit(input.value.replace(LAST_WORD, () => `${word} `)),
  onDismiss: closeCompletions,
});
const siteTitle = document.title;

/** @type {Search} */
let search = { query: "", topics: [] };
/** @type {string | null} Where the rows on the screen end, if they are this search's and more follow. */
let cursor = null;
/** Whether the newest entry in the history was made by typing, so that the next key may replace it. */
let isTyping = false;
/** @type {"loading" | "loaded" | "failed"} */
let state = "loading";
let stallTimer = 0;
let loading = new AbortController();
let completing = new AbortController();

/** Loads the search's first page, or the one after the cursor. Only the latest call changes the screen. */
async function load(failures = 0) {
  loading.abort();
  const { signal } = (loading = new AbortController());
  const isMore = cursor !== null;
  state = "loading";
  if (failures === 0) showProblem("");
  startWaiting(isMore);
  watchForStall();
  try {
    const page = await connection.use(signal, (snapshot) => findPage(snapshot, search, cursor));
    state = "loaded";
    cursor = page.next;
    if (isMore) appendPage(page);
    else showPage(search, page);
    showProblem("");
  } catch (error) {
    if (signal.aborted) return;
    const code = error instanceof InlayError ? error.code : "closed";
    // The site has published a new snapshot. The cursor holds for that one too.
    if (code === "replaced" && failures === 0) return void load(1);
    // The error's own words are for whoever runs the site.
    console.error(error);
    state = "failed";
    closeCompletions();
    if (!isMore) clearPage(search);
    showProblem(explain(code, isMore), code !== "sql");
    if (code === "network" && failures < RETRY_MS.length) {
      setTimeout(() => signal.aborted || load(failures + 1), RETRY_MS[failures]);
    }
  } finally {
    if (!signal.aborted) endWaiting();
  }
}

function watchForStall() {
  clearTimeout(stallTimer);
  stallTimer = setTimeout(() => {
    if (state !== "loading") return;
    if (cursor === null) clearPage(search);
    showProblem("This is taking longer than usual.", true);
  }, STALL_MS);
}

function retryIfFailed() {
  if (state === "failed") load();
}

/**
 * @param {import("inlay-browser").ErrorCode} code
 * @param {boolean} isMore
 */
function explain(code, isMore) {
  if (code === "network") return `${isMore ? "More results" : "The results"} could not be loaded. Check your connection.`;
  return code === "sql" ? "This search cannot be run. Try fewer or simpler words." : "Search is not available at the moment.";
}

/** Completes the last word, among the rows that have the other words and a ticked topic. */
async function complete() {
  const word = LAST_WORD.exec(input.value);
  if (!word) return closeCompletions();
  completing.abort();
  const { signal } = (completing = new AbortController());
  const within = { query: input.value.slice(0, word.index), topics: search.topics };
  const waiting = setTimeout(() => signal.aborted || completions.show([]), WAITING_MS);
  try {
    completions.show(await connection.use(signal, (snapshot) => findWords(snapshot, within, word[0])));
  } catch (error) {
    if (signal.aborted) return;
    // A visitor can do without completions, so this failure gets no notice.
    console.error(error);
    completions.show([]);
  } finally {
    clearTimeout(waiting);
  }
}

function closeCompletions() {
  completing.abort();
  completions.show([]);
}

/** @param {Search} search */
function addressOf({ query, topics }) {
  const address = new URL(location.href);
  address.searchParams.delete("q");
  address.searchParams.delete("topic");
  if (query) address.searchParams.append("q", query);
  for (const topic of topics) address.searchParams.append("topic", topic);
  return address.href;
}

/**
 * Changes the search and its address. A run of typing makes one entry in the history.
 * @param {Partial<Search>} change
 */
function go(change, isTyped = false) {
  const wanted = { ...search, ...change };
  const address = addressOf(wanted);
  if (address === addressOf(search)) {
    isTyping &&= isTyped;
    return retryIfFailed();
  }
  if (isTyping && "query" in change) history.replaceState(null, "", address);
  else history.pushState(null, "", address);
  isTyping = isTyped;
  start(wanted);
}

/** @param {Search} wanted */
function start(wanted) {
  search = wanted;
  cursor = null;
  document.title = search.query.trim() ? `${search.query.trim()} – ${siteTitle}` : siteTitle;
  load();
}

/** @param {string} query */
function submit(query) {
  input.value = query;
  closeCompletions();
  go({ query });
}

function followAddress() {
  const parameters = new URLSearchParams(location.search);
  input.value = parameters.get("q") ?? "";
  isTyping = false;
  closeCompletions();
  start({ query: input.value, topics: [...new Set(parameters.getAll("topic"))] });
}

input.oninput = () => {
  go({ query: input.value.replace(SHORT_WORD, "") }, true);
  complete();
};
part("form").onsubmit = (event) => {
  event.preventDefault();
  submit(input.value);
};
part("topics").onchange = (event) => {
  const { value, checked } = /** @type {HTMLInputElement} */ (event.target);
  const others = search.topics.filter((topic) => topic !== value);
  go({ topics: checked ? [...others, value] : others });
};
part("suggestion").onclick = () => submit(part("corrected").textContent);
part("widen").onclick = () => go({ topics: [] });
part("more").onclick = () => cursor && load();
part("retry").onclick = () => {
  // A request that hangs would hold up every later one.
  if (state === "loading") connection.close();
  load();
};
addEventListener("online", retryIfFailed);
addEventListener("popstate", followAddress);
addShortcuts(input, part("results"));

// On a slow link, a visitor may have begun to type before this script came.
const early = input.value;
followAddress();
if (early && !search.query) submit(early);
