from tests.vault.importing.transcripts import KEY, append, call, result, row, save


def test_it_previews_without_the_secret_and_asks(shell):
    shell.add(shell.chat("one", "hello", f"use {KEY} there"), shell.chat("two", KEY, source="other"))
    for arguments, how in ((["--dry-run", "--yes"], {}), ([], {"stdin": "n\n"})):
        said = shell.ok("redact", *arguments, **how)
        assert "Found 2 secrets in 2 conversations" in said and KEY not in said
        assert "one#2  use [redacted:github-token]\n" in said
        assert shell.found("search", KEY) != []
    assert "Redacted 1 secret in 1 conversation." in shell.ok("redact", "--source", "other", stdin="y\n")
    assert shell.found("search", KEY) == ["one"]
    shell.ok("redact", "one#2", "--yes")
    assert shell.ok("redact") == "Found no secrets in 2 conversations.\n"


def test_an_import_says_what_it_removed_and_keeps_that_out_of_a_pipe(shell, home):
    path = append(home / "t.jsonl", row(0, "hi"), row(1, f"{KEY} {KEY}"), call(2, "env"), result(3, "A=b"))
    assert shell.run("add", path, "--dry-run").err == "Would redact 2 secrets and 1 whole tool result.\n"
    added = shell.run("add", path)
    assert added.err == "Redacted 2 secrets and 1 whole tool result.\n" and "Redacted" not in added.out
    assert shell.run("add", path).err == ""


def test_the_end_of_a_long_title_can_be_searched_for(shell):
    shell.add(shell.chat("one", "hello", title="kiln " * 1000 + "quokka"))
    assert shell.found("search", "quokka") == ["one"]


def test_known_secrets_come_from_a_file_or_a_pipe(shell, home):
    path = save(home / "a.json", [shell.chat("one", "Tangerine-Walrus-01 and Marzipan-Otter-02")])
    shell.ok("add", path)
    (home / "keys").write_text("A=Tangerine-Walrus-01\r\n", encoding="utf-16")
    assert shell.run("add", path, "--known-secrets", "keys").code == 0
    assert "[redacted:known] and Marzipan-Otter-02" in shell.ok("export")
    shell.ok("redact", "--known-secrets", "-", "--yes", stdin="B=Marzipan-Otter-02")
    assert "[redacted:known] and [redacted:known]" in shell.ok("export")
    assert "holds no known secret" in shell.run("redact", "--known-secrets", "-", stdin="A=short").err


def test_memories_are_covered_unless_conversations_are_named(shell):
    shell.add(shell.chat("one", "hello"))
    for project in ("kiln", "wheel"):
        shell.ok("memory", "add", f"Deploy with {KEY} on Fridays", "--project", project)
    for narrowing in (["one"], ["--source", "*"]):
        assert "memor" not in shell.ok("redact", *narrowing)
    said = shell.ok("redact", "--project", "kiln", "--yes")
    assert "Redacted 1 secret in 0 conversations and 1 memory." in said
    assert " (memory)  Deploy with [redacted:github-token]\n" in said and KEY not in said
    assert KEY in shell.ok("memory", "export") and KEY not in shell.ok(
        "memory", "export", "--project", "kiln"
    )
    shell.ok("redact", "--yes")
    assert shell.ok("redact") == "Found no secrets in 1 conversation.\nFound none in 2 memories.\n"
