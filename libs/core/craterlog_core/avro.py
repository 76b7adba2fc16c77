"""Records to bytes and back, in Avro's single-object encoding."""

import io
import json
from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import Any, TypeVar

import fastavro
import msgspec
import zstandard
from fastavro.schema import fingerprint, to_parsing_canonical_form
from fastavro.types import Schema

from craterlog_core.errors import RecordError
from craterlog_core.records import MAX_LOG_BYTES, BuildEvent, ClassifiedBuild, LogChunk

Record = LogChunk | BuildEvent | ClassifiedBuild
R = TypeVar("R", bound=Record)

SCHEMA_FILES: dict[type, str] = {
    LogChunk: "log_chunk.avsc",
    BuildEvent: "build_event.avsc",
    ClassifiedBuild: "classified_build.avsc",
}
_MARKER = b"\xc3\x01"
_HEADER_BYTES = 10
_NATIVE_TYPES = (bytes, datetime)


def encode(record: Record) -> bytes:
    """The record in the newest schema, with its log compressed."""
    header, schema = _newest(type(record))
    # The hook is for a log that is a subclass of bytes, which msgspec does not take for bytes.
    fields = msgspec.to_builtins(record, builtin_types=_NATIVE_TYPES, enc_hook=bytes)
    if "log" in fields:
        fields["log"] = zstandard.compress(fields["log"])
    out = io.BytesIO()
    out.write(header)
    fastavro.schemaless_writer(out, schema, fields, disable_tuple_notation=True)
    return out.getvalue()


def decode(data: bytes, kind: type[R]) -> R:
    """A record written by any release. Raises RecordError for anything else."""
    header = data[:_HEADER_BYTES]
    record_type: type = kind  # mypy does not know that a type[R] can be a cache's key
    written_with = _versions(record_type).get(header)
    if written_with is None:
        if not header.startswith(_MARKER):
            raise RecordError("not an Avro single-object record")
        raise RecordError(
            f"schema {header[2:].hex()} is no {kind.__name__} that this version knows"
        )
    newest_header, newest = _newest(kind)
    body = io.BytesIO(data)
    body.seek(_HEADER_BYTES)
    try:
        fields: Any = fastavro.schemaless_reader(
            body, written_with, None if header == newest_header else newest
        )
        if "log" in fields:
            fields["log"] = _decompress(fields["log"])
        return msgspec.convert(fields, kind, builtin_types=_NATIVE_TYPES)
    except Exception as error:  # fastavro reports damage as a dozen built-in exceptions
        raise RecordError(f"damaged {kind.__name__}: {error or type(error).__name__}") from error


def _decompress(frame: bytes) -> bytes:
    if zstandard.frame_content_size(frame) > MAX_LOG_BYTES:
        raise ValueError(f"its log is over {MAX_LOG_BYTES} bytes")
    return zstandard.decompress(frame, max_output_size=MAX_LOG_BYTES)


@cache
def _versions(kind: type) -> dict[bytes, Schema]:
    """Every shipped schema of a kind by its record header, oldest first."""
    folders = [path for path in files("craterlog_schemas").iterdir() if path.name[1:].isdigit()]
    versions = {}
    for folder in sorted(folders, key=lambda path: int(path.name[1:])):
        schema = fastavro.parse_schema(json.loads((folder / SCHEMA_FILES[kind]).read_text()))
        digest = fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")
        versions[_MARKER + bytes.fromhex(digest)] = schema
    return versions


def _newest(kind: type) -> tuple[bytes, Schema]:
    return next(reversed(_versions(kind).items()))
