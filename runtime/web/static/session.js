// Requests and downloads that carry the session's key. The cookie alone opens nothing, since a
// browser sends it to every port of this host. Local storage is this port's alone.

import { make, on, toast } from "./dom.js";

const DOWNLOAD_LIFETIME_MS = 60_000;

export function storeSessionKey(key) {
  localStorage.setItem("session-key", key);
}

export function request(url, options = {}) {
  const key = localStorage.getItem("session-key") ?? "none";
  const headers = { ...options.headers, "Folkmoot-Session-Key": key };
  return fetch(url, { ...options, headers });
}

/** Save the file at `url`, as `name` or else under the last part of its path. */
export async function download(url, name = "") {
  const response = await request(url);
  if (!response.ok) {
    const problem = await response.json();
    throw new Error(problem.detail);
  }
  const fileName = name || decodeURIComponent(new URL(url).pathname.split("/").pop());
  const href = URL.createObjectURL(await response.blob());
  make("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_LIFETIME_MS);
}

on("click", "a[download]", async (link, event) => {
  event.preventDefault();
  try {
    await download(link.href, link.download);
  } catch (error) {
    toast(`It was not downloaded. ${error.message}`);
  }
});
