// A reporter for `node --test`. Node's own does not say which file a test is in.
// That file is the one that called `test()`, which may be a helper.
import { realpathSync } from "node:fs";
import { relative } from "node:path";
import { fileURLToPath } from "node:url";

const root = realpathSync(".");
const pathOf = (file = "") => relative(root, file.startsWith("file:") ? fileURLToPath(file) : file);
// The round trip replaces lone surrogates, which JSON readers refuse.
const text = (value = "") => Buffer.from(String(value)).toString();

export default async function* report(events) {
  const cases = [];
  const titles = [];
  const printed = new Map();
  for await (const { type, data } of events) {
    const file = pathOf(data?.file);
    const isFile = data?.nesting === 0 && data.name !== undefined && pathOf(data.name) === file;
    if (type === "test:stderr")
      printed.set(file, (printed.get(file) ?? "").slice(-20000) + data.message);
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (
      type === "test:diagnostic" &&
      data.message.includes("asynchronous activity after the test ended")
    ) {
      // Named by its message, so that one that was there at the start excuses no other.
      const gist = data.message
        .match(/created the error "(.{0,80})/)?.[1]
        .split('"')[0]
        .replace(/\d+/g, "N");
      cases.push({
        id: text(`Unhandled error: ${gist}`),
        outcome: "error",
        message: text(data.message),
      });
    }
    if (type !== "test:pass" && type !== "test:fail") continue;

    const { error, type: kind } = data.details;
    const failed = error && error.failureType !== "subtestsFailed";
    const cause = error?.cause ?? error;
    const message = text(cause?.message === undefined ? cause : `${cause.name}: ${cause.message}`);
    const detail = text(cause?.stack);
    const id = text(`${file}::${[...titles.slice(0, data.nesting), data.name].join(" > ")}`);
    if (isFile) {
      const output = text(printed.get(file));
      const thrown = output.match(/^\w*Error\b.*/m)?.[0] ?? "The file ended with an error.";
      if (failed) cases.push({ id: file, outcome: "error", message: thrown, detail: output });
    } else if (kind === "suite") {
      if (failed) cases.push({ id, outcome: "error", message, detail, group: true });
    } else if (data.skip !== undefined || data.todo !== undefined) {
      cases.push({ id, outcome: "skipped", marked: true });
    } else {
      cases.push(failed ? { id, outcome: "failed", message, detail } : { id, outcome: "passed" });
    }
  }
  // Keep failures out of the exit status, which then shows whether anything else is wrong.
  if (cases.some(({ outcome }) => outcome === "failed" || outcome === "error"))
    process.exitCode = 0;
  yield JSON.stringify(cases);
}
