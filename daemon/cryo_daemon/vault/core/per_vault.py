"""What a feature keeps in memory for each vault, so that the `Vault` need not know of the feature."""

import threading
import weakref
from collections.abc import Callable
from typing import Generic, TypeVar

from cryo_daemon.vault.core.vault import Vault

T = TypeVar("T")


class PerVault(Generic[T]):
    """Makes a function run once for each vault. What it returns must not keep that vault alive."""

    def __init__(self, make: Callable[[Vault], T]) -> None:
        self._make = make
        self._made: weakref.WeakKeyDictionary[Vault, T] = weakref.WeakKeyDictionary()
        self._making = threading.Lock()

    def __call__(self, vault: Vault) -> T:
        with self._making:
            if vault not in self._made:
                self._made[vault] = self._make(vault)
            return self._made[vault]

    def __contains__(self, vault: Vault) -> bool:
        return vault in self._made
