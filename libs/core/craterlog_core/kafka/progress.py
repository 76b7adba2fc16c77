"""How the brokers, the topics and each service's group are doing, seen from outside."""

from datetime import datetime

from msgspec import Struct

from craterlog_core.kafka.cluster import Cluster
from craterlog_core.kafka.lag import input_topics, unread_offsets
from craterlog_core.records import to_millis


class Layout(Struct, frozen=True, kw_only=True):
    brokers: int
    partitions: dict[str, int]
    """Of each of our topics that exists."""
    missing: list[str]
    """Topics that do not exist, or are hidden from us."""
    leaderless: list[str]
    under_replicated: list[str]


class Progress(Struct, frozen=True, kw_only=True):
    replicas: int
    lag_records: int
    overdue_records: int


def read_layout(cluster: Cluster) -> Layout:
    with cluster.admin() as admin:
        visible = set(admin.list_topics())
        present = [topic for topic in cluster.topics if topic in visible]
        topics = admin.describe_topics(present) if present else []
        brokers = len(admin.describe_cluster()["brokers"])
    partitions = {
        f"{topic['name']}/{partition['partition_index']}": partition
        for topic in topics
        for partition in topic["partitions"]
    }
    return Layout(
        brokers=brokers,
        partitions={topic["name"]: len(topic["partitions"]) for topic in topics},
        missing=[topic for topic in cluster.topics if topic not in visible],
        leaderless=sorted(name for name, one in partitions.items() if one["leader_id"] < 0),
        under_replicated=sorted(
            name
            for name, one in partitions.items()
            if len(one["isr_nodes"]) < len(one["replica_nodes"])
        ),
    )


def read_progress(cluster: Cluster, service: str, due: datetime) -> Progress:
    """Unprocessed records that Kafka took before `due` are overdue.

    Their age tells a stuck service from a busy one, which their number cannot.
    """
    group = cluster.group(service)
    with cluster.admin() as admin:
        unread = unread_offsets(admin, group, input_topics(cluster, service))
        recent = admin.list_partition_offsets(dict.fromkeys(unread, to_millis(due)))
        members = admin.describe_groups([group])[group]["members"]
    overdue = 0
    for partition, offsets in unread.items():
        first_recent = recent[partition].offset  # -1 if there is none
        end = offsets.stop if first_recent < 0 else min(first_recent, offsets.stop)
        overdue += max(end - offsets.start, 0)
    return Progress(
        replicas=len(members),
        lag_records=sum(map(len, unread.values())),
        overdue_records=overdue,
    )
