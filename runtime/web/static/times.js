// Showing times in the reader's own zone, and recent ones as "5 min. ago".

const UPDATE_MS = 30_000;
const relativeTime = new Intl.RelativeTimeFormat("en", { style: "short" });

function inWords(time) {
  const minutes = Math.round((time - Date.now()) / 60_000);
  if (Math.abs(minutes) < 1) return "just now";
  if (Math.abs(minutes) < 60) return relativeTime.format(minutes, "minute");
  if (Math.abs(minutes) < 24 * 60) return relativeTime.format(Math.round(minutes / 60), "hour");
  return time.toLocaleDateString(undefined, { dateStyle: "medium" });
}

export function localiseTimes(within) {
  for (const element of within.querySelectorAll("time")) {
    const time = new Date(element.dateTime);
    const text = element.className === "clock" ? time.toLocaleTimeString() : inWords(time);
    if (element.textContent !== text) element.textContent = text;
    element.title = time.toLocaleString();
  }
}

setInterval(() => localiseTimes(document), UPDATE_MS);
