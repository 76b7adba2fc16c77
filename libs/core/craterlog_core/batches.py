"""Items in batches of bounded size."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def batches(
    items: Iterable[T], bytes_of: Callable[[T], int], max_bytes: int, max_items: int = sys.maxsize
) -> Iterator[list[T]]:
    """An item larger than `max_bytes` goes alone."""
    batch: list[T] = []
    batch_bytes = 0
    for item in items:
        size = bytes_of(item)
        if batch and (batch_bytes + size > max_bytes or len(batch) == max_items):
            yield batch
            batch, batch_bytes = [], 0
        batch.append(item)
        batch_bytes += size
    if batch:
        yield batch
