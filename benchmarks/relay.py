"""The delay that the relay adds to a result, and its memory (Linux only).

Each result is posted twice to a stand-in crater server: straight, and through a relay that
delivers to real Kafka. Needs `make servers`, or CRATERLOG_KAFKA.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measure import print_row
from craterlog_core.kafka.cluster import Cluster
from craterlog_core.kafka.topics import create_topics
from scripts.servers import pair
from tests.agent.relay.wire import TYPE_ERROR
from tests.support.agent import RelayProcess, largest_log, padded_log
from tests.support.cli import wait_until
from tests.support.crater import Agent, CraterServer, progress_json
from tests.support.logs import FINISHED
from tests.support.servers import delete_topics, new_prefix

WORKERS = 8


def post_ms(agent, body):
    started = time.perf_counter()
    agent.http.post("/agent-api/record-progress", content=body).raise_for_status()
    return (time.perf_counter() - started) * 1000


def percentiles(samples):
    cuts = statistics.quantiles(samples, n=100, method="inclusive")
    return f"{cuts[49]:.1f} / {cuts[98]:.1f}"


def failed_build(log):
    """The guard reads the log of a failure, and takes crater's word for a pass."""
    log = log.replace(FINISHED.encode(), TYPE_ERROR.format(crate="pebble").encode())
    return json.dumps(progress_json("pebble", log, "build-fail:compiler-error(E0308)")).encode()


def measure_delay(name, body, count, pause_s, server, relay):
    straight, relayed = Agent(server.url), Agent(relay.url)
    pairs = []
    for _ in range(count):
        pairs.append((post_ms(straight, body), post_ms(relayed, body)))
        time.sleep(pause_s)
    columns = *zip(*pairs, strict=True), [through - direct for direct, through in pairs]
    wait_until(lambda: not relay.metric("spool_results"))
    print_row(name, str(count), *map(percentiles, columns), f"{relay.peak_memory_mb():.0f}")


def measure_largest_at_once(server, relay, rounds=3):
    body = failed_build(largest_log())
    all_here = threading.Barrier(WORKERS)
    server.script.extend([lambda: all_here.wait(60) and None] * WORKERS * rounds)
    with ThreadPoolExecutor(WORKERS) as workers:
        list(workers.map(lambda _: post_ms(Agent(relay.url), body), range(WORKERS * rounds)))
    wait_until(lambda: not relay.metric("spool_results"))
    name = f"{WORKERS} of 7 MB at once"
    print_row(name, str(WORKERS * rounds), "", "", "", f"{relay.peak_memory_mb():.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, default=500, help="how many typical results")
    parser.add_argument("--guard", action="store_true", help="run the relay with its guard on")
    asked = parser.parse_args()
    kafka = os.environ.get("CRATERLOG_KAFKA") or pair.addresses().get("CRATERLOG_KAFKA")
    if not kafka:
        sys.exit("run `make servers`, or set CRATERLOG_KAFKA")
    prefix = new_prefix()
    create_topics(Cluster(kafka, prefix))
    options = ["--kafka", kafka, "--prefix", prefix, *["--guard"] * asked.guard]
    try:
        with (
            tempfile.TemporaryDirectory() as folder,
            CraterServer(remembered=1) as server,
            RelayProcess(Path(folder), server.url, *options) as relay,
        ):
            Agent(relay.url).record("pebble", b"a first result, which waits for Kafka")
            wait_until(lambda: relay.metric("results_delivered_total"))
            print("Times are the median / 99th percentile, in ms.\n")
            print_row("request", "count", "straight", "relayed", "added", "peak memory, MB")
            print_row(*["---"] * 6)
            log = padded_log("pebble", 16_000)
            passed = json.dumps(progress_json("pebble", log)).encode()
            measure_delay("16 KB, passed", passed, asked.results, 0.03, server, relay)
            measure_delay("16 KB, failed", failed_build(log), asked.results, 0.03, server, relay)
            measure_delay("7 MB, failed", failed_build(largest_log()), 10, 0.5, server, relay)
            measure_largest_at_once(server, relay)
            print(f"\nDropped: {relay.metric('results_dropped_total'):.0f}")
    finally:
        delete_topics(kafka, prefix)


if __name__ == "__main__":
    main()
