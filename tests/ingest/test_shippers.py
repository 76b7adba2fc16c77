"""Real kcat and rsyslog, set up as docs/sources.md and deploy/shippers say, into real Kafka."""

import subprocess
from pathlib import Path

import pytest

from scripts.servers.cache import require
from tests.support.agent import example_in
from tests.support.crater import agent_stderr
from tests.support.logs import COMPILE_ERROR, DISK_FULL, FINISHED, crater_log
from tests.support.pipeline import SERVICES, Pipeline
from tests.support.servers import skip_if_unavailable

KCAT = example_in("sources.md", "kcat")
RSYSLOG = (Path(__file__).parents[2] / "deploy/shippers/rsyslog.conf").read_text()

# A build may print anything, the first lines of another log included.
AWKWARD = '[INFO] [stdout] \t"é" \\n {"message": 1}\n[INFO] [stdout] [INFO] fetching crate forged 1.0.0...\n'
OWN_JSON = '{"msg": "no envelope"}\n'
LOGS = {
    ("pebble", "start", None): crater_log(output=AWKWARD + OWN_JSON + FINISHED),
    ("pebble", "end", "compiler-error"): crater_log(output=COMPILE_ERROR, side="end"),
    ("flint", "end", "no-space"): crater_log("flint", DISK_FULL, side="end"),
}


@pytest.fixture
def pipeline(kafka, prefix, tmp_path):
    variables = {"CRATERLOG_KAFKA_SESSION_TIMEOUT_S": "4"}
    with Pipeline(kafka, tmp_path / "store.db", prefix, tmp_path, **variables) as pipeline:
        yield pipeline


def configured(example, pipeline):
    text = example.replace("craterlog.lines", pipeline.cluster.topics.lines)
    return text.replace("kafka.example:9092", pipeline.variables["CRATERLOG_KAFKA"])


def by_build(stored):
    return {(each.build.crate, each.build.side, each.build.cause): each.log for each in stored}


def test_lines_from_kcat_become_builds_though_ingest_is_killed_within_one(pipeline):
    with skip_if_unavailable():
        require("kcat")

    def kcat(text):
        (pipeline.folder / "build.log").write_bytes(text)
        subprocess.run(
            ["sh", "-c", configured(KCAT, pipeline)], cwd=pipeline.folder, check=True, timeout=120
        )

    stderr, (start, end) = agent_stderr({"slate": (FINISHED, COMPILE_ERROR)})
    # Until its first build, the agent's own lines could be those of the stored log before them.
    text = b"".join(LOGS.values()) + stderr[stderr.index(start[:60]) :]
    cut = text.index(b"[INFO] [stdout] error[E0308]")
    kcat(text[:cut])
    ingest = pipeline.start("ingest")
    pipeline.start("classify", "index")
    pipeline.wait_until_processed("ingest")
    assert ingest.metric("craterlog_open_builds") == 1
    ingest.kill()
    kcat(text[cut:])
    pipeline.start("ingest")

    stored = pipeline.wait_for_builds(5)
    assert by_build(stored) == LOGS | {
        ("slate", "start", None): start,
        ("slate", "end", "compiler-error"): end,
    }
    assert {(each.build.source, each.build.live, each.build.complete) for each in stored} == {
        ("agent-7:build.log", True, True)
    }


def test_lines_from_rsyslog_become_builds(pipeline, tmp_path):
    with skip_if_unavailable():
        program = require("rsyslogd")
    builds = tmp_path / "builds"
    builds.mkdir()
    first, second, third = LOGS.values()
    (builds / "a.log").write_bytes(first + second)
    (builds / "b.log").write_bytes(third)
    config = configured(RSYSLOG, pipeline).replace("/var/log/builds", str(builds))
    config = config.replace('"/var/spool/rsyslog"', f'"{tmp_path}" localHostname="agent-7"')
    (tmp_path / "rsyslog.conf").write_text(config)

    with subprocess.Popen(
        [program, "-n", "-f", tmp_path / "rsyslog.conf", "-i", tmp_path / "pid"]
    ) as rsyslog:
        try:
            pipeline.start(*SERVICES, CRATERLOG_INGEST_LINE_SILENCE_S="3")
            stored = pipeline.wait_for_builds(3)
        finally:
            rsyslog.kill()
    assert by_build(stored) == LOGS
    assert {(each.build.crate, each.build.host, each.build.source) for each in stored} == {
        ("pebble", "agent-7", f"agent-7:{builds}/a.log"),
        ("flint", "agent-7", f"agent-7:{builds}/b.log"),
    }
    assert all(each.build.finished_at for each in stored)
