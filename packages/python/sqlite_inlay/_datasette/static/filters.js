// Completes the value of each filter on a table's page.

import { Combobox } from "./combobox.js";

/** Under these a suggestion's count is that of the page it leads to. Under others it only fills the box. */
const EQUALITIES = ["exact", "arraycontains"];
const settings = new URL(import.meta.url).searchParams;

for (const row of document.querySelectorAll("form.filters .filter-row")) {
  const [column, operator] = row.querySelectorAll("select");
  const input = row.querySelector("input.filter-value");
  if (!(input instanceof HTMLInputElement) || !input.form) continue;
  const form = input.form;
  input.ariaLabel = "Value";
  new Combobox(input, {
    question() {
      if (!settings.getAll("column").includes(column.value)) return null;
      const args = new URLSearchParams({
        _database: settings.get("database") ?? "",
        _table: settings.get("table") ?? "",
        _column: column.value,
        _prefix: input.value,
      });
      // The search and the other filters decide which rows count.
      for (const [name, value] of new FormData(form)) {
        if (![column.name, operator.name, input.name].includes(name)) args.append(name, String(value));
      }
      return args;
    },
    choose({ value, url }) {
      input.value = value;
      if (EQUALITIES.includes(operator.value)) location.assign(url);
    },
  });
}
