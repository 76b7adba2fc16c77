"""A fleet of crater agents and their server, simulated on a clock of its own.

The server's queue and the agent's workers follow crater's source. The guard's policy is the real
one. How long builds take, and how often crates are odd, is made up.
"""

import heapq
import random
from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import count

from craterlog_agent.relay.guard.policy import CrateKey, Finding, Policy

MINUTE, HOUR = 60, 3600
LEASE_S = 20 * MINUTE
BATCH, BATCH_LIFE_S = 1000, 2 * MINUTE
SIDES = ("start", "end")
# These fail through the machine wherever they go, so no guard can save them.
HOPELESS = ("fills-the-disk", "unfetchable")


@dataclass(frozen=True)
class Scenario:
    crates: int
    hosts: int = 50
    workers: int = 8
    full_disks: int = 0
    disk_full_s: tuple[float, float] = (10 * MINUTE, HOUR)
    registry_outage_s: float = 0
    relay_restarts: int = 0
    fills_the_disk: int = 0
    unfetchable: float = 0.005
    rejected_manifest: float = 0.05
    no_dependencies: float = 0.2
    """The share of crates that build while the registry is down."""


@dataclass
class Outcome:
    ended_s: float | None = None
    lost: Counter = field(default_factory=Counter)
    """Crates whose last word is a machine's failure, by host, incident and run of the relay."""
    held: Counter = field(default_factory=Counter)
    """Results, by their fault. None stands for a fair one."""
    disks_filled_by_crates: int = 0
    taken_out: int = 0
    false_alarms: int = 0
    longest_without_probe_s: float = 0
    """Since the last result or probe, on a machine that was out."""
    crates_built_short_handed: int = 0
    """Begun on a healthy machine after the guard had ended one of the other workers."""


class Server:
    """Takes a batch of crates from its table at a time, and leases all of them at once."""

    def __init__(self, crates):
        self.results = [{} for _ in range(crates)]
        self.unfinished = crates
        self._free = list(range(crates))
        self._leased, self._batch, self._batch_s = deque(), deque(), 0

    def next_crate(self, now_s):
        if self._batch and now_s - self._batch_s <= BATCH_LIFE_S:
            return self._batch.popleft()
        while self._leased and now_s - self._leased[0][0] >= LEASE_S:
            heapq.heappush(self._free, self._leased.popleft()[1])
        self._batch, self._batch_s = deque(), now_s
        while self._free and len(self._batch) < BATCH:
            crate = heapq.heappop(self._free)
            if len(self.results[crate]) < 2:
                self._batch.append(crate)
                self._leased.append((now_s, crate))
        return self._batch.pop() if self._batch else None

    def record(self, crate, side, result):
        results = self.results[crate]
        self.unfinished -= len(results) == 1 and side not in results
        results[side] = result


@dataclass
class Host:
    number: int
    policy: Policy | None
    relay_runs: int = 0
    workers: int = 0
    refused: bool = False
    last_work_s: float = 0
    disk_incident: int = 0
    disk_full_until_s: float = -1


