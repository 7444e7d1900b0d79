// The mod: a split compaction, a real /squish and the meter's readings.
// `cryo` decides, and this carries out what it says.
// Without an answer it steps aside, and the plug-in's ordinary hooks do what they can.

// `cryo setup` puts the whole command here.
const CRYO = ["cryo"];
// A command cannot start another until its own hook has returned.
const AFTER_COMMAND_MS = 500;

function tokenLimit({ breakdown, window }) {
  if (breakdown === undefined) return undefined;
  return breakdown.isAutoCompactEnabled ? breakdown.autoCompactThreshold : window;
}

async function ask($, event, fields) {
  try {
    const { context } = await $.session.usage({ breakdown: "summary" });
    const payload = {
      session_id: await $.session.id(),
      context_window: {
        context_window_size: context.window,
        used_percentage: context.percent,
        total_input_tokens: context.tokens,
        token_limit: tokenLimit(context),
      },
      ...fields,
    };
    const { stdout } = await $.process.run([...CRYO, "hook", event], {
      stdin: JSON.stringify(payload),
      timeoutMs: 10000,
    });
    return JSON.parse(stdout);
  } catch {
    return {};
  }
}

let measuredTokens;

// Claude Code raises `session.measure` only when a turn ends, and one turn can fill the window.
async function measureInTurn($, e, next) {
  const { context } = await $.session.usage();
  if (e.agentId === undefined && context.tokens !== measuredTokens) {
    measuredTokens = context.tokens;
    await ask($, "session.measure", {});
  }
  return next(e);
}

function shape(message) {
  const results = message.toolResults ?? [];
  // A call carries its outcome too, which is counted once, with its result.
  const texts = [
    message.text,
    ...message.toolUses.map((use) => JSON.stringify(use.input)),
    ...results.map((result) => result.text),
  ];
  return {
    role: message.role,
    bytes: new TextEncoder().encode(texts.join("")).length,
    calls: message.toolUses.map((use) => use.tool_use_id),
    results: results.map((result) => result.tool_use_id),
  };
}

async function compact($, e, next) {
  if (e.agentId !== undefined) return next(e);
  const plan = await ask($, "session.compact", { trigger: e.trigger, messages: e.messages.map(shape) });
  const instructions = [plan.instructions, e.instructions].filter(Boolean).join("\n\n");
  const told = instructions ? { ...e, instructions } : e;
  if (!plan.keep_from) return next(told);
  let result;
  try {
    result = await next({ ...told, messages: e.messages.slice(0, plan.keep_from) });
  } finally {
    // Nothing was kept after all, so the hooks have to repeat the recent stretch.
    if (!result?.messages) await ask($, "session.compact", { trigger: e.trigger, messages: [] });
  }
  if (!result.messages) return result;
  // `tokensAfter` counts the summary alone.
  const { tokensAfter, ...summarised } = result;
  return { ...summarised, messages: [...result.messages, ...e.messages.slice(plan.keep_from)] };
}

async function startCompaction($, focus) {
  try {
    // Not `$.session.compact`: the engine would pass over this mod's own hook.
    await $.command.run({ command: "compact", args: focus });
  } catch {
    await $.prompt.fill({ text: `/compact ${focus}`.trim() });
  }
}

async function squish($, e) {
  const row = (await $.config.list()).find((each) => each.key === "autoCompact");
  const plan = await ask($, "command.run", { args: e.args, auto_compact: row?.value });
  if (plan.auto_compact !== undefined) {
    const { deny } = await $.config.set({ key: "autoCompact", value: plan.auto_compact });
    if (deny !== undefined) return { text: `Automatic compaction was not changed: ${deny}` };
    await ask($, "session.measure", {});
  }
  if (plan.compact !== undefined) $.clock.after(AFTER_COMMAND_MS, () => startCompaction($, plan.compact));
  return { text: plan.text ?? "Cryo Vault did not answer; `cryo doctor` says why. /compact still works." };
}

/** @type {import("claude-code").Register} */
export function register(on) {
  on("session.start", async ($, e, next) => {
    try {
      await $.command.register({
        name: "squish",
        description: "Compact now, keeping the recent stretch whole",
        argumentHint: "[focus|status|auto on|off]",
      });
    } catch {
      // The plug-in's skill holds the name, and its runs are answered below.
    }
    return next(e);
  });
  on("command.run", { command: "squish" }, ($, e) => squish($, e));
  on("command.run", { command: "cryo-vault:squish" }, ($, e) => squish($, e));
  on("session.compact", ($, e, next) => compact($, e, next));
  on("tool.call", ($, e, next) => measureInTurn($, e, next));
  // The session may have been resumed, the daemon restarted or the limit changed since the last reading.
  on("prompt.submit", async ($, e, next) => {
    await ask($, "session.measure", {});
    return next(e);
  });
  on("session.measure", async ($, e, next) => {
    if (e.changed.includes("context")) await ask($, "session.measure", {});
    return next(e);
  });
}
