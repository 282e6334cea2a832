// Reading a form's fields as the JSON that the API takes.
//
// A dotted name nests. An empty field is left out.
//
//   data-with   On a field: it is sent only with the button that has this value.
//   data-split  On a field: a pattern that splits it into a list.
//   data-seen   On a form that edits or removes a thing: that thing's fields, as the page had them.
//
// A field that data-seen names is sent only if it was changed, and then even if it is empty. What
// was seen goes with it, so that the service can refuse to overwrite another person's change.

import { all } from "./dom.js";

/** Return the form's fields, or null if it is an edit that changes nothing. */
export function readFields(form, submitter) {
  const fields = {};
  const seen = JSON.parse(form.dataset.seen ?? "{}");
  const originals = originalControls(form);
  const changed = new Set();
  const unchanged = new Set();

  for (const [index, control] of all("[name]", form).entries()) {
    const value = readControl(control, submitter);
    if (value === undefined) continue;
    const name = control.name.split(".").at(-1);
    if (name in seen && control !== submitter) {
      const original = readControl(originals[index]);
      if (JSON.stringify(value) === JSON.stringify(original)) {
        unchanged.add(name);
        continue;
      }
      changed.add(name);
    } else if (value.length === 0) {
      continue;
    }
    setNested(fields, control.name, value);
  }

  if (unchanged.size && !changed.size) return null;
  for (const name of unchanged) delete seen[name];
  if (form.dataset.seen) fields.seen = seen;
  return fields;
}

/** Return copies of the form's controls, as they were before anything was typed. */
function originalControls(form) {
  const copy = form.cloneNode(true);
  copy.reset();
  return all("[name]", copy);
}

/** Return a control's value, or undefined if it is not to be sent. */
function readControl(control, submitter) {
  const { dataset, type, value } = control;
  if (dataset.with && dataset.with !== submitter?.value) return undefined;
  if (type === "submit") return control === submitter ? value : undefined;
  if (type === "radio") return control.checked ? value : undefined;
  if (type === "checkbox") return readCheckbox(control);
  if (dataset.split) {
    const items = value.split(new RegExp(dataset.split));
    return items.map((item) => item.trim()).filter(Boolean);
  }
  if (value === "") return "";
  if (type === "number") return Number(value);
  if (type === "text") return value.trim();
  return value;
}

/** A box with no value is true or false. Boxes with values make a list of those that are ticked. */
function readCheckbox(checkbox) {
  if (!checkbox.hasAttribute("value")) return checkbox.checked;
  const ticked = all(":checked", checkbox.form).filter((box) => box.name === checkbox.name);
  return ticked.map((box) => box.value);
}

function setNested(fields, dottedName, value) {
  const parents = dottedName.split(".");
  const name = parents.pop();
  let object = fields;
  for (const parent of parents) {
    object[parent] ??= {};
    object = object[parent];
  }
  object[name] = value;
}
