// Brings a part of the page up to date by the fewest changes, so that focus, scrolling, typed and
// selected text and opened diffs all survive.

import { keepingAim } from "./aim.js";

const identity = (node) => `${node.nodeName} ${node.id ?? ""} ${node.dataset?.key ?? ""}`;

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
  // Moving an element would drop its scroll position, so text makes way for it instead.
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
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  // Its content comes from a request of its own.
  if (!old.hasAttribute("data-fetch")) morphChildren(old, fresh);
}

export function update(element, html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  // If what has the focus goes, its section takes over: never a button that came in its place.
  const heirs = [document.activeElement];
  for (let heir = heirs[0]; (heir = heir?.parentElement?.closest("[tabindex]")); ) heirs.push(heir);
  keepingAim(() => morphChildren(element, template.content));
  if (document.activeElement !== heirs[0]) heirs.find((heir) => heir.isConnected)?.focus({ preventScroll: true });
}
