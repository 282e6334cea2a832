// Finding, making and listening to elements, for the other scripts.

export const one = (selector, within = document) => within.querySelector(selector);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];

const TOAST_MS = 6000;

/** Call `handle(element, event)` for an event within any element that fits, now or later. */
export function on(type, selector, handle, options) {
  function listener(event) {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  }
  document.addEventListener(type, listener, options);
}

/** Like `on`, but ahead of its handlers, and also for events that do not bubble. */
export function onCapture(type, selector, handle) {
  on(type, selector, handle, { capture: true });
}

/** Call `handle` whenever the page has new content. */
export function onUpdate(handle) {
  document.addEventListener("updated", handle);
}

export function hasModifier(event) {
  return event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
}

export function make(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children);
  return element;
}

/** Show a short message, of texts and links, in the corner for a few seconds. */
export function toast(...content) {
  const message = make("p", { className: "toast" }, ...content);
  if (!message.textContent.trim()) return;
  one("#toasts").append(message);
  setTimeout(() => message.remove(), TOAST_MS);
}
