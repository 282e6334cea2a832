// Every form that writes is sent to the API as JSON.
//
//   data-api     "METHOD /path". A {name} in the path takes that field.
//   data-go      Where to go afterwards. A {name} takes that part of the answer.
//   data-done    What to say afterwards, likewise.
//   data-output  The answer is a tool's result, and is shown.
//   data-at-once It is sent as soon as it appears.
//   data-seen    It edits or removes a thing, and these are that thing's fields as the page showed them.
//
// A dotted name nests. A field is left out if it is empty, or if its data-with names another
// button. With data-split, a pattern, it is a list.
//
// A field that data-seen names is sent only if it was changed, and then even if it is empty. What
// was seen goes with it, so that the service can refuse to overwrite another person's change.

import { all, make, on, one, toast, updated } from "./dom.js";
import { go, refresh } from "./page.js";
import { keepKey, request } from "./session.js";

function valueOf(control, submitter) {
  const { dataset, type, value } = control;
  if (dataset.with && dataset.with !== submitter?.value) return undefined;
  if (type === "submit") return control === submitter ? value : undefined;
  if (type === "radio") return control.checked ? value : undefined;
  if (type === "checkbox" && !control.hasAttribute("value")) return control.checked;
  if (type === "checkbox") return all(":checked", control.form).filter((box) => box.name === control.name).map((box) => box.value);
  if (dataset.split) return value.split(new RegExp(dataset.split)).map((part) => part.trim()).filter(Boolean);
  if (value === "") return "";
  return type === "number" ? Number(value) : type === "text" ? value.trim() : value;
}

/** Null if it is an edit that changes nothing. */
function fieldsOf(form, submitter) {
  const fields = {};
  const seen = JSON.parse(form.dataset.seen ?? "{}");
  const untouched = form.cloneNode(true);
  untouched.reset();
  const originals = all("[name]", untouched);
  const edited = new Set();
  const unedited = new Set();
  for (const [number, control] of all("[name]", form).entries()) {
    const value = valueOf(control, submitter);
    if (value === undefined) continue;
    const path = control.name.split(".");
    const name = path.pop();
    if (name in seen && control !== submitter) {
      const same = JSON.stringify(value) === JSON.stringify(valueOf(originals[number]));
      (same ? unedited : edited).add(name);
      if (same) continue;
    } else if (value.length === 0) {
      continue;
    }
    path.reduce((inner, key) => (inner[key] ??= {}), fields)[name] = value;
  }
  if (unedited.size && !edited.size) return null;
  for (const name of unedited) delete seen[name];
  if (form.dataset.seen) fields.seen = seen;
  return fields;
}

const filled = (text, value) => (text ?? "").replace(/\{(\w+)\}/g, (_, name) => value(name));

// A request whose answer was lost keeps its key, so that sending it again does nothing twice.
const keys = new Map();

