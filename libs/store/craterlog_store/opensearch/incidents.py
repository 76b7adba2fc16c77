"""Incidents as documents that people can search. They are copies: nothing reads them back."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from craterlog_store.opensearch.client import Client, Refusal, to_json
from craterlog_store.opensearch.mapping import BUILD_MAPPINGS, BUILD_SETTINGS, Names

_LIKE_A_BUILDS = {
    "host": (
        "id state rule kind unit severity per value values hosts held_by build_id experiment side"
        " toolchain crate cause fingerprint dependency"
    ),
    "received_at": "since opened_at fired_at resolved_at",
    "log_bytes": "builds total dependants",
    "title": "title summary resolution failure",
    "evidence": "evidence advice",
    "details": "details",
}
INCIDENT_MAPPINGS: dict[str, Any] = {
    # A field that a later release adds is kept, though not searched.
    "dynamic": "false",
    "properties": {
        name: BUILD_MAPPINGS["properties"][model]
        for model, names in _LIKE_A_BUILDS.items()
        for name in names.split()
    },
}


def incidents_alias(names: Names) -> str:
    return f"{names.prefix}-incidents"


class IncidentIndex:
    def __init__(self, client: Client, names: Names) -> None:
        self._client = client
        self._alias = incidents_alias(names)

    def create(self) -> None:
        """Makes the index, unless it is there."""
        settings = {
            "number_of_shards": "1",
            "analysis": BUILD_SETTINGS["analysis"],
            "query.default_field": ["title", "summary", "failure", "evidence"],
        }
        definition = {
            "settings": settings | self._client.settings.copies(),
            "mappings": INCIDENT_MAPPINGS,
            "aliases": {self._alias: {}},
        }
        self._client.create_index(f"{self._alias}-1", definition)

    def write(self, by_id: Mapping[str, object]) -> None:
        if not by_id:
            return
        lines = (line for id, one in by_id.items() for line in ({"index": {"_id": id}}, one))
        body = b"".join(to_json(line) + b"\n" for line in lines)
        # Without `require_alias`, OpenSearch would make the index itself and guess its mapping.
        params = {"require_alias": "true"}
        reply = self._client.call("POST", f"/{self._alias}/_bulk", body, params=params)
        for result in (item["index"] for item in reply["items"]):
            if "error" in result:
                raise self._client.error(Refusal.of(result["status"], result["error"]))

    def forget(self, resolved_before: datetime) -> None:
        query = {"query": {"range": {"resolved_at": {"lt": resolved_before}}}}
        path = f"/{self._alias}/_delete_by_query"
        self._client.call("POST", path, query, params={"conflicts": "proceed"})
