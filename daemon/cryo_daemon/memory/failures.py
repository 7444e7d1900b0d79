"""Memory's failures carry a code, which programs that call its tools match on."""

from cryo_protocol.errors import BadInput, CryoError, NotFound, Refused


class Failure(CryoError):
    code: str

    def __init__(self, message: str, advice: str = "", *, code: str | None = None) -> None:
        super().__init__(f"{message} {advice}".rstrip())
        self.message = message
        self.advice = advice
        self.code = code or self.code


class Malformed(Failure, BadInput):
    code = "INVALID_ARGUMENT"


class Denied(Failure, Refused):
    code = "TIER_VIOLATION"


class Missing(Failure, NotFound):
    code = "CRYSTAL_NOT_FOUND"
