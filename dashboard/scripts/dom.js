// Finding elements, and bringing them up to date without disturbing the person who is using them.

/** @type {(root: ParentNode, selector: string) => HTMLElement | null} */
export const find = (root, selector) => root.querySelector(selector);

/** @type {(root: ParentNode, selector: string) => HTMLElement[]} */
export const all = (root, selector) => /** @type {HTMLElement[]} */ ([...root.querySelectorAll(selector)]);

/** @type {(root: ParentNode, selector: string) => HTMLInputElement[]} */
export const inputs = (root, selector) => /** @type {HTMLInputElement[]} */ (all(root, selector));

/** The first that a person could use. @type {(root: ParentNode, selector: string) => HTMLElement | undefined} */
export const visible = (root, selector) =>
  all(root, selector).find((element) => element.checkVisibility() && !element.closest("[inert]"));

/** @type {(event: Event, selector: string) => HTMLElement | null} */
export const around = (event, selector) => (event.target instanceof Element ? event.target.closest(selector) : null);

/** One of the places that workspace/frame.py makes. @param {string} name */
export const place = (name) => /** @type {HTMLElement} */ (document.getElementById(`pd-${name}`));

// Writing what is already there would make the browser restyle, and a screen reader speak again.

/** @type {(element: Element, name: string, value: string | null) => void} */
export function setAttribute(element, name, value) {
  if (value === null) element.removeAttribute(name);
  else if (value !== element.getAttribute(name)) element.setAttribute(name, value);
}

/** @type {(element: Element | null, text: string) => void} */
export function setText(element, text) {
  if (element && element.textContent !== text) element.textContent = text;
}

/** What this tab keeps across a reload. */
export const kept = {
  /** @param {string} name */
  get: (name) => JSON.parse(sessionStorage.getItem(`pausedesk ${name}`) ?? "null"),
  /** @type {(name: string, value: unknown) => void} */
  set(name, value) {
    try {
      sessionStorage.setItem(`pausedesk ${name}`, JSON.stringify(value ?? null));
    } catch {
      // A value that is too large to keep must not stop the decision, nor leave an older one to be restored.
      sessionStorage.removeItem(`pausedesk ${name}`);
    }
  },
};

/** All HTML comes from Python, which has escaped it. @param {string} html */
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

/** The controls that take letters. */
export const FIELD = "textarea, select, input:not([type=checkbox], [type=radio], [type=hidden])";

export const isTyping = () => Boolean(document.activeElement?.matches(FIELD));

/** Whether it is, or holds, an open panel of a request or a field that is being filled in. @param {Node} node */
function isInUse(node) {
  if (!(node instanceof Element && node.parentElement?.closest("article"))) return false;
  const isFilledIn = (/** @type {HTMLInputElement} */ field) =>
    field === document.activeElement || field.value !== (field.defaultValue ?? field.value);
  return node.matches(".pd-panel:not([hidden])") || inputs(node, FIELD).some(isFilledIn);
}

/** Two nodes are the same thing, old and new, if this is. So a button never turns into another. @param {Node} node */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const action = node instanceof HTMLButtonElement && node.value;
  return node.id || [node.nodeName, node.className, node.getAttribute("name"), action].join();
}

/**
 * Give `parent` the children of `wanted`. Nodes that stay are changed in place, so they keep their focus, typed text,
 * scroll position and open folds. What is in use stays even if it is not wanted.
 * @param {Element} parent
 * @param {ParentNode} wanted
 */
export function patch(parent, wanted) {
  const old = Map.groupBy([...parent.childNodes], identity);
  const pairs = [...wanted.childNodes].map((node) => ({ node, match: old.get(identity(node))?.shift() }));
  const unwanted = new Set([...old.values()].flat());
  for (const node of unwanted) if (!isInUse(node)) node.remove();
  let at = parent.firstChild;
  for (const { node, match } of pairs) {
    while (at && unwanted.has(at)) at = at.nextSibling;
    // Moving a node would take its focus, so those before it move instead.
    if (match && (match === at || (at && match.contains(document.activeElement)))) at = match.nextSibling;
    else parent.insertBefore(match ?? node, at);
    if (match && !match.isEqualNode(node)) update(match, node);
  }
}

/** @type {(old: Node, wanted: Node) => void} */
function update(old, wanted) {
  if (!(old instanceof Element && wanted instanceof Element)) {
    old.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    if (name !== "open" && name !== "hidden") setAttribute(old, name, wanted.getAttribute(name));
  }
  patch(old, wanted);
}
