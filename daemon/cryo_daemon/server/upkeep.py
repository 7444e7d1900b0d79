"""Gives the vault its turns at flushing, merging and indexing."""

import trio

from cryo_daemon.server.services import Service
from cryo_daemon.vault import upkeep

# A burst of writes earns one turn, not one each.
_SETTLE = 0.25


class Upkeep(Service):
    async def run(self) -> None:
        while True:
            due_in = await self.work(lambda task: upkeep.maintain(self.vault, task))
            await self.next_change(due_in)
            await trio.sleep(_SETTLE)

    def status(self) -> dict[str, object]:
        return {"working": self.keeps_daemon()}
