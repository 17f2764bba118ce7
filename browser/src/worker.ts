/** Runs the page's statements one step at a time, so that each can be left. */

import { RemoteFile } from "./file.js";
import { Http } from "./http.js";
import { Database, type Statement } from "./sqlite.js";
import { SuppressedList } from "./suppressed.js";
import { InlayError } from "./types.js";
import type { Batch, ListSource, Reply, Request, Settings } from "./types.js";

const BATCH_ROWS = 500;
/** A statement is run again for each round of requests, until it has taken this many rounds or this much computing. */
const [MOST_ROUNDS, MOST_ROUNDS_MS] = [100, 1000];
/** So many rows may be held back by that. */
const FIRST_ROWS = 64;
const NO_ROWS: Batch = { rows: [], isLast: true };

class Session {
  #statements = new Map<number, Statement>();

  static async open(url: string, settings: Settings, source?: ListSource): Promise<Session> {
    const http = new Http(url, settings, (progress) => send({ progress }));
    const list = source && new SuppressedList(source, settings.timeout, () => send({ foundList: source.url }));
    // Half of the cache is for pages, and half for the index's chunks.
    const cacheBytes = Math.floor(settings.cacheBytes / 2);
    const [file, module, keys] = await Promise.all([
      RemoteFile.open(http, { ...settings, cacheBytes }),
      Database.compile(),
      list?.fetchIfDue(),
    ]);
    const session = new Session(await Database.open(module, file), file, list);
    if (keys !== undefined) session.db.setSuppressed(keys);
    await session.answer(0, { kind: "start", sql: "SELECT inlay_cache_size(?)", parameters: [cacheBytes] });
    await session.answer(0, { kind: "end", statement: 0 });
    return session;
  }

  private constructor(
    private db: Database,
    private file: RemoteFile,
    private list?: SuppressedList,
  ) {}

  async answer(id: number, request: Exclude<Request, { kind: "open" }>): Promise<Batch> {
    const statement = request.kind === "start" ? id : request.statement;
    let batch = NO_ROWS;
    try {
      if (request.kind === "start") {
        const keys = await this.list?.fetchIfDue();
        if (keys !== undefined) this.db.setSuppressed(keys);
        this.#statements.set(id, this.db.prepare(request.sql, request.parameters));
      }
      const running = this.#statements.get(statement);
      if (running && request.kind !== "end") batch = request.kind === "start" ? await this.#begin(running) : this.#step(running);
      return batch;
    } finally {
      if (batch.isLast) {
        this.#statements.get(statement)?.end();
        this.#statements.delete(statement);
      }
    }
  }

  /**
   * The first rows. SQLite cannot wait for several requests at once. So the statement runs on the pages that are here, those
   * that it lacked are fetched side by side, and it starts over.
   */
  async #begin(statement: Statement): Promise<Batch> {
    const { bytes } = this.file;
    for (let [round, spent] = [0, 0]; statement.restart && round < MOST_ROUNDS && spent < MOST_ROUNDS_MS; round++) {
      const start = performance.now();
      const outcome = this.file.withoutWaiting(() => this.#step(statement, FIRST_ROWS));
      if (!(outcome instanceof Set)) return outcome;
      statement.restart();
      spent += performance.now() - start;
      if (!(await this.file.fetchAll(outcome)) || !this.file.holdsAllSince(bytes)) break;
    }
    return this.#step(statement);
  }

  /** The next rows, up to the first that had to wait for the network. */
  #step(statement: Statement, most = BATCH_ROWS): Batch {
    const batch: Batch = { rows: [], isLast: false };
    const requests = this.file.requests;
    while (!batch.isLast && batch.rows.length < most && this.file.requests === requests) {
      const row = statement.step();
      if (row) batch.rows.push(row);
      else batch.isLast = true;
    }
    this.file.confirm();
    return batch;
  }
}

function send(reply: Reply): void {
  postMessage(reply);
}

let session: Session | undefined;
let queue = Promise.resolve();

async function handle({ id, ...request }: Request & { id: number }): Promise<void> {
  try {
    if (request.kind === "open") session = await Session.open(request.url, request.settings, request.list);
    send({ id, batch: request.kind === "open" || !session ? NO_ROWS : await session.answer(id, request) });
  } catch (error) {
    // Anything else is a trap, after which the module's memory cannot be trusted.
    if (error instanceof InlayError) send({ id, code: error.code, message: error.message });
    else reportError(error);
  }
}

onmessage = ({ data }: MessageEvent<Request & { id: number }>) => {
  queue = queue.then(() => handle(data));
};
