/** Showing the view for an address. Each one cancels the last, so a late answer never replaces a newer one. */

import { Failure, messageOf, request } from "./daemon.js";
import { all, make, on, one, parse, queryBox, view } from "./dom.js";
import { watchView } from "./parts.js";
import { itemAt, pin, remember } from "./place.js";

// While someone types, the counts and the rows below the screen wait for a pause.
const TYPING_PAUSE_MILLISECONDS = 200;
const wide = matchMedia("(width >= 60rem)");
let current = new AbortController();

/** The archive's state when the view was made. Null if it failed. */
export let shownState = /** @type {string | null} */ (null);

/**
 * Shows the view for the present address.
 * @param {{typing?: boolean, refreshing?: boolean}} [how]
 */
export async function show({ typing = false, refreshing = false } = {}) {
  current.abort();
  current = new AbortController();
  const { signal } = current;
  const fields = new URLSearchParams(location.search);
  if (!typing && !refreshing) queryBox.value = fields.get("q") ?? "";
  view.ariaBusy = "true";
  let content;
  try {
    const response = await request(location.pathname + location.search, { signal });
    const text = await response.text();
    if (signal.aborted) return;
    content =
      fields.get("format") === "json"
        ? make("pre", { className: "sheet typed", textContent: text })
        : parse(text);
    shownState = response.headers.get("x-state");
  } catch (error) {
    if (!signal.aborted) showFailure(error);
    return;
  }
  // The old counts stay until the new ones come, so that the column does not flicker.
  // Their links must keep what has been typed since.
  for (const link of all("#facets a[href]", view)) {
    const url = new URL(link.getAttribute("href") ?? "", location.href);
    for (const name of ["q", "whole", "literal"]) {
      const value = fields.get(name);
      if (value === null) url.searchParams.delete(name);
      else url.searchParams.set(name, value);
    }
    link.setAttribute("href", url.pathname + url.search);
  }
  one("#facets", content)?.append(...(one("#facets")?.childNodes ?? []));
  const unfolded = refreshing ? all(".fold[open] > summary[id]", view).map((summary) => summary.id) : [];
  const selected = refreshing ? all(".row > :checked", view).map((box) => box.getAttribute("value")) : [];
  view.replaceChildren(content);
  for (const id of unfolded) document.getElementById(id)?.parentElement?.toggleAttribute("open", true);
  for (const box of all(".row > input", view))
    box.toggleAttribute("checked", selected.includes(box.getAttribute("value")));
  arrange();
  goToPlace(fields.get("at"), !typing && !refreshing);
  if (typing) setTimeout(() => signal.aborted || watchView(signal), TYPING_PAUSE_MILLISECONDS);
  else watchView(signal);
  view.dispatchEvent(new CustomEvent("shown"));
}

/** @param {unknown} error */
export function showFailure(error) {
  const content = /** @type {DocumentFragment} */ (
    /** @type {HTMLTemplateElement} */ (one("#failure")).content.cloneNode(true)
  );
  const status = error instanceof Failure ? error.status : 0;
  const heading = { 401: "Open this page from a terminal", 404: "Not found" }[status] ?? "That did not work";
  one("h1", content)?.append(heading);
  // Messages put commands between backticks.
  const pieces = messageOf(error).split("`");
  one("p", content)?.append(
    ...pieces.map((text, at) => (at % 2 ? make("code", { textContent: text }) : text)),
  );
  view.replaceChildren(content);
  shownState = null;
  arrange();
}

function arrange() {
  view.ariaBusy = null;
  document.title = [one("[data-title]", view)?.dataset.title, "Cryo Vault"].filter(Boolean).join(" · ");
  for (const side of all("details.side", view)) side.toggleAttribute("open", wide.matches);
  for (const link of all("#top nav a"))
    link.ariaCurrent = link.getAttribute("href") === location.pathname ? "page" : null;
}

/**
 * @param {string | null} at
 * @param {boolean} movesFocus
 */
function goToPlace(at, movesFocus) {
  const { top, scrolled, focus } = history.state ?? {};
  const item = at ? itemAt(at) : null;
  if (item && top === undefined) reveal(item);
  else pin(item, top);
  if (!item && scrolled) scrollTo(0, scrolled);
  const focused = focus ? document.getElementById(focus) : null;
  if (focused) focused.focus({ preventScroll: true });
  else if (movesFocus && !view.contains(document.activeElement)) view.focus({ preventScroll: true });
}

/**
 * Scrolls to a message that was asked for, marks it, and unfolds it.
 * @param {HTMLElement} item
 */
export function reveal(item) {
  one(".target", view)?.classList.remove("target");
  if (item.closest(".thread")) {
    item.classList.add("target");
    if (!one(".message", item))
      (item.matches(".fold") ? item : one(".fold", item))?.toggleAttribute("open", true);
    one("[data-item]", item)?.focus({ preventScroll: true });
  }
  pin(item);
  view.dispatchEvent(new CustomEvent("grown"));
}

/**
 * @param {string | URL} url
 * @param {{replace?: boolean, typing?: boolean, state?: object}} [how]
 */
export function go(url, { replace = false, typing = false, state = {} } = {}) {
  if (replace) {
    history.replaceState({ hasBack: history.state?.hasBack, ...state }, "", url);
  } else {
    remember();
    history.pushState({ hasBack: true, ...state }, "", url);
  }
  return show({ typing });
}

/** Shows the same view and place, as the archive now has it. */
export function refresh() {
  remember();
  return show({ refreshing: true });
}

/** @param {boolean} isWhole Whether Enter has ended the text. */
export function search(isWhole) {
  const isList = location.pathname === "/";
  const fields = new URLSearchParams(isList ? location.search : "");
  // Only a search's first keystroke makes an entry in the history.
  const replace = isList && fields.has("q");
  for (const name of ["q", "at", "whole", "literal"]) fields.delete(name);
  if (queryBox.value) fields.set("q", queryBox.value);
  if (queryBox.value && isWhole) fields.set("whole", "1");
  return go(fields.size ? `/?${fields}` : "/", { replace, typing: !isWhole });
}

on("click", "a[href]", (link, event) => {
  const isPlainClick = !(event.metaKey || event.ctrlKey || event.shiftKey || event.altKey);
  if (!(link instanceof HTMLAnchorElement) || link.target || link.download || !isPlainClick) return;
  event.preventDefault();
  if (link.hash === "#view") return view.focus();
  const item = link.dataset.jump && itemAt(link.dataset.jump);
  if (item) {
    if (!wide.matches) link.closest(".side")?.removeAttribute("open");
    reveal(item);
    return remember();
  }
  if (link.dataset.inPlace === undefined)
    return go(link.href, { replace: link.href === location.href || !!link.dataset.jump });
  return go(link.href, {
    replace: true,
    state: { top: link.closest("[data-at]")?.getBoundingClientRect().top, focus: link.id },
  });
});
queryBox.addEventListener("input", () => search(false));
on("submit", "#search", async (_, event) => {
  event.preventDefault();
  await search(true);
  one("[data-item]", view)?.focus();
});
addEventListener("popstate", () => location.hash.startsWith("#ticket=") || show());
wide.addEventListener("change", arrange);
