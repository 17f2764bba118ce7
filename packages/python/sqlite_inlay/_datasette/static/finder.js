// Adds a box that completes across the tables of one database, or on the home page across all.

import { Combobox, element } from "./combobox.js";

const LABEL = "Find a value in any table";
const database = new URL(import.meta.url).searchParams.get("database") ?? "";

const input = element("input", { type: "search", placeholder: LABEL, ariaLabel: LABEL, enterKeyHint: "go" });
const finder = element("div", { className: "inlay-finder", role: "search" });
finder.append(input);
document.querySelector(".content > :is(h1, .page-header)")?.after(finder);

new Combobox(input, {
  question: () => (input.value.trim() ? new URLSearchParams({ _database: database, _prefix: input.value }) : null),
  origin: (found) => [...(database ? [] : [found.database]), found.table, found.column].join(" / "),
  choose: ({ url }) => location.assign(url),
  takesFirst: true,
});
