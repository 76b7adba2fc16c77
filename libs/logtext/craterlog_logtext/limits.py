"""Keeps a log of any length within MAX_LOG_BYTES."""

from craterlog_core.records import MAX_LOG_BYTES
from craterlog_core.text import decode

CUT_NOTICE = b"[WARN] craterlog cut this log here, leaving out "
# The head names the build and holds the first error; the tail tells how it ended.
TAIL_BYTES = 2 * 1024 * 1024
HEAD_BYTES = MAX_LOG_BYTES - TAIL_BYTES - 1024


class HeadAndTail:
    """Gathers a log in bounded memory. One that fits comes back unchanged."""

    def __init__(self) -> None:
        self.size = 0
        self._kept = bytearray()

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._kept += data
        if len(self._kept) > MAX_LOG_BYTES + 2 * TAIL_BYTES:
            del self._kept[HEAD_BYTES:-TAIL_BYTES]

    def log(self) -> bytes:
        if self.size <= MAX_LOG_BYTES:
            return bytes(self._kept)
        encoding = decode(bytes(self._kept[:4])).encoding
        newline = "\n".encode(encoding)
        head, tail = bytes(self._kept[:HEAD_BYTES]), bytes(self._kept[-TAIL_BYTES:])
        # Half a line could pass for one of crater's own, so the tail starts at a whole one.
        _, found, whole_lines = tail.partition(newline)
        tail = whole_lines if found else "…".encode(encoding) + tail
        notice = f"\n{CUT_NOTICE.decode()}{self.size - len(head) - len(tail)} bytes\n"
        return head + notice.encode(encoding) + tail


def cut_to_limit(log: bytes) -> bytes:
    if len(log) <= MAX_LOG_BYTES:
        return log
    gathered = HeadAndTail()
    gathered.add(log)
    return gathered.log()
