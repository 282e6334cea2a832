// Times in the reader's own zone.

const ago = new Intl.RelativeTimeFormat("en", { style: "short" });

function inWords(time) {
  const minutes = Math.round((time - Date.now()) / 60_000);
  if (Math.abs(minutes) < 1) return "just now";
  if (Math.abs(minutes) < 60) return ago.format(minutes, "minute");
  if (Math.abs(minutes) < 24 * 60) return ago.format(Math.round(minutes / 60), "hour");
  return time.toLocaleDateString(undefined, { dateStyle: "medium" });
}

export function localise(within) {
  for (const element of within.querySelectorAll("time")) {
    const time = new Date(element.dateTime);
    const text = element.className === "clock" ? time.toLocaleTimeString() : inWords(time);
    if (element.textContent !== text) element.textContent = text;
    element.title = time.toLocaleString();
  }
}

setInterval(() => localise(document), 30_000);
