import assert from "node:assert/strict";
import { after, before, beforeEach, describe, test } from "node:test";

import { and, desc, eq, gt, inArray, sql } from "drizzle-orm";
import { searchIndex } from "sqlite-inlay/drizzle";

import { db } from "#host/database";
import { products, productsSearch } from "#host/schema";
import { createLoans, dropLoans, loans } from "#loans";

// Dates must not depend on the machine's zone.
process.env.TZ = "Asia/Kolkata";

const [january, march] = [new Date("2024-01-15T10:00:00Z"), new Date("2024-03-02T00:00:00Z")];
const rows = [
  { id: 1, name: "Trail shoe", about: "For <rough> paths", brand: "Nordlys", price: 90, inStock: true, addedAt: january },
  { id: 2, name: "Road shoe", about: null, brand: "Vélo", price: 120, inStock: false, addedAt: march },
  { id: 3, name: "Socks", about: "They fit any shoe", brand: "Nordlys", price: 12, inStock: true, addedAt: march },
  { id: 4, name: "Prototype shoe", about: "Secret", brand: "Nova", price: 999, inStock: true, published: false },
];
const where = eq(products.published, true);

const ids = (hits: { id: number }[]) => hits.map((hit) => hit.id);
const values = (found: { value: unknown; count: number }[]) => found.map((each) => [each.value, each.count]);
/** Drizzle wraps the database's error on some drivers. */
const says = (pattern: RegExp) => (error: Error) => pattern.test(String(error.cause ?? error));

beforeEach(async () => {
  await db.delete(products);
  await db.insert(products).values(rows);
});

test("a search joins a select, best first", async () => {
  const found = productsSearch.search(db, "shoes rough");
  const hits = await db
    .select({ id: products.id, score: found.score, name: found.highlight("name"), about: found.snippet("about") })
    .from(products)
    .innerJoin(found.source, found.on)
    .where(and(where, gt(products.price, 50)))
    .orderBy(desc(found.score));
  hits satisfies { id: number; score: number; name: string; about: string | null }[];
  assert.ok(hits[0].score > hits[1].score);
  assert.deepEqual(
    hits.map((hit) => [hit.id, hit.name, hit.about]),
    [
      [1, "Trail <mark>shoe</mark>", "For &lt;<mark>rough</mark>&gt; paths"],
      [2, "Road <mark>shoe</mark>", null],
    ],
  );
});

test("a hit is the row as Drizzle reads it", async () => {
  const { hits } = await productsSearch.page(db, "trail", { highlight: { name: { before: "[", after: "]" } } });
  const { _score, _marked, ...row } = hits[0];
  assert.deepEqual([row satisfies typeof products.$inferSelect], await db.select().from(products).where(eq(products.id, 1)));
  assert.deepEqual(_marked satisfies { name: string }, { name: "[Trail] shoe" });
  assert.ok(_score > 0);
});

test("columns picks what a hit shows", async () => {
  const { hits } = await productsSearch.page(db, "road", { columns: ["addedAt"], snippet: ["about"] });
  assert.deepEqual(hits[0].addedAt satisfies Date | null, march);
  assert.deepEqual(hits[0]._marked, { about: null });
  // @ts-expect-error It was not asked for.
  assert.equal(hits[0].name, undefined);
});

test("facets have their columns' types", async () => {
  const { facets, hits } = await productsSearch.page(db, "shoe", {
    where,
    limit: 0,
    facets: { inStock: {}, addedAt: {}, price: { ranges: [100] }, total: { field: "price", stats: true } },
  });
  assert.deepEqual(hits, []);
  assert.deepEqual(values(facets.inStock satisfies { value: boolean }[]), [[true, 2], [false, 1]]);
  assert.deepEqual(values(facets.addedAt satisfies { value: Date }[]), [[march, 2], [january, 1]]);
  assert.deepEqual(facets.price.map((bucket) => [bucket.from, bucket.count]), [[null, 2], [100, 1]]);
  assert.deepEqual(facets.total, { count: 3, min: 12, max: 120, sum: 222 });
});

