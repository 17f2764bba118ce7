import { InlayError, open } from "inlay-browser";

/** @import { Options, Snapshot } from "inlay-browser" */

/** A snapshot that is opened on first use, and again after a failure that it cannot outlive. */
export class Connection {
  /** @type {Snapshot | undefined} */
  #snapshot;
  #closer = new AbortController();
  /** @type {Promise<unknown>} */
  #queue = Promise.resolve();

  /**
   * @param {string} url
   * @param {Options} options
   */
  constructor(url, options) {
    this.url = url;
    this.options = options;
  }

  /**
   * Runs `work` in its turn, unless the signal is aborted by then. So the keys that are typed during a slow search
   * cost one more search, and not one each. Once the signal is aborted, no result is given.
   * @template T
   * @param {AbortSignal} signal
   * @param {(snapshot: Snapshot) => Promise<T>} work
   * @returns {Promise<T>}
   */
  use(signal, work) {
    const result = this.#queue.then(async () => {
      signal.throwIfAborted();
      this.#snapshot ??= await open(this.url, { ...this.options, signal: this.#closer.signal });
      signal.throwIfAborted();
      const value = await work(this.#snapshot);
      signal.throwIfAborted();
      return value;
    });
    this.#queue = result.catch((error) => {
      if (error instanceof InlayError && ["replaced", "closed"].includes(error.code)) this.close();
    });
    return result;
  }

  /** Fails the work that is under way, even if it is waiting for the server. */
  close() {
    this.#closer.abort();
    this.#closer = new AbortController();
    this.#snapshot = undefined;
  }
}
