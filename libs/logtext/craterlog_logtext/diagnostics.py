"""A diagnostic of rustc's, read back from the text that it was rendered as."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from craterlog_logtext.cargo import Package

# A longer diagnostic is a linker's output, or a dump of types.
MAX_LINES = 300

_HEAD = re.compile(r"(error|warning)(?:\[(\w+)\])?: ?(.*)")
_PLACE = re.compile(r" *(?:-->|:::) (.+?)(?::(\d{1,9})(?::(\d{1,9}))?(?:: \d+:\d+)?)? *$")
_NOTE = re.compile(r"(?: *= )?(note|help|warning): (.*)")
_SOURCE = re.compile(r" *\d+ +\|(.*)")
_EDIT = re.compile(r" *\d+ +[-+~](?: |$)|\.\.\.")
_GUTTER = re.compile(r" *\|(.*)")
_MARKS = re.compile(r"\^+|-+")
_LABEL = re.compile(r"[ |/_^-]*(?:(?<=[ _])|^)([^ |/_^-].*)")
_LINT = re.compile(
    r"[` ]#\[(?:deny|forbid|warn)\(([\w:]+)\)\]|`-[DFW] ?([\w:-]+)`|index\.html#([a-z_]+)"
)


class Span(NamedTuple):
    file: str
    line: int | None = None
    column: int | None = None


class Underline(NamedTuple):
    """A piece of source that the diagnostic points at."""

    source: str
    """Its whole line. Of a piece that takes several lines, the first."""
    start: int
    end: int
    primary: bool

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]


@dataclass
class Note:
    """The diagnostic's head, or a `note`, `help` or `warning` below it, with what it shows."""

    level: str
    text: str
    spans: list[Span] = field(default_factory=list)
    underlines: list[Underline] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)


@dataclass
class Diagnostic:
    text: str
    """As printed."""
    line: int
    """Its first line's number in the log."""
    is_lint: bool = False
    lint: str | None = None
    """Rustc names a lint only the first time that it fires, so a repeat may lack the name."""
    package: Package | None = None

    def __post_init__(self) -> None:
        head = _HEAD.match(self.text)
        self.level: str = head[1] if head else "error"
        self.code: str | None = head and head[2]
        self.message: str = head[3] if head else ""

    @property
    def spans(self) -> list[Span]:
        """Where the fault is. The first is the primary one."""
        return self._parts[0].spans

    @property
    def underlines(self) -> list[Underline]:
        return self._parts[0].underlines

    @property
    def labels(self) -> list[str]:
        return self._parts[0].labels

    @property
    def notes(self) -> list[Note]:
        return self._parts[1:]

    @property
    def primary(self) -> Underline | None:
        return next((underline for underline in self.underlines if underline.primary), None)

    def stated_lint(self) -> str | None:
        """The lint that this diagnostic itself names, or points at in an attribute."""
        if named := _LINT.search(self.text):
            return (named[1] or named[2] or f"clippy::{named[3]}").replace("-", "_")
        for note in self.notes:
            if "lint level" in note.text and note.underlines:
                return note.underlines[0].text or None
        return None

    @cached_property
    def _parts(self) -> list[Note]:
        parts, source = [Note(self.level, self.message)], None
        for line in self.text.split("\n", MAX_LINES)[1:MAX_LINES]:
            part = parts[-1]
            if place := _PLACE.match(line):
                position = (int(number) if number else None for number in place.group(2, 3))
                part.spans.append(Span(place[1], *position))
            elif quoted := _SOURCE.match(line):
                source = quoted[1]
            elif gutter := _GUTTER.match(line):
                _read_marks(gutter[1], source, part)
                source = None
            elif note := _NOTE.match(line):
                parts.append(Note(note[1], note[2]))
            elif line.strip() and not _EDIT.match(line):
                part.text += "\n" + line.strip()
        return parts


def _read_marks(row: str, source: str | None, part: Note) -> None:
    """A row under a line of source: first its underlines, then their labels."""
    label = _LABEL.fullmatch(row)
    if label and label[1].strip("+~ "):
        part.labels.append(label[1].rstrip())
    if source is None:
        return
    for marks in _MARKS.finditer(row, 0, label.start(1) if label else len(row)):
        # An underline of several lines has a line drawn to each of its ends.
        if not row[: marks.start()].endswith("_"):
            start, end = marks.span()
        elif "|_" in row:
            start, end = len(source) - len(source.lstrip(" |")), marks.end()
        else:
            start, end = marks.start(), len(source)
        part.underlines.append(Underline(source, start, end, marks[0][0] == "^"))
