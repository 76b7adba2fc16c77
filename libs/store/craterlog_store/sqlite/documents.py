"""Small JSON documents in the `documents` table."""

import json
from collections.abc import Iterator
from secrets import token_hex
from typing import Any

from craterlog_store.interface import Document, Documents
from craterlog_store.sqlite.database import Database

_PAGE = 1000
_COLUMNS = "documents (kind, key, value, version) VALUES (:kind, :key, :value, :new)"
_AT_VERSION = "kind = :kind AND key = :key AND version = coalesce(:old, version)"


class SqliteDocuments(Documents):
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, kind: str, key: str) -> Document | None:
        return next(iter(self._select(kind, "=", key)), None)

    def scan(self, kind: str) -> Iterator[Document]:
        page = self._select(kind, ">=", "")
        while page:
            yield from page
            page = self._select(kind, ">", page[-1].key)

    def put(self, kind: str, key: str, value: Any) -> None:
        self._change(f"INSERT OR REPLACE INTO {_COLUMNS}", kind, key, value)

    def swap(self, kind: str, key: str, value: Any, version: str | None) -> str | None:
        if version is None:
            return self._change(f"INSERT OR IGNORE INTO {_COLUMNS}", kind, key, value)
        update = f"UPDATE documents SET value = :value, version = :new WHERE {_AT_VERSION}"
        return self._change(update, kind, key, value, version)

    def delete(self, kind: str, key: str, version: str | None = None) -> bool:
        return bool(
            self._change(f"DELETE FROM documents WHERE {_AT_VERSION}", kind, key, None, version)
        )

    def _select(self, kind: str, operator: str, key: str) -> list[Document]:
        with self._database.reading() as connection:
            rows = connection.execute(
                f"SELECT key, value, version FROM documents WHERE kind = ? AND key {operator} ?"
                f" ORDER BY key LIMIT {_PAGE}",
                (kind, key),
            )
            return [Document(key, json.loads(value), version) for key, value, version in rows]

    def _change(
        self, statement: str, kind: str, key: str, value: Any, old: str | None = None
    ) -> str | None:
        """The new version, if the statement changed a row."""
        # Random and not counted, so a document deleted and made again never repeats a version.
        new = token_hex(8)
        values = {"kind": kind, "key": key, "value": json.dumps(value), "old": old, "new": new}
        with self._database.writing() as connection:
            return new if connection.execute(statement, values).rowcount else None
