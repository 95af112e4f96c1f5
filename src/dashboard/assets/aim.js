// Keeps a click from landing on a button that a live update has put where another one was.

// In milliseconds: how long a person may go on aiming at a button that has gone.
const REACTION = 1500;
const MEMORY = 5000;

const meaning = (button) => JSON.stringify(button.dataset);
const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
// Those that ask first show what they are about, so only the others need this.
const places = () =>
  [...document.querySelectorAll("button[data-action]:not([data-asks])")]
    .map((button) => ({ button, meaning: meaning(button), box: button.getBoundingClientRect(), at: performance.now() }))
    .filter(({ box }) => box.bottom > 0 && box.top < innerHeight);

let vacated = [];
let pointer;
// Each displacing button, with the time until which it takes no click.
const intruders = new WeakMap();

export function keepingAim(change) {
  const before = places();
  change();
  const after = places();
  const isAmong = (others) => (place) =>
    others.some((it) => it.meaning === place.meaning && it.box.top === place.box.top && it.box.left === place.box.left);
  vacated = vacated.filter(({ at }) => performance.now() - at < MEMORY).concat(before.filter((it) => !isAmong(after)(it)));
  for (const { button, meaning, box, at } of after.filter((it) => !isAmong(before)(it))) {
    if (!vacated.some((old) => old.meaning !== meaning && overlap(old.box, box))) continue;
    // A pointer that rests there was aimed at the other button, however long it rests.
    intruders.set(button, pointer && overlap(pointer, box) ? Infinity : at + REACTION);
  }
}

// True once: the person has then been told, and the next click counts.
export function hasIntruded(button) {
  const until = intruders.get(button);
  intruders.delete(button);
  return performance.now() < until;
}

addEventListener("pointermove", ({ clientX: x, clientY: y, pointerType }) => {
  pointer = pointerType === "touch" ? undefined : { left: x, right: x, top: y, bottom: y };
});
addEventListener("pointerout", ({ target }) => {
  if (intruders.get(target) === Infinity) intruders.set(target, performance.now() + REACTION);
});
