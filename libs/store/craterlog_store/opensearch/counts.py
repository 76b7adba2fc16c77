"""Exact counts by the values of some fields."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from craterlog_core.errors import QueryError
from craterlog_core.records import from_millis
from craterlog_store.fields import DECLARED, DETAILS, Kind, kind_of
from craterlog_store.interface import Bucket
from craterlog_store.opensearch import codec, mapping
from craterlog_store.opensearch.reading import MAX_PAGE, Reader
from craterlog_store.opensearch.translate import Dsl, column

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
