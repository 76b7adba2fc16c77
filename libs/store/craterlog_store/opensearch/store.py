"""The store's interface, on OpenSearch."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from craterlog_core.errors import UnavailableError
from craterlog_core.records import Build, ClassifiedBuild
from craterlog_core.settings import load
from craterlog_store.conditions import Equals, Query
from craterlog_store.interface import Bucket, Rejection, Replaced, Store, growing_pages
from craterlog_store.opensearch import bulk, codec, counts, mapping
from craterlog_store.opensearch.client import PATIENT_S, Client
from craterlog_store.opensearch.documents import OpenSearchDocuments
from craterlog_store.opensearch.indexes import Indexes
from craterlog_store.opensearch.reading import MAX_PAGE, Hit, Reader
from craterlog_store.opensearch.replacing import replace_all
from craterlog_store.opensearch.rows import read_rows
from craterlog_store.opensearch.settings import OpenSearchSettings
from craterlog_store.opensearch.translate import to_dsl

_LATEST_FIRST = [{"received_at": "desc"}, {"id": "asc"}]
_BUILDS_PER_PAGE = 1000
# Sizes are read first: a fixed number of logs could be a few kilobytes or gigabytes.
_SIZES: dict[str, Any] = {"stored_fields": "_none_", "docvalue_fields": ["id", "log_bytes"]}
_DELETE_ROUNDS = 20
_MAY_BE_EMPTY = {"ignore_unavailable": "true"}


def open_opensearch(url: str, prefix: str, *, create: bool) -> "OpenSearchStore":
    """Connects with the `CRATERLOG_OPENSEARCH_` variables, and checks the stored format."""
    store = OpenSearchStore(url, prefix, load(OpenSearchSettings))
    try:
        store.indexes.check(create=create)
    except BaseException:
        store.close()
        raise
    return store


class OpenSearchStore(Store):
    def __init__(self, url: str, prefix: str, settings: OpenSearchSettings) -> None:
        self.names = mapping.Names(prefix)
        self.client = Client(url, settings)
        self.documents = OpenSearchDocuments(self.client, self.names)
        self.indexes = Indexes(self.client, self.names, self.documents, settings.max_indexes)
        self._builds = Reader(self.client, self.names.builds)

    @staticmethod
    def pack(classified: ClassifiedBuild) -> codec.Packed:
        return codec.pack(classified)

    def write(self, packed: Sequence[codec.Packed]) -> list[Rejection]:
        if not packed:
            return []
        indexes = self.indexes.prepare(dict.fromkeys(build.experiment for build in packed))
        return bulk.write_all(self.client, packed, indexes)

    def replace(self, builds: Iterable[ClassifiedBuild]) -> Replaced:
        packed = [self.pack(build) for build in builds]
        indexes = self.indexes.locate({build.experiment for build in packed})
        return replace_all(self.client, packed, indexes)

    def refresh(self) -> None:
        reply = self.client.call("POST", f"/{self.names.builds}/_refresh", params=_MAY_BE_EMPTY)
        if reply["_shards"]["failed"]:
            raise UnavailableError(f"{self.client.name} could not refresh {self.names.builds}")

    def get(self, build_id: str) -> Build | None:
        source = self._source(build_id, codec.BUILD_SOURCE)
        return None if source is None else codec.unpack_build(source)

    def log(self, build_id: str) -> bytes | None:
        source = self._source(build_id, ["id", mapping.LOG])
        return None if source is None else codec.unpack_log(source)

    def count(self, query: Query) -> int:
        return self._builds.count(to_dsl(query))

    def search(self, query: Query, limit: int, offset: int = 0) -> list[Build]:
        # `from` stops at 10,000, so pages are skipped by reading only their sort values.
        body: dict[str, Any] = {"query": to_dsl(query), "sort": _LATEST_FIRST}
        builds: list[Build] = []
        while len(builds) < limit:
            size = min(offset, MAX_PAGE) or min(limit - len(builds), _BUILDS_PER_PAGE)
            fetch = {"stored_fields": "_none_"} if offset else {"_source": codec.BUILD_SOURCE}
            hits = self._builds.search(body | fetch | {"size": size}).hits.hits
            if offset:
                offset -= size
            else:
                builds += [codec.unpack_build(hit["_source"]) for hit in hits]
            if len(hits) < size:
                break
            body["search_after"] = hits[-1]["sort"]
        return builds

    def scan(self, query: Query) -> Iterator[ClassifiedBuild]:
        for page in self._builds.scroll(
            {"query": to_dsl(query), "size": _BUILDS_PER_PAGE} | _SIZES
        ):
            yield from self._with_logs(page)

    def scan_latest(self, query: Query) -> Iterator[ClassifiedBuild]:
        body: dict[str, Any] = {"query": to_dsl(query), "sort": _LATEST_FIRST} | _SIZES
        for size in growing_pages():
            page = self._builds.search(body | {"size": size}).hits.hits
            yield from self._with_logs(page)
            if len(page) < size:
                return
            body["search_after"] = page[-1]["sort"]

    def exceeds(self, query: Query, builds: int) -> bool:
        body = {"query": to_dsl(query), "size": 0, "track_total_hits": builds + 1}
        return int(self._builds.search(body).hits.total.get("value", 0)) > builds

    def _with_logs(self, listed: list[Hit]) -> Iterator[ClassifiedBuild]:
        for batch in bulk.by_size(listed, lambda hit: hit["fields"]["log_bytes"][0]):
            ids = [hit["fields"]["id"][0] for hit in batch]
            sources = {hit["_source"]["id"]: hit["_source"] for hit in self._hits(ids, source=True)}
            for source in filter(None, map(sources.get, ids)):
                yield ClassifiedBuild(codec.unpack_build(source), codec.unpack_log(source))

    def rows(self, query: Query, fields: Sequence[str]) -> Iterator[tuple[Any, ...]]:
        return read_rows(self._builds, to_dsl(query), fields)

    def count_by(
        self, query: Query, fields: Sequence[str], limit: int | None = None
    ) -> list[Bucket]:
        return counts.count_by(self._builds, to_dsl(query), fields, limit)

    def _count_compiled(self, query: Query, names: Sequence[str]) -> dict[str, int]:
        return counts.count_compiled(self._builds, to_dsl(query), names)

    def delete(self, query: Query) -> int:
        self.refresh()
        removed = 0
        if isinstance(query, Equals) and query.field == "experiment":
            index = self.names.own_index(str(query.value))
            removed = Reader(self.client, index).count(to_dsl(query))
            self.indexes.drop(index)
        # A build that is replaced meanwhile is a conflict, and waits for the next round.
        for _ in range(_DELETE_ROUNDS):
            reply = self.client.call(
                "POST",
                f"/{self.names.builds}/_delete_by_query",
                {"query": to_dsl(query)},
                params=_MAY_BE_EMPTY | {"refresh": "true", "conflicts": "proceed"},
                timeout_s=PATIENT_S,
            )
            removed += int(reply["deleted"])
            if reply["failures"] or reply["timed_out"]:
                break
            if not reply["version_conflicts"]:
                return removed
            self.refresh()
        raise UnavailableError(f"{self.client.name} deleted only some of the builds")

    def revision(self) -> str:
        # OpenSearch answers this from its request cache until a refresh brings a change.
        total = {"sum": {"field": mapping.CHECKSUM}}
        page = self._builds.search({"size": 0, "track_total_hits": True, "aggs": {"sum": total}})
        checksum = page.aggregations.get("sum", {}).get("value", 0)
        return f"{page.hits.total.get('value', 0)}-{int(checksum):x}"

    def close(self) -> None:
        self.client.close()

    def _source(self, build_id: str, source: object) -> dict[str, Any] | None:
        return next((hit["_source"] for hit in self._hits([build_id], source)), None)

    def _hits(self, ids: list[str], source: object) -> list[Hit]:
        body = {"query": {"terms": {"id": ids}}, "size": len(ids), "_source": source}
        return self._builds.search(body).hits.hits
