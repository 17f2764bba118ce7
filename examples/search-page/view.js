// Puts answers, waiting and failures on the screen, and keeps the focus somewhere sensible meanwhile.

/** @import { Progress } from "inlay-browser" */
/** @import { Hit, Page, Search, Topic } from "./articles.js" */

/** An answer that comes sooner replaces the last one with no sign of loading, which would only flicker. */
export const WAITING_MS = 200;
const SEARCHING = "Searching…";
/** @type {number[]} */
const waitingTimers = [];

/** @param {string} id */
export const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const [results, topics, status, more] = ["results", "topics", "status", "more"].map(part);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children Strings stay text.
 */
function element(tag, properties, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  made.append(...children);
  return made;
}

/**
 * Leaves the same words alone, since a screen reader would read them again.
 * @param {HTMLElement} region
 * @param {string} text
 */
function setText(region, text) {
  if (region.textContent !== text) region.textContent = text;
}

/**
 * A hidden button would drop the focus, so it goes to the line above the results.
 * @param {string} id
 * @param {boolean} isOffered
 */
function offer(id, isOffered) {
  if (!isOffered && document.activeElement === part(id)) part("summary").focus({ preventScroll: true });
  part(id).hidden = !isOffered;
}

/**
 * The texts are HTML from Inlay, which escapes all but its own marks.
 * @param {Hit} hit
 */
function hitItem({ id, topic, _marked: { title, body: snippet }, whole }) {
  const heading = element("h2", { id: `title-${id}`, innerHTML: title || "Untitled" });
  const text = element("p", { innerHTML: snippet ?? "" });
  const item = element("li", { tabIndex: -1 }, heading, element("small", {}, topic ?? ""), text);
  item.dataset.id = String(id);
  if (snippet === whole) return item;

  const toggle = element("button", { ariaExpanded: "false" }, "Show all");
  toggle.setAttribute("aria-describedby", heading.id);
  toggle.onclick = () => {
    const opens = toggle.ariaExpanded === "false";
    toggle.ariaExpanded = String(opens);
    toggle.textContent = opens ? "Show less" : "Show all";
    text.innerHTML = (opens ? whole : snippet) ?? "";
    if (!opens) item.scrollIntoView({ block: "nearest" });
  };
  item.append(toggle);
  return item;
}

/**
 * A ticked topic is always listed, so that it can be unticked.
 * @param {Topic[]} counted
 * @param {string[]} ticked
 */
function showTopics(counted, ticked) {
  const focused = topics.querySelector("input:focus")?.getAttribute("value");
  const uncounted = ticked.filter((topic) => counted.every(({ value }) => value !== topic));
  /** @param {Topic} topic */
  const label = ({ value, count }) => {
    const box = element("input", { type: "checkbox", value, checked: ticked.includes(value) });
    return element("label", {}, box, element("span", {}, value), " ", element("small", {}, count?.toLocaleString() ?? ""));
  };
  topics.replaceChildren(...[...counted, ...uncounted.map((value) => ({ value }))].map(label));
  if (typeof focused !== "string") return;
  const box = [...topics.querySelectorAll("input")].find(({ value }) => value === focused);
  (box ?? part("summary")).focus({ preventScroll: true });
}

/**
 * Replaces all that belongs to the last search in one step, so that nothing collapses in between.
 * @param {Search} search
 * @param {Page} page
 */
export function showPage(search, page) {
  replacePage(search, page);
  setText(status, countOf(page.count, search.query.trim()));
}

/** @param {Search} search Only its ticked topics are left. */
export function clearPage(search) {
  replacePage(search);
  if (status.textContent !== SEARCHING) status.textContent = "";
}

/**
 * @param {Search} search
 * @param {Page} [page]
 */
function replacePage(search, page) {
  if (results.contains(document.activeElement)) part("summary").focus({ preventScroll: true });
  results.replaceChildren(...(page?.hits ?? []).map(hitItem));
  showTopics(page?.facets.topic ?? [], search.topics);
  part("corrected").textContent = page?.suggestion ?? "";
  offer("suggestion", Boolean(page?.suggestion));
  offer("widen", page?.count === 0 && search.topics.length > 0);
  offer("more", Boolean(page?.next));
}

/**
 * @param {number} count
 * @param {string} query
 */
function countOf(count, query) {
  const found = `${count ? count.toLocaleString() : "No"} result${count === 1 ? "" : "s"}`;
  return query ? `${found} for “${query}”` : found;
}

/** @param {Page} page */
export function appendPage(page) {
  const items = page.hits.map(hitItem);
  results.append(...items);
  if (document.activeElement === more) items[0]?.focus();
  offer("more", Boolean(page.next));
}

/** @param {boolean} isMore Otherwise the rows on the screen are another search's, and the style sheet fades them. */
export function startWaiting(isMore) {
  results.ariaBusy = "true";
  // Each timer runs until an answer comes, so steady typing does not put the sign off.
  const timer = setTimeout(() => {
    document.body.dataset.waiting = isMore ? "more" : "search";
    if (isMore) more.textContent = "Loading…";
    else setText(status, SEARCHING);
  }, WAITING_MS);
  waitingTimers.push(timer);
}

export function endWaiting() {
  waitingTimers.splice(0).forEach(clearTimeout);
  results.ariaBusy = "false";
  delete document.body.dataset.waiting;
  more.textContent = "More results";
  if (status.textContent === SEARCHING) status.textContent = "";
}

/** @param {string} message An empty one takes the notice away. */
export function showProblem(message, mayRetry = false) {
  setText(part("problem"), message);
  offer("retry", mayRetry);
}

/** @param {Progress} progress */
export function showProgress({ bytes, requests, size }) {
  /** @param {number} bytes */
  const amount = (bytes) => (bytes < 1e6 ? `${Math.round(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`);
  part("fetched").textContent = `${amount(bytes)} of ${amount(size)} fetched, in ${requests} request${requests > 1 ? "s" : ""}`;
}