class Simulation:
    """Each actor is a generator that yields the seconds for which it sleeps."""

    def __init__(self, scenario, seed, new_policy=Policy):
        self.scenario, self.new_policy = scenario, new_policy
        self.now_s = 0.0
        self.outcome = Outcome()
        self.server = Server(scenario.crates)
        self.hosts = [Host(n, new_policy and new_policy()) for n in range(scenario.hosts)]
        self._random = random.Random(seed)
        self._sleepers, self._ties = [], count()
        self._outage_s = (0, 0)
        self.kinds = self._choose_kinds()
        self._plan_faults()
        for host in self.hosts:
            self._start(self._start_agent(host), self._random.uniform(0, MINUTE))

    def run(self, limit_s=30 * 24 * HOUR):
        while self.server.unfinished and self.now_s < limit_s:
            self.now_s, _, actor = heapq.heappop(self._sleepers)
            if (pause_s := next(actor, None)) is not None:
                self._start(actor, pause_s)
        self.outcome.ended_s = None if self.server.unfinished else self.now_s
        for kind, results in zip(self.kinds, self.server.results, strict=True):
            if kind not in HOPELESS and (incident := max(results.values(), default=())):
                self.outcome.lost[incident] += 1
        return self.outcome

    def _start(self, actor, pause_s=0.0):
        heapq.heappush(self._sleepers, (self.now_s + pause_s, next(self._ties), actor))

    def _choose_kinds(self):
        scenario = self.scenario
        shares = {
            "unfetchable": scenario.unfetchable,
            "rejected-manifest": scenario.rejected_manifest,
            "no-dependencies": scenario.no_dependencies,
        }
        shares["usual"] = max(1 - sum(shares.values()), 0)
        kinds = self._random.choices(list(shares), list(shares.values()), k=scenario.crates)
        for crate in self._random.sample(range(scenario.crates), scenario.fills_the_disk):
            kinds[crate] = "fills-the-disk"
        return kinds

    def _plan_faults(self):
        """All are drawn before the run, so that runs with and without the guard meet the same."""
        scenario, draw = self.scenario, self._random
        healthy_run_s = scenario.crates * 2 * 30 / (scenario.hosts * scenario.workers)

        def some_time():
            return MINUTE + draw.uniform(0, 0.7 * healthy_run_s)

        for _ in range(scenario.full_disks):
            filling = self._fill_disk(draw.choice(self.hosts), draw.uniform(*scenario.disk_full_s))
            self._start(filling, some_time())
        for _ in range(scenario.relay_restarts):
            self._start(self._restart_relay(draw.choice(self.hosts)), some_time())
        start_s = some_time()
        self._outage_s = (start_s, start_s + scenario.registry_outage_s)

    def _fill_disk(self, host, for_s):
        host.disk_incident += self.now_s > host.disk_full_until_s
        host.disk_full_until_s = max(host.disk_full_until_s, self.now_s + for_s)
        yield 0

    def _restart_relay(self, host):
        host.relay_runs += 1
        host.policy = host.policy and self.new_policy(short_handed=host.policy.short_handed)
        yield 0

    def _start_agent(self, host):
        self._next_experiment(host)
        yield 5
        host.workers, host.refused = self.scenario.workers, False
        for _ in range(host.workers):
            self._start(self._work(host))

    def _work(self, host):
        while (crate := self._next_crate(host)) is not None:
            for side in SIDES:
                finding, incident = yield from self._build(host, self.kinds[crate])
                self._report(host, crate, side, finding, incident)
        yield self._random.uniform(60, 120)
        host.workers -= 1
        if not host.workers:
            self._start(self._start_agent(host))

    def _next_experiment(self, host):
        if host.policy:
            host.policy.agent_started()

    def _next_crate(self, host):
        policy, outcome = host.policy, self.outcome
        if policy and not policy.allows_work(self.now_s):
            host.refused = True
            return None
        if policy and policy.sickness:
            waited_s = self.now_s - host.last_work_s
            outcome.longest_without_probe_s = max(outcome.longest_without_probe_s, waited_s)
        host.last_work_s = self.now_s
        crate = self.server.next_crate(self.now_s)
        if policy:
            policy.server_answered(None if crate is None else _key(crate), self.now_s)
            outcome.crates_built_short_handed += host.refused and not policy.sickness
        return crate

    def _build(self, host, kind):
        """Gives what the guard would find in the log, and the incident that is to blame."""
        draw, began_s = self._random, self.now_s
        outage = self._outage_s[0] <= began_s < self._outage_s[1]
        if kind == "rejected-manifest":
            yield draw.uniform(0.5, 2)
            return Finding(), ()
        if kind == "unfetchable" or (outage and kind == "usual"):
            yield draw.uniform(2, 30)
            return Finding("fetch-failed"), ("registry", 0)
        if began_s < host.disk_full_until_s:
            yield draw.uniform(0.5, 1.5)
        else:
            yield min(draw.lognormvariate(3, 0.9), 15 * MINUTE)  # 30 s on average
            if kind == "fills-the-disk":
                self.outcome.disks_filled_by_crates += 1
                yield from self._fill_disk(host, draw.uniform(*self.scenario.disk_full_s))
        if began_s < host.disk_full_until_s:
            return Finding("no-space"), ("disk", host.disk_incident)
        return Finding(healthy=True), ()

    def _report(self, host, crate, side, finding, incident):
        policy = host.policy
        host.last_work_s = self.now_s
        was_sick = policy and policy.sickness
        if policy and policy.holds(_key(crate), side, finding, self.now_s):
            self.outcome.held[finding.fault] += 1
        else:
            self.server.record(crate, side, incident and (host.number, *incident, host.relay_runs))
        if policy and policy.sickness and not was_sick:
            self.outcome.taken_out += 1
            self.outcome.false_alarms += not self._was_troubled(host, policy.sickness.began_s)

    def _was_troubled(self, host, since_s):
        start_s, end_s = self._outage_s
        outage = start_s < end_s and start_s <= self.now_s and since_s <= end_s + MINUTE
        return outage or since_s <= host.disk_full_until_s + 15 * MINUTE


def _key(crate):
    return CrateKey("pr-1", str(crate), None)
