/** Where the checkpoint lies below the timeline, as on a phone, scrolls to it when a step is opened. */

let opened = "";

function reveal() {
  const [timeline, panel] = [".st-key-timeline", ".st-key-checkpoint"].map((name) => document.querySelector(name));
  if (timeline && panel && panel.getBoundingClientRect().left < timeline.getBoundingClientRect().right) {
    panel.scrollIntoView();
  }
}

// A click on the step that is open already changes no data.
document.addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.closest('.st-key-timeline [class*="-chosen"]')) reveal();
});

/** @param {{data: string}} component Its data is the step that the URL names, if any. */
export default ({ data: step }) => {
  if (step && step !== opened) reveal();
  opened = step;
};
