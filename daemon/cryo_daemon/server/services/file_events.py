"""The system's file events for a set of folders, from one thread."""

import threading
from collections.abc import Callable, Collection

# The library looks for events this often, which is all that an idle watch costs; and it hands over a
# burst after at most this long.
_STEP_MS, _BURST_MS = 400, 400


class FileEvents:
    """Nothing that happens after this is made goes unreported, as far as the system reports it.

    Raises `OSError` or `ImportError` where events cannot be had. If some stop, `is_stale` is set.
    """

    def __init__(self, folders: Collection[str], tell: Callable[[set[str]], None]) -> None:
        # `watchfiles.watch` subscribes only when first iterated, and does not say when it has.
        from watchfiles import Change
        from watchfiles._rust_notify import RustNotify, WatchfilesRustInternalError

        self.is_stale = False
        self._closed = threading.Event()
        try:
            notify = RustNotify(list(folders), False, False, _STEP_MS, True, True)
        except (WatchfilesRustInternalError, UnicodeError) as error:
            raise OSError(str(error)) from None

        def listen() -> None:
            try:
                with notify:
                    while isinstance(changes := notify.watch(_BURST_MS, _STEP_MS, 0, self._closed), set):
                        # A folder made anew may even have the old one's inode, but not its subscription.
                        self.is_stale |= any((Change.deleted, folder) in changes for folder in folders)
                        tell({path for _, path in changes})
            except Exception:  # A name that is not Unicode is enough. Its message would quote that name.
                self.is_stale = True
                tell(set())

        threading.Thread(target=listen, name="file events", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
