"""Bytes to text: for logs, settings and rule files alike."""

import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import webencodings

from craterlog_core.errors import UsageError

MAX_FILE_BYTES = 1024 * 1024


class Decoded(NamedTuple):
    text: str
    encoding: str


def decode(data: bytes, errors: str = "replace") -> Decoded:
    """As browsers do: UTF-8, unless a byte order mark says UTF-16, which PowerShell writes."""
    text, encoding = webencodings.decode(data, webencodings.UTF8, errors)
    return Decoded(text, encoding.name)


def read_text(path: Path) -> str:
    """A small file that a person wrote. Raises UsageError, and never repairs a character."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise UsageError(f"{path}: the file may hold 1 MiB at most")
        return decode(data, "strict").text
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
