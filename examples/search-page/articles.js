// All that the page asks of articles.db, a snapshot of:
// inlay_create('articles_search', 'articles', 'title^3, body, topic value')

/** @import { Snapshot } from "inlay-browser" */
/** @typedef {{query: string, topics: string[]}} Search */
/** @typedef {{value: string, count?: number}} Topic */
/** @typedef {{id: number, topic: string | null, _marked: {title: string | null, body: string | null}, whole: string | null}} Hit */
/** @typedef {{count: number, hits: Hit[], facets: {topic?: Topic[]}, next: string | null, suggestion: string | null}} Page */

const PAGE = "SELECT inlay_search('articles_search', ?, ?) AS page";
const WHOLE = "SELECT inlay_highlight('articles_search', ?, body, ?) AS whole FROM articles WHERE id = ?";
const WORDS = "SELECT DISTINCT value FROM inlay_complete('articles_search', ?, ?)";
const COMPLETIONS = 5;

/**
 * Each word narrows the search, and may have typing errors.
 * @param {string[]} topics
 */
const matching = (topics) => ({ match: "keywords", fuzzy: true, filter: topics.length ? { topic: topics } : null });

/**
 * The first page of a search, or the one that follows a cursor.
 * @param {Snapshot} snapshot
 * @param {Search} search
 * @param {string | null} after
 * @returns {Promise<Page>}
 */
export async function findPage(snapshot, { query, topics }, after) {
  const words = query.trim() || "*";
  // One or two letters start so many words that ranking them all would fetch megabytes.
  const options = { ...matching(topics), prefix: /\S{3}$/u.test(query) };
  const shown = { columns: ["topic"], highlight: ["title"], snippet: ["body"], facets: after ? {} : { topic: { limit: 20 } } };
  const [row] = await snapshot.all(PAGE, [words, JSON.stringify({ ...options, ...shown, after })]);
  /** @type {Page} */
  const page = JSON.parse(String(row.page));
  // The snippets have fetched these texts already, and with them a result opens without the network.
  for (const hit of page.hits) Object.assign(hit, ...(await snapshot.all(WHOLE, [words, JSON.stringify(options), hit.id])));
  return page;
}

/**
 * The commonest words that start with a prefix, among the rows that a search finds. So each of them leads to results.
 * @param {Snapshot} snapshot
 * @param {Search} search
 * @param {string} prefix
 */
export async function findWords(snapshot, { query, topics }, prefix) {
  // A word may come once for each field.
  const options = { ...matching(topics), query, field: ["title", "body"], limit: 2 * COMPLETIONS };
  const rows = await snapshot.all(WORDS, [prefix, JSON.stringify(options)]);
  return rows.slice(0, COMPLETIONS).map((row) => String(row.value));
}
