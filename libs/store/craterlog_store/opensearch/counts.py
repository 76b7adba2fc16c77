"""Exact counts by the values of some fields."""

from collections.abc import Sequence
from typing import Any

from craterlog_core.errors import QueryError
from craterlog_core.records import from_millis
from craterlog_store.fields import DETAILS, Kind, kind_of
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
    kinds = {str(place): kind_of(field) for place, field in enumerate(fields)}
    composite: Dsl = {"size": MAX_PAGE, "sources": sources}
    buckets: list[Bucket] = []
    while True:
        page = reader.search({"query": query, "size": 0, "aggs": {"by": {"composite": composite}}})
        found = page.aggregations.get("by", {"buckets": []})
        for bucket in found["buckets"]:
            values = tuple(_typed(bucket["key"][place], kind) for place, kind in kinds.items())
            buckets.append(Bucket(values, bucket["doc_count"]))
        last = len(found["buckets"]) < MAX_PAGE
        if last or limit is not None:
            # Pages come in the order of their values, which a stable sort keeps among equals.
            buckets = sorted(buckets, key=lambda bucket: -bucket.builds)[:limit]
        if last:
            return buckets
        composite["after"] = found["after_key"]


def _values_source(field: str) -> Dsl:
    if field == "evidence":
        raise QueryError("builds cannot be counted by evidence")
    key = field.removeprefix(DETAILS)
    if key == field or key in mapping.CHARTED_DETAILS:
        return {"field": column(field)}
    params = {"field": mapping.DETAIL_PAIRS, "start": codec.detail_pair(key, "")}
    return {"script": {"source": _DETAIL_SCRIPT, "params": params}}


def _typed(value: Any, kind: Kind | None) -> Any:
    return from_millis(value) if kind is Kind.TIME and value is not None else value
