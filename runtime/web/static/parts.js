// Parts of a page that are fetched when they come into view, and again when their URL changes.
//
//   data-src     The part's URL.
//   data-loaded  The URL that was last fetched for it.
//   data-asked   It is fetched only when its button is pressed.

import { all, make, on, one, onUpdate } from "./dom.js";
import { morphChildren } from "./morph.js";
import { announceUpdate, fetchHtml } from "./page.js";

const isOutdated = (part) => part.dataset.loaded !== part.dataset.src;
const nextTask = () => new Promise((resolve) => setTimeout(resolve));

async function loadPart(part) {
  const url = part.dataset.src;
  part.dataset.loaded = url;
  part.setAttribute("aria-busy", "true");
  try {
    const { body } = await fetchHtml(url);
    if (part.dataset.loaded !== url) return; // A later load has overtaken this one.
    await nextTask(); // Parsing took long enough: let the browser respond in between.
    const hasPlaceholder = one(":scope > .loading, :scope > .unfold", part);
    if (hasPlaceholder) part.replaceChildren(...body.childNodes);
    else morphChildren(part, body);
  } catch (error) {
    const text = `This did not load. ${error.message} `;
    const retry = make("button", { className: "button retry" }, "Try again");
    part.replaceChildren(make("p", { className: "problem" }, text, retry));
  }
  part.removeAttribute("aria-busy");
  announceUpdate();
}

function loadVisibleParts(entries) {
  for (const entry of entries) {
    if (!entry.isIntersecting) continue;
    observer.unobserve(entry.target);
    if (isOutdated(entry.target)) loadPart(entry.target);
  }
}

const observer = new IntersectionObserver(loadVisibleParts, { rootMargin: "600px" });

onUpdate(() => {
  for (const part of all("[data-src]:not([data-asked])")) {
    if (isOutdated(part)) observer.observe(part);
  }
});

on("click", "button.unfold, button.retry", (button) => loadPart(button.closest("[data-src]")));
