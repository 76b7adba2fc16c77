"""From the build that crosses a threshold to the webhook: `python -m benchmarks.alert_latency`.

Each trial sends nine disk-full builds from a new host, pauses at random, and times the tenth from
its first chunk to the request. The baseline is the time until a query sees that build, which no
alerting on top of the store can beat. A second set of trials does the same for a new
run in which a dependency breaks every third crate, and times the twentieth regression. It runs
embedded, or with --kafka and --store on servers.
"""

import argparse
import random
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import timedelta
from pathlib import Path

from craterlog.embedded_sink import EmbeddedSink
from craterlog_agent.chunks import chunk_log, new_stream_id
from craterlog_agent.kafka_sink import KafkaSink
from craterlog_classify.classifier import Classifier
from craterlog_classify.rules import load_rules
from craterlog_core.records import Origin, RawLog, now
from craterlog_store.conditions import where
from craterlog_store.opening import open_store
from tests.support.alerts import Hook, send_crates
from tests.support.cli import wait_until
from tests.support.logs import DISK_FULL, crater_log, make_classified
from tests.support.pipeline import Pipeline, Replica
from tests.support.servers import delete_indexes, delete_topics, new_prefix

BUILDS_PER_S = 5  # 1.37 million in three days
# Every trial is a failing host, so the fleet's rule is kept from holding them back. It still runs.
RULES = """
[[rule]]
name = "fleet-infrastructure"
min_values = 1000
[[rule]]
name = "host-infrastructure"
max_incidents = 1000
[[rule]]
name = "mass-regression"
max_incidents = 1000
"""


def fill(store, count):
    """A run that has gone on until now. One crate in 200 regresses, in any of 100 ways."""
    causes = ["ice", "timeout", *["compiler-error"] * 28, *[None] * 70]

    def result(number):
        if number % 400 == 399:
            return {"cause": "compiler-error", "fingerprint": f"1-{number // 400 % 100}"}
        return {"cause": causes[number // 2 % 100]}

    start = now() - timedelta(seconds=count / BUILDS_PER_S)
    for first in range(0, count, 5000):
        store.put(
            make_classified(
                f"old-{number // 2}",
                **result(number),
                side="end" if number % 2 else "start",
                host=f"agent-{number % 21}",
                live=True,
                received_at=start + timedelta(seconds=number / BUILDS_PER_S),
            )
            for number in range(first, min(first + 5000, count))
        )
    store.refresh()


def send(sink, host, numbers):
    for number in numbers:
        origin = Origin(source="relay", host=host, live=True)
        for chunk in chunk_log(
            RawLog(crater_log(f"{host}-{number}", DISK_FULL), origin), new_stream_id()
        ):
            sink.send(chunk)
    sink.flush()


def full_disk(sink, store, hook, host):
    send(sink, host, range(9))
    return trial(
        hook, host, lambda: store.count(where(host=host)), 10, lambda: send(sink, host, [9])
    )


def broken_dependency(sink, store, hook, run):
    def regressed():
        return sum(n for _, n in store.count_crates(where(experiment=run, verdict="regressed")))

    send_crates(sink, run, range(57))
    return trial(hook, run, regressed, 20, lambda: send_crates(sink, run, [57]))


def trial(hook, value, count, threshold, cross):
    """Seconds from `cross` until a query sees the threshold, and until the webhook is called."""
    wait_until(lambda: count() == threshold - 1)
    time.sleep(random.uniform(0, 2))
    before = len(hook.requests)
    started_s = time.monotonic()
    cross()
    wait_until(lambda: count() == threshold)
    stored_s = time.monotonic()
    [request] = wait_until(lambda: hook.requests[before:])
    assert request.json["data"]["value"] == value
    return stored_s - started_s, request.at_s - started_s


def start_pipeline(stack, options, folder):
    """The sink, the store, and the variables that lead a service to that store."""
    if not options.kafka:
        store = stack.enter_context(open_store(folder / "store.db", create=True))
        variables = {"CRATERLOG_STORE": str(folder / "store.db")}
        return EmbeddedSink(store, Classifier(load_rules())), store, variables
    prefix = new_prefix()
    stack.callback(delete_topics, options.kafka, prefix)
    stack.callback(delete_indexes, options.store, prefix)
    pipeline = stack.enter_context(Pipeline(options.kafka, options.store, prefix, folder))
    wait_until(pipeline.start("ingest", "classify", "index").is_ready)
    sink = stack.enter_context(closing(KafkaSink(pipeline.cluster)))
    return sink, pipeline.store, pipeline.variables


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kafka", help="bootstrap servers")
    parser.add_argument("--store", help="OpenSearch's URL")
    parser.add_argument("--stored", type=int, default=20_000, help="builds already in the store")
    parser.add_argument("--trials", type=int, default=10)
    options = parser.parse_args()
    if bool(options.kafka) != bool(options.store):
        parser.error("--kafka and --store go together")

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        hook = stack.enter_context(Hook())
        sink, store, variables = start_pipeline(stack, options, folder)
        fill(store, options.stored)
        (folder / "alerts.toml").write_text(RULES)
        own = {"CRATERLOG_WEBHOOK": hook.url, "CRATERLOG_ALERT_RULES": str(folder / "alerts.toml")}
        alert = Replica(["alert"], variables | own, folder)
        stack.callback(alert.kill)
        wait_until(alert.is_ready)
        first_round_s = alert.metric("craterlog_alert_round_seconds_sum")
        times = {
            case.__name__.replace("_", " "): [
                case(sink, store, hook, f"trial-{number}") for number in range(options.trials)
            ]
            for case in (full_disk, broken_dependency)
        }
        later_s = alert.metric("craterlog_alert_round_seconds_sum") - first_round_s
        round_s = later_s / (alert.metric("craterlog_alert_round_seconds_count") - 1)

    mode = "Kafka and OpenSearch" if options.kafka else "embedded"
    print(f"{mode}, {options.stored:,} builds stored, {options.trials} trials")
    for case, trials in times.items():
        print(case)
        stored_s, called_s = zip(*trials, strict=True)
        for name, took in ("to the webhook", called_s), ("baseline: to the store", stored_s):
            print(f"{name:<24}median {statistics.median(took):5.2f} s, worst {max(took):5.2f} s")
    print(f"{'a round of all rules':<24}mean   {round_s:5.2f} s, first {first_round_s:5.2f} s")


if __name__ == "__main__":
    main()
