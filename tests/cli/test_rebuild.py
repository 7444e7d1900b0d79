import json
import random

from tests.vault.importing.transcripts import row, save


def contents(shell):
    sessions = map(json.loads, shell.ok("export").splitlines())
    return {one["id"]: [message["content"] for message in one["messages"]] for one in sessions}


def test_it_previews_asks_and_removes_only_what_its_conversations_no_longer_give(shell, home):
    path = save(home / "a.json", [shell.chat("one", "kept", "quokka", "after"), shell.chat("two", "wombat")])
    shell.ok("add", path)
    before = contents(shell)
    save(path, [shell.chat("one", "kept", "mended")])
    for arguments in (["--dry-run", "--yes"], []):
        assert "no longer gives 2 stored messages:\n  [one] #2 #3\n" in shell.ok(
            "add", "--rebuild", path, *arguments
        )
        assert contents(shell) == before
    assert shell.ok("add", "--rebuild", path, stdin="y\n").endswith("Removed 2 messages.\n")
    assert contents(shell) == {"one": ["kept", "mended"], "two": ["wombat"]}
    assert shell.found("search", "quokka") == [] and "mended" in shell.ok("show", "one#4")
    assert "Nothing to remove" in shell.ok("add", "--rebuild", path)
    shell.ok("verify")


def test_any_edit_of_a_transcript_is_rebuilt_to_what_a_fresh_import_gives(shell, home):
    choose, path = random.Random(2), home / "t.jsonl"
    for attempt in range(8):
        numbers = sorted(choose.sample(range(120), choose.choice([3, 70, 110])))
        texts = {n: f"line {n}.{choose.choice([0, 0, 0, attempt])}" for n in numbers}
        path.write_text("".join(row(n, text) for n, text in texts.items()))
        shell.ok("add", "--rebuild", "--yes", path)
        assert contents(shell) == {"live": list(texts.values())}
    shell.ok("optimise", "--yes")
    shell.ok("verify")
    assert contents(shell) == {"live": list(texts.values())}


def test_a_failure_cancels_the_removal(shell, home):
    shell.ok("add", save(home / "in/a.json", [shell.chat("one", "kept", "quokka")]))
    save(home / "in/a.json", [shell.chat("one", "kept"), {"messages": [{"role": "oracle"}]}])
    done = shell.run("add", "--rebuild", "--yes", "in")
    assert done.code == 1 and "nothing will be removed" in done.out
    assert contents(shell) == {"one": ["kept", "quokka"]}
    assert (
        shell.run("add", "--rebuild").code == shell.run("add", "--rebuild", "in", "--project", "p").code == 2
    )


def test_a_dry_run_writes_nothing_and_creates_no_store(cryo):
    path = save(cryo.home / "a.json", [{"id": "one", "messages": [{"role": "user", "content": "x" * 2**21}]}])
    assert "1 new" in cryo.ok("add", "--dry-run", path)
    assert "1 new" in cryo.ok("add", "--dry-run", "--rebuild", save(path, [{"messages": []}]))
    assert "No folder" in cryo.ok("watch", "list") and not cryo.db.exists()
    cryo.add({"messages": []})
    before = {file.name: file.read_bytes() for file in cryo.db.iterdir() if file.is_file()}
    cryo.ok("add", "--dry-run", save(path, [{"id": "two", "messages": []}]))
    assert {file.name: file.read_bytes() for file in cryo.db.iterdir() if file.is_file()} == before


def test_a_person_sees_the_text_that_would_go(shell, home):
    path = save(home / "a.json", [shell.chat("one", "kept", "quokka\nwombat")])
    shell.ok("add", path)
    save(path, [shell.chat("one", "kept")])
    assert "#2 quokka wombat" in shell.run("add", "--rebuild", "--dry-run", path, terminal=True).out
