"""What the loop reads and writes, free of the client library's types."""

from typing import NamedTuple

MAX_RECORD_BYTES = 8 * 1024 * 1024
# Kafka's limits count framing and headers, and a dead letter adds its reason to the record.
MAX_BATCH_BYTES = MAX_RECORD_BYTES + 128 * 1024

Headers = tuple[tuple[str, bytes], ...]


class Partition(NamedTuple):
    topic: str
    partition: int


class Record(NamedTuple):
    """A record that was read."""

    partition: Partition
    offset: int
    timestamp_ms: int
    key: bytes | None
    value: bytes
    headers: Headers = ()


class Message(NamedTuple):
    """A record to write. Its key chooses the partition unless one is given."""

    topic: str
    key: bytes | None
    value: bytes
    headers: Headers = ()
    partition: int | None = None