export async function send(method, path, fields) {
  const body = method === "POST" ? JSON.stringify(fields) : undefined;
  if (method === "DELETE" && fields?.seen) path += `?seen=${encodeURIComponent(JSON.stringify(fields.seen))}`;
  const same = `${path} ${body}`;
  if (!keys.has(same)) keys.set(same, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  const headers = { "Content-Type": "application/json", "Idempotency-Key": keys.get(same) };
  let response, answer;
  try {
    response = await request(path, { method, headers, body });
    answer = await response.json();
  } catch {
    throw new Error("The service did not answer. Nothing you typed is lost: try again.");
  }
  keys.delete(same);
  if (!response.ok) throw new Error(`${answer.detail} ${answer.hint}`);
  return answer;
}

function complain(form, text) {
  const problem = make("p", { className: "problem", role: "alert" }, text);
  problem.dataset.own = "";
  if (form.matches("[data-seen][data-dirty]") && text.includes("since you read it")) {
    const button = make("button", { type: "button", className: "button" }, "Discard my edits");
    button.dataset.close = "";
    problem.append(" ", button);
  }
  if (form.matches(".stack, .editor, .banner, .runner") && form.isConnected) form.append(problem);
  else toast(text);
  problem.scrollIntoView({ block: "nearest" });
  for (const extra of all("[data-after]", form)) extra.hidden &&= !text.includes(extra.dataset.after);
}

function showOutput(form, result) {
  const verdict = result ? (result.ok ? "✓ It passed" : `✗ It failed, with exit code ${result.exit_code ?? "none"}`) : "Running…";
  const className = result ? (result.ok ? "good" : "bad") : "loading";
  one("output", form).replaceChildren(make("strong", { className }, verdict), make("pre", {}, result?.output ?? ""));
}

function reset(form) {
  delete form.dataset.dirty;
  drafts.delete(form.id);
  for (const problem of all(".problem[data-own]", form)) problem.remove();
  for (const extra of all("[data-after]", form)) extra.hidden = true;
  form.reset();
}

function close(form) {
  form.closest("dialog")?.close();
  if ("once" in form.dataset) form.remove();
}

function discard(form) {
  reset(form);
  close(form);
  refresh();
}

on("submit", "form[data-api]", async (form, event) => {
  event.preventDefault();
  if (form.getAttribute("aria-busy")) return;
  const fields = fieldsOf(form, event.submitter);
  if (!fields) return discard(form);
  const given = { ...fields };
  const [method, template] = form.dataset.api.split(" ");
  const path = filled(template, (name) => (delete fields[name], encodeURIComponent(given[name])));
  for (const problem of all(".problem[data-own]", form)) problem.remove();
  form.setAttribute("aria-busy", "true");
  try {
    if ("output" in form.dataset) showOutput(form, null);
    const answer = await send(method, path, fields);
    if ("output" in form.dataset) {
      showOutput(form, answer);
    } else if (answer.conflicts?.length && !answer.written) {
      throw new Error(`Nothing was written. Your own changes conflict in: ${answer.conflicts.join(", ")}`);
    } else if (answer.untested?.length) {
      const testing = answer.test_command && ` To test it: ${answer.test_command}`;
      complain(form, `It is done, but differs from what was tested, as in: ${answer.untested.slice(0, 10).join(", ")}.${testing}`);
    } else {
      reset(form);
      close(form);
    }
    const said = (name) => answer[name] ?? given[name] ?? "";
    if (answer.session_key) keepKey(answer.session_key);
    if (answer.token) {
      one("#token input").value = answer.token;
      one("#token").showModal();
    }
    toast(filled(form.dataset.done, said));
    if (form.dataset.go) go(filled(form.dataset.go, (name) => encodeURIComponent(said(name))));
    else refresh();
  } catch (error) {
    one("output", form)?.replaceChildren();
    complain(form, error.message);
  } finally {
    form.removeAttribute("aria-busy");
  }
});

// What is typed into a form with an id comes back with the form, after a visit to another view.
export const drafts = new Map();
const TYPED = "textarea[name], input[name]:not([type])";

on("input", "form[data-api]", (form) => {
  form.dataset.dirty = "";
  if (form.id && !form.dataset.seen) drafts.set(form.id, all(TYPED, form).map((control) => control.value));
});

updated(() => {
  for (const form of all("form[id]:not([data-dirty])").filter(({ id }) => drafts.has(id))) {
    form.dataset.dirty = "";
    all(TYPED, form).forEach((control, n) => (control.value = drafts.get(form.id)[n] ?? control.value));
  }
  for (const form of all("form[data-at-once]:not([data-loaded])")) {
    form.dataset.loaded = "";
    form.requestSubmit();
  }
});

on("keydown", "textarea", (area, event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) area.form.requestSubmit();
});

/** Open a dialog, with the fields of `values` filled in. */
export function openDialog(id, values = {}) {
  const dialog = document.getElementById(id);
  if (!dialog) return;
  reset(one("form", dialog));
  for (const control of all("[name]", dialog)) {
    const value = values[control.name];
    if (value !== undefined) control[control.type === "checkbox" ? "checked" : "value"] = value;
  }
  dialog.showModal();
}

on("click", "[data-open]", (button) => {
  const set = [...button.attributes].filter(({ name }) => name.startsWith("data-set-"));
  button.closest("details.menu")?.removeAttribute("open");
  openDialog(button.dataset.open, Object.fromEntries(set.map(({ name, value }) => [name.slice(9), value])));
  // One dialog can serve every row of a list.
  if (button.dataset.seen) one("dialog[open] form").dataset.seen = button.dataset.seen;
});

on("click", "[data-close]", (button) => discard(button.form));

// Escape does not throw away what was typed into a dialog. Its Cancel does.
on("cancel", "dialog", (dialog, event) => {
  if (all(TYPED, dialog).some((control) => control.value !== control.defaultValue && !control.readOnly)) event.preventDefault();
}, { capture: true });

// An open dialog is left as it is, so it may be out of date by the time it closes.
on("close", "dialog", (dialog) => {
  if (dialog.open) return;
  reset(one("form", dialog));
  if (dialog.id !== "token") refresh();
}, { capture: true });

for (const type of ["click", "keydown"]) {
  document.addEventListener(type, (event) => {
    const leaves = (menu) => (type === "click" ? !menu.contains(event.target) : event.key === "Escape");
    for (const menu of all("details.menu[open]").filter(leaves)) menu.open = false;
  });
}
