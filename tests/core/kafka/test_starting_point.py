import pytest

from craterlog_core.kafka.checkpoint import Checkpoint
from craterlog_core.kafka.losses import starting_point
from craterlog_core.kafka.messages import Partition

OLDEST = Checkpoint(10, 10, topic_id="a")


@pytest.mark.parametrize(
    ("saved", "expected", "lost"),
    [
        (Checkpoint(12, 15, 15, (12,), "a"), Checkpoint(12, 15, 15, (12,), "a"), None),
        (Checkpoint(20, 20), Checkpoint(20, 20, topic_id="a"), None),  # from the first release
        (Checkpoint(4, 15, 4, (12,), "a"), Checkpoint(10, 15, 4, (12,), "a"), None),  # finished
        (Checkpoint(4, 15, 15, (4,), "a"), OLDEST, 6),  # an open stream's start is gone
        (Checkpoint(7, 7), OLDEST, 3),
        (Checkpoint(22, 22), OLDEST, 2),
        (Checkpoint(15, 15, topic_id="b"), OLDEST, 1),
        (None, OLDEST, 10),
    ],
)
def test_where_a_partition_that_holds_10_to_19_is_read_from(saved, expected, lost):
    checkpoint, loss = starting_point(Partition("t", 0), saved, "a", range(10, 20))
    assert (checkpoint, loss and loss.records) == (expected, lost)


def test_a_new_group_loses_nothing_where_nothing_has_expired():
    assert starting_point(Partition("t", 0), None, "", range(20)) == (Checkpoint(0, 0), None)
