"""One source's bytes as they come, divided into builds and those into chunks."""

from collections.abc import Callable, Iterator
from copy import copy
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from craterlog_agent.chunks import new_stream_id
from craterlog_core.errors import InputError
from craterlog_core.records import CHUNK_BYTES, LogChunk, Origin
from craterlog_logtext.agent_log import AgentOutput
from craterlog_logtext.boundaries import Splitter, looks_finished
from craterlog_logtext.limits import HeadAndTail
from craterlog_logtext.log import Log
from craterlog_sources.agent_context import AgentContext, Placed

LINGER_S = 10.0
HEARTBEAT_S = 30.0
_TAIL_BYTES = 4096
_HEAD_BYTES = 64 * 1024
# Few, since a machine on which every fetch fails must not stay out of sight.
_MAX_WAITING_FETCHES = 10
_INTERLEAVED = (
    "this crater agent runs several workers, whose lines cannot be told apart, so they are not"
    " sent; put `craterlog relay` in front of the agent, or run it with --threads 1"
)


class Piece(NamedTuple):
    data: bytes
    written_at: datetime
    timely: bool = True
    """False for what a file already held, where only the time of its last line is known."""


class LiveBuild:
    """Keeps its whole text, so that it can be sent anew if the sink fails."""

    def __init__(self, origin: Origin, start: int, started_at: datetime | None) -> None:
        self.start = start
        """How many of the source's bytes came before it."""
        self.ended = False
        self.cut_off = False
        self.tail = b""
        self._origin = origin
        self._started_at = started_at
        self._last_line_at: datetime | None = None
        self._text = HeadAndTail()
        self.start_again()

    def start_again(self) -> None:
        self._stream_id = new_stream_id()
        self._position = 0
        self._unsent = bytearray(self._text.log())
        self._sent_at_s = 0.0

    def add(self, text: bytes, written_at: datetime) -> None:
        self._text.add(text)
        self._unsent += text
        self.tail = (self.tail + text)[-_TAIL_BYTES:]
        self._last_line_at = written_at

    def head(self) -> Log:
        return Log(self._text.log()[:_HEAD_BYTES])

    def end_as(self, origin: Origin) -> None:
        self._origin, self.ended = origin, True

    def twin(self) -> "LiveBuild":
        """The same text as a stream of its own. Neither may be added to."""
        twin = copy(self)
        twin.start_again()
        return twin

    def take_chunks(self, clock_s: float) -> Iterator[LogChunk]:
        """What is new, the end marker, or after a silence an empty chunk as a heartbeat."""
        if not (self._unsent or self.ended or clock_s - self._sent_at_s >= HEARTBEAT_S):
            return
        unsent, self._unsent, self._sent_at_s = self._unsent, bytearray(), clock_s
        starts = range(0, max(len(unsent), 1), CHUNK_BYTES)
        for start in starts:
            last = self.ended and start == starts[-1]
            yield LogChunk(
                stream_id=self._stream_id,
                position=self._position,
                data=bytes(unsent[start : start + CHUNK_BYTES]),
                last=last,
                cut_off=last and self.cut_off,
                origin=self._final_origin() if last else self._origin,
            )
            self._position += 1

    def _final_origin(self) -> Origin:
        if self.cut_off:
            return self._origin
        first, last = self._started_at, self._last_line_at
        duration_s = (last - first).total_seconds() if first and last and last > first else None
        return replace(self._origin, finished_at=last, duration_s=duration_s)


