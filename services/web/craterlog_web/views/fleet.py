"""The machines that built, and how often each was at fault."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from functools import partial
from typing import Annotated, Literal

from msgspec import Meta, Struct

from craterlog_core.machines import STRIKES
from craterlog_store.conditions import Exists, Not, Query, Range, all_of, where
from craterlog_store.interface import Store
from craterlog_triage.experiments import natural_order
from craterlog_triage.outages import AGENT_ERROR, HELD_RESULT, standings
from craterlog_triage.report_builder import largest_first
from craterlog_triage.suspects import Suspect, find_suspects
from craterlog_web.background_counts import StillCountingError
from craterlog_web.site import Site

Window = Literal["hour", "day", "week", "all"]
# The length of a slice, and their number.
_SLICES: dict[Window, tuple[timedelta, int]] = {
    "hour": (timedelta(minutes=3), 20),
    "day": (timedelta(hours=1), 24),
    "week": (timedelta(hours=8), 21),
}
# An older count could show a dead host as busy, so the reader waits for a new one.
_MAX_AGE = timedelta(minutes=10)
_INSTANT = timedelta(milliseconds=1)
_ON_A_HOST = Exists("host")
_RECENT = timedelta(minutes=15)
_MAX_SUSPECTS = 50


class FleetParameters(Struct, frozen=True):
    window: Annotated[Window, Meta(description="How far back to count.")] = "day"


class Slice(Struct, kw_only=True):
    builds: int = 0
    infrastructure: int = 0


class Host(Struct, frozen=True, kw_only=True):
    name: str
    builds: int
    infrastructure: int
    """Builds that failed through the machine's fault."""
    causes: dict[str, int]
    """Of those failures."""
    slices: list[Slice]
    """The window in equal parts, the oldest first."""
    last_build_id: str
    last_received_at: datetime
    held: int
    """Results that its guard kept from crater. They are among the builds."""
    out: bool
    """Whether its guard has it out now."""
    agent_errors: int


class FleetView(Struct, frozen=True, kw_only=True):
    window: Window
    since: datetime | None
    counted_at: datetime
    hosts: list[Host]
    """Every host that ever built, those that are out first, then by their share of faults."""
    suspects: list[Suspect]
    """The crates that were building when a disk filled in the window."""


def fleet(site: Site, asked: FleetParameters) -> FleetView:
    """Builds and infrastructure failures by host."""
    now = site.clock()
    revision = f"{site.store.revision()} {now:%F %R}"  # the window moves even when no build comes
    counted = site.fleets.get(
        asked.window, revision, partial(_count, site.store, asked.window, now)
    )
    if counted is None or now - counted.value.counted_at > _MAX_AGE:
        raise StillCountingError
    view: FleetView = counted.value
    return view


def _count(store: Store, window: Window, now: datetime) -> FleetView:
    names = [name for (name,), _ in store.count_by(_ON_A_HOST, ["host"])]
    since, periods = _periods(window, now)
    slices = {name: [Slice() for _ in periods] for name in names}
    causes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for at, period in enumerate(periods if names else ()):
        for (name, blame, cause), builds in store.count_by(
            all_of(period, Not(AGENT_ERROR)), ["host", "blame", "cause"]
        ):
            if name not in slices:  # its first build came a moment ago
                continue
            slices[name][at].builds += builds
            if blame == "infrastructure":
                slices[name][at].infrastructure += builds
                causes[name][cause] += builds
    whole = all_of(_ON_A_HOST, Range("received_at", since)) if since else _ON_A_HOST
    held, errors = (
        Counter({name: n for (name,), n in store.count_by(all_of(whole, kind), ["host"])})
        for kind in (HELD_RESULT, AGENT_ERROR)
    )
    recent = standings(store, Range("received_at", now - _RECENT))
    hosts = [
        Host(
            name=name,
            builds=sum(part.builds for part in slices[name]),
            infrastructure=causes[name].total(),
            causes=largest_first(causes[name]),
            slices=slices[name],
            last_build_id=last.id,
            last_received_at=last.received_at,
            held=held[name],
            out=name in recent and recent[name].strikes >= STRIKES,
            agent_errors=errors[name],
        )
        for name in sorted(names, key=natural_order)
        for last in store.search(where(host=name), 1)
    ]
    hosts.sort(key=lambda host: (not host.out, -host.infrastructure / max(host.builds, 1)))
    suspects = find_suspects(store, whole)[:_MAX_SUSPECTS] if names else []
    return FleetView(window=window, since=since, counted_at=now, hosts=hosts, suspects=suspects)


def _periods(window: Window, now: datetime) -> tuple[datetime | None, list[Query]]:
    if window not in _SLICES:
        return None, [_ON_A_HOST]
    length, number = _SLICES[window]
    starts = [now + _INSTANT - length * back for back in range(number, 0, -1)]
    return starts[0], [
        all_of(_ON_A_HOST, Range("received_at", start, start + length - _INSTANT))
        for start in starts
    ]
