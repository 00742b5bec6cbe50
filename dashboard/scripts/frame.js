// On every page: keeps who is acting, makes a double click on one of Streamlit's buttons count once, and mends links.

import { around } from "./dom.js";

let cookie = "";

// Tabs share the cookie, so each writes its own person again just before it reloads.
for (const name of ["focus", "beforeunload", "pagehide"]) addEventListener(name, remember);

addEventListener(
  "click",
  (event) => {
    // The second click can also land beside the dialog that the first has opened, which would close it.
    const isBesideDialog = document.querySelector(".stDialog") && !around(event, '[role="dialog"]');
    const isOnButton = around(event, ".stButton, .stFormSubmitButton, .stSidebar :is(a, summary)");
    if (event.detail < 2 || !(isOnButton || isBesideDialog)) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

// On a phone the sidebar covers the page, and Streamlit closes it only for the links of its own navigation.
addEventListener("click", (event) => {
  if (innerWidth >= 768 || !around(event, '[data-testid="stSidebarUserContent"] a')) return;
  /** @type {HTMLElement | null} */ (document.querySelector('[data-testid="stSidebarCollapseButton"] button'))?.click();
});

// Streamlit follows a link in up to three steps, and Back would stop at each. One thing that a person does is one step.
const [push, replace] = [history.pushState.bind(history), history.replaceState.bind(history)];
let step = "open";
for (const name of ["click", "keydown", "input"]) addEventListener(name, () => (step = "open"), { capture: true });
addEventListener("popstate", (event) => (step = event.isTrusted ? "back" : "taken"));
history.pushState = (state, title, url) => {
  (step === "open" ? push : history.replaceState)(state, title, url);
  if (step === "open") step = "taken";
};
// After Back, it drops from the URL each filter that the page left behind has too. Told again, it keeps them.
history.replaceState = (state, title, url) => {
  const kept = new URL(url ?? "", location.href).searchParams;
  const drops = [...new URLSearchParams(location.search).keys()].some((key) => !kept.has(key));
  if (step === "back" && drops) setTimeout(() => dispatchEvent(new PopStateEvent("popstate")));
  else replace(state, title, url);
};

function remember() {
  // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API is too late for a page that is unloading.
  if (cookie) document.cookie = cookie;
}

/** @param {{data: {cookie: string, person: string | null}}} component */
export default function ({ data }) {
  cookie = data.person ? `${data.cookie}=${encodeURIComponent(data.person)}; Path=/; SameSite=Lax` : "";
  remember();
}
