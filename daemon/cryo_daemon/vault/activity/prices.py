"""Estimating what replies cost, from the list prices bundled with genai-prices. No network is used.

Importing that package takes 0.2 s and 24 MB, and pricing one reply with it takes 0.2 ms. So a worker
looks up each model's rates once, and they are applied here to whole columns.
"""

from datetime import UTC, date, datetime, time
from typing import Any, NamedTuple

import numpy as np

from cryo_daemon.store.columns import Array
from cryo_daemon.vault.core.local_days import DAY
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.workers import in_worker

# Dollars for a million tokens, each with the size of prompt above which it applies.
Tiers = list[tuple[int, float]]


class Rates(NamedTuple):
    """A model's prices during some period. Of those that apply to a reply, the last one holds."""

    # For input, output, cache reads, cache writes, and cache writes that last an hour.
    tiers: list[Tiers]
    since: int | None = None
    # Each day's first second, in UTC, and the length.
    hours: tuple[int, int] = (0, DAY)


# Empty for a model that has no price.
_RATES: dict[str, list[Rates]] = {}


def costs(reader: Reader, model_names: list[str], models: Array, times: Array, counts: Array) -> Array:
    """Each reply's cost in dollars, or NaN. `counts` has a row for each of `store.usage.COUNTS`."""
    if unknown := [name for name in model_names if name not in _RATES]:
        is_alone = reader.vault.is_read_only
        _RATES.update(look_up(None, unknown) if is_alone else in_worker(look_up, unknown, task=reader.task))
    found = np.full(len(models), np.nan)
    for model, name in enumerate(model_names):
        own = np.flatnonzero(models == model)
        for position, rates in enumerate(_RATES[name]):
            applies = (times[own] - rates.hours[0]) % DAY < rates.hours[1]
            if rates.since is not None:
                applies &= times[own] >= rates.since
            # The first rates also serve where none apply.
            chosen = own[applies] if position else own
            found[chosen] = _cost(rates, counts[:, chosen].astype(np.int64))
    return found


def _cost(rates: Rates, counts: Array) -> Array:
    fresh, output, read, written, for_an_hour = counts
    for_an_hour, prompt = np.minimum(for_an_hour, written), fresh + read + written
    total = np.zeros(len(prompt))
    for tokens, tiers in zip(
        (fresh, output, read, written - for_an_hour, for_an_hour), rates.tiers, strict=True
    ):
        price: float | Array = tiers[0][1]
        for start, higher in tiers[1:]:
            price = np.where(prompt > start, higher, price)
        total += tokens * price
    return total / 1e6


def look_up(host: object, names: list[str]) -> dict[str, list[Rates]]:
    from genai_prices.data_snapshot import get_snapshot
    from genai_prices.types import ConditionalPrice

    found: dict[str, list[Rates]] = {}
    for name in names:
        try:
            prices = get_snapshot().find_provider_model(name, None, None, None)[1].prices
            listed = prices if isinstance(prices, list) else [ConditionalPrice(prices=prices)]
            found[name] = [_rates(one.prices, one.constraint) for one in listed]
        except LookupError:
            found[name] = []
    return found


def _rates(prices: Any, constraint: Any) -> Rates:
    """Raises `LookupError` for prices that are not by the token, or a condition that we do not know."""
    from genai_prices.types import StartDateConstraint, TimeOfDateConstraint

    fresh, output = _tiers(prices.input_mtok), _tiers(prices.output_mtok)
    if not (fresh and output):
        raise LookupError
    written = _tiers(prices.cache_write_mtok) or fresh
    read, for_an_hour = _tiers(prices.cache_read_mtok) or fresh, _tiers(prices.cache_write_1h_mtok) or written
    tiers = [fresh, output, read, written, for_an_hour]
    if isinstance(constraint, StartDateConstraint):
        return Rates(tiers, since=_seconds(constraint.start_date, time()))
    if isinstance(constraint, TimeOfDateConstraint):
        start, end = (_seconds(date(2000, 1, 1), one) for one in (constraint.start_time, constraint.end_time))
        return Rates(tiers, hours=(start % DAY, (end - start) % DAY))
    if constraint is not None:
        raise LookupError
    return Rates(tiers)


def _tiers(price: Any) -> Tiers:
    if price is None:
        return []
    higher = [(tier.start, float(tier.price)) for tier in getattr(price, "tiers", ())]
    return [(0, float(getattr(price, "base", price))), *higher]


def _seconds(day: date, clock: time) -> int:
    return int(datetime.combine(day, clock, clock.tzinfo or UTC).timestamp())
