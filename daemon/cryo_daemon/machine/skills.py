"""Copies of our skills in agents' skill folders. A copy that the user has changed is left alone."""

import hashlib
from collections.abc import Collection
from pathlib import Path

from cryo_daemon.machine import paths
from cryo_daemon.machine.change_log import Change, ChangeLog
from cryo_daemon.machine.plan import Plan
from cryo_daemon.machine.textfile import TextFile


def folders(clients: Collection[str]) -> list[Path]:
    """Claude Code has a folder of its own; other agents share one."""
    own = [paths.claude_code() / "skills"] if "claude-code" in clients else []
    return [*own, Path.home() / ".agents/skills"] if set(clients) - {"claude-code", "claude-desktop"} else own


def plan_copies(plan: Plan, folder: Path, store: Path, change_log: ChangeLog) -> None:
    for source in sorted(paths.bundled("packaging/skills").glob("*/SKILL.md")):
        name, text = source.parent.name, source.read_text(encoding="utf-8")
        with plan.trying(f"The skill {name}"):
            file = TextFile(folder / name / source.name)
            if file.text == text:
                continue
            if file.exists and not _is_as_copied(file, change_log.find("skill", file.path)):
                plan.notes.append(f"{paths.short(file.path)} is your own, and stays.")
            else:
                description = f"Copy the skill {name} to {paths.short(folder)}"
                plan.add(description, _copy, file, text, store, change_log)


def undo(change: Change, change_log: ChangeLog) -> None:
    file = TextFile(Path(change.target))
    change_log.revert("skill", file, "" if _is_as_copied(file, change) else file.text)


def _copy(file: TextFile, text: str, store: Path, change_log: ChangeLog) -> None:
    if file.exists:  # Our earlier copy is undone first, so that the new checksum is recorded.
        change_log.revert("skill", file, "")
    change_log.edit("skill", TextFile(file.path), text, store, 0o644, sha256=_digest(text))


def _is_as_copied(file: TextFile, change: Change | None) -> bool:
    return change is not None and change.notes.get("sha256") == _digest(file.text)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
