// Times cold and following queries in Chromium, and counts what they fetch. Prints Markdown.
// Usage: node measure.js SNAPSHOT QUERIES.jsonl, for the benchmark's corpus and make_queries.py's output.

import assert from "node:assert/strict";
import { readFileSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { blankPage, launch, native, root, scratchFolder, serve } from "./site.js";

const [file, queries] = process.argv.slice(2).map((path) => resolve(path));
const folder = scratchFolder();
symlinkSync(file, join(folder, "docs.db"));
symlinkSync(join(root, "browser/dist"), join(folder, "inlay"));
const [browser, site] = await Promise.all([launch(), serve(folder)]);
const page = await blankPage(browser, site);
const all = readFileSync(queries, "utf8").trim().split("\n").map((line) => JSON.parse(line));
const median = (numbers) => numbers.sort((a, b) => a - b)[numbers.length >> 1].toPrecision(3);

console.log("| | first, kB | requests | round trips | ms | following, kB | requests | round trips | ms | repeated, ms |\n| --- |" + " ---: |".repeat(9));
for (const [kind, sign] of [["word", ""], ["any", ""], ["all", "+"]]) {
  const text = ({ words }) => words.map((word) => sign + word).join(" ");
  const statements = all.filter((query) => query.kind === kind).map(
    (query) => `SELECT id, title, _score FROM docs_search('${text(query)}') ORDER BY _score DESC LIMIT 10`,
  );
  const samples = [];
  for (const [at, sql] of statements.entries()) {
    const { rows, figures } = await page.evaluate(async (statements) => {
      let [start, before, rows] = [performance.now(), { bytes: 0, requests: 0, roundTrips: 0 }];
      const [snapshot, figures] = [await globalThis.inlay.open("/docs.db"), []];
      for (const sql of statements) {
        rows = await snapshot.all(sql);
        const { progress } = snapshot;
        figures.push((progress.bytes - before.bytes) / 1e3, progress.requests - before.requests);
        figures.push(progress.roundTrips - before.roundTrips, performance.now() - start);
        [start, before] = [performance.now(), progress];
      }
      snapshot.close();
      return { rows, figures: figures.toSpliced(8, 3) };
    }, [sql, statements.at(at - 1), sql]);
    assert.deepEqual(rows, native(file, sql));
    samples.push(figures);
  }
  console.log(`| ${kind} | ${samples[0].map((_, at) => Number(median(samples.map((sample) => sample[at])))).join(" | ")} |`);
}
await Promise.all([browser.close(), site.close()]);
