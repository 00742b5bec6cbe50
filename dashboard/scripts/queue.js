// The list of requests: which is open, which are selected, which comes next, and when the rows may change.

import { all, around, find, inputs, kept, parse, patch, place, setAttribute, setText } from "./dom.js";

/** @typedef {[pause: string, at: string]} Stop See workspace/order.py. */

const AFTER_TOUCH_MS = 1500;

/** @param {ParentNode} list */
const idsIn = (list) => all(list, "li").map((row) => row.dataset.pause ?? "");

export class Queue {
  /** Only the person changes it. One that a colleague decides stays, and the confirmation says what became of it. */
  selected = new Set(/** @type {string[]} */ (kept.get("selected")));
  /** As the desk last gave it, also while the rows wait. @type {(Stop | null)[]} */
  order = [];
  /** What this page has decided since then. @type {Set<string>} */
  #closed = new Set();
  #open = "";
  #isPointedAt = false;
  #leaving = 0;
  /** The newest HTML, while it waits for the pointer to leave. */
  #held = "";

  /** @param {AbortSignal} signal */
  constructor(signal) {
    this.element = place("rows");
    const leave = () => {
      this.#isPointedAt = false;
      if (this.#held) this.#patch(this.#held);
    };
    for (const name of ["pointermove", "pointerdown"]) {
      this.element.addEventListener(name, () => {
        clearTimeout(this.#leaving);
        this.#isPointedAt = true;
      });
    }
    this.element.addEventListener("pointerleave", (event) => {
      this.#leaving = setTimeout(leave, event.pointerType === "touch" ? AFTER_TOUCH_MS : 0);
    });
    addEventListener("keydown", (event) => event.key === "Shift" || leave(), { capture: true, signal });
    addEventListener("popstate", leave, { signal });
    place("foot").addEventListener("click", leave);
    place("tools").addEventListener("change", () => {
      const isOn = inputs(place("tools"), "#pd-all")[0]?.checked;
      for (const id of this.#ids()) this.select(id, isOn);
    });
    this.element.addEventListener("change", (event) => this.select(around(event, "li")?.dataset.pause ?? ""));
  }

  get current() {
    return this.#open;
  }

  get #list() {
    return find(this.element, "ul")?.dataset ?? {};
  }

  /** @type {(html: string, order: (Stop | null)[]) => void} */
  draw(html, order) {
    this.order = order;
    this.#closed.clear();
    this.#patch(html);
  }

  /** Rows may be added at the end at any time. Any other change waits while the pointer is on the list. */
  #patch(/** @type {string} */ html) {
    const wanted = parse(html);
    const [before, after, list] = [idsIn(this.element), idsIn(wanted), find(wanted, "ul")?.dataset ?? {}];
    const [isSameList, offset] = [list.list === this.#list.list, this.#list.offset];
    const hadFocus = this.element.contains(document.activeElement);
    if (list.view !== kept.get("selected in")) this.selected.clear();
    kept.set("selected in", list.view);
    this.#held = isSameList && this.#isPointedAt && before.some((id, at) => id !== after[at]) ? html : "";
    if (!this.#held) patch(this.element, wanted);
    if (!isSameList || offset !== this.#list.offset) this.element.scrollTop = 0;
    this.element.classList.toggle("pd-holding", Boolean(this.#held));
    // A row at either end may only have moved to another page.
    const stays = before.map((id) => after.includes(id));
    const [from, to] = [this.order[0] === null ? stays.indexOf(true) : 0, stays.lastIndexOf(true)];
    const known = from < 0 ? [] : before.slice(from, this.order.at(-1) === null ? to + 1 : undefined);
    this.close([...this.#closed, ...(this.#held ? known.filter((id) => !after.includes(id)) : [])]);
    if (hadFocus && !this.element.contains(document.activeElement)) this.focus();
  }

  /** Strike out these rows and step over them, until the list is drawn again. @param {string[]} ids */
  close(ids) {
    for (const id of ids) {
      this.#closed.add(id);
      this.#row(id)?.classList.add("pd-gone");
    }
    this.mark();
  }

  /** @param {string} id */
  open(id) {
    const isNew = id !== this.#open;
    this.#open = id;
    this.mark();
    if (isNew) requestAnimationFrame(() => this.#row(id)?.scrollIntoView({ block: "nearest" }));
  }

  /** Whether it has a row on this page. @param {string} id */
  has(id) {
    return this.#row(id) !== null;
  }

  /** On the open request's row, or where that was. */
  focus() {
    const rows = [this.#open, this.neighbour(1)?.[0], this.neighbour(-1)?.[0]].map((id) => this.#row(id ?? ""));
    rows.find(Boolean)?.querySelector("a")?.focus();
  }

  /** @type {(id: string, isOn?: boolean) => void} */
  select(id, isOn = !this.selected.has(id)) {
    if (isOn && this.#row(id)?.matches(":not(.pd-gone):has(input)")) this.selected.add(id);
    else this.selected.delete(id);
    this.mark();
  }

  /**
   * The request after the open one, or with -1 before it. At the list's end it is undefined, and where only the desk
   * can tell, null.
   * @param {number} step
   */
  neighbour(step) {
    const order = this.order.filter((stop) => !stop || stop[0] === this.#open || !this.#closed.has(stop[0]));
    const at = order.findIndex((stop) => stop?.[0] === (this.#open || this.#ids()[0]));
    if (at < 0) return this.#open ? null : undefined;
    return order[this.#open ? at + step : at];
  }

  /** Where the open request stands, as in "3 of 40". */
  get position() {
    const at = idsIn(this.element).indexOf(this.#open);
    return at < 0 ? "" : `${Number(this.#list.offset) + at + 1} of ${this.#list.total}${this.#list.more ?? ""}`;
  }

  mark() {
    const ids = this.#ids();
    const current = this.#row(this.#open);
    kept.set("selected", [...this.selected]);
    for (const [at, row] of all(this.element, "li").entries()) {
      const isSelected = this.selected.has(row.dataset.pause ?? "");
      row.classList.toggle("pd-current", row === current);
      row.classList.toggle("pd-selected", isSelected);
      // Tab stops at one row only, and the arrow keys lead to the others.
      const isStop = current ? row === current : at === 0;
      for (const control of all(row, "a, input")) setAttribute(control, "tabindex", isStop ? "0" : "-1");
      for (const link of all(row, "a")) setAttribute(link, "aria-current", row === current ? "true" : null);
      for (const box of inputs(row, "input")) box.checked = isSelected;
    }
    for (const box of inputs(place("tools"), "#pd-all")) {
      box.checked = ids.length > 0 && ids.every((id) => this.selected.has(id));
      box.indeterminate = !box.checked && this.selected.size > 0;
      setText(place("picked"), this.selected.size ? `${this.selected.size} selected` : "");
    }
  }

  #ids() {
    return all(this.element, "li:not(.pd-gone)").map((row) => row.dataset.pause ?? "");
  }

  /** @param {string} id */
  #row(id) {
    return find(this.element, `li[data-pause="${CSS.escape(id)}"]`);
  }
}
