// Indenting in the editor, and not losing what is unsaved.

import { on, one } from "./dom.js";

let leaving = false;

on("keydown", ".editor textarea", (area, event) => {
  const modified = event.shiftKey || event.ctrlKey || event.metaKey || event.altKey;
  const line = area.value.slice(0, area.selectionStart).split("\n").pop();
  const tab = /^\t/m.test(area.value) ? "\t" : "    ";
  const text = { Tab: !leaving && tab, Enter: `\n${line.match(/^[ \t]*/)[0]}` }[event.key];
  leaving = event.key === "Escape";
  if (!text || modified || event.isComposing) return;
  event.preventDefault();
  document.execCommand("insertText", false, text); // The one way that keeps undo working.
});

addEventListener("beforeunload", (event) => {
  if (one("[data-unsaved][data-dirty]")) event.preventDefault();
});
