import pytest

from craterlog_core.errors import CraterlogError
from craterlog_core.kafka.checkpoint import Checkpoint
from craterlog_ingest.streams import MAX_OPEN_STREAMS


@pytest.mark.parametrize(
    ("checkpoint", "metadata"),
    [
        (Checkpoint(100, 300, 256, (100, 116, 290), "f00d"), "2 f00d 12c 100 0 10 ae"),
        (Checkpoint(100, 100, topic_id="f00d"), "2 f00d"),
        (Checkpoint(100, 300, 256), "2  12c 100"),
    ],
)
def test_the_stored_form_is_fixed(checkpoint, metadata):
    assert checkpoint.metadata() == metadata
    assert Checkpoint.parse(100, metadata) == checkpoint


def test_the_first_releases_form_is_read():
    assert Checkpoint.parse(100, "1 12c 100 0 10 ae") == Checkpoint(100, 300, 256, (100, 116, 290))


def test_passing_over_records_keeps_the_open_streams():
    assert Checkpoint(5, 5).past(8) == Checkpoint(8, 8)
    assert Checkpoint(2, 5, 5, (2,)).past(8) == Checkpoint(2, 8, 5, (2,))


def test_the_most_open_streams_fit_in_commit_metadata():
    open_at = tuple(2**50 + number * 2**32 for number in range(MAX_OPEN_STREAMS))
    checkpoint = Checkpoint(2**50, 2**51, 2**51, open_at, "f" * 32)
    assert len(checkpoint.metadata()) <= 4096


@pytest.mark.parametrize("metadata", [None, "", "reset by an operator"])
def test_an_offset_from_another_tool_has_no_open_streams(metadata):
    assert Checkpoint.parse(7, metadata) == Checkpoint(7, 7)


@pytest.mark.parametrize("metadata", ["3 12c 100", "2", "1 12c", "1 zz 0"])
def test_a_newer_or_damaged_checkpoint_is_refused(metadata):
    with pytest.raises(CraterlogError, match="damaged, or from a newer craterlog"):
        Checkpoint.parse(7, metadata)