test("options take properties and their values", async () => {
  const find = async (options: Parameters<typeof productsSearch.page<"id">>[2]) =>
    ids((await productsSearch.page(db, "*", { where, ...options })).hits);
  assert.deepEqual(await find({ filter: { addedAt: { $gte: march }, brand: undefined } }), [2, 3]);
  assert.deepEqual(await find({ filter: { $or: [{ inStock: false }, { $not: { addedAt: [march] } }] } }), [1, 2]);
  assert.deepEqual(await find({ filter: { brand: ["Vélo", "x\0[]"] } }), [2]);
  await assert.rejects(find({ filter: { $and: [{ brand: undefined }] } }), says(/\$and\.0\.brand is undefined/));
  await assert.rejects(find({ filter: { price: Number("cheap") } }), says(/NaN was given for price/));
  assert.deepEqual(await find({ sort: ["-addedAt", "price", "-_score"] }), [3, 2, 1]);
  assert.deepEqual(await find({ group: "inStock" }), [1, 2]);
  assert.deepEqual(await find({ boost: { filter: { inStock: false }, by: 2 } }), [2, 1, 3]);
  assert.deepEqual(await find({ boost: { field: "addedAt", half_life: "7 days", origin: january } }), [1, 2, 3]);
});

describe("where", () => {
  test("binds the count and every facet, while a ticked box leaves its own facet whole", async () => {
    const filter = { brand: ["Vélo", "Nova"], $and: [{ price: { $gt: 20 } }] };
    const page = await productsSearch.page(db, "shoe", { where, filter, facets: { brand: {}, price: {} } });
    assert.deepEqual([page.count, ids(page.hits)], [1, [2]]);
    assert.deepEqual(values(page.facets.brand), [["Nordlys", 1], ["Vélo", 1]]);
    assert.deepEqual(values(page.facets.price), [[120, 1]]);
  });

  test("binds suggestions", async () => {
    assert.equal((await productsSearch.page(db, "prototipe")).suggestion, "prototype");
    assert.equal((await productsSearch.page(db, "prototipe", { where })).suggestion, null);
    assert.equal((await productsSearch.page(db, "trial", { where })).suggestion, "trail");
  });

  test("binds completions", async () => {
    assert.deepEqual(values(await productsSearch.complete(db, "no")), [["Nordlys", 2], ["Nova", 1]]);
    assert.deepEqual(await productsSearch.complete(db, "no", { where }), [
      { field: "brand", value: "Nordlys", count: 2, keys: [1, 3] },
    ]);
    assert.deepEqual(values(await productsSearch.complete(db, "s", { where, field: "about" })), [["shoe", 1]]);
  });

  test("may be any SQL, and may keep nothing", async () => {
    const cheap = db.select({ id: products.id }).from(products).where(sql`${products.price} < 20 or ${products.id} = 2`);
    assert.deepEqual(ids((await productsSearch.page(db, "*", { where: inArray(products.id, cheap) })).hits), [2, 3]);
    assert.deepEqual(await productsSearch.page(db, "shoe", { where: sql`false`, facets: { brand: {} } }), {
      count: 0, hits: [], facets: { brand: [] }, next: null, suggestion: null,
    });
  });

  test("keeps an index's default filter", async () => {
    const stocked = searchIndex("stocked", products, {
      text: { name: {} },
      values: ["inStock"],
      defaults: { filter: { inStock: true } },
    });
    await stocked.ensure(db);
    const page = await stocked.page(db, "shoe", { where, facets: { inStock: {} } });
    const unset = await stocked.page(db, "shoe", { where, filter: null });
    await stocked.drop(db);
    assert.deepEqual([ids(page.hits), values(page.facets.inStock), unset.count], [[1], [[true, 1]], 2]);
  });

  test("holds on the next page", async () => {
    const options = { where, sort: "price", limit: 2 } as const;
    const first = await productsSearch.page(db, "shoe", options);
    await db.update(products).set({ about: "Rewritten, and so moved" }).where(eq(products.id, 1));
    const second = await productsSearch.page(db, "shoe", { ...options, after: first.next });
    assert.deepEqual([ids(first.hits), ids(second.hits), second.next], [[3, 1], [2], null]);
  });
});

