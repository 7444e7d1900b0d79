/** Requests to the daemon, and the key that they carry. `ui/access.py` explains the key. */

const KEY = "cryo-key";

export class Failure extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if the daemon was not reached.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

// While the daemon is away another program could take its port, so the key is held back until it is known again.
let isLost = false;

const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

export const headers = () => ({
  authorization: `Bearer ${localStorage.getItem(KEY) ?? ""}`,
  "x-time-zone": ZONE,
});

/**
 * @param {string} url
 * @param {RequestInit} [options]
 */
async function send(url, options) {
  let response;
  try {
    response = await fetch(url, options);
  } catch (error) {
    if (options?.signal?.aborted) throw error;
    isLost = true;
    throw new Failure("The daemon is not running.", 0);
  }
  if (!response.ok) throw new Failure(await response.text(), response.status);
  return response;
}

/** Resolves once it is safe to send the key. */
export async function recognise() {
  const key = localStorage.getItem(KEY);
  if (!key) throw new Failure("This browser is not signed in. Run `cryo ui`.", 401);
  if (!isLost) return;
  const challenge = crypto.randomUUID();
  const encoder = new TextEncoder();
  const signer = await crypto.subtle.importKey(
    "raw",
    encoder.encode(key),
    { name: "HMAC", hash: "SHA-256" },
    false,
    ["sign"],
  );
  const signature = new Uint8Array(await crypto.subtle.sign("HMAC", signer, encoder.encode(challenge)));
  const expected = [...signature].map((byte) => byte.toString(16).padStart(2, "0")).join("");
  const proof = await (await send(`/part/proof?challenge=${challenge}`)).text();
  if (proof !== JSON.stringify(expected))
    throw new Failure("Another program has this page's port. Run `cryo ui`.", 0);
  isLost = false;
}

/**
 * @param {string} url
 * @param {RequestInit} [options]
 */
export async function request(url, options) {
  await recognise();
  return send(url, { ...options, headers: headers() });
}

/** Exchanges the link's ticket for the key, and takes it out of the address. */
export async function signIn() {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  if (!ticket) return;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    localStorage.setItem(KEY, await (await send("/do/sign-in", { method: "POST", body: ticket })).json());
  } catch (error) {
    if (!localStorage.getItem(KEY))
      throw new Failure(`${messageOf(error)} Run \`cryo ui\` for a new one.`, 401);
  }
}
