"""A passage is a piece of the failed step that one program printed about one thing."""

import re
from typing import Literal, get_args

from msgspec import Struct

from craterlog_classify.streams import Stream
from craterlog_core.records import Evidence

Scope = Literal[
    "agent",
    "cargo",
    "diagnostic",
    "lint",
    "linker",
    "compiler",
    "build-script",
    "build-script-output",
    "test-run",
    "test-output",
    "doctest",
    "test-message",
    "step",
]
SCOPES: tuple[Scope, ...] = get_args(Scope)

MAX_PASSAGES = 400
EVIDENCE_BYTES = 400

# Source lines, the labels under them, and suggested edits.
QUOTED_SOURCE = re.compile(rb"(?<=\n)(?:[ \d]{0,24}+\||[ ]{0,12}\d{1,9} {1,9}[-+~](?![^ \n])).*")
_BACKTRACE = re.compile(rb"stack backtrace:(?:\n +(?:\d+: |at |\[\.\.\. ).*)++")


class Passage(Struct, frozen=True, gc=False):
    scope: Scope
    text: bytes
    """Has the lines of the stream from `offset` on. Those that can be no cause are left empty."""
    stream: Stream
    offset: int
    decisive: bool = True
    """Whether the passage alone shows that the build failed."""
    package: str | None = None

    def line_number(self, position: int = 0) -> int:
        return self.stream.line_number(self.offset, self.text.count(b"\n", 0, position))

    def line_at(self, position: int) -> bytes:
        end = self.text.find(b"\n", position)
        return self.text[self.text.rfind(b"\n", 0, position) + 1 : end if end >= 0 else None]

    def quote(self, position: int = 0) -> Evidence:
        """The line at that position; of a long line, the part around it."""
        line = self.line_at(position)
        column = position - self.text.rfind(b"\n", 0, position) - 1
        start = max(0, min(column - EVIDENCE_BYTES // 4, len(line) - EVIDENCE_BYTES))
        part = line[start : start + EVIDENCE_BYTES]
        return Evidence(self.line_number(position), part.decode(errors="ignore").strip())


def blank(pattern: re.Pattern[bytes], text: bytes) -> bytes:
    """Remove what the pattern matches and keep the number of lines."""
    return pattern.sub(lambda match: b"\n" * match[0].count(b"\n"), text)


def without_backtraces(text: bytes) -> bytes:
    return blank(_BACKTRACE, text)
