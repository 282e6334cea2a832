// Requests that carry the session's key. The cookie alone opens nothing, since a browser sends it
// to every port of this host. Local storage is this port's alone.

import { make, on, toast } from "./dom.js";

export const keepKey = (key) => localStorage.setItem("session-key", key);

export function request(url, options = {}) {
  const headers = { ...options.headers, "Folkmoot-Session-Key": localStorage.getItem("session-key") ?? "none" };
  return fetch(url, { ...options, headers });
}

export async function download(url, name = "") {
  const response = await request(url);
  if (!response.ok) throw new Error((await response.json()).detail);
  const href = URL.createObjectURL(await response.blob());
  make("a", { href, download: name || decodeURIComponent(new URL(url).pathname.split("/").pop()) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

on("click", "a[download]", (link, event) => {
  event.preventDefault();
  download(link.href, link.download).catch((error) => toast(`It was not downloaded. ${error.message}`));
});
