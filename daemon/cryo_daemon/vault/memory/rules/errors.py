"""Memory's failures carry a code, which programs that call its tools match on."""

from cryo_protocol.errors import BadInput, CryoError, NotFound, Refused


class MemoryFailure(CryoError):
    code: str

    def __init__(self, message: str, advice: str = "", *, code: str | None = None) -> None:
        super().__init__(f"{message} {advice}".rstrip())
        self.message = message
        self.advice = advice
        self.code = code or self.code


class Malformed(MemoryFailure, BadInput):
    code = "INVALID_ARGUMENT"


class Denied(MemoryFailure, Refused):
    code = "TIER_VIOLATION"


class Missing(MemoryFailure, NotFound):
    code = "CRYSTAL_NOT_FOUND"
