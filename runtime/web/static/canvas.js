// Panning and zooming a drawing, by pointer, wheel, buttons and keys.

import { all, on, onCapture, one, onUpdate } from "./dom.js";

const MIN_SCALE = 0.05;
const MAX_SCALE = 2.5;
const MAX_FITTED_SCALE = 1.1;
// A drawing that is too large to fit at a readable scale opens in part.
const READABLE_SCALE = 0.7;
const READABLE_SCALE_ON_PHONE = 0.5;
const PHONE_WIDTH = 500;
const DRAG_THRESHOLD = 4; // In pixels. A shorter movement is a click.
const PAN_KEYS = {
  ArrowLeft: { dx: 80, dy: 0 },
  ArrowRight: { dx: -80, dy: 0 },
  ArrowUp: { dx: 0, dy: 80 },
  ArrowDown: { dx: 0, dy: -80 },
};
const ZOOM_KEYS = { "+": "in", "=": "in", "-": "out", 0: "fit" };

// Each canvas has a view:
//   x, y, scale     Where the drawing is.
//   moved           Whether the person has panned or zoomed it.
//   anchor          The node that stays where it is on the screen while the layout changes.
//   anchorPosition  Where that node was in the drawing.
//   centre          The node that the server last asked to have in view.
const views = new WeakMap();
const pointers = new Map(); // Those that are down, by id.
let dragDistance = 0;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function setView(canvas, changes) {
  const { x, y, scale } = Object.assign(views.get(canvas), changes);
  one(".drawing", canvas).style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
}

function pan(canvas, dx, dy) {
  const { x, y } = views.get(canvas);
  setView(canvas, { x: x + dx, y: y + dy, moved: true });
}

/** Zoom by `factor`, and keep `point` of the canvas still. */
function zoom(canvas, factor, point) {
  const view = views.get(canvas);
  const scale = clamp(view.scale * factor, MIN_SCALE, MAX_SCALE);
  const x = point.x - ((point.x - view.x) * scale) / view.scale;
  const y = point.y - ((point.y - view.y) * scale) / view.scale;
  setView(canvas, { x, y, scale, moved: true });
}

function positionOf(node) {
  const { matrix } = node.transform.baseVal[0];
  return { x: matrix.e, y: matrix.f };
}

function pointOnCanvas(canvas, clientX, clientY) {
  const { left, top } = canvas.getBoundingClientRect();
  return { x: clientX - left, y: clientY - top };
}

/** Return the view that shows the whole drawing or, if that needs under `minScale`, its root. */
function fittedView(canvas, minScale) {
  const drawing = one(".drawing", canvas);
  const width = drawing.width.baseVal.value;
  const height = drawing.height.baseVal.value;
  const wholeScale = Math.min(canvas.clientWidth / width, canvas.clientHeight / height);
  const scale = clamp(wholeScale, minScale, MAX_FITTED_SCALE);

  const root = one(".node", canvas);
  const isTooWide = width * scale > canvas.clientWidth + 1;
  const middle = isTooWide && root ? positionOf(root).x + root.getBBox().width / 2 : width / 2;
  const x = canvas.clientWidth / 2 - middle * scale;
  const y = Math.max((canvas.clientHeight - height * scale) / 3, 0);
  return { x, y, scale };
}

/** Centre `node`, along each axis on which it sticks out of the canvas. */
function reveal(canvas, node) {
  const outer = canvas.getBoundingClientRect();
  const inner = node.getBoundingClientRect();
  function shift(start, end) {
    if (inner[start] >= outer[start] && inner[end] <= outer[end]) return 0;
    return (outer[start] + outer[end] - inner[start] - inner[end]) / 2;
  }
  const { x, y } = views.get(canvas);
  setView(canvas, { x: x + shift("left", "right"), y: y + shift("top", "bottom") });
}

function setAnchor(view, node) {
  view.anchor = node;
  view.anchorPosition = positionOf(node);
}

