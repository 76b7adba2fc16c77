"""Writes that only replace builds that are still there.

OpenSearch takes no condition beside an external version. So we look before writing, and take back
any write that turns out to have made its build anew.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from craterlog_store.interface import Replaced
from craterlog_store.opensearch import bulk
from craterlog_store.opensearch.client import Client, Refusal, to_json
from craterlog_store.opensearch.codec import Packed

_REPLACED, _CREATED = 200, 201
_GONE_OR_WRITTEN_SINCE = (404, 409)


def replace_all(
    client: Client,
    builds: Sequence[Packed],
    indexes: Mapping[str | None, str],
    stored: list[Packed],
) -> Replaced:
    """Adds to `stored` the builds that took the place of others."""
    taken_back: set[str] = set()

    def take_back_new(batch: list[Packed], items: list[dict[str, Any]]) -> None:
        stored.extend(bulk.with_status(batch, items, _REPLACED))
        if new := [item for item in items if item["status"] == _CREATED]:
            taken_back.update(item["_id"] for item in new)
            _delete(client, new)

    sent, rejected = 0, []
    for batch in bulk.by_size(builds, lambda build: len(build.document)):
        there = _still_there(client, batch, indexes)
        rejected += bulk.write_all(client, there, indexes, take_back_new)
        sent += len(there)
    return Replaced(sent - len(taken_back) - len(rejected), rejected)


def _still_there(
    client: Client, builds: list[Packed], indexes: Mapping[str | None, str]
) -> list[Packed]:
    wanted = [{"_index": indexes[build.experiment], "_id": build.id} for build in builds]
    found = client.call("POST", "/_mget", {"docs": wanted}, params={"_source": "false"})["docs"]
    for document in found:
        # Only a status tells a passing failure, and these come with none.
        refusal = Refusal.of(503, document.get("error"))
        if refusal.kind not in ("", "index_not_found_exception"):
            raise client.error(refusal)
    return [build for build, document in zip(builds, found, strict=True) if document.get("found")]


def _delete(client: Client, items: list[dict[str, Any]]) -> None:
    actions = (
        {"_index": item["_index"], "_id": item["_id"]}
        | {"if_seq_no": item["_seq_no"], "if_primary_term": item["_primary_term"]}
        for item in items
    )
    body = b"".join(to_json({"delete": action}) + b"\n" for action in actions)
    for item in client.call("POST", "/_bulk", body)["items"]:
        status, error = item["delete"]["status"], item["delete"].get("error")
        if error and status not in _GONE_OR_WRITTEN_SINCE:
            raise client.error(Refusal.of(status, error))
