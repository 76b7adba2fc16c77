"""How a group shares out partitions."""

from collections import defaultdict
from types import SimpleNamespace
from typing import Any

from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment


class PerTopicAssignor(CooperativeStickyAssignor):  # type: ignore[misc]
    """Cooperative and sticky, but even within each topic.

    The library evens out only the totals. It would give a second ingest replica all the partitions
    of plain lines, which may be idle, and leave the first with every chunk.
    """

    def assign(self, cluster: Any, members: list[Any]) -> dict[str, Any]:
        shares = defaultdict(list)
        for topic in sorted({topic for member in members for topic in member.metadata.topics}):
            readers = [
                _only(topic, member) for member in members if topic in member.metadata.topics
            ]
            for member_id, share in super().assign(cluster, readers).items():
                if numbers := [owned.partition for owned in share.partitions()]:
                    shares[member_id].append((topic, numbers))
        return {
            member.member_id: ConsumerProtocolAssignment(
                self.version, shares[member.member_id], b""
            )
            for member in members
        }

    def forget(self) -> None:
        """Stops claiming partitions that were lost, which the library omits to do.

        The group would otherwise wait for ever for us to hand over what we no longer have.
        """
        self.member_assignment = None


def _only(topic: str, member: Any) -> SimpleNamespace:
    subscription = SimpleNamespace(
        topics=[topic],
        owned_partitions=[each for each in member.metadata.owned_partitions if each.topic == topic],
        generation_id=member.metadata.generation_id,
    )
    return SimpleNamespace(member_id=member.member_id, metadata=subscription)
