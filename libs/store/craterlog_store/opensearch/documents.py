"""Marks, alert state and other small values, in an index of their own."""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import msgspec

from craterlog_store.interface import Document, Documents
from craterlog_store.opensearch.client import Client, to_json
from craterlog_store.opensearch.mapping import Names
from craterlog_store.opensearch.reading import Reader

_CONFLICT = "version_conflict_engine_exception"


class OpenSearchDocuments(Documents):
    def __init__(self, client: Client, names: Names) -> None:
        self._client = client
        self._names = names

    def get(self, kind: str, key: str) -> Document | None:
        found = self._client.call("GET", self._path(kind, key), expect=[404])
        return _document(found) if found else None

    def scan(self, kind: str) -> Iterator[Document]:
        body = {"query": {"term": {"kind": kind}}, "seq_no_primary_term": True}
        pages = Reader(self._client, self._names.documents).scroll(body)
        found = (_document(hit) for page in pages for hit in page)
        # Sorted here, because a key may be longer than OpenSearch can sort by.
        return iter(sorted(found, key=lambda document: document.key))

    def put(self, kind: str, key: str, value: Any) -> None:
        self._write(kind, key, value, {})

    def swap(self, kind: str, key: str, value: Any, version: str | None) -> str | None:
        condition = {"op_type": "create"} if version is None else _only_at(version)
        return self._write(kind, key, value, condition)

    def delete(self, kind: str, key: str, version: str | None = None) -> bool:
        params = {"refresh": "true"} | ({} if version is None else _only_at(version))
        path = self._path(kind, key)
        return not self._client.send("DELETE", path, params=params, expect=[404, _CONFLICT]).refusal

    def _write(self, kind: str, key: str, value: Any, condition: dict[str, str]) -> str | None:
        # Without `require_alias`, OpenSearch would make the index itself and guess its mapping.
        params = {"refresh": "true", "require_alias": "true"} | condition
        path = self._path(kind, key)
        body = {"kind": kind, "key": key, "json": to_json(value).decode()}
        reply = self._client.send("PUT", path, body, params=params, expect=[404, _CONFLICT])
        if reply.refusal and reply.refusal.status == 404:
            definition = self._names.documents_definition(self._client.settings.copies())
            self._client.create_index(self._names.documents_index, definition)
            reply = self._client.send("PUT", path, body, params=params, expect=[_CONFLICT])
        return None if reply.refusal else _version(reply.body)

    def _path(self, kind: str, key: str) -> str:
        digest = blake2b(to_json([kind, key]), digest_size=16).hexdigest()
        return f"/{self._names.documents}/_doc/{digest}"


def _document(hit: dict[str, Any]) -> Document:
    source = hit["_source"]
    return Document(source["key"], msgspec.json.decode(source["json"]), _version(hit))


def _version(hit: dict[str, Any]) -> str:
    return f"{hit['_primary_term']}.{hit['_seq_no']}"


def _only_at(version: str) -> dict[str, str]:
    primary_term, _, seq_no = version.partition(".")
    return {"if_primary_term": primary_term, "if_seq_no": seq_no}
