/** The keyboard. The `keys` dialog in `shell.html` lists what is here. */

import { act, ask, selectAll, selection, subject, targets } from "./actions.js";
import { all, covered, one, queryBox, view } from "./dom.js";
import { stepToMatch } from "./matches.js";
import { go, search } from "./navigation.js";

/** @param {number} direction */
function move(direction) {
  const items = all("[data-item]", view);
  const active = document.activeElement;
  const row = active?.closest(".row");
  const at = items.findIndex((item) => item.contains(active) || row?.contains(item));
  const edge = covered();
  const next =
    at < 0 ? items.find((item) => item.getBoundingClientRect().bottom > edge) : items[at + direction];
  next?.focus({ preventScroll: true });
  const isTall = (next?.offsetHeight ?? 0) > innerHeight - edge;
  (next?.closest(".row") ?? next)?.scrollIntoView({ block: isTall ? "start" : "nearest" });
}

function leave() {
  const menu = one(".menu[open]");
  if (menu) {
    menu.removeAttribute("open");
    one("summary", menu)?.focus();
  } else if (document.activeElement === queryBox) view.focus({ preventScroll: true });
  else if (selection().length) selectAll(false);
  else if (location.pathname !== "/") history.state?.cameFrom ? history.back() : go("/");
  else if (queryBox.value) {
    queryBox.value = "";
    search(false);
  }
}

/** @param {(ids: string[]) => unknown} use */
const withTargets = (use) => () => targets().length && one(".row, .reading", view) && use(targets());

/** @type {Record<string, () => unknown>} */
const KEYS = {
  "/": () => {
    queryBox.focus();
    queryBox.select();
  },
  j: () => move(1),
  k: () => move(-1),
  n: () => stepToMatch(1),
  p: () => stepToMatch(-1),
  x: () => subject()?.querySelector("input")?.click(),
  s: withTargets((ids) => act(!selection().length && subject()?.dataset.starred ? "unstar" : "star", ids)),
  t: withTargets((ids) => ask("tag", ids)),
  "#": withTargets((ids) => act("delete", ids)),
  z: () => one("#toast button")?.click(),
  "?": () => ask("keys", []),
  Escape: leave,
};

document.addEventListener("keydown", (event) => {
  // In a note, Enter alone starts a new line.
  if (
    event.key === "Enter" &&
    (event.ctrlKey || event.metaKey) &&
    event.target instanceof HTMLTextAreaElement
  )
    event.target.form?.requestSubmit();
  const isShortcut =
    event.metaKey || ((event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph"));
  if (isShortcut || event.isComposing || one("dialog[open]")) return;
  const whileTyping = { Escape: leave, ArrowDown: KEYS.j }[event.key];
  const handler = event.target === queryBox ? whileTyping : KEYS[event.key];
  if (!handler) return;
  event.preventDefault();
  handler();
});
