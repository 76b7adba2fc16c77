"""The files of a tar stream.

`tarfile` reads crater's archives at a third of this speed, remembers every header, and takes a
stream that is cut off between two members for a whole one.
"""

import re
from collections import OrderedDict
from collections.abc import Iterator
from typing import NamedTuple

from craterlog_sources.compression import BLOCK_BYTES, Blocks, DamagedError

HEADER_BYTES = 512
_MAX_NAME_BYTES = 64 * 1024
# A stream cannot go back to the file that a hard link names, so the latest small files are kept.
_REMEMBERED_BYTES = 8 * 1024 * 1024
_REGULAR, _HARD_LINK, _SPARSE = b"0\x007", ord("1"), ord("S")
_LONG_NAME, _LONG_LINK, _PAX = b"LKx"
_BAD_HEADER = "the archive is damaged: a member's header is not valid"
_PAX_NAME = re.compile(rb"^\d+ (path|linkpath)=(.*)$", re.MULTILINE)


class TarFile(NamedTuple):
    name: str
    """Untrusted, and never used as a path."""
    size: int
    blocks: Blocks
    """Valid until the next file is asked for."""
    problem: str | None = None
    """Why its content cannot be had, if so."""


def is_tar(head: bytes) -> bool:
    return head[257:263] in (b"ustar\0", b"ustar ")


def read_tar(blocks: Blocks) -> Iterator[TarFile]:
    """The files, hard links included. Raises DamagedError where the stream is cut or damaged."""
    reader, recent = _Reader(blocks), _RecentFiles()
    long_names: dict[bytes, bytes] = {}
    while header := reader.next_header():
        size, kind = _checked_size(header), header[156]
        if kind in (_LONG_NAME, _LONG_LINK, _PAX):
            long_names |= _long_names(kind, size, reader)
        else:
            name, content = _name(header, long_names.get(b"path")), reader.stream(size)
            if kind in _REGULAR and size <= BLOCK_BYTES:
                yield recent.add(name, b"".join(content))
            elif kind in _REGULAR:
                recent.forget(name)
                yield TarFile(name, size, content)
            elif kind == _HARD_LINK:
                yield recent.link(name, _text(long_names.get(b"linkpath") or header[157:257]))
            elif kind == _SPARSE:
                yield TarFile(name, 0, iter(()), "a sparse file; unpack the archive first")
            for _ in content:
                pass
            long_names = {}
        reader.read(-size % HEADER_BYTES)


class _RecentFiles:
    def __init__(self) -> None:
        self._files: OrderedDict[str, bytes] = OrderedDict()
        self._size_bytes = 0

    def add(self, name: str, data: bytes) -> TarFile:
        self.forget(name)
        self._files[name] = data
        self._size_bytes += len(name) + len(data) + HEADER_BYTES
        while self._size_bytes > _REMEMBERED_BYTES:
            self.forget(next(iter(self._files)))
        return TarFile(name, len(data), iter([data]))

    def forget(self, name: str) -> None:
        if (data := self._files.pop(name, None)) is not None:
            self._size_bytes -= len(name) + len(data) + HEADER_BYTES

    def link(self, name: str, target: str) -> TarFile:
        if (data := self._files.get(target)) is not None:
            return TarFile(name, len(data), iter([data]))
        problem = (
            f"a hard link to {target}, which is too large, too far back or absent;"
            " unpack the archive first"
        )
        return TarFile(name, 0, iter(()), problem)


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


def _checked_size(header: bytes) -> int:
    # The checksum is the sum of the header's bytes, with spaces in its own place.
    checksum = sum(header.translate(None, b"\0")) - sum(header[148:156]) + 8 * ord(" ")
    if not is_tar(header) or _octal(header[148:156]) != checksum:
        raise DamagedError(_BAD_HEADER)
    if header[124] == 0x80:  # GNU's form for 8 GiB and more
        return int.from_bytes(header[125:136])
    return _octal(header[124:136])


def _octal(field: bytes) -> int:
    digits = field.strip(b"\0 ") or b"0"
    if digits.strip(b"01234567"):
        raise DamagedError(_BAD_HEADER)
    return int(digits, 8)


def _long_names(kind: int, size: int, reader: _Reader) -> dict[bytes, bytes]:
    """What a member of its own says of the next one's `path` and `linkpath`."""
    if size > _MAX_NAME_BYTES:
        raise DamagedError(f"a member's name is over {_MAX_NAME_BYTES} bytes long")
    text = reader.read(size)
    if kind == _PAX:
        return dict(_PAX_NAME.findall(text))
    return {b"path" if kind == _LONG_NAME else b"linkpath": text}


def _name(header: bytes, long_name: bytes | None) -> str:
    short = _string(header[:100])
    is_gnu = header[262] != 0
    if not long_name:
        folder = b"" if is_gnu else _string(header[345:500])  # GNU keeps times there
        return _text(folder + b"/" * bool(folder) + short)
    # No checksum covers a long name, but most writers of GNU's form repeat its start in the header.
    is_repeated = is_gnu and len(short) == 100 and long_name[:4] == short[:4]
    if is_repeated and not long_name.startswith(short):
        raise DamagedError("the archive is damaged: a member's two names disagree")
    return _text(long_name)


def _text(field: bytes) -> str:
    return _string(field).decode(errors="backslashreplace")


def _string(field: bytes) -> bytes:
    return field.partition(b"\0")[0]
