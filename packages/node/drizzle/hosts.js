// What differs between SQLite and PostgreSQL.
import { is, sql } from "drizzle-orm";
import * as pg from "drizzle-orm/pg-core";
import * as lite from "drizzle-orm/sqlite-core";

/** @import { Column, SQL, Table } from "drizzle-orm" */

/**
 * @typedef {object} Host
 * @property {{ schema?: string, name: string, columns: Column[], primaryKeys: { columns: Column[] }[] }} config
 * @property {(db: unknown, statement: SQL) => unknown} run
 * @property {SQL[]} setup What a database needs before its first index.
 * @property {(key: Column[], where: SQL) => SQL} keys The keys of the rows that pass `where`, in order, as JSON text.
 * @property {SQL} hits A row for each hit of `inlay_page.answer`, with its JSON as `value` and its place as `key`.
 * @property {(column: Column, name: string) => SQL} keyOfHit
 */

/**
 * @param {Table} table
 * @returns {Host}
 */
export function hostOf(table) {
  if (is(table, pg.PgTable)) return postgres(table);
  if (is(table, lite.SQLiteTable)) return sqlite(table);
  throw new TypeError("searchIndex takes a table from sqliteTable or pgTable");
}

/**
 * @param {pg.PgTable} table
 * @returns {Host}
 */
function postgres(table) {
  return {
    config: pg.getTableConfig(table),
    run: (db, statement) => /** @type {pg.PgDatabase<pg.PgQueryResultHKT>} */ (db).execute(statement),
    setup: [sql`create extension if not exists inlay`],
    keys(key, where) {
      const parts = sql.join(key, sql`, `);
      const keys = sql`select jsonb_agg(jsonb_build_array(${parts}) order by ${parts}) from ${table} where ${where}`;
      return sql`coalesce((${keys}), '[]')::text`;
    },
    hits: sql`lateral (select value, ordinality - 1 as key
      from json_array_elements(inlay_page.answer::json -> 'hits') with ordinality) as inlay_hit`,
    keyOfHit(column, name) {
      // A serial type exists only in CREATE TABLE.
      const type = column.getSQLType().replace(/^(small|big)?serial$/, "bigint");
      return sql`cast(inlay_hit.value ->> ${name}::text as ${sql.raw(type)})`;
    },
  };
}

/**
 * @param {lite.SQLiteTable} table
 * @returns {Host}
 */
function sqlite(table) {
  /** @type {(column: Column) => boolean} */
  const isBlob = (column) => column.getSQLType() === "blob";
  return {
    config: lite.getTableConfig(table),
    run: (db, statement) => /** @type {lite.BaseSQLiteDatabase<"sync" | "async", unknown>} */ (db).all(statement),
    setup: [],
    keys(key, where) {
      const parts = key.map((column) => (isBlob(column) ? sql`'\\x' || hex(${column})` : column));
      const rows = sql`select json_array(${sql.join(parts, sql`, `)}) as parts from ${table} where ${where}
        order by ${sql.join(key, sql`, `)}`;
      return sql`(select json_group_array(json(parts)) from (${rows}))`;
    },
    hits: sql`json_each(inlay_page.answer, '$.hits') as inlay_hit`,
    keyOfHit(column, name) {
      const part = sql`(select value from json_each(inlay_hit.value) where key = ${name})`;
      return isBlob(column) ? sql`unhex(substr(${part}, 3))` : part;
    },
  };
}
