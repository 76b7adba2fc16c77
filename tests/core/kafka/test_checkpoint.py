import pytest

from craterlog_core.errors import CraterlogError
from craterlog_core.kafka.checkpoint import Checkpoint
from craterlog_ingest.streams import MAX_OPEN_STREAMS


def test_the_stored_form_is_fixed():
    checkpoint = Checkpoint(start=100, resume=300, remembered_from=256, open_at=(100, 116, 290))
    assert checkpoint.metadata() == "1 12c 100 0 10 ae"
    assert Checkpoint.parse(100, "1 12c 100 0 10 ae") == checkpoint


def test_the_most_open_streams_fit_in_commit_metadata():
    open_at = tuple(2**50 + number * 2**32 for number in range(MAX_OPEN_STREAMS))
    checkpoint = Checkpoint(2**50, 2**51, 2**51, open_at)
    assert len(checkpoint.metadata()) <= 4096


@pytest.mark.parametrize("metadata", [None, "", "reset by an operator"])
def test_an_offset_from_another_tool_has_no_open_streams(metadata):
    assert Checkpoint.parse(7, metadata) == Checkpoint(7, 7)


@pytest.mark.parametrize("metadata", ["2 12c 100", "1 12c", "1 zz 0"])
def test_a_newer_or_damaged_checkpoint_is_refused(metadata):
    with pytest.raises(CraterlogError, match="damaged, or from a newer craterlog"):
        Checkpoint.parse(7, metadata)
