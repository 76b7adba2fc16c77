"""One member of a consumer group: which partitions it owns, and how far it is in each."""

import time
from contextlib import suppress
from itertools import filterfalse

import structlog
from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition, errors
from kafka.structs import MemberState

from craterlog_core.errors import UnavailableError
from craterlog_core.kafka import parts
from craterlog_core.kafka.assignor import PerTopicAssignor
from craterlog_core.kafka.checkpoint import Checkpoint
from craterlog_core.kafka.cluster import Cluster, topic_id
from craterlog_core.kafka.losses import Loss, is_another_topic, starting_point
from craterlog_core.kafka.messages import Partition, Record
from craterlog_core.kafka.metrics import LAG
from craterlog_core.kafka.reading import to_record
from craterlog_core.kafka.stage import Stage

POLL_MS = 500
REQUEST_TIMEOUT_MS = 5000
# Committing what has not changed shows that Kafka still answers, when nothing else would.
RECOMMIT_S = 5
# How soon a new partition, or a topic that was made again, is noticed.
METADATA_AGE_MS = 5000

log = structlog.get_logger()


class GroupMember(ConsumerRebalanceListener):  # type: ignore[misc]
    """Keeps a stage's state in step with the group. Raises the client library's errors.

    The `on_partitions_*` methods run on the client's thread while ours waits in `poll`. They must
    not touch the network, so a new partition stays paused until `restore_new_partitions`.
    """

    def __init__(
        self, cluster: Cluster, stage: Stage, topic_ids: dict[TopicPartition, str]
    ) -> None:
        """`topic_ids` is kept up to date, and is handed from each member of a process to the next.

        Kafka deletes a topic's checkpoints with it, so nothing else would tell of the old topic.
        """
        self._cluster = cluster
        self._stage = stage
        self._topic_ids = topic_ids
        self._losses: list[Loss] = []
        self._next_offsets: dict[TopicPartition, int] = {}
        self._checkpoints: dict[TopicPartition, Checkpoint] = {}
        self._commit_due_at = 0.0
        self._assignor = PerTopicAssignor()
        session_ms = int(cluster.settings.session_timeout_s * 1000)
        self._consumer = cluster.consumer(
            group_id=cluster.group(stage.name),
            partition_assignment_strategy=[self._assignor],
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(session_ms // 4, 1000),
            auto_offset_reset="none",
            fetch_max_bytes=16 * 1024 * 1024,
            fetch_max_wait_ms=POLL_MS,
            metadata_max_age_ms=METADATA_AGE_MS,
        )
        self._consumer.subscribe(list(stage.reads), listener=self)

    @property
    def joined(self) -> bool:
        return bool(self._consumer.group_metadata().state == MemberState.STABLE)

    def poll(self) -> list[Record]:
        """The next records, which count as processed at the next `commit`."""
        polled = self._consumer.poll(POLL_MS)
        for owned, checkpoint in self._checkpoints.items():
            # The client fetches by name, and would read on in the new topic at the old offset.
            if is_another_topic(checkpoint, topic_id(self._consumer, owned.topic)):
                raise UnavailableError(f"{owned.topic} was deleted and made again")
        records = []
        for owned, fetched in polled.items():
            for record in filterfalse(parts.is_part, map(to_record, fetched)):
                if whole := parts.join(self._cluster, record):
                    records.append(whole)
                else:
                    reason = f"a part of the record at offset {record.offset:,} is gone"
                    self._losses.append(Loss(record.partition, 1, reason))
            self._next_offsets[owned] = fetched[-1].offset + 1
        return records

    def take_losses(self) -> list[Loss]:
        """Those met since the last call. The next `commit` goes past them, so note them first."""
        losses, self._losses = self._losses, []
        return losses

    def stand_by(self) -> None:
        """Stays in the group, and answers its rebalances, without taking records."""
        self._consumer.pause(*self._next_offsets)
        self._consumer.poll(POLL_MS)
        self._consumer.resume(*self._next_offsets)

    def restore_new_partitions(self) -> None:
        new = list(self._consumer.assignment() - self._next_offsets.keys())
        if not new:
            return
        firsts = self._consumer.beginning_offsets(new, REQUEST_TIMEOUT_MS)
        ends = self._consumer.end_offsets(new, REQUEST_TIMEOUT_MS)
        for partition in new:
            checkpoint = self._starting_point(partition, range(firsts[partition], ends[partition]))
            self._stage.restore(Partition(*partition), checkpoint)
            self._checkpoints[partition] = checkpoint
            self._next_offsets[partition] = checkpoint.start
            self._consumer.seek(partition, checkpoint.start)
        self._consumer.resume(*new)
        self._commit_due_at = 0

    def commit(self) -> None:
        """Saves the checkpoints. Call it only when the output of all that was polled is safe."""
        checkpoints = self._checkpoints | {
            partition: self._checkpoint(partition, offset)
            for partition, offset in self._next_offsets.items()
            # Half-rebuilt state must never replace the checkpoint that it is being rebuilt from.
            if offset > self._checkpoints[partition].resume
        }
        if checkpoints == self._checkpoints and time.monotonic() < self._commit_due_at:
            return
        offsets = {
            partition: OffsetAndMetadata(checkpoint.start, checkpoint.metadata())
            for partition, checkpoint in checkpoints.items()
        }
        # In a rebalance the commit is refused. Either we or the next owner will cover it.
        with suppress(errors.CommitFailedError, errors.RebalanceInProgressError):
            self._consumer.commit(offsets, REQUEST_TIMEOUT_MS)
            self._checkpoints, self._commit_due_at = checkpoints, time.monotonic() + RECOMMIT_S
            self._topic_ids |= {key: saved.topic_id for key, saved in checkpoints.items()}

    def report_lag(self, *, ask_brokers: bool = False) -> None:
        """Fetches tell where partitions end. While nothing is fetched, the brokers must."""
        ends = {partition: self._consumer.highwater(partition) for partition in self._next_offsets}
        if ask_brokers and ends:
            ends = self._consumer.end_offsets(list(ends), REQUEST_TIMEOUT_MS)
        for partition, end in ends.items():
            if end is not None:
                lag = max(end - self._checkpoints[partition].resume, 0)
                LAG.labels(self._stage.name, *partition).set(lag)

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=REQUEST_TIMEOUT_MS)
        self.on_partitions_revoked(set(self._next_offsets))

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        log.info("partitions assigned", partitions=_names(assigned))
        for partition in assigned:
            self._consumer.pause(partition)
            # Without some position, polling would raise for a group that never committed.
            self._consumer.seek(partition, 0)

    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        if owned := revoked & self._next_offsets.keys():
            log.info("partitions revoked", partitions=_names(owned))
        for partition in owned:
            del self._next_offsets[partition], self._checkpoints[partition]
            self._stage.discard(Partition(*partition))
            LAG.remove(self._stage.name, *partition)

    def on_partitions_lost(self, lost: set[TopicPartition]) -> None:
        self._assignor.forget()
        self.on_partitions_revoked(lost)

    def _starting_point(self, partition: TopicPartition, held: range) -> Checkpoint:
        current_id = topic_id(self._consumer, partition.topic)
        last_seen = Checkpoint(0, 0, topic_id=self._topic_ids.setdefault(partition, current_id))
        commit = self._consumer.committed(partition, metadata=True, timeout_ms=REQUEST_TIMEOUT_MS)
        saved = Checkpoint.parse(commit.offset, commit.metadata) if commit else None
        if saved is None and is_another_topic(last_seen, current_id):
            saved = last_seen
        checkpoint, loss = starting_point(Partition(*partition), saved, current_id, held)
        if loss:
            self._losses.append(loss)
        return checkpoint

    def _checkpoint(self, partition: TopicPartition, next_offset: int) -> Checkpoint:
        checkpoint = self._stage.checkpoint(Partition(*partition), next_offset).past(next_offset)
        return checkpoint._replace(topic_id=self._checkpoints[partition].topic_id)


def _names(partitions: set[TopicPartition]) -> list[str]:
    return [str(Partition(*partition)) for partition in sorted(partitions)]
