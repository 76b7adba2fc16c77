"""Rows and counts from doc values, which spares the server from unpacking whole documents."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from craterlog_core.errors import QueryError
from craterlog_core.records import Build, from_millis
from craterlog_store.fields import DEPENDENCY, DETAILS, Kind, kind_of
from craterlog_store.interface import Bucket
from craterlog_store.opensearch import codec, mapping
from craterlog_store.opensearch.reading import MAX_PAGE, Reader
from craterlog_store.opensearch.translate import Dsl, column

_BY_CRATE = [{"crate_id": {"missing": "_first"}}]
# Doc values would give these sorted and without repeats, or not at all.
_ONLY_IN_SOURCE = {"evidence", "commands", "downloaded", "compiled"}
_WHOLE_BUILDS_PAGE = 500
_DETAIL_SCRIPT = """
for (String pair : doc[params.field]) {
  if (pair.startsWith(params.start)) { return pair.substring(params.start.length()); }
}
return null;
"""


class _Hit(Struct, gc=False):
    fields: dict[str, list[Any]] = {}


def rows(
    reader: Reader, query: Dsl, fields: Sequence[str], get: Callable[[str], Build | None]
) -> Iterator[tuple[Any, ...]]:
    """As `Store.rows`. `get` reads the few builds with a value too long for doc values."""
    body: Dsl = {"query": query, "sort": _BY_CRATE}
    if _ONLY_IN_SOURCE.intersection(fields):
        for page in reader.scroll(
            body | {"_source": codec.BUILD_SOURCE, "size": _WHOLE_BUILDS_PAGE}
        ):
            for hit in page:
                yield _row_of(codec.unpack_build(hit["_source"]), fields)
        return

    columns = [_column_reader(field) for field in fields]
    wanted = [
        {"field": name} | ({"format": "epoch_millis"} if kind_of(name) is Kind.TIME else {})
        for name in {mapping.OVERSIZED, *(name for name, _ in columns)}
    ]
    for page in reader.scroll(body | {"stored_fields": "_none_", "docvalue_fields": wanted}, _Hit):
        for hit in page:
            values = hit.fields
            if mapping.OVERSIZED in values and (build := get(values[mapping.OVERSIZED][0])):
                yield _row_of(build, fields)
            else:
                yield tuple([convert(values.get(name, ())) for name, convert in columns])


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


def _column_reader(field: str) -> tuple[str, Callable[[Sequence[Any]], Any]]:
    """The column to fetch, and how to turn a build's values in it into the field's value."""
    if field == "details":
        return mapping.DETAIL_PAIRS, codec.details_of
    if field.startswith(DETAILS):
        key = field.removeprefix(DETAILS)
        return mapping.DETAIL_PAIRS, lambda pairs: codec.details_of(pairs).get(key)
    if kind_of(field) is Kind.LIST:
        return field, tuple
    if kind_of(field) is Kind.TIME:
        return field, lambda values: from_millis(int(values[0])) if values else None
    return column(field), lambda values: values[0] if values else None


def _typed(value: Any, kind: Kind | None) -> Any:
    return from_millis(value) if kind is Kind.TIME and value is not None else value


def _row_of(build: Build, fields: Sequence[str]) -> tuple[Any, ...]:
    def value_of(field: str) -> Any:
        if field.startswith(DETAILS):
            return build.details.get(field.removeprefix(DETAILS))
        return codec.dependency_names(build) if field == DEPENDENCY else getattr(build, field)

    return tuple(map(value_of, fields))
