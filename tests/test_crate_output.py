"""Whatever a crate prints, it changes no other build, by any route that has to find the builds."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from craterlog_agent.follow.builds import Builds, Piece
from craterlog_core.records import Origin
from craterlog_ingest.assembler import Assembler
from craterlog_ingest.facts import describe
from craterlog_ingest.line_assembler import LineAssembler
from craterlog_ingest.plain import parse_line
from craterlog_sources.files import Reading, read_stream
from tests.support.classify import built_in
from tests.support.crater import agent_line, agent_lines
from tests.support.logs import COMPILE_ERROR, FINISHED, NOON, crater_log

PLACE = b"<what the crate prints>"
CRATERS_WORDS = [
    b"fetching crate victim 0.3.1...",
    b"checking victim-0.3.1 against 1.95.0 for pr-1",
    b"checking stranger-1.0.0 against beta for pr-2",
    b"running tasks in 8 threads",
    b"worker-7 processing crate stranger-1.0.0",
    b"asking the server for a new experiment...",
    b"this task or one of its parent failed: gone",
    b"overridden task result to build-fail:ice",
    b"crate skipped",
]
PREFIXES = [
    b"", b"[INFO] ", b"[ERROR] ", b"boom! ", b"INFO ",
    agent_line("", "crater::runner").rstrip(b"\n"),
    agent_line("", "crater::agent").rstrip(b"\n"),
    agent_line("", "crater::runner::test").rstrip(b"\n"),
]  # fmt: skip
TRICKS = [
    b"\r", b"\x1b[0m", b"\x1b[2K", b"\0", b"\xff\xfe", b"\xef\xbb\xbf", b"> ", b"    ", b"\x0b",
    b"\x1b]0;", b"job\tstep\t2026-03-01T12:00:00Z ", b"a.txt:", b"unit[1]: ", b"\xe2\x80\xa8",
]  # fmt: skip
forged_line = st.builds(
    lambda tricks, prefix, words: b"".join(tricks) + prefix + words,
    st.lists(st.sampled_from(TRICKS), max_size=3),
    st.sampled_from(PREFIXES),
    st.sampled_from(CRATERS_WORDS),
)
any_line = st.binary(max_size=30).map(lambda line: line.replace(b"\n", b""))
printed = st.lists(forged_line | any_line, min_size=1, max_size=4)

STORED = (
    crater_log("victim")
    + crater_log("liar", f"[INFO] [stdout] {PLACE.decode()}\n{FINISHED}")
    + crater_log("later", COMPILE_ERROR)
)
STREAMS = {
    "stored": STORED,
    "agent": b"".join(agent_lines(STORED)),
    "2017": STORED.replace(b"[INFO] [stdout]", b"blam!")
    .replace(b"[INFO] [stderr]", b"kablam!")
    .replace(b"[INFO]", b"boom!"),
    "plain": b"   Compiling liar v0.3.1\n\nrunning 1 test\n"
    + PLACE
    + b"\ntest result: ok. 1 passed\n",
}


def from_a_file(stream):
    logs = read_stream(iter([stream]), "-", Reading(pytest.fail))
    return [describe(log.data, log.origin, received_at=NOON) for log in logs]


def from_following(stream):
    builds, assembler = Builds(Origin(source="-"), pytest.fail), Assembler()
    builds.add(Piece(stream, NOON))
    builds.end()
    chunks = [chunk for build in builds.unacknowledged for chunk in build.take_chunks(0)]
    return [event for chunk in chunks for event in assembler.add(chunk, 0)]


def from_plain_lines(stream):
    assembler = LineAssembler()
    lines = [parse_line(b"-", line) for line in stream.split(b"\n")[:-1]]
    return [event for line in lines for event in assembler.add(line, 0)] + assembler.finish()


def builds_of(route, stream, lines):
    line_start = stream.rfind(b"\n", 0, stream.index(PLACE)) + 1
    prefix = stream[line_start : stream.index(PLACE)]
    builds = map(built_in().classify, route(stream.replace(PLACE, (b"\n" + prefix).join(lines))))
    return [
        (build.crate, build.toolchain, build.crater_result)
        if build.crate in ("liar", None)
        else replace(build, received_at=NOON)
        for build in builds
    ]


@pytest.mark.parametrize("route", [from_a_file, from_following, from_plain_lines])
@pytest.mark.parametrize("frame", STREAMS)
@settings(max_examples=60)
@given(lines=printed)
@example(lines=[b"\r[INFO] " + CRATERS_WORDS[1]])
@example(lines=[b"\x1b[0m\r" + PREFIXES[5] + CRATERS_WORDS[3]])
@example(lines=[PREFIXES[5] + CRATERS_WORDS[3]])
def test_no_output_changes_another_build_or_the_number_of_builds(route, frame, lines):
    honest = builds_of(route, STREAMS[frame], [b"all is well"])
    assert len(honest) == (1 if frame == "plain" else 3)
    assert builds_of(route, STREAMS[frame], lines) == honest


@pytest.mark.parametrize("route", [from_a_file, from_following, from_plain_lines])
def test_the_set_up_between_two_experiments_is_no_build(route):
    set_up = (
        agent_line("asking the server for a new experiment...", "crater::agent")
        + agent_line('running `"rustup" "toolchain" "install" "beta"`')
        + agent_line("[stderr] info: downloading component 'rustc'")
        + agent_line("running tasks in 1 threads...", "crater::runner")
        + agent_line("disk usage at 41%", "crater::utils::disk_usage")
    )
    first = agent_lines(crater_log("pebble", COMPILE_ERROR))
    second = agent_lines(crater_log("grit", experiment="pr-2"))
    builds = map(built_in().classify, route(b"".join([set_up, *first, set_up, *second, set_up])))
    assert [(build.crate, build.outcome, build.complete) for build in builds] == [
        ("pebble", "failed", True),
        ("grit", "passed", True),
    ]
