// Keeps the text of one of Streamlit's boxes in this tab, across a reload or a visit to another page.

import { inputs, kept } from "./dom.js";

let draft = { box: ":not(*)", name: "" };

/** The box can appear, or be typed in, before this script arrives or after. So compare, and rely on no event. */
function compare() {
  const [box] = inputs(document, draft.box);
  if (!box) return;
  const text = kept.get(draft.name);
  if (box.value === (text ?? "")) return;
  if (box.value) return kept.set(draft.name, box.value);
  // React notices a new value only if it is set past its own setter.
  Reflect.set(HTMLTextAreaElement.prototype, "value", text, box);
  box.dispatchEvent(new Event("input", { bubbles: true }));
}

document.addEventListener("input", ({ target }) => {
  if (target instanceof HTMLTextAreaElement && target.matches(draft.box)) kept.set(draft.name, target.value);
});
setInterval(compare, 250);

/** @param {{data: typeof draft}} component Its data is the box's selector, and the name to keep its text under. */
export default ({ data }) => {
  draft = data;
  compare();
};
