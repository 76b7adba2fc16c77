from collections import Counter
from types import SimpleNamespace

from kafka.protocol.consumer.metadata import ConsumerProtocolSubscription

from craterlog_core.kafka.assignor import PerTopicAssignor

TOPICS = {"chunks", "lines"}
CLUSTER = SimpleNamespace(topics=lambda: TOPICS, partitions_for_topic=lambda _: set(range(6)))


def rebalance(**assignors):
    """One round of the group protocol. Returns how many partitions of each topic each one has."""
    members = [
        SimpleNamespace(
            member_id=name,
            metadata=ConsumerProtocolSubscription.decode(assignor.metadata(TOPICS).encode()),
        )
        for name, assignor in assignors.items()
    ]
    shares = PerTopicAssignor().assign(CLUSTER, members)
    for name, assignor in assignors.items():
        assignor.on_assignment(shares[name], 1)
    return {
        name: Counter(each.topic for each in share.partitions()) for name, share in shares.items()
    }


def test_a_new_member_gets_half_of_each_topic_once_the_old_one_has_let_go():
    old, new, half = PerTopicAssignor(), PerTopicAssignor(), {"chunks": 3, "lines": 3}
    assert rebalance(old=old) == {"old": {"chunks": 6, "lines": 6}}
    assert rebalance(old=old, new=new) == {"old": half, "new": {}}
    assert rebalance(old=old, new=new) == {"old": half, "new": half}


def test_lost_partitions_are_shared_out_in_one_round():
    old, new, half = PerTopicAssignor(), PerTopicAssignor(), {"chunks": 3, "lines": 3}
    rebalance(old=old)
    old.forget()
    assert rebalance(old=old, new=new) == {"old": half, "new": half}
