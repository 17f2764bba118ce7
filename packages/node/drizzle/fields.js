// Translates between a table's properties and values in Drizzle, and an index's fields and values.
import { getTableColumns, getTableName, is, sql } from "drizzle-orm";
import { PgArray } from "drizzle-orm/pg-core";

/** @import { Column, Table } from "drizzle-orm" */
/** @import { PgDatabase, PgQueryResultHKT } from "drizzle-orm/pg-core" */
/** @import { Definition } from "./options.js" */
/** @typedef {Record<string, unknown>} Entries */

export class Fields {
  #select;
  #table;

  /**
   * @param {Pick<PgDatabase<PgQueryResultHKT>, "select">} db
   * @param {Table} table
   */
  constructor(db, table) {
    this.#select = db.select.bind(db);
    this.#table = table;
  }

  /** @param {string} property */
  column(property) {
    const columns = getTableColumns(this.#table);
    if (Object.hasOwn(columns, property)) return columns[property];
    const known = Object.keys(columns).join(", ");
    throw new TypeError(`the table ${getTableName(this.#table)} has no column "${property}"; it has ${known}`);
  }

  /**
   * A column's name in the database. It depends on Drizzle's option `casing`, which shows only in a statement.
   *
   * @param {Column} column
   */
  nameOf(column) {
    const statement = this.#select({ column: sql`${column}` }).from(sql`t`).toSQL().sql;
    return statement.slice(statement.indexOf('"') + 1, statement.lastIndexOf('"')).replaceAll('""', '"');
  }

  /** @param {string} property */
  name(property) {
    return this.nameOf(this.column(property));
  }

  /**
   * The argument `fields` of `inlay_ensure`.
   *
   * @param {Definition<Table>} definition
   */
  list({ text = {}, values = [], substrings = [], vectors = {} }) {
    /** @type {(property: string) => string} */
    const column = (property) => quote(this.name(property));
    return [
      ...Object.entries(text).map(([name, field]) => `${column(name)}^${field?.weight ?? 1} ${field?.format ?? ""}`),
      ...values.map((name) => `${column(name)} value`),
      ...substrings.map((name) => `${column(name)} substring`),
      ...Object.entries(vectors).map(([name, dimensions]) => `${column(name)} vector(${dimensions})`),
    ].join(", ");
  }

  /**
   * Options as Inlay takes them. What is not known here is left for it to check.
   *
   * @param {object} options
   * @returns {Entries}
   */
  options(options) {
    return mapValues(options, (value, option) => {
      // JSON would leave out a tenant that is not set, and so search them all. Inlay refuses null.
      if (option === "tenant") return value ?? null;
      if (value === undefined || value === null) return value;
      switch (option) {
        case "filter":
          return this.#filter(value);
        case "sort":
          return each(value, (entry) => String(entry).replace(/(?<=^-?)(?!-|_score$).+/s, (name) => this.name(name)));
        case "field":
        case "group":
          return each(value, (name) => this.name(String(name)));
        case "boost":
          return each(value, (boost) => (isObject(boost) ? this.#boost(boost) : this.name(String(boost))));
        case "facets":
          return mapValues(value, (facet, name) => this.#facet(name, /** @type {Entries} */ (facet)));
        case "highlight":
        case "snippet":
        case "weights":
          return isObject(value) ? this.#rename(value) : each(value, (name) => this.name(String(name)));
        case "vector":
          return isObject(value) ? this.#rename(value) : value;
        default:
          return value;
      }
    });
  }

  /** @param {Entries} entries */
  #rename(entries) {
    return Object.fromEntries(Object.entries(entries).map(([property, value]) => [this.name(property), value]));
  }

  /**
   * @param {unknown} filter
   * @returns {Entries}
   */
  #filter(filter) {
    if (!isObject(filter)) throw new TypeError("a filter is an object of fields and values; pass SQL as `where`");
    const entries = Object.entries(filter).map(([name, test]) => {
      if (name === "$and") requireValues(test, name);
      if (test === undefined || name === "$keys") return [name, test];
      if (["$and", "$or", "$not"].includes(name)) return [name, each(test, (inner) => this.#filter(inner))];
      return [this.name(name), encode(this.column(name), test)];
    });
    return Object.fromEntries(entries);
  }

  /** @param {Entries} boost */
  #boost(boost) {
    const origin = boost.origin && encode(this.column(String(boost.field)), boost.origin);
    return { ...this.options(boost), origin };
  }

  /**
   * @param {string} name
   * @param {Entries} facet
   */
  #facet(name, facet) {
    const column = this.column(String(facet.field ?? name));
    return { ...facet, field: this.nameOf(column), ranges: encode(column, facet.ranges) };
  }
}

/**
 * JSON would leave out a value that is not set, and so show the rows that its condition was to hide.
 *
 * @param {unknown} test
 * @param {string} path
 */
function requireValues(test, path) {
  if (!Array.isArray(test) && !isObject(test)) return;
  for (const [name, value] of Object.entries(test)) {
    if (value === undefined) throw new TypeError(`the filter's ${path}.${name} is undefined; give a value, or leave it out`);
    requireValues(value, `${path}.${name}`);
  }
}

/**
 * Spells each date in a test as its column stores it, which on SQLite is as a number.
 *
 * @param {Column} column
 * @param {unknown} test
 * @returns {unknown}
 */
function encode(column, test) {
  if (test instanceof Date) {
    if (Number.isNaN(test.getTime())) throw new RangeError(`an invalid Date was given for ${column.name}`);
    return column.dataType === "date" ? column.mapToDriverValue(test) : test;
  }
  // JSON would spell it as null, which finds the rows that have no value.
  if (typeof test === "number" && !Number.isFinite(test)) throw new RangeError(`${test} was given for ${column.name}`);
  if (Array.isArray(test)) return test.map((value) => encode(column, value));
  return isObject(test) ? mapValues(test, (value) => encode(column, value)) : test;
}

/**
 * A facet's value, in the type of its column.
 *
 * @param {Column} column
 * @param {string | number} value
 * @returns {unknown}
 */
export function decode(column, value) {
  if (is(column, PgArray)) return decode(column.baseColumn, value);
  switch (column.dataType) {
    case "boolean":
      return Boolean(Number(value));
    case "number":
      return Number(value);
    case "bigint":
      return BigInt(value);
    case "date":
      // Inlay takes a time with no offset to be in UTC, and JavaScript would take it to be local.
      if (typeof value === "string") return new Date(value.replace(/T[\d:.]+$/, "$&Z"));
      return column.mapFromDriverValue(value);
    default:
      return String(value);
  }
}

/** @param {unknown} options */
export function toJson(options) {
  return JSON.stringify(options, (_, value) => {
    if (typeof value === "bigint") return String(value);
    return value instanceof Float32Array ? Array.from(value) : value;
  });
}

/**
 * Parses JSON, and keeps as text each number that would lose digits.
 *
 * @param {string} json
 */
export function fromJson(json) {
  const stringsAndLongNumbers = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.e+-]{15,}/gi;
  /** @type {(token: string) => boolean} */
  const isExact = (token) => token.startsWith('"') || String(Number(token)) === token;
  return JSON.parse(json.replace(stringsAndLongNumbers, (token) => (isExact(token) ? token : `"${token}"`)));
}

/** @param {string} name */
export function quote(name) {
  return `"${name.replaceAll('"', '""')}"`;
}

/**
 * @param {object} entries
 * @param {(value: unknown, name: string) => unknown} change
 */
export function mapValues(entries, change) {
  return Object.fromEntries(Object.entries(entries).map(([name, value]) => [name, change(value, name)]));
}

/**
 * @param {unknown} oneOrMore
 * @param {(value: unknown) => unknown} change
 */
function each(oneOrMore, change) {
  return Array.isArray(oneOrMore) ? oneOrMore.map((value) => change(value)) : change(oneOrMore);
}

/**
 * @param {unknown} value
 * @returns {value is Entries}
 */
function isObject(value) {
  return typeof value === "object" && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}
