"""Runs that are too large to judge, or to count, while a page waits."""

import threading

import pytest

from craterlog_core.errors import UnavailableError
from craterlog_triage import summaries
from craterlog_web import site
from craterlog_web.group_crates import MAX_JUDGED_BUILDS
from tests.support.cli import wait_until
from tests.support.logs import make_classified
from tests.support.stores import stored
from tests.support.web import MISMATCH, api, id_of, serving, small_run

CRATES = [f"crate{n:03}" for n in range(MAX_JUDGED_BUILDS + 1)]


def regressions(crates, **fields):
    return [
        make_classified(crate, cause, side=side, **fields if cause else {})
        for crate in crates
        for side, cause in (("start", None), ("end", "compiler-error"))
    ]


@pytest.fixture
def counting(monkeypatch):
    """Holds back every full count until it is set. Even a small run has its summary kept."""
    allowed = threading.Event()

    def count(*arguments):
        allowed.wait()
        return summaries.report_and_keep(*arguments)

    monkeypatch.setattr(summaries, "KEPT_FROM_CRATES", 1)
    monkeypatch.setattr(site, "report_and_keep", count)
    yield allowed
    allowed.set()


def test_a_group_is_paged_and_stepped_through_on_either_side_of_the_limit(store):
    def check(builds, crates):
        last_page = (len(crates) - 1) // 50 + 1
        members = api(client, f"/groups/{MISMATCH}", page=last_page)["members"]
        assert [member["crate"] for member in members] == crates[(last_page - 1) * 50 :]
        place = api(client, f"/builds/{id_of(builds, 'crate100', 'end')}")["about"]["group"]
        neighbours = place["previous"]["crate"], place["next"]["crate"]
        assert (place["number"], place["size"], *neighbours) == (
            101,
            len(crates),
            "crate099",
            "crate101",
        )

    with serving(store) as client:
        builds = stored(store, regressions(CRATES[:-1]))
        check(builds, CRATES[:-1])
        stored(store, regressions(CRATES[-1:]))
        check(builds, CRATES)


def test_a_section_is_paged_past_what_a_summary_holds(sqlite_store, counting):
    counting.set()
    stored(sqlite_store, [b for c in CRATES[:120] for b in regressions([c], fingerprint=c)])
    summaries.report_and_keep(sqlite_store, ["pr-1"])
    with serving(sqlite_store) as client:
        pages = [
            api(client, "/experiments/pr-1", section="compile-regression", page=page)["report"]
            for page in (1, 2, 3)
        ]
    assert [group["fingerprint"] for page in pages for group in page["groups"]] == CRATES[:120]


def test_a_page_says_that_it_is_counting_and_then_shows_the_run(sqlite_store, counting):
    stored(sqlite_store, small_run())
    with serving(sqlite_store, patience_s=0) as client:
        assert api(client, "/experiments/pr-1", 202) == {
            "error": "the builds are still being counted"
        }
        assert client.get("/experiments/pr-1").headers["refresh"] == "1"
        counting.set()
        wait_until(lambda: client.get("/experiments/pr-1").status_code == 200)


def test_a_kept_summary_is_shown_without_waiting_and_says_when_it_is_old(sqlite_store, counting):
    builds = stored(sqlite_store, regressions(CRATES))
    summaries.report_and_keep(sqlite_store, ["pr-1"])
    with serving(sqlite_store, patience_s=0) as client:

        def shown():
            view = api(client, "/experiments/pr-1")
            return view["report"]["crates"], view["current"]

        def number_in_group(crate):
            return api(client, f"/builds/{id_of(builds, crate, 'end')}")["about"]["group"]["number"]

        assert shown() == (len(CRATES), True)
        assert len(api(client, f"/groups/{MISMATCH}")["members"]) == 50
        stored(sqlite_store, regressions(["latecomer"], fingerprint="1-new"))
        assert shown() == (len(CRATES), False)
        assert api(client, "/groups/1-new")["members"][0]["crate"] == "latecomer"
        assert (number_in_group("crate007"), number_in_group("crate200")) == (8, None)
        counting.set()
        wait_until(lambda: shown() == (len(CRATES) + 1, True))
        assert number_in_group("crate200") == 201


def test_hits_are_shown_before_their_totals_are_counted(sqlite_store, counting, monkeypatch):
    stored(sqlite_store, small_run())
    count_by = sqlite_store.count_by
    monkeypatch.setattr(sqlite_store, "count_by", lambda *a: counting.wait() and count_by(*a))
    with serving(sqlite_store, patience_s=0) as client:
        found = api(client, "/search", q="crate:agate")
        assert (len(found["hits"]), found["totals"]) == (2, None)
        counting.set()
        assert wait_until(lambda: api(client, "/search", q="crate:agate")["totals"])["builds"] == 2


def test_a_store_that_stops_answering_is_named_but_not_to_probes(sqlite_store, monkeypatch):
    def fail(*_):
        raise UnavailableError("search.example does not answer")

    monkeypatch.setattr(sqlite_store, "count_by", fail)
    monkeypatch.setattr(sqlite_store.documents, "get", fail)
    with serving(sqlite_store) as client:
        for path in ("/experiments", "/fleet"):
            assert api(client, path, 503) == {"error": "search.example does not answer"}
        ready = client.get("/readyz")
        assert (ready.status_code, ready.text) == (503, "the store does not answer\n")
        assert client.get("/healthz").status_code == 200
