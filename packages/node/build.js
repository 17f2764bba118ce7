// Compiles the extension for this platform. npm runs it before packing, and on installing from git.
import { execFileSync } from "node:child_process";
import { cpSync } from "node:fs";

import { library } from "./location.js";

// Before version 11, npm runs this even under --ignore-scripts, which is how one packs without Rust.
if (process.env.npm_config_ignore_scripts === "true") process.exit();

const profile = process.env.INLAY_PROFILE ?? "release";
const messages = execFileSync(
  "cargo",
  ["build", "--locked", "--package=inlay-sqlite", `--profile=${profile}`, "--message-format=json-render-diagnostics"],
  { encoding: "utf8", maxBuffer: Infinity, stdio: ["ignore", "pipe", "inherit"] },
);

/** @type {{ reason: string, target: { name: string }, filenames: string[] }[]} */
const events = messages.trim().split("\n").map((line) => JSON.parse(line));
const [built] = events.filter((event) => event.reason === "compiler-artifact" && event.target.name === "inlay_sqlite");
cpSync(built.filenames[0], library);
