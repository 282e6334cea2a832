import { one } from "./dom.js";
import "./forms.js";

const form = one("form");
const next = new URL(new URLSearchParams(location.search).get("next") ?? "/", location.origin);
form.dataset.go = next.origin === location.origin ? next.href : "/";

function useLink() {
  if (!location.hash) return;
  one("input").value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  form.requestSubmit();
}

useLink();
addEventListener("hashchange", useLink);
