"""What one log says that another does not, whatever the order, hashes and timings."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from craterlog_logtext.decode import readable
from craterlog_logtext.framing import canonical
from craterlog_logtext.identity import find_header
from craterlog_logtext.normalise import normalise

_FRAME = re.compile(r"^\[INFO\] (?:\[std(?:out|err)\](?: |$))?", re.MULTILINE)
_PROGRESS = re.compile(r" +(?:Downloaded|Compiling|Checking|Documenting|Fresh) ([\w-]+) v(\S+)")
# What these say depends on the agent's caches, on its neighbours and on how far the build came.
_ROUTINE = re.compile(
    r" +(?:Downloading|Downloaded|Updating|Locking|Adding|Blocking|Finished) "
    r"|running `|[0-9a-f]{64}$|warning: build failed, waiting for other jobs|stack backtrace:$"
)
_DIAGNOSTIC = re.compile(r"(?:error|warning)(?:\[\w+\])?: |thread '.*panicked at |---- .* ----$")
_STANDARD_FRAME = re.compile(r" +at /rustc/[0-9a-f]{40}/library/")
_MAX_DIAGNOSTIC_LINES = 60


class DiffLine(NamedTuple):
    line: int
    text: str
    new: bool
    """False for a line that both logs have, shown because it belongs to a new diagnostic."""


def plain_lines(log: bytes) -> list[str]:
    """The lines of a log without crater's `[INFO] [stdout]` frame. Line N is at N - 1."""
    # A browser leaves no-break spaces in what is copied from it.
    text = canonical(readable(log).replace("\xa0".encode(), b" ")).decode(errors="replace")
    return [line.rstrip() for line in _FRAME.sub("", text).split("\n")]


def diff_logs(start_log: bytes, end_log: bytes) -> list[DiffLine]:
    """The lines of `end_log` that `start_log` lacks, with the rest of their diagnostics.

    Cargo's progress counts only where it names another version of a package that both logs name.
    A backtrace's frames in the standard library do not count.
    """
    start_lines, lines = plain_lines(start_log), plain_lines(end_log)
    known = set(_comparable(start_log, start_lines))
    versions = defaultdict(set)
    for match in filter(None, map(_PROGRESS.match, start_lines)):
        versions[match[1]].add(match[2])
    still_there = {match.groups() for match in filter(None, map(_PROGRESS.match, lines))}

    def is_new(line: str, comparable: str) -> bool:
        if match := _PROGRESS.match(line):
            before = versions[match[1]]
            replaced = any((match[1], version) not in still_there for version in before)
            return replaced and match[2] not in before
        return bool(comparable) and comparable not in known and not _ROUTINE.match(line)

    new = list(map(is_new, lines, _comparable(end_log, lines)))
    for index, line in enumerate(lines):
        if index and _STANDARD_FRAME.match(line):
            new[index - 1] = new[index] = False
    return [
        DiffLine(index + 1, lines[index], new[index])
        for block in _blocks(lines)
        if any(new[block.start : block.stop])
        for index in block
    ]


def _comparable(log: bytes, lines: list[str]) -> list[str]:
    text = normalise("\n".join(lines))
    if header := find_header(canonical(readable(log))):
        # Crater's own lines name the toolchain, with or without its flags and `try#`.
        name = normalise(header.toolchain)
        for form in (name, name.partition("+")[0].rpartition("#")[2]):
            before_and_after = rf"(?:(?<=against )|(?<=toolchain )){re.escape(form)}(?!\S)"
            text = re.sub(before_and_after, "<TOOLCHAIN>", text)
        text = text.replace(f"<TOOLCHAIN> for {header.experiment}\n", "<TOOLCHAIN>\n")
    return [" ".join(line.split()) for line in text.split("\n")]


def _blocks(lines: list[str]) -> Iterator[range]:
    """Each diagnostic as one range of lines, and every other line as a range of its own."""
    first = 0
    while first < len(lines):
        stop = first + 1
        if _DIAGNOSTIC.match(lines[first]):
            limit = min(len(lines), first + _MAX_DIAGNOSTIC_LINES)
            while stop < limit and not _ends_diagnostic(lines[stop]):
                stop += 1
        yield range(first, stop)
        first = stop


def _ends_diagnostic(line: str) -> bool:
    return not line.strip() or any(kind.match(line) for kind in (_DIAGNOSTIC, _PROGRESS, _ROUTINE))
