"""The picker without its screen, over a real client whose answers can be held back."""

import asyncio
import random
import threading

import pytest

from cryo_client import Client
from cryo_daemon.cli.picker.preview import Preview
from cryo_daemon.cli.picker.state import Picker
from cryo_daemon.cli.render.wrapping import cells
from cryo_daemon.search.patterns import Exact, Text
from cryo_daemon.search.snippets import cut
from cryo_protocol.archive import Filters, Snippet, Summary
from cryo_protocol.recall import Excerpt
from cryo_protocol.sessions import Message, Session


class SlowClient(Client):
    """It answers a search for `slow` only once that is released."""

    def __init__(self, store):
        super().__init__(store)
        self.asked, self.released, self.answered = (threading.Event() for _ in range(3))

    def search(self, text, **how):
        results = super().search(text, **how)
        if text == "slow":
            self.asked.set()
            assert self.released.wait(30)
            self.answered.set()
        return results


async def settled(picker):
    await picker.act(picker.loaded_preview)


def test_overtaken_searches_paging_and_errors(cryo):
    async def use(client):
        picker = Picker(client, "auto", Filters(), [])
        picker.search("slow")
        assert await asyncio.to_thread(client.asked.wait, 30)
        picker.search("quick")
        await settled(picker)
        client.released.set()
        assert await asyncio.to_thread(client.answered.wait, 30)
        await picker.call(client.stats)  # Time for the late answer to reach the event loop.
        assert (picker.address, picker.preview.text) == ("quick#1", "quick")

        picker.search("many")
        seen = set()
        for _ in range(45):
            await picker.act(lambda: picker.move(1))
            seen.add(picker.address)
        assert (picker.selected, len(seen)) == (39, 39)

        picker = Picker(client, "regex", Filters(), [])
        picker.search("qu(i")
        await settled(picker)
        assert picker.hit is None and "missing )" in picker.notice
        picker.search("qu(i)")
        await settled(picker)
        assert (picker.address, picker.notice) == ("quick#1", "")

    said = {"slow": "slow", "quick": "quick"} | {f"c{n}": "many" for n in range(40)}
    with SlowClient(cryo.db) as client:
        client.add([Session(id, messages=[Message("user", text)]) for id, text in said.items()])
        asyncio.run(use(client))


@pytest.mark.parametrize("seed", range(20))
def test_the_preview_opens_at_the_match_and_loses_no_text(seed):
    pick = random.Random(seed)
    pieces = ["word ", "宽字", "\t", "x" * 90, "…", " ", *pick.choice([["\n", "\r\n"], []])]
    before, after = ("".join(pick.choices(pieces, k=pick.choice([0, 9, 400]))) for _ in range(2))
    text, width = f"{before}needle{after}", pick.randrange(20, 100)
    snippet = Snippet(1, "user", False, *cut(Text(text), [Exact("needle")]))
    session = Summary("s", None, None, None, None, None, None, 1)
    preview = Preview(Excerpt(session, [Message("user", text, number=1)], 1), snippet)

    def rows(height):
        return ["".join(piece for _, piece in row) for row in preview.rows(width, height)]

    assert "needle" in "".join(rows(8))
    preview.scroll(-(10**6))
    everything = rows(10**6)
    assert max(map(cells, everything)) <= width
    assert "".join("".join(everything[1:]).split()) == "".join(text.split())


def test_without_a_terminal_it_refuses(cryo):
    done = cryo.run("pick", "kiln")
    assert (done.returncode, done.stdout) == (1, "") and "needs a terminal" in done.stderr
    assert cryo.status() is None
