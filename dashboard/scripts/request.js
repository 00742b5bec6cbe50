// The open request: its panels, and what has been typed into it, which outlasts a reload.

import { all, around, find, inputs, kept, parse, patch, place, visible } from "./dom.js";
import { AFTER_DECIDING_MS, AFTER_OPENING_MS } from "./guard.js";

// The override is left out, because it must be given anew each time.
const TYPED = "[name]:is(input, textarea, select):not([type=hidden], [name=force])";

export class OpenRequest {
  #digest = "";
  /** @type {{digest: string, nodes: DocumentFragment} | undefined} */
  #prepared;

  /** @param {import("./guard.js").Guard} guard */
  constructor(guard) {
    this.guard = guard;
    this.element = place("request");
    this.element.addEventListener("input", () => this.save());
    this.element.addEventListener("click", (event) => {
      const opener = around(event, "[data-panel]");
      if (opener) this.openPanel(opener.dataset.panel ?? "");
    });
  }

  get #article() {
    return find(this.element, "article");
  }

  get id() {
    return this.#article?.dataset.pause ?? "";
  }

  /** Parse the request that is likely to be next, ahead of the click. @param {{digest: string, html: string}} part */
  prepare(part) {
    if (this.#prepared?.digest !== part.digest) this.#prepared = { digest: part.digest, nodes: parse(part.html) };
  }

  /** @param {{digest: string, html: string}} [part] */
  draw(part = { digest: "", html: "" }) {
    this.element.inert = false;
    if (part.digest === this.#digest) return;
    const [old, stake] = [this.#article, this.#article?.dataset.stake];
    const error = find(this.element, "#pd-error")?.innerHTML;
    this.#digest = part.digest;
    const prepared = this.#prepared?.digest === part.digest && this.#prepared.nodes;
    if (prepared) this.#prepared = undefined;
    patch(this.element, prepared || parse(part.html));
    if (this.#article !== old) {
      this.#restore();
      this.guard.hold(AFTER_OPENING_MS);
    } else if (old) {
      place("error").innerHTML = error ?? "";
      this.guard.hold(stake === old.dataset.stake ? 0 : AFTER_DECIDING_MS);
    }
  }

  /** A screen reader then reads the title and the amount, and no button is under a key that is still held. */
  focus() {
    find(this.element, "h2")?.focus({ preventScroll: true });
  }

  /** Show one panel in place of the bar of buttons, or with no id the bar. @param {string} id */
  openPanel(id) {
    const opener = find(this.element, `[aria-controls="${find(this.element, ".pd-panel:not([hidden])")?.id}"]`);
    this.#showPanel(id);
    place("error").textContent = "";
    (id ? visible(this.element, `#${id} :is(input, textarea, select)`) : opener)?.focus();
    this.guard.hold(AFTER_OPENING_MS);
    this.save();
  }

  save() {
    const typed = inputs(this.element, TYPED).filter((input) => input.type !== "radio" || input.checked);
    const fields = Object.fromEntries(typed.map((input) => [input.name, input.value]));
    kept.set(this.#article?.id ?? "", { fields, panel: find(this.element, ".pd-panel:not([hidden])")?.id });
  }

  /** Empty the controls, once their decision is recorded. */
  reset() {
    /** @type {HTMLFormElement | null} */ (find(this.element, ".pd-controls"))?.reset();
    this.#showPanel("");
    this.focus();
    this.save();
  }

  /** Take a comment that is recorded out of its box, and leave what has been typed since. @param {string} text */
  dropComment(text) {
    for (const box of inputs(this.element, "[name=comment]")) box.value = box.value.replace(text, "");
    this.save();
  }

  #restore() {
    const draft = kept.get(this.#article?.id ?? "");
    if (!draft) return;
    for (const input of inputs(this.element, TYPED)) {
      if (input.type === "radio") input.checked = draft.fields[input.name] === input.value;
      else input.value = draft.fields[input.name] ?? input.value;
    }
    this.#showPanel(draft.panel);
  }

  /** @param {string} id */
  #showPanel(id) {
    for (const panel of all(this.element, ".pd-panel")) panel.hidden = panel.id !== id;
  }
}
