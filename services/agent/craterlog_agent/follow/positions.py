"""How far each followed file has been sent."""

import os
import zlib
from pathlib import Path

import msgspec
import structlog

from craterlog_agent.atomic import write_whole
from craterlog_core.errors import InputError
from craterlog_sources.files import reason_for

_HEAD_BYTES = 4096

log = structlog.get_logger()


class Position(msgspec.Struct, frozen=True):
    """A place in one file, whatever it is called by now.

    Inodes are reused and files are overwritten, so a checksum of its start tells which it is.
    """

    inode: int
    head_bytes: int
    head_crc32: int
    offset: int

    @classmethod
    def in_file(cls, descriptor: int, offset: int) -> "Position":
        head = os.pread(descriptor, min(offset, _HEAD_BYTES), 0)
        return cls(os.fstat(descriptor).st_ino, len(head), zlib.crc32(head), offset)

    def is_in(self, descriptor: int) -> bool:
        status = os.fstat(descriptor)
        return (
            status.st_ino == self.inode
            and status.st_size >= self.offset
            and zlib.crc32(os.pread(descriptor, self.head_bytes, 0)) == self.head_crc32
        )


class _Saved(msgspec.Struct):
    version: int
    files: dict[str, Position]


class Positions:
    """By absolute path."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._writable = True
        self._saved: dict[str, Position] = {}
        self.files: dict[str, Position] = {}

    def load(self) -> None:
        try:
            saved = msgspec.json.decode(self.path.read_bytes(), type=_Saved)
        except FileNotFoundError:
            return
        except (OSError, ValueError) as error:
            reason = f"{reason_for(error)}; delete it to send every file from its start"
            raise InputError(str(self.path), f"cannot read the positions: {reason}") from None
        if saved.version != 1:
            raise InputError(str(self.path), "a later version of craterlog wrote these positions")
        self._saved, self.files = saved.files, dict(saved.files)

    def save(self) -> None:
        """A full disk stops no shipping: the cost is that a restart sends builds again."""
        if self.files == self._saved:
            return
        try:
            write_whole(self.path, msgspec.json.encode(_Saved(1, self.files)))
        except OSError as error:
            if self._writable:
                log.warning("cannot save the positions", file=str(self.path), error=str(error))
            self._writable = False
        else:
            self._saved, self._writable = dict(self.files), True
