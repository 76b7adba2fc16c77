"""A finished log as a stream of chunks."""

from collections.abc import Iterator
from secrets import token_hex

from craterlog_core.records import CHUNK_BYTES, LogChunk, RawLog


def new_stream_id() -> str:
    return token_hex(12)


def chunk_log(log: RawLog, stream_id: str) -> Iterator[LogChunk]:
    starts = range(0, max(len(log.data), 1), CHUNK_BYTES)
    for position, start in enumerate(starts):
        yield LogChunk(
            stream_id=stream_id,
            position=position,
            data=log.data[start : start + CHUNK_BYTES],
            last=start == starts[-1],
            origin=log.origin,
        )
