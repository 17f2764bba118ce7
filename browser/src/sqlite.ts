/** SQLite's C API in the WebAssembly module. */

import type { RemoteFile } from "./file.js";
import { InlayError } from "./types.js";
import type { Parameter, Row, Value } from "./types.js";

type Pointer = number;

interface Api {
  memory: WebAssembly.Memory;
  inlay_open(): Pointer;
  inlay_set_suppressed(json: Pointer, length: number): void;
  sqlite3_malloc(length: number): Pointer;
  sqlite3_free(memory: Pointer): void;
  sqlite3_errmsg(db: Pointer): Pointer;
  sqlite3_prepare_v2(db: Pointer, sql: Pointer, length: number, statement: Pointer, rest: Pointer): number;
  sqlite3_bind_parameter_count(statement: Pointer): number;
  sqlite3_bind_null(statement: Pointer, at: number): number;
  sqlite3_bind_int64(statement: Pointer, at: number, value: bigint): number;
  sqlite3_bind_double(statement: Pointer, at: number, value: number): number;
  sqlite3_bind_text(statement: Pointer, at: number, text: Pointer, length: number, free: number): number;
  sqlite3_bind_blob(statement: Pointer, at: number, blob: Pointer, length: number, free: number): number;
  sqlite3_step(statement: Pointer): number;
  sqlite3_reset(statement: Pointer): number;
  sqlite3_finalize(statement: Pointer): number;
  sqlite3_stmt_readonly(statement: Pointer): number;
  sqlite3_get_autocommit(db: Pointer): number;
  sqlite3_column_count(statement: Pointer): number;
  sqlite3_column_name(statement: Pointer, at: number): Pointer;
  sqlite3_column_type(statement: Pointer, at: number): number;
  sqlite3_column_int64(statement: Pointer, at: number): bigint;
  sqlite3_column_double(statement: Pointer, at: number): number;
  sqlite3_column_blob(statement: Pointer, at: number): Pointer;
  sqlite3_column_bytes(statement: Pointer, at: number): number;
}

const [OK, ROW, DONE] = [0, 100, 101];
const [INTEGER, FLOAT, TEXT, BLOB] = [1, 2, 3, 4];
/** Has SQLite copy a bound value. */
const TRANSIENT = -1;
const [encoder, decoder] = [new TextEncoder(), new TextDecoder("utf-8", { ignoreBOM: true })];

export interface Statement {
  /** The next row, if there is one. */
  step(): Row | undefined;
  /** Goes back to the start. It is missing where a failed read could undo or repeat a write. */
  restart?(): void;
  end(): void;
}

export class Database {
  #api!: Api;
  #db: Pointer = 0;
  /** Why a read failed during the call in progress. SQLite itself only knows that it did. */
  #readError: unknown;
  /** The statements that write and have not ended. A failed read would undo their work. */
  #writers = new Set<Pointer>();

  static async compile(): Promise<WebAssembly.Module> {
    try {
      const response = await fetch(new URL("./inlay.wasm", import.meta.url));
      return await WebAssembly.compile(await response.arrayBuffer());
    } catch (error) {
      throw new InlayError("network", `cannot load inlay.wasm (${error}); serve it beside worker.js`);
    }
  }

