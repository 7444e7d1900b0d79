import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from cryo_protocol.version import VERSION


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "Usage: cryo"),
        (["serch", "x"], "Did you mean 'search'?"),
        (["../app"], "No such command"),
        (["__init__"], "No such command"),
        (["help", "nothing"], "No such command"),
        (["--verbose"], "No such option: --verbose"),
        (["search"], "Missing argument 'QUERY'"),
        (["search", "x", "--limt", "3"], "--limit"),
        (["search", "x", "--limit"], "requires an argument"),
        (["search", "x", "--limit", "-1"], "'--limit' / '-n': it must be a whole number, at least 1."),
        (["memory", "graph", "--limit", "0"], "it must be a whole number, at least 1, at most 10000."),
        (["search", "x", "--offset", "9" * 30], "is more than"),
        (["search", "x", "--mode", "fuzzy"], "'--mode': it must be one of auto, words, "),
        (["search", "x", "--role", "boss"], "'--role': it must be one of user, model, "),
        (["recall"], "search, around, "),
        (["last", "many"], "Invalid value for 'N': it must be a whole number, at least 0."),
        (["resume", "a", "b"], "(b)"),
        (["show", "a", "--range", "x"], "--range"),
        (["add", "--stream", "--dry-run"], "--stream takes no other option"),
        (["export", "--json", "--format", "html"], "contradicts"),
    ],
)
def test_bad_usage_exits_2_and_says_why(shell, arguments, complaint):
    done = shell.run(*arguments)
    assert (done.code, done.out) == (2, "")
    assert complaint in done.err


def test_version(shell):
    assert shell.ok("-V") == shell.ok("--version") == f"cryo {VERSION}\n"


@pytest.mark.parametrize(
    "query",
    [
        ["c++"],
        ["rm -rf"],
        ["rm", "-rf"],
        ["ls", "-lh"],
        ["a:b"],
        ["--", "--flag"],
        ["--flag here"],
        ["-name"],
        ["-h264"],
    ],
)
def test_no_search_text_is_a_syntax_error(shell, query):
    shell.add(
        shell.chat("odd", 'c++ and rm -rf, ls -lh, a:b, a lone " or --flag here, -name -h264'),
        shell.chat("b", "x"),
    )
    assert shell.found("search", *query) == ["odd"]
    assert shell.found("search", "-n5", "--mode=EXACT", *query) == ["odd"]


def test_bytes_that_are_not_utf8_do_no_harm(shell):
    shell.add(shell.chat("a", "x"))
    assert shell.ok("search", "caf\udce9", "--source", "\udcff") == "No matches found.\n"
    assert shell.ok("show", "caf\udce9") == "Session not found: caf\udce9\n"


def test_requests_at_once_keep_their_own_arguments(shell):
    shell.add(*(shell.chat(f"s{n:03}", "x") for n in range(200)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            pages = list(pool.map(lambda n: shell.ok("show", f"s{n:03}"), range(200)))
    finally:
        sys.setswitchinterval(interval)
    assert [page.split("\n")[0] for page in pages] == [f"Session: s{n:03}" for n in range(200)]


def test_piped_commands_load_no_heavy_library_and_help_no_vault(home):
    script = f"""
import json, pathlib, runpy, sys
shell = runpy.run_path({__file__.replace("test_parsing", "conftest")!r})["Shell"](pathlib.Path({str(home)!r}))
def loaded(*names): return [name for name in names if name in sys.modules]
shell.ok("search", "-h")
assert not loaded("cryo_daemon.cli.commands.show")
shell.ok("--help")
assert not loaded("numpy", "trio", "pydantic", "cryo_daemon.vault.core.vault")
shell.add(shell.chat("a", "one", "two"))
for command in (["search", "one", "--limit", 10], ["show", "a"], ["last"], ["stats"]):
    shell.ok(*command)
assert not loaded("rich", "pydantic", "markdown_it"), loaded("rich", "pydantic", "markdown_it")
shell.opened.close()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
