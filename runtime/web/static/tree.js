// Picking two snapshots to compare, and checking one out.

import { all, on, one, updated } from "./dom.js";
import { openDialog } from "./forms.js";

let first = "";
let waiting = false; // For any click, and not only one with Ctrl.

function mark() {
  for (const link of all("[data-snapshot]")) link.toggleAttribute("data-picked", link.dataset.snapshot === first);
  const hint = one("#picking");
  const text = first ? "Pick the snapshot to compare it with. Escape cancels." : "";
  if (hint && hint.textContent !== text) hint.textContent = text;
}

function pick(id, anyClick) {
  if (first && first !== id) location.assign(`/snapshots/${first}/diff/${id}`);
  first = first ? "" : id;
  waiting = Boolean(first) && anyClick;
  mark();
}

on("click", "[data-snapshot]", (link, event) => {
  if (!(event.ctrlKey || event.metaKey || waiting) || event.defaultPrevented) return;
  event.preventDefault();
  pick(link.dataset.snapshot, false);
}, { capture: true });

on("click", "[data-compare]", (button) => {
  first = "";
  pick(button.dataset.compare, true);
  one("#tree [data-picked]")?.focus();
});

on("dblclick", "[data-snapshot]", (link) => openDialog("checkout", { snapshot: link.dataset.snapshot }));

addEventListener("keydown", (event) => event.key === "Escape" && first && pick(first));
updated(mark);

// On a narrow screen, the details are beneath the tree.
document.addEventListener("navigated", () => {
  if (one("#tree [aria-current]") && matchMedia("(width < 1100px)").matches) one("#panel header")?.scrollIntoView({ block: "nearest" });
});
