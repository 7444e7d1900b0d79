"""A message that spans pages is masked once, and never shown as it was under older rules or content."""

from unittest import mock

import pytest

from cryo_daemon.mcp.paging import read_page
from cryo_daemon.text.redaction import Redactor
from cryo_daemon.vault.core.audience import AI_CLIENT, OWNER
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.write.add import add_sessions
from tests.mcp.test_tools import TOKEN
from tests.store.rig import chat, import_all, opened

TEXT = f"the wombat9Xq2Lm7Rt4Zp8Kd3 opens with {TOKEN}\n" * 200


@pytest.fixture(params=[add_sessions, import_all], ids=["in the log", "in a segment"])
def vault(request, tmp_path):
    vault = opened(tmp_path)
    request.param(vault, [chat("long", TEXT)])
    yield vault
    vault.close()


def page_at(vault, skip, audience=AI_CLIENT):
    page = read_page(vault.reader(audience=audience), "long", start=1, skip=skip, budget=2000)
    return page.session["messages"][0]["content"], page.next and page.next["skip"]


def test_it_is_not_masked_again_for_each_page(vault):
    pages, skip = [], 0
    with mock.patch.object(Redactor, "messages", autospec=True, side_effect=Redactor.messages) as masking:
        while skip is not None:
            text, skip = page_at(vault, skip)
            pages.append(text)
            add_sessions(vault, [chat(f"other {skip}", "written meanwhile")])
    assert len(pages) > 5 and "".join(pages) == Redactor().text(TEXT) != TEXT
    assert sum(bool(call.args[1]) for call in masking.call_args_list) == 1


def test_a_later_page_follows_the_audience_the_rules_and_the_store(vault, tmp_path):
    assert TOKEN in page_at(vault, 1, OWNER)[0]
    assert TOKEN not in (text := page_at(vault, 1)[0]) and "wombat" in text
    (tmp_path / "keys.env").write_text("API_KEY=wombat9Xq2Lm7Rt4Zp8Kd3\n")
    (tmp_path / "config.toml").write_text('[privacy]\nknown_secrets = ["keys.env"]\n')
    assert "wombat" not in page_at(vault, 1)[0]
    delete.purge_sessions(vault, ["long"], UNATTENDED)
    add_sessions(vault, [chat("long", "another text " * 500)])
    assert "opens" not in page_at(vault, 1)[0]
