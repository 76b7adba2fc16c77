"""Picks the builds' lines out of a crater agent's standard error."""

from craterlog_logtext.agent_log import AgentRecord, Workers
from craterlog_logtext.boundaries import opens_a_build

# These speak only between experiments, when rustwide's lines are about installing toolchains.
_BETWEEN_EXPERIMENTS = (b"crater::agent", b"crater::runner")


class AgentOutput:
    """Text that is no agent's passes untouched."""

    def __init__(self) -> None:
        self._workers = Workers()
        self._building = False
        self._kept = True

    @property
    def interleaved(self) -> bool:
        return self._workers.interleaved

    def keeps(self, line: bytes, record: AgentRecord | None) -> bool:
        # A line with no prefix goes on from the record before it.
        if record is not None:
            self._workers.note(record)
            if record.target in _BETWEEN_EXPERIMENTS:
                self._building = False
            elif not self._building:
                self._building = opens_a_build(line)
            self._kept = self._building and not record.is_housekeeping and not self.interleaved
        return self._kept
