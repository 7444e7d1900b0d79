/** Following the archive as it changes, and finding the daemon again after a restart. */

import { Failure, request } from "./daemon.js";
import { all, one, pause, view } from "./dom.js";
import { refresh, refreshUnless, shown } from "./navigation.js";
import { fetchPart } from "./parts.js";
import { unpin } from "./place.js";

const RETRY_MILLISECONDS = 1000;
// A browser has six connections for all its tabs, so one that is out of sight does not keep a request open.
const HIDDEN_MILLISECONDS = 45_000;

const isInUse = () =>
  scrollY > 0 ||
  !!one(".row > :checked, .menu[open], dialog[open], .fold[open], .row:focus-within, main :active");

/** @param {string} state */
async function catchUp(state) {
  const tail = one("[data-tail]", view);
  if (state === shown?.state) return;
  if (tail) {
    const isAtEnd = scrollY > 0 && tail.getBoundingClientRect().top <= innerHeight;
    const added = await fetchPart(tail, tail.dataset.tail ?? "", true);
    if (!isAtEnd || !added || added.length < 2) return;
    unpin();
    added.at(-1)?.scrollIntoView({ block: "nearest" });
  } else if (!shown) await refresh();
  else if (one("[data-live]", view)) await refreshUnless(isInUse);
}

const untilVisible = () =>
  new Promise((resolve) => {
    const waiting = new AbortController();
    document.addEventListener("visibilitychange", resolve, { once: true, signal: waiting.signal });
    setTimeout(() => resolve(waiting.abort()), HIDDEN_MILLISECONDS);
  });

export async function follow() {
  const notice = /** @type {HTMLElement} */ (one("#offline"));
  let since = shown?.state ?? "";
  for (;;) {
    try {
      if (document.hidden) await untilVisible();
      const state = await (await request(`/part/changes?since=${document.hidden ? "" : since}`)).json();
      if (!notice.hidden) for (const button of all(".retry", view)) button.click();
      notice.hidden = true;
      // A view or a stretch that is on its way may be older than this change, so the change is taken up after it.
      if (state !== since && !one("[aria-busy]:is(main, [data-more], [data-tail])")) {
        await catchUp(state);
        since = state;
      }
    } catch (error) {
      notice.hidden = error instanceof Failure && error.status > 0;
      since = "";
    }
    await pause(RETRY_MILLISECONDS);
  }
}
