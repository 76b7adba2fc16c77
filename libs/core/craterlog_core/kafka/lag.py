"""How far behind a service is, seen from outside."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import OffsetSpec

from craterlog_core.kafka.checkpoint import Checkpoint
from craterlog_core.kafka.cluster import Cluster, id_text
from craterlog_core.kafka.losses import Loss, starting_point
from craterlog_core.kafka.messages import Partition

_COORDINATOR_WAIT_S = 20


class Backlog(NamedTuple):
    unread: range
    loss: Loss | None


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
    """For each partition, the offsets that the group has yet to process; with no group, all."""
    return {key: backlog.unread for key, backlog in read_backlogs(admin, group, topics).items()}


def read_backlogs(
    admin: KafkaAdminClient, group: str | None, topics: Iterable[str]
) -> dict[TopicPartition, Backlog]:
    """What a member of the group would find on taking over each partition.

    Kafka's own tools overstate ingest's lag: its committed offset waits at its oldest stream.
    """
    topic_ids = {
        TopicPartition(topic["name"], partition["partition_index"]): id_text(topic.get("topic_id"))
        for topic in admin.describe_topics(list(topics))
        for partition in topic["partitions"]
    }
    saved = _checkpoints(admin, group, list(topic_ids)) if group else {}
    firsts = admin.list_partition_offsets(dict.fromkeys(topic_ids, OffsetSpec.EARLIEST))
    ends = admin.list_partition_offsets(dict.fromkeys(topic_ids, OffsetSpec.LATEST))
    backlogs = {}
    for key, topic_id in topic_ids.items():
        held = range(firsts[key].offset, ends[key].offset)
        checkpoint, loss = starting_point(Partition(*key), saved.get(key), topic_id, held)
        backlogs[key] = Backlog(range(checkpoint.resume, held.stop), loss)
    return backlogs


def _checkpoints(
    admin: KafkaAdminClient, group: str, partitions: list[TopicPartition]
) -> dict[TopicPartition, Checkpoint]:
    deadline = time.monotonic() + _COORDINATOR_WAIT_S
    while True:
        try:
            commits = admin.list_group_offsets({group: partitions})[group]
        except (
            errors.CoordinatorNotAvailableError,
            errors.CoordinatorLoadInProgressError,
            errors.NotCoordinatorError,
        ):
            # A new cluster makes the topic that holds offsets only when it is first asked for one.
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
        else:
            return {
                key: Checkpoint.parse(commit.offset, commit.metadata)
                for key, commit in commits.items()
                if commit.offset >= 0
            }
