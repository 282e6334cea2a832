// Opening a page. A link sends the cookie but not the session's key, so ask again with both.
//
// The request blocks, so the page is parsed as if it had come at once: nothing flashes, its scripts
// run in order, and the browser scrolls to its anchor or to where it was.

const pageRequest = new XMLHttpRequest();
pageRequest.open("GET", location.href, false);
pageRequest.setRequestHeader("Accept", "text/html");
pageRequest.setRequestHeader("Folkmoot-Session-Key", localStorage.getItem("session-key") ?? "none");
pageRequest.send();

if (new URL(pageRequest.responseURL).pathname === "/sign-in") {
  location.replace(pageRequest.responseURL);
} else if (pageRequest.getResponseHeader("Content-Type").startsWith("text/html")) {
  document.write(pageRequest.responseText);
} else if (pageRequest.getResponseHeader("Content-Disposition")) {
  // A file holds an agent's or a person's text, and must never be parsed as a page.
  import("./session.js").then(async ({ download }) => {
    await download(location.href);
    document.body.textContent = "The file is in your downloads.";
  });
} else {
  addEventListener("DOMContentLoaded", () => {
    document.body.textContent = pageRequest.responseText;
  });
}
