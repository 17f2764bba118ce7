/** Requests for one file, which notice when the server has replaced it. */

import { InlayError, type Progress } from "./types.js";

const TRIES = 3;
const VALIDATORS = ["ETag", "Last-Modified"];

type Header = (name: string) => string | null;

export function replaced(): InlayError {
  return new InlayError("replaced", "the snapshot has been replaced on the server; open it again");
}

/** `status` is 0 if there was no response. */
export function failed(what: string, status: number): InlayError {
  const cause = status ? `status ${status}` : "no answer in time, or one that CORS forbids";
  return new InlayError("network", `cannot fetch ${what} (${cause}); check the address and the connection`);
}

function isTransient(status: number): boolean {
  return status === 0 || status === 408 || status === 429 || status >= 500;
}

export class Http {
  readonly progress: Progress = { bytes: 0, requests: 0, size: 0 };
  #validators: (string | null)[] = [];

  constructor(
    private url: string,
    private timeout: number,
    private onProgress: (progress: Progress) => void,
  ) {}

  /** Whether each response shows which file it is from. */
  get isValidated(): boolean {
    return this.#validators.some((value) => value !== null);
  }

  /**
   * The first `length` bytes, or the whole file if that is not given or the server ignores ranges.
   * Later responses must be from the same file as this one.
   */
  async download(length: number | undefined, limit: number): Promise<{ bytes: Uint8Array; isWhole: boolean }> {
    for (let tries = 1; ; tries++) {
      const abort = new AbortController();
      let status = 0;
      try {
        const headers: HeadersInit = length ? { Range: `bytes=0-${length - 1}` } : {};
        this.progress.requests++;
        const response = await this.#inTime(fetch(this.url, { headers, cache: "no-cache", signal: abort.signal }));
        if (response.ok) {
          this.#validators = VALIDATORS.map((name) => response.headers.get(name));
          const header: Header = (name) => response.headers.get(name);
          const isWhole = response.status !== 206;
          this.progress.size = isWhole ? Number(header("Content-Length")) : totalSize(header);
          return { bytes: await this.#body(response, limit), isWhole };
        }
        status = response.status;
      } catch (error) {
        if (error instanceof InlayError) throw error;
      } finally {
        abort.abort();
      }
      if (tries === TRIES || !isTransient(status)) throw failed("the snapshot", status);
    }
  }

  /** Blocks until the bytes are there, since SQLite cannot wait for a promise. */
  range(start: number, end: number): Uint8Array {
    for (let tries = 1; ; tries++) {
      const request = new XMLHttpRequest();
      request.open("GET", this.url, false);
      request.responseType = "arraybuffer";
      request.timeout = this.timeout;
      request.setRequestHeader("Range", `bytes=${start}-${end - 1}`);
      this.progress.requests++;
      let status = 0;
      try {
        request.send();
        status = request.status;
      } catch {
        // The status stays 0.
      }
      if (status === 416) throw replaced();
      if (status === 200 || status === 206) {
        const bytes = this.#check(request, start, end);
        if (bytes.length === end - start) return bytes;
        status = 0;
      }
      if (tries === TRIES || !isTransient(status)) throw failed("part of the snapshot", status);
    }
  }

  #check(request: XMLHttpRequest, start: number, end: number): Uint8Array {
    // Asking for a header that CORS hides would fill the console with complaints.
    const visible = request.getAllResponseHeaders().toLowerCase();
    const header: Header = (name) => (visible.includes(`${name.toLowerCase()}:`) ? request.getResponseHeader(name) : null);
    const bytes = new Uint8Array(request.response);
    this.#count(bytes.length);
    const isWhole = request.status === 200;
    const size = isWhole ? bytes.length : totalSize(header);
    const differs = (name: string, at: number) => this.#validators[at] && header(name) !== this.#validators[at];
    if ((size && size !== this.progress.size) || VALIDATORS.some(differs)) throw replaced();
    if (isWhole) return bytes.slice(start, end);
    if (header("Content-Range")?.startsWith(`bytes ${start}-`) === false) {
      throw new InlayError("unusable", "the server sends other ranges than are asked for; use another server");
    }
    return bytes;
  }

  async #body(response: Response, limit: number): Promise<Uint8Array> {
    const parts: Uint8Array<ArrayBuffer>[] = [];
    const reader = response.body?.getReader();
    const expected = response.status === 206 ? 0 : this.progress.size;
    for (let length = 0; reader; ) {
      if (Math.max(length, expected) > limit) {
        const remedy = "use a server that supports them, or raise the option wholeBytes";
        throw new InlayError("unusable", `the server ignores ranges, and the snapshot is over ${limit} bytes; ${remedy}`);
      }
      const { value } = await this.#inTime(reader.read());
      if (!value) break;
      length += value.length;
      parts.push(value);
      this.#count(value.length);
    }
    return new Uint8Array(await new Blob(parts).arrayBuffer());
  }

  #inTime<T>(promise: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(reject, this.timeout);
      promise.then(resolve, reject).finally(() => clearTimeout(timer));
    });
  }

  #count(bytes: number): void {
    this.progress.bytes += bytes;
    this.onProgress(this.progress);
  }
}

/** 0 if the response does not tell. */
function totalSize(header: Header): number {
  return Number(header("Content-Range")?.split("/")[1]) || 0;
}
