"""A terminal uses the manual's words, while a pipe keeps the lines that earlier releases printed."""

import json

import pytest

from tests.activity.rig import Transcript
from tests.cli.test_advice import said
from tests.docs.reader import write_export, write_transcript


@pytest.mark.parametrize(("terminal", "noun"), [(True, "conversation"), (False, "session")])
def test_only_a_pipe_calls_a_conversation_a_session(shell, terminal, noun):
    shell.add(shell.chat("a", "hello"))
    run = shell.screen if terminal else shell.ok
    assert run("private") == f"No {noun} is private.\n"
    assert run("private", "a") == f"AI clients can no longer see 1 {noun}.\n"
    assert run("star", "a") == "Starred 1 conversation.\n"
    assert run("delete", "a", "--dry-run").endswith(f"Would delete 1 {noun}.\n")
    assert run("delete", "a", "--yes").startswith(f"Deleted 1 {noun}.")
    assert run("undelete", "a") == f"Restored 1 {noun}.\n"
    assert run("delete", "a", "--purge", "--yes").startswith(f"Purged 1 {noun}.")


def test_a_purge_names_the_source_by_its_label_on_a_terminal(shell, home):
    write_export(home)
    shell.ok("add", home / "Downloads/chatgpt-export.zip")
    shell.add(shell.chat("unlabelled", "hello"))
    assert "came from (chatgpt-export)\n" in shell.screen("delete", "0154b5a1", "--purge", "--yes")
    assert "came from (chatgpt)\n" in shell.ok("delete", "e42a66a9", "--purge", "--yes")
    assert "came from\n" in shell.screen("delete", "unlabelled", "--purge", "--yes")


def test_projects_of_one_name_are_told_apart(shell, home):
    for name in ("work", "play"):
        transcript = Transcript(home, name, cwd=f"/src/{name}/cli")
        transcript.prompt("go").reply("so", name, output_tokens=5).add_to(shell.vault())
    overview, usage = shell.screen("overview"), shell.screen("usage", "--by", "project")
    assert "work/cli 2" in overview and "play/cli 2" in overview
    assert "\nwork/cli " in usage and "\nplay/cli " in usage
    assert "Est. cost  Tokens\n" in usage


def test_a_listing_says_why_it_is_shorter_than_its_total(shell, home):
    def chat(id, text):
        return {"uuid": id, "name": id, "chat_messages": [{"uuid": id, "sender": "human", "text": text}]}

    (home / "claude.json").write_text(json.dumps([chat("a", "hello"), chat("b", "again"), chat("c", "")]))
    shell.ok("add", home / "claude.json")
    assert "The rest have no messages" in shell.screen("last")
    assert "The rest" not in shell.screen("last", "1")


def test_a_command_with_nothing_to_do_says_so(shell, home):
    write_transcript(home)
    shell.ok("add", home / ".claude/projects")
    assert (shell.screen("tag", "a032"), shell.ok("tag", "a032")) == ("It has no tags.\n", "")
    assert "Nothing was missing" in said(shell, "restore", "a032")


def test_a_rebuild_says_what_the_files_no_longer_have(shell, home):
    note = home / "notes/kiln.md"
    note.parent.mkdir()
    note.write_text("# Kiln\nold")
    add = ("add", "--importer", "markdown-folder", note.parent)
    shell.ok(*add)
    assert "the files still have every stored message" in said(shell, *add, "--rebuild", "--yes")
    note.write_text("# Kiln\nnewer")
    assert "The files no longer have 1 stored message:" in said(shell, *add, "--rebuild", "--yes")


def test_restore_given_a_backup_points_to_merge(shell):
    done = shell.run("restore", "my-backup")
    assert done.code == 1 and "`cryo merge BACKUP`" in done.err
