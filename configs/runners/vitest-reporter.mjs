// A reporter for Vitest. The built-in ones write where the project's settings say.
import { realpathSync, writeFileSync } from "node:fs";
import { relative } from "node:path";

// The round trip replaces lone surrogates, which JSON readers refuse.
const text = (value = "") =>
  Buffer.from(String(value))
    .toString()
    // biome-ignore lint/suspicious/noControlCharactersInRegex: it removes colour codes.
    .replace(/\x1b\[[0-9;]*m/g, "");

function failure(id, outcome, error = {}) {
  let message = `${error.name ?? "Error"}: ${error.message}`;
  // Vitest shortens the values in its message.
  if (/…|\.\.\./.test(message) && error.actual !== undefined) {
    message += `\nactual: ${error.actual}\nexpected: ${error.expected}`;
  }
  return { id: text(id), outcome, message: text(message), detail: text(error.stack) };
}

// Vitest skips the tests of a group whose set-up fails. The group's error stands for them.
function* casesOf(task, id, separator, groupFailed) {
  const { state, errors = [] } = task.result ?? {};
  if (task.tasks) {
    if (errors.length) yield { ...failure(id, "error", errors[0]), group: true };
    const failed = groupFailed || errors.length > 0;
    for (const inner of task.tasks)
      yield* casesOf(inner, id + separator + inner.name, " > ", failed);
  } else if (state === "fail") {
    yield failure(id, "failed", errors[0]);
  } else if (state === "pass" || !groupFailed) {
    const outcome = state === "pass" ? "passed" : "skipped";
    yield { id: text(id), outcome, marked: task.mode === "skip" || task.mode === "todo" };
  }
}

export default class Reporter {
  // Its cache of results may be in a read-only folder, and old versions have no --no-cache.
  onInit(vitest) {
    if (vitest.cache?.results) vitest.cache.results.writeToCache = async () => {};
  }

  // Vitest 3 and later.
  onTestRunEnd(modules, errors) {
    this.onFinished(
      modules.map((module) => module.task),
      errors,
    );
  }

  onFinished(files = [], errors = []) {
    const root = realpathSync(".");
    const sorted = [...files].sort((a, b) =>
      (a.projectName ?? "").localeCompare(b.projectName ?? ""),
    );
    const cases = sorted.flatMap((file) => [...casesOf(file, relative(root, file.filepath), "::")]);
    for (const error of errors) {
      // Named by its message, so that one that was there at the start excuses no other.
      const gist = String(error.message).split("\n")[0].replace(/\d+/g, "N").slice(0, 80);
      cases.push(failure(`Unhandled error: ${gist}`, "error", error));
    }
    writeFileSync(process.env.REPORT, JSON.stringify(cases));
    // Keep failures out of the exit status, which then shows whether anything else is wrong.
    if (cases.some(({ outcome }) => outcome === "failed" || outcome === "error"))
      process.exitCode = 0;
  }
}
