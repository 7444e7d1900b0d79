/** Marking, in a conversation's outline, the prompt whose turn is being read. */

import { all, covered, one, view } from "./dom.js";

function markPrompt() {
  const outline = one(".outline", view);
  if (!outline) return;
  // The message that was asked for counts while it shows, and otherwise the first that does.
  const edge = covered();
  const item = [...all(".target", view), ...all("[data-at]", view)]
    .find((each) => {
      const { top, bottom } = each.getBoundingClientRect();
      return bottom > edge && top < innerHeight;
    })
    ?.closest("[data-at]");
  const links = all("[data-jump]", outline);
  const read =
    links.findLast((link) => Number(link.dataset.jump) <= Number(item?.getAttribute("data-at"))) ?? links[0];
  if (!read || read.ariaCurrent) return;
  for (const link of links) link.ariaCurrent = link === read ? "location" : null;
  const [inner, outer] = [read.getBoundingClientRect(), outline.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom)
    outline.scrollTop += inner.top - outer.top - outer.height / 2;
}

addEventListener("scrollend", markPrompt);
view.addEventListener("grown", markPrompt);
