"""Embeds new messages, once `cryo embed` has turned that on."""

from cryo_daemon.index.vectors import FILE_NAME
from cryo_daemon.server.services.service import Service
from cryo_daemon.vault.core.task import Task

# Each turn loads the model, so a burst of writes earns only one.
_SETTLE = 2.0


class Embedding(Service):
    async def run(self) -> None:
        while True:
            is_on = (self.vault.folder / FILE_NAME).exists()
            await self.next_change(await self.work(self._keep_up) if is_on else None, settle=_SETTLE)

    def status(self) -> dict[str, object]:
        return {"working": self.keeps_daemon()}

    def _keep_up(self, task: Task) -> float | None:
        from cryo_daemon.vault.embeddings import embed

        return embed.embed_new(self.vault, task)
