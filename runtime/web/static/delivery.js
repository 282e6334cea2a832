// The warnings that come with applying work. They stay on the page until they are dismissed.

import { make, one } from "./dom.js";

const MAX_PATHS_SHOWN = 10;

function listed(paths) {
  const shown = paths.slice(0, MAX_PATHS_SHOWN).join(", ");
  const more = paths.length - MAX_PATHS_SHOWN;
  return more > 0 ? `${shown} and ${more} more` : shown;
}

/** Return the warnings that `folkmoot apply` prints for the same answer. */
function warningsOf(delivered) {
  const what = delivered.commit ? "The branch" : "With this work, the folder";
  const pathsByWarning = {
    "These can run code outside the sandbox, so read them": delivered.flagged,
    "These were not as in HEAD when the run began, so check the commit": delivered.overlaps,
    "These are in conflict": delivered.conflicts,
    [`${what} differs from what was tested, in`]: delivered.untested,
  };
  const warnings = Object.entries(pathsByWarning)
    .filter(([, paths]) => paths.length)
    .map(([warning, paths]) => `${warning}: ${listed(paths)}.`);
  if (delivered.unchecked) {
    warnings.push(`The folder may differ from what was tested. ${delivered.unchecked}`);
  }
  return warnings;
}

export const isDelivery = (answer) => "overlaps" in answer;

/** Show the warnings of a delivery. Throw if a conflict kept it from being written. */
export function showDelivery(delivered) {
  if (delivered.conflicts.length && !delivered.written) {
    const paths = listed(delivered.conflicts);
    throw new Error(`Nothing was written. Your own changes conflict in: ${paths}`);
  }
  one("#delivery-warnings")?.remove();
  const lines = warningsOf(delivered).map((text) => make("p", {}, text));
  if (!lines.length) return;

  const text = make("div", { className: "grow" }, ...lines);
  const banner = make("div", { id: "delivery-warnings", className: "banner yellow" }, text);
  banner.role = "alert";
  banner.dataset.own = "";
  if (delivered.commit && delivered.test_command) {
    text.append(make("p", {}, "To test it: ", make("code", {}, delivered.test_command)));
  } else if (!delivered.commit) {
    const href = `/workspace?dir=${encodeURIComponent(delivered.folder)}`;
    banner.append(make("a", { className: "button", href }, "Open the Workspace"));
  }
  banner.append(make("button", { className: "button", onclick: () => banner.remove() }, "Dismiss"));
  one("#main").prepend(banner);
  banner.scrollIntoView({ block: "nearest" });
}
