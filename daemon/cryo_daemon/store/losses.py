"""Content that recovery found to be gone. It is recorded because no later read would notice the gap."""

import enum

from msgspec import Struct

from cryo_daemon.store import files
from cryo_protocol.errors import Damaged


class LossKind(enum.Enum):
    """Each value is the sentence that users see, and that the manifest stores in format 1."""

    MISSING = "{file} is missing"
    CUT_SHORT = "{file} is cut short"
    OUTDATED = "{file} was older than the files beside it"
    DAMAGED = "{file}: {detail}"
    OTHER = "{detail}"


class Loss(Struct, frozen=True):
    kind: LossKind
    file: str = ""
    detail: str = ""

    def __str__(self) -> str:
        return self.kind.value.format(file=self.file, detail=self.detail)

    @property
    def cause(self) -> str:
        """The sentence without the file's name, for a report that gives the name itself."""
        return self.detail or self.kind.value.format(file="it")

    @classmethod
    def from_damage(cls, file: str, damage: Damaged) -> "Loss":
        return cls(LossKind.DAMAGED, file, str(damage).removeprefix(f"{file}: "))

    @classmethod
    def from_manifest(cls, sentence: str) -> "Loss":
        """The inverse of `str`. A sentence that this release does not know is kept as it is."""
        file, _, rest = sentence.partition(" ")
        file = file.removesuffix(":")
        if file == files.MANIFEST or files.parse(file):
            for loss in (*(cls(kind, file) for kind in LossKind), cls(LossKind.DAMAGED, file, rest)):
                if str(loss) == sentence:
                    return loss
        return cls(LossKind.OTHER, detail=sentence)
