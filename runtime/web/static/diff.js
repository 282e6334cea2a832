// A diff: notes on its lines, going to one, and selecting one side.

import { all, on, one, updated } from "./dom.js";
import { drafts } from "./forms.js";

let arrivedAt = null; // The line that a link named, once the reader has taken over from there.

for (const type of ["wheel", "keydown", "pointerdown"]) addEventListener(type, () => (arrivedAt = one(".line.wanted")));

updated(() => {
  for (const piece of all("[data-rows]:not([style])")) piece.style.setProperty("--rows", piece.dataset.rows);
  for (const note of all("#notes > .note:not([data-line='0'])")) {
    const { branch, path, line } = note.dataset;
    const file = all(".file").find((f) => f.dataset.path === path && f.dataset.branch === branch);
    const row = file && one(`.line[data-line="${line}"]`, file);
    if (!row || one(`[data-copy="${note.id}"]`, row)) continue;
    const copy = document.createElement("aside");
    copy.className = "note";
    Object.assign(copy.dataset, { own: "", copy: note.id });
    copy.append(...all(":scope > p", note).map((part) => part.cloneNode(true)));
    row.insertBefore(copy, one("form", row));
  }
  const wanted = one(".line.wanted");
  if (wanted && wanted !== arrivedAt) wanted.scrollIntoView({ block: "center" });
});

const draftId = ({ branch, path }, line) => `line-note:${line}:${branch}:${path}`;

function formOn(row) {
  const form = one("form", row) ?? one("#line-note")?.content.firstElementChild.cloneNode(true);
  if (!form || form.isConnected) return form;
  const place = { ...row.closest(".file").dataset, line: row.dataset.line };
  for (const input of all("input", form)) input.value = place[input.name];
  Object.assign(form, { id: draftId(place, place.line) }).dataset.own = "";
  one("textarea", form).value = drafts.get(form.id)?.[0] ?? "";
  return row.appendChild(form);
}

on("click", ".file:not([data-branch='']) i.new", (number) => formOn(number.closest(".line"))?.elements.text.focus());

updated(() => {
  for (const id of [...drafts.keys()].filter((key) => key.startsWith("line-note:"))) {
    const line = id.split(":")[1];
    all(`.file .line[data-line="${line}"]`).filter((row) => draftId(row.closest(".file").dataset, line) === id).forEach(formOn);
  }
});

on("pointerdown", ".file", (file, event) => {
  file.dataset.picked = event.target.closest("del, .old") ? "old" : "new";
});
