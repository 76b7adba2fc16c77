"""The guard's policy in a simulated fleet, and the same simulation through real relays."""

from contextlib import ExitStack
from datetime import timedelta

import pytest

from craterlog.cli.relay import classifier_for_guard
from craterlog_agent.relay import service
from craterlog_agent.relay.guard.gate import Guard
from craterlog_agent.relay.timing import Moment
from tests.agent.relay.wire import WireAgent
from tests.support.agent import MemorySink, relay_thread
from tests.support.crater import CraterServer, answer, crate_json
from tests.support.fleet import HOUR, MINUTE, Scenario, Simulation
from tests.support.logs import NOON

EVERYTHING = Scenario(
    crates=20_000, full_disks=10, registry_outage_s=45 * MINUTE, relay_restarts=40, fills_the_disk=3
)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_fifty_hosts_come_through_every_kind_of_incident(seed):
    outcome = Simulation(EVERYTHING, seed).run()
    assert outcome.ended_s
    assert outcome.held.keys() == {"no-space", "fetch-failed"}
    assert {kind for _, kind, _, _ in outcome.lost} == {"disk", "registry"}
    assert max(outcome.lost.values()) <= EVERYTHING.workers
    assert 60 < outcome.longest_without_probe_s < 5 * MINUTE
    assert (outcome.crates_built_short_handed, outcome.false_alarms) == (0, 0)
    assert (
        EVERYTHING.fills_the_disk <= outcome.disks_filled_by_crates <= 2 * EVERYTHING.fills_the_disk
    )


def test_full_disks_cost_under_a_hundredth_of_what_they_did():
    scenario = Scenario(crates=15_000, full_disks=3, disk_full_s=(20 * MINUTE, HOUR))
    guarded, unguarded = Simulation(scenario, 1).run(), Simulation(scenario, 1, None).run()
    assert 0 < guarded.lost.total() < unguarded.lost.total() / 100


def test_a_disk_that_stays_full_does_not_spoil_the_last_crates_of_the_run():
    scenario = Scenario(crates=300, hosts=2, full_disks=1, disk_full_s=(10_000 * HOUR,) * 2)
    assert Simulation(scenario, 2).run().lost.total() == scenario.workers


def test_a_healthy_fleet_is_left_alone():
    outcome = Simulation(Scenario(crates=10_000, unfetchable=0.01), 1).run()
    assert (outcome.taken_out, outcome.lost) == (0, {})


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario(crates=60, hosts=1, fills_the_disk=60),
        Scenario(crates=200, hosts=10, fills_the_disk=200, relay_restarts=20),
        Scenario(crates=300, hosts=10, unfetchable=1, rejected_manifest=0, no_dependencies=0),
        Scenario(crates=400, hosts=2, full_disks=9, disk_full_s=(10_000 * HOUR,) * 2),
        Scenario(crates=400, hosts=2, registry_outage_s=10_000 * HOUR, no_dependencies=0),
    ],
    ids=["one host", "every crate fills the disk", "no crate can be fetched", "no disk recovers", "the registry is gone"],
)  # fmt: skip
def test_an_experiment_ends_even_if_nothing_ever_builds(scenario):
    outcome = Simulation(scenario, 1).run()
    assert outcome.taken_out
    assert outcome.ended_s


class ThroughRelays(Simulation):
    """Each host's calls go over HTTP, through a relay whose clock is the simulation's."""

    def __init__(self, scenario, seed, folder, upstream):
        super().__init__(scenario, seed, None)
        self.sink = MemorySink()
        self._folder, self._upstream, self._classify = folder, upstream, classifier_for_guard()
        self._agents, self._relays = {}, {host.number: ExitStack() for host in self.hosts}
        for host in self.hosts:
            self._start_relay(host)

    def moment(self):
        return Moment(NOON + timedelta(seconds=round(self.now_s, 3)), self.now_s)

    def close(self):
        for relay in self._relays.values():
            relay.close()

    def _start_relay(self, host):
        folder = self._folder / str(host.number)
        guard = Guard(self._classify, folder)
        relay = relay_thread(self._upstream.url, folder, self.sink, guard=guard)
        self._agents[host.number] = WireAgent(self._relays[host.number].enter_context(relay))

    def _restart_relay(self, host):
        host.relay_runs += 1
        self._relays[host.number].close()
        self._start_relay(host)
        yield 0

    def _next_experiment(self, host):
        self._agents[host.number].call("next-experiment")

    def _next_crate(self, host):
        def from_the_queue():
            crate = self.server.next_crate(self.now_s)
            result = None if crate is None else crate_json(f"c{crate}")
            return answer(200, status="success", result=result)

        self._upstream.script.append(from_the_queue)
        name = self._agents[host.number].next_crate()
        self._upstream.script.clear()
        return name and int(name[1:])

    def _report(self, host, crate, side, finding, incident):
        self._upstream.seen.clear()
        kind = finding.fault or ("passed" if finding.healthy else "cargo-toml")
        self._agents[host.number].report(f"c{crate}", side, kind)
        if self._upstream.seen:
            self.server.record(crate, side, incident and (host.number, *incident, host.relay_runs))
        else:
            self.outcome.held[finding.fault] += 1


def test_real_relays_do_just_what_the_simulated_ones_do(tmp_path, monkeypatch):
    scenario = Scenario(
        crates=100, hosts=2, full_disks=1, disk_full_s=(4 * MINUTE, 5 * MINUTE),
        registry_outage_s=3 * MINUTE, relay_restarts=2, fills_the_disk=1,
    )  # fmt: skip
    expected = Simulation(scenario, 9).run()
    with CraterServer() as upstream:
        real = ThroughRelays(scenario, 9, tmp_path, upstream)
        monkeypatch.setattr(service, "this_moment", real.moment)
        try:
            outcome = real.run()
        finally:
            real.close()
    assert expected.held.keys() == {"no-space", "fetch-failed"}
    assert expected.taken_out
    assert (outcome.ended_s, outcome.lost, outcome.held) == (
        expected.ended_s,
        expected.lost,
        expected.held,
    )
    assert sum(log.origin.held for log in real.sink.logs()) == outcome.held.total()
