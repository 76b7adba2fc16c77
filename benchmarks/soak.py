"""Runs the services under random faults, then checks the ledger and their memory.

Starts a Kafka and an OpenSearch of its own. Exits 1 unless the ledger is exact.
"""

import argparse
import random
import statistics
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

from tests.support.faults import breakable_pipeline
from tests.support.ledger import Shipper, Verdict, judge
from tests.support.pipeline import SERVICES

SAMPLE_S = 2


def resident_mb(pid):
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return None
    return next((int(line.split()[1]) / 1000 for line in lines if line.startswith("VmRSS")), None)


def sample_memory(pipeline, samples, stop):
    while not stop.wait(SAMPLE_S):
        for replica in pipeline.running():
            if megabytes := resident_mb(replica.process.pid):
                samples[replica.services[0]].append(megabytes)


def cause_faults(faults, rng, seconds, pause_s):
    choices = [partial(fault, name) for fault in (faults.kill, faults.scale) for name in SERVICES]
    choices.append(faults.restart_opensearch)
    deadline = time.monotonic() + seconds
    faults.restart_kafka(rng.randrange(len(faults.brokers)))
    choices.append(lambda: faults.restart_kafka(rng.randrange(len(faults.brokers))))
    while time.monotonic() < deadline:
        rng.choice(choices)()
        time.sleep(max(min(rng.uniform(0, 2 * pause_s), deadline - time.monotonic()), 0))


def print_memory(samples):
    print("Resident MB, median of each quarter, then the peak. The last half had no kills.")
    for service, values in samples.items():
        ends = [len(values) * quarter // 4 for quarter in range(5)]
        medians = [statistics.median(values[ends[n] : ends[n + 1]]) for n in range(4)]
        print(f"  {service:9}", *(f"{value:6.0f}" for value in [*medians, max(values)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--streams", type=int, default=424)
    parser.add_argument("--builds-per-second", type=float, default=50)
    parser.add_argument("--brokers", type=int, choices=[1, 3], default=1)
    parser.add_argument("--nodes", type=int, choices=[1, 3], default=1, help="of OpenSearch")
    parser.add_argument("--pause", type=float, default=10, help="mean seconds between faults")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    folder = Path(tempfile.mkdtemp(prefix="craterlog-soak-"))
    print(f"The services' logs are in {folder}", file=sys.stderr)
    samples, stop = {service: [] for service in SERVICES}, threading.Event()
    with breakable_pipeline(
        folder, brokers=options.brokers, nodes=options.nodes, partitions=6
    ) as faults:
        pipeline = faults.pipeline
        threading.Thread(target=sample_memory, args=[pipeline, samples, stop], daemon=True).start()
        with Shipper(
            pipeline.cluster,
            streams=options.streams,
            builds_per_s=options.builds_per_second,
            seed=options.seed,
        ) as shipper:
            # A process that is killed every minute could hide any leak, so the kills end halfway.
            half_s = options.minutes * 30
            cause_faults(faults, random.Random(options.seed), half_s, options.pause)
            time.sleep(half_s)
            stop.set()
            shipper.finish()
        pipeline.wait_until_processed(timeout_s=1200)
        verdict = judge(pipeline, shipper.ledger)

    print(f"{len(shipper.ledger):,} builds acknowledged, on {options.brokers} broker(s)")
    print("Faults:", ", ".join(f"{name} x{count}" for name, count in sorted(faults.done.items())))
    for name, found in verdict._asdict().items():
        print(f"  {name.replace('_', ' '):13}{found if isinstance(found, int) else len(found):6}")
    print_memory(samples)
    sys.exit(0 if verdict == Verdict() else 1)


if __name__ == "__main__":
    main()
