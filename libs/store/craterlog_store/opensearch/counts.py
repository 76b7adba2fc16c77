"""Exact counts by the values of some fields."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from craterlog_core.batches import batches
from craterlog_core.errors import QueryError
from craterlog_core.records import from_millis
from craterlog_store.fields import DECLARED, DEPENDENCY, DETAILS, Kind, kind_of
from craterlog_store.interface import Bucket
from craterlog_store.opensearch import codec, mapping
from craterlog_store.opensearch.reading import MAX_PAGE, Reader
from craterlog_store.opensearch.translate import Dsl, column

# OpenSearch allows a pattern 1,000 characters, and a reply 65,535 buckets.
_MAX_PATTERN_CHARS = 900
_MAX_RELEASES = 60_000
_DETAIL_SCRIPT = """
for (String pair : doc[params.field]) {
  if (pair.startsWith(params.start)) { return pair.substring(params.start.length()); }
}
return null;
"""


def count_by(reader: Reader, query: Dsl, fields: Sequence[str], limit: int | None) -> list[Bucket]:
    """As `Store.count_by`. A composite aggregation is exact, where `terms` only estimates."""
    if not fields:
        total = reader.count(query)
        return [Bucket((), total)][:limit] if total else []
    sources = [
        {str(place): {"terms": _values_source(field) | {"missing_bucket": True}}}
        for place, field in enumerate(fields)
    ]
    composite: Dsl = {"size": MAX_PAGE, "sources": sources}
    counts: Counter[tuple[Any, ...]] = Counter()
    while True:
        page = reader.search({"query": query, "size": 0, "aggs": {"by": {"composite": composite}}})
        found = page.aggregations.get("by", {"buckets": []})
        for bucket in found["buckets"]:
            values = (_typed(bucket["key"][str(at)], field) for at, field in enumerate(fields))
            counts[tuple(values)] += bucket["doc_count"]
        # Pages come in the order of their values, which `most_common` keeps among equals.
        if len(found["buckets"]) < MAX_PAGE:
            return [Bucket(*counted) for counted in counts.most_common(limit)]
        # Where there is a flag, a later page can add to a count: see `_typed`.
        if limit is not None and Kind.FLAG not in map(kind_of, fields):
            counts = Counter(dict(counts.most_common(limit)))
        composite["after"] = found["after_key"]


def count_compiled(reader: Reader, query: Dsl, names: Sequence[str]) -> dict[str, int]:
    """`terms` is exact here, as it has room for every version of the few packages included."""
    counts = {}
    patterns = {name: "".join(c if c.isalnum() else f"\\{c}" for c in name) for name in names}
    names = [name for name in names if len(patterns[name]) < _MAX_PATTERN_CHARS]
    for batch in batches(names, lambda name: len(patterns[name]) + 1, _MAX_PATTERN_CHARS):
        include = f"({'|'.join(patterns[name] for name in batch)})\\@.*"
        releases = {"terms": {"field": "compiled", "include": include, "size": _MAX_RELEASES}}
        dependants = {"bool": {"filter": [query, {"terms": {DEPENDENCY: batch}}]}}
        page = reader.search({"query": dependants, "size": 0, "aggs": {"by": releases}})
        for bucket in page.aggregations.get("by", {"buckets": []})["buckets"]:
            counts[bucket["key"]] = bucket["doc_count"]
    return counts


def _values_source(field: str) -> Dsl:
    if field == "evidence":
        raise QueryError("builds cannot be counted by evidence")
    key = field.removeprefix(DETAILS)
    if key == field or key in mapping.CHARTED_DETAILS:
        return {"field": column(field)}
    params = {"field": mapping.DETAIL_PAIRS, "start": codec.detail_pair(key, "")}
    return {"script": {"source": _DETAIL_SCRIPT, "params": params}}


def _typed(value: Any, field: str) -> Any:
    kind = kind_of(field)
    if value is None:
        # A build that was stored before a flag existed lacks it.
        return DECLARED[field].default if kind is Kind.FLAG else None
    return from_millis(value) if kind is Kind.TIME else value
