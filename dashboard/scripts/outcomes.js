// The messages above the controls, each of which names its request. Only bad news outlasts the next message.

import { all, around, find, place, setText } from "./dom.js";

/** @typedef {import("./line.js").OutcomeLine} OutcomeLine */

export class Outcomes {
  constructor() {
    this.element = place("outcomes");
    this.element.addEventListener("click", (event) => around(event, "[data-dismiss]")?.parentElement?.remove());
  }

  /** The pauses whose decisions have not ended yet. */
  get following() {
    return all(this.element, "[data-pending=true]")
      .map((message) => message.dataset.pause ?? "")
      .slice(-100);
  }

  /** @type {(pause: string, name: string, outcome: OutcomeLine) => void} */
  tell(pause, name, outcome) {
    // An unfinished message changes in place, so that a late result does not overtake a newer one.
    if (!this.#about(pause)?.matches(".pd-blue, .pd-orange")) {
      const template = /** @type {HTMLTemplateElement} */ (place("outcome"));
      const message = /** @type {HTMLElement} */ (template.content.firstElementChild?.cloneNode(true));
      this.#about(pause)?.remove();
      message.dataset.pause = pause;
      find(message, "strong")?.append(name);
      find(message, "a")?.setAttribute("href", `?${new URLSearchParams({ pause })}`);
      this.element.append(message);
    }
    this.update(pause, outcome);
  }

  /** @type {(pause: string, outcome: OutcomeLine) => void} */
  update(pause, { text, tone, name, pending = false }) {
    const message = this.#about(pause);
    const words = message && find(message, "p span");
    if (!words) return;
    setText(words, text);
    if (name) setText(find(message, "strong"), name);
    message.className = `pd-outcome pd-${tone}`;
    message.dataset.pending = String(pending);
    for (const old of all(this.element, ":scope > :is(.pd-green, .pd-gray):not(:last-child)")) old.remove();
  }

  /** @param {string} pause */
  #about(pause) {
    return find(this.element, `[data-pause="${CSS.escape(pause)}"]`);
  }
}
