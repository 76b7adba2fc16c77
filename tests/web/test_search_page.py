import csv
import html
import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest

import craterlog
from craterlog_store.conditions import where
from craterlog_web.search_box import is_line
from craterlog_web.views import search
from tests.support.logs import crater_log, make_classified
from tests.support.stores import stored
from tests.support.web import api, pair, serving, small_run

QUERIES = [
    "E0308", "kill_on_drop", "serde_json::from_str", "*", "types mismatched", "cuase:oom",
    '"mismatched types"', '"error: a, b" side:end', "cause:oom OR cause:timeout", "oom -linker",
    "duration_s:>600", "(cause:oom", "-blame:infrastructure", "mismatched OR types", "",
]  # fmt: skip
LINES = [
    "rust-lld: error: unable to find library -lgramophone", "--> src/lib.rs:92:30", "= note: a",
    "assertion `left == right` failed", "mismatched types", "Compiling moss v1.0.0", "^^^^",
    "[INFO] [stdout] cause:oom", "No space left on device (os error 28)", "thread 'a' panicked",
    'a "quotation', "cargo:warning=odd",
]  # fmt: skip


def test_the_box_tells_a_line_from_a_query(sqlite_store):
    hijacker = crater_log(output="[INFO] [stdout] cargo:warning=odd cause:oom OR cause:timeout\n")
    stored(sqlite_store, [*small_run(), make_classified("odd", log=hijacker)])
    assert [text for text in [*QUERIES, *LINES] if is_line(sqlite_store, text)] == LINES


def shown_lines(page):
    """For each hit, its build and the line that it opens at, and the text that is marked."""
    hits = re.findall(r'id="row-(\w+)" href="[^"]*#L(\d+)".*?<mark>(.*?)</mark>', page, re.S)
    return {build_id: (int(line), html.unescape(text)) for build_id, line, text in hits}


def test_the_first_evidence_of_every_labelled_failure_is_found_from_the_box(
    shared_data, store, store_address
):
    with craterlog.Store(store_address[0], prefix=store_address[1]) as importer:
        importer.triage(*(shared_data / "run").glob("*.tar.zst"))
    store.refresh()
    failures = [build for build in store.search(where(outcome="failed"), 1000) if build.evidence]
    assert len(failures) > 150
    with serving(store) as client:
        found = {}
        for text in {build.evidence[0].text for build in failures}:
            answer = client.get("/find", params={"q": text}, follow_redirects=True)
            assert answer.status_code == 200, text
            found[text] = shown_lines(answer.text)
            while later := re.search('rel="next" href="([^"]+)"', answer.text):
                answer = client.get(html.unescape(later[1]))
                found[text] |= shown_lines(answer.text)
    missed = []
    for build in failures:
        first = build.evidence[0]
        line, marked = found[first.text].get(build.id, (None, ""))
        if line != first.line or not first.text.startswith(marked.removesuffix("…")):
            missed.append((first, line, marked))
    assert missed == []


def test_a_line_keeps_its_query_through_the_box_the_facets_and_taking_one_off(sqlite_store):
    def asked(url):
        return parse_qs(urlsplit(html.unescape(str(url))).query)

    line = "error[E0308]: mismatched types"
    stored(sqlite_store, small_run())
    with serving(sqlite_store) as client:
        within = "outcome:failed -crate:agate"
        page = client.get("/find", params={"q": line, "within": within}, follow_redirects=True)
        assert asked(page.url) == {"line": [line], "q": [within]}
        totals = api(client, "/search", line=line, q=within)["totals"]
    assert (totals["builds"], totals["facets"]["side"]) == (4, {"end": 3, "start": 1})
    narrower = re.search('href="([^"]+)">start<', page.text)[1]
    assert asked(narrower) == {"line": [line], "q": [f"{within} side:start"]}
    wider = re.search('Take off -crate:agate" href="([^"]+)"', page.text)[1]
    assert asked(wider) == {"line": [line], "q": ["outcome:failed"]}


def test_a_name_offers_its_crate_and_its_dependants_however_it_is_spelled(store):
    user = make_classified("user", compiled=("a-b_c@1.0.0",))
    stored(store, [*pair("a-b_c"), user, make_classified("a-b")])
    with serving(store) as client:
        for typed in ("a_b-c", "crate:a-b-c"):
            assert api(client, "/search", q=typed)["offers"] == [
                {"field": "crate", "value": "a-b_c", "builds": 2},
                {"field": "dependency", "value": "a-b_c", "builds": 1},
            ]


def test_a_page_says_when_it_left_logs_unread_and_a_download_reads_them(sqlite_store, monkeypatch):
    monkeypatch.setattr(search, "MAX_LOGS_IN_VAIN", 5)
    old = make_classified("old", log=crater_log(output="[INFO] [stdout] <=>\n"))
    stored(sqlite_store, [old, *(make_classified(f"c{n}") for n in range(30))])
    with serving(sqlite_store) as client:
        view = api(client, "/search", line="<=>")
        assert (view["hits"], view["gave_up"]) == ([], True)
        assert "only the latest logs were read" in client.get("/search?line=<=>").text
        assert client.get("/search/download?line=<=>&format=crates").text == "old\n"


@pytest.mark.parametrize("asked", [{"q": "E0308"}, {"line": "error[E0308]: mismatched types"}])
def test_a_download_holds_every_hit(store, asked):
    names = [f"c{n:03}" for n in range(110)]
    failing = (pair(name, "compiler-error", "compiler-error", title="=1+1") for name in names)
    stored(store, [*(build for both in failing for build in both), *pair("passes")])
    with serving(store) as client:
        table, records, crates = (
            client.get("/search/download", params=asked | {"format": form}).text.splitlines()
            for form in ("csv", "jsonl", "crates")
        )
        assert client.get("/search/download?q=(").status_code == 400
    rows = list(csv.DictReader(table))
    assert [(row["crate"], row["title"]) for row in rows] == [
        (name, "'=1+1") for name in sorted(names * 2)
    ]
    assert sorted(json.loads(record)["id"] for record in records) == sorted(r["id"] for r in rows)
    assert crates == names
