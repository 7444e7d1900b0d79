"""What `verify` and `merge` say when a file of originals is lost."""

from tests.originals.sources import jsonl, row


def test_a_lost_file_of_originals_is_explained_and_its_return_is_reported(shell, home):
    (home / "s.jsonl").write_bytes(jsonl([row(0, "The first prompt")]))
    shell.ok("add", home / "s.jsonl")
    shell.run("backup", backup := home / "backup")
    shell.vault().close()
    shell.opened = None
    (lost := next((home / "db").glob("*.org"))).unlink()

    assert "hold originals and attachments" in shell.run("verify", terminal=True).out
    assert shell.run("verify").out == f"Damaged: {lost.name} is missing\n"
    shell.ok("repair")
    assert "Would bring in originals" in shell.run("merge", backup, "--dry-run").err
    merged = shell.run("merge", backup)
    assert "0 new, 0 grown, 1 unchanged" in merged.out
    assert merged.err == "Brought in originals or attachments for 1 unchanged conversation.\n"
    assert not shell.run("merge", backup).err
