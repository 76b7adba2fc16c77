"""What has come of a download, kept on disk for the next run to start from."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import BinaryIO

from craterlog_sources.compression import BLOCK_BYTES


class Partial:
    """A line that holds the file's version, then its first bytes. Once cleared, it is deleted.

    It is only a help: where it cannot be written or another process has it, nothing is saved.
    """

    def __init__(self, url: str | None) -> None:
        self.version = ""
        self.size_bytes = 0
        self._file: BinaryIO | None = None
        if url is not None:
            with suppress(OSError, RuntimeError):
                self._open(url)

    def _open(self, url: str) -> None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        name = blake2b(url.encode(errors="replace"), digest_size=12).hexdigest()
        self._path = cache / "craterlog/downloads" / name
        self._path.parent.mkdir(parents=True, exist_ok=True)
        file = self._path.open("a+b", buffering=0)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            file.close()
            raise
        self._file = file
        version, newline, _ = os.pread(file.fileno(), 4096, 0).partition(b"\n")
        if version and newline:
            self.version = version.decode("latin-1")
            self.size_bytes = self._path.stat().st_size - len(version) - 1

    def saved_blocks(self, start: int, end: int) -> Iterator[tuple[int, bytes]]:
        for offset in range(start, end, BLOCK_BYTES):
            assert self._file is not None
            size = min(BLOCK_BYTES, end - offset)
            yield offset, os.pread(self._file.fileno(), size, len(self.version) + 1 + offset)

    def append(self, offset: int, block: bytes) -> None:
        if self._file and self.version and offset <= self.size_bytes:
            with suppress(OSError):
                if not self.size_bytes:
                    self._file.truncate(0)
                    line = self.version.encode() + b"\n"
                    if self._file.write(line) != len(line):
                        return
                self.size_bytes += self._file.write(block[self.size_bytes - offset :])

    def clear(self) -> None:
        self.size_bytes = 0

    def close(self) -> None:
        if self._file:
            if not self.size_bytes:
                with suppress(OSError):
                    self._path.unlink()
            self._file.close()
