"""A partition that is processed with crashes gives just what it gives without them."""

import random
from collections import Counter

import pytest

from craterlog_core.kafka.checkpoint import Checkpoint
from craterlog_core.records import LogChunk, Origin
from craterlog_ingest.assembler import Assembler
from craterlog_ingest.line_assembler import LineAssembler
from craterlog_ingest.plain import PlainLine
from craterlog_ingest.streams import Limits, Rejected
from tests.support.logs import crater_log

# Small enough that every limit is hit in most partitions.
LIMITS = Limits(
    idle_s=30,
    line_silence_s=30,
    line_linger_s=6,
    max_age_s=90,
    remember_s=40,
    max_step_s=3,
    max_open=6,
    max_remembered=4,
    max_bytes=5000,
)
SEEDS = range(60)


def pause_s(rng):
    return 45 if rng.random() < 0.02 else rng.choice([1, 1, 2, 5, 10, 20])


def hostile_chunks(rng):
    """Streams that stall, stop short, come out of order and are sent again."""
    for stream in map(str, range(25)):
        second, total = rng.randrange(300), rng.randint(1, 12)
        for position in range(rng.randint(1, total) if rng.random() < 0.15 else total):
            second += pause_s(rng)
            chunk = LogChunk(
                stream_id=stream,
                position=position,
                data=f"{stream}.{position}\n".encode(),
                last=position == total - 1,
                origin=Origin(source=stream),
            )
            yield second + (rng.randrange(15) if rng.random() < 0.05 else 0), chunk
            if rng.random() < 0.15:
                yield second + rng.randrange(60), chunk


def hostile_lines(rng):
    """Streams of joined logs that stall, with some records of several lines."""
    for stream in map(str, range(8)):
        second = rng.randrange(300)
        logs = [crater_log(f"crate{stream}x{number}") for number in range(3)]
        lines = b"".join(logs).splitlines(keepends=True)
        while lines:
            second += pause_s(rng) if rng.random() < 0.3 else 0
            count = rng.choice([1, 1, 1, 4])
            text, lines = b"".join(lines[:count]), lines[count:]
            yield second, PlainLine(stream, text, Origin(source=stream))


def partition(items, rng):
    """Records in order of time, with ticks between them and one long outage."""
    records = [*items, *((second, None) for second in range(0, 700, 3))]
    records.sort(key=lambda record: record[0])
    outage = rng.randrange(400)
    return [((second + 1000 * (second > outage)) * 1000, item) for second, item in records]


def process(kind, records, rng=None, forget=lambda checkpoint: checkpoint):
    """The outputs of each offset. With `rng`, it commits and crashes at random."""
    outputs = set()
    committed = Checkpoint(0, 0)
    assembler, offset, crashes = kind(LIMITS), 0, 0
    while offset < len(records):
        timestamp_ms, item = records[offset]
        if item is None:
            found = assembler.tick(timestamp_ms, offset)
        else:
            found = assembler.add(item, timestamp_ms, offset)
        assert not (found and offset < committed.resume)
        outputs |= {(offset, output) for output in found}
        offset += 1
        if rng and rng.random() < 0.1:
            checkpoint = assembler.checkpoint()
            committed = forget(Checkpoint.parse(checkpoint.start, checkpoint.metadata()))
        if rng and crashes < 8 and rng.random() < 0.01:
            assembler, offset, crashes = kind(LIMITS, committed), committed.start, crashes + 1
    return outputs


KINDS = pytest.mark.parametrize(
    ("kind", "hostile"), [(Assembler, hostile_chunks), (LineAssembler, hostile_lines)]
)


@KINDS
def test_crashes_change_no_event_and_no_rejection(kind, hostile):
    kinds = Counter()
    for seed in SEEDS:
        rng = random.Random(seed)
        records = partition(hostile(rng), rng)
        clean = process(kind, records)
        assert process(kind, records, rng) == clean, f"seed {seed}"
        kinds.update(isinstance(out, Rejected) or str(out.facts.complete) for _, out in clean)
    assert min(kinds["True"], kinds["False"]) > len(SEEDS)


@KINDS
def test_the_offset_alone_would_not_be_enough(kind, hostile):
    def differs(seed):
        rng = random.Random(seed)
        records = partition(hostile(rng), rng)
        crashed = process(kind, records, rng, lambda saved: Checkpoint(saved.start, saved.start))
        return crashed != process(kind, records)

    assert any(map(differs, SEEDS))


def test_every_chunk_ends_in_an_event_or_is_rejected():
    for seed in SEEDS:
        rng = random.Random(seed)
        records = partition(hostile_chunks(rng), rng)
        accounted = {
            line
            for _, output in process(Assembler, records, rng)
            for line in (output.chunk.data if isinstance(output, Rejected) else output.log).split()
        }
        assert accounted == {chunk.data.strip() for _, chunk in records if chunk}, f"seed {seed}"
