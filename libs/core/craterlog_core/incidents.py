"""An incident, as the alert service keeps it and the pages show it. Log text in it is masked."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

# The kind of the documents that hold, under `incident`, those that are open or just resolved.
CASES = "alert-case"
Unit = Literal["builds", "crates"]


class Situation(Struct, frozen=True, kw_only=True):
    """What a rule sees in one window, and the latest build of its commonest failure."""

    summary: str
    builds: int = 0
    total: int | None = None
    hosts: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    build_id: str | None = None
    experiment: str | None = None
    side: str | None = None
    toolchain: str | None = None
    crate: str | None = None
    cause: str | None = None
    fingerprint: str | None = None
    failure: str | None = None
    dependency: str | None = None
    dependants: int | None = None
    details: dict[str, str] = field(default_factory=dict)
    evidence: str | None = None
    advice: str | None = None
    links: dict[str, str] = field(default_factory=dict)


class Incident(Struct, frozen=True, kw_only=True):
    """One rule holding for one value, from the first time it does until it has stopped."""

    id: str
    rule: str
    kind: str
    unit: Unit = "builds"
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
