// Tell a meeting that this person is in it, until the page is left.

import { one } from "./dom.js";
import { request } from "./session.js";

const path = one("[data-presence]")?.dataset.presence;

function say(leave) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, keepalive: true };
  request(path, { ...options, body: JSON.stringify({ leave }) }).catch(() => {});
}

if (path) {
  say(false);
  setInterval(say, 25_000, false);
  addEventListener("pagehide", () => say(true));
  addEventListener("pageshow", (event) => event.persisted && say(false));
}
