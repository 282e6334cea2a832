// Sending the forms that write to the API, and showing the answer. fields.js says what is sent.
//
//   data-api      "METHOD /path". A {name} in the path takes that field.
//   data-go       Where to go afterwards. A {name} takes that part of the answer.
//   data-done     What to say afterwards, likewise.
//   data-keep     What was typed stays in the form, to be sent again.
//   data-at-once  The form is sent as soon as it appears.
//   data-once     The form is removed once it is sent or cancelled.
//   data-after    On a hidden field: it appears after a refusal that has this in `confirm_with`.
//   data-close    On a button: it discards what was typed.

import { callApi } from "./api.js";
import { isDelivery, showDelivery } from "./delivery.js";
import { all, make, on, one, onUpdate, toast } from "./dom.js";
import { drafts } from "./drafts.js";
import { readFields } from "./fields.js";
import { navigate, refresh } from "./page.js";
import { storeSessionKey } from "./session.js";

const HAS_ROOM_FOR_A_PROBLEM = ".stack, .editor, .banner, .command";

/** Replace each {name} in `template` with `lookUp(name)`. */
function fillIn(template, lookUp) {
  return (template ?? "").replace(/\{(\w+)\}/g, (_, name) => lookUp(name));
}

/** Return a refusal's text and links, or else `text`. A link leaves this form as it is typed. */
function problemContent(text, refusal) {
  if (!refusal.shown) return [text];
  return refusal.shown.map((piece) =>
    piece.page ? make("a", { href: piece.page, target: "_blank" }, piece.text) : piece.text,
  );
}

function showProblem(form, text, refusal = {}) {
  const content = problemContent(text, refusal);
  const problem = make("p", { className: "problem", role: "alert" }, ...content);
  problem.dataset.own = "";
  const isBlocked = refusal.error === "conflict" && !refusal.confirm_with;
  if (isBlocked && form.matches("[data-seen][data-dirty]")) {
    const button = make("button", { type: "button", className: "button" }, "Discard my edits");
    button.dataset.close = "";
    problem.append(" ", button);
  }
  if (form.matches(HAS_ROOM_FOR_A_PROBLEM) && form.isConnected) form.append(problem);
  else toast(...content);
  problem.scrollIntoView({ block: "nearest" });
  for (const field of all("[data-after]", form)) {
    if (refusal.confirm_with?.includes(field.dataset.after)) field.hidden = false;
  }
}

function clearProblems(form) {
  for (const problem of all(".problem[data-own]", form)) problem.remove();
}

export function resetForm(form) {
  delete form.dataset.dirty;
  drafts.delete(form.id);
  clearProblems(form);
  for (const field of all("[data-after]", form)) field.hidden = true;
  form.reset();
}

function closeForm(form) {
  resetForm(form);
  form.closest("dialog")?.close();
  if ("once" in form.dataset) form.remove();
}

function discardForm(form) {
  closeForm(form);
  refresh();
}

/** Call the form's route. A field that goes into the path is left out of the body. */
function sendFields(form, fields) {
  const [method, template] = form.dataset.api.split(" ");
  const body = { ...fields };
  const path = fillIn(template, (name) => {
    delete body[name];
    return encodeURIComponent(fields[name]);
  });
  return callApi(method, path, body);
}

function showAnswer(form, answer) {
  if (isDelivery(answer)) showDelivery(answer);
  if (!("keep" in form.dataset)) closeForm(form);
  if (answer.token) {
    one("#token input").value = answer.token;
    one("#token").showModal();
  }
}

/** Do what the form's data-done and data-go say. */
function moveOn(form, fields, answer) {
  const lookUp = (name) => answer[name] ?? fields[name] ?? "";
  toast(fillIn(form.dataset.done, lookUp));
  if (form.dataset.go)
    navigate(fillIn(form.dataset.go, (name) => encodeURIComponent(lookUp(name))));
  else refresh();
}

on("submit", "form[data-api]", async (form, event) => {
  event.preventDefault();
  if (form.getAttribute("aria-busy")) return;
  const fields = readFields(form, event.submitter);
  if (!fields) {
    discardForm(form);
    return;
  }
  clearProblems(form);
  form.setAttribute("aria-busy", "true");
  try {
    const answer = await sendFields(form, fields);
    if (answer.session_key) storeSessionKey(answer.session_key);
    showAnswer(form, answer);
    moveOn(form, fields, answer);
  } catch (error) {
    showProblem(form, error.message, error.cause);
  } finally {
    form.removeAttribute("aria-busy");
  }
});

on("click", "[data-close]", (button) => discardForm(button.form));

on("keydown", "textarea", (textarea, event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) textarea.form.requestSubmit();
});

onUpdate(() => {
  for (const form of all("form[data-at-once]:not([data-loaded])")) {
    form.dataset.loaded = "";
    form.requestSubmit();
  }
});
