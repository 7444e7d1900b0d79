"""The versions that a hello carries."""

VERSION = "0.4.0"

# Raised only when a frame changes in a way that an older peer would misread.
PROTOCOL = 1


def is_newer(version: str, than: str) -> bool:
    """Compares the leading numbers of two versions; what follows them does not count."""

    def numbers(text: str) -> list[int]:
        leading = text[: len(text) - len(text.lstrip("0123456789."))]
        return [int(part) for part in leading.split(".") if part]

    return numbers(version) > numbers(than)
