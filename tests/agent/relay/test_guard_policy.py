"""The guard's rules, one at a time. Every call takes a second."""

from itertools import count

import pytest

from craterlog_agent.relay.guard.policy import (
    MAX_HOLDS,
    NETWORK_PATIENCE,
    PROBATION_BUILDS,
    PROBE_EVERY_S,
    CrateKey,
    Finding,
    Policy,
)
from craterlog_core.machines import STRIKES

FULL, OFFLINE = Finding("no-space"), Finding("fetch-failed")
GOOD, NOTHING = Finding(healthy=True), Finding()
HELD, FORWARDED = [True, True], [False, False]


class Machine:
    def __init__(self):
        self.policy, self.now_s, self._names = Policy(), 0, count()

    def tick(self, seconds=1):
        self.now_s += seconds
        return self.now_s

    def take(self, crate=None, experiment="pr-1"):
        if not self.policy.allows_work(self.tick()):
            return None
        crate = crate or CrateKey(experiment, f"crate-{next(self._names)}", None)
        self.policy.server_answered(crate, self.tick())
        return crate

    def report(self, crate, *findings):
        sides = zip(("start", "end"), findings, strict=False)
        return [self.policy.holds(crate, side, finding, self.tick()) for side, finding in sides]

    def build(self, finding, crate=None):
        crate = self.take(crate)
        return crate and self.report(crate, finding, finding)

    def fall_sick(self, finding=FULL):
        assert [self.build(finding) for _ in range(1 + STRIKES)] == [FORWARDED] + [HELD] * STRIKES
        assert self.take() is None

    def start_again(self):
        self.tick(PROBE_EVERY_S)
        self.policy.agent_started()

    def probe(self, finding, crate=None):
        self.start_again()
        return self.build(finding, crate)


@pytest.fixture
def machine():
    return Machine()


def test_crates_that_were_running_are_suspects_and_later_ones_are_held(machine):
    machine.build(GOOD)
    first, second, third = (machine.take() for _ in range(3))
    assert machine.report(first, FULL, FULL) == FORWARDED
    assert [machine.build(FULL) for _ in range(STRIKES)] == [HELD] * STRIKES
    assert machine.report(second, FULL, FULL) == FORWARDED
    assert sorted(machine.policy.sickness.suspects) == [first, second, third]
    assert machine.policy.sickness.saved == STRIKES


def test_only_the_first_crate_is_forwarded_when_the_network_fails(machine):
    running = [machine.take() for _ in range(3)]
    assert [machine.report(crate, OFFLINE, OFFLINE) for crate in running] == [FORWARDED, HELD, HELD]


def test_lone_failures_are_forwarded(machine):
    assert [machine.build(finding) for finding in [FULL, GOOD] * 10] == [FORWARDED] * 20


def test_a_failed_fetch_does_not_excuse_a_crate_that_fills_the_disk(machine):
    assert [machine.build(OFFLINE), machine.build(FULL)] == [FORWARDED, FORWARDED]


@pytest.mark.parametrize("fair", [GOOD, NOTHING])
def test_the_fair_side_of_a_held_crate_is_forwarded(machine, fair):
    machine.build(FULL)
    crate = machine.take()
    assert machine.report(crate, FULL, fair) == [True, False]
    assert machine.report(crate, fair) == [False]


def test_a_result_that_is_sent_again_is_one_failure(machine):
    machine.build(FULL)
    crate = machine.take()
    assert [machine.report(crate, FULL) for _ in range(2 * STRIKES)] == [[True]] * 2 * STRIKES
    assert machine.policy.sickness is None


def test_one_worker_probes_each_time_that_the_agent_starts(machine):
    machine.fall_sick()
    for _ in range(3):
        machine.start_again()
        probe, *others = (machine.take() for _ in range(8))
        machine.tick(10 * PROBE_EVERY_S)
        assert (machine.report(probe, FULL, FULL), others) == (HELD, [None] * 7)
        assert machine.take() is None


def test_only_a_build_that_began_later_and_compiled_brings_the_machine_back(machine):
    slow = machine.take()
    machine.fall_sick()
    machine.report(slow, GOOD)
    assert machine.probe(NOTHING) == FORWARDED
    assert machine.policy.sickness
    machine.probe(GOOD)
    assert machine.policy.sickness is None


def test_the_last_worker_is_ended_so_that_the_agent_starts_all_of_them_again(machine):
    machine.fall_sick()
    machine.start_again()
    probe, refused = machine.take(), machine.take()
    machine.report(probe, GOOD, GOOD)
    assert (refused, machine.take()) == (None, None)
    machine.policy.agent_started()
    assert all(machine.take() for _ in range(8))


def test_an_agent_with_one_worker_goes_straight_on(machine):
    machine.fall_sick()
    machine.probe(GOOD)
    assert machine.take()


@pytest.mark.parametrize(("good_crates", "then"), [(1, HELD), (PROBATION_BUILDS // 2, FORWARDED)])
def test_a_relapse_belongs_to_the_same_incident_until_trust_is_earned(machine, good_crates, then):
    machine.fall_sick()
    for _ in range(good_crates):
        machine.probe(GOOD)
    assert machine.build(FULL) == then


def test_a_machine_that_is_not_out_holds_a_crate_once(machine):
    machine.build(FULL)
    crate = CrateKey("pr-1", "boulder", "1.0.0")
    assert [machine.build(FULL, crate), machine.build(FULL, crate)] == [HELD, FORWARDED]


def test_a_probe_that_keeps_coming_back_gets_its_result_in_the_end(machine):
    machine.fall_sick()
    crate = CrateKey("pr-1", "boulder", "1.0.0")
    probes = [machine.probe(FULL, crate) for _ in range(MAX_HOLDS + 1)]
    assert probes == [HELD] * MAX_HOLDS + [FORWARDED]


@pytest.mark.parametrize(("fault", "again"), [(OFFLINE, FORWARDED), (FULL, HELD)])
def test_once_the_queue_is_dry_a_failed_fetch_is_not_held_again(machine, fault, again):
    machine.fall_sick(fault)
    crate = CrateKey("pr-1", "boulder", "1.0.0")
    machine.probe(fault, crate)
    machine.policy.server_answered(None, machine.tick())
    assert [machine.probe(fault, crate), machine.probe(fault)] == [again, HELD]


def test_the_wait_for_the_network_has_an_end_in_each_experiment(machine):
    machine.fall_sick(OFFLINE)
    probes = [machine.probe(OFFLINE) for _ in range(NETWORK_PATIENCE)]
    assert probes == [HELD] * (NETWORK_PATIENCE - STRIKES) + [FORWARDED] * STRIKES
    assert machine.policy.sickness is None
    later = [machine.report(machine.take(experiment="pr-2"), OFFLINE, OFFLINE) for _ in range(2)]
    assert later == [FORWARDED, HELD]


def test_a_crate_from_before_a_restart_is_forwarded(machine):
    machine.fall_sick()
    assert machine.report(CrateKey("pr-1", "boulder", None), FULL, FULL) == FORWARDED
