// Telling a meeting that this person is in it, until the page is left.

import { one } from "./dom.js";
import { request } from "./session.js";

const HEARTBEAT_MS = 25_000;
const url = one("[data-presence]")?.dataset.presence;

function reportPresence({ leave }) {
  const options = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ leave }),
    keepalive: true,
  };
  request(url, options).catch(() => {}); // The next heartbeat makes up for a lost one.
}

if (url) {
  reportPresence({ leave: false });
  setInterval(() => reportPresence({ leave: false }), HEARTBEAT_MS);
  addEventListener("pagehide", () => reportPresence({ leave: true }));
  addEventListener("pageshow", (event) => {
    if (event.persisted) reportPresence({ leave: false });
  });
}
