// Panning and zooming a drawing, by pointer, wheel, buttons and keys.

import { all, on, one, updated } from "./dom.js";

const READABLE = 0.7; // A drawing that is too large to fit at this scale opens in part.
const views = new WeakMap();
const pointers = new Map();
let dragged = 0;

function apply(canvas, changes) {
  const view = Object.assign(views.get(canvas), changes);
  one(".drawing", canvas).style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
}

function pan(canvas, dx, dy) {
  const { x, y } = views.get(canvas);
  apply(canvas, { x: x + dx, y: y + dy, moved: true });
}

function zoom(canvas, factor, at = [canvas.clientWidth / 2, canvas.clientHeight / 2]) {
  const { x, y, scale } = views.get(canvas);
  const next = Math.min(Math.max(scale * factor, 0.05), 2.5);
  const [left, top] = [x, y].map((offset, axis) => at[axis] - ((at[axis] - offset) * next) / scale);
  apply(canvas, { x: left, y: top, scale: next, moved: true });
}

const origin = (node) => node.transform.baseVal[0].matrix;

function fit(canvas, least) {
  const [width, height] = ["width", "height"].map((side) => one(".drawing", canvas)[side].baseVal.value);
  const scale = Math.max(Math.min(canvas.clientWidth / width, canvas.clientHeight / height, 1.1), least);
  const first = one(".node", canvas);
  const fits = width * scale <= canvas.clientWidth + 1;
  const middle = fits || !first ? width / 2 : origin(first).e + first.getBBox().width / 2;
  const y = Math.max((canvas.clientHeight - height * scale) / 3, 0);
  apply(canvas, { scale, x: canvas.clientWidth / 2 - middle * scale, y, moved: !least });
}

function reveal(canvas, node) {
  const [outer, inner] = [canvas, node].map((element) => element.getBoundingClientRect());
  const shift = (low, high) => (inner[low] >= outer[low] && inner[high] <= outer[high] ? 0 : (outer[low] + outer[high] - inner[low] - inner[high]) / 2);
  const [dx, dy] = [shift("left", "right"), shift("top", "bottom")];
  const { x, y } = views.get(canvas);
  apply(canvas, { x: x + dx, y: y + dy });
}

function arrange() {
  for (const canvas of all(".canvas")) {
    if (!views.has(canvas)) views.set(canvas, {});
    const view = views.get(canvas);
    // The node that was last used, or the root, stays where it is while the layout changes.
    const anchor = view.anchor?.isConnected ? view.anchor : one(".node", canvas);
    const centre = one("[data-centre]", canvas);
    if (!view.moved) fit(canvas, canvas.clientWidth < 500 ? 0.5 : READABLE);
    else if (anchor === view.anchor) pan(canvas, (view.at.e - origin(anchor).e) * view.scale, (view.at.f - origin(anchor).f) * view.scale);
    if (centre && (centre !== view.centre || !view.moved)) reveal(canvas, centre);
    hold(view, anchor);
    view.centre = centre;
  }
}

function hold(view, node) {
  if (node) Object.assign(view, { anchor: node, at: { e: origin(node).e, f: origin(node).f } });
}

updated(arrange);
addEventListener("resize", arrange);

on("click", ".canvas .fold", (fold) => {
  const view = views.get(fold.closest(".canvas"));
  hold(view, fold.closest(".node"));
  view.moved = true;
});

const act = (canvas, name) => (name === "fit" ? fit(canvas, 0) : zoom(canvas, name === "in" ? 1.25 : 0.8));
on("click", "[data-zoom]", (button) => act(button.closest(".canvas"), button.dataset.zoom));

on("keydown", ".canvas", (canvas, event) => {
  const step = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] }[event.key];
  const name = { "+": "in", "=": "in", "-": "out", 0: "fit" }[event.key];
  if (!(step || name) || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  step ? pan(canvas, ...step) : act(canvas, name);
});

on("focusin", ".drawing a", (link) => link.matches(":focus-visible") && reveal(link.closest(".canvas"), link));

function within(canvas, x, y) {
  const { left, top } = canvas.getBoundingClientRect();
  return [x - left, y - top];
}

on("wheel", ".canvas", (canvas, event) => {
  if (event.ctrlKey || event.metaKey) zoom(canvas, Math.exp(-Math.max(-50, Math.min(event.deltaY, 50)) / 200), within(canvas, event.clientX, event.clientY));
  else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(canvas, -event.deltaX, 0);
  else return;
  event.preventDefault();
}, { passive: false });

on("dragstart", ".canvas", (_, event) => event.preventDefault());

on("pointerdown", ".canvas", (canvas, event) => {
  if (event.button === 0) pointers.set(event.pointerId, { canvas, x: event.clientX, y: event.clientY });
  dragged = 0;
});

addEventListener("pointermove", (event) => {
  const last = pointers.get(event.pointerId);
  if (!last) return;
  const [dx, dy] = [event.clientX - last.x, event.clientY - last.y];
  const other = [...pointers.values()].find((pointer) => pointer !== last);
  dragged += Math.hypot(dx, dy);
  if (other) {
    const apart = (x, y) => Math.hypot(x - other.x, y - other.y) || 1;
    zoom(last.canvas, apart(event.clientX, event.clientY) / apart(last.x, last.y), within(last.canvas, other.x, other.y));
  } else if (dragged > 4) {
    pan(last.canvas, dx, dy);
  }
  Object.assign(last, { x: event.clientX, y: event.clientY });
});

for (const type of ["pointerup", "pointercancel"]) addEventListener(type, (event) => pointers.delete(event.pointerId));

// The end of a drag is no click.
on("click", ".drawing", (_, event) => {
  if (dragged <= 4 || !event.detail) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}, { capture: true });
