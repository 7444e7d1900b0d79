// A stand-in for Claude Code's mod engine, after its published type declarations.
//
//     node engine.mjs MODULE < SCENE
//
// It loads the mod, raises the scene's event, and prints the result with all that reached the engine.
// `$.process.run` is real, so the mod talks to a real `cryo`.

import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const scene = JSON.parse(readFileSync(0, "utf8"));
const seen = { registered: [], summarised: [], commands: [], filled: [], autoCompact: true };
const hooks = [];
const timers = [];
let isInCommand = false;

function frozen(value) {
  if (typeof value === "object" && value !== null) Object.values(Object.freeze(value)).forEach(frozen);
  return value;
}

function breakdown() {
  return scene.threshold && { isAutoCompactEnabled: seen.autoCompact, autoCompactThreshold: scene.threshold };
}

const core = {
  "prompt.submit": (e) => e,
  "tool.call": (e) => e,
  "session.start": ({ cwd }) => ({ cwd }),
  "session.measure": ({ changed }) => ({ changed }),
  "session.compact": (e) => {
    seen.summarised.push(e);
    if (scene.core === "throws") throw new Error("The summary failed.");
    if (scene.core === "skips") return { skip: "A hook blocked it." };
    return { messages: [{ role: "user", text: "Summary", toolUses: [] }], tokensBefore: 9, tokensAfter: 1 };
  },
};

function raise(name, e) {
  const matches = ({ event, matcher }) => event === name && Object.keys(matcher).every((k) => e[k] === matcher[k]);
  const next = async (passed) => core[name](passed);
  return (hooks.find(matches)?.hook ?? ((_, same) => next(same)))($, frozen(e), next);
}

const $ = {
  session: {
    id: async () => scene.id,
    usage: async (args) => ({ context: { ...scene.context, breakdown: args?.breakdown && breakdown() } }),
  },
  process: {
    run: async ([program, ...args], { stdin, timeoutMs }) => {
      const done = spawnSync(program, args, { input: stdin, timeout: timeoutMs, encoding: "utf8" });
      if (done.error) throw done.error;
      return { exitCode: done.status, stdout: done.stdout, stderr: done.stderr };
    },
  },
  command: {
    register: async ({ name }) => {
      if (scene.refuses === "register") throw new Error("The name is taken.");
      seen.registered.push(name);
      return { command: name };
    },
    run: async (input) => {
      if (isInCommand || scene.refuses === "run") throw new Error("The turn is waiting on this hook.");
      seen.commands.push(input);
      await raise("session.compact", { trigger: "manual", instructions: input.args, messages: scene.messages });
      return {};
    },
  },
  config: {
    list: async () => [{ key: "autoCompact", kind: "boolean", value: seen.autoCompact }],
    set: async ({ key, value }) => {
      if (scene.refuses === "set") return { deny: "a policy owns it" };
      seen[key] = value;
      return { value };
    },
  },
  prompt: { fill: async ({ text }) => ({ isFilled: seen.filled.push(text) > 0 }) },
  clock: { after: (_, callback) => void timers.push(callback) },
};

const { register } = await import(pathToFileURL(process.argv[2]));
register((event, matcher, hook) => hooks.push(hook ? { event, matcher, hook } : { event, matcher: {}, hook: matcher }), {});
await raise("session.start", { cwd: "/" });
isInCommand = scene.event === "command.run";
const result = await raise(scene.event, scene.input).catch((error) => ({ error: error.message }));
isInCommand = false;
for (const callback of timers) await callback();
console.log(JSON.stringify({ result, ...seen }));
