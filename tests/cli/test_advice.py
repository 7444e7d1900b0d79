"""What a person at a terminal is told when a command is mistyped or finds nothing. A pipe gets none of it."""

import pytest


def said(shell, *command, **how):
    done = shell.run(*command, terminal=True, NO_COLOR="1", **how)
    return " ".join((done.out + done.err).split())


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (["list"], "`cryo last`"),
        (["restore"], "`cryo merge BACKUP` or `cryo undelete`"),
        (["version"], "`cryo --version`"),
        (["unstar", "a"], "`cryo star ID --off`"),
        (["commands", "--in", "a"], "Did you mean --session?"),
        (["show", "dense", "bread"], "To look for words, use `cryo search`."),
        (["show", "a", "x", "--code"], "it must be a whole number"),
        (["watch", "rm"], "`cryo watch remove`"),
        (["watch", "Downloads"], "Choose from: add, list, remove."),
        (["memory", "search"], "`cryo memory list`"),
        (["search", "x", "--since", "7d"], "Did you mean --after?"),
        (["search", "x", "--regex"], "Did you mean --mode regex?"),
        (["stats", "--since", "7d"], "No such option: --since Try"),
        (["--json", "last"], "A command's options go after its name."),
        (["completion"], "Choose from: bash, zsh, fish, powershell"),
    ],
)
def test_a_wrong_word_is_answered_with_the_right_one(shell, command, advice):
    assert advice in said(shell, *command) and shell.run(*command).code == 2


def test_a_bare_cryo_fits_a_screen(shell):
    welcome = shell.run(terminal=True)
    assert welcome.code == 2 and welcome.err.count("\n") < 12 and "cryo help" in welcome.err
    assert "undelete" in shell.run().err


@pytest.mark.parametrize(
    "command", [["search", "x"], ["last"], ["first"], ["stats"], ["overview"], ["show", "a"]]
)
def test_an_empty_store_says_how_to_fill_it(shell, command):
    assert "The store db is empty. Add conversations with `cryo add PATH`." in said(shell, *command)
    assert "cryo add" not in shell.ok(*command)
    shell.add(shell.chat("b", "y"))
    assert "cryo add" not in said(shell, *command)


@pytest.mark.parametrize("command", [["search", "x"], ["last"], ["overview"], ["export"], ["delete"]])
def test_a_filter_that_names_nothing_gets_the_names_that_exist(shell, command):
    shell.add(
        shell.chat("a", "x", source="chatgpt-export", project="/src/kiln"),
        shell.chat("b", "x", source="aider"),
    )
    assert said(shell, *command, "--source", "chatgpt").endswith("'chatgpt'. Did you mean: chatgpt-export")
    assert said(shell, *command, "--project", "oven").endswith("project 'oven'. The archive has: kiln")
    assert "No conversation has" not in said(shell, *command, "--source", "aider", "--project", "kiln")


def test_a_masked_reader_learns_nothing_from_advice(shell):
    shell.add(shell.chat("a", "x", source="diary"), shell.chat("gone", "x"))
    shell.ok("private", "a")
    shell.ok("delete", "gone", "--yes")
    assert "diary" not in said(shell, "last", "--source", "d", "--masked")
    assert said(shell, "show", "gone", "--masked") == "No conversation has the id gone."
    assert said(shell, "around", "gone#1", "--masked") == "Error: No conversation has the id gone."


def test_times_that_cannot_be_what_was_meant_get_a_warning(shell):
    shell.add(shell.chat("a", "x"))
    assert "For the year, say `--before 2025-12`." in said(shell, "last", "--before", "2025")
    assert "--after is later than --before" in said(shell, "last", "--after", "1d", "--before", "2d")
    assert "Warning" not in said(shell, "last", "--after", "2025-01", "--before", "2025-01")
    assert shell.found("last", "--before", "2025") == ["a"]


def test_show_says_why_it_does_not_know_an_id(shell):
    shell.add(shell.chat("kept", "x"), shell.chat("gone", "x"))
    shell.ok("delete", "gone", "--yes")
    assert said(shell, "show", "go#1").endswith("It is deleted. `cryo undelete go` brings it back.")
    assert said(shell, "show", "kept#x").endswith("a range is ID#3-7.")
    assert "`cryo search WORDS`" in said(shell, "show", "nginx")
    assert shell.ok("show", "gone") == "Session not found: gone\n"


@pytest.mark.parametrize("command", ["star", "resume", "export", "delete", "private", "restore"])
def test_every_command_says_what_to_try_for_an_unknown_id(shell, command):
    shell.add(shell.chat("kept", "x"))
    advice = "Error: No conversation has the id nope. `cryo search WORDS` and `cryo last` give ids."
    assert advice in said(shell, command, "nope")
    assert "Error: Session not found: nope" in shell.run(command, "nope").err


def test_a_listing_does_not_repeat_a_title_that_is_the_first_message(shell):
    shell.add(shell.chat("a", "How hot should the kiln be?") | {"title": "How hot should…"})
    assert said(shell, "last").count("How hot") == 1


