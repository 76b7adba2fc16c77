"""What the service keeps in the store. Text from logs is masked before it gets here."""

from datetime import datetime
from hashlib import blake2b
from typing import Literal

from msgspec import Struct, field

MessageType = Literal["alert.fired", "alert.reminder", "alert.resolved", "alert.test"]
DeliveryState = Literal["pending", "delivered", "superseded", "dropped"]


class Situation(Struct, frozen=True, kw_only=True):
    """What a rule sees in one window, and the latest build of its commonest failure."""

    summary: str
    builds: int = 0
    total: int | None = None
    hosts: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    build_id: str | None = None
    experiment: str | None = None
    crate: str | None = None
    cause: str | None = None
    fingerprint: str | None = None
    failure: str | None = None
    details: dict[str, str] = field(default_factory=dict)
    evidence: str | None = None
    advice: str | None = None
    links: dict[str, str] = field(default_factory=dict)


class Incident(Struct, frozen=True, kw_only=True):
    """One rule holding for one value, from the first time it does until it has stopped."""

    id: str
    rule: str
    kind: str
    title: str
    severity: str
    per: str | None = None
    value: str | None = None
    since: datetime
    opened_at: datetime
    fired_at: datetime | None = None
    resolved_at: datetime | None = None
    held_by: str | None = None
    resolution: str | None = None
    situation: Situation

    @property
    def state(self) -> str:
        if self.resolved_at:
            return "resolved"
        return "held" if self.held_by else "firing"


class Message(Struct, frozen=True, kw_only=True):
    id: str
    type: MessageType
    sequence: int
    created_at: datetime
    incident: Incident


class Case(Struct, frozen=True, kw_only=True):
    """An incident with what the service must remember about it.

    A decision and its message are one write: the message waits in `unposted` until the outbox
    has it.
    """

    incident: Incident
    receivers: tuple[str, ...]
    described_at: datetime
    notified_at: datetime | None = None
    clear_since: datetime | None = None
    messages: int = 0
    unposted: tuple[Message, ...] = ()


class Delivery(Struct, frozen=True, kw_only=True):
    """One message on its way to one receiver."""

    message: Message
    receiver: str
    state: DeliveryState = "pending"
    attempts: int = 0
    next_attempt_at: datetime | None = None
    slow_down: bool = False
    """Whether the receiver asked to be sent nothing at all before the next attempt."""
    error: str | None = None
    finished_at: datetime | None = None

    @property
    def key(self) -> str:
        return f"{self.message.id}-{self.receiver}"

    def is_due(self, now: datetime) -> bool:
        return self.next_attempt_at is None or self.next_attempt_at <= now


class Silence(Struct, frozen=True, kw_only=True):
    id: str
    rule: str | None = None
    value: str | None = None
    until: datetime
    reason: str | None = None

    def covers(self, incident: Incident) -> bool:
        return self.rule in (None, incident.rule) and self.value in (None, incident.value)


class Heartbeat(Struct, frozen=True):
    at: datetime
    rules: tuple[str, ...]


class Arrivals(Struct, frozen=True):
    """How many builds each slice of the past held when it was last looked at."""

    counts: dict[int, int]


def short_hash(*parts: object, size: int = 8) -> str:
    return blake2b(ascii(parts).encode(), digest_size=size).hexdigest()
