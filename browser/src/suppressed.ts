/** The keys that `inlay snapshot suppress` has listed beside the file. */

import { checkRetry } from "./http.js";

/** How long a list is relied on, in ms. */
const LIFETIME = 60_000;

export class SuppressedList {
  #url: URL;
  #fetchedAt = -Infinity;
  #json = "[]";

  constructor(
    snapshot: string,
    private timeout: number,
  ) {
    this.#url = new URL(snapshot);
    this.#url.pathname += ".suppressed";
  }

  /** The list as JSON, if it has changed. */
  async fetchIfDue(): Promise<string | undefined> {
    if (Date.now() - this.#fetchedAt < LIFETIME) return undefined;
    const [before, json] = [this.#json, await this.#fetch()];
    [this.#json, this.#fetchedAt] = [json, Date.now()];
    return json === before ? undefined : json;
  }

  async #fetch(): Promise<string> {
    for (let tries = 1; ; tries++) {
      let status = 0;
      try {
        const response = await fetch(this.#url, { cache: "no-cache", signal: AbortSignal.timeout(this.timeout) });
        // For a missing file, object stores answer 403, and the hosts of single-page sites their page.
        const isPage = response.ok && response.headers.get("Content-Type")?.startsWith("text/html");
        if (isPage || [403, 404, 410].includes(response.status)) return "[]";
        if (response.ok) return await response.text();
        status = response.status;
      } catch {
        // The status stays 0.
      }
      checkRetry("the snapshot's .suppressed file", status, tries);
    }
  }
}
