"""Notices builds that reach the store long after they were received.

After an outage of Kafka, of the store or of this service, builds appear under times that the
current window has left behind. So the past day is cut into slices, each slice's count is
remembered, and a slice that has grown is looked at again. While nothing is late this costs one
count over an index.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

from craterlog_alert.records import Arrivals
from craterlog_core.records import from_millis, to_millis
from craterlog_store.conditions import Range
from craterlog_store.interface import Store

SLICE_MS = 5 * 60 * 1000
SLICES = 24 * 12
MIN_STEP = timedelta(seconds=30)


def recount(store: Store, known: Arrivals | None, now: datetime) -> tuple[Arrivals, list[int]]:
    """The counts as they are now, and the slices that have grown. With no `known`, none has."""
    end = to_millis(now) // SLICE_MS
    before = known.counts if known else {}
    counts = {number: n for number, n in before.items() if number >= end - SLICES}

    def compare(first: int, stop: int) -> None:
        times = Range(
            "received_at", from_millis(first * SLICE_MS), from_millis(stop * SLICE_MS - 1)
        )
        builds = store.count(times)
        if builds == sum(counts.get(number, 0) for number in range(first, stop)):
            return
        if stop - first == 1:
            counts[first] = builds
        else:
            compare(first, middle := (first + stop) // 2)
            compare(middle, stop)

    compare(end - SLICES, end)
    grown = [number for number, n in counts.items() if known and n > before.get(number, 0)]
    return Arrivals(counts), grown


def missed_moments(grown: list[int], window: timedelta, now: datetime) -> list[datetime]:
    """The ends of past windows, half a window apart, that cover the slices that grew unseen."""
    window_ms, now_ms = window // timedelta(milliseconds=1), to_millis(now)
    step_ms = max(window / 2, MIN_STEP) // timedelta(milliseconds=1)

    def ends(start_ms: int) -> Iterator[int]:
        if start_ms < now_ms - window_ms:
            first = (start_ms // step_ms + 1) * step_ms
            yield from range(first, min(start_ms + SLICE_MS + window_ms, now_ms), step_ms)

    return [from_millis(end) for end in sorted({e for n in grown for e in ends(n * SLICE_MS)})]
