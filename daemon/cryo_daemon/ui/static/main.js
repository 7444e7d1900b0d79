import "./keys.js";
import "./outline.js";
import "./uploads.js";
import { signIn } from "./daemon.js";
import { follow } from "./live.js";
import { show, showFailure } from "./navigation.js";

const open = () => signIn().then(() => show(), showFailure);

// A link that is pasted into an open page changes only the fragment.
addEventListener("hashchange", open);
await open();
follow();
