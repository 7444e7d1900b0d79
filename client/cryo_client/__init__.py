"""The Python client of Cryo Vault, and the shims. See docs/reference/python.md."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cryo_client.client import Client

__all__ = ["Client"]


def __getattr__(name: str) -> object:
    # The shims live in this package too, and must not pay for msgspec.
    if name == "Client":
        from cryo_client.client import Client

        return Client
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
