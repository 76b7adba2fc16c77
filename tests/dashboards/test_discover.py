"""Requests shaped as Discover sends them, and links into it, on real OpenSearch."""

import json
import re
from datetime import timedelta, timezone
from urllib.parse import parse_qs, urlsplit

import prison
import pytest

from craterlog_core.records import Evidence
from craterlog_dashboards.links import discover_url
from craterlog_dashboards.objects import saved_objects
from craterlog_store.conditions import (
    EVERYTHING,
    And,
    Equals,
    Exists,
    Not,
    Or,
    Phrase,
    Prefix,
    Range,
    where,
)
from craterlog_store.opening import open_store
from craterlog_store.opensearch.incidents import IncidentIndex
from craterlog_store.query import parse
from tests.support.discover import Dashboards
from tests.support.logs import NOON, make_classified
from tests.support.servers import delete_indexes, new_prefix
from tests.support.stores import HOUR, crates_matching, full_build, stored

AWKWARD = [
    "plain", 'say "hi"', "back\\slash\\", "\\n", "it's !done!", "a&_g=(x)#?%20+", "*", "a or b", "not x",
    "(x):{y}<z>", "new\nline\ttab", "日本🦀", "master#64b7+rustflags=-Z x", "true",
]  # fmt: skip
LARGE_LOG = b"".join(b"[INFO] [stdout] line %d %b\n" % (n, b"-" * 500) for n in range(10_000))


@pytest.fixture(scope="module")
def filled(opensearch):
    evidence = (Evidence(7, "error: linking failed"), Evidence(8, "  = note: needle at the end"))
    prefix = new_prefix()
    with open_store(opensearch, prefix, create=True) as store:
        stored(store, [
            full_build(),
            make_classified("large", "linker-error", log=LARGE_LOG + b"Needle at the end", evidence=evidence),
            make_classified("late", host="plain", finished_at=NOON + HOUR + timedelta(milliseconds=1)),
            *(make_classified(f"c{n}", host=host, details={"path": host}) for n, host in enumerate(AWKWARD)),
        ])  # fmt: skip
        yield store
    delete_indexes(opensearch, prefix)


@pytest.fixture(scope="module")
def dashboards(filled):
    return Dashboards(filled.client, saved_objects(filled.names.prefix))


def crates(hits):
    return sorted(hit["_source"]["crate"] for hit in hits["hits"])


@pytest.mark.parametrize("pattern", ["builds", "crates", "incidents"])
def test_each_pattern_lists_fields_as_the_server_describes_them(filled, pattern):
    IncidentIndex(filled.client, filled.names).create()
    dashboards = Dashboards(filled.client, saved_objects(filled.names.prefix), pattern)
    path = f"/{dashboards.pattern['title']}/_field_caps"
    real = {
        name: (kind, about["aggregatable"])
        for name, kinds in filled.client.call("GET", path, params={"fields": "*"})["fields"].items()
        for kind, about in kinds.items()
        if about["searchable"] and not name.startswith("_")
    }
    assert real == {
        name: (*field["esTypes"], field["aggregatable"])
        for name, field in dashboards.fields.items()
        if not name.startswith("_")
    }


@pytest.mark.parametrize("dql", ['"needle at the END"', "needle", "needl*", 'text:"needle at"'])
def test_text_at_the_end_of_5_mib_is_found_in_a_light_hit(dashboards, dql):
    assert len(LARGE_LOG) > 5 * 1024 * 1024
    (hit,) = dashboards.discover(dql)["hits"]
    assert hit["_source"]["evidence"] == "error: linking failed\n  = note: needle at the end"
    assert len(json.dumps(hit)) < 1500


def test_a_match_in_the_evidence_is_highlighted(dashboards):
    (hit,) = dashboards.discover("evidence:linking")["hits"]
    assert hit["highlight"]["evidence"][0].startswith("error: @h@linking@/h@ failed")


def test_a_build_with_no_time_of_its_own_is_shown_when_it_arrived(dashboards):
    hits = dashboards.discover("crate:(large or late)", NOON.isoformat(), NOON.isoformat())
    assert crates(hits) == ["large"]


def state_in(url):
    return {
        key: prison.loads(text) for key, (text,) in parse_qs(urlsplit(url).fragment[1:]).items()
    }


def test_a_link_names_the_tenant_the_pattern_and_the_times():
    start = NOON.astimezone(timezone(HOUR))
    url = discover_url(
        "https://me:secret@osd.example/base/",
        where(cause="ice"),
        start,
        NOON + HOUR,
        prefix="p",
        tenant="a&b c",
    )
    assert url.startswith(
        "https://osd.example/base/app/data-explorer/discover?security_tenant=a%26b%20c#?_a="
    )
    state = state_in(url)
    assert state["_a"]["metadata"] == {
        "indexPattern": saved_objects("p")[0]["id"],
        "view": "discover",
    }
    assert state["_g"] == {
        "time": {"from": "2026-03-01T12:00:00.000Z", "to": "2026-03-01T13:00:00.000Z"}
    }
    assert state["_q"] == {"filters": [], "query": {"language": "kuery", "query": 'cause:"ice"'}}


def test_a_link_opens_the_builds_that_the_store_finds(filled, dashboards):
    queries = [
        *(Equals(field, value) for value in AWKWARD for field in ("host", "details.path")),
        *(Prefix("host", value[:-1]) for value in AWKWARD if len(value) > 1),
        *map(parse, [
            "dependency:zeta", "-dependency:grit-sys@1.0.4 cause:*", "live:true", 'title:"space left"',
            "(cause:no-space OR needle) -crate:large", "duration_s:>12", "attempts:3",
        ]),
        EVERYTHING, Or(()), Not(Not(Exists("cause"))), Exists("details.x"), Prefix("host", ""),
        Phrase("at the end"), Range("duration_s"), Range("finished_at", NOON - HOUR, NOON),
        And((Or((where(crate="c0"), where(crate="c1"))), where(host="plain"))),
    ]  # fmt: skip
    for query in queries:
        url = discover_url("http://osd.example", query, NOON - HOUR, NOON + HOUR, prefix="p")
        # Nothing in it can end a link in Markdown, in Slack or in a terminal.
        assert re.fullmatch(r"[\w%.~:,/#?&=-]+", url, re.ASCII)
        state = state_in(url)
        times = state["_g"]["time"]
        hits = dashboards.discover(state["_q"]["query"]["query"], times["from"], times["to"])
        expected = [crate for crate in crates_matching(filled, query) if crate != "late"]
        assert crates(hits) == expected, query
