"""The services as real processes, against real servers."""

import json
import subprocess
import time
from contextlib import closing
from functools import partial

import httpx
from prometheus_client.parser import text_string_to_metric_families

from craterlog_core.kafka.cluster import Cluster
from craterlog_core.kafka.lag import input_topics, unread_offsets
from craterlog_core.kafka.producer import Producer
from craterlog_store.opening import open_store
from craterlog_store.query import parse
from scripts.servers.process import HOST, free_port
from tests.support.cli import COMMAND, craterlog, environment, wait_until

SERVICES = ("ingest", "classify", "index")


def group_lag(cluster, service):
    """The number of records that the service has yet to process."""
    with cluster.admin() as admin:
        unread = unread_offsets(admin, cluster.group(service), input_topics(cluster, service))
    return sum(map(len, unread.values()))


class Replica:
    """One `craterlog run`, with its log in a file."""

    def __init__(self, services, variables, folder):
        self.services = services
        address = f"{HOST}:{free_port()}"
        self._http = httpx.Client(base_url=f"http://{address}", timeout=60, trust_env=False)
        self.log_file = folder / f"{'-'.join(services)}-{address.partition(':')[2]}.log"
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "run", *services, "--metrics-listen", address],
                env=environment(**variables),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def get(self, path):
        """The response, or None while the port is not yet open. Fails if the process is gone."""
        assert self.process.poll() is None, self.log_file.read_text()
        try:
            return self._http.get(path)
        except httpx.TransportError:
            return None

    def is_ready(self):
        return (response := self.get("/readyz")) is not None and response.is_success

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        time.sleep(0.1)  # callers poll, and each scrape takes CPU from the service
        text = wait_until(lambda: self.get("/metrics")).text
        return sum(
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def events(self, name):
        lines = self.log_file.read_text().split("\n")[:-1]
        entries = [json.loads(line) for line in lines if line.startswith("{")]
        return [entry for entry in entries if entry["event"] == name]

    def stop(self):
        """Sends SIGTERM and returns the exit code."""
        self.process.terminate()
        return self.process.wait(120)

    def kill(self):
        self._http.close()
        self.process.kill()
        return self.process.wait()


class Pipeline:
    """Topics and a store under one prefix. Leaving the `with` block kills every replica."""

    def __init__(self, kafka, store, prefix, folder, **variables):
        self.cluster = Cluster(kafka, prefix)
        self.folder = folder
        self.replicas = []
        self.variables = {
            "CRATERLOG_KAFKA": kafka,
            "CRATERLOG_STORE": str(store),
            "CRATERLOG_PREFIX": prefix,
            "CRATERLOG_PARTITIONS": "2",
            **variables,
        }

    def __enter__(self):
        self.command("setup")
        self.store = open_store(self.variables["CRATERLOG_STORE"], self.cluster.prefix)
        return self

    def __exit__(self, *_):
        for replica in self.replicas:
            replica.kill()
        self.store.close()

    def command(self, *arguments, **options):
        return craterlog(*arguments, env=self.variables, **options)

    def start(self, *services, **variables):
        self.replicas.append(Replica(services, self.variables | variables, self.folder))
        return self.replicas[-1]

    def running(self, service=None):
        """The replicas that were not stopped or killed, oldest first."""
        return [
            replica
            for replica in self.replicas
            if replica.process.returncode is None and service in (None, *replica.services)
        ]

    def check_running(self):
        for replica in self.running():
            assert replica.process.poll() is None, replica.log_file.read_text()

    def send(self, messages):
        with closing(Producer(self.cluster, self.cluster.topics, compress=True)) as producer:
            for message in messages:
                producer.send(message)
            producer.flush()

    def read(self, topic):
        """Every record that the topic holds now."""
        with self.cluster.admin() as admin:
            partitions = unread_offsets(admin, None, [topic])
        with closing(self.cluster.consumer()) as consumer:
            for partition, offsets in partitions.items():
                consumer.assign([partition])
                consumer.seek(partition, offsets.start)
                while consumer.position(partition) < offsets.stop:
                    yield from consumer.poll(500).get(partition, ())

    def wait_until_processed(self, *services, timeout_s=300):
        """Returns once each service in turn has committed all of its input."""
        for service in services or SERVICES:
            wait_until(partial(self._has_caught_up, service), timeout_s)

    def _has_caught_up(self, service):
        time.sleep(0.25)  # asking takes a new connection, and CPU from the services
        self.check_running()
        return group_lag(self.cluster, service) == 0

    def wait_for_builds(self, count, timeout_s=300):
        """All the stored builds with their logs, once there are at least so many."""
        everything = parse("*")
        wait_until(lambda: self.check_running() or self.store.count(everything) >= count, timeout_s)
        return list(self.store.scan(everything))
