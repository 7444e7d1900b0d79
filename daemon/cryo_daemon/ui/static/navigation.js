/** Showing the view for an address. Each one cancels the last, so a late answer never replaces a newer one. */

import { Failure, messageOf, request } from "./daemon.js";
import { all, make, on, one, parse, queryBox, view } from "./dom.js";
import { watchView } from "./parts.js";
import { address, itemAt, pin, postponeAddress, remember, writeAddress } from "./place.js";

// While someone types, all but the first rows waits for a pause: the counts, further rows, the address and the title.
const TYPING_PAUSE_MILLISECONDS = 200;
const SLOW_MILLISECONDS = 250;
const SEARCH_FIELDS = ["q", "whole", "literal"];
const wide = matchMedia("(width >= 60rem)");
let current = new AbortController();

/** The view's HTML, and the archive's state when it was made. Null if the view failed. */
export let shown = /** @type {{text: string, state: string | null} | null} */ (null);

/** @typedef {{typing?: boolean, refreshing?: boolean}} How */

function cancelView() {
  current.abort();
  current = new AbortController();
  return current.signal;
}

/** @param {AbortSignal} [signal] */
async function fetchView(signal) {
  const { pathname, search } = address();
  const response = await request(pathname + search, { signal });
  return { text: await response.text(), state: response.headers.get("x-state") };
}

/**
 * Shows the view for the present address. Resolves to false if it failed or was overtaken.
 * @param {How} [how]
 */
export async function show(how = {}) {
  const signal = cancelView();
  if (!how.typing && !how.refreshing) queryBox.value = address().searchParams.get("q") ?? "";
  view.ariaBusy = "true";
  const slow = setTimeout(() => view.classList.add("slow"), SLOW_MILLISECONDS);
  const answer = await fetchView(signal).catch((error) => {
    if (!signal.aborted) showFailure(error);
  });
  clearTimeout(slow);
  if (!answer || signal.aborted) return false;
  shown = answer;
  present(answer.text, signal, how);
  return true;
}

/**
 * Takes up a change that was made elsewhere, if it alters this view and the reader has not begun to use that.
 * @param {() => boolean} isInUse
 */
export async function refreshUnless(isInUse) {
  if (isInUse()) return;
  const { signal } = current;
  const answer = await fetchView();
  if (signal.aborted || answer.text === shown?.text || isInUse()) return;
  remember();
  shown = answer;
  present(answer.text, cancelView(), { refreshing: true });
}

/**
 * @param {string} text
 * @param {AbortSignal} signal
 * @param {How} how
 */
function present(text, signal, { typing, refreshing }) {
  const fields = address().searchParams;
  const unfolded = refreshing ? all(".fold[open] > summary[id]", view).map((summary) => summary.id) : [];
  const selected = refreshing ? all(".row > :checked", view).map((box) => box.getAttribute("value")) : [];
  if (fields.get("format") === "json")
    view.replaceChildren(make("pre", { className: "sheet typed", textContent: text }));
  else replaceContent(parse(text));
  for (const id of unfolded) document.getElementById(id)?.parentElement?.toggleAttribute("open", true);
  for (const box of all(".row > input", view))
    box.toggleAttribute("checked", selected.includes(box.getAttribute("value")));
  arrange();
  if (typing) pin(null);
  else goToPlace(fields.get("at"), !refreshing);
  function complete() {
    if (signal.aborted) return;
    announce();
    watchView(signal);
  }
  if (typing) setTimeout(complete, TYPING_PAUSE_MILLISECONDS);
  else complete();
  view.dispatchEvent(new CustomEvent("shown"));
}

/**
 * From one list to the next the old counts stay until the new ones come, so that their column does not flicker.
 * @param {DocumentFragment} content
 */
function replaceContent(content) {
  const [facets, nextFacets, list] = [one("#facets"), one("#facets", content), one(".list", content)];
  if (facets && nextFacets && list && !one(".banner") && !one(".banner", content)) {
    facets.dataset.load = nextFacets.dataset.load;
    one(".list", view)?.replaceWith(list);
  } else view.replaceChildren(content);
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
  shown = null;
  arrange();
  announce();
}

