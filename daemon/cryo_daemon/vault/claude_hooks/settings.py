"""The `[compaction]` section of the configuration."""

from typing import Annotated

from msgspec import Meta, Struct

from cryo_daemon.vault.core.vault import Vault


class Compaction(Struct, frozen=True):
    # How the model writes its summaries, notes and memories.
    voice: Annotated[str, Meta(max_length=2000)] = "Write in the first person, as notes to yourself."
    # Whatever else a summary should keep or leave out.
    instructions: Annotated[str, Meta(max_length=6000)] = ""
    # Whether the mod summarises only the older part of a conversation.
    split: bool = True
    # Whether the model is asked for a memory each time the conversation has grown by so many tokens.
    memories: bool = False
    memory_tokens: Annotated[int, Meta(ge=1000, le=1_000_000)] = 20_000


def compaction(vault: Vault) -> Compaction:
    return vault.settings.section("compaction", Compaction)
