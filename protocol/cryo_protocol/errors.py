"""Every failure that a user can meet. The class says whose fault it was; the message says what to do.

Anything else that is raised is a bug in Cryo Vault.
"""


class CryoError(Exception):
    """The base of all expected failures. Its message is fit to show as it is."""


class BadInput(CryoError):
    """A file, argument or request cannot be used as it was given."""


class NotFound(CryoError):
    """No conversation or message has that id or address."""


class Refused(CryoError):
    """The request is well formed, but not allowed here."""


class StoreFailure(CryoError):
    """The store cannot be opened or written: a full disk, a missing permission, a newer format."""


class Damaged(CryoError):
    """Stored bytes fail their checksum."""


class DaemonFailure(CryoError):
    """The daemon cannot be started or reached, or went away in mid-request."""


class Unresponsive(DaemonFailure):
    """The daemon is there but does not answer: it is suspended, or hung."""


class Cancelled(CryoError):
    """The caller went away, or the daemon is stopping."""
