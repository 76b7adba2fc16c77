"""How fast the OpenSearch store reads a run: `python -m benchmarks.opensearch_rows URL [BUILDS]`.

The logs are one line long, since nothing timed here reads them. The baseline is the usual way to
export an index: opensearch-py's `scan` helper on the same fields of `_source`, in no order.
"""

import argparse
import random
import time
from collections import deque
from itertools import islice

from opensearchpy import OpenSearch, helpers

from craterlog_store.conditions import EVERYTHING, Phrase, where
from craterlog_store.opening import open_store
from craterlog_triage.report import build_report
from tests.support.logs import make_classified
from tests.support.servers import delete_indexes, new_prefix

# What a report reads.
FIELDS = [
    "crate_id", "id", "host", "experiment", "side", "toolchain", "outcome", "cause", "blame",
    "spurious", "phase", "culprit", "error_codes", "fingerprint", "title", "crater_result",
    "comparison", "details.failed_tests", "details.filesystem",
]  # fmt: skip


def builds(count):
    chance = random.Random(1)
    for _ in range(count // 2):
        crate = f"crate-{chance.getrandbits(40):x}"
        cause = chance.choice([None] * 7 + ["compiler-error", "test-failed", "no-space"])
        failure = (
            {"culprit": crate, "fingerprint": f"1-{chance.randrange(50_000)}"} if cause else {}
        )
        for side in ("start", "end"):
            yield make_classified(
                crate, cause, side=side, host=f"h{chance.randrange(9)}", **failure
            )


def fill(store, count):
    coming = builds(count)
    while batch := list(islice(coming, 5000)):
        store.put(batch)
    store.refresh()


def timed(name, work):
    started = time.perf_counter()
    work()
    print(f"{name:<44}{time.perf_counter() - started:8.3f} s", flush=True)


def measure(store, url, prefix):
    run = where(experiment="pr-1")
    timed(f"rows, {len(FIELDS)} fields, by crate", lambda: deque(store.rows(run, FIELDS), 0))
    hits = helpers.scan(
        OpenSearch(url, timeout=600), {"_source": FIELDS}, index=f"{prefix}-builds", size=10_000
    )
    timed("  baseline: scan of _source, unsorted", lambda: deque(hits, 0))
    timed("the whole report", lambda: build_report(store, ["pr-1"]))
    timed("count_by toolchain, outcome", lambda: store.count_by(run, ["toolchain", "outcome"]))
    timed("count_by fingerprint, top 20", lambda: store.count_by(run, ["fingerprint"], 20))
    timed("count of a phrase", lambda: store.count(Phrase("nothing of note")))
    timed("first page of 50", lambda: store.search(EVERYTHING, 50))
    timed("revision", store.revision)
    timed("revision again", store.revision)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="an OpenSearch that needs no password")
    parser.add_argument("builds", type=int, nargs="?", default=20_000)
    options = parser.parse_args()
    url, count = options.url, options.builds
    prefix = new_prefix()
    try:
        with open_store(url, prefix, create=True) as store:
            timed(f"make and write {count:,} builds", lambda: fill(store, count))
            measure(store, url, prefix)
    finally:
        delete_indexes(url, prefix)


if __name__ == "__main__":
    main()
