"""How each client is pointed at the mock model and driven. Scenarios use the same few methods of all four."""

import json
import platform

from tests.clients.mock_model import SUMMARY
from tests.clients.sandbox import MODEL_URL, PACKAGES, Terminal

KEY = "made-up-key-for-the-mock-model"
_MODULES = f"{PACKAGES}/node_modules"
_ARCHITECTURE = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine())


def _reply_to(prompt):
    return f"A{prompt.split()[0][1:]} "


class Client:
    """`ask`, `resume` and `fork` run one turn without a terminal. `delegate` scripts a subagent's start."""

    # Its name for `cryo setup --client`, and its command.
    name: str
    command: tuple[str, ...]
    # Where it keeps transcripts, below the home.
    transcripts: str
    # What its screen shows once it takes prompts and while a turn runs, and the command that ends it.
    ready: str
    busy = "esc to interrupt"
    quit = "/quit"
    # What else `cryo setup` can install for it.
    extras = ()
    # The command that compacts, and what the screen shows afterwards.
    compaction: tuple[str, str]

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.terminal = None
        self.configure()

    def run(self, *arguments):
        return self.sandbox.run(*self.command, *arguments)

    def open(self, *arguments):
        """Starts the interactive client."""
        self.terminal = Terminal(self.sandbox, *self.command, *arguments)
        self.terminal.wait_for(self.ready)

    def say(self, prompt):
        """Types a prompt, and waits for the mock's reply."""
        self.terminal.type(prompt)
        self.terminal.wait_for(_reply_to(prompt))
        self.terminal.wait_for(self.busy, shown=False)

    def rewind(self, prompt):
        """Takes back the last turn, whose prompt this was."""
        self._start_rewind()
        self.terminal.wait_for(_reply_to(prompt), shown=False)
        # All four put the prompt back for editing.
        self.terminal.wait_for(prompt)
        self.terminal.press("C-u")
        self.terminal.wait_for(prompt, shown=False)

    def compact(self):
        command, done = self.compaction
        self.terminal.type(command)
        self.terminal.wait_for(done)

    def call(self, name, **arguments):
        """The step in which the model calls one of our tools."""
        return {"call": self.our_tool(name), "input": arguments}

    def offers_our_tools(self, request):
        return self.our_tool("search") in json.dumps(request["tools"])

    def close(self):
        self.terminal.type(self.quit)
        self.terminal.wait_for_exit()


class ClaudeCode(Client):
    name = "claude-code"
    command = (f"{_MODULES}/@anthropic-ai/claude-code-linux-{_ARCHITECTURE}/claude",)
    transcripts = ".claude/projects"
    ready = "❯"
    extras = ("--plugin",)
    compaction = "/compact", "Compacted"
    quit = "/exit"

    def configure(self):
        self.sandbox.env |= {
            "ANTHROPIC_BASE_URL": MODEL_URL,
            "ANTHROPIC_API_KEY": KEY,
            "ENABLE_TOOL_SEARCH": "false",
        }
        switches = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
        self.sandbox.env |= dict.fromkeys(switches, "1")
        self.sandbox.write(
            ".claude.json",
            {
                "hasCompletedOnboarding": True,
                "customApiKeyResponses": {"approved": [KEY[-20:]]},
                "projects": {self.sandbox.cwd: {"hasTrustDialogAccepted": True}},
            },
        )
        permissions = {"allow": ["mcp__cryo-vault"], "defaultMode": "default"}
        self.sandbox.write(".claude/settings.json", {"permissions": permissions})

    def ask(self, prompt, *options):
        return self.run("-p", prompt, *options)

    def resume(self, id, prompt):
        return self.ask(prompt, "--resume", id)

    def fork(self, id, prompt):
        return self.ask(prompt, "--resume", id, "--fork-session")

    def our_tool(self, name):
        return f"mcp__cryo-vault__{name}"

    def delegate(self, prompt):
        task = {"description": "Look into it", "prompt": prompt, "run_in_background": False}
        return [{"call": "Agent", "input": task}]

    def _start_rewind(self):
        self.terminal.type("/rewind")
        self.terminal.wait_for("(current)")
        self.terminal.press("Up", "Enter")
        self.terminal.wait_for("Restore conversation")
        self.terminal.press("Enter")


