"""What a released version wrote stays readable. The files in tests/formats are never rewritten."""

import json
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from craterlog_core.records import ClassifiedBuild
from craterlog_store.conditions import EVERYTHING
from craterlog_store.opening import open_store
from craterlog_store.opensearch.mapping import BUILD_MAPPINGS, FORMAT, ROW_FIELDS
from craterlog_store.query import parse
from tests.support.stores import check_new_fields_beside_old_builds, stored
from tests.support.verdicts import check_kept_verdicts

FORMATS = Path(__file__).parents[2] / "formats"
RELEASED = sorted(int(path.parent.name[1:]) for path in FORMATS.glob("v*/opensearch"))


def frozen(version, name, prefix):
    return (
        (FORMATS / f"v{version}/opensearch" / name).read_bytes().replace(b"PREFIX", prefix.encode())
    )


def restore(version, prefix, call):
    definitions = json.loads(frozen(version, "definitions.json", prefix))
    call("PUT", f"/_index_template/{prefix}-builds", definitions["template"])
    for name, definition in definitions["indexes"].items():
        call("PUT", f"/{name}", definition)
    assert not call(
        "POST", "/_bulk", frozen(version, "bulk.ndjson", prefix), params={"refresh": "true"}
    )["errors"]


@pytest.mark.parametrize("version", RELEASED)
def test_a_released_store_is_read_whole_and_written_to(version, opensearch, prefix, cluster_store):
    restore(version, prefix, cluster_store.client.call)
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
        assert check_kept_verdicts(store).total() == 3
        assert store.documents.get("note", "a/é").value == {"n": [1, None]}

        # Today's writes find the same indexes and ids, and rank as they did.
        outranked = replace(expected[1], build=replace(full, live=False))
        stored(store, [*expected, outranked])
        assert everything() == expected


def test_a_released_store_takes_the_new_fields_at_the_first_write(
    opensearch, prefix, cluster_store
):
    restore(1, prefix, cluster_store.client.call)
    with open_store(opensearch, prefix) as store:
        check_new_fields_beside_old_builds(store)


def test_setup_upgrades_every_index_and_keeps_an_operators_settings(
    opensearch, prefix, cluster_store
):
    call, path = cluster_store.client.call, f"/_index_template/{prefix}-builds"
    current = call("GET", path)["index_templates"][0]["index_template"]
    restore(1, prefix, call)
    edited = call("GET", path)["index_templates"][0]["index_template"]
    for template in (current, edited):
        template["template"]["settings"]["index"]["number_of_shards"] = "3"
    call("PUT", path, edited)

    open_store(opensearch, prefix, create=True).close()
    assert call("GET", path)["index_templates"][0]["index_template"] == current
    for index in call("GET", f"/{prefix}-builds/_mapping").values():
        assert index["mappings"]["_meta"] == {"craterlog_format": FORMAT}
        assert set(index["mappings"]["properties"]) == set(BUILD_MAPPINGS["properties"])


def test_a_changed_mapping_only_adds_fields_and_comes_with_a_new_format(prefix, cluster_store):
    found = cluster_store.client.call("GET", f"/_index_template/{prefix}-builds")
    today = found["index_templates"][0]["index_template"]["template"]
    released = json.loads(frozen(RELEASED[-1], "definitions.json", prefix))["template"]["template"]
    if FORMAT not in RELEASED:
        fields = today["mappings"]["properties"]
        today["mappings"]["properties"] = {f: fields[f] for f in released["mappings"]["properties"]}
        today["mappings"]["_meta"] = released["mappings"]["_meta"]
    assert today == released
