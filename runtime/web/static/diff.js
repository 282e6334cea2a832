// A diff: the notes on its lines, scrolling to a line, and selecting the text of one side.

import { all, make, on, one, onUpdate } from "./dom.js";
import { drafts } from "./drafts.js";

const DRAFT_PREFIX = "line-note:";

// The line that the URL names is held in view while parts load, until the reader takes over.
let releasedLine = null;

function holdLinkedLineInView() {
  const line = one(".line.wanted");
  if (line && line !== releasedLine) line.scrollIntoView({ block: "center" });
}

/** Tell the styles how many rows each piece has, so that it has its height before it is drawn. */
function reserveHeights() {
  for (const piece of all("[data-rows]:not([style])")) {
    piece.style.setProperty("--rows", piece.dataset.rows);
  }
}

function findRow({ branch, path, line }) {
  const file = all(".file").find(
    ({ dataset }) => dataset.path === path && dataset.branch === branch,
  );
  return file && one(`.line[data-line="${line}"]`, file);
}

/** Show each of the meeting's notes beneath the line that it is about. */
function copyNotesToRows() {
  for (const note of all("#notes > .note:not([data-line='0'])")) {
    const row = findRow(note.dataset);
    if (!row || one(`[data-copy="${note.id}"]`, row)) continue;
    const paragraphs = all(":scope > :is(p, .markdown)", note).map((paragraph) =>
      paragraph.cloneNode(true),
    );
    const copy = make("aside", { className: "note" }, ...paragraphs);
    copy.dataset.own = "";
    copy.dataset.copy = note.id;
    row.insertBefore(copy, one("form", row));
  }
}

function placeOf(row) {
  const { branch, path } = row.closest(".file").dataset;
  return { branch, path, line: row.dataset.line };
}

function noteFormId(row) {
  const { branch, path, line } = placeOf(row);
  return `${DRAFT_PREFIX}${line}:${branch}:${path}`;
}

/** Return the form for a note on `row`, added if need be. Null if this person may not write one. */
function openNoteForm(row) {
  const existing = one("form", row);
  if (existing) return existing;
  const template = one("#line-note");
  if (!template) return null;

  const form = template.content.firstElementChild.cloneNode(true);
  form.id = noteFormId(row);
  form.dataset.own = "";
  const place = placeOf(row);
  for (const input of all("input", form)) input.value = place[input.name];
  one("textarea", form).value = drafts.get(form.id)?.[0] ?? "";
  row.append(form);
  return form;
}

function reopenDraftNotes() {
  for (const formId of drafts.keys()) {
    if (!formId.startsWith(DRAFT_PREFIX)) continue;
    const line = formId.split(":")[1];
    for (const row of all(`.file .line[data-line="${line}"]`)) {
      if (noteFormId(row) === formId) openNoteForm(row);
    }
  }
}

onUpdate(() => {
  reserveHeights();
  copyNotesToRows();
  holdLinkedLineInView();
  reopenDraftNotes();
});

for (const type of ["wheel", "keydown", "pointerdown"]) {
  addEventListener(type, () => {
    releasedLine = one(".line.wanted");
  });
}

on("click", ".file:not([data-branch='']) i.new", (lineNumber) => {
  const form = openNoteForm(lineNumber.closest(".line"));
  form?.elements.text.focus();
});

// The styles keep a selection to the side on which it began.
on("pointerdown", ".file", (file, event) => {
  file.dataset.picked = event.target.closest("del, .old") ? "old" : "new";
});
