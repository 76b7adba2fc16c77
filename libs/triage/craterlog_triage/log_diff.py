"""What one log says that another does not, whatever the order, hashes and timings."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from craterlog_logtext.cargo import package_in
from craterlog_logtext.lines import Line
from craterlog_logtext.log import Log
from craterlog_logtext.normalise import normalise

# What these say depends on how far the build came.
_ROUTINE = re.compile(
    r" +Finished |warning: build failed, waiting for other jobs|stack backtrace:$"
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
    """The lines of a log without crater's frame. Line N is at N - 1."""
    return [line.text.rstrip() for line in Log.of(log).lines()]


def diff_logs(start_log: bytes, end_log: bytes) -> list[DiffLine]:
    """The lines of `end_log` that `start_log` lacks, with the rest of their diagnostics.

    Cargo's progress counts only where it names another version of a package that both logs name.
    A backtrace's frames in the standard library do not count.
    """
    start, end = Log.of(start_log), Log.of(end_log)
    known, versions = set(), defaultdict(set)
    comparable = _comparer(start)
    for line in start.lines():
        known.add(comparable(line.text))
        if package := package_in(line.text):
            versions[package.name].add(package.version)
    lines, comparable = list(end.lines()), _comparer(end)
    still_there = {package_in(line.text) for line in lines}

    def is_new(line: Line) -> bool:
        if package := package_in(line.text):
            before = versions[package.name]
            replaced = any((package.name, version) not in still_there for version in before)
            return replaced and package.version not in before
        return not _is_routine(line) and comparable(line.text) not in known

    new = list(map(is_new, lines))
    for index, line in enumerate(lines):
        if index and _STANDARD_FRAME.match(line.text):
            new[index - 1] = new[index] = False
    return [
        DiffLine(index + 1, lines[index].text.rstrip(), new[index])
        for block in _blocks(lines)
        if any(new[block.start : block.stop])
        for index in block
    ]


def _is_routine(line: Line) -> bool:
    text = line.text
    return line.kind in ("progress", "command") or not text.strip() or bool(_ROUTINE.match(text))


def _comparer(log: Log) -> Callable[[str], str]:
    """Gives a line as both toolchains would print it."""
    toolchain = None
    if header := log.attempts[0].header:
        # Crater's own lines name the toolchain, with or without its flags and `try#`.
        forms = (header.toolchain, header.toolchain.partition("+")[0].rpartition("#")[2])
        either, experiment = "|".join(map(re.escape, forms)), re.escape(header.experiment)
        toolchain = re.compile(rf"(against|toolchain) (?:{either})(?: for {experiment}$)?(?!\S)")

    @lru_cache(maxsize=1024)  # most lines of diagnostics are the same few
    def comparable(text: str) -> str:
        text = toolchain.sub(r"\1 <TOOLCHAIN>", text.rstrip()) if toolchain else text
        return " ".join(normalise(text).split())

    return comparable


def _blocks(lines: list[Line]) -> Iterator[range]:
    """Each diagnostic as one range of lines, and every other line as a range of its own."""
    first = 0
    while first < len(lines):
        stop = first + 1
        if _DIAGNOSTIC.match(lines[first].text):
            limit = min(len(lines), first + _MAX_DIAGNOSTIC_LINES)
            while stop < limit and not (
                _is_routine(lines[stop]) or _DIAGNOSTIC.match(lines[stop].text)
            ):
                stop += 1
        yield range(first, stop)
        first = stop
