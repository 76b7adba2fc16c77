"""What is committed for a partition: enough to rebuild a stage's state by reading it again."""

from itertools import accumulate, pairwise
from typing import NamedTuple, Self

from craterlog_core.errors import CraterlogError


class Checkpoint(NamedTuple):
    """For a stage with no state, `start` and `resume` are the same and there are no streams."""

    start: int
    """The committed offset, where reading starts again."""
    resume: int
    """The first offset whose output is not yet safe. Below it, records only rebuild state."""
    remembered_from: int = 0
    """From here to `resume`, a stream that is not listed as open was finished."""
    open_at: tuple[int, ...] = ()
    """The first offset of each open stream, in order."""
    topic_id: str = ""
    """Of the topic that the offsets belong to. One made again under its name has another id."""

    def past(self, offset: int) -> Self:
        """The same state, after records up to `offset` that the stage never saw."""
        start = offset if self.start == self.resume else self.start
        return self._replace(start=start, resume=offset)

    def metadata(self) -> str:
        """The text for Kafka's commit metadata, which holds 4,096 bytes."""
        fields = ["2", self.topic_id]
        if self.start != self.resume:
            gaps = (later - earlier for earlier, later in pairwise((self.start, *self.open_at)))
            fields += (f"{number:x}" for number in (self.resume, self.remembered_from, *gaps))
        return " ".join(fields)

    @classmethod
    def parse(cls, offset: int, metadata: str | None) -> Self:
        """An offset that another tool committed has no metadata, and so no open streams."""
        version, *fields = (metadata or "").split(" ")
        if not version.isdigit():
            return cls(offset, offset)
        try:
            if version in ("1", "2"):
                topic_id, *numbers = fields if version == "2" else ["", *fields]
                if not numbers:
                    return cls(offset, offset, topic_id=topic_id)
                resume, remembered_from, *gaps = (int(number, 16) for number in numbers)
                open_at = tuple(accumulate(gaps, initial=offset))[1:]
                return cls(offset, resume, remembered_from, open_at, topic_id)
        except ValueError:
            pass
        raise CraterlogError(
            f"the checkpoint at offset {offset} is damaged, or from a newer craterlog"
        )
