"""How far behind a service is, seen from outside."""

from collections.abc import Iterable

from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import OffsetSpec

from craterlog_core.kafka.checkpoint import Checkpoint
from craterlog_core.kafka.cluster import Cluster


def input_topics(cluster: Cluster, service: str) -> list[str]:
    topics = cluster.topics
    return {
        "ingest": [topics.chunks, topics.lines],
        "classify": [topics.builds],
        "index": [topics.classified],
    }[service]


def unread_offsets(
    admin: KafkaAdminClient, group: str | None, topics: Iterable[str]
) -> dict[TopicPartition, range]:
    """For each partition, the offsets that the group has yet to process; with no group, all.

    Kafka's own tools overstate them for ingest, whose committed offset waits at its oldest stream.
    """
    partitions = [
        TopicPartition(topic["name"], partition["partition_index"])
        for topic in admin.describe_topics(list(topics))
        for partition in topic["partitions"]
    ]
    saved = admin.list_group_offsets({group: partitions})[group] if group else {}
    firsts = admin.list_partition_offsets(dict.fromkeys(partitions, OffsetSpec.EARLIEST))
    ends = admin.list_partition_offsets(dict.fromkeys(partitions, OffsetSpec.LATEST))
    done = {key: Checkpoint.parse(at.offset, at.metadata).resume for key, at in saved.items()}
    return {
        key: range(max(done.get(key, 0), firsts[key].offset), ends[key].offset)
        for key in partitions
    }