function arrange() {
  view.ariaBusy = null;
  view.classList.remove("slow");
  placeSides();
}

function placeSides() {
  for (const side of all("details.side", view)) side.toggleAttribute("open", wide.matches);
}

/** Names the view in the address bar, the tab and the menu. */
function announce() {
  writeAddress();
  document.title = [one("[data-title]", view)?.dataset.title, "Cryo Vault"].filter(Boolean).join(" · ");
  for (const link of all("#top nav a"))
    link.ariaCurrent = link.getAttribute("href") === location.pathname ? "page" : null;
}

/**
 * A view that arrives never takes the focus from the search box, where the next letters would become commands.
 * @param {HTMLElement | null} element
 */
function offerFocus(element) {
  if (document.activeElement !== queryBox) element?.focus({ preventScroll: true });
}

/**
 * @param {string | null} at
 * @param {boolean} movesFocus
 */
function goToPlace(at, movesFocus) {
  const { top, scrolled, focus } = history.state ?? {};
  const item = at ? itemAt(at) : null;
  if (movesFocus) offerFocus(view);
  if (item && top === undefined) reveal(item);
  else pin(item, top);
  if (!item && scrolled) scrollTo(0, scrolled);
  if (focus) offerFocus(document.getElementById(focus));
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
    offerFocus(one("[data-item]", item));
  }
  pin(item);
  view.dispatchEvent(new CustomEvent("grown"));
}

/**
 * @param {string | URL} url
 * @param {{replace?: boolean, typing?: boolean, state?: object}} [how]
 */
export function go(url, { replace = false, typing = false, state = {} } = {}) {
  if (replace && typing) postponeAddress(url);
  else if (replace) {
    postponeAddress(null);
    history.replaceState({ cameFrom: history.state?.cameFrom, ...state }, "", url);
  } else {
    remember();
    history.pushState({ cameFrom: location.pathname, ...state }, "", url);
  }
  return show({ typing });
}

/** Ends the view's requests, because what it shows is about to go. */
export function suspend() {
  remember();
  cancelView();
  view.ariaBusy = "true";
}

/** Shows the same view and place, as the archive now has it. */
export function refresh() {
  remember();
  return show({ refreshing: true });
}

/** @param {boolean} isWhole Whether Enter has ended the text. */
export function search(isWhole) {
  const isList = location.pathname === "/";
  const fields = isList ? address().searchParams : new URLSearchParams();
  // Only a search's first keystroke makes an entry in the history.
  const replace = isList && fields.has("q");
  for (const name of [...SEARCH_FIELDS, "at"]) fields.delete(name);
  if (queryBox.value) fields.set("q", queryBox.value);
  if (queryBox.value && isWhole) fields.set("whole", "1");
  return go(fields.size ? `/?${fields}` : "/", { replace, typing: !isWhole });
}

/**
 * A count that is still that of an earlier query leads to the present one.
 * @param {HTMLAnchorElement} link
 */
function destination(link) {
  const url = new URL(link.href);
  if (!link.closest("#facets[data-load], [aria-busy] #facets")) return url.href;
  for (const name of SEARCH_FIELDS) {
    const value = address().searchParams.get(name);
    if (value === null) url.searchParams.delete(name);
    else url.searchParams.set(name, value);
  }
  return url.href;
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
    return go(destination(link), { replace: link.href === location.href || !!link.dataset.jump });
  return go(link.href, {
    replace: true,
    state: { top: link.closest("[data-at]")?.getBoundingClientRect().top, focus: link.id },
  });
});
queryBox.addEventListener("input", () => search(false));
on("submit", "#search", async (_, event) => {
  event.preventDefault();
  if (await search(true)) one("[data-item]", view)?.focus();
});
addEventListener("popstate", () => {
  postponeAddress(null);
  if (!location.hash.startsWith("#ticket=")) show();
});
wide.addEventListener("change", placeSides);
