import pytest

from tests.ingest.support import lines, one, piped, read, row, write


def call(name, given):
    return row("a", "assistant", [{"type": "tool_use", "id": "t", "name": name, "input": given}])


def result(uuid, call_id):
    return row(uuid, "user", [{"type": "tool_result", "tool_use_id": call_id, "content": "hits"}])


@pytest.mark.parametrize(
    ("name", "command", "echo"),
    [
        ("mcp__cryo-vault__search", None, True),
        ("mcp__vault__archive_search", None, True),
        ("mcp__cryo-vault__save_handover", None, False),
        ("mcp__web__search", "cryo", False),
        ("Bash", "cd /srv && ~/bin/cryo --db d search 'a; b' 2>&1 | head", True),
        ("shell", ["bash", "-lc", "cryo show abc"], True),
        ("Bash", "cryo search kiln && make test", False),
        ("Bash", "grep 'cryo search' README.md", False),
        ("Bash", "cryo add export.zip", False),
    ],
)
def test_only_questions_to_the_archive_are_echoes(name, command, echo):
    session = one(piped(lines(call(name, {"command": command}), result("b", "other"), result("c", "t"))))
    assert [message.echo for message in session.messages] == [echo, False, echo]


@pytest.mark.parametrize(
    ("name", "given", "echo"),
    [
        ("use_mcp_tool", {"server_name": "cryo-vault", "tool_name": "search"}, True),
        ("use_mcp_tool", {"server_name": "web", "tool_name": "search", "arguments": "cryo"}, False),
        ("call_mcp_tool", {"ServerName": "vault", "ToolName": "read_session"}, True),
        ("call_mcp_tool", {"ServerName": "cryo-vault", "ToolName": "add_log"}, False),
        ("CallMcpTool", {"server": "user-cryo-vault", "toolName": "around"}, True),
        ("run_command", {"CommandLine": "cryo search kiln"}, True),
    ],
)
def test_calls_through_a_client_s_own_tool(name, given, echo):
    session = one(piped(lines(call(name, given), result("b", "t"))))
    assert [message.echo for message in session.messages] == [echo, echo]


@pytest.mark.parametrize("server", ["cryo-vault", "web"])
def test_cline_s_calls_in_xml(server):
    asking = (
        f"<use_mcp_tool>\n<server_name>{server}</server_name>\n<tool_name>search</tool_name>\n</use_mcp_tool>"
    )
    turns = [
        ["<task>kiln</task>"],
        [asking],
        [f"[use_mcp_tool for '{server}'] Result:", "hits"],
        ["<read_file>\n<path>a</path>\n</read_file>"],
        ["[read_file for 'a'] Result:", "text"],
    ]
    task = [
        {"role": ("user", "assistant")[n % 2], "content": [{"type": "text", "text": text} for text in texts]}
        for n, texts in enumerate(turns)
    ]
    echoes = [message.echo for message in one(piped(task)).messages]
    assert echoes == [False, *[server == "cryo-vault"] * 3, False, False, False]


@pytest.mark.parametrize(
    ("output", "echo"),
    [('[{"created_at":1,"id":"s","message_count":2,"title":"Kiln"}]', True), ('[{"url":"a"}]', False)],
)
def test_a_tool_without_its_server_s_name_is_known_by_its_result(output, echo):
    part = {"type": "tool", "tool": "search", "callID": "c", "state": {"input": {}, "output": output}}
    session = one(piped({"info": {"id": "o", "time": {}}, "messages": [{"parts": [part]}]}))
    assert [message.echo for message in session.messages] == [echo, echo]


def test_a_result_that_comes_after_a_checkpoint(tmp_path):
    path = write(tmp_path, {"t.jsonl": lines(call("mcp__cryo__search", {}))})
    resume = read(path)[-1].resume
    with path.open("a") as file:
        file.write(lines(result("b", "t")))
    assert [message.echo for message in one(read(path, resume)).messages] == [True]


def test_formats_that_are_read_whole():
    part = {
        "type": "tool",
        "tool": "cryo-vault_search",
        "callID": "c",
        "state": {"input": {}, "output": "hits"},
    }
    session = one(piped({"info": {"id": "o", "time": {}}, "messages": [{"parts": [part]}]}))
    assert [message.echo for message in session.messages] == [True, True]


@pytest.mark.parametrize(
    ("script", "echo"),
    [
        (
            "text(await tools.mcp__cryo_vault__search({query: 'a'})); await tools['mcp__cryo__around']({})",
            True,
        ),
        ('text(await tools.exec_command({cmd: "cryo search \\"a b\\""}))', True),
        ("await tools.mcp__cryo_vault__search({}); await tools.exec_command({cmd: 'make'})", False),
        ("text('cryo')", False),
    ],
)
def test_calls_from_a_codex_script(script, echo):
    session = one(piped(lines(call("exec", script), result("b", "t"))))
    assert [message.echo for message in session.messages] == [echo, echo]
