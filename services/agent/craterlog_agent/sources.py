"""From each SOURCE on a command line to its logs."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from craterlog_agent.files import Reading, is_log_name, read_stream, reason_for
from craterlog_agent.neighbours import with_neighbours
from craterlog_agent.streams import Blocks, read_blocks
from craterlog_core.errors import InputError
from craterlog_core.records import RawLog

STANDARD_INPUT = "-"


def read_sources(sources: Iterable[str], reading: Reading) -> Iterator[RawLog]:
    """Every log, in order and in bounded memory. A bad source is reported and the rest go on."""
    for source in sources:
        if source == STANDARD_INPUT:
            blocks = read_blocks(lambda size: os.read(sys.stdin.fileno(), size))
            yield from read_stream(_counted(blocks, reading), source, reading)
        elif os.path.isdir(source):  # noqa: PTH112 - Path.is_dir raises on an unreadable parent
            logs = _read_folder(Path(source), reading)
            yield from with_neighbours(logs, in_crater_order=False)
        else:
            yield from _read_file(Path(source), reading)


def total_bytes(sources: Iterable[str]) -> int | None:
    """What `Reading.on_bytes` will add up to, where that is quick to tell."""
    paths = [Path(source) for source in sources]
    try:
        return sum(p.stat().st_size for p in paths) if all(map(Path.is_file, paths)) else None
    except OSError:
        return None


def _read_folder(folder: Path, reading: Reading) -> Iterator[RawLog]:
    files = 0
    for path in _files_under(folder, reading):
        files += 1
        yield from _read_file(path, reading)
    if not files:
        reading.on_problem(InputError(_name(folder), "the folder holds no logs"))


def _files_under(folder: Path, reading: Reading) -> Iterator[Path]:
    """By name. Links to folders are not followed, since they can form a loop."""

    def report(error: OSError) -> None:
        reading.on_problem(InputError(_name(Path(error.filename)), reason_for(error)))

    for parent, folders, names in os.walk(folder, onerror=report):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(filter(is_log_name, names)):
            path = Path(parent, name)
            if not path.is_fifo():  # opening one waits for a writer
                yield path


def _read_file(path: Path, reading: Reading) -> Iterator[RawLog]:
    def blocks() -> Blocks:
        with path.open("rb", buffering=0) as file:
            yield from read_blocks(file.read)

    return read_stream(_counted(blocks(), reading), _name(path), reading)


def _counted(blocks: Blocks, reading: Reading) -> Blocks:
    for block in blocks:
        reading.on_bytes(len(block))
        yield block


def _name(path: Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")
