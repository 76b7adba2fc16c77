"""The logs of a crater report, each with crater's result and its public link."""

from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import replace as replace_field
from pathlib import Path
from typing import Protocol

import msgspec
from msgspec.structs import replace

from craterlog_core.errors import InputError
from craterlog_core.records import Origin, RawLog
from craterlog_logtext.identity import COMPARISONS, Crate
from craterlog_sources.compression import Blocks, DamagedError, decompressed, peek
from craterlog_sources.crater_json import ExperimentJson
from craterlog_sources.files import (
    Reading,
    file_blocks,
    read_one_log,
    read_stream,
    reason_for,
    source_name,
)
from craterlog_sources.layout import log_key, url_of
from craterlog_sources.results import Results, utf8

_MAX_CONFIG_BYTES = 1024 * 1024
_ARCHIVE_SUFFIXES = (".tar.zst", ".tar.gz")
_MISSING_LOGS_TO_GIVE_UP = 20


class ReportFiles(Protocol):
    url: str | None
    """Ends in a slash."""

    def name(self, key: str) -> str:
        """What to call the file in a message or as a build's source."""

    def open(self, key: str) -> Blocks | None:
        """None if there is no such file. Raises DamagedError or OSError."""


class ReportFolder:
    def __init__(self, folder: Path) -> None:
        self.url: str | None = None
        self._folder = folder

    def name(self, key: str) -> str:
        return source_name(self._folder / key)

    def open(self, key: str) -> Blocks | None:
        path = self._folder / key
        return file_blocks(path) if path.is_file() else None


def read_config(files: ReportFiles) -> ExperimentJson | None:
    """Raises DamagedError or OSError."""
    if (blocks := files.open("config.json")) is None:
        return None
    text, _ = peek(utf8(decompressed(blocks)), _MAX_CONFIG_BYTES)
    try:
        return msgspec.json.decode(text, type=ExperimentJson)
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"not a crater experiment: {error}") from None


def read_report(files: ReportFiles, reading: Reading) -> Iterator[RawLog]:
    """A problem is reported, not raised."""
    try:
        config = read_config(files)
        if config is None:
            raise DamagedError("not found; crater writes a report only when the run is over")
    except (DamagedError, OSError) as error:
        reading.on_problem(InputError(files.name("config.json"), reason_for(error)))
        return
    with closing(Results()) as results:
        try:
            yield from _Report(files, config, results, reading).logs()
        except (DamagedError, OSError) as error:
            reading.on_problem(InputError(files.name(""), reason_for(error)))


class _Report:
    def __init__(
        self, files: ReportFiles, config: ExperimentJson, results: Results, reading: Reading
    ) -> None:
        self._files = files
        self._experiment = config.experiment()
        self._results = results
        self._reading = reading
        self._url = files.url or config.published_at()

    def logs(self) -> Iterator[RawLog]:
        """From the smallest archives that hold what is wanted, or else from each log's own file."""
        only = self._reading.comparisons
        listed = self._load_results()
        if not only and (logs := self._archive("all", ())):
            yield from logs
            return
        wanted = list(self._results.comparisons) if listed else only or COMPARISONS
        missing = []
        for comparison in filter(set(wanted).__contains__, COMPARISONS):
            if logs := self._archive(comparison, ()):
                yield from logs
            else:
                missing.append(comparison)
        if only and missing and (logs := self._archive("all", missing)):
            yield from logs
        elif listed:
            for comparison in missing:
                yield from self._single_logs(comparison)
        elif len(missing) == len(set(wanted)):
            self._complain("logs-archives", "the report has no archive of those logs")

    def _load_results(self) -> bool:
        try:
            if (blocks := self._files.open("results.json")) is None:
                raise DamagedError("not found")
            self._results.load(self._reading.counted(blocks), self._reading.comparisons)
        except (DamagedError, OSError) as error:
            self._complain("results.json", f"{reason_for(error)}; builds will lack crater's result")
            return False
        return True

    def _archive(self, name: str, only: Collection[str]) -> Iterator[RawLog] | None:
        for suffix in _ARCHIVE_SUFFIXES:
            key = f"logs-archives/{name}{suffix}"
            if (blocks := self._files.open(key)) is not None:
                reading = replace_field(self._reading, comparisons=only)
                return map(self._completed, read_stream(blocks, self._files.name(key), reading))
        return None

    def _single_logs(self, comparison: str) -> Iterator[RawLog]:
        found = missing = 0
        for key, origin in self._listed_logs(comparison):
            try:
                if (blocks := self._files.open(key)) is not None:
                    log = read_one_log(decompressed(self._reading.counted(blocks)))
                    found += 1
                    yield self._completed(RawLog(log, origin))
                    continue
            except (DamagedError, OSError) as error:
                self._complain(key, reason_for(error))
            missing += 1
            if not found and missing == _MISSING_LOGS_TO_GIVE_UP:
                break
        if missing and comparison != "skipped":  # Crates on the skip list have no logs.
            which = f"{missing} of the {comparison} logs" if found else f"the {comparison} logs"
            self._complain("", f"{which} cannot be found; --only chooses what to read")

    def _listed_logs(self, comparison: str) -> Iterator[tuple[str, Origin]]:
        for crate, *results in self._results.crates_in(comparison):
            toolchains = self._experiment.start, self._experiment.end
            for toolchain, result in zip(toolchains, results, strict=True):
                if result:
                    key = log_key(toolchain, crate)
                    origin = Origin(
                        source=self._files.name(key),
                        crate=crate.name,
                        version=crate.version,
                        sha=crate.sha,
                        toolchain=toolchain,
                        comparison=comparison,
                    )
                    yield key, origin

    def _completed(self, log: RawLog) -> RawLog:
        origin = replace(
            log.origin,
            experiment=self._reading.experiment or self._experiment.name,
            mode=self._experiment.mode,
        )
        side = self._experiment.side_of(origin.toolchain)
        if side and origin.crate and origin.toolchain:
            start, end = self._results.of(origin.crate, origin.version)
            key = log_key(origin.toolchain, Crate(origin.crate, origin.version))
            origin = replace(
                origin,
                side=side,
                crater_result=start if side == "start" else end,
                log_url=self._url and url_of(self._url, key),
            )
        return RawLog(log.data, origin)

    def _complain(self, key: str, reason: str) -> None:
        self._reading.on_problem(InputError(self._files.name(key), reason))
