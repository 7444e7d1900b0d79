/** Importing the files that are dropped anywhere on the page, or chosen. */

import { headers, messageOf, recognise, request } from "./daemon.js";
import { make, on, one, parse, pause, view } from "./dom.js";
import { go } from "./navigation.js";

/** It outlives the view, so that a report is there when the reader comes back. */
const uploads = make("div");
let waiting = 0;
let queue = Promise.resolve();

/** @param {number} bytes */
const megabytes = (bytes) => Math.ceil(bytes / 2 ** 20).toLocaleString();

/**
 * `fetch` does not say how much has been sent.
 * @param {string} url
 * @param {File} file
 * @param {(sent: number) => void} onProgress
 * @returns {Promise<string>}
 */
function send(url, file, onProgress) {
  return new Promise((resolve, reject) => {
    const upload = new XMLHttpRequest();
    upload.open("POST", url);
    for (const [name, value] of Object.entries(headers())) upload.setRequestHeader(name, value);
    upload.upload.onprogress = (event) => onProgress(event.loaded);
    upload.onload = () =>
      upload.status === 200 ? resolve(upload.responseText) : reject(new Error(upload.responseText));
    upload.onerror = () =>
      reject(new Error("It could not be sent. For a folder, use cryo add in a terminal."));
    upload.send(file);
  });
}

/**
 * @param {File} file
 * @param {HTMLElement} card
 */
async function add(file, card) {
  const id = crypto.randomUUID();
  const label = make("p", { textContent: `Reading ${file.name}…`, ariaLive: "off" });
  const bar = make("progress", { max: 1, value: 0, ariaLabel: file.name });
  card.replaceChildren(label, bar);
  // A zip is read only once all of it has come, so from then on the daemon is asked how far it is.
  async function follow() {
    while (card.contains(bar)) {
      const [step, done, total] = (await (await request(`/part/progress?upload=${id}`)).json()) ?? [];
      label.textContent = `${step || "Importing"}: ${file.name}…`;
      if (total) bar.value = done / total;
      else bar.removeAttribute("value");
      await pause(400);
    }
  }
  try {
    await recognise();
    const report = await send(
      `/do/import?${new URLSearchParams({ name: file.name, upload: id })}`,
      file,
      (sent) => {
        bar.value = sent / (file.size || 1);
        label.textContent = `Reading ${file.name}: ${megabytes(sent)} of ${megabytes(file.size)} MB`;
        // If the daemon cannot be asked, the upload fails too and says so.
        if (sent === file.size) follow().catch(() => {});
      },
    );
    card.replaceChildren(parse(report));
  } catch (error) {
    card.replaceChildren(
      make("p", { className: "problem", textContent: `${file.name} was not added. ${messageOf(error)}` }),
    );
  }
}

/** @param {File[]} files */
async function addAll(files) {
  for (const file of files) {
    const card = make("div", { className: "card", textContent: `${file.name} is waiting.` });
    uploads.append(card);
    waiting += 1;
    queue = queue.then(() => add(file, card)).finally(() => waiting--);
  }
  if (location.pathname !== "/add") await go("/add");
}

on("change", ".drop input", (element) => {
  const input = /** @type {HTMLInputElement} */ (element);
  addAll([...(input.files ?? [])]);
  input.value = "";
});
document.addEventListener("dragover", (event) => {
  if (!event.dataTransfer?.types.includes("Files")) return;
  event.preventDefault();
  one(".drop")?.classList.add("over");
});
document.addEventListener("dragleave", () => one(".drop")?.classList.remove("over"));
document.addEventListener("drop", (event) => {
  if (!event.dataTransfer?.files.length) return;
  event.preventDefault();
  one(".drop")?.classList.remove("over");
  addAll([...event.dataTransfer.files]);
});
addEventListener("beforeunload", (event) => waiting && event.preventDefault());
view.addEventListener("shown", () => one("#uploads")?.append(uploads));
