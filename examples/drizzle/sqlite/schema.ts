import { integer, real, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { searchIndex } from "sqlite-inlay/drizzle";

export const products = sqliteTable("products", {
  id: integer().primaryKey(),
  name: text().notNull(),
  about: text(),
  brand: text(),
  price: real(),
  inStock: integer({ mode: "boolean" }),
  addedAt: integer({ mode: "timestamp" }),
  published: integer({ mode: "boolean" }).notNull().default(true),
});

export const productsSearch = searchIndex("products_search", products, {
  text: { name: { weight: 3 }, about: {} },
  values: ["brand", "price", "inStock", "addedAt"],
});
