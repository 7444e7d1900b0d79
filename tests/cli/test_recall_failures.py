import json

import pytest


@pytest.mark.parametrize(
    "toml",
    [
        "[recall",
        "[recall]\nhours = 1",
        "[privacy]\nshare_people = 3",
        "[privacy]\nknown_secrets = ['absent']",
    ],
)
def test_broken_settings_are_the_archives_failure_and_not_the_callers(shell, toml):
    shell.add(shell.chat("one", "hello"))
    (shell.home / "db/config.toml").write_text(toml)
    done = shell.run("recall", "--json", "search", "hello")
    reply = json.loads(done.out)
    assert (done.code, reply["kind"]) == (1, "db") and "config.toml" in reply["error"]
