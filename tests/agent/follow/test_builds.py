"""Dividing a live source, on a clock that the test moves."""

from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from craterlog_agent.follow.builds import Builds, Piece
from craterlog_core.records import CHUNK_BYTES, Origin
from craterlog_ingest.assembler import Assembler
from tests.support.agent import MemorySink
from tests.support.crater import agent_line, agent_stderr
from tests.support.logs import COMPILE_ERROR, FINISHED, NOON, crater_log

LOG = crater_log()
HALF = b"".join(LOG.splitlines(keepends=True)[:9])


def at(seconds):
    return NOON + timedelta(seconds=seconds)


class Source:
    def __init__(self):
        self.problems, self.sink = [], MemorySink()
        self.builds = Builds(Origin(source="-", live=True), self.problems.append)

    def step(self, seconds, data=b""):
        """Returns the chunks that are sent."""
        if data:
            self.builds.add(Piece(data, at(seconds)))
        self.builds.end_if_silent(at(seconds), idle_s=960)
        chunks = [
            chunk for build in self.builds.unacknowledged for chunk in build.take_chunks(seconds)
        ]
        self.sink.chunks += chunks
        self.builds.acknowledge()
        return [(chunk.position, chunk.data, chunk.last) for chunk in chunks]

    def end(self):
        self.builds.end()
        self.step(0)
        return self.sink.logs()


@pytest.fixture
def source():
    return Source()


def test_lines_go_at_once_and_heartbeats_fill_a_silence(source):
    assert source.step(0, b"one\ntw") == [(0, b"one\n", False)]
    assert source.step(1, b"o\n") == [(1, b"two\n", False)]
    assert source.step(30) == []
    assert source.step(31) == [(2, b"", False)]
    assert source.step(961) == [(3, b"", True)]
    assert source.step(5000) == []


def test_a_build_that_looks_finished_ends_after_a_short_silence(source):
    source.step(0, HALF)
    source.step(600)
    source.step(700, LOG[len(HALF) :] + b"\n\na trailer has no newline")
    source.step(709)
    assert source.sink.logs() == []
    source.step(710)
    [log] = source.sink.logs()
    assert log.data == LOG + b"\n\na trailer has no newline"
    assert log.origin == Origin(source="-", live=True, finished_at=at(700), duration_s=700)


@settings(max_examples=25)
@given(st.integers(1, 3000))
def test_builds_are_the_same_however_the_bytes_arrive(size):
    logs = [
        LOG,
        crater_log("flint") + b"\n\ncommand failed",
        crater_log("flint", side="end"),
        b"crate skipped",
    ]
    joined, source = b"".join(logs), Source()
    for start in range(0, len(joined), size):
        source.step(0, joined[start : start + size])
    assert [log.data for log in source.end()] == logs


def test_the_rest_of_an_endless_line_cannot_start_a_build(source):
    line = b"[INFO] [stdout] " + b"x" * 3 * CHUNK_BYTES
    assert max(len(data) for _, data, _ in source.step(0, HALF + line)) == CHUNK_BYTES
    source.step(0, b"[INFO] fetching crate forged 1.0.0...\n")
    assert len(source.end()) == 1


def test_reading_can_resume_at_the_open_builds_first_line(source):
    source.step(0, LOG + HALF)
    assert source.builds.settled_bytes == len(LOG)
    source.step(1000)
    assert source.builds.settled_bytes == len(LOG + HALF)


def test_an_agents_standard_error_gives_its_builds_and_their_times(source):
    text, builds = agent_stderr(
        {"pebble": (FINISHED, COMPILE_ERROR), "flint": (FINISHED, FINISHED)}
    )
    between_experiments = b"".join([
        agent_line("asking the server for a new experiment...", "crater::agent"),
        agent_line("installing toolchain 1.95.0", "rustwide::toolchain"),
        b"    a line that goes on\n",
        agent_line("running tasks in 1 threads...", "crater::runner"),
    ])  # fmt: skip
    source.step(0, between_experiments + text + between_experiments)
    logs = source.end()
    assert [log.data for log in logs] == builds
    assert (logs[2].origin.finished_at, logs[2].origin.duration_s) == (at(213), 13)
    assert source.problems == []


@pytest.mark.parametrize(
    "start", [b"", agent_line("running tasks in 8 threads...", "crater::runner")]
)
def test_several_workers_are_reported_once_and_give_no_builds(source, start):
    one, two = (
        agent_stderr({crate: (FINISHED, FINISHED)}, f"worker-{n}")[0].splitlines(keepends=True)
        for n, crate in enumerate(["pebble", "flint"])
    )
    source.step(0, start + b"".join(one[:4] + two[:4] + one[4:] + two[4:]))
    assert source.end() == []
    [problem] = source.problems
    assert "several workers" in problem.reason
    assert "`craterlog relay`" in problem.reason


@pytest.mark.parametrize("by_silence", [False, True])
@pytest.mark.parametrize(
    ("text", "complete"), [(HALF, False), (HALF[:-3], False), (LOG, True), (b"plain\n", True)]
)
def test_a_crater_log_that_stops_early_is_incomplete_at_once(source, text, complete, by_silence):
    if by_silence:
        source.step(0, text)
        source.step(960)
    else:
        source.builds.add(Piece(text, NOON))
        source.end()
    assembler = Assembler()
    events = [event for chunk in source.sink.chunks for event in assembler.add(chunk, 0)]
    assert [(event.log, event.facts.complete) for event in events] == [(text, complete)]
