// The workspace in the browser. Python renders all of it; this module follows the URL and puts the HTML in place.

import { all, around, find, inputs, isTyping, parse, patch, place, setAttribute, setText } from "./dom.js";
import { Forms } from "./forms.js";
import { AFTER_DECIDING_MS, AFTER_OPENING_MS, Guard } from "./guard.js";
import { listenToKeys } from "./keys.js";
import { Line } from "./line.js";
import { Outcomes } from "./outcomes.js";
import { watch } from "./pulse.js";
import { Queue } from "./queue.js";
import { OpenRequest } from "./request.js";

/**
 * @typedef {{digest: string, html: string | null}} Part
 * @typedef {object} Page See `_page` in workspace/page.py.
 * @property {string} asked
 * @property {string} person
 * @property {string} sign_in
 * @property {import("./pulse.js").Pulse} pulse
 * @property {Part} frame
 * @property {string} [problem]
 * @property {string} query
 * @property {import("./queue.js").Stop | null} open
 * @property {(import("./queue.js").Stop | null)[]} order
 * @property {Record<string, string>} regions
 * @property {Record<string, Part>} requests
 * @property {Record<string, import("./line.js").OutcomeLine | null>} outcomes
 * @typedef {{number: number, results: Record<string, import("./line.js").Result>, page: Page | null}} Answer
 */

// Deadlines pass and claims lapse with no change of data.
const REFRESH_MS = 60_000;
const TYPING_MS = 200;

/** @type {import("./queue.js").Stop} */
const NOTHING = ["", ""];

const url = () => new URLSearchParams(location.search);

export class Workspace {
  /** Whom the page was drawn for. */
  sender = { person: "", sign_in: "" };
  /** The requests that can be shown without asking. @type {Map<string, {digest: string, html: string}>} */
  #ready = new Map();
  #drawnAt = 0;
  #isSearching = false;
  #typing = 0;
  #wantsFocus = false;
  /** Whether the list in the browser is not yet the one that the URL names. */
  #isBehind = false;
  /** A step that waits for the desk to say what comes next. @type {(() => void) | undefined} */
  #waitingStep;

