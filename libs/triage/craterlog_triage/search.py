"""Searching a store, as the command, the pages and the Python API all do it."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from craterlog_core.records import Build
from craterlog_store.conditions import EVERYTHING, And, Equals, Not, Or, Query
from craterlog_store.interface import Store
from craterlog_store.matches import Snippet, regex_search, snippets
from craterlog_store.query import parse
from craterlog_triage.hit_counts import Share, shares_of_builds, shares_of_query
from craterlog_triage.regrouping import Grouping


def read_query(store: Store, text: str) -> Query:
    """As `parse`, and it knows the store's own causes and how its groups were joined and split."""
    query = parse(text, lambda: (one.values[0] for one in store.count_by(EVERYTHING, ["cause"])))
    return _regrouped(query, Grouping(store)) if "fingerprint:" in text else query


def _regrouped(query: Query, grouping: Grouping) -> Query:
    match query:
        case Equals("fingerprint", str(key)):
            return grouping.builds_of(key)
        case And(parts) | Or(parts):
            return type(query)(tuple(_regrouped(part, grouping) for part in parts))
        case Not(part):
            return Not(_regrouped(part, grouping))
    return query


class Hit(Struct, frozen=True):
    build: Build
    snippets: list[Snippet]


class Search(NamedTuple):
    store: Store
    query: Query
    pattern: str | None = None
    """A regular expression that the logs must match as well."""

    def hits(self, limit: int | None, offset: int = 0) -> Iterator[Hit]:
        """The latest first. With a pattern or with no limit, they come in no promised order."""
        store, query, pattern = self
        if pattern is not None:
            found = (Hit(*hit) for hit in regex_search(store, pattern, query))
        elif limit is None:
            found = (Hit(one.build, snippets(one.log, query)) for one in store.scan(query))
        else:
            page = store.search(query, limit, offset)
            return (Hit(build, snippets(store.log(build.id) or b"", query)) for build in page)
        return islice(islice(found, offset, None), limit)

    def number(self) -> int:
        if self.pattern is None:
            return self.store.count(self.query)
        return sum(1 for _ in self.hits(None))

    def shares(self, fields: Sequence[str], limit: int | None) -> list[Share]:
        if self.pattern is None:
            return shares_of_query(self.store, self.query, fields, limit)
        return shares_of_builds(self.store, (hit.build for hit in self.hits(None)), fields, limit)
