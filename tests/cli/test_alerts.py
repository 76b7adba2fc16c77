from datetime import timedelta

import pytest

from craterlog_core.records import now
from tests.support.alerts import SECRET_PATH, Hook, Scene
from tests.support.cli import craterlog, craterlog_json


@pytest.fixture
def scene(sqlite_store, tmp_path):
    scene = Scene(sqlite_store, tmp_path, now=now() - timedelta(minutes=2))
    scene.add(10, "no-space", host="agent-\x1b[2J[red]")
    scene.run()
    return scene


@pytest.fixture
def store_option(scene, tmp_path):
    return ["--store", tmp_path / "store.db"]


def test_alerts_lists_incidents_with_their_deliveries(store_option):
    listing = craterlog("alerts", *store_option).out
    assert listing.startswith("1 open incident, 1 undelivered message. The alert service last ran")
    assert "agent-\\x1b[2J[red]" in listing
    [incident] = craterlog_json("alerts", "list", *store_option)
    assert (incident["state"], incident["rule"]) == ("firing", "host-infrastructure")
    assert [(d["type"], d["receiver"], d["state"]) for d in incident["deliveries"]] == [
        ("alert.fired", "webhook", "pending")
    ]


def test_a_silence_needs_an_end_and_can_be_ended_early(scene, store_option):
    assert "needs one end" in craterlog("alerts", "silence", *store_option, code=2).err
    past = craterlog("alerts", "silence", "--until", "2020-01-01", *store_option, code=2)
    assert "in the past" in past.err

    done = craterlog("alerts", "silence", "--for", "2h", "--rule", "hots", *store_option)
    assert "has no rule hots" in done.err
    [silence] = scene.state.active_silences(now() + timedelta(hours=1))
    assert (silence.id, silence.rule) == (done.out.strip(), "hots")
    craterlog("alerts", "unsilence", silence.id, *store_option)
    assert scene.state.active_silences(now()) == []


def test_a_test_message_reports_each_receiver_by_name():
    with Hook() as good, Hook(403) as bad:
        webhooks = ["--webhook", good.url, "--webhook", bad.url, "--webhook-format", "slack"]
        done = craterlog("alerts", "test", *webhooks, code=1)
    assert done.out == "webhook: delivered as slack\n"
    assert done.err == "craterlog: webhook-2: HTTP 403 Forbidden\n"
    assert good.requests[0].json["text"].startswith("*Test: A message from craterlog*")


def test_try_shows_what_a_draft_would_have_fired(scene, store_option, tmp_path):
    scene.add(3, "oom", live=False)
    draft = tmp_path / "draft.toml"
    draft.write_text('[[rule]]\nname = "oom"\nkind = "count"\nquery = "cause:oom"\nmin_builds = 3')
    command = ["alerts", "try", "oom", "--alert-rules", draft, *store_option]
    assert craterlog(*command).out.startswith("0 incidents would have fired on 10 builds")
    [incident] = craterlog_json(*command, "--imported")
    assert (incident["rule"], incident["summary"]) == ("oom", "3 builds in 10 minutes")


def test_the_service_refuses_a_bad_rule_file_at_start(tmp_path):
    (tmp_path / "bad.toml").write_text('[[rule]]\nname = "disks"\nkind = "share"')
    options = ["--alert-rules", "bad.toml", "--webhook", f"http://127.0.0.1:9{SECRET_PATH}"]
    done = craterlog("run", "alert", *options, cwd=tmp_path, code=2)
    assert done.err == (
        "craterlog: bad.toml: rule disks: `share` must be a fraction below 1, such as 0.2 for 20%\n"
    )
