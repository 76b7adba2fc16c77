from hypothesis import given
from hypothesis import strategies as st

from craterlog_core.records import Origin
from craterlog_ingest.line_assembler import LineAssembler
from craterlog_ingest.plain import PlainLine
from craterlog_ingest.streams import Limits
from tests.support.logs import crater_log

LIMITS = Limits(line_silence_s=60, line_linger_s=10)


def feed(assembler, text, stream="a"):
    origin = Origin(source=stream)
    lines = text.splitlines(keepends=True)
    return [out for line in lines for out in assembler.add(PlainLine(stream, line, origin), 0)]


def wait(assembler, first_s, last_s):
    return [out for second in range(first_s, last_s + 1) for out in assembler.tick(second * 1000)]


def summary(events):
    return [(event.log, event.facts.complete) for event in events]


def test_a_build_ends_where_the_next_begins():
    logs = [crater_log("pebble"), crater_log("grit")]
    assert summary(feed(LineAssembler(), b"".join(logs))) == [(logs[0], True)]


def test_a_log_that_looks_finished_closes_after_a_short_silence():
    assembler = LineAssembler(LIMITS)
    feed(assembler, crater_log())
    assert wait(assembler, 1, 9) == []
    assert summary(wait(assembler, 10, 10)) == [(crater_log(), True)]


def test_a_log_that_stops_in_a_command_waits_long_and_is_incomplete():
    start = crater_log().partition(b"[INFO] [stderr]     Finished")[0]
    assembler = LineAssembler(LIMITS)
    feed(assembler, start)
    assert wait(assembler, 1, 59) == []
    assert summary(wait(assembler, 60, 60)) == [(start, False)]


def test_blank_lines_are_no_build():
    assembler = LineAssembler()
    assert feed(assembler, b"\n \n") + assembler.finish() == []


@given(st.randoms(use_true_random=True))
def test_any_interleaving_and_grouping_of_lines_gives_the_same_builds(rng):
    logs = {stream: [crater_log(f"{stream}{n}") for n in range(3)] for stream in "abc"}
    waiting = {stream: b"".join(logs[stream]).splitlines(keepends=True) for stream in logs}
    assembler, events = LineAssembler(), []
    while streams := [stream for stream, lines in waiting.items() if lines]:
        stream, count = rng.choice(streams), rng.choice([1, 1, 3, 20])
        text, waiting[stream] = b"".join(waiting[stream][:count]), waiting[stream][count:]
        events += assembler.add(PlainLine(stream, text, Origin(source=stream)), 0)
    events += assembler.finish()
    assert sorted(summary(events)) == [(log, True) for stream in logs for log in logs[stream]]
