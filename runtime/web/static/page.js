// Loading a page in place: the same page again, or another view of the same run or meeting.

import { all, hasModifier, on, one, toast } from "./dom.js";
import { morphChildren } from "./morph.js";
import { request } from "./session.js";
import { localiseTimes } from "./times.js";

const MIN_PAUSE_MS = 250; // Between two refreshes. A slow one is followed by a pause as long.

let latestLoad = 0;
let navigating = false;
let refreshing = false;
let refreshWanted = false;
let shownUrl = location.href;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const scriptUrl = (page) => one("script[type=module]", page).getAttribute("src");

/** Fetch and parse a page or a part. If the session has ended, go to the sign-in page. */
export async function fetchHtml(url) {
  const response = await request(url, { headers: { Accept: "text/html" } });
  // Renewing one's own token ends the session, and the new token must be seen first.
  if (response.redirected && !one("#token[open], dialog form[aria-busy]")) {
    const here = location.pathname + location.search;
    location.assign(`/sign-in?next=${encodeURIComponent(here)}`);
  }
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok || response.redirected) {
    throw new Error(one("#problem", page)?.textContent ?? "The service did not answer.");
  }
  localiseTimes(page);
  return page;
}

/** Show the page at `url`. Return false if a later load has overtaken this one. */
async function show(url, { leaving }) {
  latestLoad += 1;
  const thisLoad = latestLoad;
  const page = await fetchHtml(url);
  if (thisLoad !== latestLoad) return false;

  const serviceWasUpgraded = scriptUrl(page) !== scriptUrl(document);
  if (serviceWasUpgraded && !one("[data-dirty]")) location.assign(url);
  document.title = page.title;
  morphChildren(document.body, page.body, { leaving });
  return true;
}

/** Tell the other scripts that the content has changed. */
export function announceUpdate() {
  localiseTimes(document);
  const title = document.title.replace(/^\(\d+\) /, "");
  const waitingCount = one("#top .due")?.textContent;
  document.title = waitingCount ? `(${waitingCount}) ${title}` : title;
  document.dispatchEvent(new Event("updated"));
}

/** Load this page again. Calls that come during a refresh add up to one more. */
export async function refresh() {
  refreshWanted = true;
  if (refreshing) return;
  refreshing = true;
  try {
    while (refreshWanted && !navigating) {
      refreshWanted = false;
      const start = performance.now();
      // A failure shows as a lost connection, whose return refreshes the page.
      const shown = await show(location.href, { leaving: false }).catch(() => false);
      if (shown) announceUpdate();
      await sleep(Math.max(MIN_PAUSE_MS, performance.now() - start));
    }
  } finally {
    refreshing = false;
  }
}

/** Whether `url` starts as this page's does, such as with /runs/ID. */
function isSameSection(url) {
  const section = ({ pathname }) => pathname.split("/").slice(0, 3).join("/");
  return section(url) === section(location);
}

/** Ask before unsaved edits are dropped. */
function mayLeave() {
  const editor = one("[data-unsaved][data-dirty]");
  if (!editor) return true;
  if (!confirm("Leave without saving your edits?")) return false;
  delete editor.dataset.dirty;
  return true;
}

/** Make the search boxes and filters show the new URL's values, in the place of what was typed. */
function resetQueryForms(oldUrl, url) {
  const hasChanged = ({ name }) => oldUrl.searchParams.get(name) !== url.searchParams.get(name);
  for (const form of all("form[action]")) {
    if (all("[name]", form).some(hasChanged)) form.reset();
  }
}

/** Go to `target`. Within one run or meeting the page stays, and with it whatever was typed. */
export async function navigate(target, { fromHistory = false } = {}) {
  const url = new URL(target, location.href);
  if (!isSameSection(url) || !one("#top")) {
    location.assign(url);
    return;
  }
  if (!mayLeave()) {
    if (fromHistory) history.pushState(null, "", shownUrl); // The browser has gone back already.
    return;
  }
  navigating = true;
  document.documentElement.setAttribute("aria-busy", "true");
  try {
    const shown = await show(url, { leaving: true });
    if (!shown) return;
    if (!fromHistory && url.href !== location.href) history.pushState(null, "", url);
    resetQueryForms(new URL(shownUrl), url);
    shownUrl = location.href;
    announceUpdate();
    document.dispatchEvent(new Event("navigated"));
    if (url.hash) document.getElementById(url.hash.slice(1))?.scrollIntoView({ block: "nearest" });
  } catch (error) {
    toast(error.message);
  } finally {
    navigating = false;
    document.documentElement.removeAttribute("aria-busy");
    if (refreshWanted) refresh();
  }
}

on("click", "a[href]:not([download])", (link, event) => {
  if (hasModifier(event) || event.defaultPrevented || link.getAttribute("target")) return;
  const href = link.getAttribute("href");
  if (href.startsWith("#") || !isSameSection(new URL(href, location.href))) return;
  event.preventDefault();
  link.closest("details.menu")?.removeAttribute("open");
  navigate(href);
});

// A form with an action only reads, as a search does. Those that write are in forms.js.
on("submit", "form[action]", (form, event) => {
  event.preventDefault();
  const filledFields = [...new FormData(form)].filter(([, value]) => value);
  navigate(`${form.getAttribute("action")}?${new URLSearchParams(filledFields)}`);
});

addEventListener("popstate", () => {
  if (one("#top")) navigate(location.href, { fromHistory: true });
});
