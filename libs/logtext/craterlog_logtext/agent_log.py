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
