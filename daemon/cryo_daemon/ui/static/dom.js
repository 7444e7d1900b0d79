/** Small helpers for the document. */

/**
 * @param {string} selector
 * @param {ParentNode} [root]
 * @returns {HTMLElement | null}
 */
export const one = (selector, root = document) => root.querySelector(selector);

/**
 * @param {string} selector
 * @param {ParentNode} [root]
 * @returns {HTMLElement[]}
 */
export const all = (selector, root = document) =>
  /** @type {HTMLElement[]} */ ([...root.querySelectorAll(selector)]);

export const view = /** @type {HTMLElement} */ (one("#view"));
export const queryBox = /** @type {HTMLInputElement} */ (one("#query"));

/**
 * Handles an event on every element that matches, now or later.
 * @template {keyof DocumentEventMap} K
 * @param {K} type
 * @param {string} selector
 * @param {(element: HTMLElement, event: DocumentEventMap[K]) => unknown} handler
 */
export function on(type, selector, handler) {
  document.addEventListener(type, (event) => {
    const element = event.target instanceof Element && event.target.closest(selector);
    if (element instanceof HTMLElement) handler(element, event);
  });
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Partial<HTMLElementTagNameMap[K]>} [properties]
 */
export const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/**
 * The daemon's HTML as nodes, with its times in the browser's zone.
 * @param {string} html
 */
export function parse(html) {
  const { content } = make("template", { innerHTML: html });
  for (const time of content.querySelectorAll("time")) {
    time.textContent = (time.dataset.style === "day" ? DAY : MOMENT).format(new Date(time.dateTime));
  }
  return content;
}

/** The height of the bars that stay at the top of the window. */
export const covered = () => Number.parseFloat(getComputedStyle(document.documentElement).scrollPaddingTop);

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

const TOAST_MILLISECONDS = 10_000;
let toastTimer = 0;

/**
 * @param {string} message
 * @param {() => unknown} [undo]
 */
export function toast(message, undo) {
  const box = /** @type {HTMLElement} */ (one("#toast"));
  box.replaceChildren(message);
  if (undo) box.append(make("button", { textContent: "Undo", onclick: undo }));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(
    () => box.replaceChildren(),
    undo ? 3 * TOAST_MILLISECONDS : TOAST_MILLISECONDS / 2,
  );
}
