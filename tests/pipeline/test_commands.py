"""What `setup`, `ship`, `run` and `dead-letters` say when things are not in order."""

import pytest

from craterlog_core.kafka.cluster import Cluster
from craterlog_core.kafka.topics import missing_topics
from tests.support.cli import craterlog, craterlog_json, wait_until
from tests.support.logs import DISK_FULL, crater_log
from tests.support.pipeline import Replica


def test_without_kafka_ship_stores_the_good_logs_and_names_the_bad(tmp_path):
    store = ["--store", tmp_path / "store.db"]
    (tmp_path / "good.txt").write_bytes(crater_log(output=DISK_FULL))
    done = craterlog(
        "ship", "good.txt", "absent.txt", "--host", "agent-7", *store, cwd=tmp_path, code=1
    )
    assert done.err.splitlines()[0].startswith("craterlog: absent.txt: ")
    assert done.err.splitlines()[1:] == ["Stored 1 build."]
    (build,) = craterlog_json("search", "*", *store)
    assert (build["cause"], build["host"], build["live"]) == ("no-space", "agent-7", False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "ingest"], "ingest reads Kafka: give --kafka or set CRATERLOG_KAFKA"),
        (["dead-letters"], "dead letters are kept in Kafka: give --kafka or set CRATERLOG_KAFKA"),
        (["run", "index", "--metrics-listen", "nine"], "--metrics-listen nine: expected HOST:PORT, such as 127.0.0.1:9464"),
    ],
)  # fmt: skip
def test_a_wrong_call_gets_one_line(arguments, message):
    assert craterlog(*arguments, code=2).err == f"craterlog: {message}\n"


def test_ship_says_why_kafka_cannot_be_reached(closed_port):
    variables = {"CRATERLOG_KAFKA": closed_port, "CRATERLOG_KAFKA_CONNECT_TIMEOUT_S": "1"}
    (line,) = craterlog("ship", "-", stdin=crater_log(), env=variables, code=1).err.splitlines()
    assert line.startswith(f"craterlog: Kafka at {closed_port} cannot be reached: ")


def test_before_setup_ship_refuses_and_a_service_waits(kafka, prefix, tmp_path):
    variables = {
        "CRATERLOG_KAFKA": kafka,
        "CRATERLOG_PREFIX": prefix,
        "CRATERLOG_STORE": str(tmp_path / "store.db"),
    }
    replica = Replica(["classify"], variables, tmp_path)
    try:
        assert (
            "run `craterlog setup`"
            in craterlog("ship", "-", stdin=crater_log(), env=variables, code=1).err
        )
        wait_until(lambda: replica.events("waiting"))
        assert "run `craterlog setup`" in replica.get("/readyz").text
        assert replica.get("/healthz").is_success

        assert craterlog("setup", "--partitions", "1", env=variables).err.count(": created") == 5
        assert craterlog("setup", env=variables).err.count(": already there") == 5
        wait_until(replica.is_ready)
        assert replica.stop() == 0
    finally:
        replica.kill()


def test_setup_refuses_more_copies_than_there_are_brokers(kafka, prefix, tmp_path):
    options = ["--kafka", kafka, "--prefix", prefix, "--replication-factor", "99"]
    assert (
        "99 replicas need as many brokers" in craterlog("setup", *options, cwd=tmp_path, code=2).err
    )
    assert len(missing_topics(Cluster(kafka, prefix))) == 5
