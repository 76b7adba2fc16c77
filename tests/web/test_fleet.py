"""What the fleet page shows of the guard."""

import re
from datetime import timedelta
from html import unescape

from craterlog_core.machines import STRIKES
from craterlog_store.conditions import where
from tests.support.logs import NOON, make_classified
from tests.support.stores import stored
from tests.support.web import api, serving


def test_the_fleet_shows_who_is_out_what_was_held_and_the_suspects(store):
    def built(crate, host, seconds_ago, cause=None, **fields):
        at = NOON - timedelta(seconds=seconds_ago)
        times = {"received_at": at, "finished_at": at, "duration_s": 1}
        return make_classified(crate, cause, host=host, live=True, **times | fields)

    builds = [built("mended", "agent-1", 10)]
    for key, host in [("first", "agent-1"), ("second", "<b>agent-2")]:
        builds.append(built("hog", host, 200, "no-space", id=key))
        builds += [
            built(f"c{n}", host, 100, "no-space", held=True, id=f"{key}{n}") for n in range(STRIKES)
        ]
    builds.append(
        built(None, "agent-1", 50, "unknown", held=True, toolchain=None, experiment="pr-2")
    )
    stored(store, builds)
    with serving(store, clock=lambda: NOON) as client:
        view, page = api(client, "/fleet"), client.get("/fleet").text
        links = re.findall(r'href="/search([^"]+)">(?:held back|agent errors)', page)
        hits = [
            client.get(f"/api/v1/search{unescape(link)}").json()["totals"]["builds"]
            for link in links
        ]
        for held in store.search(where(held=True), 20):
            assert api(client, f"/builds/{held.id}")["about"]["verdict"] == "untested"
        api(client, "/experiments")
        api(client, "/experiments/pr-2")
    assert [
        (h["name"], h["out"], h["builds"], h["held"], h["agent_errors"]) for h in view["hosts"]
    ] == [
        ("<b>agent-2", True, 5, 4, 0),
        ("agent-1", False, 6, 4, 1),
    ]
    assert [(each["crate"], len(each["hosts"])) for each in view["suspects"]] == [("hog", 2)]
    assert hits == [4, 4, 1]
    assert "<b>" not in page
