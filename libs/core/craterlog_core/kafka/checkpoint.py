"""What is committed for a partition: enough to rebuild a stage's state by reading it again."""

from itertools import accumulate, pairwise
from typing import NamedTuple, Self

from craterlog_core.errors import CraterlogError

_VERSION = "1"


class Checkpoint(NamedTuple):
    """For a stage with no state, `start` and `resume` are the same and the rest is empty."""

    start: int
    """The committed offset, where reading starts again."""
    resume: int
    """The first offset whose output is not yet safe. Below it, records only rebuild state."""
    remembered_from: int = 0
    """From here to `resume`, a stream that is not listed as open was finished."""
    open_at: tuple[int, ...] = ()
    """The first offset of each open stream, in order."""

    def metadata(self) -> str:
        """The text for Kafka's commit metadata, which holds 4,096 bytes."""
        if self.start == self.resume:
            return ""
        gaps = (later - earlier for earlier, later in pairwise((self.start, *self.open_at)))
        numbers = (self.resume, self.remembered_from, *gaps)
        return " ".join([_VERSION, *(f"{number:x}" for number in numbers)])

    @classmethod
    def parse(cls, offset: int, metadata: str | None) -> Self:
        """An offset that another tool committed has no metadata, and so no open streams."""
        version, *fields = (metadata or "").split(" ")
        if not version.isdigit():
            return cls(offset, offset)
        try:
            if version == _VERSION:
                resume, remembered_from, *gaps = (int(field, 16) for field in fields)
                open_at = tuple(accumulate(gaps, initial=offset))[1:]
                return cls(offset, resume, remembered_from, open_at)
        except ValueError:
            pass
        raise CraterlogError(
            f"the checkpoint at offset {offset} is damaged, or from a newer craterlog"
        )
