"""Builds that match a query, with the lines that matched and counts to narrow by."""

from collections import Counter
from functools import partial
from typing import Annotated

from msgspec import Meta, Struct

from craterlog_store.conditions import Query
from craterlog_store.interface import Store
from craterlog_triage.report_builder import largest_first
from craterlog_triage.search import Hit, Search, read_query
from craterlog_web.parameters import page_of
from craterlog_web.site import Site

HITS_PER_PAGE = 20
MAX_PAGES = 500
_VALUES_PER_FACET = 8
_FACETS = ("experiment", "outcome", "cause", "side", "host")
# These have too many values to be counted over a whole run in good time.
_FINE_FACETS = ("culprit", "error_codes")
_MAX_HITS_FOR_FINE_FACETS = 20_000


class SearchParameters(Struct, frozen=True, kw_only=True):
    q: Annotated[str, Meta(description="A query, as `craterlog search` takes it.")] = ""
    page: Annotated[int, Meta(ge=1, le=MAX_PAGES, description="Which page, from 1.")] = 1


class Totals(Struct, frozen=True, kw_only=True):
    builds: int
    facets: dict[str, dict[str, int]]
    """By field, the commonest values among all hits, with their counts."""


class SearchView(Struct, frozen=True, kw_only=True):
    query: str
    hits: list[Hit]
    totals: Totals | None
    """Null for an empty query, and while very many hits are still being counted."""
    current: bool
    """False if builds were stored or removed since the totals were counted."""
    page: int
    per_page: int = HITS_PER_PAGE
    more: bool
    """Whether there is a next page."""


def search(site: Site, asked: SearchParameters) -> SearchView:
    """The builds that match a query, the latest first, with snippets and facets."""
    if not asked.q.strip():
        return SearchView(query="", hits=[], totals=None, current=True, page=1, more=False)
    store, query = site.store, read_query(site.store, asked.q)
    first = page_of(asked.page, HITS_PER_PAGE).start
    hits = list(Search(store, query).hits(HITS_PER_PAGE + 1, first))
    counted = site.searches.get(query, store.revision(), partial(_totals, store, query))
    totals, current = counted or (None, True)
    return SearchView(
        query=asked.q,
        hits=hits[:HITS_PER_PAGE],
        totals=totals,
        current=current,
        page=asked.page,
        more=len(hits) > HITS_PER_PAGE and asked.page < MAX_PAGES,
    )


def _totals(store: Store, query: Query) -> Totals:
    # One pass over the hits gives their number and all of the coarse facets.
    buckets = store.count_by(query, _FACETS)
    total = sum(bucket.builds for bucket in buckets)
    counts: dict[str, Counter[str]] = {field: Counter() for field in _FACETS}
    for values, builds in buckets:
        for field, value in zip(_FACETS, values, strict=True):
            counts[field][value] += builds
    for field in _FINE_FACETS if 0 < total <= _MAX_HITS_FOR_FINE_FACETS else ():
        found = store.count_by(query, [field], _VALUES_PER_FACET + 1)
        counts[field] = Counter({value: builds for (value,), builds in found})
    facets = {field: top for field, values in counts.items() if (top := _commonest(values))}
    return Totals(builds=total, facets=facets)


def _commonest(counts: Counter[str]) -> dict[str, int]:
    known = largest_first({value: builds for value, builds in counts.items() if value})
    return dict(list(known.items())[:_VALUES_PER_FACET])
