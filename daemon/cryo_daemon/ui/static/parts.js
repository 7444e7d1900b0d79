/**
 * The parts of a view that are fetched when they come near the screen.
 *
 * `data-load` fills an element, `data-more` is replaced by the next stretch of its list, and `data-image` is an
 * attachment. Every request ends with the view that made it.
 */

import { messageOf, request } from "./daemon.js";
import { all, make, on, one, parse, view } from "./dom.js";
import { hold } from "./place.js";

const LAZY = "[data-load], [data-more], [data-image]";
let signal = new AbortController().signal;

const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting || !(target instanceof HTMLElement)) continue;
      observer.unobserve(target);
      const { load, more, image } = target.dataset;
      if (image) showImage(/** @type {HTMLImageElement} */ (target), image);
      else fetchPart(target, load ?? more ?? "", !load);
    }
  },
  { rootMargin: "900px 0px" },
);

/** @param {ParentNode} root */
function watch(root) {
  for (const element of all(LAZY, root)) {
    const fold = element.parentElement;
    if (!fold?.matches("details.fold:not([open])")) observer.observe(element);
  }
}

/** @param {AbortSignal} lifetime */
export function watchView(lifetime) {
  signal = lifetime;
  observer.disconnect();
  watch(view);
}

/**
 * @param {HTMLElement} element
 * @param {string} url
 * @param {boolean} replaces Whether the part takes the element's place, or goes inside it.
 */
export async function fetchPart(element, url, replaces) {
  const lifetime = signal;
  if (element.ariaBusy === "true") return;
  element.ariaBusy = "true";
  try {
    const part = parse(await (await request(url, { signal: lifetime })).text());
    const added = [...part.children];
    const below = element.dataset.side === "earlier" ? element.nextElementSibling : null;
    const top = below?.getBoundingClientRect().top ?? 0;
    watch(part);
    if (replaces) element.replaceWith(part);
    else element.replaceChildren(part);
    delete element.dataset.load;
    if (below) scrollBy(0, below.getBoundingClientRect().top - top);
    hold();
    view.dispatchEvent(new CustomEvent("grown"));
    return added;
  } catch (error) {
    if (lifetime.aborted) return;
    const retry = make("button", {
      className: "retry",
      textContent: "Try again",
      onclick: () => fetchPart(element, url, replaces),
    });
    element.replaceChildren(
      make("span", { className: "problem", textContent: `${messageOf(error)} ` }),
      retry,
    );
  } finally {
    element.ariaBusy = null;
  }
}

/**
 * As a `data:` address an image has no origin, so even an SVG that is opened by itself cannot act as the page.
 * @param {HTMLImageElement} image
 * @param {string} url
 */
async function showImage(image, url) {
  try {
    const content = await (await request(url, { signal })).blob();
    const reader = new FileReader();
    reader.onload = () => image.setAttribute("src", String(reader.result));
    image.onload = hold;
    reader.readAsDataURL(new Blob([content], { type: image.dataset.type }));
  } catch (error) {
    image.alt = `${image.alt}: ${messageOf(error)}`;
  }
}

// `toggle` does not bubble.
document.addEventListener(
  "toggle",
  ({ target }) => {
    const body =
      target instanceof HTMLDetailsElement &&
      target.matches(".fold[open]") &&
      one(":scope > [data-load]", target);
    if (body) fetchPart(body, body.dataset.load ?? "", false);
  },
  true,
);
on("click", "[data-further]", async (button) => {
  const added = await fetchPart(button, button.dataset.further ?? "", true);
  added?.find((each) => each instanceof HTMLAnchorElement)?.focus();
});
on("click", "[data-reload]", (button) => {
  if (button.parentElement) fetchPart(button.parentElement, button.dataset.reload ?? "", false);
});
