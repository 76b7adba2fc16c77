"""A few fields of every build, in the order of their crates.

OpenSearch is slow at both halves of that: it looks each field of each hit up by itself, and sorts
all that is left for each page. So a build's light fields are kept in one value, and are fetched
unsorted for one stretch of crates at a time.
"""

from binascii import a2b_base64
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from operator import attrgetter
from typing import Any

import msgspec

from craterlog_core.errors import QueryError
from craterlog_core.records import Build
from craterlog_store.fields import DEPENDENCY, DETAILS, kind_of
from craterlog_store.opensearch import codec, mapping
from craterlog_store.opensearch.reading import Reader
from craterlog_store.opensearch.translate import Dsl

Row = tuple[Any, ...]

BUILDS_PER_STRETCH = 8000
_SAMPLES_PER_STRETCH = 40
_STRETCHES_AHEAD = 3
_WHOLE_BUILDS_PER_PAGE = 500
_NO_CRATE = {"bool": {"must_not": {"exists": {"field": "crate_id"}}}}
_TYPES = {field.name: field.type for field in msgspec.structs.fields(Build)}


class _Fields(msgspec.Struct, gc=False):
    row: tuple[str]


class _Hit(msgspec.Struct, gc=False):
    fields: _Fields


def read_rows(reader: Reader, query: Dsl, fields: Sequence[str]) -> Iterator[Row]:
    """As `Store.rows`. A build that is written meanwhile appears once or not at all."""
    if unknown := [field for field in fields if not kind_of(field) and field != "details"]:
        raise QueryError(f"builds have no field {unknown[0]}")
    if fields and all(_stored_as(field) in mapping.ROW_FIELDS for field in fields):
        return _RowReader(reader, query, fields).read()
    return _from_whole_builds(reader, query, fields)


class _RowReader:
    def __init__(self, reader: Reader, query: Dsl, fields: Sequence[str]) -> None:
        self._reader = reader
        self._query = query
        self._fields = fields
        last = max(mapping.ROW_FIELDS.index(_stored_as(field)) for field in fields)
        typed = [(name, _TYPES[name]) for name in mapping.ROW_FIELDS[: last + 1]]
        start_of_row = msgspec.defstruct("StartOfRow", typed, array_like=True, gc=False)
        self._decode = msgspec.msgpack.Decoder(start_of_row).decode

    def read(self) -> Iterator[Row]:
        for page in self._pages(_NO_CRATE):
            yield from self._select(page)
        coming: deque[Future[Iterator[Row]]] = deque()
        with ThreadPoolExecutor(_STRETCHES_AHEAD, "craterlog-rows") as ahead:
            for start, end in pairwise([None, *self._boundaries(), None]):
                coming.append(ahead.submit(self._stretch, start, end))
                if len(coming) > _STRETCHES_AHEAD:
                    yield from coming.popleft().result()
            while coming:
                yield from coming.popleft().result()

    def _boundaries(self) -> list[str]:
        """Crate ids that part the builds about evenly. Low checksums make a fair sample."""
        below = mapping.CHECKSUMS * _SAMPLES_PER_STRETCH // BUILDS_PER_STRETCH
        sample = self._pages({"range": {mapping.CHECKSUM: {"lt": below}}})
        crate_ids = sorted(row.crate_id for page in sample for row in page if row.crate_id)
        return sorted(set(crate_ids[_SAMPLES_PER_STRETCH::_SAMPLES_PER_STRETCH]))

    def _stretch(self, start: str | None, end: str | None) -> Iterator[Row]:
        pages = self._pages({"range": {"crate_id": {"gte": start, "lt": end}}})
        rows = [row for page in pages for row in page]
        return self._select(sorted(rows, key=attrgetter("crate_id")))

    def _pages(self, within: Dsl) -> Iterator[list[Any]]:
        body = {
            "query": {"bool": {"filter": [self._query, within]}},
            "stored_fields": "_none_",
            "docvalue_fields": [mapping.ROW],
        }
        decode = self._decode
        for page in self._reader.scroll(body, _Hit):
            # OpenSearch leaves the padding off, and more than enough does no harm.
            yield [decode(a2b_base64(hit.fields.row[0] + "==")) for hit in page]

    def _select(self, rows: list[Any]) -> Iterator[Row]:
        columns: list[Iterable[Any]] = []
        for field in self._fields:
            column = map(attrgetter(_stored_as(field)), rows)
            key = field.removeprefix(DETAILS)
            columns.append(column if key == field else [found.get(key) for found in column])
        return zip(*columns, strict=True)


def _from_whole_builds(reader: Reader, query: Dsl, fields: Sequence[str]) -> Iterator[Row]:
    body = {
        "query": query,
        "sort": [{"crate_id": {"missing": "_first"}}],
        "_source": codec.BUILD_SOURCE,
        "size": _WHOLE_BUILDS_PER_PAGE,
    }
    for page in reader.scroll(body):
        for hit in page:
            build = codec.unpack_build(hit["_source"])
            yield tuple(_value_of(build, field) for field in fields)


def _stored_as(field: str) -> str:
    return "details" if field.startswith(DETAILS) else field


def _value_of(build: Build, field: str) -> Any:
    if field.startswith(DETAILS):
        return build.details.get(field.removeprefix(DETAILS))
    return codec.dependency_names(build) if field == DEPENDENCY else getattr(build, field)
