// A table whose names need quotes, and whose values JSON cannot hold.
import { sql } from "drizzle-orm";
import { blob, numeric, primaryKey, sqliteTable, text } from "drizzle-orm/sqlite-core";

import { db } from "../sqlite/database.ts";

export const loans = sqliteTable(
  'Loans "due"',
  {
    reader: numeric("Reader's id", { mode: "bigint" }).notNull(),
    copy: blob({ mode: "buffer" }).notNull(),
    note: text('a, "note"'),
    tags: text({ mode: "json" }).$type<string[]>(),
    embedding: text({ mode: "json" }).$type<number[]>(),
  },
  (table) => [primaryKey({ columns: [table.reader, table.copy] })],
);

export async function createLoans(): Promise<void> {
  db.run(sql`create table ${loans} ("Reader's id" integer not null, copy blob not null, "a, ""note""" text, tags text,
    embedding text, primary key ("Reader's id", copy))`);
}

export async function dropLoans(): Promise<void> {
  db.run(sql`drop table ${loans}`);
}
