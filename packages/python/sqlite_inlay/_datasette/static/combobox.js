// Makes a text box an ARIA combobox whose list has suggestions from the server.

/**
 * @typedef {{ database: string, table: string, column: string, value: string, count: number, url: string }} Suggestion
 * @typedef {{ suggestions: Suggestion[], errors: { table: string, error: string }[] }} Answer
 *
 * @typedef {object} Behaviour
 * @property {() => URLSearchParams | null} question what to ask the server, or null to suggest nothing
 * @property {(suggestion: Suggestion) => void} choose
 * @property {(suggestion: Suggestion) => string} [origin] where a value is from
 * @property {boolean} [takesFirst] whether Enter takes the first suggestion if none is selected
 */

/** Keystrokes that come faster than this share a request. */
const PAUSE_MS = 80;
const ENDPOINT = new URL("../../inlay/complete.json", import.meta.url);
let boxes = 0;

document.head.append(element("link", { rel: "stylesheet", href: new URL("combobox.css", import.meta.url).href }));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

export class Combobox {
  /** @type {Suggestion[]} */
  #suggestions = [];
  #selected = -1;
  #request = new AbortController();
  #loaded = Promise.resolve();
  #list = element("ul", { id: `inlay-suggestions-${++boxes}`, role: "listbox", ariaLabel: "Suggestions" });
  #status = element("p", { role: "status" });
  #popup = element("div", { className: "inlay-popup", hidden: true });
  #input;
  #behaviour;

  /**
   * The list opens under the element that holds `input`.
   * @param {HTMLInputElement} input
   * @param {Behaviour} behaviour
   */
  constructor(input, behaviour) {
    this.#input = input;
    this.#behaviour = behaviour;
    Object.assign(input, { role: "combobox", ariaAutoComplete: "list", ariaExpanded: "false", autocomplete: "off" });
    input.setAttribute("aria-controls", this.#list.id);
    this.#popup.append(this.#list, this.#status);
    input.parentElement?.classList.add("inlay-anchor");
    input.after(this.#popup);

    for (const event of ["input", "focus", "click"]) input.addEventListener(event, () => this.#refresh());
    input.addEventListener("blur", () => this.#close());
    input.addEventListener("keydown", (event) => this.#press(event));
    // Were the box to lose focus, the list would close before the click arrived.
    this.#popup.addEventListener("mousedown", (event) => event.preventDefault());
  }

  #refresh() {
    const question = this.#behaviour.question();
    if (question === null) return this.#close();
    this.#request.abort();
    this.#request = new AbortController();
    this.#select(-1);
    this.#list.ariaBusy = "true";
    this.#loaded = this.#load(`${ENDPOINT}?${question}`, this.#request.signal);
  }

  /**
   * @param {string} address
   * @param {AbortSignal} signal
   */
  async #load(address, signal) {
    try {
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
      const response = await fetch(address, { signal });
      if (!response.ok) throw new Error(`the server answered ${response.status}`);
      /** @type {Answer} */
      const { suggestions, errors } = await response.json();
      const failures = errors.map(({ table, error }) => `No suggestions from ${table}: ${error}`).join("\n");
      this.#show(suggestions, failures || (suggestions.length ? "" : "No value starts with that"));
    } catch (error) {
      if (!signal.aborted) this.#show([], `No suggestions: ${error instanceof Error ? error.message : error}`);
    }
  }

  /**
   * @param {Suggestion[]} suggestions
   * @param {string} status
   */
  #show(suggestions, status) {
    this.#suggestions = suggestions;
    this.#list.replaceChildren(...suggestions.map((suggestion, position) => this.#option(suggestion, position)));
    this.#list.ariaBusy = "false";
    this.#popup.hidden = !suggestions.length && !status;
    this.#status.textContent = status;
    this.#input.ariaExpanded = String(suggestions.length > 0);
    this.#select(-1);
  }

  #close() {
    this.#request.abort();
    this.#show([], "");
  }

  /**
   * @param {Suggestion} suggestion
   * @param {number} position
   */
  #option(suggestion, position) {
    const { value, count } = suggestion;
    const option = element("li", { id: `${this.#list.id}-${position}`, role: "option" });
    option.append(
      element("span", { className: "inlay-value", textContent: value }),
      element("span", { className: "inlay-count", textContent: count === 1 ? "1 row" : `${count.toLocaleString("en")} rows` }),
      element("span", { className: "inlay-origin", textContent: this.#behaviour.origin?.(suggestion) ?? "" }),
    );
    option.addEventListener("click", () => this.#choose(suggestion));
    return option;
  }

  /** @param {number} position -1 for none */
  #select(position) {
    this.#selected = position;
    const options = [...this.#list.children];
    options.forEach((option, at) => (option.ariaSelected = String(at === position)));
    this.#input.setAttribute("aria-activedescendant", options[position]?.id ?? "");
    options[position]?.scrollIntoView({ block: "nearest" });
  }

  /** @param {Suggestion | undefined} suggestion */
  #choose(suggestion) {
    if (!suggestion) return;
    this.#close();
    this.#behaviour.choose(suggestion);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    // An input method uses these keys too.
    if (event.isComposing) return;
    const count = this.#suggestions.length;
    if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      if (!count) this.#refresh();
      else if (event.key === "ArrowDown") this.#select((this.#selected + 1) % count);
      else this.#select(this.#selected > 0 ? this.#selected - 1 : count - 1);
    } else if (event.key === "Escape" && !this.#popup.hidden) {
      this.#close();
    } else if (event.key === "Enter" && this.#selected >= 0) {
      this.#choose(this.#suggestions[this.#selected]);
    } else if (event.key === "Enter" && this.#behaviour.takesFirst) {
      if (this.#popup.hidden) this.#refresh();
      // The list may still be that of an earlier keystroke.
      const { signal } = this.#request;
      this.#loaded.then(() => signal.aborted || this.#choose(this.#suggestions[0]));
    } else {
      return;
    }
    event.preventDefault();
  }
}
