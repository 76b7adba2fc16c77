"""RE2 as the rules use it: on bytes, line by line, compiled when first needed."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import re2

_SET_MEMORY_BYTES = 32 * 1024 * 1024


class PatternError(Exception):
    """A rule cannot work as written."""


def _options() -> Any:
    options = re2.Options()
    options.log_errors = False
    return options


def _source(pattern: str) -> bytes:
    return b"(?m)" + pattern.encode()


@lru_cache(maxsize=4096)
def compiled(pattern: str) -> Any:
    """`^` and `$` match at each line."""
    return re2.compile(_source(pattern), _options())


def check_pattern(pattern: str) -> set[str]:
    """The names that a pattern captures. Raises PatternError if RE2 refuses it."""
    try:
        return {name.decode() for name in compiled(pattern).groupindex}
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise PatternError(f"pattern `{pattern[:80]}`: {reason[:120]}") from None


def captures(match: Any) -> dict[str, str]:
    """The named groups that matched something."""
    return {
        name.decode(): value.decode(errors="ignore").strip()
        for name, value in match.groupdict().items()
        if value
    }


class PatternSet:
    """Tells in one pass over a text which of many patterns occur in it."""

    def __init__(self, patterns: Sequence[str]) -> None:
        options = _options()
        options.max_mem = _SET_MEMORY_BYTES
        self._set = re2.Set.SearchSet(options)
        for pattern in patterns:
            self._set.Add(_source(pattern))
        self._set.Compile()

    def matching(self, text: bytes) -> list[int]:
        return self._set.Match(text) or []
