"""From `--store` to a store."""

from pathlib import Path

from craterlog_store.interface import Store

DEFAULT_STORE = "craterlog.db"
DEFAULT_PREFIX = "craterlog"


def is_url(location: str | Path) -> bool:
    return str(location).lower().startswith(("http://", "https://"))


def open_store(
    location: str | Path = DEFAULT_STORE, prefix: str = DEFAULT_PREFIX, *, create: bool = False
) -> Store:
    """Opens a SQLite file or an OpenSearch URL.

    With `create`, a missing file or index template is made. Without it, a missing file is a
    StoreError, so that a mistyped path does not pass for an empty store.
    """
    if is_url(location):
        from craterlog_store.opensearch.store import open_opensearch

        return open_opensearch(str(location), prefix, create=create)

    from craterlog_store.sqlite.store import SqliteStore

    return SqliteStore(Path(location), create=create)
