// Fitting the evidence table and the rows of tabs to a narrow screen, where they scroll sideways.

import { all, onUpdate } from "./dom.js";

const CHOSEN = ".evidence thead .chosen, :is(.choices, .tabs, .top > nav) > [aria-current]";
const lastChosen = new WeakMap(); // For each row that scrolls.

function countBranchColumns() {
  for (const table of all(".evidence")) {
    table.style.setProperty("--columns", table.rows[0].cells.length - 1);
  }
}

function scrollToChosen() {
  for (const chosen of all(CHOSEN)) {
    const row = chosen.closest(".across, .choices, .tabs, nav");
    if (lastChosen.get(row) === chosen) continue;
    lastChosen.set(row, chosen);
    row.scrollLeft = chosen.offsetLeft + chosen.offsetWidth - row.clientWidth;
  }
}

onUpdate(countBranchColumns);
onUpdate(scrollToChosen);
