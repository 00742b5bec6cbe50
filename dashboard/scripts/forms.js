// Sends the workspace's forms as commands, and shows each result beside the form that caused it.

import { around, FIELD, find, inputs, isTyping, parse, place, setText } from "./dom.js";
import { AFTER_DECIDING_MS, AFTER_OPENING_MS } from "./guard.js";

/** @typedef {import("./line.js").Command} Command */

const NOT_YET = "Not confirmed yet. The desk has not answered, so this is being sent again.";

export class Forms {
  /** The form of each command that this page sent, by the command's key. @type {Map<string, HTMLFormElement>} */
  #sent = new Map();
  /** The commands since which the person has begun nothing else. Only their results may move the page or the focus. */
  #awaited = new Set();
  /** The results of deciding several at once, until the person stops typing. */
  #unshown = "";

  /** @param {import("./workspace.js").Workspace} workspace */
  constructor(workspace) {
    this.workspace = workspace;
    this.sheet = /** @type {HTMLDialogElement} */ (place("sheet"));
    workspace.root.addEventListener("submit", (event) => {
      event.preventDefault();
      const [form, button] = [event.target, event.submitter];
      if (form instanceof HTMLFormElement && button instanceof HTMLButtonElement) this.#send(form, button);
    });
    for (const name of ["input", "focusin"]) {
      workspace.root.addEventListener(name, (event) => around(event, FIELD) && this.stopAwaiting());
    }
  }

  stopAwaiting() {
    this.#awaited.clear();
  }

  /** @type {(form: HTMLFormElement, button: HTMLButtonElement) => void} */
  #send(form, button) {
    const { line, queue, request, outcomes, sender } = this.workspace;
    // A date that is half typed has no value, and would be sent as if it were empty.
    const unreadable = inputs(form, "input").find((input) => input.validity.badInput && input.checkVisibility());
    if ([...this.#sent.values()].includes(form) || (unreadable && !unreadable.reportValidity())) return;
    const pause = form.closest("[data-pause]")?.getAttribute("data-pause") ?? "";
    const name = (pause === request.id && find(request.element, "article")?.dataset.name) || "";
    const decides = "decides" in button.dataset && pause !== "";
    const fields = /** @type {Record<string, string>} */ (Object.fromEntries(new FormData(form)));
    const movesOn = "atOnce" in button.dataset && !line.isDown && this.workspace.hasNextReady;
    const selected = [...queue.selected];
    const key = line.send({ do: button.value, ...sender, pause, name, decides, fields, selected });
    this.#sent.set(key, form);
    this.#awaited.add(key);
    form.ariaBusy = "true";
    find(form, ".pd-error")?.replaceChildren();
    if (movesOn) {
      outcomes.tell(pause, name, { text: `${button.textContent}: sending…`, tone: "blue" });
      queue.close([pause]);
      this.workspace.moveOn();
    }
    this.tick();
  }

  /** Say of each decision that is still on its way that it is not confirmed, and show results that had to wait. */
  tick() {
    const { line, outcomes } = this.workspace;
    if (this.#unshown && (this.sheet.open || !isTyping())) this.#showSheet(this.#unshown);
    for (const { key, pause, name, decides } of line.isDown ? line.waiting : []) {
      const form = this.#sent.get(key);
      const error = form?.isConnected && find(form, ".pd-error");
      if (error) setText(error, NOT_YET);
      else if (decides) outcomes.tell(pause, name, { text: NOT_YET, tone: "orange" });
    }
  }

  /** @type {(command: Command, result: import("./line.js").Result) => void} */
  ended(command, { error, outcome, sheet, closed = [] }) {
    const { queue, request, outcomes } = this.workspace;
    const sent = this.#sent.get(command.key);
    const form = sent?.isConnected && sent.checkVisibility() ? sent : null;
    const beside = form && find(form, ".pd-error");
    const isAwaited = this.#awaited.delete(command.key);
    this.#sent.delete(command.key);
    sent?.removeAttribute("aria-busy");
    beside?.replaceChildren();
    if (error) {
      if (beside) beside.textContent = command.name ? `${command.name}: ${error}` : error;
      else outcomes.tell(command.pause, command.name, { text: error, tone: "red" });
      return;
    }
    const isBulk = command.do.startsWith("bulk");
    for (const id of isBulk ? command.selected : closed) queue.selected.delete(id);
    queue.close(closed);
    if (isBulk) {
      this.#unshown = sheet ?? "";
      for (const id of closed) outcomes.tell(id, "", { text: "Recorded.", tone: "blue", pending: true });
    } else if (sheet && isAwaited) this.#showSheet(sheet);
    if (command.do === "comment" && form) request.dropComment(command.fields.comment ?? "");
    if (outcome) {
      outcomes.tell(command.pause, command.name, outcome);
      if (form && this.sheet.contains(form)) this.sheet.close();
      if (isAwaited && request.id === command.pause) {
        request.reset();
        this.workspace.moveOn({ isClosed: closed.length > 0 });
      }
    }
    this.tick();
  }

  /** @param {string} html */
  #showSheet(html) {
    this.#unshown = "";
    this.sheet.replaceChildren(parse(html));
    this.workspace.guard.hold(this.sheet.open ? AFTER_DECIDING_MS : AFTER_OPENING_MS);
    if (!this.sheet.open) this.sheet.showModal();
    find(this.sheet, "h2")?.focus();
  }
}
