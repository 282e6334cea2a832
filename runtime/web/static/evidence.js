// On a narrow screen, bring the chosen branch or tab into view among its siblings.

import { all, updated } from "./dom.js";

const seen = new WeakMap();

updated(() => {
  for (const table of all(".evidence")) table.style.setProperty("--columns", table.rows[0].cells.length - 1);
  for (const chosen of all(".evidence thead .chosen, :is(.choices, .tabs, .top > nav) > [aria-current]")) {
    const strip = chosen.closest(".across, .choices, .tabs, nav");
    if (seen.get(strip) !== chosen) strip.scrollLeft = chosen.offsetLeft + chosen.offsetWidth - strip.clientWidth;
    seen.set(strip, chosen);
  }
});
