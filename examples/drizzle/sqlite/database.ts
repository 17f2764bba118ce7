import { drizzle } from "drizzle-orm/better-sqlite3";
import { load } from "sqlite-inlay";

export const db = drizzle("shop.db", { casing: "snake_case" });
load(db.$client);
