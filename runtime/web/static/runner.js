// Showing the result of a command in a person's folder, and marking it stale when that changes.
//
//   data-tree  On the form: the folder's files as they are now.

import { all, make, one, onUpdate } from "./dom.js";

/** The files that each form's last command began on. */
const testedTrees = new WeakMap();

export function showRunning(form) {
  testedTrees.set(form, form.dataset.tree);
  one("output", form).replaceChildren(make("strong", { className: "loading" }, "Running…"));
}

export function showResult(form, result) {
  const failed = `✗ It failed, with exit code ${result.exit_code ?? "none"}`;
  const className = `if-current ${result.ok ? "good" : "bad"}`;
  const stale = `Stale: the files have changed since it ${result.ok ? "passed" : "failed"}`;
  one("output", form).replaceChildren(
    make("strong", { className }, result.ok ? "✓ It passed" : failed),
    make("strong", { className: "if-stale" }, stale),
    make("pre", {}, result.output),
  );
}

onUpdate(() => {
  for (const form of all("form[data-tree]")) {
    one("output", form).classList.toggle("stale", testedTrees.get(form) !== form.dataset.tree);
  }
});
