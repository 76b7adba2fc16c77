"""Each step of the loop is broken in turn, on a real broker, and the later steps must not happen."""

import threading
from contextlib import closing, contextmanager

import pytest
from kafka import TopicPartition
from prometheus_client import REGISTRY

from craterlog_core.errors import UnavailableError
from craterlog_core.health import Pulse
from craterlog_core.kafka import loop
from craterlog_core.kafka.cluster import Cluster
from craterlog_core.kafka.messages import MAX_BATCH_BYTES, Message
from craterlog_core.kafka.producer import Producer
from craterlog_core.kafka.stage import Stage
from craterlog_core.kafka.topics import create_topics
from tests.support.cli import wait_until
from tests.support.pipeline import group_lag


class Copy(Stage):
    """Copies values from one topic to the next, after showing each batch to `on_batch`."""

    name = "classify"

    def __init__(self, topics, on_batch=lambda values: values):
        self.reads, self.writes = [topics.builds], [topics.classified]
        self.on_batch = on_batch
        self.batches = []

    def process(self, records):
        if not records:
            return []
        self.batches.append([record.value for record in records])
        return [Message(self.writes[0], None, value) for value in self.on_batch(self.batches[-1])]


@pytest.fixture
def cluster(kafka, prefix):
    made = Cluster(kafka, prefix)
    create_topics(made, partitions=1)
    return made


def send(cluster, *values):
    with closing(Producer(cluster, [cluster.topics.builds], compress=False)) as producer:
        for value in values:
            producer.send(Message(cluster.topics.builds, None, value))
        producer.flush()


def lags(cluster):
    """The records not yet committed, and the records written."""
    return group_lag(cluster, "classify"), group_lag(cluster, "index")


@contextmanager
def running(cluster, stage):
    stop, pulse = threading.Event(), Pulse(stage.name)
    thread = threading.Thread(target=loop.run_stage, args=[cluster, stage, stop, pulse])
    thread.start()
    try:
        yield pulse
    finally:
        stop.set()
        thread.join()


def metric(name, **labels):
    return REGISTRY.get_sample_value(name, {"service": "classify", **labels}) or 0


def test_a_stalled_stage_gets_the_same_batch_again_and_no_more(cluster):
    down = threading.Event()
    down.set()

    def fail_while_down(values):
        if down.is_set():
            raise UnavailableError("the store is down")
        return values

    stage = Copy(cluster.topics, fail_while_down)
    send(cluster, b"first")
    with running(cluster, stage) as pulse:
        wait_until(lambda: pulse.problem == "the store is down")
        send(cluster, b"second")
        where = {"topic": cluster.topics.builds, "partition": "0"}
        wait_until(lambda: metric("craterlog_consumer_lag_records", **where) == 2)
        wait_until(lambda: len(stage.batches) >= 2)
        assert (set(map(tuple, stage.batches)), lags(cluster)) == ({(b"first",)}, (2, 0))
        down.clear()
        wait_until(lambda: lags(cluster) == (0, 2))
        wait_until(lambda: pulse.problem is None)


def test_output_that_kafka_refuses_is_never_committed(cluster):
    stage = Copy(cluster.topics, lambda _: [bytes(MAX_BATCH_BYTES)])
    send(cluster, b"first")
    with running(cluster, stage):
        wait_until(lambda: len(stage.batches) >= 2)
    assert lags(cluster) == (1, 0)


def test_a_stage_that_crashes_commits_nothing(cluster):
    send(cluster, b"first")
    with pytest.raises(ZeroDivisionError):
        loop.run_stage(
            cluster, Copy(cluster.topics, lambda _: 1 / 0), threading.Event(), Pulse("x")
        )
    assert lags(cluster) == (1, 0)


def test_a_stop_in_mid_batch_delivers_and_commits_that_batch(cluster):
    stop = threading.Event()
    send(cluster, b"first")
    loop.run_stage(cluster, Copy(cluster.topics, lambda v: stop.set() or v), stop, Pulse("x"))
    assert lags(cluster) == (0, 1)


def test_records_that_expired_unread_are_counted_and_the_rest_are_read(cluster):
    send(cluster, b"read")
    with running(cluster, Copy(cluster.topics)):
        wait_until(lambda: lags(cluster) == (0, 1))
    send(cluster, b"expired", b"expired", b"kept")
    with cluster.admin() as admin:
        admin.delete_records({TopicPartition(cluster.topics.builds, 0): 3})
    stage, before = Copy(cluster.topics), metric("craterlog_records_expired_total")
    with running(cluster, stage):
        wait_until(lambda: stage.batches)
    assert stage.batches == [[b"kept"]]
    assert metric("craterlog_records_expired_total") - before == 2
