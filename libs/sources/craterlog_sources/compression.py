"""Bytes as people save them: gzip and zstd, told by their content and read as a stream."""

import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import zstandard

Blocks = Iterator[bytes]

BLOCK_BYTES = 256 * 1024
MAX_LAYERS = 3
_GZIP = b"\x1f\x8b\x08"
_ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")  # the second is how pzstd starts a file
# zstd's interface has no cap on output, so input is given in bites that expand to 32 MiB at most.
_ZSTD_BITE = 1024
_GZIP_BITE = 16 * 1024


class DamagedError(Exception):
    """The bytes are not what they claim to be. The caller adds the source's name."""


def read_blocks(read: Callable[[int], bytes]) -> Blocks:
    return iter(lambda: read(BLOCK_BYTES), b"")


def peek(blocks: Blocks, size: int) -> tuple[bytes, Blocks]:
    """At least `size` bytes from the start, if there are that many, and all the blocks again."""
    head = b""
    while len(head) < size and (block := next(blocks, None)) is not None:
        head += block
    return head, chain([head], blocks)


def is_compressed(head: bytes) -> bool:
    return head.startswith((_GZIP, *_ZSTD))


def decompressed(blocks: Blocks) -> Blocks:
    for _ in range(MAX_LAYERS + 1):
        head, blocks = peek(blocks, 4)
        if head.startswith(_GZIP):
            blocks = _inflate(blocks, lambda: zlib.decompressobj(wbits=31), _GZIP_BITE)
        elif head.startswith(_ZSTD):
            blocks = _inflate(blocks, zstandard.ZstdDecompressor().decompressobj, _ZSTD_BITE)
        else:
            return blocks
    raise DamagedError(f"compressed more than {MAX_LAYERS} times over")


def _inflate(blocks: Blocks, new_frame: Callable[[], Any], bite_bytes: int) -> Blocks:
    frame = None
    for block in blocks:
        for start in range(0, len(block), bite_bytes):
            bite = block[start : start + bite_bytes]
            while bite and (frame or bite.strip(b"\0")):  # some tools pad a file with zeros
                frame = frame or new_frame()
                try:
                    data = frame.decompress(bite)
                except (zlib.error, zstandard.ZstdError) as error:
                    raise DamagedError(f"its compressed data is damaged ({error})") from None
                if data:
                    yield data
                bite, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    if frame:
        raise DamagedError("it is cut off: the compressed data ends early")
