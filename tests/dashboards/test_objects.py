"""What Dashboards' import takes on trust, and fails on only when a page is opened."""

import json
from itertools import product

import pytest

from craterlog_core.errors import UsageError
from craterlog_dashboards.objects import saved_objects
from tests.support.discover import Dql, on_pattern, query_of

OBJECTS = saved_objects("craterlog", "https://craterlog.example/ui/")
_COMMON = "title description version kibanaSavedObjectMeta"
# Dashboards' own mappings are strict, and allow these.
ATTRIBUTES = {
    "index-pattern": "title timeFieldName fields fieldFormatMap sourceFilters",
    "search": f"{_COMMON} hits columns sort",
    "visualization": f"{_COMMON} visState uiStateJSON",
    "dashboard": f"{_COMMON} hits panelsJSON optionsJSON refreshInterval timeRestore timeFrom timeTo",
}


def items(value):
    """Every key with its value, at any depth. Embedded JSON is parsed on the way."""
    if isinstance(value, list):
        for item in value:
            yield from items(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key.endswith("JSON") or key in (
                "visState",
                "fields",
                "fieldFormatMap",
                "sourceFilters",
            ):
                item = json.loads(item)
            yield key, item
            yield from items(item)


def test_each_object_has_its_types_attributes_and_an_id_of_its_own():
    for saved in OBJECTS:
        assert set(saved) == {"type", "id", "attributes", "references", "migrationVersion"}
        assert set(saved["attributes"]) == set(ATTRIBUTES[saved["type"]].split())
    ids = [saved["id"] for saved in OBJECTS + saved_objects("staging")]
    assert len(set(ids)) == len(ids)


def test_every_reference_is_used_and_resolves():
    known = {(saved["type"], saved["id"]) for saved in OBJECTS}
    for saved in OBJECTS:
        used = [value for key, value in items(saved["attributes"]) if key.endswith("RefName")]
        assert sorted(used) == sorted(reference["name"] for reference in saved["references"])
        assert {(r["type"], r["id"]) for r in saved["references"]} <= known
        assert bool(used) == (saved["type"] != "index-pattern")


@pytest.mark.parametrize(
    ("index", "among_aggregated"),
    [
        ("builds", {"details.filesystem", "fingerprint", "duration_s"}),
        ("crates", {"verdict", "gap", "roots"}),
        ("incidents", {"opened_at"}),
    ],
)
def test_every_field_is_in_the_pattern_and_fit_for_its_use(index, among_aggregated):
    first, *users = on_pattern(OBJECTS, index)
    pattern = first["attributes"]
    fields = {field["name"]: field for field in json.loads(pattern["fields"])}
    hidden = {source_filter["value"] for source_filter in json.loads(pattern["sourceFilters"])}
    shown, aggregated, named = set(), {pattern["timeFieldName"]}, set()
    for saved in users:
        named |= Dql(query_of(saved)).fields
        shown.update(saved["attributes"].get("columns", ()))
        aggregated.update(field for field, _ in saved["attributes"].get("sort", ()))
        for key, value in items(saved["attributes"]):
            if key in ("fieldName", "sortField"):
                aggregated.add(value)
            for agg in value if key == "aggs" else ():
                if "field" in agg["params"]:
                    (shown if agg["type"] == "top_hits" else aggregated).add(agg["params"]["field"])

    assert shown | aggregated | named | set(json.loads(pattern["fieldFormatMap"])) <= set(fields)
    assert among_aggregated <= aggregated
    assert [name for name in aggregated if not fields[name]["aggregatable"]] == []
    assert not shown & hidden


def test_panels_tile_the_grid():
    boards = [saved["attributes"] for saved in OBJECTS if saved["type"] == "dashboard"]
    assert len(boards) == 3
    for board in boards:
        panels = json.loads(board["panelsJSON"])
        assert all(panel["gridData"]["i"] == panel["panelIndex"] for panel in panels)
        cells = [
            cell
            for g in (panel["gridData"] for panel in panels)
            for cell in product(range(g["y"], g["y"] + g["h"]), range(g["x"], g["x"] + g["w"]))
        ]
        assert sorted(cells) == list(product(range(len(cells) // 48), range(48)))


def test_fields_link_to_the_web_pages_when_their_address_is_known():
    def links(pattern):
        formats = json.loads(pattern["fieldFormatMap"])
        return {
            f: formats[f]["params"]["urlTemplate"]
            for f in ("id", "fingerprint", "experiment")
            if f in formats
        }

    assert links(OBJECTS[0]["attributes"]) == {
        "id": "https://craterlog.example/ui/builds/{{value}}",
        "fingerprint": "https://craterlog.example/ui/groups/{{value}}",
        "experiment": "https://craterlog.example/ui/experiments/{{value}}",
    }
    assert links(saved_objects("craterlog")[0]["attributes"]) == {}
    for bad in ("javascript:alert(1)", "craterlog.example", "https://me:secret@craterlog.example"):
        with pytest.raises(UsageError):
            saved_objects("craterlog", bad)
