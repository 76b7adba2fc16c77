"""A crater agent's standard error, where builds' lines stand among the agent's own."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from craterlog_logtext.decode import readable

# env_logger's prefix, perhaps behind the journal's. Nothing that a build prints can stand first.
_RECORD = re.compile(
    rb"(?:[^\[\n]{1,100}\[\d{1,10}\]: )?\[(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.\d+)?Z"
    rb" ([A-Z]{4,5}) {1,2}((?:crater|rustwide)[\w:]{0,80})\] ?"
)
_BUILD_TARGETS = (b"crater::runner::test", b"crater::runner::unstable_features", b"crater::utils")
_THREADS = re.compile(rb"running tasks in (\d{1,6}) threads")
_WORKER = re.compile(rb"(worker-\d{1,6}) processing crate ")
_RUNNER = b"crater::runner"


class AgentRecord(NamedTuple):
    timestamp: bytes
    level: bytes
    target: bytes
    message: bytes

    @property
    def time(self) -> datetime | None:
        try:
            return datetime.fromisoformat(self.timestamp.decode()).replace(tzinfo=UTC)
        except ValueError:
            return None

    @property
    def is_housekeeping(self) -> bool:
        """Whether it is about the agent and no build, as `disk usage at 40%` is."""
        if self.level in (b"DEBUG", b"TRACE"):
            return True
        if self.target == b"crater::runner::worker":
            return not self.message.startswith((b"task ", b"Retrying "))
        return not (self.target.startswith(b"rustwide") or self.target in _BUILD_TARGETS)


def parse_record(line: bytes) -> AgentRecord | None:
    if 0x1B in line:  # An agent whose container has a terminal colours its prefix.
        line = readable(line)
    match = _RECORD.match(line)
    return match and AgentRecord(match[1], match[2], match[3], line[match.end() :].rstrip())


class Workers:
    """Tells whether an agent runs several workers. Then no line says which build it is from."""

    def __init__(self) -> None:
        self.interleaved = False
        self._worker: bytes | None = None

    def note(self, record: AgentRecord) -> None:
        if not record.target.startswith(_RUNNER):
            return
        if threads := _THREADS.match(record.message):
            self.interleaved, self._worker = int(threads[1]) > 1, None
        elif worker := _WORKER.match(record.message):
            self.interleaved |= self._worker not in (None, worker[1])
            self._worker = worker[1]

    def interleave_in(self, text: bytes) -> bool:
        """Notes these whole lines, and says whether any stood among several workers' lines."""
        if _RUNNER not in text:
            return False
        for line in text.split(b"\n"):
            if _RUNNER in line and (record := parse_record(line)):
                self.note(record)
                if self.interleaved:
                    return True
        return False
