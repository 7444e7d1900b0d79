"""The watches that `cryo setup` puts on coding agents' transcripts."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from cryo_daemon.machine import agents, launchers, paths, plugin, watches
from cryo_daemon.machine.change_log import Change, ChangeLog
from cryo_daemon.machine.plan import Plan
from cryo_daemon.vault.core.settings import Settings
from cryo_daemon.vault.watch.watches import Watch
from cryo_daemon.vault.watch.watches import watches as configured
from cryo_protocol.errors import NotFound


def archived(store: Path) -> set[str]:
    """The clients whose conversations are archived automatically, by a watch or the plug-in."""
    watched = {agent.client for agent in agents.known() if _is_covered(agent.watch, store)}
    return watched | {"claude-code"} if has_plugin(store) else watched


def has_plugin(store: Path) -> bool:
    change = ChangeLog().find("plugin", plugin.folder())
    return change is not None and change.store == str(store) and plugin.folder().exists()


def plan_watches(
    plan: Plan, store: Path, clients: Collection[str], change_log: ChangeLog, *, only: bool
) -> set[str]:
    """Watch these clients and, unless `only`, any other that has transcripts. Returns those newly watched."""
    added = set()
    for agent, client, watch in agents.present(clients):
        where = paths.short(watch.path)
        if only and client not in clients:
            continue
        if _is_covered(watch, store):
            plan.notes.append(f"{where} is watched.")
        else:
            which = "once it writes any" if watch.optional else "old and new"
            description = f"Archive the transcripts of {agent}, {which}, from {where}"
            plan.add(description, _add, watch, store, change_log)
            added.add(client)
    return added


def undo(change: Change, change_log: ChangeLog) -> None:
    with suppress(NotFound):
        watches.remove(Settings(Path(change.store)), Path(change.target))
    change_log.forget("watch", Path(change.target), Path(change.store))


def _is_covered(watch: Watch, store: Path) -> bool:
    folder = Path(watch.path).resolve()
    return any(folder.is_relative_to(watched.resolve()) for watched in configured(Settings(store)))


def _add(watch: Watch, store: Path, change_log: ChangeLog) -> None:
    store.mkdir(mode=0o700, parents=True, exist_ok=True)
    change_log.note("watch", Path(watch.path), store)
    watches.add(Settings(store), watch)
    # Any command starts a daemon, which then reads the folder in the background.
    launchers.run_cryo(store, "watch", "list")
