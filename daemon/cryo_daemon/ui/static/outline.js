/** Marking, in a conversation's outline, the prompt whose turn is being read. */

import { all, covered, one, view } from "./dom.js";

function markPrompt() {
  const outline = one(".outline", view);
  if (!outline) return;
  // An item that only touches the top of the window has been read already.
  const edge = covered() + 24;
  const item = all("[data-at]", view).find((each) => each.getBoundingClientRect().bottom > edge);
  const links = all("[data-jump]", outline);
  const read = links.findLast((link) => Number(link.dataset.jump) <= Number(item?.dataset.at)) ?? links[0];
  if (!read || read.ariaCurrent) return;
  for (const link of links) link.ariaCurrent = link === read ? "location" : null;
  const [inner, outer] = [read.getBoundingClientRect(), outline.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom)
    outline.scrollTop += inner.top - outer.top - outer.height / 2;
}

addEventListener("scrollend", markPrompt);
view.addEventListener("grown", markPrompt);
