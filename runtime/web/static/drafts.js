// Remembering what was typed into a form, so that it comes back after a visit to another view.
//
//   data-dirty  Something was typed into this form, and is not sent yet.

import { all, on, onUpdate } from "./dom.js";

/** The texts of a form's fields, by the form's id. */
export const drafts = new Map();

export const textFields = (within) => all("textarea[name], input[name]:not([type])", within);

on("input", "form[data-api]", (form) => {
  form.dataset.dirty = "";
  if (!form.id || form.dataset.seen) return;
  const texts = textFields(form).map((field) => field.value);
  drafts.set(form.id, texts);
});

onUpdate(() => {
  for (const form of all("form[id]:not([data-dirty])")) {
    const texts = drafts.get(form.id);
    if (!texts) continue;
    form.dataset.dirty = "";
    for (const [index, field] of textFields(form).entries()) {
      field.value = texts[index] ?? field.value;
    }
  }
});
