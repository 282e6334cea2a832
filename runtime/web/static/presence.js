// Tell a meeting that this person is in it, until the page is left.

import { one } from "./dom.js";

const path = one("[data-presence]")?.dataset.presence;

function say(leave) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, keepalive: true };
  fetch(path, { ...request, body: JSON.stringify({ leave }) }).catch(() => {});
}

if (path) {
  say(false);
  setInterval(say, 25_000, false);
  addEventListener("pagehide", () => say(true));
  addEventListener("pageshow", (event) => event.persisted && say(false));
}
