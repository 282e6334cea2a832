// The entry point of the sign-in page. A sign-in link carries its secret after the #.

import { one } from "./dom.js";
import "./forms.js";

const form = one("form");
const next = new URLSearchParams(location.search).get("next") ?? "/";
const nextUrl = new URL(next, location.origin);
form.dataset.go = nextUrl.origin === location.origin ? nextUrl.href : "/";

function signInByLink() {
  if (!location.hash) return;
  one("input").value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  form.requestSubmit();
}

signInByLink();
addEventListener("hashchange", signInByLink);
