"""craterlog beside two other log tools, on one core: `python -m benchmarks.peers SOURCE [LOGS]`.

They do other jobs: buildlog-consultant names a Debian build's failure, and drain3 finds the
templates of lines. Install Debian's python3-buildlog-consultant, and drain3 with pip.
"""

import argparse
import subprocess
import tempfile
import time
from itertools import islice
from pathlib import Path

from benchmarks.measure import print_row
from craterlog_classify.classifier import Classifier
from craterlog_classify.rules import load_rules
from craterlog_core.records import Origin, now
from craterlog_ingest.facts import describe
from craterlog_sources.files import Reading
from craterlog_sources.reader import read_sources

# Debian installs it for the system's Python only.
CONSULTANT = """
import pathlib, sys, time
from buildlog_consultant.common import find_build_failure_description
logs = [path.read_text(errors="replace") for path in pathlib.Path(sys.argv[1]).iterdir()]
started = time.process_time()
for log in logs:
    find_build_failure_description(log.splitlines(True))
print(time.process_time() - started)
"""


def craterlog(logs):
    classifier = Classifier(load_rules())
    started = time.process_time()
    for log in logs:  # with no path, so that no outcome is known beforehand
        classifier.classify(describe(log, Origin(source="-"), received_at=now()))
    return time.process_time() - started


def buildlog_consultant(logs):
    with tempfile.TemporaryDirectory() as folder:
        for number, log in enumerate(logs):
            Path(folder, str(number)).write_bytes(log)
        return float(subprocess.check_output(["/usr/bin/python3", "-c", CONSULTANT, folder]))


def drain3(logs):
    from drain3.drain import Drain

    miner = Drain()
    started = time.process_time()
    for log in logs:
        for line in log.decode(errors="replace").splitlines():
            miner.add_log_message(line)
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("logs", type=int, nargs="?", default=1000)
    arguments = parser.parse_args()
    found = islice(read_sources([arguments.source], Reading(print)), arguments.logs)
    logs = [log.data for log in found]
    for tool in (craterlog, buildlog_consultant, drain3):
        seconds = tool(logs)
        print_row(tool.__name__, f"{sum(map(len, logs)) / 1e6 / seconds:.2f} MB a CPU-second")


if __name__ == "__main__":
    main()
