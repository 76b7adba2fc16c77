"""The index patterns' attributes, generated from the mappings."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from craterlog_store.fields import DEPENDENCY
from craterlog_store.opensearch import mapping
from craterlog_store.opensearch.incidents import INCIDENT_MAPPINGS


class Pattern(NamedTuple):
    name: str
    """With the prefix, it is the index's alias and the pattern's id."""
    mappings: dict[str, Any]
    hidden: tuple[str, ...] = ()
    """Left out of every hit, to keep a page of 500 light. If indexed, they can be searched."""
    time_field: str = mapping.TIMESTAMP
    build_fields: tuple[str, ...] = ("id",)


_HEAVY = (
    mapping.LOG,
    mapping.EVIDENCE_LINES,
    mapping.ROOT_LIST,
    mapping.DETAIL_PAIRS,
    mapping.CHECKSUM,
    "commands",
    "downloaded",
    "compiled",
    DEPENDENCY,
)
_BOOKKEEPING = (mapping.MEMBERS, mapping.BUILD_IDS, mapping.CHECKSUM, mapping.WRITTEN_AT, "basis")

BUILDS = Pattern("builds", mapping.BUILD_MAPPINGS, _HEAVY)
CRATES = Pattern(
    "crates", mapping.CRATE_MAPPINGS, _BOOKKEEPING, build_fields=("id", "start_id", "end_id")
)
INCIDENTS = Pattern("incidents", INCIDENT_MAPPINGS, (), "opened_at", ("build_id",))
PATTERNS = (BUILDS, CRATES, INCIDENTS)

_TYPES = {
    "keyword": "string",
    "text": "string",
    "integer": "number",
    "long": "number",
    "double": "number",
    "boolean": "boolean",
    "date": "date",
}
# Discover expects these. `_source` is the column that it shows when none is chosen.
_META_FIELDS = {"_id": "string", "_index": "string", "_source": "_source"}


def fields(pattern: Pattern) -> list[dict[str, Any]]:
    meta = [_field(name, name, kind, doc_values=False) for name, kind in _META_FIELDS.items()]
    meta[-1]["searchable"] = False
    return meta + list(_searchable(pattern.mappings["properties"], ""))


def formats(pattern: Pattern, web_url: str | None) -> dict[str, Any]:
    """How fields are shown. With `web_url`, builds, groups and experiments link to their pages."""
    links = {
        "error_codes": "https://doc.rust-lang.org/error_codes/{{value}}.html",
        "culprit": "https://docs.rs/crate/{{value}}",
    }
    if web_url:
        pages = dict.fromkeys(pattern.build_fields, "builds")
        pages |= {"fingerprint": "groups", "experiment": "experiments"}
        links |= {field: f"{web_url}/{page}/{{{{value}}}}" for field, page in pages.items()}
    seconds = {"inputFormat": "seconds", "outputFormat": "asSeconds", "outputPrecision": 1}
    known = {
        **{
            field: {"id": "url", "params": {"urlTemplate": url, "labelTemplate": "{{value}}"}}
            for field, url in links.items()
        },
        "log_url": {"id": "url", "params": {"labelTemplate": "log"}},
        "duration_s": {"id": "duration", "params": seconds},
        "log_bytes": {"id": "bytes"},
        "memory_limit_bytes": {"id": "bytes"},
    }
    return {field: how for field, how in known.items() if field in pattern.mappings["properties"]}


def _searchable(properties: dict[str, Any], parent: str) -> Iterator[dict[str, Any]]:
    for short_name, mapped in sorted(properties.items()):
        name, kind = parent + short_name, mapped.get("type")
        yield from _searchable(mapped.get("properties", {}), f"{name}.")
        if kind in _TYPES and mapped.get("index", True):
            yield _field(name, kind, _TYPES[kind], doc_values=kind != "text")
        for variant in _searchable(mapped.get("fields", {}), f"{name}."):
            yield variant | {"subType": {"multi": {"parent": name}}}


def _field(name: str, mapped_type: str, shown_type: str, *, doc_values: bool) -> dict[str, Any]:
    return {
        "name": name,
        "type": shown_type,
        "esTypes": [mapped_type],
        "count": 0,
        "scripted": False,
        "searchable": True,
        "aggregatable": doc_values,
        "readFromDocValues": doc_values,
    }
