"""The files of a tar stream.

`tarfile` reads crater's archives at a third of this speed, remembers every header, and takes a
stream that is cut off between two members for a whole one.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from craterlog_sources.compression import BLOCK_BYTES, Blocks, DamagedError

HEADER_BYTES = 512
_MAX_NAME_BYTES = 64 * 1024
_REGULAR, _LONG_NAME, _PAX = b"0\x007", ord("L"), ord("x")
_PAX_PATH = re.compile(rb"(?:^|\n)\d+ path=(.*)\n")


class TarFile(NamedTuple):
    name: str
    """Untrusted, and never used as a path."""
    size: int
    blocks: Blocks
    """Valid until the next file is asked for."""


def is_tar(head: bytes) -> bool:
    return head[257:263] in (b"ustar\0", b"ustar ")


def read_tar(blocks: Blocks) -> Iterator[TarFile]:
    """The regular files. Raises DamagedError where the stream is cut off or no longer a tar."""
    reader, long_name = _Reader(blocks), b""
    while header := reader.next_header():
        size, kind = _size(header), header[156]
        if kind in (_LONG_NAME, _PAX):
            if size > _MAX_NAME_BYTES:
                raise DamagedError(f"a member's name is over {_MAX_NAME_BYTES} bytes long")
            text = reader.read(size)
            long_name = text if kind == _LONG_NAME else b"".join(_PAX_PATH.findall(text)[:1])
        else:
            content = reader.stream(size)
            if kind in _REGULAR:
                name = _string(long_name) or _short_name(header)
                yield TarFile(name.decode(errors="backslashreplace"), size, content)
            for _ in content:
                pass
            long_name = b""
        reader.read(-size % HEADER_BYTES)


class _Reader:
    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks
        self._buffer = b""
        self._position = 0

    def read(self, size: int) -> bytes:
        while self._position + size > len(self._buffer):
            if not self._fill():
                raise DamagedError("the archive is cut off")
        self._position += size
        return self._buffer[self._position - size : self._position]

    def stream(self, size: int) -> Blocks:
        for start in range(0, size, BLOCK_BYTES):
            yield self.read(min(size - start, BLOCK_BYTES))

    def next_header(self) -> bytes | None:
        """None after the end marker, unless `cat` has joined another archive to this one."""
        header = self.read(HEADER_BYTES)
        for _ in range(2048):  # the padding after an archive
            if header[0] or header.strip(b"\0"):
                return header
            if self._position == len(self._buffer) and not self._fill():
                break
            header = self.read(HEADER_BYTES)
        return None

    def _fill(self) -> bool:
        block = next(self._blocks, None)
        if block is not None:
            self._buffer, self._position = self._buffer[self._position :] + block, 0
        return block is not None


def _size(header: bytes) -> int:
    if is_tar(header) and header[124] == 0x80:  # GNU's form for 8 GiB and more
        return int.from_bytes(header[125:136])
    digits = header[124:136].strip(b"\0 ") or b"0"
    if not is_tar(header) or digits.strip(b"01234567"):
        raise DamagedError("the archive is damaged: a member's header is not valid")
    return int(digits, 8)


def _short_name(header: bytes) -> bytes:
    folder = _string(header[345:500]) if header[262] == 0 else b""  # GNU keeps times there
    return folder + b"/" * bool(folder) + _string(header[:100])


def _string(field: bytes) -> bytes:
    return field.partition(b"\0")[0]
