"""Records that can never be processed: setting them aside, listing them, sending them again.

A dead letter keeps the record's key and value. Its headers say where it came from, and why.
"""

import time
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from typing import Any, Self

import structlog
from kafka import OffsetAndMetadata
from msgspec import Struct

from craterlog_core.errors import CraterlogError, RecordError, UnavailableError
from craterlog_core.kafka.cluster import Cluster
from craterlog_core.kafka.lag import unread_offsets
from craterlog_core.kafka.messages import MAX_RECORD_BYTES, Message, Record
from craterlog_core.kafka.producer import Producer
from craterlog_core.kafka.topics import require_topics
from craterlog_core.records import from_millis

_MAX_REASON_CHARACTERS = 1000
_MAX_KEY_BYTES = 16 * 1024
_TIMEOUT_S = 30

log = structlog.get_logger()


class DeadLetter(Struct, frozen=True, kw_only=True):
    set_aside_at: datetime
    service: str
    reason: str
    topic: str
    partition: int | None
    offset: int | None
    key: bytes | None
    value: bytes


def dead_letter(topic: str, service: str, record: Record, reason: str | Exception) -> Message:
    """The message that sets the record aside in `topic`."""
    if isinstance(reason, Exception) and not isinstance(reason, CraterlogError):
        log.error("unexpected failure", exc_info=reason)
        reason = f"{type(reason).__name__}: {reason}"
    facts = {
        "service": service,
        "reason": str(reason)[:_MAX_REASON_CHARACTERS],
        "topic": record.partition.topic,
        "partition": record.partition.partition,
        "offset": record.offset,
    }
    log.warning("dead letter", **facts)
    headers = tuple(
        (f"craterlog-{name}", str(fact).encode(errors="replace")) for name, fact in facts.items()
    )
    # Only another producer writes records this large. Uncut, one would block its partition.
    key = record.key and record.key[:_MAX_KEY_BYTES]
    return Message(topic, key, record.value[:MAX_RECORD_BYTES], headers)


def within_limit(value: bytes) -> bytes:
    """The value, or a RecordError if no topic would take it."""
    if len(value) > MAX_RECORD_BYTES:
        raise RecordError(f"its result takes {len(value)} bytes; the limit is {MAX_RECORD_BYTES}")
    return value


def count_waiting(cluster: Cluster) -> int:
    """Dead letters that were neither replayed nor dismissed."""
    return len(DeadLetters.waiting(cluster))


class DeadLetters:
    """Dead letters up to the moment of asking. A consumer group marks those dealt with."""

    def __init__(self, cluster: Cluster, offsets: dict[Any, range]) -> None:
        self._cluster = cluster
        self._offsets = offsets

    @classmethod
    def waiting(cls, cluster: Cluster, *, dealt_with_too: bool = False) -> Self:
        topics = [cluster.topics.dead_letters]
        require_topics(cluster, topics)
        group = None if dealt_with_too else cluster.group("dead-letters")
        with cluster.admin() as admin:
            return cls(cluster, unread_offsets(admin, group, topics))

    def __len__(self) -> int:
        return sum(map(len, self._offsets.values()))

    def __iter__(self) -> Iterator[DeadLetter]:
        with self._cluster.translating_errors(), closing(self._cluster.consumer()) as consumer:
            for partition, offsets in self._offsets.items():
                consumer.assign([partition])
                consumer.seek(partition, offsets.start)
                position, heard_at = offsets.start, time.monotonic()
                while position < offsets.stop:
                    for record in consumer.poll(500).get(partition, ()):
                        if record.offset in offsets:
                            yield _parse(record)
                        position, heard_at = record.offset + 1, time.monotonic()
                    if time.monotonic() - heard_at > _TIMEOUT_S:
                        raise UnavailableError(f"{self._cluster} stopped answering")

    def replay(self) -> int:
        """Sends each back to its topic, then marks all as dealt with. Returns the number sent."""
        # The headers are only text from a topic, and must not steer records to anyone else's.
        ours = [
            topic for topic in self._cluster.topics if topic != self._cluster.topics.dead_letters
        ]
        sent = 0
        with closing(Producer(self._cluster, ours, compress=True)) as producer:
            for letter in self:
                if letter.topic in ours:
                    producer.send(Message(letter.topic, letter.key, letter.value))
                    sent += 1
            producer.flush()
        self.dismiss()
        return sent

    def dismiss(self) -> None:
        """Marks all as dealt with. They stay in the topic until its retention ends."""
        ends = {key: OffsetAndMetadata(offsets.stop) for key, offsets in self._offsets.items()}
        group = self._cluster.group("dead-letters")
        with (
            self._cluster.translating_errors(),
            closing(self._cluster.consumer(group_id=group)) as c,
        ):
            c.commit(ends, _TIMEOUT_S * 1000)


def _parse(record: Any) -> DeadLetter:
    headers = {name: (value or b"").decode(errors="replace") for name, value in record.headers}

    def number(name: str) -> int | None:
        return int(headers[name]) if headers.get(name, "").isdecimal() else None

    return DeadLetter(
        set_aside_at=from_millis(record.timestamp),
        service=headers.get("craterlog-service", ""),
        reason=headers.get("craterlog-reason", ""),
        topic=headers.get("craterlog-topic", ""),
        partition=number("craterlog-partition"),
        offset=number("craterlog-offset"),
        key=record.key,
        value=record.value or b"",
    )