  /**
   * @param {HTMLElement} root
   * @param {Part} frame
   * @param {AbortSignal} signal
   */
  constructor(root, frame, signal) {
    root.replaceChildren(parse(frame.html ?? ""));
    root.className = "pd-workspace";
    this.root = root;
    this.guard = new Guard(root, signal);
    this.queue = new Queue(signal);
    this.request = new OpenRequest(this.guard);
    this.outcomes = new Outcomes();
    this.forms = new Forms(this);
    const has = () => [frame.digest, ...[...this.#ready.values()].map((part) => part.digest)];
    this.line = new Line(
      () => ({ query: `${url()}`, following: this.outcomes.following, has: has() }),
      (command, result) => this.forms.ended(command, result),
    );
    listenToKeys(this, signal);
    root.addEventListener("click", (event) => this.#clicked(event), { signal });
    place("head").addEventListener("input", (event) => this.#filtered(around(event, "[name]")));
    addEventListener("popstate", () => this.#follow(), { signal });
    const ticking = setInterval(() => this.#tick(), 500);
    signal.addEventListener("abort", () => {
      clearInterval(ticking);
      clearTimeout(this.#typing);
    });
  }

  get hasNextReady() {
    return !this.#isBehind && this.#ready.has(this.queue.neighbour(1)?.[0] ?? "");
  }

  get #isWide() {
    return getComputedStyle(/** @type {Element} */ (this.root.firstElementChild)).display === "grid";
  }

  /** @param {Answer} answer */
  hear({ number, results, page }) {
    this.line.hear(number, results);
    if (page && `${new URLSearchParams(page.asked)}` === `${url()}`) this.#draw(page);
    else if (this.line.isIdle) this.line.ask();
  }

  /** @type {(step: number, options?: {staysInList?: boolean, atTheEnd?: () => void}) => void} */
  step(step, options = {}) {
    const stop = this.#isBehind ? null : this.queue.neighbour(step);
    if (stop === null) {
      this.#waitingStep = () => this.step(step, options);
      this.request.element.inert = true;
      this.line.ask();
    } else if (stop && options.staysInList && !this.#isWide) {
      if (this.queue.has(stop[0])) this.queue.open(stop[0]);
    } else if (stop) this.#open(stop, !options.staysInList);
    else if (step > 0 && this.queue.neighbour(-1) !== undefined) place("end").hidden = false;
    else options.atTheEnd?.();
  }

  /** Go to the next request. The last stays open, unless it is closed and the list is empty. */
  moveOn({ isClosed = true } = {}) {
    this.guard.hold(AFTER_DECIDING_MS);
    this.step(1, { atTheEnd: () => isClosed && this.#open(NOTHING, true) });
  }

  back() {
    if (!this.#isWide && url().has("pause")) this.#open(NOTHING, false);
    this.queue.focus();
  }

  search() {
    this.back();
    inputs(this.root, "[name=search]")[0]?.select();
  }

  help() {
    /** @type {HTMLDialogElement} */ (place("help")).showModal();
  }

  /** @type {(stop: import("./queue.js").Stop, takesFocus: boolean) => void} */
  #open([pause, at], takesFocus) {
    this.#wantsFocus = takesFocus;
    this.#go(changed({ pause, at, whole: "" }), { isSameList: pause !== "" || !this.#isWide });
  }

  /** @type {(query: URLSearchParams, options?: {isSearch?: boolean, isSameList?: boolean}) => void} */
  #go(query, { isSearch = false, isSameList = false } = {}) {
    // Typing a word makes one step for Back, and not one for each letter.
    const isSameStep = (isSearch && this.#isSearching) || `${query}` === `${url()}`;
    history[isSameStep ? "replaceState" : "pushState"](null, "", address(query));
    this.#follow(isSameList);
    this.#isSearching = isSearch;
  }

  #follow(isSameList = false) {
    this.#isSearching = false;
    this.#isBehind ||= !isSameList;
    this.#waitingStep = undefined;
    this.forms.stopAwaiting();
    this.guard.hold(AFTER_OPENING_MS);
    place("end").hidden = true;
    this.#show(url().get("pause") ?? "");
    this.line.ask();
  }

  /** Show the request if it is ready. Until it is, the one before stays in view, but takes no input. */
  #show(/** @type {string} */ id) {
    setAttribute(this.root, "data-pane", id ? "request" : "queue");
    const hadFocus = this.request.element.contains(document.activeElement);
    if (this.#ready.has(id)) this.request.draw(this.#ready.get(id));
    else this.request.element.inert = true;
    if (id) this.queue.open(id);
    setText(find(this.root, ".pd-place"), this.queue.position);
    // This comes last, because it makes the browser lay out the page.
    this.#wantsFocus ||= hadFocus && !this.request.element.contains(document.activeElement);
    if (this.#wantsFocus && this.#ready.has(id) && !isTyping()) this.request.focus();
    this.#wantsFocus &&= id !== "" && !this.#ready.has(id);
  }

  /** @param {Page} page */
  #draw(page) {
    this.sender = { person: page.person, sign_in: page.sign_in };
    this.#drawnAt = Date.now();
    place("problem").dataset.said = page.problem ?? "";
    if (!page.problem) this.#fill(page);
    const eager = Boolean(page.problem);
    watch(this.root, { ...page.pulse, eager }, () => this.line.isIdle && this.line.ask());
    this.#tick();
  }

  /** @param {Page} page */
  #fill({ query, open: stop, order, regions: { rows = "", ...regions }, requests, outcomes }) {
    const [open, at] = stop ?? NOTHING;
    const held = new Map([...this.#ready.values()].map((part) => [part.digest, part.html]));
    this.#ready.clear();
    for (const [id, { digest, html }] of Object.entries(requests)) {
      const known = html ?? held.get(digest);
      if (known) this.#ready.set(id, { digest, html: known });
      else this.line.ask();
    }
    history.replaceState(null, "", address(new URLSearchParams(query)));
    // Beside the queue a request is always open, and naming it in the URL keeps it open when the list changes.
    if (this.#isWide) history.replaceState(null, "", address(changed({ pause: open, at })));
    for (const [name, html] of Object.entries(regions)) patch(place(name), parse(html));
    for (const input of this.#typing ? [] : inputs(place("head"), "[name]")) {
      const value = url().get(input.name) ?? "";
      if (input.value !== value) input.value = value;
    }
    this.queue.draw(rows, order);
    const leaving = this.line.waiting.filter(({ pause, decides }) => decides && pause !== open);
    this.queue.close(leaving.map(({ pause }) => pause));
    if (!url().has("pause") && !this.queue.has(this.queue.current)) this.queue.open("");
    if (!open) this.request.draw();
    this.#show(this.#isWide || url().has("pause") ? open : "");
    for (const [id, part] of this.#ready) if (id !== open) this.request.prepare(part);
    for (const [id, outcome] of Object.entries(outcomes)) if (outcome) this.outcomes.update(id, outcome);
    if (this.queue.neighbour(1) !== undefined || this.queue.neighbour(-1) === undefined) place("end").hidden = true;
    const step = this.#waitingStep;
    [this.#isBehind, this.#waitingStep] = [false, undefined];
    step?.();
  }

  #tick() {
    if (!this.root.isConnected) return endIfRemoved();
    this.line.repeatIfUnanswered();
    this.forms.tick();
    const problem = this.line.isDown ? "Reconnecting to the desk…" : (place("problem").dataset.said ?? "");
    setText(place("problem"), problem);
    if (this.line.isIdle && !document.hidden && Date.now() - this.#drawnAt > REFRESH_MS) this.line.ask();
  }

  /** @param {HTMLElement | null} control */
  #filtered(control) {
    if (!(control instanceof HTMLInputElement || control instanceof HTMLSelectElement)) return;
    const isSearch = control.name === "search";
    const go = () => {
      this.#typing = 0;
      const filters = inputs(place("head"), "[name]").map((input) => [input.name, input.value]);
      this.#go(changed({ ...Object.fromEntries(filters), page: "", pause: "", at: "" }), { isSearch });
    };
    clearTimeout(this.#typing);
    this.#typing = setTimeout(go, isSearch ? TYPING_MS : 0);
  }

  /** @param {MouseEvent} event */
  #clicked(event) {
    const link = around(event, "a[href^='?']");
    if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
      event.preventDefault();
      const query = new URLSearchParams(link.getAttribute("href") ?? "");
      this.#wantsFocus = query.has("pause");
      if (link.closest(".pd-outcome")) this.#go(changed({ pause: query.get("pause") ?? "", at: "" }));
      else this.#go(query, { isSameList: Boolean(link.closest("li")) });
    }
    const data = around(event, "button")?.dataset ?? {};
    if (data.step) this.step(Number(data.step));
    if ("onward" in data) this.moveOn();
    if ("first" in data) this.#go(changed({ page: "", pause: "", at: "" }));
    if ("back" in data) this.back();
    if ("help" in data) this.help();
    if ("close" in data) around(event, "dialog")?.closest("dialog")?.close();
    if ("clear" in data) for (const id of this.queue.selected) this.queue.select(id, false);
    for (const choices of all(place("head"), "details[open]")) {
      if (!around(event, ".pd-filters details")) choices.removeAttribute("open");
    }
  }
}

/** The URL's query with these changes. An empty value removes its key. @param {Record<string, string>} changes */
function changed(changes) {
  const query = url();
  for (const [key, value] of Object.entries(changes)) value ? query.set(key, value) : query.delete(key);
  return query;
}

/** @param {URLSearchParams} query */
const address = (query) => `${location.pathname}${query.size ? "?" : ""}${query}`;

/** @type {{workspace: Workspace, life: AbortController} | undefined} */
let mounted;

/** Streamlit also runs a clean-up when newer data overtakes a call, so only leaving the page ends the workspace. */
function endIfRemoved() {
  if (mounted?.workspace.root.isConnected) return;
  mounted?.life.abort();
  mounted = undefined;
}

/** @param {{data: Answer, parentElement: Element, setTriggerValue: (name: string, value: unknown) => void}} component */
export default function ({ data, parentElement, setTriggerValue }) {
  endIfRemoved();
  if (!parentElement.isConnected) return undefined;
  // The desk has been upgraded, and the scripts of the release before still run here.
  if (!mounted && find(parentElement, ".pd-workspace")) return location.reload();
  if (!mounted && data.page?.frame.html) {
    const [root, life] = [parentElement.appendChild(document.createElement("div")), new AbortController()];
    mounted = { workspace: new Workspace(root, data.page.frame, life.signal), life };
  }
  if (!mounted) return setTriggerValue("ask", { query: `${url()}` });
  mounted.workspace.line.transmit = (message) => setTriggerValue("ask", message);
  mounted.workspace.hear(data);
  return endIfRemoved;
}
