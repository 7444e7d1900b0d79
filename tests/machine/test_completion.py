"""Each script is run by its own shell, where that is installed."""

import os
import shlex
import shutil
import subprocess

import pytest

CASES = {
    "cryo sea": ["search"],
    "cryo daemon st": ["start", "status", "stop"],
    "cryo --db x daemon un": ["uninstall"],
    "cryo search daemon --mod": ["--mode", "--model"],
    "cryo search --mode ex": ["exact"],
    "cryo import --dry": ["--dry-run"],
    "cryo completion z": ["zsh"],
    "cryo help doct": ["doctor"],
}
# The program, what goes before the script, and how to print the offers for a line.
SHELLS = {
    "bash": (
        ["bash"],
        "",
        lambda line: f'COMP_WORDS=({line}); COMP_CWORD={line.count(" ")}; _cryo; echo "${{COMPREPLY[@]}}"',
    ),
    "zsh": (
        ["zsh", "-f"],
        "_describe() { echo ${(M)${${(P)2}%%:*}:#$current*}; }\n",
        lambda line: f"words=({line}); CURRENT=$#words; _cryo",
    ),
    "fish": (["fish", "--no-config"], "", lambda line: f"echo (complete -C {shlex.quote(line)} | cut -f1)"),
    "powershell": (
        ["pwsh", "-NoProfile", "-File"],
        "",
        lambda line: f"(TabExpansion2 '{line}' {len(line)}).CompletionMatches.CompletionText -join ' '",
    ),
}


@pytest.mark.parametrize("name", SHELLS)
def test_commands_verbs_flags_and_choices_are_offered(shell, cryo, home, name):
    program, preamble, ask = SHELLS[name]
    if not shutil.which(program[0]):
        pytest.skip(f"needs {program[0]}")
    script = home / "ask.ps1"
    script.write_text(preamble + shell.ok("completion", name) + "\n".join(map(ask, CASES)) + "\n")
    env = os.environ | {"PATH": f"{cryo.bin}:{os.environ['PATH']}", "POWERSHELL_TELEMETRY_OPTOUT": "1"}
    done = subprocess.run([*program, script], capture_output=True, text=True, env=env, cwd=home)
    assert done.stderr == ""
    assert [sorted(line.split()) for line in done.stdout.splitlines()] == list(CASES.values())
