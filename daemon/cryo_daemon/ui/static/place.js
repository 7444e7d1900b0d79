/**
 * The reader's place in a list or a conversation.
 *
 * The place is an item and its distance from the top of the window. The item's number is kept in the address as
 * `at`, so that the daemon can render the stretch around it, and the distance is kept in the history.
 */

import { all, covered, one, view } from "./dom.js";

/** @type {{item: HTMLElement, top: number, scrolled: number} | null} Held in place until the reader scrolls. */
let pinned = null;
let timer = 0;
/** @type {URL | null} The view's address, while the history still has an older one. */
let postponed = null;

export const address = () => new URL(postponed ?? location.href);

/**
 * A change to the history costs a browser as much as the rest of a keystroke, so it waits for `writeAddress`.
 * @param {string | URL | null} url Null drops the address that was waiting.
 */
export function postponeAddress(url) {
  postponed = url === null ? null : new URL(url, location.href);
}

export function writeAddress() {
  if (postponed) history.replaceState({ cameFrom: history.state?.cameFrom }, "", postponed);
  postponed = null;
}

/** @param {number | string} at */
export const itemAt = (at) => one(`[data-at="${Number(at)}"], [data-result="${Number(at)}"]`, view);

/**
 * @param {HTMLElement | null} item Null is the top of the page.
 * @param {number} [top]
 */
export function pin(item, top = covered()) {
  clearTimeout(timer);
  pinned = item && { item, top, scrolled: 0 };
  if (pinned) hold();
  else scrollTo(0, 0);
}

/** Puts the pinned item back, after something around it has grown. */
export function hold() {
  if (!pinned?.item.isConnected) return;
  scrollBy(0, pinned.item.getBoundingClientRect().top - pinned.top);
  pinned.scrolled = scrollY;
}

export function unpin() {
  pinned = null;
}

/** Writes the place into the address and the history. */
export function remember() {
  clearTimeout(timer);
  writeAddress();
  // A view that is on its way has its address already, and this one's place does not belong in that.
  if (view.ariaBusy === "true") return;
  const url = new URL(location.href);
  const edge = covered();
  const isAtStart = scrollY === 0 && !one('[data-side="earlier"]', view);
  const item =
    pinned?.item.closest("[data-at]") ??
    (isAtStart ? null : all("[data-at]", view).find((each) => each.getBoundingClientRect().bottom > edge));
  const via = one("[data-via]", view)?.dataset.via;
  if (via) url.searchParams.set("via", via);
  if (item instanceof HTMLElement) url.searchParams.set("at", item.dataset.at ?? "");
  else url.searchParams.delete("at");
  const focus = view.contains(document.activeElement) ? document.activeElement?.id : undefined;
  history.replaceState(
    { ...history.state, top: item?.getBoundingClientRect().top, scrolled: scrollY, focus },
    "",
    url,
  );
}

addEventListener("scroll", () => {
  if (pinned && Math.abs(scrollY - pinned.scrolled) < 2) return;
  pinned = null;
  clearTimeout(timer);
  timer = setTimeout(remember, 200);
});
history.scrollRestoration = "manual";
