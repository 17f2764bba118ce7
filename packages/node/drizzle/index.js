// Inlay for Drizzle. It loads no native code, so it serves PostgreSQL from a package that has none.
import { SQL, and, getTableColumns, is, sql } from "drizzle-orm";

import { Fields, decode, fromJson, mapValues, quote, toJson } from "./fields.js";
import { hostOf } from "./hosts.js";

/** @import { Table } from "drizzle-orm" */
/** @import { PgDatabase, PgQueryResultHKT, PgTable } from "drizzle-orm/pg-core" */
/** @import { Definition, Facet, Markers } from "./options.js" */
/** @typedef {PgDatabase<PgQueryResultHKT>} Database Both hosts build a `select` alike, so one's types serve. */
/** @typedef {string[] | Record<string, Markers>} Marked */

/**
 * @param {string} name
 * @param {Table} table
 * @param {Definition<Table>} definition
 */
export function searchIndex(name, table, definition) {
  return new SearchIndex(name, table, definition);
}

class SearchIndex {
  #name;
  #table;
  #definition;
  #host;
  #key;

  /**
   * @param {string} name
   * @param {Table} table
   * @param {Definition<Table>} definition
   */
  constructor(name, table, definition) {
    this.#name = name;
    this.#table = table;
    this.#definition = definition;
    this.#host = hostOf(table);
    const { columns, primaryKeys } = this.#host.config;
    // The columns of a composite key are copies, which lack their types.
    const names = (primaryKeys[0]?.columns ?? columns.filter((column) => column.primary)).map((column) => column.name);
    this.#key = names.flatMap((name) => columns.filter((column) => column.name === name));
    if (this.#key.length === 0) throw new TypeError(`the index ${name} needs a table with a primary key; declare one`);
  }

  /**
   * @param {Database} db
   * @param {{ build?: "now" | "later" }} options
   */
  async ensure(db, options = {}) {
    const fields = new Fields(db, this.#table);
    const { text, values, substrings, vectors, tenant, language, defaults, ...others } = this.#definition;
    const list = fields.list({ text, values, substrings, vectors });
    const settings = toJson({
      ...others,
      ...options,
      key: this.#key.map((column) => quote(fields.nameOf(column))),
      tenant: tenant && fields.name(tenant),
      language: typeof language === "object" ? { ...language, column: fields.name(language.column) } : language,
      defaults: defaults && fields.options(defaults),
    });
    const { schema, name } = this.#host.config;
    const source = (schema ? [schema, name] : [name]).map(quote).join(".");
    const ensure = sql`select inlay_ensure(${quote(this.#name)}, ${source}, ${list}, ${asText(settings)})`;
    for (const statement of [...this.#host.setup, ensure]) await this.#host.run(db, statement);
  }

  /** @param {Database} db */
  async drop(db) {
    const drop = sql`select inlay_drop(${quote(this.#name)}, '{"if_exists": true}')`;
    for (const statement of [...this.#host.setup, drop]) await this.#host.run(db, statement);
  }

  /**
   * @param {Database} db
   * @param {string} query
   * @param {object} options
   */
  search(db, query, options = {}) {
    const misplaced = ["where", "sort", "limit"].find((option) => option in options);
    if (misplaced) throw new TypeError(`search has no option ${misplaced}; put that on your select, or call page`);
    const fields = new Fields(db, this.#table);
    const index = sql.identifier(this.#name);
    // The caller's ORDER BY decides, so an index's default sort is unset.
    const given = fields.options({ ...options, sort: null });
    /** @type {(mark: SQL) => (field: string, markers?: Markers) => SQL} */
    const marked = (mark) => (field, markers) => {
      const settings = asText(toJson({ ...given, ...markers, field: fields.name(field) }));
      return sql`${mark}(${quote(this.#name)}, ${typed(query)}, cast(${fields.column(field)} as text), ${settings})`;
    };
    return {
      source: sql`${index}(${typed(query)}, ${asText(toJson(given))}) as ${index}`,
      on: and(...this.#key.map((column) => sql`${column} = ${index}.${sql.identifier(fields.nameOf(column))}`)),
      score: sql`${index}._score`.mapWith(Number),
      highlight: marked(sql`inlay_highlight`),
      snippet: marked(sql`inlay_snippet`),
    };
  }

  /**
   * @param {Database} db
   * @param {string} query
   * @param {{ columns?: string[], facets?: Record<string, Facet<string>>, highlight?: Marked, snippet?: Marked }} options
   */
  async page(db, query, { columns = Object.keys(getTableColumns(this.#table)), ...options } = {}) {
    const fields = new Fields(db, this.#table);
    const call = sql`inlay_search(${quote(this.#name)}, ${typed(query)}, ${this.#scoped(fields, { ...options, columns: [] })})`;
    const isOfHit = this.#key.map((column) => sql`${column} = ${this.#host.keyOfHit(column, fields.nameOf(column))}`);
    // Joining the table has Drizzle decode each column, in the snapshot that the search saw.
    const rows = await db
      .select({
        answer: sql`case when coalesce(inlay_hit.key, 0) = 0 then inlay_page.answer end`.mapWith(fromJson),
        ...Object.fromEntries(columns.map((property, place) => [place, fields.column(property)])),
      })
      // The limit keeps the planner from repeating the call wherever its result is used.
      .from(sql`(select cast(${call} as text) as answer limit 1) as inlay_page`)
      .leftJoin(this.#host.hits, sql`true`)
      .leftJoin(/** @type {PgTable} */ (this.#table), and(...isOfHit))
      .orderBy(sql`inlay_hit.key`);

    /** @type {{ hits: { _score: number, _marked: Record<string, string | null> }[], facets: object }} */
    const answer = rows[0].answer;
    const marked = [options.highlight, options.snippet].flatMap((list) => namesIn(list ?? []));
    const hits = answer.hits.map((hit, row) => ({
      ...Object.fromEntries(columns.map((property, place) => [property, Reflect.get(rows[row], place)])),
      _score: Number(hit._score),
      _marked: Object.fromEntries(marked.map((property) => [property, hit._marked[fields.name(property)]])),
    }));
    const facets = mapValues(answer.facets, (facet, name) => {
      if (!Array.isArray(facet)) return facet;
      const column = fields.column(options.facets?.[name].field ?? name);
      return facet.map((entry) => ("value" in entry ? { ...entry, value: decode(column, entry.value) } : entry));
    });
    return { ...answer, hits, facets };
  }

  /**
   * @param {Database} db
   * @param {string} prefix
   * @param {{ query?: string }} options
   */
  async complete(db, prefix, options = {}) {
    const fields = new Fields(db, this.#table);
    const { text = {}, values = [] } = this.#definition;
    const properties = new Map([...Object.keys(text), ...values].map((property) => [fields.name(property), property]));
    const settings = this.#scoped(fields, { ...options, query: options.query && storable(options.query) });
    return await db
      .select({
        field: sql`field`.mapWith((name) => properties.get(name)),
        value: sql`value`,
        count: sql`count`.mapWith(Number),
        keys: sql`cast(keys as text)`.mapWith(fromJson),
      })
      .from(sql`inlay_complete(${quote(this.#name)}, ${typed(prefix)}, ${settings})`);
  }

  /**
   * The options as an argument, with `where` as a filter that binds every facet too.
   *
   * @param {Fields} fields
   * @param {{ where?: unknown, [option: string]: unknown }} options
   */
  #scoped(fields, { where, ...options }) {
    if (where === undefined) return asText(toJson(fields.options(options)));
    if (!is(where, SQL)) throw new TypeError("where takes a condition such as eq(…); pass an object as filter");
    // Any filter replaces the index's default one, which `where` alone must not do.
    const preset = this.#definition.defaults?.filter;
    const { filter = { $and: preset ? [preset] : [] } } = options;
    const { filter: tests, ...given } = fields.options({ ...options, filter: filter ?? {} });
    const { $and = [], ...others } = /** @type {{ $and?: unknown }} */ (tests);
    const json = toJson({ ...given, filter: { ...others, $and: [{ $and }, { $keys: [] }] } });
    // The keys go in as text, since jsonb refuses a value with a NUL.
    const place = json.lastIndexOf("[]");
    const [before, after] = [json.slice(0, place), json.slice(place + 2)].map(asText);
    return sql`(${before} || ${this.#host.keys(this.#key, where)} || ${after})`;
  }
}

/**
 * PostgreSQL has each function for text, `json` and `jsonb`, and some drivers would encode JSON again.
 *
 * @param {string} text
 */
function asText(text) {
  return sql`cast(${text} as text)`;
}

/** @param {string} text */
function typed(text) {
  if (typeof text !== "string") throw new TypeError(`a query or a prefix must be a string, not ${toJson(text)}`);
  return asText(storable(text));
}

/**
 * A request can hold a NUL or half a surrogate pair, and PostgreSQL's text and JSON cannot.
 *
 * @param {string} text
 */
function storable(text) {
  return text.replaceAll("\0", " ").replace(/\p{Surrogate}/gu, " ");
}

/** @param {Marked} marked */
function namesIn(marked) {
  return Array.isArray(marked) ? marked : Object.keys(marked);
}
