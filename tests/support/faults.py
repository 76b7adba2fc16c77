"""Faults for a running pipeline. Each one asserts that it really happened."""

import signal
import time
from collections import Counter
from contextlib import contextmanager

from scripts.servers.kafka import kafka_cluster
from scripts.servers.opensearch import OpenSearchNode
from scripts.servers.process import running
from tests.support.cli import wait_until
from tests.support.pipeline import SERVICES, Pipeline

RECOVERY_S = 300


class Faults:
    def __init__(self, pipeline, brokers, node):
        self.pipeline = pipeline
        self.brokers = brokers
        self.node = node
        self.done = Counter()

    def kill(self, service):
        """Kills a replica in the middle of its work, and starts another."""
        victim = self._at_work(service)
        if service == "ingest":
            wait_until(lambda: victim.metric("craterlog_open_builds"), RECOVERY_S)
        assert victim.kill() == -signal.SIGKILL
        self.pipeline.start(service)
        self.done[f"kill {service}"] += 1

    def scale(self, service):
        """Adds a replica, sees it take partitions from the old one, and stops the old one."""
        old = self._at_work(service)
        revocations = len(old.events("partitions revoked"))
        new = self.pipeline.start(service)
        wait_until(lambda: new.metric("craterlog_records_consumed_total"), RECOVERY_S)
        assert len(old.events("partitions revoked")) > revocations
        assert old.stop() == 0, old.log_file.read_text()
        self.done[f"scale {service}"] += 1

    def restart_kafka(self, broker=0):
        """Kills a broker. Alone, it stays down until every service has noticed."""
        replicas = [self._at_work(service) for service in SERVICES]
        self.brokers[broker].kill()
        if len(self.brokers) == 1:
            self._wait_until_unready(replicas)
        else:
            time.sleep(1)
            for service in SERVICES:
                self._at_work(service)
        self.brokers[broker].start()
        self.done["restart Kafka"] += 1

    def restart_opensearch(self):
        replica = self._at_work("index")
        self.node.kill()
        self._wait_until_unready([replica])
        self.node.start()
        self.done["restart OpenSearch"] += 1

    def _at_work(self, service):
        """The service's replica, once it has been seen to finish a batch."""
        (replica,) = self.pipeline.running(service)
        before = replica.metric("craterlog_records_consumed_total")
        wait_until(lambda: replica.metric("craterlog_records_consumed_total") > before, RECOVERY_S)
        return replica

    def _wait_until_unready(self, replicas):
        for replica in replicas:
            wait_until(lambda replica=replica: not replica.is_ready(), RECOVERY_S)
            assert replica.get("/healthz").is_success


@contextmanager
def breakable_pipeline(folder, *, brokers=1, partitions=4):
    """Servers of its own and one replica of each service, as `Faults`."""
    cluster, node = kafka_cluster(brokers), OpenSearchNode()
    bootstrap = ",".join(broker.address for broker in cluster)
    variables = {
        "CRATERLOG_PARTITIONS": str(partitions),
        "CRATERLOG_KAFKA_SESSION_TIMEOUT_S": "4",
    }
    with (
        running(node, *cluster),
        Pipeline(bootstrap, node.url, "faults", folder, **variables) as pipeline,
    ):
        for service in SERVICES:
            pipeline.start(service)
        yield Faults(pipeline, cluster, node)
