"""The versions that craterlog is tested on. docs/servers.md lists them."""

import os
from typing import NamedTuple


class Versions(NamedTuple):
    kafka: str
    opensearch: str
    opensearch_java: str | None = None
    """Set where the Java that comes with the package is too new for it."""


NEWEST = Versions(kafka="4.3.1", opensearch="3.5.0")
OLDEST = Versions(kafka="3.6.1", opensearch="2.19.1", opensearch_java="17")


def chosen_versions() -> Versions:
    """Return the newest, unless `CRATERLOG_TEST_SERVERS` is `oldest`."""
    return OLDEST if os.environ.get("CRATERLOG_TEST_SERVERS") == "oldest" else NEWEST
