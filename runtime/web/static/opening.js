// Following a link sends the cookie but not the session's key, so ask for the page again with both.
//
// The request blocks, so the page is parsed as if it had come at once: nothing flashes, its scripts
// run in order, and the browser scrolls to its anchor or to where it was.

const asked = new XMLHttpRequest();
asked.open("GET", location.href, false);
asked.setRequestHeader("Accept", "text/html");
asked.setRequestHeader("Folkmoot-Session-Key", localStorage.getItem("session-key") ?? "none");
asked.send();

if (new URL(asked.responseURL).pathname === "/sign-in") {
  location.replace(asked.responseURL);
} else if (asked.getResponseHeader("Content-Type").startsWith("text/html")) {
  document.write(asked.responseText);
} else if (asked.getResponseHeader("Content-Disposition")) {
  // A file holds an agent's or a person's text, and must never be parsed as a page.
  import("./session.js").then(async ({ download }) => {
    await download(location.href);
    document.body.textContent = "The file is in your downloads.";
  });
} else {
  addEventListener("DOMContentLoaded", () => (document.body.textContent = asked.responseText));
}
