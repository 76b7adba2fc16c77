"""Decides which results to hold back and when to refuse work. It has no clock and does no I/O.

docs/guard.md gives the rules, and why they let every experiment end.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from craterlog_core.machines import FAILING_PART, STRIKES, Part

# A small crate can pass on a disk that is nearly full, so after several failures one is not enough.
PROBATION_BUILDS = 8
# The agent asks again 60 to 120 s after a refusal, so this lets it probe each time.
PROBE_EVERY_S = 60.0
MAX_HOLDS = 3
# Crates that nobody can fetch gather at the head of the queue when they are held, and then look
# like an outage. This many holds and empty probes last through five hours of a real one.
NETWORK_PATIENCE = 200
_REMEMBERED_JOBS = 1024
_REMEMBERED_HOLDS = 10_000

T = TypeVar("T")


class CrateKey(NamedTuple):
    """With no commit, since the server adds one between two hand-outs of a repository."""

    experiment: str
    name: str
    version: str | None


class Finding(NamedTuple):
    """What one result says of the machine. Many say nothing."""

    fault: str | None = None
    """A cause in FAILING_PART."""
    healthy: bool = False


@dataclass(eq=False)
class Trouble:
    """The time from a part's first failure until it is trusted again."""

    cause: str
    began_s: float
    last_failure_s: float
    suspects: list[CrateKey]
    failed: int = 0
    saved: int = 0
    strikes: int = 0
    """Crates that began after the first failure and failed too, since the last good build."""
    good_builds: int = 0
    """Since the last failure."""
    was_out: bool = False


@dataclass
class _Job:
    """One hand-out of a crate. The defaults suit one that went out before the relay started."""

    build_began_s: float = -math.inf
    results_due: int = 1
    probe: bool = False
    began_during: tuple[Trouble, ...] = ()
    reported: set[str] = field(default_factory=set)
    held: bool | None = None
    """Settled by its first fault, so that its other side is treated alike."""

    @property
    def finished(self) -> bool:
        return len(self.reported) >= self.results_due


class _Holds(NamedTuple):
    times: int
    dry_spells: int


class Policy:
    """For one agent. Not for several threads at once."""

    def __init__(self, probe_every_s: float = PROBE_EVERY_S, short_handed: bool = False) -> None:
        self.short_handed = short_handed
        """Whether a refusal has ended a worker. The agent replaces none until all have ended."""
        self._probe_every_s = probe_every_s
        self._next_probe_s = -math.inf
        self._troubles: dict[Part, Trouble] = {}
        self._jobs: dict[CrateKey, _Job] = {}
        self._holds: dict[CrateKey, _Holds] = {}
        self._experiment = ""
        self._network_patience = NETWORK_PATIENCE
        self._dry_spells = 0
        self._workers_between_crates = int(short_handed)

    @property
    def sickness(self) -> Trouble | None:
        """Why the machine is out, if it is."""
        return next((each for each in self._troubles.values() if each.strikes >= STRIKES), None)

    def agent_started(self) -> None:
        """It asked for an experiment, so no worker is left and all are about to start."""
        self._jobs.clear()
        self._workers_between_crates = 0
        self.short_handed = False

    def allows_work(self, now_s: float) -> bool:
        """Whether a worker's `next-crate` goes to the server. If not, it is answered with null."""
        carries_on = self._workers_between_crates > 0
        if self.sickness:
            allowed = now_s >= self._next_probe_s
            if allowed:
                self._next_probe_s = now_s + self._probe_every_s
        else:
            # Left to itself, the worker that probed would work alone until the experiment ends.
            allowed = not (self.short_handed and carries_on)
        if not allowed:
            self.short_handed = True
            self._worker_answered()
        elif not carries_on:
            self.short_handed = False
        return allowed

    def server_answered(self, crate: CrateKey | None, now_s: float) -> None:
        """The answer to `next-crate`."""
        self._worker_answered()
        if crate is None:
            self._dry_spells += 1
            self._network_patience -= "network" in self._troubles and self.sickness is not None
        else:
            if crate.experiment != self._experiment:
                self._experiment, self._network_patience = crate.experiment, NETWORK_PATIENCE
            job = _Job(now_s, 2, self.sickness is not None, tuple(self._troubles.values()))
            _remember(self._jobs, crate, job, _REMEMBERED_JOBS)

    def holds(self, crate: CrateKey, toolchain: str, finding: Finding, now_s: float) -> bool:
        """Takes note of a result, and says whether to keep it from the server."""
        job = self._jobs.get(crate) or _Job()
        if toolchain not in job.reported:  # otherwise the agent is sending it again
            _remember(self._jobs, crate, job, _REMEMBERED_JOBS)
            if finding.fault:
                self._note_fault(crate, job, finding.fault, now_s)
            elif finding.healthy:
                self._note_health(job)
            job.reported.add(toolchain)
            job.build_began_s = now_s
            self._workers_between_crates += job.finished
        return bool(finding.fault and job.held)

    def _note_fault(self, crate: CrateKey, job: _Job, cause: str, now_s: float) -> None:
        part = FAILING_PART[cause]
        if part == "network" and self._network_patience <= 0:
            self._troubles.pop(part, None)
            return
        if part not in self._troubles:
            running = [key for key, each in self._jobs.items() if not each.finished]
            self._troubles[part] = Trouble(cause, now_s, now_s, running)
        trouble = self._troubles[part]
        trouble.cause, trouble.last_failure_s, trouble.good_builds = cause, now_s, 0
        # The agent purges its caches only when it starts again, which takes a refusal.
        self._next_probe_s = now_s + self._probe_every_s
        if job.held is not None:
            return
        began_later = job.probe or trouble in job.began_during
        # A crate can fill a disk, but it cannot take a registry down.
        bystander = part == "network" and trouble.failed > 0 and job.results_due == 2
        job.held = (began_later or bystander) and self._may_hold(crate, trouble)
        trouble.failed += 1
        trouble.strikes += began_later
        trouble.was_out |= trouble.strikes >= STRIKES
        if job.held:
            times = self._holds[crate].times if crate in self._holds else 0
            trouble.saved += not times
            self._network_patience -= part == "network"
            _remember(self._holds, crate, _Holds(times + 1, self._dry_spells), _REMEMBERED_HOLDS)

    def _may_hold(self, crate: CrateKey, trouble: Trouble) -> bool:
        """A crate that fails everywhere must get its result, or its experiment would never end.

        But crater hands out its oldest crates first, so in a long outage the same ones come back
        as probes. They get more chances. Failed fetches get them only while the queue has other
        work, since every run has crates that no host can fetch, and they would draw out its end.
        """
        before = self._holds.get(crate)
        if before is None:
            return True
        if FAILING_PART[trouble.cause] == "network" and before.dry_spells != self._dry_spells:
            return False
        return trouble.was_out and before.times < MAX_HOLDS

    def _note_health(self, job: _Job) -> None:
        for part, trouble in list(self._troubles.items()):
            if job.build_began_s > trouble.last_failure_s:
                trouble.strikes = 0
                trouble.good_builds += 1
                if trouble.failed <= 1 or trouble.good_builds >= PROBATION_BUILDS:
                    del self._troubles[part]

    def _worker_answered(self) -> None:
        self._workers_between_crates = max(self._workers_between_crates - 1, 0)


def _remember(table: dict[CrateKey, T], crate: CrateKey, value: T, limit: int) -> None:
    table.pop(crate, None)
    table[crate] = value
    if len(table) > limit:
        del table[next(iter(table))]
