"""Picks the builds' lines out of a crater agent's standard error."""

import re

from craterlog_logtext.agent_log import AgentRecord
from craterlog_logtext.boundaries import opens_a_build

_THREADS = re.compile(rb"running tasks in (\d{1,6}) threads")
_WORKER = re.compile(rb"(worker-\d{1,6}) processing crate ")
# These speak only between experiments, when rustwide's lines are about installing toolchains.
_BETWEEN_EXPERIMENTS = (b"crater::agent", b"crater::runner")


class AgentOutput:
    """Text that is no agent's passes untouched."""

    def __init__(self) -> None:
        self.interleaved = False
        self._worker: bytes | None = None
        self._building = False
        self._kept = True

    def keeps(self, line: bytes, record: AgentRecord | None) -> bool:
        # A line with no prefix goes on from the record before it.
        if record is not None:
            self._count_workers(record)
            if record.target in _BETWEEN_EXPERIMENTS:
                self._building = False
            elif not self._building:
                self._building = opens_a_build(line)
            self._kept = self._building and not record.is_housekeeping and not self.interleaved
        return self._kept

    def _count_workers(self, record: AgentRecord) -> None:
        if not record.target.startswith(b"crater::runner"):
            return
        if threads := _THREADS.match(record.message):
            self.interleaved, self._worker = int(threads[1]) > 1, None
        elif worker := _WORKER.match(record.message):
            self.interleaved |= self._worker not in (None, worker[1])
            self._worker = worker[1]
