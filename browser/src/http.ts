/** Requests for one file, which notice when the server has replaced it. */

import { InlayError, type Progress, type Settings } from "./types.js";

const TRIES = 3;
const VALIDATORS = ["ETag", "Last-Modified"];

type Header = (name: string) => string | null;

export interface Span {
  start: number;
  end: number;
}

export function replaced(): InlayError {
  return new InlayError("replaced", "the snapshot has been replaced on the server, or cut short; open it again");
}

/** Throws unless another try may succeed. `status` is 0 if there was no response. */
export function checkRetry(what: string, status: number, tries: number): void {
  const isTransient = status === 0 || status === 408 || status === 429 || status >= 500;
  if (isTransient && tries < TRIES) return;
  const cause = status ? `status ${status}` : "no answer in time, or one that CORS forbids";
  throw new InlayError("network", `cannot fetch ${what} (${cause}); check the address and the connection`);
}

export class Http {
  readonly progress: Progress = { bytes: 0, requests: 0, roundTrips: 0, size: 0 };
  #validators: (string | null)[] = [];
  /** What a server that has stopped honouring ranges sent. It would send that for every page. */
  #whole?: Uint8Array | InlayError;

  constructor(
    private url: string,
    private settings: Settings,
    private onProgress: (progress: Progress) => void,
  ) {}

  /** Whether each response shows which file it is from. Two builds can share a time and a size. */
  get isValidated(): boolean {
    return Boolean(this.#validators[0]);
  }

  /**
   * The first `length` bytes, or the whole file if the server ignores ranges.
   * Later responses must be from the same file as this one.
   */
  async download(length: number): Promise<{ bytes: Uint8Array; isWhole: boolean }> {
    for (let tries = 1; ; tries++) {
      const abort = new AbortController();
      let status = 0;
      try {
        const headers = { Range: `bytes=0-${length - 1}` };
        this.progress.requests++;
        this.progress.roundTrips++;
        const response = await this.#inTime(fetch(this.url, { headers, cache: "no-cache", signal: abort.signal }));
        if (response.ok) {
          const header: Header = (name) => response.headers.get(name);
          const isWhole = response.status !== 206;
          this.#validators = VALIDATORS.map(header);
          this.progress.size = isWhole ? Number(header("Content-Length")) : totalSize(header);
          const limit = isWhole ? this.settings.wholeBytes : Infinity;
          return { bytes: await this.#body(response, limit), isWhole };
        }
        status = response.status;
      } catch (error) {
        if (error instanceof InlayError) throw error;
      } finally {
        abort.abort();
      }
      checkRetry("the snapshot", status, tries);
    }
  }

  /** Blocks until the bytes are there, since SQLite cannot wait for a promise. */
  range(start: number, end: number): Uint8Array {
    const bytes = new Uint8Array(end - start);
    // A server may send less than is asked for.
    for (let length = 0; length < bytes.length; ) {
      const part = this.#part(start + length, end).subarray(0, bytes.length - length);
      if (!part.length) throw new InlayError("unusable", "the snapshot ends early; upload it again");
      bytes.set(part, length);
      length += part.length;
    }
    return bytes;
  }

  /** Tries once for each range, all at the same time. One that fails in any way is left to `range`, which tells why. */
  async ranges(ranges: Span[]): Promise<(Uint8Array | undefined)[]> {
    if (this.#whole) return [];
    this.progress.roundTrips++;
    const get = ({ start, end }: Span) =>
      new Promise<XMLHttpRequest>((resolve) => {
        const request = this.#request(start, end, true);
        // A server that has stopped honouring ranges would send the whole file for each.
        request.onprogress = () => request.status === 206 || request.abort();
        request.onloadend = () => resolve(request);
        request.send();
      }).then((request) => {
        const bytes = request.status === 206 ? this.#check(request, start) : undefined;
        return bytes?.length === end - start ? bytes : undefined;
      });
    const results = await Promise.allSettled(ranges.map(get));
    const parts = results.map((result) => (result.status === "fulfilled" ? result.value : undefined));
    // Chromium ends a request that was given up only in a later task. Until then, it makes others for the address wait.
    if (parts.includes(undefined)) await new Promise((resolve) => setTimeout(resolve, 10));
    return parts;
  }

  #request(start: number, end: number, isAsync: boolean): XMLHttpRequest {
    const request = new XMLHttpRequest();
    request.open("GET", this.url, isAsync);
    request.responseType = "arraybuffer";
    request.timeout = this.settings.timeout;
    request.setRequestHeader("Range", `bytes=${start}-${end - 1}`);
    this.progress.requests++;
    return request;
  }

  #part(start: number, end: number): Uint8Array {
    for (let tries = 1; !this.#whole; tries++) {
      const request = this.#request(start, end, false);
      this.progress.roundTrips++;
      try {
        request.send();
      } catch {
        // The status stays 0.
      }
      if (request.status === 416) throw replaced();
      if (request.status === 206) return this.#check(request, start);
      if (request.status === 200) {
        const whole = this.#check(request, 0);
        this.#whole = whole.length > this.settings.wholeBytes ? this.#tooLarge() : whole;
      } else {
        checkRetry("part of the snapshot", request.status, tries);
      }
    }
    if (this.#whole instanceof InlayError) throw this.#whole;
    return this.#whole.subarray(start, end);
  }

  #check(request: XMLHttpRequest, start: number): Uint8Array {
    // Asking for a header that CORS hides would fill the console with complaints.
    const visible = request.getAllResponseHeaders().toLowerCase();
    const header: Header = (name) => (visible.includes(`${name.toLowerCase()}:`) ? request.getResponseHeader(name) : null);
    const bytes = new Uint8Array(request.response);
    this.#count(bytes.length);
    const size = request.status === 200 ? bytes.length : totalSize(header);
    const differs = (name: string, at: number) => this.#validators[at] && header(name) !== this.#validators[at];
    if ((size && size !== this.progress.size) || VALIDATORS.some(differs)) throw replaced();
    if (header("Content-Range")?.startsWith(`bytes ${start}-`) === false) {
      throw new InlayError("unusable", "the server sends other ranges than are asked for; use another server");
    }
    return bytes;
  }

  async #body(response: Response, limit: number): Promise<Uint8Array> {
    const parts: Uint8Array<ArrayBuffer>[] = [];
    const reader = response.body?.getReader();
    for (let length = 0; reader; ) {
      if (Math.max(length, this.progress.size) > limit) throw this.#tooLarge();
      const { value } = await this.#inTime(reader.read());
      if (!value) break;
      length += value.length;
      parts.push(value);
      this.#count(value.length);
    }
    return new Uint8Array(await new Blob(parts).arrayBuffer());
  }

  #tooLarge(): InlayError {
    const cause = `the server ignores ranges, and the snapshot is over ${this.settings.wholeBytes} bytes`;
    return new InlayError("unusable", `${cause}; use a server that supports them, or raise the option wholeBytes`);
  }

  #inTime<T>(promise: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(reject, this.settings.timeout);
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
