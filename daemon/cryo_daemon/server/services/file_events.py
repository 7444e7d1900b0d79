"""The system's file events for a set of folders, from one thread."""

import threading
from collections.abc import Callable, Collection

# The library checks for events at every step, which is all that an idle watch costs. It reports a burst of
# events after at most `_BURST_MS`.
_STEP_MS, _BURST_MS = 400, 400


class FileEvents:
    """The subscription is active as soon as the constructor returns. If part of it ends, `is_stale` is set.

    Raises `OSError` or `ImportError` where file events are not available.
    """

    def __init__(self, folders: Collection[str], on_change: Callable[[set[str]], None]) -> None:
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
                        # A folder that is deleted and made again is not subscribed, even with the same inode.
                        self.is_stale |= any((Change.deleted, folder) in changes for folder in folders)
                        on_change({path for _, path in changes})
            except Exception:  # As for a file name that is not Unicode. The log must not quote that name.
                self.is_stale = True
                on_change(set())

        threading.Thread(target=listen, name="file events", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
