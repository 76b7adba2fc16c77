"""A line that someone has copied from a log, from a page or from craterlog's own output."""

import re
from typing import NamedTuple

from craterlog_logtext.cargo import BUILDING, Package
from craterlog_logtext.decode import readable
from craterlog_logtext.lines import without_prefix

# Evidence and snippets are cut to a length, so text this long may start or end inside a word.
_MAY_BE_CUT_CHARS = 200
# With whatever stands before it: crater's level, an agent's time stamp, or a file's name.
_OUTPUT_PREFIX = re.compile(r"(?:.{0,200}?\] )??\[std(?:out|err)\](?: |$)")
_VERB = f"(?:Downloaded|{BUILDING.decode()})"
_PROGRESS = re.compile(
    rf"(?:{_VERB} |(?=\S+ v))(?P<name>[\w-]{{1,64}})(?: v(?P<version>\d[\w.+-]{{0,55}}))?", re.ASCII
)
_ROUTINE = re.compile(rf'running `|Command \{{ std: |"docker" "|(?:[0-9a-f]{{64}}|{_VERB})$')


class Pasted(NamedTuple):
    text: str
    """Without crater's prefix, and with single spaces."""
    framed: bool
    """Whether it came with that prefix."""
    may_be_cut: bool

    @property
    def package(self) -> Package | None:
        """What it names, if it is cargo's progress for a dependency."""
        named = _PROGRESS.fullmatch(self.text)
        return named and Package(named["name"], named["version"])

    @property
    def is_routine(self) -> bool:
        """Whether it is one of the other lines that `distinct_lines` may leave out."""
        return _ROUTINE.match(self.text) is not None


def read_pasted(given: str) -> list[Pasted]:
    """Its lines, less those that hold nothing."""
    text = readable(given.encode(errors="replace")).decode()
    return [line for line in map(_one_line, text.split("\n")) if line.text]


def _one_line(given: str) -> Pasted:
    given = re.sub(r"[ \t]+", " ", given).strip(" ")
    prefix = _OUTPUT_PREFIX.match(given)
    text = given[prefix.end() :] if prefix else without_prefix(given)
    is_long = len(text) >= _MAY_BE_CUT_CHARS
    return Pasted(text.strip("… ") if is_long else text, text != given, is_long)
