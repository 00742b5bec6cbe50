// The line to workspace/page.py. A command is sent until its result is back, across reconnects and reloads, and its
// idempotency key makes that safe.

import { kept } from "./dom.js";
import { isReachable } from "./pulse.js";

/**
 * @typedef {{text: string, tone: string, name?: string, pending?: boolean}} OutcomeLine
 * @typedef {{error?: string, outcome?: OutcomeLine, sheet?: string, closed?: string[]}} Result
 * @typedef {{do: string, person: string, sign_in: string, pause: string, name: string, decides: boolean}} Intent
 * @typedef {Intent & {fields: Record<string, string>, selected: string[], key: string, at: number}} Command
 */

const PATIENCE_MS = 1500;
// A decision that arrived later than this would surprise the person who made it.
const GIVE_UP_MS = 120_000;
const GIVEN_UP = "The desk did not answer, and this is no longer being sent. Check whether it was recorded.";

/** @type {Line | undefined} */
let latest;

/** As a component of its own, it ends the sending of every command. */
export default function () {
  if (latest) latest.waiting = [];
  kept.set("commands", []);
}

export class Line {
  /** @type {Command[]} */
  waiting = kept.get("commands") ?? [];
  /** @type {(message: object) => void} */
  transmit = () => {};
  #asked = 0;
  #answered = 0;
  #askedAt = 0;
  #unansweredSince = 0;

  /**
   * @param {() => object} wants What to ask for, beside the commands.
   * @param {(command: Command, result: Result) => void} ended
   */
  constructor(wants, ended) {
    this.wants = wants;
    this.ended = ended;
    latest = this;
  }

  get isIdle() {
    return this.#answered >= this.#asked;
  }

  get isDown() {
    const streamlit = document
      .querySelector("[data-test-connection-state]")
      ?.getAttribute("data-test-connection-state");
    const isLate = !this.isIdle && Date.now() - this.#unansweredSince > 2 * PATIENCE_MS;
    return isLate || !isReachable || (streamlit ?? "CONNECTED") !== "CONNECTED";
  }

  /** @param {Omit<Command, "key" | "at">} command */
  send(command) {
    const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    this.waiting.push({ ...command, key, at: Date.now() });
    this.ask();
    return key;
  }

  ask() {
    for (const command of this.waiting)
      if (Date.now() - command.at > GIVE_UP_MS) this.#end(command, { error: GIVEN_UP });
    kept.set("commands", this.waiting);
    this.#askedAt = Date.now();
    if (this.isIdle) this.#unansweredSince = this.#askedAt;
    this.transmit({ number: ++this.#asked, to_do: this.waiting, ...this.wants() });
  }

  /** Streamlit drops what is sent while it is reconnecting. */
  repeatIfUnanswered() {
    if ((!this.isIdle || this.waiting.length) && Date.now() - this.#askedAt > PATIENCE_MS) this.ask();
  }

  /** @type {(number: number, results: Record<string, Result>) => void} */
  hear(number, results) {
    this.#answered = Math.max(this.#answered, Math.min(number, this.#asked));
    for (const command of this.waiting) {
      const result = results[command.key];
      if (result) this.#end(command, result);
    }
  }

  /** @type {(command: Command, result: Result) => void} */
  #end(command, result) {
    this.waiting = this.waiting.filter((other) => other !== command);
    kept.set("commands", this.waiting);
    this.ended(command, result);
  }
}