def test_resume_says_when_the_project_is_not_here(shell, home):
    shell.add(*(shell.chat(id, "x", source="claude-code", project=str(home / id)) for id in ("db", "moved")))
    assert "--project-dir" in said(shell, "resume", "moved") and not shell.run("resume", "moved").err
    assert "--project-dir" not in said(shell, "resume", "db")


def test_a_project_named_by_a_number_shows_the_folder_above(shell):
    shell.add(shell.chat("a", "x", project="/src/kiln/2"))
    for command in (["last"], ["search", "x"], ["show", "a"]):
        assert "kiln/2" in said(shell, *command)
    assert shell.ok("search", "x", "--project", "Kiln/2").startswith("[a]")
    assert not shell.ok("search", "x", "--project", "iln/2").startswith("[a]")


def test_an_address_never_deletes_its_whole_conversation_but_brings_it_back(shell):
    shell.add(shell.chat("kiln", "x", "y"))
    assert shell.ok("delete", "ki#1", "--yes").startswith("Deleted 1 message.")
    assert shell.ok("delete", "ki", "--yes").startswith("Deleted 1 session.")
    assert shell.ok("undelete", "ki#2") == "Restored 1 session.\n"


@pytest.mark.parametrize("query", ["<=>", "😀", '"two one"'])
def test_candidates_that_all_fail_are_no_matches(shell, query):
    shell.add(*(shell.chat(f"s{n}", "one two") for n in range(30)))
    assert said(shell, "search", query) == "No matches found."
    assert "30" not in said(shell, "search", query, "--offset", 5)


def test_the_end_of_input_at_a_prompt_cancels_on_a_line_of_its_own(shell):
    assert shell.screen("reindex").endswith("(y/N): \nCancelled.\n")
    assert shell.ok("reindex").endswith("(y/N): Cancelled.\n")


@pytest.mark.parametrize("dash", ["-", "\N{EM DASH}"])
def test_an_option_that_lost_a_dash_is_pointed_out(shell, dash):
    assert f"{dash}after is taken as text. The option is --after." in said(
        shell, "search", "x", f"{dash}after", "7d"
    )
    assert "Warning" not in said(shell, "search", "rm", "-rf", "--", f"{dash}after")


@pytest.mark.parametrize("command", [["last"], ["search", "x"]])
def test_an_undated_conversation_in_a_period_is_explained(shell, command):
    shell.add(shell.chat("dated", "x", created_at=1_800_000_000))
    assert "Undated" not in said(shell, *command, "--after", "2025-01")
    shell.add(shell.chat("b", "x"))
    assert "Undated sessions in" in said(shell, *command, "--after", "2025-01")
    assert "Undated" not in said(shell, *command)


def test_help_says_which_option_is_required(shell):
    assert "keeps this text. Required." in said(shell, "memory", "forget", "--help")


def test_a_search_says_when_only_its_options_stand_in_the_way(shell):
    shell.add(shell.chat("a", "nginx docker", source="aider", created_at=5_000_000))
    for options in (["--not", "docker"], ["--after", "7d"], ["--role", "model"]):
        assert "that the options leave out" in said(shell, "search", "nginx", *options)
        assert said(shell, "search", "absent", *options) == "No matches found."
    assert "repeat the option" in said(shell, "search", "nginx", "--source", "aider,codex")


def test_an_id_in_the_wrong_place_or_shape_is_recognised(shell):
    shell.add(shell.chat("6f1c2a-one", "x"), shell.chat("6f1c2a-two", "x"))
    assert "To read it: `cryo show 6f1c2a-o#1`" in said(shell, "search", "6f1c2a-o#1")
    assert shell.ok("search", "6f1c2a-o#1") == "No matches found.\n"
    assert "`cryo commands --session 6f1c2a-o`" in said(shell, "commands", "6f1c2a-o")
    assert said(shell, "show", "[6F1C2A-one]").endswith("Did you mean 6f1c2a-one?")
    assert said(shell, "show", "6f1c2a").startswith("Several")
    assert shell.run("show", "6f1c2a").out == "Session not found: 6f1c2a\n"


def test_a_tag_or_machine_that_nothing_has_is_pointed_out(shell):
    shell.add(shell.chat("a", "x"))
    shell.ok("tag", "a", "kiln")
    assert "`cryo tag` lists" in said(shell, "search", "x", "--tag", "klin")
    assert "`cryo sync status` lists" in said(shell, "last", "--machine", "desktp")
    assert said(shell, "search", "absent", "--tag", "kiln") == "No matches found."


def test_the_reason_that_a_private_conversation_is_not_shared_is_a_sentence_of_its_own(shell):
    shell.add(shell.chat("a", "x"))
    shell.ok("private", "a")
    assert said(shell, "export", "a", "--share").endswith("between people are not shared.")


def test_a_link_is_not_taken_for_a_missing_file(shell):
    assert "Links are not fetched." in said(shell, "add", "https://chat.invalid/share/1")


def test_a_period_without_tokens_is_not_blamed_on_the_import(shell):
    shell.add(shell.chat("a", "x"))
    assert "cryo reread" in said(shell, "usage")
    assert "passes the filters" in said(shell, "usage", "--after", "monday")
