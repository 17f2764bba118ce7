// A static server that can misbehave, headless Chromium, and the native extension to compare with.

import { execFileSync } from "node:child_process";
import { closeSync, existsSync, mkdtempSync, openSync, readSync, rmSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { delimiter, extname, join, resolve } from "node:path";
import { chromium } from "playwright-core";

export const root = resolve(import.meta.dirname, "../..");
export const dist = resolve(root, process.env.DIST ?? "dist");
const TYPES = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css" };

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "inlay-"));
  process.on("exit", () => rmSync(folder, { recursive: true }));
  return folder;
}

export function buildPage(folder, articles) {
  execFileSync(join(root, "examples/search-page/build.sh"), [dist, folder, articles], { stdio: "pipe" });
}

export function inlay(...words) {
  return execFileSync(join(dist, "bin/inlay"), words, { encoding: "utf8", stdio: "pipe" });
}

/** A statement's rows from the native extension. */
export function native(file, sql) {
  const words = ["-json", "-readonly", "-cmd", `.load '${dist}/inlay'`, file, sql];
  return JSON.parse(execFileSync("sqlite3", words, { encoding: "utf8", maxBuffer: 1 << 28 }) || "[]");
}

export function onPath(program) {
  return process.env.PATH.split(delimiter).map((folder) => join(folder, program)).find(existsSync);
}

export function launch() {
  const executablePath = process.env.CHROMIUM ?? onPath("chromium");
  return chromium.launch({ executablePath, args: ["--disable-quic", "--disable-background-networking", "--disable-component-update"] });
}

/**
 * `faults` may be changed at any time, and applies to snapshots: `ignoresRanges`, `mostBytes` in a range, `noValidators`,
 * `fails` (so many requests, with `status`, or by hanging up or staying silent), `instead` (another file), and `hold`
 * (a function that is called for each request, whose answer waits for the promise that it returns).
 * `listFaults` is the same for lists of suppressed keys. `isAllowed` may refuse any address, as a store that wants signatures does.
 */
export async function serve(folder) {
  const site = { faults: {}, listFaults: {}, isAllowed: () => true, bytes: 0, requests: 0 };
  const server = createServer(async (request, response) => {
    const name = new URL(request.url, "http://site").pathname.replace(/\/$/, "/index.html");
    const faults = name.endsWith(".db") ? site.faults : name.endsWith(".suppressed") ? site.listFaults : {};
    await faults.hold?.();
    const path = faults.instead ?? join(folder, name);
    response.setHeader("Access-Control-Allow-Origin", "*");
    response.setHeader("Cache-Control", "no-store");
    if (!site.isAllowed(request.url)) return response.writeHead(403).end();
    if (!existsSync(path)) return response.writeHead(404).end();
    if (faults.fails-- > 0) {
      if (faults.status) response.writeHead(faults.status).end();
      else if (!faults.isSilent) request.socket.destroy();
      return;
    }
    const { size, ino } = statSync(path);
    const range = !faults.ignoresRanges && request.headers.range?.match(/(\d+)-(\d+)/);
    const [start, end] = range ? [Number(range[1]), Math.min(size, Number(range[2]) + 1, Number(range[1]) + (faults.mostBytes ?? size))] : [0, size];
    if (start >= end) return response.writeHead(416).end();
    const [body, file] = [Buffer.alloc(end - start), openSync(path)];
    readSync(file, body, 0, body.length, start);
    closeSync(file);
    if (faults === site.faults) [site.bytes, site.requests] = [site.bytes + body.length, site.requests + 1];
    if (range) response.setHeader("Content-Range", `bytes ${start}-${end - 1}/${size}`);
    if (!faults.noValidators) response.setHeader("ETag", `"${ino}"`).setHeader("Last-Modified", new Date(0).toUTCString());
    response.writeHead(range ? 206 : 200, { "Content-Type": TYPES[extname(path)] ?? "application/octet-stream", "Content-Length": body.length });
    response.end(body);
  });
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  const close = () => server.close().closeAllConnections();
  return Object.assign(site, { url: `http://127.0.0.1:${server.address().port}/`, close });
}

/** A page that has the package as `inlay`, and nothing else. */
export async function blankPage(browser, site) {
  const page = await browser.newPage();
  await page.goto(`${site.url}inlay/types.js`);
  await page.evaluate(async () => void (globalThis.inlay = await import("/inlay/index.js")));
  return page;
}
