import threading
import weakref

from cryo_daemon.store import cache


class Value:
    pass


def test_an_item_over_the_budget_is_served_and_then_freed(monkeypatch):
    monkeypatch.setattr(cache, "OVERSIZED_SECONDS", 0.5)
    items, freed, value = cache.Cache(1000), threading.Event(), Value()
    weakref.finalize(value, freed.set)
    items.put("huge", value, 2000)
    assert items.get("huge") is value
    del value
    assert freed.wait(30)
    assert items.get("huge") is None
