"""A value that is too large for one record travels in several, all in one partition.

Each part but the last is marked as such, and readers pass over it. The last has the value's own
headers and lists the others' offsets, so its reader goes back for them. No reader keeps state
between records, and the parts that a crashed writer leaves behind do no harm.
"""

import re
from collections.abc import Sequence

from craterlog_core.kafka.cluster import Cluster
from craterlog_core.kafka.messages import MAX_VALUE_BYTES, Headers, Record
from craterlog_core.kafka.reading import read_records

PART: Headers = (("craterlog-part", b""),)
_EARLIER_PARTS = "craterlog-earlier-parts"
# The largest value takes nine parts at the lowest cap.
_OFFSETS = re.compile(rb"\d{1,19}( \d{1,19}){0,15}")
# Kafka's limit also counts the key, the headers and its own framing.
_ENVELOPE_BYTES = 32 * 1024


def split(value: bytes, max_message_bytes: int) -> list[bytes]:
    size = max_message_bytes - _ENVELOPE_BYTES
    return [value[start : start + size] for start in range(0, len(value) or 1, size)]


def listing(offsets: Sequence[int]) -> Headers:
    """What the last part says of the others."""
    return ((_EARLIER_PARTS, " ".join(map(str, offsets)).encode()),)


def is_part(record: Record) -> bool:
    return record.headers == PART


def join(cluster: Cluster, record: Record) -> Record | None:
    """The record with its whole value, or None if a part of it is gone."""
    listed = dict(record.headers).get(_EARLIER_PARTS)
    if listed is None:
        return record
    # Anyone who may write to the topic may write this header.
    offsets = [int(offset) for offset in listed.split()] if _OFFSETS.fullmatch(listed) else []
    if not offsets or max(offsets) >= record.offset:
        return None
    found = read_records(cluster, record.partition, *(range(at, at + 1) for at in offsets))
    values = [part.value for part in found if is_part(part) and part.key == record.key]
    if len(values) < len(offsets) or sum(map(len, values)) > MAX_VALUE_BYTES:
        return None
    headers = tuple(header for header in record.headers if header[0] != _EARLIER_PARTS)
    return record._replace(value=b"".join([*values, record.value]), headers=headers)
