"""The part of `install.sh` and `install.ps1` that is the same on every system.

The scripts build a new environment under PREFIX/cryo-envs, beside the one in use, and run this in it:

    python -m cryo_daemon.machine.installer check|activate [--no-path]|uninstall

`check` changes nothing, so a build that fails it is simply thrown away. On POSIX every launcher goes through
the link `cryo-envs/current`, and an upgrade moves that link. So an MCP relay that was started before the
upgrade still finds a Python with which to start a daemon.
"""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from cryo_daemon.machine import launchers, paths, plugin, service, shells
from cryo_daemon.machine.change_log import ChangeLog
from cryo_daemon.machine.clients import SERVER_NAME
from cryo_daemon.machine.doctor.program import library_failures
from cryo_daemon.machine.plan import Plan
from cryo_daemon.machine.uninstall import plan_uninstall
from cryo_protocol import calls, requests
from cryo_protocol.address import choose_store, locate_store
from cryo_protocol.errors import CryoError, Refused
from cryo_protocol.version import VERSION

if sys.platform == "win32":
    from cryo_daemon.machine import windows

SNIPPETS = {"mcp-config.snippet.json": "mcpServers", "mcp-config.vscode.snippet.json": "servers"}


def check() -> None:
    """The libraries load, and a daemon starts and answers."""
    if failure := next(library_failures(), None):
        raise CryoError(failure)
    # A sandbox refuses sockets, which is no fault of the build.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, suppress(Refused):
        store = locate_store(folder)
        try:
            calls.call(store, requests.GetStats())
        finally:
            calls.stop(store)


def activate(prefix: Path, *, edit_path: bool) -> None:
    change_log, environment = ChangeLog(), Path(sys.prefix)
    _write_completions(environment / "completions")
    stopped = _stop_daemons(change_log)
    _switch_to(environment, prefix)
    (prefix / ".version").write_text(f"v{VERSION}\n")
    server = {"command": str(paths.launcher("cryo-vault-mcp")), "args": [], "env": {"CRYO_DB_PATH": _store()}}
    for name, table in SNIPPETS.items():
        (prefix / name).write_text(json.dumps({table: {SERVER_NAME: server}}, indent=2) + "\n")

    plan = Plan()
    if edit_path:
        _plan_path(plan, prefix, change_log)
    _plan_restarts(plan, stopped, prefix, change_log)
    _plan_plugin_update(plan, prefix, change_log)
    _run_plan(plan)
    _prune(prefix, keep=environment)
    is_set_up = any(change.installation == str(prefix) for change in change_log.changes("client"))
    _print_next_steps(prefix, edit_path, is_set_up)


def uninstall(prefix: Path) -> bool:
    """The scripts then remove the environments: on Windows, a Python cannot remove itself."""
    change_log = ChangeLog()
    stores = _stores(change_log)
    for path in shells.unlisted(prefix, change_log):
        change_log.note("path", path)
    if not _run_plan(plan_uninstall(change_log, lambda change: change.installation == str(prefix))):
        return False
    for store in stores:
        with suppress(CryoError):
            calls.stop(store)
    if sys.platform == "win32":
        windows.set_on_path(prefix / "bin", False)
        windows.remove_launchers(prefix / "bin")
    for name in (*SNIPPETS, ".version", *(f"bin/{name}" for name in paths.LAUNCHERS)):
        (prefix / name).unlink(missing_ok=True)
    _remove_versions(prefix, keep=None)
    for name in ("bin", "versions"):
        with suppress(OSError):
            (prefix / name).rmdir()
    return True


def _store() -> str:
    return os.path.abspath(choose_store())


def _stores(change_log: ChangeLog) -> list[str]:
    ours = [change for change in change_log.changes() if change.installation == str(paths.installation())]
    chosen = [_store(), str(Path.home() / ".cryo"), *(change.store for change in ours if change.store)]
    return list(dict.fromkeys(map(locate_store, chosen)))


def _stop_daemons(change_log: ChangeLog) -> list[str]:
    stopped = []
    for store in _stores(change_log):
        with suppress(CryoError):  # If it will not stop, the new version's first command retires it.
            if calls.stop(store):
                stopped.append(store)
    return stopped


def _write_completions(folder: Path) -> None:
    # The CLI is a layer above this one, so it is run and not imported.
    command = paths.without_launcher("cryo")
    folder.mkdir(exist_ok=True)
    for shell in () if sys.platform == "win32" else ("bash", "zsh", "fish"):
        (folder / f"cryo.{shell}").write_bytes(subprocess.check_output([*command, "completion", shell]))


