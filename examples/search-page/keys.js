/**
 * The keys that the footer lists. The page works without them, by Tab.
 * @param {HTMLElement} input
 * @param {HTMLElement} results
 */
export function addShortcuts(input, results) {
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.defaultPrevented || event.isComposing || event.altKey || event.ctrlKey || event.metaKey) return;
    const stops = [input, ...results.querySelectorAll("li")];
    const at = stops.findIndex((stop) => stop.contains(/** @type {Node} */ (target)));
    const toggle = stops[at]?.querySelector("button");
    // The arrows are left to select text, and to scroll through an opened result.
    const moves = at >= 0 && !event.shiftKey && toggle?.ariaExpanded !== "true";
    if (key === "/" && target !== input) input.focus();
    else if (key === "ArrowDown" && moves) (stops[at + 1] ?? document.getElementById("more")).focus();
    else if (key === "ArrowUp" && moves) stops[at - 1]?.focus();
    else if (key === "Enter" && toggle && target !== toggle) toggle.click();
    else if (key === "Escape" && toggle?.ariaExpanded === "true") toggle.click();
    else return;
    event.preventDefault();
  });
}
