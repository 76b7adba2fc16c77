"""The builds that printed a line. An index knows only words, so it names the logs to read."""

import re
from collections.abc import Collection
from itertools import islice

import re2

from craterlog_core.errors import QueryError
from craterlog_logtext.log import Log
from craterlog_logtext.pasted import read_pasted
from craterlog_logtext.searchable import words
from craterlog_store.conditions import EVERYTHING, Equals, Phrase, Query, any_of
from craterlog_store.fields import DEPENDENCY
from craterlog_store.interface import Store
from craterlog_store.matches import GAP, Snippet, compile_pattern, matching_lines

MAX_LINE_CHARS = 20_000
# More words than these would hardly narrow the search, and each costs a look at the index.
_MAX_INDEXED_CHARS = 500
_WORD = re.compile(r"[^\W_]+")
_MAX_OCCURRENCES = 50


class PrintedLine:
    """Matches a line or a part of one, by its every character but the width of its spaces.

    It does not match inside a word, so `-lz` is not found in `-lzstd`.
    """

    def __init__(self, given: str) -> None:
        """Raises QueryError for anything but one line."""
        if len(given) > MAX_LINE_CHARS:
            raise QueryError(f"the line is over {MAX_LINE_CHARS:,} characters long; give a part")
        lines = read_pasted(given)
        if len(lines) != 1:
            raise QueryError(f"give one line, not {len(lines)}" if lines else "the line is empty")
        self._pasted = pasted = lines[0]
        self.text = text = pasted.text
        # `foo v1.0.1` is neither `no-foo v1.0.1` nor `foo v1.0.1-rc`.
        gap = "[ \t]" if pasted.package else GAP
        whole = not pasted.may_be_cut
        before = f"(?:^|{gap})" * (whole and (gap != GAP or text[0].isalnum()))
        after = f"(?:$|{gap})" * (whole and (gap != GAP or text[-1].isalnum()))
        literal = "[ \t]+".join(map(re2.escape, text.split(" ")))
        self._pattern = compile_pattern(f"(?m){before}({literal}){after}", shown_as=text)

    def candidates(self, store: Store) -> Query:
        """All builds that printed it, and as few others as the store's index allows."""
        pasted, text = self._pasted, self.text[:_MAX_INDEXED_CHARS]
        if pasted.may_be_cut:
            inner = list(_WORD.finditer(text))[1:-1]
            text = text[inner[0].start() : inner[-1].end()] if inner else ""
        if not words(text) or (pasted.is_routine and not store.indexes_routine_lines):
            return EVERYTHING
        if pasted.package and not store.indexes_routine_lines:
            return any_of(Phrase(text), Equals(DEPENDENCY, "@".join(filter(None, pasted.package))))
        return Phrase(text)

    def find(self, log: bytes, evidence: Collection[int] = ()) -> Snippet | None:
        """Where the log has it: among these lines if it is there, and otherwise first."""
        text = Log.of(log).text[1:]
        first = None
        for line in islice(matching_lines(self._pattern, text, group=1), _MAX_OCCURRENCES):
            if line.number in evidence or not evidence:
                return line.snippet()
            first = first or line
        return first.snippet() if first else None