  static async open(module: WebAssembly.Module, file: RemoteFile): Promise<Database> {
    const db = new Database(file);
    const instance = await WebAssembly.instantiate(module, { env: db.#imports() });
    db.#api = instance.exports as unknown as Api;
    db.#db = db.#api.inlay_open();
    return db;
  }

  private constructor(private file: RemoteFile) {}

  setSuppressed(json: string): void {
    this.#withCopy(encoder.encode(json), this.#api.inlay_set_suppressed);
  }

  prepare(sql: string, parameters: Parameter[]): Statement {
    const api = this.#api;
    const [statement, rest] = this.#compile(sql);
    const end = () => {
      this.#writers.delete(statement);
      api.sqlite3_finalize(statement);
    };
    try {
      const [second] = this.#compile(rest);
      api.sqlite3_finalize(second);
      if (!statement || second) throw new InlayError("sql", "give exactly one statement");
      const places = api.sqlite3_bind_parameter_count(statement);
      if (places !== parameters.length) {
        throw new InlayError("sql", `the statement has ${places} parameters, but got ${parameters.length}`);
      }
      parameters.forEach((value, at) => this.#check(this.#bind(statement, at + 1, value)));
    } catch (error) {
      end();
      throw error;
    }
    const length = api.sqlite3_column_count(statement);
    const names = Array.from({ length }, (_, at) => this.#string(api.sqlite3_column_name(statement, at)));
    const row = () => Object.fromEntries(names.map((name, at) => [name, this.#column(statement, at)]));
    const step = () => (this.#check(api.sqlite3_step(statement)) === ROW ? row() : undefined);
    if (!api.sqlite3_stmt_readonly(statement)) this.#writers.add(statement);
    const onlyReads = !this.#writers.size && api.sqlite3_get_autocommit(this.#db);
    return onlyReads ? { step, restart: () => void api.sqlite3_reset(statement), end } : { step, end };
  }

  /** The first statement of a text, or 0; and the rest of the text. */
  #compile(sql: string): [Pointer, string] {
    // Two pointers for SQLite to fill in come before the text.
    return this.#withCopy(encoder.encode(`${"\0".repeat(8)}${sql}\0`), (start) => {
      this.#check(this.#api.sqlite3_prepare_v2(this.#db, start + 8, -1, start, start + 4));
      return [this.#view().getUint32(start, true), this.#string(this.#view().getUint32(start + 4, true))];
    });
  }

  #bind(statement: Pointer, at: number, value: Parameter): number {
    const api = this.#api;
    if (value === null) return api.sqlite3_bind_null(statement, at);
    if (typeof value === "number" && !Number.isSafeInteger(value)) return api.sqlite3_bind_double(statement, at, value);
    if (typeof value === "string" || value instanceof Uint8Array) {
      const [bind, bytes] = typeof value === "string" ? [api.sqlite3_bind_text, encoder.encode(value)] : [api.sqlite3_bind_blob, value];
      return this.#withCopy(bytes, (start, length) => bind(statement, at, start, length, TRANSIENT));
    }
    if (!["number", "bigint", "boolean"].includes(typeof value) || BigInt.asIntN(64, BigInt(value)) !== BigInt(value)) {
      throw new InlayError("sql", `parameter ${at} is no SQL value; give null, a number, a string (as from JSON.stringify) or a Uint8Array`);
    }
    return api.sqlite3_bind_int64(statement, at, BigInt(value));
  }

  #column(statement: Pointer, at: number): Value {
    const api = this.#api;
    const bytes = () => this.#bytes(api.sqlite3_column_blob(statement, at), api.sqlite3_column_bytes(statement, at));
    switch (api.sqlite3_column_type(statement, at)) {
      case INTEGER: {
        const integer = api.sqlite3_column_int64(statement, at);
        return Number.isSafeInteger(Number(integer)) ? Number(integer) : integer;
      }
      case FLOAT:
        return api.sqlite3_column_double(statement, at);
      case TEXT:
        return decoder.decode(bytes());
      case BLOB:
        return bytes().slice();
      default:
        return null;
    }
  }

  #check(code: number): number {
    const readError = this.#readError;
    this.#readError = undefined;
    if (readError) throw readError;
    if ([OK, ROW, DONE].includes(code)) return code;
    const message = this.#string(this.#api.sqlite3_errmsg(this.#db));
    // Pages of two files look like damage.
    this.file.confirm();
    throw new InlayError("sql", message);
  }

  #imports(): WebAssembly.ModuleImports {
    return {
      inlay_file_size: () => this.file.size,
      inlay_read_file: (into: Pointer, length: number, offset: number) => {
        // The engine tries its other reads after a failure, and each would wait for the network again.
        if (this.#readError) return false;
        try {
          const bytes = this.file.read(offset, length);
          if (bytes) this.#bytes(into, length).set(bytes);
          return Boolean(bytes);
        } catch (error) {
          this.#readError = error;
          return false;
        }
      },
      sqlite_wasm_sleep: () => {},
      sqlite_wasm_now_ms: (into: Pointer) => this.#view().setBigInt64(into >>> 0, BigInt(Date.now()), true),
      sqlite_wasm_random: (into: Pointer, length: number) => void crypto.getRandomValues(this.#bytes(into, length)),
      sqlite_wasm_tz_offset: (seconds: bigint, into: Pointer) =>
        this.#view().setInt32(into >>> 0, -60 * new Date(Number(seconds) * 1000).getTimezoneOffset(), true),
    };
  }

  #withCopy<T>(bytes: Uint8Array, use: (start: Pointer, length: number) => T): T {
    const start = this.#api.sqlite3_malloc(bytes.length + 1) >>> 0;
    if (!start) throw new InlayError("sql", "out of memory; pass a smaller value");
    try {
      this.#bytes(start, bytes.length).set(bytes);
      return use(start, bytes.length);
    } finally {
      this.#api.sqlite3_free(start);
    }
  }

  /** Views go stale when the memory grows, so none is kept. */
  #bytes(start: Pointer, length?: number): Uint8Array<ArrayBuffer> {
    return new Uint8Array(this.#api.memory.buffer, start >>> 0, length);
  }

  #view(): DataView {
    return new DataView(this.#api.memory.buffer);
  }

  #string(start: Pointer): string {
    const bytes = this.#bytes(start);
    return decoder.decode(bytes.subarray(0, bytes.indexOf(0)));
  }
}
