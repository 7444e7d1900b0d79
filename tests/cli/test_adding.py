import json


def test_several_paths_each_get_their_report_and_one_bad_one_fails_alone(shell):
    (shell.home / "folder").mkdir()
    (shell.home / "folder/a.json").write_text(json.dumps([shell.chat("a", "x")]))
    (shell.home / "bad.json").write_text("nonsense")
    (shell.home / "b.json").write_text(json.dumps(shell.chat("b", "x")))
    done = shell.run("import", "folder", "bad.json", "b.json", "--namespace", "mine")
    assert done.code == 1 and "Failed to parse input" in done.err and "bad.json" in done.err
    assert "folder:\nImporting 1 sessions...\n" in done.out and done.out.endswith(
        "b.json:\nSession saved to db\n"
    )
    assert sorted(shell.found("search", "x", "--source", "mine")) == ["a", "b"]


def test_a_bad_conversation_is_counted_and_named(shell):
    done = shell.run(
        "add", stdin=json.dumps([shell.chat("good", "x"), {"id": "bad", "messages": [{"role": "?"}]}])
    )
    assert done.code == 1 and "(id bad)" in done.err
    assert (
        done.out
        == "Importing 2 sessions...\nImported 1 sessions to db\n1 new, 0 grown, 0 unchanged, 1 failed.\n"
    )


def test_a_terminal_is_spared_a_wall_of_failures(shell):
    sessions = json.dumps([shell.chat("good", "x"), *[{"messages": [{"role": "?"}]}] * 40])
    assert shell.run("add", stdin=sessions).err.count("\n") == 40
    on_screen = shell.run("add", stdin=sessions, terminal=True).err
    assert on_screen.count("Error:") == 11 and "and 30 more" in on_screen


def test_a_dry_run_counts_and_stores_nothing(shell):
    shell.add(shell.chat("a", "x"))
    report = shell.ok("add", "--dry-run", stdin=json.dumps([shell.chat("a", "x", "y"), shell.chat("b", "y")]))
    assert (
        report == "Dry run: found 2 conversations (native). Nothing was stored.\n"
        "1 new, 1 grown, 0 unchanged, 0 failed.\n"
    )
    assert shell.found("search", "y") == []


def test_importers_lists_the_names_that_add_takes(shell):
    names = [json.loads(line)["name"] for line in shell.ok("importers", "--json").splitlines()]
    assert [line.split()[0] for line in shell.ok("importers").splitlines()] == names
    done = shell.run("add", "--importer", "nothing", stdin="[]")
    assert done.code == 1 and "chatgpt" in names and all(name in done.err for name in names)


def test_times_without_a_zone_are_in_the_callers(shell):
    tokyo = {"TZ": "Asia/Tokyo", "offset": 9 * 3600}
    for speaker, flags in (("A", []), ("B", ["--timezone", "UTC"])):
        path = shell.home / f"WhatsApp Chat with {speaker}.txt"
        path.write_text(f"15/01/2024, 09:00 - {speaker}: hello\n15/01/2024, 09:01 - Me: hello\n")
        shell.ok("add", path.name, *flags, **tokyo)
    began = [json.loads(line)["created_at"] for line in shell.ok("first", "--json").splitlines()]
    assert began == [1_705_276_800, 1_705_276_800 + 9 * 3600]


def test_a_terminal_is_told_what_was_read_and_what_became_of_it(shell, home):
    (home / "in").mkdir()
    for n in range(5):
        (home / f"in/{n}.json").write_text(json.dumps([shell.chat(f"s{n}", "x", project="kiln")]))
    assert shell.screen("add", "in") == "Read 5 conversations: native.\nIn db: 5 new.\n"
    assert shell.screen("add", "--dry-run", "in").endswith(
        "Dry run: 0 new, 5 unchanged. Nothing was stored.\n"
    )
    elsewhere = shell.run("add", "in", "--project", "oven", terminal=True, NO_COLOR="1")
    assert elsewhere.err == "Skipped: in 5 files: conversations that were not asked for: 5\n"
    (home / "in/torn.zip").write_bytes(b"PK\x03\x04torn")
    assert "In db: 0 new, 5 unchanged, 1 failed." in shell.run("add", "in", terminal=True).out


def test_a_tilde_that_no_shell_expanded_is_the_home_folder(shell, home, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "a.json").write_text(json.dumps(shell.chat("a", "x")))
    (home / "~draft.json").write_text(json.dumps(shell.chat("b", "x")))
    shell.ok("add", "~/a.json", "~draft.json")
    shell.ok("backup", "~/copy")
    assert sorted(shell.found("last")) == ["a", "b"]
    assert (tmp_path / "copy").is_dir() and not (home / "~").exists()


def test_a_terminal_gets_one_report_for_many_paths(shell, home):
    names = [f"{n}.json" for n in range(20)]
    for name in names:
        (home / name).write_text(json.dumps(shell.chat(name, "x")))
    shell.ok("add", names[0])
    done = shell.run("add", *names, "missing.json", terminal=True)
    assert (done.code, done.out) == (1, "Read 20 conversations: native.\nIn db: 19 new, 1 unchanged.\n")
    assert "missing.json" in done.err
    assert shell.ok("add", *names).count("Session saved") == 20
