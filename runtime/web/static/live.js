// Follow the event stream, and refresh the page when something that it shows has changed.
//
// A browser opens few connections to one host, so one tab holds the stream and tells the others.

import { one } from "./dom.js";
import { refresh } from "./page.js";
import { notify } from "./preferences.js";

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

function follow() {
  leading = true;
  const stream = new EventSource(`/api/events?type=${encodeURIComponent(TYPES)}&after=${last}`);
  stream.onopen = () => tell({ connected: true });
  stream.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    tell({ event });
    notify(event);
  };
  stream.onerror = () => {
    const refused = stream.readyState === EventSource.CLOSED;
    stream.close();
    tell({ connected: false });
    if (refused) refresh(); // That leads to the sign-in page, if the session has ended.
    setTimeout(follow, 1500);
  };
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
