// Opening and closing dialogs. These attributes go on the button that opens one:
//
//   data-open      The dialog's id.
//   data-set-NAME  A value for its field NAME.
//   data-seen      What its form has seen, so that one dialog can serve every row of a list.
//
// A link that ends in #ID opens that dialog too.

import { all, on, onCapture, one } from "./dom.js";
import { textFields } from "./drafts.js";
import { resetForm } from "./forms.js";
import { refresh } from "./page.js";

const VALUE_PREFIX = "data-set-";

/** Open a dialog, with the fields of `values` filled in. */
export function openDialog(id, values) {
  const dialog = document.getElementById(id);
  if (!dialog) return;
  resetForm(one("form", dialog));
  for (const control of all("[name]", dialog)) {
    const value = values[control.name];
    if (value === undefined) continue;
    if (control.type === "checkbox") control.checked = value;
    else control.value = value;
  }
  dialog.showModal();
}

on("click", "[data-open]", (button) => {
  const values = {};
  for (const { name, value } of button.attributes) {
    if (name.startsWith(VALUE_PREFIX)) values[name.slice(VALUE_PREFIX.length)] = value;
  }
  button.closest("details.menu")?.removeAttribute("open");
  openDialog(button.dataset.open, values);
  if (button.dataset.seen) one("dialog[open] form").dataset.seen = button.dataset.seen;
});

function openLinkedDialog() {
  const id = location.hash.slice(1);
  if (!document.getElementById(id)?.matches("dialog")) return;
  history.replaceState(null, "", location.pathname + location.search);
  one("dialog[open]")?.close();
  openDialog(id, {});
}

openLinkedDialog();
document.addEventListener("navigated", openLinkedDialog);

// Escape does not throw away what was typed into a dialog. Its Cancel does.
onCapture("cancel", "dialog", (dialog, event) => {
  const wasTypedInto = (field) => field.value !== field.defaultValue && !field.readOnly;
  if (textFields(dialog).some(wasTypedInto)) event.preventDefault();
});

// A refresh leaves an open dialog as it is, so it may be out of date by the time it closes.
onCapture("close", "dialog", (dialog) => {
  if (dialog.open) return;
  resetForm(one("form", dialog));
  if (dialog.id !== "token") refresh();
});