def _switch_to(environment: Path, prefix: Path) -> None:
    # This marker tells the scripts that launchers may lead here, so it must not be removed as a failed build.
    in_use = environment.with_name("in-use")
    if sys.platform == "win32":
        in_use.write_text(environment.name)
        windows.write_launchers(prefix / "versions" / f"v{VERSION}")
        windows.write_launchers(prefix / "bin")
    else:
        launchers.write_scripts(environment / "bin", environment.with_name("current") / "bin/python")
        in_use.write_text(environment.name)
        launchers.link(environment.with_name("current"), environment.name)
        launchers.publish(prefix)


def _plan_path(plan: Plan, prefix: Path, change_log: ChangeLog) -> None:
    if sys.platform == "win32":
        plan.add(f"Put {prefix / 'bin'} on your Path", windows.set_on_path, prefix / "bin", True)
    else:
        for file in shells.startup_files():
            description = f"Put cryo on the PATH in {paths.short(file)}"
            plan.add(description, shells.add_to_path, file, prefix, change_log)


def _plan_restarts(plan: Plan, stopped: list[str], prefix: Path, change_log: ChangeLog) -> None:
    served = [change.store for change in change_log.changes("service") if change.installation == str(prefix)]
    for store in map(Path, served):
        plan.add(f"Restart the service of {paths.short(store)}", service.install_and_wait, store, change_log)
    for store in (Path(store) for store in stopped if store not in served):
        plan.add(f"Restart the daemon of {paths.short(store)}", launchers.run_cryo, store, "daemon", "start")


def _plan_plugin_update(plan: Plan, prefix: Path, change_log: ChangeLog) -> None:
    for change in change_log.changes("plugin"):
        with suppress(CryoError):  # `cryo doctor` says what is in the way.
            status = plugin.status(Path(change.store))
            # If the user has taken the meter out of their status line, an update would put it back.
            is_due = status.plugin == "stale" and status.status_line != "absent"
            if is_due and change.installation == str(prefix):
                plan.add("Update the Claude Code plug-in", plugin.install, Path(change.store), change_log)


def _run_plan(plan: Plan) -> bool:
    failures = 0
    for step in plan.steps:
        print(f"  {step.description}", flush=True)
        if failure := step.run():
            failures += 1
            print(f"Warning: {failure}", file=sys.stderr)
    return not failures


def _prune(prefix: Path, keep: Path) -> None:
    _remove_versions(prefix, keep=f"v{VERSION}")
    for old in keep.parent.iterdir():
        if old != keep and old.name != "installing" and old.is_dir() and not old.is_symlink():
            # Windows refuses the rename while the environment is in use. The next upgrade tries again.
            with suppress(OSError):
                shutil.rmtree(old if old.suffix == ".old" else old.rename(f"{old}.old"))


def _remove_versions(prefix: Path, keep: str | None) -> None:
    """This includes Cryo Vault 0.2's. The prefix may be shared, so only our own programs are removed."""
    for folder in (prefix / "versions").glob("v*"):
        if folder.name == keep or not re.fullmatch(r"v\d[\w.+-]*", folder.name):
            continue
        with suppress(OSError):
            if folder.is_symlink():
                if paths.ENVIRONMENTS in os.readlink(folder):
                    folder.unlink()
            elif ours := [file for file in folder.iterdir() if file.name.split(".")[0] in paths.LAUNCHERS]:
                for file in ours:
                    file.unlink()
                folder.rmdir()


def _print_next_steps(prefix: Path, edit_path: bool, is_set_up: bool) -> None:
    for other in launchers.other_installations():
        print(f"Warning: there is another cryo on your PATH: {other}", file=sys.stderr)
    print(f"\nCryo Vault {VERSION} is installed in {paths.short(prefix)}.")
    if is_set_up:
        print("Your AI clients stay connected. `cryo setup` shows whether this version can connect more.")
        return
    if str(prefix / "bin") in os.get_exec_path():
        print("Next:")
    else:
        print("Open a new terminal, then:" if edit_path else f"Put {prefix / 'bin'} on your PATH, then:")
    print("  cryo setup             connect your AI clients and watch their transcripts")
    print("  cryo add EXPORT.zip    import an export from ChatGPT, Claude or another")
    print("To connect a client by hand, paste from these (the second is for VS Code):")
    for name in SNIPPETS:
        print(f"  {paths.short(prefix / name)}")


def main(arguments: list[str]) -> int | str:
    prefix = paths.prefix()
    try:
        match arguments:
            case ["check"]:
                check()
            case ["activate", *flags] if prefix:
                activate(prefix, edit_path="--no-path" not in flags)
            case ["uninstall"] if prefix:
                if not uninstall(prefix):
                    return "Error: Cryo Vault is still installed. Mend what is named above, and try again."
            case _:
                return "Error: This is run by install.sh and install.ps1."
    except (CryoError, OSError, subprocess.CalledProcessError) as error:
        return f"Error: {error}"
    return 0


if __name__ == "__main__":
    if isinstance(sys.stdout, io.TextIOWrapper):  # PowerShell reads it through a pipe, in a narrow code page.
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(main(sys.argv[1:]))
