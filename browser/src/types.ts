/** An integer is a `bigint` only where a `number` would round it. */
export type Value = null | number | bigint | string | Uint8Array;
export type Parameter = Value | boolean;
export type Row = Record<string, Value>;

/** What has been fetched of the snapshot since it was opened. */
export interface Progress {
  bytes: number;
  requests: number;
  /** How often the network has been waited for. Requests that run side by side count once. */
  roundTrips: number;
  /** The size of the file; 0 while that is not known. */
  size: number;
}

export interface Settings {
  /** Memory for what has been fetched, in bytes. Default: 32 MB. */
  cacheBytes: number;
  /** A file up to this size is downloaded whole. Default: 1 MB. */
  smallBytes: number;
  /** The most to download from a server that ignores ranges. Default: 100 MB. */
  wholeBytes: number;
  /** The longest wait for a request, or for the next bytes of a download, in ms. Default: 30,000. */
  timeout: number;
}

/** Where the list of suppressed keys is, and whether it is known to exist. */
export interface ListSource {
  url: string;
  isRequired: boolean;
}

/**
 * - `sql`: the statement is wrong.
 * - `network`: a request failed; the same may succeed later.
 * - `replaced`: the server has another file now; open it again.
 * - `unusable`: the address leads to no snapshot that can be read.
 * - `closed`: the snapshot was closed, or its worker has failed.
 */
export type ErrorCode = "sql" | "network" | "replaced" | "unusable" | "closed";

export class InlayError extends Error {
  override name = "InlayError";

  constructor(
    readonly code: ErrorCode,
    message: string,
  ) {
    super(message);
  }
}

/** From the page to its worker. A statement goes by the id of the request that started it. */
export type Request =
  | { kind: "open"; url: string; settings: Settings; list?: ListSource }
  | { kind: "start"; sql: string; parameters: Parameter[] }
  | { kind: "more" | "end"; statement: number };

export interface Batch {
  rows: Row[];
  isLast: boolean;
}

export type Reply =
  | { id: number; batch: Batch }
  | { id: number; code: ErrorCode; message: string }
  | { progress: Progress }
  | { foundList: string };
