"""Ships interleaved builds, notes those that Kafka acknowledged, and judges what arrived."""

import hashlib
import random
import threading
import time
from collections import Counter, defaultdict, deque
from typing import NamedTuple

from craterlog_agent.kafka_sink import KafkaSink
from craterlog_core.avro import decode
from craterlog_core.errors import UnavailableError
from craterlog_core.kafka.dead_letters import DeadLetters
from craterlog_core.records import BuildEvent, LogChunk, Origin
from craterlog_store.query import parse
from tests.support.logs import COMPILE_ERROR, DISK_FULL, FINISHED, crater_log

ENDINGS = {None: FINISHED, "compiler-error": COMPILE_ERROR, "no-space": DISK_FULL}
VERDICTS = {
    (None, None): "unchanged",
    (None, "compiler-error"): "regressed",
    ("compiler-error", None): "fixed",
    ("compiler-error", "compiler-error"): "unchanged",
}
ROUND_S = 0.25
CHUNKS_PER_BUILD = 4


class Entry(NamedTuple):
    digest: bytes
    cause: str | None


class Verdict(NamedTuple):
    """The sources of the builds that went wrong. `Verdict()` is a clean bill."""

    lost: tuple = ()
    doubled: tuple = ()
    altered: tuple = ()
    invented: tuple = ()
    dead_letters: int = 0
    misjudged: tuple = ()
    """Crates whose kept verdict is wrong, missing or made up."""


def digest(log):
    return hashlib.sha256(log).digest()


def chunk_randomly(log, stream_id, origin, rng):
    cuts = sorted(rng.sample(range(1, len(log)), rng.randrange(2 * CHUNKS_PER_BUILD - 1)))
    pieces = [log[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    return [
        LogChunk(stream_id=stream_id, position=n, data=data, last=n == len(cuts), origin=origin)
        for n, data in enumerate(pieces)
    ]


class Shipper(threading.Thread):
    """A fleet of workers, each always in the middle of a build, until `finish` is called."""

    def __init__(self, cluster, *, streams, builds_per_s, seed):
        super().__init__(daemon=True)
        self.ledger = {}
        self.builds_per_s = builds_per_s
        self._cluster = cluster
        self._streams = streams
        self._rng = random.Random(seed)
        self._open = []
        self._entries = {}
        self._sink = None
        self._finishing = threading.Event()
        self._abandoned = threading.Event()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._abandoned.set()
        self.join()

    def finish(self):
        """Starts no more builds, and returns once those begun are acknowledged."""
        self._finishing.set()
        self.join(600)
        assert self.ledger.keys() == self._entries.keys()

    def run(self):
        while not self._abandoned.is_set() and (self._open or not self._finishing.is_set()):
            next_round_at = time.monotonic() + ROUND_S
            self._deliver(self._next_chunks())
            if not self._finishing.is_set():
                time.sleep(max(next_round_at - time.monotonic(), 0))
        if self._sink:
            self._sink.close()

    def _next_chunks(self):
        chunks = []
        for _ in range(max(round(self.builds_per_s * CHUNKS_PER_BUILD * ROUND_S), 1)):
            while len(self._open) < self._streams and not self._finishing.is_set():
                self._open.append(deque(self._new_build()))
            if self._open:
                chosen = self._rng.randrange(len(self._open))
                chunks.append(self._open[chosen].popleft())
                if not self._open[chosen]:
                    del self._open[chosen]
        repeats = [chunk for chunk in chunks if self._rng.random() < 0.02]
        return chunks + repeats

    def _new_build(self):
        number = len(self._entries)
        cause = self._rng.choice(list(ENDINGS))
        noise = "".join(
            f"[INFO] [stderr]    Compiling dep{self._rng.getrandbits(32):x} v1.0.0\n"
            for _ in range(self._rng.randrange(60))
        )
        source = f"stream-{number}"
        crate, side = place_of(source)
        log = crater_log(crate, noise + ENDINGS[cause], side=side)
        origin = Origin(source=source, side=side, host=f"agent-{number % 53}", live=True)
        self._entries[origin.source] = Entry(digest(log), cause)
        return chunk_randomly(log, origin.source, origin, self._rng)

    def _deliver(self, chunks):
        """Sends until all are acknowledged, as an agent with a spool does."""
        while not self._abandoned.is_set():
            try:
                self._sink = self._sink or KafkaSink(self._cluster, timeout_s=5)
                for chunk in chunks:
                    self._sink.send(chunk)
                self._sink.flush()
            except UnavailableError:
                if self._sink:
                    self._sink.close()
                self._sink = None
                time.sleep(0.5)
            else:
                sources = (chunk.origin.source for chunk in chunks if chunk.last)
                self.ledger |= {source: self._entries[source] for source in sources}
                return


def place_of(source):
    """The crate and side. Its two streams are open together, so either can end first."""
    number = int(source.removeprefix("stream-"))
    return f"crate{number // 2}", ("start", "end")[number % 2]


def _misjudged(store, ledger):
    causes = defaultdict(dict)
    for source in filter(lambda source: source.startswith("stream-"), ledger):
        crate, side = place_of(source)
        causes[crate][side] = ledger[source].cause
    expected = {
        crate: VERDICTS.get(
            (sides.get("start", "missing"), sides.get("end", "missing")), "untested"
        )
        for crate, sides in causes.items()
    }
    # Straight from the index: asked through the store, a wrong verdict would be mended first.
    pages = store.crates.reader.scroll({"_source": ["crate", "verdict"]}) if expected else ()
    kept = {hit["_source"]["crate"]: hit["_source"]["verdict"] for page in pages for hit in page}
    return tuple(sorted({crate for crate, _ in kept.items() ^ expected.items()}))


def judge(pipeline, ledger):
    """Compares the ledger with the store, and with every event that ingest ever wrote.

    The store alone would hide a damaged event that a sound repeat later replaced.
    """
    pipeline.store.refresh()
    stored, seen = Counter(), []
    for classified in pipeline.store.scan(parse("*")):
        build = classified.build
        stored[build.source] += 1
        seen.append((build.source, Entry(digest(classified.log), build.cause), build.complete))
    for record in pipeline.read(pipeline.cluster.topics.builds):
        event = decode(record.value, BuildEvent)
        if entry := ledger.get(event.facts.source):
            entry = entry._replace(digest=digest(event.log))
        seen.append((event.facts.source, entry, event.facts.complete))
    sources = {source for source, _, _ in seen}
    altered = {source for source, entry, whole in seen if entry != ledger.get(source) or not whole}
    return Verdict(
        lost=tuple(sorted(ledger.keys() - stored.keys())),
        doubled=tuple(sorted(source for source, count in stored.items() if count > 1)),
        altered=tuple(sorted(altered & ledger.keys())),
        invented=tuple(sorted(sources - ledger.keys())),
        dead_letters=len(DeadLetters.waiting(pipeline.cluster)),
        misjudged=_misjudged(pipeline.store, ledger),
    )
