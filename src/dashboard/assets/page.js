// Keeps the server's HTML current and posts the person's actions. It never builds HTML from data.

const byId = (id) => document.getElementById(id);
const plainTitle = document.title;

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

// The address's query holds the window, the figure and any token, so every request repeats it.
async function request(path, options) {
  const response = await fetch(path + location.search, { ...options, signal: AbortSignal.timeout(30000) })
    .catch(() => Promise.reject(new Error("The dashboard does not answer. If it has stopped, run `leasefs dashboard` again.")));
  const text = await response.text();
  if (!response.ok) throw new Error(text);
  return text;
}

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? node.id ?? ""}`;

// Makes `old`'s children equal to `fresh`'s by the fewest changes, so that focus, scrolling, selected
// text and opened diffs all survive an update.
function morphChildren(old, fresh) {
  const reusable = new Map();
  for (const child of old.childNodes) {
    if (!reusable.has(identity(child))) reusable.set(identity(child), []);
    reusable.get(identity(child)).push(child);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const kept = reusable.get(identity(child))?.shift();
    if (kept) morph(kept, child);
    return kept ?? child;
  });
  for (const unused of [...reusable.values()].flat()) unused.remove();
  // Moving an element would drop its focus, so text makes way for it instead.
  let next = old.firstChild;
  for (const child of wanted) {
    while (next && next !== child && next.nodeType === Node.TEXT_NODE) {
      const text = next;
      next = next.nextSibling;
      text.remove();
    }
    if (next === child) next = next.nextSibling;
    else old.insertBefore(child, next);
  }
}

function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-fetched-once")) return;
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

// Fetches a region again and again, and gives a function that does so at once.
function keepCurrent(id, pause, report) {
  let timer;
  let latest = 0;
  async function refresh() {
    clearTimeout(timer);
    const turn = ++latest;
    const started = performance.now();
    const outcome = await request(`/protection/${id}`).then((html) => ({ html }), (error) => ({ error }));
    if (turn !== latest) return;
    if (!outcome.error) morphChildren(byId(id), parse(outcome.html));
    report?.(outcome.error);
    // A hidden tab or a huge log is asked less often, to leave the machine to the agents.
    const spent = Math.min(performance.now() - started, 1000);
    timer = setTimeout(refresh, Math.max(document.hidden ? 5 * pause : pause, 5 * spent));
  }
  timer = setTimeout(refresh, byId(id).childElementCount ? pause : 0);
  return refresh;
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function reportLiveness(error) {
  document.body.classList.toggle("stale", Boolean(error));
  setText(byId("pulse"), error ? "Reconnecting" : "Live");
  setText(byId("trouble"), error?.message ?? "");
  byId("trouble").hidden = !error;
  const waiting = Number(byId("handoffs")?.dataset.waiting ?? 0);
  document.title = waiting ? `(${waiting}) ${plainTitle}` : plainTitle;
}

const regions = [keepCurrent("live", 1000, reportLiveness), keepCurrent("usage", 5000)];
const refreshAll = () => Promise.all(regions.map((refresh) => refresh()));

function choose({ dataset, value }) {
  const address = new URL(location);
  if (value) address.searchParams.set(dataset.choose, value);
  else address.searchParams.delete(dataset.choose);
  history.replaceState(null, "", address);
  refreshAll();
  const activity = byId("activity");
  if (dataset.choose === "figure" && activity.getBoundingClientRect().top > innerHeight - 100) {
    activity.scrollIntoView();
  }
}

let toastTimer;
function toast(text, failed) {
  byId("toast").textContent = text;
  byId("toast").className = failed ? "bad" : "";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), failed ? 12000 : 5000);
}

// Resolves to whether the person confirmed.
function ask({ title, detail, confirm, withText }) {
  const dialog = byId("ask");
  byId("ask-title").textContent = title;
  byId("ask-detail").textContent = detail;
  byId("ask-confirm").textContent = confirm;
  byId("ask-text").hidden = byId("ask-text").disabled = !withText;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "confirmed"), { once: true });
  });
}

const questions = {
  break: ({ name, holder }) => ({
    title: `Take ${name} from ${holder}?`,
    detail: "Their edits stay in the file, but any session may then change it.",
    confirm: "Break the lease",
  }),
  send: ({ name }) => ({
    title: `Message ${name}`,
    detail: "It arrives with their next hook or MCP call, and waits in their inbox until then.",
    confirm: "Send",
    withText: true,
  }),
};

async function act(button) {
  // Copied first: the button may have changed by the time the person confirms.
  const details = { ...button.dataset };
  const { action, target, session, negotiation } = details;
  const secret = sessionStorage.getItem("secret");
  if (!secret) return toast(byId("read-only").textContent.replace(/\s+/g, " "), true);
  if (questions[action] && !(await ask(questions[action](details)))) return;
  const body = { action, target, session, negotiation: Number(negotiation), text: byId("ask-text").value };
  const headers = { "Content-Type": "application/json", "X-Leasefs-Secret": secret };
  try {
    toast(await request("/protection/actions", { method: "POST", headers, body: JSON.stringify(body) }));
    if (action === "send") byId("ask-text").value = "";
  } catch (error) {
    toast(error.message, true);
  }
  refreshAll();
}

async function showDiff(details) {
  const place = details.querySelector("[data-fetched-once]");
  if (place.childElementCount) return;
  try {
    place.replaceChildren(parse(await request(details.dataset.diff)));
  } catch (error) {
    place.textContent = error.message;
  }
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.dataset.choose) choose(button);
  // The second click of a double click could land on the request that moved up into this place.
  else if (button?.dataset.action && event.detail < 2) act(button);
});
document.addEventListener("toggle", ({ target }) => target.open && target.dataset.diff && showDiff(target), true);
document.addEventListener("visibilitychange", () => document.hidden || refreshAll());
addEventListener("hashchange", takeSecret);
takeSecret();
