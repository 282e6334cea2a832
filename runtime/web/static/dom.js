// Helpers that the other modules share.

export const one = (selector, within = document) => within.querySelector(selector);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];

/** Call `handle(element, event)` for an event within any element that fits, now or later. */
export function on(type, selector, handle, options) {
  const listener = (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  };
  document.addEventListener(type, listener, options);
}

/** Call `handle` whenever the page has new content. */
export const updated = (handle) => document.addEventListener("updated", handle);

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function toast(text) {
  if (!text.trim()) return;
  const shown = make("p", { className: "toast" }, text);
  one("#toasts").append(shown);
  setTimeout(() => shown.remove(), 6000);
}
