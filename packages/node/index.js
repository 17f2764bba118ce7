import { existsSync } from "node:fs";

import { library, platform } from "./location.js";

/** @type {typeof import("sqlite-inlay").loadablePath} */
export function loadablePath() {
  if (!existsSync(library)) {
    throw new Error(
      `this copy of sqlite-inlay has no extension for ${platform}; ` +
        "to compile one, install it from its git address, with Rust on the PATH and scripts allowed",
    );
  }
  return library;
}

/** @type {typeof import("sqlite-inlay").load} */
export function load(db) {
  if (typeof db?.loadExtension !== "function") {
    throw new TypeError("load takes an open database, such as better-sqlite3's; give other drivers loadablePath()");
  }
  db.loadExtension(loadablePath());
}
