/** A text box with a list of options. The focus stays in the box, while the arrow keys move through the list. */
export class Combobox {
  /** The place of the option that Enter would choose, or -1. */
  #active = -1;

  /**
   * @param {HTMLInputElement} input
   * @param {HTMLElement} list
   * @param {{onChoose: (option: string) => void, onDismiss: () => void}} handlers
   */
  constructor(input, list, handlers) {
    this.input = input;
    this.list = list;
    this.handlers = handlers;
    input.addEventListener("keydown", (event) => this.#onKey(event));
    input.addEventListener("input", () => this.#activate(-1));
    input.addEventListener("blur", handlers.onDismiss);
    // Pressing an option must not take the focus from the box.
    list.addEventListener("mousedown", (event) => event.preventDefault());
  }

  /** @param {string[]} options */
  show(options) {
    const items = options.map((option, at) =>
      Object.assign(document.createElement("li"), {
        id: `${this.list.id}-${at}`,
        role: "option",
        textContent: option,
        onclick: () => this.handlers.onChoose(option),
      }),
    );
    this.list.replaceChildren(...items);
    this.list.hidden = items.length === 0;
    this.input.ariaExpanded = String(items.length > 0);
    this.#activate(-1);
  }

  /** @param {number} place */
  #activate(place) {
    this.#active = place;
    const items = [...this.list.children];
    items.forEach((item, at) => (item.ariaSelected = String(at === place)));
    if (place < 0) return this.input.removeAttribute("aria-activedescendant");
    this.input.setAttribute("aria-activedescendant", items[place].id);
    items[place].scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const items = this.list.children;
    if (event.isComposing || items.length === 0) return;
    if (event.key === "ArrowDown") this.#activate((this.#active + 1) % items.length);
    else if (event.key === "ArrowUp") this.#activate((this.#active > 0 ? this.#active : items.length) - 1);
    else if (event.key === "Enter" && this.#active >= 0) this.handlers.onChoose(items[this.#active].textContent);
    else if (event.key === "Escape") this.handlers.onDismiss();
    else return;
    event.preventDefault();
  }
}
