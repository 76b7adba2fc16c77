"""Replaces what differs between two runs of the same build, so that texts can be compared."""

import re
from functools import lru_cache

# Each is tried at the start of a word only, which keeps matching linear.
_VOLATILE = {
    "TIME": r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)?",
    "WORKER": r"worker-\d{1,4}(?:-tc\d)?\b",
    "TOOLCHAIN": r"(?:(?<=toolchains/)|(?<=\"\+)|(?<=on toolchain ))[\w.-]{1,100}",
    "ADDRESS": r"0x[0-9a-fA-F]{6,16}\b",
    "ID": r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|(?<=overlay2/l/)[A-Z0-9]{26}\b",
    "HASH": r"h?(?:(?<=-)|(?=\d{0,127}[a-f]))[0-9a-f]{16,128}\b",
    "TEMP": r"(?<=/)(?:(?:rustc|rmeta|rustdoctest)[A-Za-z0-9]{6}(?=/)|cc[A-Za-z0-9]{6}(?=\.))"
    r"|(?<=/\.)tmp[A-Za-z0-9]{6}\b",
    "DURATION": r"\d{1,4}m \d\ds\b|\d{1,9}\.\d{1,9} ?(?:secs|[mµn]?s)\b",
    "THREAD": r"(?<=' \()\d{1,10}(?=\) (?:panicked|has overflowed))",
    "PORT": r"(?:(?<=127\.0\.0\.1:)|(?<=localhost:))\d{5}\b",
}
_ANY_VOLATILE = re.compile(
    r"\b(?=\w)(?:" + "|".join(f"(?P<{name}>{part})" for name, part in _VOLATILE.items()) + ")"
)
_POSITION = re.compile(r"(?<=\.rs):\d+(?::\d+)?|(?: -)? \(line \d+\)")
_QUOTED = re.compile(r"`[^`\n]{0,2000}`|\"[^\"\n]{0,2000}\"|(?<!\w)'[^'\n]{0,200}'(?!\w)")
_PATH = re.compile(r"(?<![^\s(=\[])[\w.:~<>@+%-]{0,200}[/\\][^\s:,;)\]]*")
_NUMBER = re.compile(r"\b\d[\d.]*")
# One failure's message goes into its title and both versions of its fingerprint.
for_one_failure = lru_cache(maxsize=4)


@for_one_failure
def normalise(text: str) -> str:
    """Replace hashes, ids, times, addresses, and worker and toolchain names by `<HASH>` and so on.

    Lines are neither joined nor split.
    """
    return _ANY_VOLATILE.sub(lambda match: f"<{match.lastgroup}>", text)


def without_positions(text: str) -> str:
    """Drop the line and column from source positions and from the names of doctests."""
    return _POSITION.sub("", text) if ".rs:" in text or " (line " in text else text


@for_one_failure
def template(message: str) -> str:
    """The shape of a message: normalised, with `_` for all that is quoted, a path or a number."""
    shape = _QUOTED.sub("`_`", normalise(without_positions(message)))
    if "/" in shape or "\\" in shape:
        shape = _PATH.sub("_", shape)
    return " ".join(_NUMBER.sub("_", shape).split())
