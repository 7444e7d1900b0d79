/** A search's matches in a conversation: highlighting them, and stepping from one to the next. */

import { all, covered, on, one, view } from "./dom.js";
import { go, reveal } from "./navigation.js";
import { itemAt, pin, remember } from "./place.js";

/** @type {HTMLElement | null} The target whose first match has been brought on to the screen. */
let approached = null;

const numbers = () => (one("#matches")?.dataset.numbers ?? "").split(" ").filter(Boolean).map(Number);

function currentNumber() {
  const { result, at } = one(".target", view)?.dataset ?? {};
  return Number(result ?? at ?? new URLSearchParams(location.search).get("at"));
}

/** @param {string[]} words */
function rangesOf(words) {
  const escaped = words
    .sort((a, b) => b.length - a.length)
    .map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = new RegExp(escaped.join("|"), "gi");
  const matching = numbers().flatMap((number) => itemAt(number) ?? []);
  return matching
    .flatMap((item) => all(".body, summary code", item))
    .flatMap((body) => {
      const ranges = [];
      const texts = document.createTreeWalker(body, NodeFilter.SHOW_TEXT);
      for (let text = texts.nextNode(); text; text = texts.nextNode()) {
        for (const found of (text.nodeValue ?? "").matchAll(pattern)) {
          const range = new Range();
          range.setStart(text, found.index);
          range.setEnd(text, found.index + found[0].length);
          ranges.push(range);
        }
      }
      return ranges;
    });
}

function highlight() {
  const label = one("#matches");
  const words = label?.dataset.words?.split("\n").filter(Boolean) ?? [];
  const ranges = words.length ? rangesOf(words) : [];
  if (CSS.highlights)
    CSS.highlights.set(
      "match",
      ranges.reduce((set, range) => set.add(range), new Highlight()),
    );
  const place = numbers().indexOf(currentNumber());
  if (label && place >= 0) label.textContent = `${place + 1} of ${numbers().length}${label.dataset.moreThan}`;
  // In a long message, the match may lie far below the message's start.
  const target = one(".target", view);
  const first = target !== approached && ranges.find((range) => target?.contains(range.startContainer));
  if (!target || !first) return;
  approached = target;
  const block = first.startContainer.parentElement?.closest("pre");
  if (block)
    block.scrollTop +=
      first.getBoundingClientRect().top - block.getBoundingClientRect().top - block.clientHeight / 2;
  const depth = first.getBoundingClientRect().top - target.getBoundingClientRect().top;
  if (covered() + depth > innerHeight * 0.8) pin(target, innerHeight / 2 - depth);
}

/** @param {number} direction 1 or -1. It wraps around at the ends. */
export function stepToMatch(direction) {
  const [listed, current] = [numbers(), currentNumber()];
  const next =
    direction > 0
      ? (listed.find((number) => number > current) ?? listed[0])
      : (listed.findLast((number) => number < current) ?? listed.at(-1));
  if (next === undefined) return;
  const item = itemAt(next);
  if (item) {
    reveal(item);
    remember();
    return;
  }
  const url = new URL(location.href);
  url.searchParams.set("at", String(next));
  url.searchParams.delete("via");
  go(url, { replace: true });
}

view.addEventListener("grown", highlight);
on("click", "[data-match]", (button) => stepToMatch(Number(button.dataset.match)));
