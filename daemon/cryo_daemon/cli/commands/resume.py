import os
import shlex

from cryo_daemon.cli.advice import missing_project
from cryo_daemon.cli.caller_paths import local_path
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Id, Json, Masked, ProjectDir, as_text


def resume(
    cli: Invocation,
    address: Id,
    project_dir: ProjectDir = None,
    as_json: Json = False,
    masked: Masked = False,
) -> None:
    """Print the command or URL that reopens a conversation.

    It does not run the command. If a coding agent has deleted the transcript, use `cryo restore` first.

    Examples:
        cryo resume 6f1c2a
    """
    from cryo_daemon.machine.agents import homes
    from cryo_daemon.vault.core.addresses import resolve_address
    from cryo_daemon.vault.navigate.api import resume_target
    from cryo_daemon.vault.originals.api import is_gone_from_client

    reader = cli.reader(masked=masked)
    id = resolve_address(reader, as_text(address)).id
    project = project_dir and os.path.realpath(local_path(cli.surroundings.cwd, project_dir))
    target = resume_target(reader, id, project)
    header = reader.header(id)
    if is_gone_from_client(reader, id, homes(), project):
        main = header.parent or id
        moved = f" --project-dir {shlex.quote(project)}" if project else ""
        labels, cause = reader.conversation(id).labels, "its client no longer has the transcript"
        if labels.machine:
            cause = f"it began on {labels.machine}, and the client here lacks the transcript"
            if not project and labels.project and not os.path.isdir(labels.project):
                moved = " --project-dir DIR"
        cli.warn(f"{cause}. First put it back: `cryo restore {main}{moved}`")
    elif not (project or header.parent) and (advice := missing_project(target, header.project)):
        cli.err.hint(advice)
    if as_json:
        cli.out.json({"id": id, "url" if target.startswith("https://") else "command": target})
    else:
        cli.out.write(target, "\n")
