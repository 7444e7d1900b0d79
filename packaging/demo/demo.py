"""`make demo`: import an invented ChatGPT export into a throwaway store, search it, and offer the page."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
import uuid
import zipfile
from pathlib import Path
from typing import Any

CRYO = Path(sysconfig.get_path("scripts"), "cryo")
EXPORT = "chatgpt-export.zip"


def main() -> None:
    chats = tomllib.loads(Path(__file__).with_name("chats.toml").read_text(encoding="utf-8"))["chat"]
    conversations = [as_chatgpt_writes_it(chat) for chat in chats]
    steps = [
        ("Archive an export, just as ChatGPT sends it.", ["add", EXPORT]),
        ("Look a word up.", ["search", "nginx"]),
        ("Or ask in your own words.", ["search", "why was my bread so dense", "--limit", "1"]),
        ("Read a conversation. The start of its id is enough.", ["show", conversations[0]["id"][:8]]),
        ("Adding it again stores nothing twice.", ["add", "--force", EXPORT]),
    ]
    with tempfile.TemporaryDirectory(prefix="cryo-demo-") as folder:
        with zipfile.ZipFile(Path(folder, EXPORT), "w", zipfile.ZIP_DEFLATED) as export:
            export.writestr("conversations.json", json.dumps(conversations))
        cryo = [str(CRYO), "--db", "demo-store"]
        environment = os.environ | {"HOME": folder, "USERPROFILE": folder}
        try:
            for remark, arguments in steps:
                prompt = f"# {remark}\n$ {shlex.join(['cryo', *arguments])}"
                print(f"\n\x1b[32m{prompt}\x1b[0m" if has_colour() else f"\n{prompt}", flush=True)
                if subprocess.run([*cryo, *arguments], cwd=folder, env=environment).returncode:
                    sys.exit("The demo failed.")
            if sys.stdin.isatty() and sys.stdout.isatty():
                offer_page(cryo, folder, environment)
        finally:
            subprocess.run([*cryo, "daemon", "stop"], cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    print(
        f"\nThe demo's store is gone again. Now with your own:\n  {os.path.relpath(CRYO)} add YOUR-EXPORT.zip"
    )


def offer_page(cryo: list[str], folder: str, environment: dict[str, str]) -> None:
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        if input("\nSee it in your browser, as `cryo ui` shows it? (Y/n): ").strip().lower().startswith("n"):
            return
        # The daemon keeps its throwaway home, but the browser needs the real one.
        subprocess.run([*cryo, "daemon", "start"], cwd=folder, env=environment, stdout=subprocess.DEVNULL)
        agents = dict.fromkeys(("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"), folder)
        subprocess.run([*cryo, "ui"], cwd=folder, env=os.environ | agents)
        input("Press Enter to end the demo. ")


def has_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def as_chatgpt_writes_it(chat: dict[str, Any]) -> dict[str, Any]:
    name = str(uuid.uuid5(uuid.NAMESPACE_OID, chat["title"]))
    began = chat["began"].timestamp()
    parent = "root"
    mapping: dict[str, Any] = {parent: {"id": parent, "parent": None, "message": None}}
    for turn, text in enumerate(chat["turns"]):
        node = f"{name}-{turn}"
        message = {
            "id": node,
            "author": {"role": "assistant" if turn % 2 else "user"},
            "create_time": began + 60 * turn,
            "content": {"content_type": "text", "parts": [text.strip()]},
        }
        mapping[node] = {"id": node, "parent": parent, "message": message}
        parent = node
    return {
        "id": name,
        "title": chat["title"],
        "create_time": began,
        "default_model_slug": "gpt-4o",
        "mapping": mapping,
        "current_node": parent,
    }


if __name__ == "__main__":
    main()
