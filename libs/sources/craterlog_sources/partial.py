"""What has come of a download, kept on disk for the next run to start from."""

import os
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import BinaryIO

from craterlog_sources.compression import BLOCK_BYTES


class Partial:
    """A line that holds the file's version, then its first bytes. Once cleared, it is deleted.

    It is only a help: where it cannot be written, nothing is saved. It needs no lock, because each
    version starts a new file, so processes that share one write the same bytes to the same places.
    """

    def __init__(self, url: str | None) -> None:
        self.version = ""
        self.size_bytes = 0
        self._path: Path | None = None
        self._file: BinaryIO | None = None
        if url is not None:
            with suppress(OSError, RuntimeError):
                self._open(url)

    def _open(self, url: str) -> None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        name = blake2b(url.encode(errors="replace"), digest_size=12).hexdigest()
        self._path = cache / "craterlog/downloads" / name
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._file = self._path.open("r+b", buffering=0)
        version, newline, _ = self._file.read(4096).partition(b"\n")
        if version and newline:
            self.version = version.decode("latin-1")
            self.size_bytes = self._file.seek(0, os.SEEK_END) - len(version) - 1

    def saved_blocks(self, start: int, end: int) -> Iterator[tuple[int, bytes]]:
        for offset in range(start, end, BLOCK_BYTES):
            yield offset, self._at(offset).read(min(BLOCK_BYTES, end - offset))

    def append(self, offset: int, block: bytes) -> None:
        if self._path and self.version and offset <= self.size_bytes:
            with suppress(OSError):
                if not self.size_bytes:
                    self.close()
                    self._file = self._path.open("x+b", buffering=0)
                    line = self.version.encode() + b"\n"
                    if self._file.write(line) != len(line):
                        return
                new = block[self.size_bytes - offset :]
                self.size_bytes += self._at(self.size_bytes).write(new)

    def clear(self) -> None:
        self.size_bytes = 0

    def close(self) -> None:
        if self._file:
            self._file.close()
        if self._path and not self.size_bytes:
            with suppress(OSError):
                self._path.unlink()

    def _at(self, offset: int) -> BinaryIO:
        assert self._file is not None
        self._file.seek(len(self.version) + 1 + offset)
        return self._file
