/** Searches an Inlay snapshot on static hosting. SQL runs in a worker, which fetches what it needs. */

import { InlayError } from "./types.js";
import type { Batch, ListSource, Parameter, Progress, Reply, Request, Row, Settings } from "./types.js";

export { InlayError } from "./types.js";
export type { ErrorCode, Parameter, Progress, Row, Value } from "./types.js";

export interface Options extends Partial<Settings> {
  /**
   * Whether to fetch the list of suppressed keys from beside the file; or the list's own address, such
   * as a signed one, where it must exist. Default: true.
   */
  suppressed?: boolean | string | URL;
  /** Called after each request, and during a download. */
  onProgress?: (progress: Progress) => void;
  /** Aborting it closes the snapshot, even one that is still opening. */
  signal?: AbortSignal;
}

interface Pending {
  resolve: (batch: Batch) => void;
  reject: (error: InlayError) => void;
}

/** The lists of suppressed keys that this page has loaded. Opening a snapshot again must not lose one. */
const foundLists = new Set<string>();

/** An address without its query, since a renewed signature leads to the same file. */
function fileAt(url: string): string {
  const { origin, pathname } = new URL(url);
  return origin + pathname;
}

function absolute(url: string | URL): URL {
  return new URL(url, globalThis.document?.baseURI ?? location.href);
}

function listSource(snapshot: string, suppressed: boolean | string | URL): ListSource | undefined {
  if (!suppressed) return undefined;
  if (suppressed !== true) return { url: absolute(suppressed).href, isRequired: true };
  const beside = new URL(snapshot);
  beside.pathname += ".suppressed";
  return { url: beside.href, isRequired: foundLists.has(fileAt(beside.href)) };
}

/** Opens the snapshot at an address, which may be relative to the page. */
export function open(url: string | URL, options: Options = {}): Promise<Snapshot> {
  return Snapshot.open(url, options);
}

export class Snapshot {
  progress: Progress = { bytes: 0, requests: 0, roundTrips: 0, size: 0 };
  #worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  #pending = new Map<number, Pending>();
  #lastId = 0;
  #closed?: InlayError;

  static async open(url: string | URL, options: Options): Promise<Snapshot> {
    const settings: Settings = {
      cacheBytes: options.cacheBytes ?? 32e6,
      smallBytes: options.smallBytes ?? 1e6,
      wholeBytes: options.wholeBytes ?? 100e6,
      timeout: options.timeout ?? 30_000,
    };
    const address = absolute(url).href;
    const list = listSource(address, options.suppressed ?? true);
    const snapshot = new Snapshot(options.onProgress);
    if (options.signal?.aborted) snapshot.close();
    options.signal?.addEventListener("abort", () => snapshot.close());
    try {
      await snapshot.#ask({ kind: "open", url: address, settings, list });
      return snapshot;
    } catch (error) {
      snapshot.close();
      throw error;
    }
  }

  private constructor(onProgress: Options["onProgress"]) {
    this.#worker.onerror = (event) => {
      const cause = event.message ?? "serve the package's files together, from the page's origin";
      this.#end(`the worker has failed (${cause}); open the snapshot again`);
    };
    this.#worker.onmessage = ({ data }: MessageEvent<Reply>) => {
      if ("foundList" in data) return void foundLists.add(fileAt(data.foundList));
      if ("progress" in data) {
        this.progress = data.progress;
        return onProgress?.(data.progress);
      }
      const pending = this.#pending.get(data.id);
      this.#pending.delete(data.id);
      if ("batch" in data) pending?.resolve(data.batch);
      else pending?.reject(new InlayError(data.code, data.message));
    };
  }

  /** Yields one statement's rows as they arrive. Leaving the loop ends the statement. */
  async *rows<T = Row>(sql: string, parameters: Parameter[] = []): AsyncGenerator<T, void> {
    const first = this.#ask({ kind: "start", sql, parameters });
    const statement = this.#lastId;
    let batch = await first;
    try {
      for (; !batch.isLast; batch = await this.#ask({ kind: "more", statement })) {
        yield* batch.rows as T[];
      }
      yield* batch.rows as T[];
    } finally {
      if (!batch.isLast) this.#worker.postMessage({ id: 0, kind: "end", statement });
    }
  }

  /** All of one statement's rows. */
  async all<T = Row>(sql: string, parameters: Parameter[] = []): Promise<T[]> {
    const rows: T[] = [];
    for await (const row of this.rows<T>(sql, parameters)) rows.push(row);
    return rows;
  }

  /** Stops the worker, and fails whatever is under way. */
  close(): void {
    this.#end("the snapshot is closed; open it again");
  }

  #ask(request: Request): Promise<Batch> {
    const id = ++this.#lastId;
    return new Promise((resolve, reject) => {
      if (this.#closed) throw this.#closed;
      this.#worker.postMessage({ id, ...request });
      this.#pending.set(id, { resolve, reject });
    });
  }

  #end(message: string): void {
    const error = (this.#closed ??= new InlayError("closed", message));
    this.#worker.terminate();
    this.#pending.forEach(({ reject }) => reject(error));
    this.#pending.clear();
  }
}
