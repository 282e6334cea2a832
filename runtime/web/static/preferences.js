// What is chosen for this browser alone: the theme, the layout of diffs, and notifications.

import { all, on, toast, updated } from "./dom.js";

const TITLES = {
  "meeting.opened": "A meeting needs you",
  "meeting.escalated": "A meeting needs an owner",
  "meeting.overdue": "A meeting is still waiting",
  "task.escalated": "A task is escalated to you",
  "task.ready": "A task waits for your acceptance",
  "goal.briefing": "A briefing from the commander",
  "approval.requested": "An agent asks for permission",
};

const notifying = () => localStorage.getItem("notify") && globalThis.Notification?.permission === "granted";

export async function notify(event) {
  if (!(event.type in TITLES) || !notifying()) return;
  const shown = new Notification(TITLES[event.type], { body: event.text, tag: `folkmoot-${event.id}` });
  const { meeting, task } = event.data;
  shown.onclick = () => open(meeting ? `/meetings/${meeting}` : task ? `/${event.type.split(".")[0] === "goal" ? "goals" : "tasks"}/${task}` : "/");
}

const CHOICES = ["theme", "diff"];

function show() {
  for (const name of CHOICES) {
    const value = (document.documentElement.dataset[name] = localStorage.getItem(name) ?? "");
    for (const control of all(`[data-preference=${name}]`)) control.value = value;
  }
  for (const control of all("[data-preference=notify]")) control.checked = Boolean(notifying());
}

on("change", "select[data-preference]", (control) => {
  localStorage.setItem(control.dataset.preference, control.value);
  show();
});

on("change", "[data-preference=notify]", async (control) => {
  const wanted = control.checked;
  localStorage.setItem("notify", wanted ? "on" : "");
  if (wanted && (await globalThis.Notification?.requestPermission()) !== "granted") {
    toast("The browser does not allow notifications here. They need HTTPS or loopback, and your leave.");
  }
  show();
});

updated(show);
addEventListener("storage", show);