class Codex(Client):
    name = "codex"
    command = (f"{_MODULES}/.bin/codex",)
    transcripts = ".codex/sessions"
    ready = "›"
    compaction = "/compact", "compacted"

    def configure(self):
        self.sandbox.env["MOCK_KEY"] = KEY
        self.sandbox.write(
            ".codex/config.toml",
            f"""model_provider = "mock"
check_for_update_on_startup = false

[analytics]
enabled = false

[model_providers.mock]
name = "mock"
base_url = "{MODEL_URL}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"

[projects."{self.sandbox.cwd}"]
trust_level = "trusted"
""",
        )

    def ask(self, prompt, *options):
        return self.run("exec", *options, prompt)

    def resume(self, id, prompt):
        return self.ask(prompt, "resume", id)

    def fork(self, id, prompt):
        return self.ask(prompt, "fork", id)

    def our_tool(self, name):
        return f"mcp__cryo_vault__{name}"

    def call(self, name, **arguments):
        """The default model calls tools from JavaScript."""
        return {"call": "exec", "input": f"text(await tools.{self.our_tool(name)}({json.dumps(arguments)}))"}

    def offers_our_tools(self, request):
        """The default model is told only of each server that has answered by then."""
        return "mcp__cryo_vault" in json.dumps(request)

    def delegate(self, prompt):
        return [
            {"call": "collaboration.spawn_agent", "input": {"task_name": "look_into_it", "message": prompt}},
            {"call": "collaboration.wait_agent", "input": {"timeout_ms": 60_000}},
        ]

    def _start_rewind(self):
        self.terminal.press("Escape")
        self.terminal.wait_for("esc again")
        self.terminal.press("Escape")
        self.terminal.wait_for("↵ rewind")
        self.terminal.press("Enter")


class GeminiCli(Client):
    name = "gemini-cli"
    command = (f"{_MODULES}/.bin/gemini", "--model", "gemini-3.8-flash", "--approval-mode", "yolo")
    transcripts = ".gemini/tmp"
    ready = "Type your message"
    busy = "esc to cancel"
    compaction = "/compress", "compressed from"

    def configure(self):
        self.sandbox.env |= {"GOOGLE_GEMINI_BASE_URL": MODEL_URL, "GEMINI_API_KEY": KEY}
        self.sandbox.write(".gemini/trustedFolders.json", {self.sandbox.cwd: "TRUST_FOLDER"})
        self.sandbox.write(
            ".gemini/settings.json",
            {
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "privacy": {"usageStatisticsEnabled": False},
                "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            },
        )

    def ask(self, prompt, *options):
        return self.run(*options, "-p", prompt)

    def resume(self, id, prompt):
        return self.ask(prompt, "--resume", id)

    def our_tool(self, name):
        return f"mcp_cryo-vault_{name}"

    def delegate(self, prompt):
        return [{"call": "invoke_agent", "input": {"agent_name": "generalist", "prompt": prompt}}]

    def _start_rewind(self):
        self.terminal.type("/rewind")
        self.terminal.wait_for("Stay at current position")
        self.terminal.press("Up", "Enter")
        self.terminal.wait_for("Rewind conversation")
        self.terminal.press("Enter")


class Opencode(Client):
    name = "opencode"
    command = (f"{_MODULES}/opencode-linux-{_ARCHITECTURE}/bin/opencode",)
    transcripts = ".local/share/opencode"
    ready = "ctrl+p"
    busy = "esc interrupt"
    compaction = "/compact", SUMMARY
    quit = "/exit"

    def configure(self):
        switches = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE")
        self.sandbox.env |= {f"OPENCODE_DISABLE_{switch}": "1" for switch in switches}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{MODEL_URL}/v1", "apiKey": KEY},
            "models": {"model": {}},
        }
        self.sandbox.write(
            ".config/opencode/opencode.json", {"model": "mock/model", "provider": {"mock": provider}}
        )

    def ask(self, prompt, *options):
        # As several words, because a single argument is stored in quotation marks.
        return self.run("run", *options, *prompt.split())

    def resume(self, id, prompt):
        return self.ask(prompt, "--session", id)

    def fork(self, id, prompt):
        return self.ask(prompt, "--session", id, "--fork")

    def our_tool(self, name):
        return f"cryo-vault_{name}"

    def delegate(self, prompt):
        task = {"description": "Look into it", "prompt": prompt, "subagent_type": "general"}
        return [{"call": "task", "input": task}]

    def _start_rewind(self):
        self.terminal.type("/undo")


CLIENTS = (ClaudeCode, Codex, GeminiCli, Opencode)
