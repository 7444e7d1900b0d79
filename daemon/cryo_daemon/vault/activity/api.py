"""The operations of this folder that front ends may call."""

from cryo_daemon.vault.activity.commands import commands_run
from cryo_daemon.vault.activity.files import file_history, files_touched
from cryo_daemon.vault.activity.fixes import fixes_for
from cryo_daemon.vault.activity.handover import handover_of
from cryo_daemon.vault.activity.projects import list_projects, path_from, with_paths_from
from cryo_daemon.vault.activity.steps import (
    describe,
    line_counts,
    session_steps,
    shortened,
    steps_in,
    within_project,
)
from cryo_daemon.vault.activity.usage import usage_report
