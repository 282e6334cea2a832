// Loading: the page again, another view of the same run or meeting, and parts on demand.

import { all, make, on, one, toast } from "./dom.js";
import { morphChildren } from "./morph.js";
import { request } from "./session.js";
import { localise } from "./times.js";

const PAUSE = 250; // Between two refreshes, in milliseconds, and no less than the last one took.
let latest = 0;
let navigating = false;
let refreshing = false;
let again = false;
let shownAt = location.href;

async function load(url) {
  const response = await request(url, { headers: { Accept: "text/html" } });
  if (response.redirected) location.assign(`/sign-in?next=${encodeURIComponent(location.pathname + location.search)}`);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok || response.redirected) throw new Error(one("#problem", page)?.textContent ?? "The service did not answer.");
  localise(page);
  return page;
}

async function show(url, leaving) {
  const mine = ++latest;
  const page = await load(url);
  if (mine !== latest) return false;
  // After an upgrade, the page needs its new scripts.
  if (one("script[type=module]", page).getAttribute("src") !== one("script[type=module]").getAttribute("src") && !one("[data-dirty]")) location.assign(url);
  document.title = page.title;
  morphChildren(document.body, page.body, leaving);
  return true;
}

export async function refresh() {
  again = true;
  if (refreshing) return;
  refreshing = true;
  try {
    while (again && !navigating) {
      again = false;
      const began = performance.now();
      // A failure shows as a lost connection, whose return refreshes the page.
      if (await show(location.href, false).catch(() => false)) settle();
      await new Promise((done) => setTimeout(done, Math.max(PAUSE, performance.now() - began)));
    }
  } finally {
    refreshing = false;
  }
}

const place = (url) => url.pathname.split("/").slice(0, 3).join("/");

/** Within one run or meeting the page stays, and with it whatever was typed. */
export async function go(target, remember = true) {
  const url = new URL(target, location.href);
  if (place(url) !== place(location) || !one("#top")) return location.assign(url);
  const editing = one("[data-unsaved][data-dirty]");
  if (editing && !confirm("Leave without saving your edits?")) {
    if (!remember) history.pushState(null, "", shownAt); // The browser has gone back already.
    return;
  }
  if (editing) delete editing.dataset.dirty;
  navigating = true;
  document.documentElement.setAttribute("aria-busy", "true");
  try {
    if (!(await show(url, true))) return;
    if (remember && url.href !== location.href) history.pushState(null, "", url);
    shownAt = location.href;
    settle();
    document.dispatchEvent(new Event("navigated"));
    if (url.hash) document.getElementById(url.hash.slice(1))?.scrollIntoView({ block: "nearest" });
  } catch (error) {
    toast(error.message);
  } finally {
    navigating = false;
    document.documentElement.removeAttribute("aria-busy");
    if (again) refresh();
  }
}

on("click", "a[href]:not([download])", (link, event) => {
  const href = link.getAttribute("href");
  const plain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey || event.defaultPrevented);
  if (!plain || href.startsWith("#") || place(new URL(href, location.href)) !== place(location)) return;
  event.preventDefault();
  link.closest("details.menu")?.removeAttribute("open");
  go(href);
});

on("submit", "form[action]", (form, event) => {
  event.preventDefault();
  const fields = [...new FormData(form)].filter(([, value]) => value);
  go(`${form.getAttribute("action")}?${new URLSearchParams(fields)}`);
});

addEventListener("popstate", () => one("#top") && go(location.href, false));

async function fill(part) {
  const src = (part.dataset.loaded = part.dataset.src);
  part.setAttribute("aria-busy", "true");
  try {
    const page = await load(src);
    if (part.dataset.loaded !== src) return;
    await new Promise((done) => setTimeout(done)); // Parsing it was long enough for one task.
    if (one(":scope > .loading, :scope > .unfold", part)) part.replaceChildren(...page.body.childNodes);
    else morphChildren(part, page.body, false);
  } catch (error) {
    const retry = make("button", { className: "button retry" }, "Try again");
    part.replaceChildren(make("p", { className: "problem" }, `This did not load. ${error.message} `, retry));
  }
  part.removeAttribute("aria-busy");
  settle();
}

const near = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting) continue;
      near.unobserve(target);
      if (target.dataset.loaded !== target.dataset.src) fill(target);
    }
  },
  { rootMargin: "600px" },
);

on("click", "button.unfold, button.retry", (button) => fill(button.closest("[data-src]")));

/** Call this after the content has changed. */
export function settle() {
  localise(document);
  for (const part of all("[data-src]:not([data-asked])")) {
    if (part.dataset.loaded !== part.dataset.src) near.observe(part);
  }
  const due = one("#top .due")?.textContent;
  document.title = (due ? `(${due}) ` : "") + document.title.replace(/^\(\d+\) /, "");
  document.dispatchEvent(new Event("updated"));
}
