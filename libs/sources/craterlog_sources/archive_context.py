"""Gives the logs of an archive what only their neighbours state.

A path names the crate and the toolchain. The log of a failed fetch has no header and no build
folder, so its experiment, mode and side have to come from the logs around it.
"""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from craterlog_core.records import Origin, RawLog
from craterlog_core.vocabulary import Side
from craterlog_logtext.identity import Header
from craterlog_logtext.log import Log

_HEAD_BYTES = 64 * 1024
_OPENING_BYTES = 1024
_MAX_WAITING_BYTES = 32 * 1024 * 1024
_MAX_WAITING_LOGS = 20_000


class _Run:
    """What the logs so far have shown."""

    def __init__(self, in_crater_order: bool) -> None:
        self.header: Header | None = None
        self._sides: dict[str | None, Side] = {}
        self._openings: dict[str | None, tuple[bytes, bytes]] = {}
        self._in_crater_order = in_crater_order
        self._unsided: Origin | None = None

    def learn(self, log: RawLog) -> bool:
        """Returns whether the log states all that is needed by itself."""
        origin = log.origin
        if self._is_as_before(log):
            return True
        attempt = Log(log.data[:_HEAD_BYTES]).attempts[0]
        header = attempt.header
        # An old end log starts with the header of the start toolchain.
        stated = header is not None and header.toolchain == origin.toolchain
        side = attempt.worker_and_side[1] if stated else None
        if header and self.header and header.experiment != self.header.experiment:
            self._sides.clear()
            self._openings.clear()
            self.header = None
        # In a build-and-test run, the crates whose tests are skipped say build-only.
        if header and (self.header is None or self.header.mode == "build-only"):
            self.header = header
        if side and header:
            self._sides[origin.toolchain] = side
            self._openings[origin.toolchain] = (
                f" against {header.toolchain} for {header.experiment}\n".encode(),
                b"-tc1/" if side == "start" else b"-tc2/",
            )
        elif header and self._in_crater_order:
            # Before 2024 no log stated its side, but crater has always put the start first.
            first, self._unsided = self._unsided, origin
            if first and (first.crate, first.version) == (origin.crate, origin.version):
                self._sides.setdefault(first.toolchain, "start")
                self._sides.setdefault(origin.toolchain, "end")
        return side is not None

    def _is_as_before(self, log: RawLog) -> bool:
        """Nearly every log opens as its toolchain's last one did, and so need not be parsed."""
        known, opening = self._openings.get(log.origin.toolchain), log.data[:_OPENING_BYTES]
        return known is not None and known[0] in opening and known[1] in opening

    def knows(self, log: RawLog) -> bool:
        return self.header is not None and log.origin.toolchain in self._sides

    def complete(self, log: RawLog) -> RawLog:
        origin = replace(log.origin, side=log.origin.side or self._sides.get(log.origin.toolchain))
        if self.header and not Log(log.data[:_HEAD_BYTES]).header:
            experiment, mode = self.header.experiment, self.header.mode
            origin = replace(
                origin, experiment=origin.experiment or experiment, mode=origin.mode or mode
            )
        return RawLog(log.data, origin)


def with_archive_context(logs: Iterable[RawLog], *, in_crater_order: bool) -> Iterator[RawLog]:
    """The same logs in the same order. Those that no path names pass through as they are."""
    run, place = _Run(in_crater_order), None
    waiting: list[RawLog] = []
    waiting_bytes = 0
    for log in logs:
        if log.origin.toolchain and (here := _place_of_run(log.origin)) != place:
            yield from _completed(run, waiting)
            run, place, waiting, waiting_bytes = _Run(in_crater_order), here, [], 0
        if (log.origin.toolchain is None or run.learn(log)) and not waiting:
            yield log
            continue
        waiting.append(log)
        waiting_bytes += len(log.data)
        too_many = waiting_bytes > _MAX_WAITING_BYTES or len(waiting) > _MAX_WAITING_LOGS
        if too_many or all(map(run.knows, waiting[:2])):
            yield from _completed(run, waiting)
            waiting, waiting_bytes = [], 0
    yield from _completed(run, waiting)


def _place_of_run(origin: Origin) -> str:
    """What stands before COMPARISON/ in the source, with the name of any archive."""
    match = re.match(rf"(?s)(.*){origin.comparison}[/\\](?:reg|gh|local)[/\\]", origin.source)
    return match[1] if match else origin.source


def _completed(run: _Run, logs: list[RawLog]) -> Iterator[RawLog]:
    return (run.complete(log) if log.origin.toolchain else log for log in logs)
