import { boolean, doublePrecision, pgTable, serial, text, timestamp } from "drizzle-orm/pg-core";
import { searchIndex } from "sqlite-inlay/drizzle";

export const products = pgTable("products", {
  id: serial().primaryKey(),
  name: text().notNull(),
  about: text(),
  brand: text(),
  price: doublePrecision(),
  inStock: boolean(),
  addedAt: timestamp(),
  published: boolean().notNull().default(true),
});

export const productsSearch = searchIndex("products_search", products, {
  text: { name: { weight: 3 }, about: {} },
  values: ["brand", "price", "inStock", "addedAt"],
});
