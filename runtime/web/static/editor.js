// The file editor: indenting, and a warning before unsaved edits are lost.

import { hasModifier, on, one } from "./dom.js";

let lastKeyWasEscape = false; // Escape and then Tab moves the focus on.

/** Return the text that `key` inserts, or "" to leave the key to the browser. */
function textFor(key, textarea) {
  if (key === "Tab" && !lastKeyWasEscape) {
    const usesTabs = /^\t/m.test(textarea.value);
    return usesTabs ? "\t" : "    ";
  }
  if (key === "Enter") {
    const line = textarea.value.slice(0, textarea.selectionStart).split("\n").pop();
    const indentation = line.match(/^[ \t]*/)[0];
    return `\n${indentation}`;
  }
  return "";
}

on("keydown", ".editor textarea", (textarea, event) => {
  const text = textFor(event.key, textarea);
  lastKeyWasEscape = event.key === "Escape";
  if (!text || hasModifier(event) || event.isComposing) return;
  event.preventDefault();
  document.execCommand("insertText", false, text); // The one way that keeps undo working.
});

addEventListener("beforeunload", (event) => {
  if (one("[data-unsaved][data-dirty]")) event.preventDefault();
});
