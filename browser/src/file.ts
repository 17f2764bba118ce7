/** A snapshot's bytes: all in memory, or fetched by page into a bounded cache. */

import { type Http, type Span, replaced } from "./http.js";
import { InlayError, type Settings } from "./types.js";

/** At the default page size, this holds the schema, the manifest and every table's root. */
const HEAD_BYTES = 32768;
/** The schema names the build, so it tells two files apart. */
const SCHEMA_BYTES = 4096;
/** Reading on through this many pages in a row starts to fetch ahead, ever further up to a limit. */
const RUN_PAGES = 4;
const MOST_AHEAD_BYTES = 1 << 20;
const MOST_AT_ONCE = 64;

export class RemoteFile {
  readonly size: number;
  #pageSize: number;
  /** The least recently used first. */
  #pages = new Map<number, Uint8Array>();
  /** Where recent runs of fetched pages end, and their lengths. A scan follows several at once. */
  #runs = new Map<number, number>();
  #confirmedAt: number;
  #isReplaced = false;
  /** The pages that `withoutWaiting` has found missing so far. */
  #missing?: Set<number>;

  static async open(http: Http, settings: Settings): Promise<RemoteFile> {
    const { bytes, isWhole } = await http.download(HEAD_BYTES);
    const file = new RemoteFile(http, bytes, settings.cacheBytes);
    if (isWhole ? bytes.length !== file.size : ![0, file.size].includes(http.progress.size)) {
      throw new InlayError("unusable", "the snapshot's size is not the one in its header; upload it again");
    }
    http.progress.size = file.size;
    if (bytes.length < file.size && file.size <= settings.smallBytes) file.#fetchRest();
    return file;
  }

  private constructor(
    private http: Http,
    private head: Uint8Array,
    private cacheBytes: number,
  ) {
    ({ size: this.size, pageSize: this.#pageSize } = layout(head));
    this.#confirmedAt = this.requests;
  }

  get requests(): number {
    return this.http.progress.requests;
  }

  get bytes(): number {
    return this.http.progress.bytes;
  }

  /** Whether the cache is sure to hold all that was fetched since `bytes` had this value. */
  holdsAllSince(bytes: number): boolean {
    return this.bytes - bytes <= this.cacheBytes / 2;
  }

  /** SQLite never reads across a page. Gives nothing for a missing page if it must not wait. */
  read(offset: number, length: number): Uint8Array | undefined {
    if (offset + length <= this.head.length) return this.head.subarray(offset, offset + length);
    const number = Math.floor(offset / this.#pageSize);
    if (this.#missing && !this.#pages.has(number)) return void this.#missing.add(number);
    const page = this.#pages.get(number) ?? this.#fetch(number);
    this.#pages.delete(number);
    this.#pages.set(number, page);
    for (const oldest of this.#pages.keys()) {
      if (this.#pages.size * this.#pageSize <= this.cacheBytes) break;
      this.#pages.delete(oldest);
    }
    return page.subarray(offset % this.#pageSize).subarray(0, length);
  }

  /** Runs `work` on the pages that are here. If it lacks any, their numbers are the outcome. */
  withoutWaiting<T>(work: () => T): T | Set<number> {
    const missing = (this.#missing = new Set());
    try {
      const outcome = work();
      return missing.size ? missing : outcome;
    } catch (error) {
      if (missing.size && error instanceof InlayError) return missing;
      throw error;
    } finally {
      this.#missing = undefined;
    }
  }

  /** Fetches pages side by side, as many as the cache can spare room for. Tells whether they all came. */
  async fetchAll(numbers: Set<number>): Promise<boolean> {
    const spans: Span[] = [];
    for (const number of [...numbers].slice(0, this.#room()).sort((a, b) => a - b)) {
      const [span, last] = [this.#spanFrom(number, numbers.size === 1), spans.at(-1)];
      if (last && last.end >= span.start) last.end = Math.max(last.end, span.end);
      else if (spans.length < MOST_AT_ONCE) spans.push(span);
    }
    const parts = await this.http.ranges(spans);
    const kept = spans.filter((span, at) => parts[at] && this.#keep(span, parts[at]));
    return kept.length > 0 && kept.length === spans.length;
  }

  /** Fails unless all that has been read is from one file. Some servers' responses do not tell. */
  confirm(): void {
    if (this.#missing?.size) return;
    if (!this.http.isValidated && !this.#isReplaced && this.requests > this.#confirmedAt) {
      const schema = this.#range(0, SCHEMA_BYTES);
      this.#isReplaced = schema.some((byte, at) => byte !== this.head[at]);
      this.#confirmedAt = this.requests;
    }
    if (this.#isReplaced) throw replaced();
  }

  #fetchRest(): void {
    const whole = new Uint8Array(this.size);
    whole.set(this.head);
    whole.set(this.#range(this.head.length, this.size), this.head.length);
    this.confirm();
    this.head = whole;
  }

  #fetch(first: number): Uint8Array {
    const span = this.#spanFrom(first, true);
    return this.#keep(span, this.#range(span.start, span.end));
  }

  /** The most pages to fetch at once. */
  #room(): number {
    return Math.floor(Math.min(MOST_AHEAD_BYTES, this.cacheBytes / 4) / this.#pageSize);
  }

  /** A page, with those after it that a scan would read next. */
  #spanFrom(first: number, mayBeScan: boolean): Span {
    const run = mayBeScan ? (this.#runs.get(first) ?? 0) : 0;
    const most = Math.min(run < RUN_PAGES ? 1 : run >> 1, this.#room(), this.size / this.#pageSize - first);
    let count = 1;
    while (count < most && !this.#pages.has(first + count)) count++;
    return { start: first * this.#pageSize, end: (first + count) * this.#pageSize };
  }

  /** Caches the pages of a span, and returns the first. */
  #keep({ start, end }: Span, bytes: Uint8Array): Uint8Array {
    const [first, count] = [start / this.#pageSize, (end - start) / this.#pageSize];
    const run = this.#runs.get(first) ?? 0;
    this.#runs.delete(first);
    this.#runs.set(first + count, run + count);
    if (this.#runs.size > 32) this.#runs.delete(this.#runs.keys().next().value ?? 0);
    const page = (at: number) => bytes.slice(at * this.#pageSize, (at + 1) * this.#pageSize);
    for (let at = 0; at < count; at++) this.#pages.set(first + at, page(at));
    return page(0);
  }

  #range(start: number, end: number): Uint8Array {
    try {
      return this.http.range(start, end);
    } catch (error) {
      this.#isReplaced ||= error instanceof InlayError && error.code === "replaced";
      throw error;
    }
  }
}

/** What SQLite's header says. */
function layout(head: Uint8Array): { size: number; pageSize: number } {
  if (head.length < 100 || new TextDecoder().decode(head.subarray(0, 16)) !== "SQLite format 3\0") {
    throw new InlayError("unusable", "the address leads to no SQLite file; give that of a snapshot, served without compression");
  }
  if (head[18] !== 1) {
    throw new InlayError("unusable", "this is a live database in WAL mode; publish it with inlay snapshot build");
  }
  const header = new DataView(head.buffer, head.byteOffset);
  const pageSize = header.getUint16(16) === 1 ? 65536 : header.getUint16(16);
  return { size: header.getUint32(28) * pageSize, pageSize };
}
