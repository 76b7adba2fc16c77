"""The fields that a query can name, and how each one matches."""

from enum import Enum


class Kind(Enum):
    KEYWORD = "keyword"  # the whole value, case included
    LIST = "list"  # any one of several keywords
    TEXT = "text"  # a phrase anywhere in it, ignoring case
    FLAG = "flag"
    NUMBER = "number"
    TIME = "time"


DETAILS = "details."
# The name, or NAME@VERSION, of anything downloaded or compiled.
DEPENDENCY = "dependency"

_NAMES = {
    Kind.KEYWORD: "id source experiment crate_id crate version sha toolchain side mode host worker"
    " crater_result comparison log_url sandbox_image outcome cause blame phase culprit"
    " culprit_version fingerprint rule rules_version",
    Kind.LIST: f"error_codes commands downloaded compiled {DEPENDENCY}",
    Kind.TEXT: "title evidence advice",
    Kind.FLAG: "live complete truncated spurious",
    Kind.NUMBER: "duration_s attempts log_bytes memory_limit_bytes",
    Kind.TIME: "finished_at received_at",
}
FIELDS: dict[str, Kind] = {name: kind for kind, names in _NAMES.items() for name in names.split()}


def kind_of(field: str) -> Kind | None:
    """How a field matches, or None if builds have no such field. `details.KEY` is a keyword."""
    key = field.removeprefix(DETAILS)
    if key != field:
        return Kind.KEYWORD if key.isascii() and key.isidentifier() else None
    return FIELDS.get(field)
