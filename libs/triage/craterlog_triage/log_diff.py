"""What one log says that another does not, whatever the order, hashes and timings."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

from craterlog_logtext.cargo import package_in, packages_in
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


def diff_logs(start_log: bytes, end_log: bytes) -> list[DiffLine]:
    """The lines of `end_log` that `start_log` lacks, with the rest of their diagnostics.

    Cargo's progress counts only where it names another version of a package that both logs name.
    A backtrace's frames in the standard library do not count.
    """
    start, end = Log.of(start_log), Log.of(end_log)
    known, before = set(), set()
    comparable = _comparer(start)
    for line in start.lines():
        known.add(comparable(line.text))
        before.add(package_in(line.text))
    replaced = {package.name for package in before - packages_in(end.unframed_text) if package}
    comparable = _comparer(end)

    def is_new(line: Line, following: Line | None) -> bool:
        if package := package_in(line.text):
            return package.name in replaced and package not in before
        if _is_routine(line) or _is_standard_frame(line) or _is_standard_frame(following):
            return False
        return comparable(line.text) not in known

    judged = (
        (line, is_new(line, following))
        for line, following in pairwise(chain(end.lines(), [None]))
        if line
    )
    return [
        DiffLine(line.number, line.text.rstrip(), new)
        for block in _blocks(judged)
        if any(new for _, new in block)
        for line, new in block
    ]


def _is_standard_frame(line: Line | None) -> bool:
    return line is not None and _STANDARD_FRAME.match(line.text) is not None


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


def _blocks(lines: Iterable[tuple[Line, bool]]) -> Iterator[list[tuple[Line, bool]]]:
    """The lines of each diagnostic together, and every other line alone."""
    block: list[tuple[Line, bool]] = []
    room = 0
    for line, new in lines:
        opens = _DIAGNOSTIC.match(line.text)
        if opens or not room or _is_routine(line):
            yield block
            block, room = [], _MAX_DIAGNOSTIC_LINES if opens else 1
        block.append((line, new))
        room -= 1
    yield block
