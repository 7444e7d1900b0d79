"""The rule that asks an assistant to search the archive, and to save chats that nothing else archives."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from cryo_daemon.machine import paths
from cryo_daemon.machine.change_log import Change, ChangeLog
from cryo_daemon.machine.marked_blocks import Markers
from cryo_daemon.machine.plan import Plan
from cryo_daemon.machine.textfile import TextFile
from cryo_protocol.errors import BadInput

MARKERS = Markers("<!-- cryo-vault:auto-capture start -->", "<!-- cryo-vault:auto-capture end -->")


class Target(NamedTuple):
    file: Path
    # A client that reads this file, and whose transcripts can be watched.
    client: str
    # That client's title, if other clients read the file too.
    shared_by: str | None = None

    def rule(self, archived: Collection[str]) -> str:
        """`archived` names the clients whose transcripts are archived automatically."""
        is_archived = self.client in archived
        paragraphs = [_text("archived" if is_archived and not self.shared_by else "save")]
        if is_archived and self.shared_by:
            reason = "its transcripts are archived already"
            paragraphs[0] += f"\n- Do not save if you are {self.shared_by}: {reason}."
        return "\n\n".join([*paragraphs, _text("search")])


def targets(project: Path) -> dict[str, Target]:
    """The instruction files, by the name of the flag that skips each."""
    return {
        "claude": Target(paths.claude_code() / "CLAUDE.md", "claude-code"),
        "agents": Target(Path.home() / ".gemini/AGENTS.md", "gemini-cli", "Gemini CLI"),
        "copilot": Target(project / ".github/copilot-instructions.md", "vscode", "Copilot in VS Code"),
    }


def plan_writing(
    plan: Plan, target: Target, archived: Collection[str], store: Path, change_log: ChangeLog
) -> None:
    with plan.trying(paths.short(target.file)):
        file = TextFile(target.file)
        if MARKERS.with_block(file, target.rule(archived)) == file.text:
            plan.notes.append(f"{paths.short(target.file)} has the rule.")
            return
        file.check_writable()
        verb = "Update the rule in" if MARKERS.spans(file) else "Add the rule to"
        why = " (no saving where transcripts are archived already)" if target.client in archived else ""
        plan.add(f"{verb} {paths.short(target.file)}{why}", _write, target, archived, store, change_log)


def plan_removal(plan: Plan, target: Target, change_log: ChangeLog) -> None:
    with plan.trying(paths.short(target.file)):
        if MARKERS.spans(TextFile(target.file)) or change_log.find("rule", target.file):
            plan.add(f"Remove the rule from {paths.short(target.file)}", _remove, target.file, change_log)


def installed(store: Path, change_log: ChangeLog) -> list[Target]:
    """The targets that have a rule for this store, including any that Cryo Vault 0.2 wrote in the home."""
    noted = {Path(change.target): change.store for change in change_log.changes("rule")}
    projects = [Path.home(), *(file.parent.parent for file in noted)]
    candidates = {target.file: target for project in projects for target in targets(project).values()}
    return [
        target
        for file, target in candidates.items()
        if noted.get(file, str(store)) == str(store) and _holds_rule(file)
    ]


def undo(change: Change, change_log: ChangeLog) -> None:
    _remove(Path(change.target), change_log)


def _holds_rule(path: Path) -> bool:
    try:
        return MARKERS.start in TextFile(path).text
    except BadInput:
        return False


def _write(target: Target, archived: Collection[str], store: Path, change_log: ChangeLog) -> None:
    file = TextFile(target.file)
    change_log.edit("rule", file, MARKERS.with_block(file, target.rule(archived)), store, 0o644)


def _remove(path: Path, change_log: ChangeLog) -> None:
    file = TextFile(path)
    change_log.revert("rule", file, MARKERS.without_block(file))


def _text(name: str) -> str:
    return paths.bundled(f"packaging/rules/{name}.md").read_text(encoding="utf-8").strip()
