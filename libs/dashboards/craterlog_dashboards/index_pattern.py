"""The index pattern's attributes, generated from the mapping."""

from collections.abc import Iterator
from typing import Any

from craterlog_store.fields import DEPENDENCY
from craterlog_store.opensearch import mapping

# Left out of every hit, to keep a page of 500 light. Those that are indexed can still be searched.
HIDDEN = (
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


def fields() -> list[dict[str, Any]]:
    meta = [_field(name, name, kind, doc_values=False) for name, kind in _META_FIELDS.items()]
    meta[-1]["searchable"] = False
    return meta + list(_searchable(mapping.BUILD_MAPPINGS["properties"], ""))


def formats(web_url: str | None) -> dict[str, Any]:
    """How fields are shown. With `web_url`, builds, groups and experiments link to their pages."""
    links = {
        "error_codes": "https://doc.rust-lang.org/error_codes/{{value}}.html",
        "culprit": "https://docs.rs/crate/{{value}}",
    }
    if web_url:
        pages = {"id": "builds", "fingerprint": "groups", "experiment": "experiments"}
        links |= {field: f"{web_url}/{page}/{{{{value}}}}" for field, page in pages.items()}
    seconds = {"inputFormat": "seconds", "outputFormat": "asSeconds", "outputPrecision": 1}
    return {
        **{
            field: {"id": "url", "params": {"urlTemplate": url, "labelTemplate": "{{value}}"}}
            for field, url in links.items()
        },
        "log_url": {"id": "url", "params": {"labelTemplate": "log"}},
        "duration_s": {"id": "duration", "params": seconds},
        "log_bytes": {"id": "bytes"},
        "memory_limit_bytes": {"id": "bytes"},
    }


def _searchable(properties: dict[str, Any], parent: str) -> Iterator[dict[str, Any]]:
    for short_name, mapped in sorted(properties.items()):
        name, kind = parent + short_name, mapped.get("type")
        yield from _searchable(mapped.get("properties", {}), f"{name}.")
        if kind in _TYPES:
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
