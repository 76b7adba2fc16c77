from hypothesis import given
from hypothesis import strategies as st

from craterlog_agent.chunks import chunk_log
from craterlog_core.records import MAX_LOG_BYTES, LogChunk, Origin, RawLog, from_millis
from craterlog_ingest import streams
from craterlog_ingest.assembler import Assembler
from craterlog_ingest.facts import describe
from craterlog_ingest.streams import Limits, Rejected
from craterlog_logtext.limits import cut_to_limit
from tests.support.ledger import chunk_randomly
from tests.support.logs import COMPILE_ERROR, crater_log

ORIGIN = Origin(source="pipe")
LIMITS = Limits(idle_s=10, max_age_s=30, remember_s=5, max_step_s=2)


def chunk(position, data=b"text\n", *, last=False, stream="a", origin=ORIGIN):
    return LogChunk(stream_id=stream, position=position, data=data, last=last, origin=origin)


def event(log, *, at_ms=0, complete=True, origin=ORIGIN):
    return describe(log, origin, received_at=from_millis(at_ms), complete=complete)


def feed(assembler, *chunks, at_ms=0):
    return [output for each in chunks for output in assembler.add(each, at_ms)]


def wait(assembler, first_s, last_s):
    return [out for second in range(first_s, last_s + 1) for out in assembler.tick(second * 1000)]


LOGS = st.one_of(
    st.binary(min_size=8),
    st.builds(crater_log, st.sampled_from(["pebble", "ström"]), st.just(COMPILE_ERROR)),
)


@given(st.lists(LOGS, max_size=6), st.randoms(use_true_random=True))
def test_any_chunking_order_and_repetition_gives_the_same_builds(logs, rng):
    origins = [Origin(source=f"log-{number}") for number in range(len(logs))]
    chunks = [
        each
        for log, origin in zip(logs, origins, strict=True)
        for each in chunk_randomly(log, origin.source, origin, rng)
    ]
    chunks += [each for each in chunks if rng.random() < 0.3]
    rng.shuffle(chunks)
    assembler = Assembler()

    outputs = feed(assembler, *chunks)

    assert set(outputs) == {event(log, origin=o) for log, o in zip(logs, origins, strict=True)}
    assert assembler.finish() == []


def test_a_stream_that_is_whole_in_one_chunk_leaves_no_state():
    assembler = Assembler()
    assert feed(assembler, chunk(0, last=True)) == [event(b"text\n")]
    assert not assembler.holds_state
    assert assembler.checkpoint()[:2] == (1, 1)


def test_the_origin_of_the_highest_position_counts():
    final = Origin(source="pipe", crater_result="test-pass")
    outputs = feed(Assembler(), chunk(1, b"b", last=True, origin=final), chunk(0, b"a"))
    assert outputs == [event(b"ab", origin=final)]


def test_repeats_are_counted_and_dropped_before_and_after_the_end():
    assembler = Assembler()
    first, second = chunk(0, b"a"), chunk(1, b"b", last=True)
    assert feed(assembler, first, first, second, second, first) == [event(b"ab")]
    assert (assembler.repeats, assembler.open_streams) == (3, 0)


def test_a_finished_stream_holds_the_checkpoint_back_only_while_it_is_remembered():
    assembler = Assembler(LIMITS)
    feed(assembler, chunk(0), chunk(1, last=True))
    wait(assembler, 1, 5)
    assert assembler.checkpoint()[:2] == (1, 7)
    wait(assembler, 6, 6)
    assert assembler.checkpoint()[:2] == (8, 8)


def test_a_silent_stream_closes_as_incomplete_at_the_idle_limit():
    assembler = Assembler(LIMITS)
    feed(assembler, chunk(0))
    assert wait(assembler, 1, 9) == []
    assert wait(assembler, 10, 10) == [event(b"text\n", complete=False)]


def test_heartbeats_keep_a_stream_open_until_the_age_limit():
    assembler = Assembler(LIMITS)
    feed(assembler, chunk(0))
    for second in range(1, 30):
        assert feed(assembler, chunk(second, b""), at_ms=second * 1000) == []
    assert wait(assembler, 30, 30) == [event(b"text\n", at_ms=29_000, complete=False)]


def test_an_outage_closes_nothing():
    assembler, next_day = Assembler(LIMITS), 86_400_000
    feed(assembler, chunk(0, b"a"))
    assert assembler.tick(next_day) == []
    assert feed(assembler, chunk(1, b"b", last=True), at_ms=next_day) == [
        event(b"ab", at_ms=next_day)
    ]


def test_chunks_after_a_gap_are_rejected_and_never_joined_to_the_rest():
    assembler = Assembler()
    feed(assembler, chunk(0, b"a"), chunk(2, b"c", last=True))
    assert assembler.finish() == [
        Rejected(chunk(2, b"c", last=True), "its stream closed without chunk 1", 1),
        event(b"a", complete=False),
    ]


def test_a_late_tail_is_rejected_and_its_heartbeats_are_not():
    assembler = Assembler(LIMITS)
    feed(assembler, chunk(0))
    wait(assembler, 1, 10)
    assert feed(assembler, chunk(1, b""), chunk(2, last=True), at_ms=10_000) == []
    assert wait(assembler, 11, 20) == [
        Rejected(chunk(2, last=True), "its stream closed without chunk 0", 12)
    ]


def test_a_cut_stream_that_is_sent_again_gives_the_whole_build():
    assembler = Assembler()
    feed(assembler, chunk(0, b"a"))
    assembler.finish()
    assert feed(assembler, chunk(0, b"a"), chunk(1, b"b", last=True)) == [event(b"ab")]


def test_impossible_positions_are_rejected():
    assert feed(Assembler(), chunk(-1), chunk(5), chunk(0, b"a"), chunk(1, b"b", last=True)) == [
        Rejected(chunk(-1), "its position is negative", 0),
        Rejected(chunk(5), "it comes after its stream's last chunk", 1),
        event(b"ab"),
    ]


def test_the_quietest_stream_makes_room_for_one_too_many():
    assembler = Assembler(Limits(max_open=2))
    feed(assembler, chunk(0, b"a"), chunk(0, b"b", stream="b"), chunk(1, b"a"))
    assert feed(assembler, chunk(0, b"c", stream="c")) == [event(b"b", complete=False)]


def test_the_quietest_stream_makes_room_when_memory_is_short():
    assembler = Assembler(Limits(max_bytes=10))
    outputs = feed(assembler, chunk(0, b"a" * 6), chunk(0, b"b" * 6, stream="b"))
    assert outputs == [event(b"a" * 6, complete=False)]


def test_an_endless_log_keeps_its_head_and_tail():
    log = b"".join(b"line %d %s\n" % (n, b"x" * 1000) for n in range(2 * MAX_LOG_BYTES // 1000))
    (built,) = feed(Assembler(), *chunk_log(RawLog(log, ORIGIN), "a"))
    assert (built.log, built.facts.truncated) == (cut_to_limit(log), True)


def test_a_log_that_cannot_be_described_is_rejected_whole(monkeypatch):
    monkeypatch.setattr(streams, "describe", lambda *_, **__: 1 / 0)
    assert feed(Assembler(), chunk(0, b"a"), chunk(1, b"b", last=True)) == [
        Rejected(chunk(0, b"ab", last=True), "ZeroDivisionError: division by zero", 1)
    ]
