// A table whose names need quotes, and whose values JSON cannot hold.
import { sql } from "drizzle-orm";
import { bigint, customType, pgSchema, primaryKey, real, text } from "drizzle-orm/pg-core";

import { db } from "../postgres/database.ts";

const bytea = customType<{ data: Buffer }>({ dataType: () => "bytea" });

export const loans = pgSchema("Library").table(
  'Loans "due"',
  {
    reader: bigint("Reader's id", { mode: "bigint" }).notNull(),
    copy: bytea().notNull(),
    note: text('a, "note"'),
    tags: text().array(),
    embedding: real().array(),
  },
  (table) => [primaryKey({ columns: [table.reader, table.copy] })],
);

export async function createLoans(): Promise<void> {
  await db.execute(sql`create schema "Library"; create table ${loans} ("Reader's id" bigint, copy bytea,
    "a, ""note""" text, tags text[], embedding real[], primary key ("Reader's id", copy))`);
}

export async function dropLoans(): Promise<void> {
  await db.execute(sql`drop schema "Library" cascade`);
}
