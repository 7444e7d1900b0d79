"""Embeds new messages, once `cryo embed` has turned that on."""

from cryo_daemon.index.vectors import FILE_NAME
from cryo_daemon.server.services.service import Service
from cryo_daemon.vault.core.task import Task

# Each run loads the model, so wait for a burst of writes to end.
_DEBOUNCE_SECONDS = 2.0


class Embedding(Service):
    async def run(self) -> None:
        while True:
            is_on = (self.vault.folder / FILE_NAME).exists()
            due_in = await self.work(self._embed_new) if is_on else None
            await self.next_change(due_in, debounce=_DEBOUNCE_SECONDS)

    def status(self) -> dict[str, object]:
        return {"working": self.keeps_daemon()}

    def _embed_new(self, task: Task) -> float | None:
        from cryo_daemon.vault.embeddings import embed

        return embed.embed_new(self.vault, task)
