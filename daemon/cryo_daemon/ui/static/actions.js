/** Buttons that change or copy something, their dialogs, and the selection that they act on. */

import { messageOf, request } from "./daemon.js";
import { all, counted, make, on, one, parse, toast, view } from "./dom.js";
import { go, refresh, suspend } from "./navigation.js";

/** @type {string[]} What the open dialog is about. */
let askedAbout = [];

const boxes = () => /** @type {HTMLInputElement[]} */ (all(".row > input", view));
export const selection = () => boxes().flatMap((box) => (box.checked ? [box.value] : []));

/** The conversation that is open, or whose row has the focus. */
export const subject = () =>
  /** @type {HTMLElement | null} */ (document.activeElement?.closest("[data-id]") ?? one(".reading", view));

/** @param {Element | null} [origin] */
export function targets(origin = subject()) {
  const id = origin?.closest("[data-id]")?.getAttribute("data-id");
  if (origin?.closest("dialog")) return askedAbout;
  return selection().length ? selection() : id ? [id] : [];
}

/** @param {boolean} checked */
export function selectAll(checked) {
  for (const box of boxes()) box.checked = checked;
  countSelection();
}

function countSelection() {
  one(".selection [data-count]")?.replaceChildren(`${selection().length} selected`);
}

/** @param {Response} response */
async function save(response) {
  const name = response.headers.get("content-disposition")?.split("''")[1] ?? "download";
  const link = make("a", {
    href: URL.createObjectURL(await response.blob()),
    download: decodeURIComponent(name),
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/**
 * @param {string} action
 * @param {string[]} ids
 * @param {string[][]} [fields]
 * @returns {Promise<void>}
 */
async function post(action, ids, fields = []) {
  const body = new URLSearchParams([...ids.map((id) => ["id", id]), ...fields]);
  const endsView = (action === "delete" || action === "purge") && one(".reading", view);
  if (endsView) suspend();
  const response = await request(`/do/${action}`, { method: "POST", body }).catch((error) => {
    if (endsView) refresh();
    throw error;
  });
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (action === "export") return save(response);
  /** @type {{message: string, details?: string[], undo?: string}} */
  const { message, details, undo } = await response.json();
  if (!endsView) await refresh();
  else if (history.state?.cameFrom === "/") history.back();
  else await go("/", { replace: true });
  if (!details) return toast(message, undo ? () => act(undo, ids) : undefined);
  const report = ask("report", []);
  one("h2", report)?.replaceChildren(message);
  one("[data-content]", report)?.replaceChildren(...details.map((line) => make("p", { textContent: line })));
}

/**
 * @param {string} action
 * @param {string[]} ids
 * @param {string[][]} [fields]
 */
export const act = (action, ids, fields) =>
  post(action, ids, fields).catch((error) => toast(messageOf(error)));

/**
 * Opens a dialog about these conversations.
 * @param {string} name
 * @param {string[]} ids
 */
export function ask(name, ids) {
  const dialog = /** @type {HTMLDialogElement} */ (one(`dialog#${name}`));
  askedAbout = ids;
  dialog.querySelector("form")?.reset();
  one("form > .problem", dialog)?.replaceChildren();
  one("[data-count]", dialog)?.replaceChildren(counted(ids.length, "conversation"));
  dialog.showModal();
  return dialog;
}

/**
 * @param {HTMLElement} button
 * @param {() => Promise<string>} text
 */
async function copy(button, text) {
  try {
    await navigator.clipboard.writeText(await text());
    button.textContent = "Copied";
    button.onblur = button.onpointerleave = () => button.replaceChildren("Copy");
  } catch (error) {
    toast(`Nothing was copied. ${messageOf(error)}`);
  }
}

// This comes before the other handlers, so that the focus is back on the menu before a dialog takes it.
document.addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  for (const menu of all(".menu[open]")) {
    if (target.closest("summary")?.parentElement === menu) continue;
    menu.removeAttribute("open");
    if (menu.contains(target)) one("summary", menu)?.focus({ preventScroll: true });
  }
});
on("click", "[data-do]", (button) => {
  const { name, value, dataset } = /** @type {HTMLButtonElement} */ (button);
  act(dataset.do ?? "", dataset.address ? [dataset.address] : targets(button), name ? [[name, value]] : []);
});
on("click", "[data-ask]", async (button) => {
  const { ask: name = "", value, first, from } = button.dataset;
  const dialog = ask(name, targets(button));
  const field = /** @type {HTMLInputElement | null} */ (
    one(first ? "[name=first]" : "input, textarea", dialog)
  );
  if (field && (first ?? value)) field.value = first ?? value ?? "";
  if (field instanceof HTMLInputElement && value) field.select();
  if (!from) return;
  const content = one("[data-content]", dialog);
  content?.replaceChildren("Loading…");
  content?.replaceChildren(
    await request(from).then(async (response) => parse(await response.text()), messageOf),
  );
});
on("submit", "[data-action]", async (form, event) => {
  event.preventDefault();
  if (form.ariaBusy) return;
  const fields = [...new FormData(/** @type {HTMLFormElement} */ (form))].map(([name, value]) => [
    name,
    String(value),
  ]);
  form.ariaBusy = "true";
  await post(form.dataset.action ?? "", askedAbout, fields).catch((error) =>
    one(":scope > .problem", form)?.replaceChildren(messageOf(error)),
  );
  form.ariaBusy = null;
});
on("click", "[data-close]", (button) => button.closest("dialog")?.close());
on("click", "[data-select]", (button) => selectAll(button.dataset.select === "all"));
on("change", ".row > input", countSelection);
view.addEventListener("shown", countSelection);
on("click", "[data-download]", (button) =>
  request(button.dataset.download ?? "")
    .then(save)
    .catch((error) => toast(messageOf(error))),
);
on("click", "[data-copy-code]", (button) =>
  copy(button, async () => button.closest(".code")?.querySelector("pre")?.textContent ?? ""),
);
on("click", "[data-copy-from]", (button) =>
  copy(button, async () => (await (await request(button.dataset.copyFrom ?? "")).json()).message.content),
);
