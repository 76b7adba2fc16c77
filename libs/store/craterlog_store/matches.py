"""Where in a log a search matched. Both stores find builds; the lines are found here."""

from collections.abc import Iterator
from typing import Any

import re2
from msgspec import Struct

from craterlog_core.errors import QueryError
from craterlog_core.records import Build
from craterlog_logtext.decode import readable
from craterlog_logtext.display import shorten
from craterlog_logtext.searchable import words
from craterlog_store.conditions import EVERYTHING, And, Equals, Or, Phrase, Query
from craterlog_store.fields import DEPENDENCY
from craterlog_store.interface import Store
from craterlog_store.query import MAX_QUERY_CHARS

SNIPPET_CHARS = 240
_CONTEXT_CHARS = 60
_GAP = r"[^\pL\pN\n]"


class Snippet(Struct, frozen=True):
    line: int
    text: str
    """The line, or the part of a long one around the match. Untrusted."""
    spans: tuple[tuple[int, int], ...]
    """What to highlight, as character positions in `text`."""


def snippets(log: bytes, query: Query, limit: int = 3) -> list[Snippet]:
    """The first different lines that hold one of the query's words or phrases."""
    phrases = [f"{_GAP}+".join(map(re2.escape, words(text))) for text in _wanted_text(query)]
    if not phrases:
        return []
    pattern = _compile(f"(?im)(?:^|{_GAP})({'|'.join(phrases)})(?:$|{_GAP})")
    return _find(pattern, readable(log), limit, group=1)


def regex_search(
    store: Store, pattern: str, within: Query = EVERYTHING, limit: int = 3
) -> Iterator[tuple[Build, list[Snippet]]]:
    """Reads every log that `within` selects, and yields those that the RE2 pattern matches."""
    if len(pattern) > MAX_QUERY_CHARS:
        raise QueryError(f"the pattern is over {MAX_QUERY_CHARS} characters long")
    compiled = _compile(f"(?m){pattern}", shown_as=pattern)
    return (
        (stored.build, found)
        for stored in store.scan(within)
        if (found := _find(compiled, readable(stored.log), limit, group=0))
    )


def _wanted_text(query: Query) -> Iterator[str]:
    match query:
        case Phrase(text, None | "evidence"):
            yield text
        case Equals(field, str(value)) if field == DEPENDENCY and words(value):
            yield value.partition("@")[0]
        case And(parts) | Or(parts):
            for part in parts:
                yield from _wanted_text(part)


def _compile(pattern: str, shown_as: str = "") -> Any:
    options = re2.Options()
    options.log_errors = False
    options.max_mem = 64 << 20
    try:
        return re2.compile(pattern.encode(errors="replace"), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").replace("(?m)", "")
        raise QueryError(f"pattern {shorten(shown_as, 60)!r}: {shorten(reason, 100)}") from None


def _find(pattern: Any, text: bytes, limit: int, group: int) -> list[Snippet]:
    found: dict[bytes, Snippet] = {}
    position = counted_to = 0
    number = 1
    while len(found) < limit and position < len(text):
        match = pattern.search(text, position)
        if match is None:
            break
        start, end = match.span(group)
        line_start = text.rfind(b"\n", 0, start) + 1
        line_end = text.find(b"\n", start)
        line_end = len(text) if line_end < 0 else line_end
        number += text.count(b"\n", counted_to, line_start)
        counted_to, position = line_start, line_end + 1
        line = text[line_start:line_end]
        if line not in found:
            found[line] = _snippet(number, line, start - line_start, end - line_start)
    return list(found.values())


def _snippet(number: int, line: bytes, start: int, end: int) -> Snippet:
    before, hit, after = (
        part.decode(errors="replace") for part in (line[:start], line[start:end], line[end:])
    )
    if len(before) > _CONTEXT_CHARS and len(before) + len(hit) > SNIPPET_CHARS - _CONTEXT_CHARS:
        before = "…" + before[-_CONTEXT_CHARS:]
    text = shorten(before + hit + after, SNIPPET_CHARS)
    return Snippet(number, text, ((len(before), min(len(before) + len(hit), len(text))),))