test("typed text stays text", async () => {
  for (const typed of ["'); DROP TABLE products; --", '}, "filter": null', "$1 ? \\", "x\0y", "\ud800"]) {
    const query = `socks ${typed}`;
    const found = productsSearch.search(db, query, { syntax: "plain" });
    assert.deepEqual(await db.select({ id: products.id }).from(products).innerJoin(found.source, found.on), [{ id: 3 }]);
    assert.deepEqual(ids((await productsSearch.page(db, query, { where, syntax: "plain" })).hits), [3]);
    assert.deepEqual(values(await productsSearch.complete(db, "n", { where, query, syntax: "plain" })), [["Nordlys", 1]]);
    assert.deepEqual(await productsSearch.complete(db, query, { where }), []);
  }
  assert.equal((await productsSearch.page(db, "*", { where, filter: { brand: "' OR ''='" } })).count, 0);
});

test("mistakes are refused, by the types too", async () => {
  // @ts-expect-error No such column.
  await assert.rejects(productsSearch.page(db, "shoe", { sort: "-cost" }), /has no column "cost"; it has id, name/);
  // @ts-expect-error It is no value field.
  await assert.rejects(productsSearch.page(db, "shoe", { facets: { name: {} } }), says(/value field/));
  // @ts-expect-error SQL belongs in `where`.
  await assert.rejects(productsSearch.page(db, "shoe", { filter: where }), /pass SQL as `where`/);
  // @ts-expect-error An object belongs in `filter`.
  await assert.rejects(productsSearch.complete(db, "n", { where: { published: true } }), /where takes a condition/);
  // @ts-expect-error Only a page and a completion take it, and it must not be ignored.
  assert.throws(() => productsSearch.search(db, "shoe", { where }), /search has no option where/);
  // @ts-expect-error A request may lack its parameter.
  await assert.rejects(productsSearch.page(db, undefined), /must be a string/);
  // @ts-expect-error No such column.
  await assert.rejects(searchIndex("typo", products, { text: { name: {}, abuot: {} } }).ensure(db), /no column "abuot"/);
  await assert.rejects(productsSearch.page(db, "*", { filter: { addedAt: new Date("soon") } }), /invalid Date/);
});

describe("a table with odd names and a composite key", () => {
  const index = searchIndex('Loans "search"', loans, {
    text: { note: { format: "html" } },
    values: ["reader", "tags"],
    substrings: ["note"],
    vectors: { embedding: 2 },
    tenant: "reader",
  });
  const reader = 2n ** 53n + 1n;
  const mine = { reader, copy: Buffer.from([0, 255]), note: "<b>late</b>", tags: ["a", "b"], embedding: [1, 0] };
  const other = { reader: reader - 1n, copy: mine.copy, note: "late again", tags: ["b"], embedding: [0, 1] };

  before(async () => {
    await createLoans();
    await db.insert(loans).values([mine, other]);
    await index.ensure(db);
  });

  after(async () => {
    await index.drop(db);
    await dropLoans();
  });

  test("keeps every digit and byte", async () => {
    const where = eq(loans.reader, reader);
    const page = await index.page(db, "late", { where, highlight: ["note"], facets: { reader: {}, tags: {} } });
    assert.deepEqual(page.hits, [{ ...mine, _score: page.hits[0]._score, _marked: { note: "<mark>late</mark>" } }]);
    assert.deepEqual(values(page.facets.reader satisfies { value: bigint }[]), [[reader, 1]]);
    assert.deepEqual(values(page.facets.tags satisfies { value: string }[]), [["a", 1], ["b", 1]]);
    assert.deepEqual(await index.complete(db, "l", { where, field: "note" }), [
      { field: "note", value: "late", count: 1, keys: [[String(reader), "\\x00ff"]] },
    ]);
  });

  test("searches by vector and by substring", async () => {
    const found = index.search(db, "", { vector: new Float32Array([0, 1]) });
    const near = db.select({ note: loans.note }).from(loans).innerJoin(found.source, found.on);
    assert.deepEqual(await near.orderBy(desc(found.score)), [{ note: other.note }, { note: mine.note }]);
    assert.equal((await index.page(db, "*", { filter: { note: { $contains: "gai" } } })).count, 1);
  });

  test("refuses a tenant that is not set", async () => {
    assert.equal((await index.page(db, "late", { tenant: reader })).hits[0].reader, reader);
    await assert.rejects(index.page(db, "late", { tenant: undefined }), says(/tenant/));
  });
});
