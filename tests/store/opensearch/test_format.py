"""What a released version wrote stays readable. The files in tests/formats are never rewritten."""

import json
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from craterlog_core.records import ClassifiedBuild
from craterlog_store.conditions import EVERYTHING
from craterlog_store.opening import open_store
from craterlog_store.opensearch.mapping import FORMAT, ROW_FIELDS
from craterlog_store.query import parse
from tests.support.stores import stored

FORMATS = Path(__file__).parents[2] / "formats"


def frozen(version, name, prefix):
    return (
        (FORMATS / f"v{version}/opensearch" / name).read_bytes().replace(b"PREFIX", prefix.encode())
    )


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_released_store_is_read_whole_and_written_to(version, opensearch, prefix, cluster_store):
    call = cluster_store.client.call
    definitions = json.loads(frozen(version, "definitions.json", prefix))
    call("PUT", f"/_index_template/{prefix}-builds", definitions["template"])
    for name, definition in definitions["indexes"].items():
        call("PUT", f"/{name}", definition)
    assert not call(
        "POST", "/_bulk", frozen(version, "bulk.ndjson", prefix), params={"refresh": "true"}
    )["errors"]
    expected = msgspec.json.Decoder(ClassifiedBuild).decode_lines(
        frozen(version, "expected.jsonl", prefix)
    )
    expected.sort(key=lambda classified: classified.build.crate_id or "")
    bare, full, compiled = (classified.build for classified in expected)

    def everything():
        return sorted(
            store.scan(EVERYTHING), key=lambda classified: classified.build.crate_id or ""
        )

    with open_store(opensearch, prefix) as store:
        assert everything() == expected
        rows = [
            tuple(getattr(build, field) for field in ROW_FIELDS) for build in (bare, full, compiled)
        ]
        assert list(store.rows(EVERYTHING, ROW_FIELDS)) == rows
        assert store.search(parse('"mismatched types" error_codes:E0308'), 9) == [compiled]
        assert store.search(parse("details.path:/var/lib/a=b dependency:zeta café"), 9) == [full]
        assert store.documents.get("note", "a/é").value == {"n": [1, None]}

        # Today's writes find the same indexes and ids, and rank as they did.
        outranked = replace(expected[1], build=replace(full, live=False))
        stored(store, [*expected, outranked])
        assert everything() == expected


def test_a_changed_mapping_comes_with_a_new_format(prefix, cluster_store):
    found = cluster_store.client.call("GET", f"/_index_template/{prefix}-builds")
    released = json.loads(frozen(FORMAT, "definitions.json", prefix))["template"]
    assert found["index_templates"][0]["index_template"]["template"] == released["template"]
