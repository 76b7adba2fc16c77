"""The values that many builds share, their crate's verdict among them, kept once with a count."""

import sqlite3
from collections import Counter
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import msgspec

from craterlog_store.sqlite.packing import DECODERS, PROFILE_COLUMNS, VERDICT_COLUMNS, to_json

# The values of PROFILE_COLUMNS in JSON, and those of VERDICT_COLUMNS.
Profile = tuple[bytes, tuple[Any, ...]]

_COLUMNS = ("key", "builds", *PROFILE_COLUMNS, *VERDICT_COLUMNS)
_ADD = f"INSERT INTO profiles ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
_READ = f"SELECT {', '.join(_COLUMNS[2:])} FROM profiles WHERE profile = ?"


def count_in(connection: sqlite3.Connection, profiles: Iterable[Profile]) -> dict[Profile, int]:
    """Counts a build under each, and returns their numbers."""
    return {one: _count_in(connection, one, builds) for one, builds in Counter(profiles).items()}


def count_out(connection: sqlite3.Connection, numbers: Iterable[int]) -> None:
    connection.executemany(
        "UPDATE profiles SET builds = builds - ? WHERE profile = ?",
        [(builds, number) for number, builds in Counter(numbers).items()],
    )


def read(connection: sqlite3.Connection, number: int) -> tuple[list[Any], tuple[Any, ...]]:
    """The values of PROFILE_COLUMNS as a build has them, and those of VERDICT_COLUMNS."""
    stored = connection.execute(_READ, (number,)).fetchone()
    own = zip(PROFILE_COLUMNS, stored, strict=False)
    values = [DECODERS[name](value) if name in DECODERS else value for name, value in own]
    return values, stored[len(PROFILE_COLUMNS) :]


def _count_in(connection: sqlite3.Connection, profile: Profile, builds: int) -> int:
    encoded, verdict = profile
    key = blake2b(encoded + msgspec.json.encode(verdict), digest_size=16).digest()
    found = connection.execute("SELECT profile FROM profiles WHERE key = ?", (key,)).fetchone()
    if found is None:
        values = (to_json(v) if isinstance(v, list) else v for v in msgspec.json.decode(encoded))
        return connection.execute(_ADD, (key, builds, *values, *verdict)).lastrowid or 0
    connection.execute(
        "UPDATE profiles SET builds = builds + ? WHERE profile = ?", (builds, *found)
    )
    return int(found[0])
