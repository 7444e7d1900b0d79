"""A least-recently-used cache with a budget in bytes."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

V = TypeVar("V")

_OVERHEAD_BYTES = 400
OVERSIZED_SECONDS = 5.0


class Cache(Generic[V]):
    """Safe from any thread.

    An item that alone is over the budget stays for `OVERSIZED_SECONDS` at most: long enough to serve the
    request that made it, after which an idle process gives the memory back.
    """

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._used = 0
        self._expiry: threading.Timer | None = None
        self._items: OrderedDict[Hashable, tuple[V, int]] = OrderedDict()
        self._lock = threading.RLock()  # A finaliser may call `drop` in the middle of anything.

    def get(self, key: Hashable) -> V | None:
        with self._lock:
            if (item := self._items.get(key)) is None:
                return None
            self._items.move_to_end(key)
            return item[0]

    def put(self, key: Hashable, value: V, size: int) -> None:
        size += _OVERHEAD_BYTES
        with self._lock:
            self._used += size - self._items.pop(key, (value, 0))[1]
            self._items[key] = (value, size)
            while self._used > self._budget and len(self._items) > 1:
                self._used -= self._items.popitem(last=False)[1][1]
            if size > self._budget:
                if self._expiry:
                    self._expiry.cancel()
                self._expiry = threading.Timer(OVERSIZED_SECONDS, self.drop, [key])
                self._expiry.daemon = True
                self._expiry.start()

    def drop(self, key: Hashable) -> None:
        with self._lock:
            if item := self._items.pop(key, None):
                self._used -= item[1]

    def clear(self) -> None:
        with self._lock:
            self._items.clear()
            self._used = 0
