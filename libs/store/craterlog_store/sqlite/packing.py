"""A build as the values of its rows, and back."""

import threading
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import cache
from importlib.resources import files
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import zstandard

from craterlog_core.errors import StoreError
from craterlog_core.records import (
    Build,
    ClassifiedBuild,
    Evidence,
    from_millis,
    precedence,
    to_millis,
)
from craterlog_store.sqlite.tokens import index_text

PROFILE_COLUMNS = (
    "experiment", "toolchain", "side", "mode", "host", "live", "complete", "truncated",
    "comparison", "commands", "memory_limit_bytes", "outcome", "cause", "blame", "spurious",
    "phase", "error_codes", "rule", "rules_version",
)  # fmt: skip
_PLAIN_COLUMNS = (
    "id", "crate_id", "crate", "version", "duration_s", "fingerprint", "culprit",
    "culprit_version", "crater_result", "worker", "attempts", "log_bytes", "sha", "title",
    "source", "log_url",
)  # fmt: skip
BUILD_COLUMNS = (*_PLAIN_COLUMNS, "received_at", "finished_at", "details")
COLUMNS = (*PROFILE_COLUMNS, *BUILD_COLUMNS)


class Extras(msgspec.Struct, omit_defaults=True):
    """The bulky fields, which are compressed and kept beside the log."""

    evidence: tuple[Evidence, ...] = ()
    advice: str | None = None
    sandbox_image: str | None = None
    downloaded: tuple[str, ...] = ()
    compiled: tuple[str, ...] = ()


class Packed(NamedTuple):
    id: str
    precedence: int
    profile: bytes
    """The values of PROFILE_COLUMNS, in JSON."""
    row: tuple[Any, ...]
    """The values of BUILD_COLUMNS."""
    extras: bytes
    log: bytes
    text: bytes


_profile_values = attrgetter(*PROFILE_COLUMNS)
_plain_values = attrgetter(*_PLAIN_COLUMNS)
_decode_extras = msgspec.json.Decoder(Extras).decode
_decode_list = msgspec.json.Decoder(tuple[str, ...]).decode


def _decode_time(millis: int | None) -> datetime | None:
    return None if millis is None else from_millis(millis)


DECODERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("live", "complete", "truncated", "spurious"), bool),
    **dict.fromkeys(("received_at", "finished_at"), _decode_time),
    **dict.fromkeys(
        ("commands", "error_codes", "downloaded", "compiled", "dependency"), _decode_list
    ),
    "details": msgspec.json.decode,
    "evidence": msgspec.json.Decoder(tuple[Evidence, ...]).decode,
}


def pack(classified: ClassifiedBuild) -> Packed:
    build = classified.build
    extras = Extras(
        build.evidence, build.advice, build.sandbox_image, build.downloaded, build.compiled
    )
    compress = _codec().compressor.compress
    return Packed(
        build.id,
        precedence(build),
        msgspec.json.encode(_profile_values(build)),
        (
            *_plain_values(build),
            to_millis(build.received_at),
            build.finished_at and to_millis(build.finished_at),
            to_json(build.details),
        ),
        compress(msgspec.json.encode(extras)),
        compress(classified.log),
        index_text(classified.log, dependency_names(extras)),
    )


def unpack_build(row: Sequence[Any], extras: bytes) -> Build:
    """From the values of COLUMNS."""
    values = {
        name: DECODERS[name](value) if name in DECODERS else value
        for name, value in zip(COLUMNS, row, strict=True)
    }
    return Build(**values, **msgspec.structs.asdict(unpack_extras(extras)))


def decoded(field: str, stored: Iterable[Any]) -> Iterable[Any]:
    return map(DECODERS[field], stored) if field in DECODERS else stored


def unpack_extras(extras: bytes) -> Extras:
    return _decode_extras(decompress(extras))


def profile_row(profile: bytes) -> Iterable[Any]:
    values = msgspec.json.decode(profile)
    return (to_json(value) if isinstance(value, list) else value for value in values)


def dependency_names(extras: Extras) -> list[str]:
    releases = extras.downloaded + extras.compiled
    return list(dict.fromkeys([release.partition("@")[0] for release in releases]))


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def decompress(frame: bytes) -> bytes:
    try:
        return _codec().decompressor.decompress(frame)
    except zstandard.ZstdError as error:
        raise StoreError(f"a stored build is damaged, so import its log again ({error})") from None


class _Codec(threading.local):
    """zstd contexts cannot be shared between threads."""

    def __init__(self) -> None:
        # What crater and cargo print in every log. It is part of the file format: never edit it.
        boilerplate = files(__package__).joinpath("dictionary-1.txt").read_bytes()
        dictionary = zstandard.ZstdCompressionDict(boilerplate, zstandard.DICT_TYPE_RAWCONTENT)
        self.compressor = zstandard.ZstdCompressor(3, dictionary, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor(dictionary)


_codec = cache(_Codec)