/** Place a drawing whose content or canvas may have changed. */
function placeDrawing(canvas) {
  if (!views.has(canvas)) views.set(canvas, {});
  const view = views.get(canvas);
  const anchor = view.anchor?.isConnected ? view.anchor : one(".node", canvas);
  if (!view.moved) {
    const isPhone = canvas.clientWidth < PHONE_WIDTH;
    setView(canvas, fittedView(canvas, isPhone ? READABLE_SCALE_ON_PHONE : READABLE_SCALE));
  } else if (anchor === view.anchor) {
    const before = view.anchorPosition;
    const after = positionOf(anchor);
    pan(canvas, (before.x - after.x) * view.scale, (before.y - after.y) * view.scale);
  }
  if (anchor) setAnchor(view, anchor);

  const centre = one("[data-centre]", canvas);
  if (centre && (centre !== view.centre || !view.moved)) reveal(canvas, centre);
  view.centre = centre;
}

function placeDrawings() {
  for (const canvas of all(".canvas")) placeDrawing(canvas);
}

/** Zoom "in", "out" or to "fit". */
function zoomStep(canvas, step) {
  if (step === "fit") {
    setView(canvas, { ...fittedView(canvas, 0), moved: true });
    return;
  }
  const middle = { x: canvas.clientWidth / 2, y: canvas.clientHeight / 2 };
  zoom(canvas, step === "in" ? 1.25 : 0.8, middle);
}

function onWheel(canvas, event) {
  if (event.ctrlKey || event.metaKey) {
    event.preventDefault();
    const factor = Math.exp(-clamp(event.deltaY, -50, 50) / 200);
    zoom(canvas, factor, pointOnCanvas(canvas, event.clientX, event.clientY));
  } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    event.preventDefault();
    pan(canvas, -event.deltaX, 0);
  }
}

/** Zoom around the finger that rests, by how much the other one has moved away from it. */
function pinch(resting, moving, event) {
  const distanceTo = (x, y) => Math.hypot(x - resting.x, y - resting.y) || 1;
  const factor = distanceTo(event.clientX, event.clientY) / distanceTo(moving.x, moving.y);
  zoom(moving.canvas, factor, pointOnCanvas(moving.canvas, resting.x, resting.y));
}

onUpdate(placeDrawings);
addEventListener("resize", placeDrawings);

on("click", ".canvas .fold", (fold) => {
  const view = views.get(fold.closest(".canvas"));
  setAnchor(view, fold.closest(".node"));
  view.moved = true;
});

on("click", "[data-zoom]", (button) => zoomStep(button.closest(".canvas"), button.dataset.zoom));

on("keydown", ".canvas", (canvas, event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key in PAN_KEYS) {
    event.preventDefault();
    const { dx, dy } = PAN_KEYS[event.key];
    pan(canvas, dx, dy);
  } else if (event.key in ZOOM_KEYS) {
    event.preventDefault();
    zoomStep(canvas, ZOOM_KEYS[event.key]);
  }
});

on("focusin", ".drawing a", (link) => {
  if (link.matches(":focus-visible")) reveal(link.closest(".canvas"), link);
});

on("wheel", ".canvas", onWheel, { passive: false });

on("dragstart", ".canvas", (_, event) => event.preventDefault());

on("pointerdown", ".canvas", (canvas, event) => {
  dragDistance = 0;
  if (event.button !== 0) return;
  pointers.set(event.pointerId, { canvas, x: event.clientX, y: event.clientY });
});

addEventListener("pointermove", (event) => {
  const pointer = pointers.get(event.pointerId);
  if (!pointer) return;
  const dx = event.clientX - pointer.x;
  const dy = event.clientY - pointer.y;
  dragDistance += Math.hypot(dx, dy);
  const otherPointer = [...pointers.values()].find((other) => other !== pointer);
  if (otherPointer) pinch(otherPointer, pointer, event);
  else if (dragDistance > DRAG_THRESHOLD) pan(pointer.canvas, dx, dy);
  pointer.x = event.clientX;
  pointer.y = event.clientY;
});

for (const type of ["pointerup", "pointercancel"]) {
  addEventListener(type, (event) => pointers.delete(event.pointerId));
}

// The end of a drag is no click.
onCapture("click", ".drawing", (_, event) => {
  const isFromKeyboard = event.detail === 0;
  if (isFromKeyboard || dragDistance <= DRAG_THRESHOLD) return;
  event.preventDefault();
  event.stopImmediatePropagation();
});
