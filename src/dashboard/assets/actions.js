// Asks for confirmation, and posts the person's actions.

import { hasIntruded } from "./aim.js";
import { byId, refresh, request } from "./live.js";
import { update } from "./morph.js";

// The server says so when the work is no longer as the dialog showed it.
const CHANGED = 412;
const dialog = byId("ask");
// What was typed into each dialog, until its action has succeeded.
const typed = new Map();
// The fields of the button whose dialog is open.
let asked;
let toastTimer;

function toast(text, failed) {
  byId("toast").textContent = text;
  byId("toast").className = failed ? "bad" : "";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), failed ? 12000 : 6000);
}

function withToken(path, fields) {
  const token = new URLSearchParams(location.search).get("token");
  return `${path}?${new URLSearchParams({ ...fields, ...(token && { token }) })}`;
}

const signed = () => ({
  method: "POST",
  headers: { "Content-Type": "application/json", "X-Leasefs-Secret": sessionStorage.getItem("secret") },
});

// It has no time limit, since hooks and checks may take long, and giving up would not stop them.
async function post(fields, job = "") {
  const ids = ["negotiation", "discard", ...(fields.action === "mark_read" ? ["message"] : [])];
  const body = JSON.stringify({ ...fields, ...Object.fromEntries(ids.map((id) => [id, Number(fields[id])])) });
  try {
    toast(await request(withToken("/protection/actions", { job }), { ...signed(), body }));
  } finally {
    refresh(true);
  }
}

const question = (fields) => request(withToken("/protection/dialog", fields));
const draftKey = (fields) => JSON.stringify(fields);
const textFields = () => [...dialog.querySelectorAll("textarea, input:not([type=hidden], [type=checkbox])")];

function countCharacters() {
  const text = byId("ask-text");
  if (!text) return;
  const length = [...text.value].length;
  byId("ask-length").textContent = length.toLocaleString("en");
  byId("ask-limit").classList.toggle("hot", length > Number(text.dataset.limit));
}

async function ask(fields) {
  asked = fields;
  const html = await question(fields);
  if (asked !== fields) return;
  dialog.innerHTML = html;
  textFields().forEach((field, index) => (field.value = typed.get(draftKey(fields))?.[index] ?? ""));
  countCharacters();
  dialog.showModal();
}

async function confirm(form) {
  const fields = asked;
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  byId("ask-error").textContent = "";
  const isShown = () => dialog.open && form.isConnected;
  const job = crypto.getRandomValues(new Uint32Array(2)).join("-");
  // However the dialog is closed, that stops the action. Its answer says whether it was in time.
  const cancel = () => request(withToken("/protection/cancel", { job }), signed()).catch((error) => toast(error.message, true));
  dialog.addEventListener("close", cancel);
  try {
    await post({ ...fields, ...Object.fromEntries(new FormData(form)) }, job).finally(() => dialog.removeEventListener("close", cancel));
    typed.delete(draftKey(fields));
    if (isShown()) dialog.close();
  } catch (error) {
    const fresh = error.status === CHANGED && (await question(fields).catch(() => null));
    if (!isShown()) return toast(error.message, true);
    if (fresh) update(dialog, fresh);
    byId("ask-error").textContent = error.message;
  } finally {
    form.ariaBusy = null;
  }
}

export function act(button, byPointer) {
  if (!sessionStorage.getItem("secret")) return toast(byId("read-only").textContent.replace(/\s+/g, " "), true);
  if (dialog.open) return;
  if (hasIntruded(button) && byPointer) {
    return toast("Nothing was done, because this button has just moved to where another one was. Look, and press it again if you mean it.", true);
  }
  // Copied now: the action is on what the button showed, whatever the page shows by then.
  const fields = { ...button.dataset };
  ("asks" in fields ? ask(fields) : post(fields)).catch((error) => toast(error.message, true));
}

dialog.addEventListener("input", () => {
  typed.set(draftKey(asked), textFields().map((field) => field.value));
  countCharacters();
});
dialog.addEventListener("submit", (event) => {
  event.preventDefault();
  confirm(event.target);
});
dialog.addEventListener("click", ({ target }) => target.id === "ask-cancel" && dialog.close());
dialog.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
});
