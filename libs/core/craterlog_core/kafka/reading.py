"""Reading records by their offsets, outside any group."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from kafka import TopicPartition

from craterlog_core.errors import UnavailableError
from craterlog_core.kafka.cluster import Cluster
from craterlog_core.kafka.messages import Partition, Record

_POLL_MS = 500
_TIMEOUT_S = 30


def to_record(fetched: Any) -> Record:
    partition = Partition(fetched.topic, fetched.partition)
    value, headers = fetched.value or b"", tuple(fetched.headers)
    return Record(partition, fetched.offset, fetched.timestamp, fetched.key, value, headers)


def read_records(cluster: Cluster, partition: Partition, *spans: range) -> Iterator[Record]:
    """Those records at these offsets that have not expired. Each must have been written."""
    if not any(spans):
        return
    assigned = TopicPartition(*partition)
    with (
        cluster.translating_errors(),
        closing(cluster.consumer(auto_offset_reset="earliest", fetch_max_wait_ms=1)) as consumer,
    ):
        consumer.assign([assigned])
        for span in spans:
            consumer.seek(assigned, span.start)
            position, heard_at = span.start, time.monotonic()
            while position < span.stop:
                for fetched in consumer.poll(_POLL_MS).get(assigned, ()):
                    if fetched.offset in span:
                        yield to_record(fetched)
                    position, heard_at = fetched.offset + 1, time.monotonic()
                if time.monotonic() - heard_at > _TIMEOUT_S:
                    raise UnavailableError(f"{cluster} stopped answering")
