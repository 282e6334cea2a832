// What is chosen for this browser alone: the theme, the layout of diffs, and notifications.

import { all, on, onUpdate, toast } from "./dom.js";

const STYLE_PREFERENCES = ["theme", "diff"];
const NOTIFICATION_TITLES = {
  "meeting.opened": "A meeting needs you",
  "meeting.escalated": "A meeting needs an owner",
  "meeting.overdue": "A meeting is still waiting",
  "task.escalated": "A task is escalated to you",
  "task.ready": "A task waits for your acceptance",
  "goal.briefing": "A briefing from the commander",
  "approval.requested": "An agent asks for permission",
};

function notificationsAreOn() {
  const isAllowed = globalThis.Notification?.permission === "granted";
  return isAllowed && Boolean(localStorage.getItem("notify"));
}

function pageAbout(event) {
  const { meeting, task } = event.data;
  if (meeting) return `/meetings/${meeting}`;
  if (!task) return "/";
  return event.type.startsWith("goal.") ? `/goals/${task}` : `/tasks/${task}`;
}

/** Show a browser notification, if the event needs the person and they want to be told. */
export async function notify(event) {
  const title = NOTIFICATION_TITLES[event.type];
  if (!title || !notificationsAreOn()) return;
  const notification = new Notification(title, { body: event.text, tag: `folkmoot-${event.id}` });
  notification.onclick = () => open(pageAbout(event));
}

function applyPreferences() {
  for (const name of STYLE_PREFERENCES) {
    const value = localStorage.getItem(name) ?? "";
    document.documentElement.dataset[name] = value;
    for (const select of all(`[data-preference=${name}]`)) select.value = value;
  }
  for (const checkbox of all("[data-preference=notify]")) checkbox.checked = notificationsAreOn();
}

on("change", "select[data-preference]", (select) => {
  localStorage.setItem(select.dataset.preference, select.value);
  applyPreferences();
});

on("change", "[data-preference=notify]", async (checkbox) => {
  localStorage.setItem("notify", checkbox.checked ? "on" : "");
  if (checkbox.checked) {
    const permission = await globalThis.Notification?.requestPermission();
    if (permission !== "granted") {
      toast(
        "The browser does not allow notifications here. They need HTTPS or loopback, and your permission.",
      );
    }
  }
  applyPreferences();
});

onUpdate(applyPreferences);
addEventListener("storage", applyPreferences);
