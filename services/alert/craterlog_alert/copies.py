"""Keeps the searchable copies of incidents in step with the service's own records."""

from datetime import datetime, timedelta

import structlog

from craterlog_alert.formats import incident_json
from craterlog_alert.state import KEEP_FOR, AlertState
from craterlog_core.errors import CraterlogError
from craterlog_core.incidents import Incident
from craterlog_store.opensearch.incidents import IncidentIndex

# Copying all of them mends what a crash, or a slower replica, left behind.
COPY_ALL_EVERY = timedelta(hours=1)
RETRY_AFTER = timedelta(minutes=1)

log = structlog.get_logger()


class Copier:
    def __init__(self, state: AlertState, index: IncidentIndex) -> None:
        self._state = state
        self._index = index
        self._copied: dict[str, Incident] | None = None
        self._copy_all_at: datetime | None = None

    def step(self, now: datetime) -> None:
        """A failure is logged and tried again later, since alerts matter more than their copies."""
        try:
            if self._copy_all_at is None or now >= self._copy_all_at:
                self._copied, self._copy_all_at = {}, now + COPY_ALL_EVERY
                self._index.create()
                self._copy(self._state.incidents())
                self._index.forget(now - KEEP_FOR)
            elif self._copied is not None:
                self._copy([case.incident for case in self._state.cases.values()])
        except CraterlogError as error:
            self._copied, self._copy_all_at = None, now + RETRY_AFTER
            log.warning("incidents cannot be made searchable", reason=str(error))

    def _copy(self, incidents: list[Incident]) -> None:
        known = self._copied or {}
        self._index.write({i.id: incident_json(i) for i in incidents if known.get(i.id) != i})
        self._copied = {incident.id: incident for incident in incidents}
