// Follow the event stream, and refresh the page when something that it shows has changed.
//
// A browser opens few connections to one host, so one tab holds the stream and tells the others.

import { one } from "./dom.js";
import { refresh } from "./page.js";
import { notify } from "./preferences.js";
import { request } from "./session.js";

// Not `audit.read` or `audit.delivered`, which showing a page causes.
const TYPES = "[b-z]*,agent.*,approval.*,audit.refused,audit.restarted,audit.dead";
const EVERYWHERE = /^(approval\.|mail\.|goal\.briefing|meeting\.(opened|closed)|task\.(ready|escalated|commented)$)/;
const tabs = new BroadcastChannel("events");
let last = Number(one("#top").dataset.cursor);
let connected = true;
let leading = false;
let behind = false;

function catchUp() {
  behind = document.hidden;
  if (!behind) refresh();
}

function hear(news) {
  const { run } = one("#top").dataset;
  if (news.event) {
    if (EVERYWHERE.test(news.event.type)) refresh();
    else if (!run || run === news.event.run) catchUp();
    last = Math.max(last, news.event.id);
    return;
  }
  if (news.connected && (!connected || news.last > last)) catchUp();
  connected = news.connected;
  one("#link-state").textContent = connected ? "" : "Reconnecting…";
}

function tell(news) {
  tabs.postMessage(news);
  hear(news);
}

/** An EventSource can send no header, so the stream is read here. */
async function* events(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
  }
}

async function follow() {
  leading = true;
  try {
    const response = await request(`/api/events?type=${encodeURIComponent(TYPES)}&after=${last}`);
    if (response.ok) {
      tell({ connected: true });
      for await (const event of events(response.body)) {
        tell({ event });
        notify(event);
      }
    } else {
      refresh(); // That leads to the sign-in page, if the session has ended.
    }
  } catch {
    // The connection was lost, which is shown and mended like its end.
  }
  tell({ connected: false });
  setTimeout(follow, 1500);
}

tabs.onmessage = ({ data }) => {
  if (data !== "hello") hear(data);
  else if (leading) tabs.postMessage({ connected, last });
};
tabs.postMessage("hello");
document.addEventListener("visibilitychange", () => behind && catchUp());
addEventListener("pageshow", (event) => event.persisted && refresh());

// Some things change with no event: who has gone quiet, an agent's health, a test's progress.
setInterval(() => connected && !document.hidden && one("[data-poll]") && refresh(), 5000);

// Locks need HTTPS or loopback. Without them, each tab has its own stream.
if (navigator.locks) navigator.locks.request("events", () => new Promise(follow));
else follow();
