"""How alerting is doing, for whoever can read the store."""

from datetime import datetime

from msgspec import Struct

from craterlog_alert.state import LATEST, AlertState
from craterlog_store.interface import Documents


class AlertStatus(Struct, frozen=True, kw_only=True):
    open_incidents: int
    undelivered_messages: int
    oldest_undelivered_at: datetime | None
    failing_receivers: dict[str, str]
    """The last error of each receiver that has messages waiting."""
    last_run_at: datetime | None
    """None if the service never ran on this store."""


def alert_status(documents: Documents) -> AlertStatus:
    state = AlertState(documents)
    waiting = list(state.outbox.values())
    heartbeat = state.heartbeat.get(LATEST)
    return AlertStatus(
        open_incidents=sum(not case.incident.resolved_at for case in state.cases.values()),
        undelivered_messages=len(waiting),
        oldest_undelivered_at=min((d.message.created_at for d in waiting), default=None),
        failing_receivers={d.receiver: d.error for d in waiting if d.error},
        last_run_at=heartbeat.at if heartbeat else None,
    )
