// Following the event stream, and refreshing the page when something that it shows has changed.
//
// A browser opens few connections to one host, so one tab leads: it holds the stream and tells the
// others. A message between tabs is "hello", `{ event }`, or `{ connected, lastEventId }`.

import { one } from "./dom.js";
import { refresh } from "./page.js";
import { notify } from "./preferences.js";
import { request } from "./session.js";

// Every event but `audit.read` and `audit.delivered`, which showing a page causes.
const EVENT_TYPES = "[b-z]*,agent.*,approval.*,audit.refused,audit.restarted,audit.dead";
const SHOWN_ON_EVERY_PAGE =
  /^(approval\.|mail\.|goal\.briefing|meeting\.(opened|closed)|task\.(ready|escalated|commented)$)/;
// These can change how much is waiting for a person, which the top of every page counts.
const CHANGES_WHAT_WAITS =
  /^(run\.|line\.|task\.(waiting_human|failed|paused|pending|done|cancelled)$)/;
const RECONNECT_MS = 1500;
const POLL_MS = 5000;

const otherTabs = new BroadcastChannel("events");
let lastEventId = Number(one("#top").dataset.cursor);
let connected = true;
let isLeader = false;
let refreshPostponed = false;

function refreshWhenVisible() {
  refreshPostponed = document.hidden;
  if (!refreshPostponed) refresh();
}

function receiveEvent(event) {
  const shownRun = one("#top").dataset.run;
  if (SHOWN_ON_EVERY_PAGE.test(event.type)) refresh();
  else if (CHANGES_WHAT_WAITS.test(event.type)) refreshWhenVisible();
  else if (event.type === "folder.command" && one("[data-from-folder]")) refreshWhenVisible();
  else if (!shownRun || shownRun === event.run) refreshWhenVisible();
  lastEventId = Math.max(lastEventId, event.id);
}

function receiveStatus(status) {
  const mayHaveMissedEvents = !connected || status.lastEventId > lastEventId;
  if (status.connected && mayHaveMissedEvents) refreshWhenVisible();
  connected = status.connected;
  one("#link-state").textContent = connected ? "" : "Reconnecting…";
}

function receive(message) {
  if (message.event) receiveEvent(message.event);
  else receiveStatus(message);
}

function tellAllTabs(message) {
  otherTabs.postMessage(message);
  receive(message);
}

/** Yield the events of a response. An EventSource would, but cannot send the session's key. */
async function* readEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";
  while (true) {
    const chunk = await reader.read();
    if (chunk.done) return;
    const lines = (partialLine + chunk.value).split("\n");
    partialLine = lines.pop();
    for (const line of lines) {
      if (line.startsWith("data: ")) yield JSON.parse(line.slice("data: ".length));
    }
  }
}

async function followStream() {
  isLeader = true;
  try {
    const types = encodeURIComponent(EVENT_TYPES);
    const response = await request(`/api/events?type=${types}&after=${lastEventId}`);
    if (response.ok) {
      tellAllTabs({ connected: true });
      for await (const event of readEvents(response)) {
        tellAllTabs({ event });
        notify(event);
      }
    } else {
      refresh(); // That leads to the sign-in page, if the session has ended.
    }
  } catch {
    // A lost connection is handled like the end of the stream.
  }
  tellAllTabs({ connected: false });
  setTimeout(followStream, RECONNECT_MS);
}

otherTabs.onmessage = ({ data: message }) => {
  if (message !== "hello") receive(message);
  else if (isLeader) otherTabs.postMessage({ connected, lastEventId });
};
otherTabs.postMessage("hello");

document.addEventListener("visibilitychange", () => {
  if (refreshPostponed) refreshWhenVisible();
});

// A person's folder changes with no event, while they are in another window.
addEventListener("focus", () => {
  if (one("[data-from-folder]")) refresh();
});

addEventListener("pageshow", (event) => {
  if (event.persisted) refresh();
});

// Some things change with no event: who has gone quiet, an agent's health, a test's progress.
setInterval(() => {
  if (connected && !document.hidden && one("[data-poll]")) refresh();
}, POLL_MS);

if (navigator.locks) {
  // The promise never resolves, so the leader holds the lock until its tab closes.
  navigator.locks.request("events", () => new Promise(followStream));
} else {
  followStream(); // Locks need HTTPS or loopback. Without them, each tab has its own stream.
}