class Builds:
    def __init__(self, origin: Origin, on_problem: Callable[[InputError], None]) -> None:
        self.unacknowledged: list[LiveBuild] = []
        """The open build, any failed fetches that wait to be placed, and ended ones."""
        self.received_bytes = 0
        self._origin = origin
        self._on_problem = on_problem
        self._splitter = Splitter()
        self._agent = AgentOutput(building=False)
        self._context = AgentContext[LiveBuild](origin, _MAX_WAITING_FETCHES)
        self._open: LiveBuild | None = None
        self._half_line = b""
        self._in_long_line = False
        self._latest: Piece | None = None
        self._heard_at: datetime | None = None

    @property
    def settled_bytes(self) -> int:
        """Reading can start again after this many bytes, and nothing is lost."""
        if self.unacknowledged:
            return min(build.start for build in self.unacknowledged)
        return self.received_bytes - len(self._half_line)

    @property
    def is_idle(self) -> bool:
        """Whether nothing would be forgotten with this object."""
        is_busy = self.unacknowledged or self._half_line or self._agent.interleaved
        return not is_busy and self._context.is_empty

    def add(self, piece: Piece) -> None:
        start = self.received_bytes - len(self._half_line)
        self.received_bytes += len(piece.data)
        self._latest = piece._replace(data=b"")
        *lines, self._half_line = (self._half_line + piece.data).split(b"\n")
        for line in lines:
            self._add_line(line + b"\n", start)
            start += len(line) + 1
        if len(self._half_line) > CHUNK_BYTES:
            self._add_half_line()
            self._in_long_line = True
        elif self._half_line:
            self._heard_at = piece.written_at

    def end_if_silent(self, now: datetime, idle_s: float) -> None:
        silence_s = (now - self._heard_at).total_seconds() if self._heard_at else 0
        if silence_s >= idle_s or (silence_s >= LINGER_S and self.looks_finished()):
            self.end()

    def looks_finished(self) -> bool:
        return looks_finished((self._open.tail if self._open else b"") + self._half_line)

    def end_if_plain_and_finished(self) -> None:
        """For a rotation. Crater's logs show where the next begins, but cargo's own do not."""
        if self._open and self._splitter.is_plain and self.looks_finished():
            self.end()

    def end(self) -> None:
        if self._half_line:
            self._add_half_line()
        if self._open and self._splitter.in_crater_log:
            self._open.cut_off = not self.looks_finished()
        self._end_open_build()
        self._end_placed(self._context.release())
        self._splitter, self._heard_at, self._in_long_line = Splitter(), None, False

    def acknowledge(self) -> None:
        self.unacknowledged = [build for build in self.unacknowledged if not build.ended]

    def _add_half_line(self) -> None:
        line, self._half_line = self._half_line, b""
        self._add_line(line, self.received_bytes - len(line))

    def _add_line(self, line: bytes, start: int) -> None:
        assert self._latest is not None
        goes_on, self._in_long_line = self._in_long_line, False
        was_interleaved = self._agent.interleaved
        if not self._agent.is_of_a_build(b"" if goes_on else line) or self._agent.interleaved:
            if self._agent.interleaved and not was_interleaved:
                self._on_problem(InputError(self._origin.source, _INTERLEAVED))
                if self._open and looks_finished(self._open.tail):
                    self._end_open_build()
                self._give_up_open_build()
            if self._agent.interleaved or not self._agent.building:
                self._end_open_build()
                self._end_placed(self._context.end_experiment())
            return
        self._heard_at = self._latest.written_at
        stated_at = self._agent.record.time if self._agent.record else None
        written_at = stated_at or self._latest.written_at
        started_at = written_at if stated_at or self._latest.timely else None
        position = 0
        for boundary in () if goes_on else self._splitter.starts(line):
            self._add_text(line[position:boundary], start + position, written_at, started_at)
            self._end_open_build()
            position = boundary
        self._add_text(line[position:], start + position, written_at, started_at)

    def _add_text(
        self, text: bytes, start: int, written_at: datetime, started_at: datetime | None
    ) -> None:
        if self._open is None and text.strip():
            self._open = LiveBuild(self._origin, start, started_at)
            self.unacknowledged.append(self._open)
        if self._open and text:
            self._open.add(text, written_at)

    def _end_open_build(self) -> None:
        build, self._open = self._open, None
        if build and self._agent.is_an_agents:
            self._end_placed(self._context.add(build, build.head()))
        elif build:
            build.end_as(self._origin)

    def _end_placed(self, placed: Placed[LiveBuild]) -> None:
        for build, (origin, *others) in placed:
            build.end_as(origin)
            for other in others:
                self.unacknowledged.append(twin := build.twin())
                twin.end_as(other)

    def _give_up_open_build(self) -> None:
        """With no end marker, what was sent of it is stored as incomplete."""
        if self._open:
            self.unacknowledged.remove(self._open)
        self._open, self._splitter = None, Splitter()
