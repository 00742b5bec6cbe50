// The keyboard. A single key never decides anything.

import { around, FIELD, find, inputs, kept, place, visible } from "./dom.js";

const SWITCH = "pausedesk single keys";

/** @type {(workspace: import("./workspace.js").Workspace, signal: AbortSignal) => void} */
export function listenToKeys(workspace, signal) {
  const { root, queue, request } = workspace;
  for (const box of inputs(root, "#pd-single-keys")) {
    box.checked = localStorage.getItem(SWITCH) !== "off";
    box.onchange = () => localStorage.setItem(SWITCH, box.checked ? "on" : "off");
  }

  // Someone who types with no box to type in has not noticed, and the rest of their sentence is no row of shortcuts.
  const stray = place("stray");
  const turnOff = () => (stray.hidden = false);
  const turnOn = () => (stray.hidden = true);
  // Not before the click has landed, since the note's going moves what is above it.
  root.addEventListener("click", (event) => event.isTrusted && turnOn(), { signal });
  root.addEventListener("input", turnOn, { signal });
  const typedIn = () => [request.id, find(root, `article :is(${FIELD}):focus`)?.getAttribute("name")];
  addEventListener("pagehide", () => kept.set("typing", typedIn()), { signal });

  /** Open, or go to, the box that letters are about to follow for. @param {string} selector */
  function write(selector) {
    const control = visible(root, selector);
    if (!control) turnOff();
    else if (control instanceof HTMLButtonElement) control.click();
    else control.focus();
  }

  // After a reload, once the request is drawn.
  queueMicrotask(() => {
    const [id, name] = kept.get("typing") ?? [];
    if (name && id === request.id) write(`[name="${CSS.escape(name)}"]`);
    kept.set("typing", null);
  });

  /** What Ctrl+Enter presses. It approves the open request only if it can mean nothing else. */
  function main(/** @type {Event} */ event) {
    const inUse = find(root, "dialog[open]") ?? around(event, FIELD)?.closest("form") ?? visible(root, ".pd-panel");
    if (inUse) return visible(inUse, "[data-main]");
    // A comment that is not sent yet may well say "Do not pay".
    if (inputs(root, "[name=comment]")[0]?.value.trim()) return visible(root, ".pd-comment button");
    if (queue.selected.size) return visible(root, ".pd-picked button");
    return around(event, "article form button:not(#pd-claim)") ?? visible(request.element, "[data-main]");
  }

  /** @param {number} step */
  function moveInList(step) {
    workspace.step(step, { staysInList: true });
    queue.focus();
  }

  /** @type {Record<string, () => void>} */
  const single = {
    j: () => workspace.step(1),
    k: () => workspace.step(-1),
    x: () => queue.select(queue.current),
    c: () => visible(root, "#pd-claim")?.click(),
    m: () => write("[name=comment]"),
    r: () => write("#pd-panel-reject textarea, [data-panel=pd-panel-reject]"),
    "/": () => workspace.search(),
    "?": () => workspace.help(),
  };

  /** @type {(event: KeyboardEvent) => (() => void) | undefined} */
  function actionFor(event) {
    const dialog = find(root, "dialog[open]");
    const typing = around(event, FIELD);
    const isText = event.key.length === 1 && !(event.ctrlKey || event.metaKey || event.altKey);
    if (!stray.hidden && !typing && !dialog) {
      return event.key === "Escape" ? turnOn : isText || event.key === "Enter" ? () => {} : undefined;
    }
    const comment = around(event, ".pd-comment textarea")?.closest("form");
    if (event.key === "Enter") {
      if (event.repeat && !typing?.matches("textarea")) return () => {};
      if (comment && !event.shiftKey) return () => event.repeat || find(comment, "button")?.click();
      if (event.ctrlKey || event.metaKey) return () => event.repeat || main(event)?.click();
      // The browser would press the form's first button, which may be Approve.
      return around(event, ":is(.pd-controls, dialog) :is(input, select)") ? () => {} : undefined;
    }
    if (dialog || event.ctrlKey || event.metaKey || event.altKey) return undefined;
    if (event.key === "Escape") {
      if (visible(root, ".pd-panel")) return () => request.openPanel("");
      const choices = find(place("head"), "details[open] summary");
      return choices ? () => choices.click() : typing ? () => typing.blur() : () => workspace.back();
    }
    if (typing) return undefined;
    if (around(event, ".pd-rows") && /^Arrow(Up|Down)$/.test(event.key)) {
      return () => moveInList(event.key === "ArrowUp" ? -1 : 1);
    }
    const action = localStorage.getItem(SWITCH) === "off" ? undefined : single[event.key.toLowerCase()];
    if (!action) return isText && event.key !== " " ? turnOff : undefined;
    return !event.repeat || "jk".includes(event.key) ? action : undefined;
  }

  addEventListener(
    "keydown",
    (event) => {
      // Keys in the sidebar and in Streamlit's menus are theirs.
      const isOurs = event.target instanceof Element && (root.contains(event.target) || event.target.contains(root));
      const isOnLink = around(event, ".stSidebar a") && event.key.length === 1;
      const action = (isOurs || isOnLink) && !event.isComposing && actionFor(event);
      if (!action) return;
      event.preventDefault();
      event.stopPropagation();
      action();
    },
    { capture: true, signal },
  );
}
