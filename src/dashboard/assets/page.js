// Links, the search box and the secret. No script here builds HTML from data: the server renders all of it.

import { act } from "./actions.js";
import { byId, refresh, start } from "./live.js";

const TYPING_PAUSE = 150;
// A new search keeps these parts of the address, and takes every list back to its first page.
const KEPT_BY_SEARCH = ["token", "window", "session", "figure"];
const search = byId("search");
const parameter = (name) => new URLSearchParams(location.search).get(name) ?? "";

// The secret arrives in the link's fragment, which browsers send nowhere, and stays with this tab.
function takeSecret() {
  const given = new URLSearchParams(location.hash.slice(1)).get("secret");
  if (given) {
    sessionStorage.setItem("secret", given);
    history.replaceState(null, "", location.pathname + location.search);
  }
  const readOnly = !sessionStorage.getItem("secret");
  byId("read-only").hidden = !readOnly;
  document.body.classList.toggle("read-only", readOnly);
}

function reveal(element) {
  const { top } = element.getBoundingClientRect();
  if (top < 0 || top > innerHeight - 100) element.scrollIntoView();
}

async function follow(link) {
  if (link.ariaDisabled === "true") return;
  const session = parameter("session");
  const list = link.closest(".pager")?.parentElement;
  clearTimeout(typing);
  history.pushState(null, "", link.href);
  search.value = parameter("q");
  await refresh();
  if (parameter("session") !== session) {
    scrollTo(0, 0);
    (byId("profile") ?? byId("needs"))?.focus({ preventScroll: true });
  } else if (list) {
    list.querySelector(".rows")?.scrollTo(0, 0);
    reveal(list);
  } else if (link.hasAttribute("aria-controls")) {
    reveal(byId(link.getAttribute("aria-controls")));
  }
}

let typing;
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => {
    const pairs = [...KEPT_BY_SEARCH.map((name) => [name, parameter(name)]), ["q", search.value]];
    const address = new URL(location.pathname, location);
    address.search = new URLSearchParams(pairs.filter(([, value]) => value));
    history.replaceState(null, "", address);
    refresh();
  }, TYPING_PAUSE);
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-action]");
  const link = event.target.closest("a[href^='/protection']");
  // The second click of a double click could land on the request that moved up into this place.
  if (button && event.detail < 2) act(button, event.detail > 0);
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
    event.preventDefault();
    follow(link);
  }
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.closest("input, dialog")) return;
  event.preventDefault();
  search.focus();
  search.select();
});
addEventListener("popstate", () => {
  search.value = parameter("q");
  refresh();
});
addEventListener("hashchange", takeSecret);
takeSecret();
start();
