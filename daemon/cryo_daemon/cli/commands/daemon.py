"""Start, stop or check the background process.

The daemon is the process that keeps the archive open. It starts by itself when a command needs it.

Examples:
    cryo daemon status
"""

import msgspec

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Json
from cryo_daemon.cli.render.formatting import caller_zone, local_time
from cryo_daemon.text.plurals import counted
from cryo_protocol import calls, launch
from cryo_protocol.errors import DaemonFailure
from cryo_protocol.frames import DaemonStatus
from cryo_protocol.version import VERSION, is_newer


def start(cli: Invocation) -> None:
    """Start the daemon in the background.

    Examples:
        cryo daemon start
    """
    store = str(cli.surroundings.store)
    running = calls.status(store)
    if running and not running.stopping and not is_newer(VERSION, running.version):
        cli.out.line(f"The daemon is already running (process {running.pid}).")
        return
    if running:
        calls.stop(store)
    launch.start(store)
    if not (running := calls.status(store)):
        raise DaemonFailure("The daemon stopped as soon as it had started. `cryo daemon run` shows why.")
    cli.out.line(f"Started the daemon (process {running.pid}).")


def run(cli: Invocation) -> None:
    """Run the daemon in the foreground, as a service manager needs.

    It replaces a daemon that was started on demand, and keeps running even when it is idle.

    Examples:
        cryo daemon run
    """
    launch.become_daemon(str(cli.surroundings.store))


def stop(cli: Invocation) -> None:
    """Stop the daemon, and wait until it has closed the store.

    Examples:
        cryo daemon stop
    """
    stopped = calls.stop(str(cli.surroundings.store))
    cli.out.line("Stopped the daemon." if stopped else "The daemon is not running.")


def status(cli: Invocation, as_json: Json = False) -> None:
    """Show whether the daemon is running, without starting it.

    Examples:
        cryo daemon status
        cryo daemon status --json
    """
    running = calls.status(str(cli.surroundings.store))
    if as_json:
        cli.out.json({"running": bool(running), **(msgspec.to_builtins(running) if running else {})})
    elif running:
        _describe(cli, running)
    else:
        cli.out.line("The daemon is not running.")


def install(cli: Invocation) -> None:
    """Start the daemon now and at every login, to keep watching folders.

    It becomes a systemd user unit on Linux, a launchd agent on macOS and a logon task on Windows.

    Examples:
        cryo daemon install
    """
    from cryo_daemon.machine import paths, service
    from cryo_daemon.machine.change_log import ChangeLog

    installed = service.install(cli.surroundings.store, ChangeLog())
    cli.out.line(f"Installed the {installed.description} {paths.short(installed.file)}.")
    cli.caller.flush()
    cli.out.line(f"The daemon is running (process {service.await_daemon(cli.surroundings.store)}).")


def uninstall(cli: Invocation) -> None:
    """Stop and remove the service. Commands still start a daemon on demand.

    Examples:
        cryo daemon uninstall
    """
    from cryo_daemon.machine import service
    from cryo_daemon.machine.change_log import ChangeLog

    removed = service.uninstall(cli.surroundings.store, ChangeLog())
    cli.out.line("Removed the service." if removed else "No service is installed for this store.")


def _describe(cli: Invocation, running: DaemonStatus) -> None:
    manner = "on demand" if running.on_demand else "in the foreground"
    cli.out.line(f"The daemon is {'stopping' if running.stopping else 'running'} (process {running.pid}).")
    rows = {
        "Version": running.version,
        "Store": running.store + ("" if running.store_is_open else " (not yet created)"),
        "Address": running.address,
        "Started": f"{local_time(running.started_at, caller_zone(cli.surroundings))}, {manner}",
        "Clients": str(running.clients),
    }
    services = running.services
    if cli.out.is_terminal:
        rows["Doing"] = (
            ", ".join(name for name, facts in services.items() if facts.get("working")) or "nothing"
        )
        services = {name: facts for name, facts in services.items() if facts.keys() != {"working"}}
        if isinstance(folders := services.get("watches", {}).get("folders"), list) and folders:
            rows["Watching"] = f"{counted(len(folders), 'folder')}, which `cryo watch list` describes"
            problem = services["watches"].get("problem")
            services["watches"] = {"problem": problem} if problem else {}
    cli.out.lines((f"  {label + ':':10}{value}" for label, value in rows.items()), hang=12)
    for name, facts in services.items():
        if facts:
            cli.out.line(f"  {name}:")
            cli.out.lines(_outline(facts, "    "))
    for problem in running.problems:
        cli.warn(problem)


def _outline(facts: dict[str, object], indent: str) -> list[str]:
    lines = []
    for key, value in facts.items():
        label = f"{indent}{key.replace('_', ' ')}:"
        if isinstance(value, list):
            lines.append(label if value else f"{label} none")
            for item in value:
                lines += _outline(item, indent + "  ") if isinstance(item, dict) else [f"{indent}  {item}"]
        elif isinstance(value, dict):
            lines += [label, *_outline(value, indent + "  ")]
        elif value is not None:
            lines.append(f"{label} {('yes' if value else 'no') if isinstance(value, bool) else value}")
    return lines
