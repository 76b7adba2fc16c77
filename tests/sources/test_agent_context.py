"""An agent's output gives the same builds whether it is saved or followed."""

import pytest

from craterlog_agent.follow.builds import Builds, Piece
from craterlog_core.records import Origin
from craterlog_ingest.facts import describe
from craterlog_sources.files import Reading, read_stream
from tests.support.agent import MemorySink
from tests.support.crater import agent_line, agent_stderr
from tests.support.logs import FINISHED, NOON, TOOLCHAINS

SHA = "5e" * 20
SET_UP = agent_line("asking the server for a new experiment...", "crater::agent")
PEBBLE, _ = agent_stderr({"pebble": (FINISHED, FINISHED)})


def cloning(name):
    return agent_line(f"cloning repository https://github.com/{name}", "rustwide::crates::git")


def unreachable(name):
    return cloning(name) + agent_line("[stderr] fatal: unable to access it")


def saved(text):
    return list(read_stream(iter([text]), "-", Reading(pytest.fail)))


def followed(text, *, to_the_end=True):
    builds, sink = Builds(Origin(source="-"), pytest.fail), MemorySink()
    for line in [*text.splitlines(keepends=True), *[None] * to_the_end]:
        builds.add(Piece(line, NOON)) if line else builds.end()
        sink.chunks += [chunk for build in builds.unacknowledged for chunk in build.take_chunks(0)]
        builds.acknowledge()
    return sink.logs() if to_the_end else (sink.logs(), builds)


def facts(logs, crate, *fields):
    found = (describe(log.data, log.origin, received_at=NOON).facts for log in logs)
    return sorted(tuple(getattr(one, f) for f in fields) for one in found if one.crate == crate)


@pytest.mark.parametrize("route", [saved, followed])
def test_a_failed_fetch_is_filed_under_both_toolchains_of_its_own_experiment(route):
    later = PEBBLE.replace(b" for pr-1", b" for pr-2")
    logs = route(
        SET_UP + unreachable("o/first") + PEBBLE + unreachable("o/last")
        + SET_UP + unreachable("o/next") + later + SET_UP + unreachable("o/alone")
    )  # fmt: skip
    for crate, experiment in {"o/first": "pr-1", "o/last": "pr-1", "o/next": "pr-2"}.items():
        assert facts(logs, crate, "experiment", "side", "toolchain") == [
            (experiment, side, TOOLCHAINS[side]) for side in ("end", "start")
        ]
    assert facts(logs, "o/alone", "experiment", "side") == [(None, None)]


@pytest.mark.parametrize("route", [saved, followed])
def test_both_builds_of_a_repository_have_the_commit_of_its_one_fetch(route):
    fetch = [
        cloning("o/r"),
        agent_line('running `Command { std: "git" "rev-parse" "HEAD", kill_on_drop: false }`'),
        agent_line(f"[stdout] {SHA}"),
    ]
    built = PEBBLE.replace(b"pebble-0.3.1", b"o/r").splitlines(keepends=True)
    logs = route(b"".join(fetch + built[2:]) + PEBBLE)
    assert facts(logs, "o/r", "side", "sha") == [("end", SHA), ("start", SHA)]
    assert facts(logs, "pebble", "sha") == [(None,), (None,)]


def test_a_fetch_that_waits_is_read_again_after_a_restart():
    logs, builds = followed(unreachable("o/a") + unreachable("o/b"), to_the_end=False)
    assert (logs, builds.settled_bytes) == ([], 0)


def test_a_machine_on_which_every_fetch_fails_is_soon_seen():
    logs, _ = followed(b"".join(unreachable(f"o/r{n}") for n in range(12)), to_the_end=False)
    assert len(logs) == 10


def test_a_fetch_that_waits_is_kept_when_the_rest_is_refused():
    threads = agent_line("running tasks in 4 threads...", "crater::runner")
    problems = []
    text = unreachable("o/a") + cloning("o/b") + threads
    logs = list(read_stream(iter([text]), "-", Reading(problems.append)))
    assert (len(facts(logs, "o/a", "id")), len(problems)) == (1, 1)


@pytest.mark.parametrize("route", [saved, followed])
def test_a_build_that_docker_ended_is_whole_whatever_the_agent_says_next(route):
    refusal = agent_line("[stderr] Error response from daemon: no space left on device")
    created = PEBBLE[: PEBBLE.index(b"\n", PEBBLE.index(b'"docker" "create"')) + 1]
    logs = route(created + refusal + PEBBLE.replace(b"pebble", b"slate"))
    assert facts(logs, "pebble", "complete") == [(True,)]
