// The snapshot tree: picking two snapshots to compare, and checking one out.

import { openDialog } from "./dialogs.js";
import { all, on, onCapture, one, onUpdate } from "./dom.js";

let pickedId = ""; // The first of the two.
let plainClickPicks = false; // After "Compare…", the second needs no Ctrl.

function showPick() {
  for (const link of all("[data-snapshot]")) {
    link.toggleAttribute("data-picked", link.dataset.snapshot === pickedId);
  }
  const hint = one("#picking");
  const text = pickedId ? "Pick the snapshot to compare it with. Escape cancels." : "";
  if (hint && hint.textContent !== text) hint.textContent = text;
}

function pickFirst(id, { byButton }) {
  pickedId = id;
  plainClickPicks = byButton;
  showPick();
}

function clearPick() {
  pickedId = "";
  plainClickPicks = false;
  showPick();
}

function pickSecond(id) {
  if (id !== pickedId) location.assign(`/snapshots/${pickedId}/diff/${id}`);
  clearPick();
}

onCapture("click", "[data-snapshot]", (link, event) => {
  const isPick = event.ctrlKey || event.metaKey || plainClickPicks;
  if (!isPick || event.defaultPrevented) return;
  event.preventDefault();
  if (pickedId) pickSecond(link.dataset.snapshot);
  else pickFirst(link.dataset.snapshot, { byButton: false });
});

on("click", "[data-compare]", (button) => {
  pickFirst(button.dataset.compare, { byButton: true });
  one("#tree [data-picked]")?.focus();
});

on("dblclick", "[data-snapshot]", (link) => {
  openDialog("checkout", { snapshot: link.dataset.snapshot });
});

addEventListener("keydown", (event) => {
  if (event.key === "Escape") clearPick();
});

onUpdate(showPick);

// On a narrow screen, the details are beneath the tree.
document.addEventListener("navigated", () => {
  const isNarrow = matchMedia("(width < 1100px)").matches;
  if (isNarrow && one("#tree [aria-current]")) {
    one("#panel header")?.scrollIntoView({ block: "nearest" });
  }
});
