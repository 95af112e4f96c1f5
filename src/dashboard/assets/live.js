// Keeps the server's HTML current, and says when it is not.

import { update } from "./morph.js";

// In milliseconds. The longest pause and the patience together stay under five seconds.
const PAUSE = 1000;
const LONGEST_PAUSE = 2000;
const HIDDEN_PAUSE = 5000;
const PATIENCE = 2000;
const PART_PAUSE = 3000;
const GIVE_UP = 30000;

export const byId = (id) => document.getElementById(id);
const plainTitle = document.title;

export async function request(address, options = { signal: AbortSignal.timeout(GIVE_UP) }) {
  const response = await fetch(address, options).catch((cause) => {
    if (cause.name === "TimeoutError") throw new Error("leasefs does not answer. `leasefs restart` replaces an engine that hangs.");
    throw new Error("The dashboard does not answer. If it has stopped, run `leasefs dashboard` again.");
  });
  const text = await response.text();
  if (!response.ok) throw Object.assign(new Error(text), { status: response.status });
  return text;
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

let updated = byId("live").childElementCount ? new Date() : null;

function report(trouble) {
  const age = updated ? `This page is out of date: it is from ${updated.toLocaleTimeString()}. ` : "";
  document.body.classList.toggle("stale", Boolean(trouble));
  setText(byId("pulse"), trouble ? "Out of date" : "Live");
  setText(byId("trouble"), trouble ? age + trouble : "");
  byId("trouble").hidden = !trouble;
  const waiting = Number(byId("needs")?.dataset.waiting ?? 0);
  const session = byId("profile")?.querySelector("h2").textContent;
  document.title = (waiting ? `(${waiting}) ` : "") + (session ? `${session} · ` : "") + plainTitle;
}

// Diffs and usage are slower to work out, so each is fetched on its own, and only while it shows.
const parts = new WeakMap();

async function refreshPart(element, atOnce) {
  const address = element.dataset.fetch;
  const last = parts.get(element);
  if (element.closest("details:not([open])")) return;
  if (last?.address === address && performance.now() < last.due && !(atOnce && last.due < Infinity)) return;
  const turn = { address, due: Infinity };
  parts.set(element, turn);
  const started = performance.now();
  const { html, error } = await request(address).then((html) => ({ html }), (error) => ({ error }));
  if (parts.get(element) !== turn) return;
  if (error) element.textContent = error.message;
  else update(element, html);
  const now = performance.now();
  if (error || !("once" in element.dataset)) turn.due = now + Math.max(PART_PAUSE, 5 * (now - started));
}

export function refreshParts(atOnce) {
  for (const element of document.querySelectorAll("[data-fetch]")) refreshPart(element, atOnce);
}

let timer;
let overdue;
let current;

// `atOnce` is for when something is known to have changed.
export async function refresh(atOnce) {
  clearTimeout(timer);
  current?.abort();
  const turn = (current = new AbortController());
  overdue ??= setTimeout(() => report("leasefs is not answering. If that lasts, run `leasefs restart`."), PATIENCE);
  const start = performance.now();
  const signal = AbortSignal.any([turn.signal, AbortSignal.timeout(GIVE_UP)]);
  const { html, error } = await request(`/protection/live${location.search}`, { signal })
    .then((html) => ({ html }), (error) => ({ error }));
  if (turn !== current) return;
  clearTimeout(overdue);
  overdue = undefined;
  if (!error) {
    update(byId("live"), html);
    updated = new Date();
    refreshParts(atOnce);
    performance.clearMeasures();
    performance.measure("update", { start });
  }
  report(error?.message);
  // A hidden tab or a slow answer is asked for less often, to leave the machine to the agents.
  const pause = Math.min(Math.max(PAUSE, 5 * (performance.now() - start)), LONGEST_PAUSE);
  timer = setTimeout(refresh, document.hidden ? HIDDEN_PAUSE : pause);
}

export function start() {
  timer = setTimeout(refresh, updated ? PAUSE : 0);
  if (updated) report();
  refreshParts();
  document.addEventListener("toggle", () => refreshParts(), true);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}
