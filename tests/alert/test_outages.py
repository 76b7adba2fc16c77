"""What the built-in rules say of a host that the guard takes out, and of an agent's errors."""

from datetime import timedelta

import pytest

from craterlog_alert.config import load_rules
from craterlog_alert.formats import chat_text
from craterlog_core.errors import UsageError
from craterlog_core.machines import STRIKES
from tests.support.alerts import Scene

OUT, BACK = "fired host-out agent-1", "resolved host-out agent-1"


def add(scene, count, cause=None, *, host="agent-1", held=False, took_s=1, fast=timedelta()):
    """Builds that end two seconds from now, by a clock that may be fast."""
    scene.clock.advance(seconds=2)
    ended = scene.clock.now + fast
    scene.add(count, cause, host=host, held=held, finished_at=ended, duration_s=took_s)


def fall_sick(scene, **fields):
    add(scene, 16, "no-space", **fields)
    add(scene, STRIKES, "no-space", held=True, **fields)


@pytest.mark.parametrize("fast", [timedelta(), timedelta(hours=1)], ids=["true clock", "fast"])
def test_one_alert_says_that_a_host_is_out_and_one_that_it_is_back(store, tmp_path, fast):
    scene = Scene(store, tmp_path)
    fall_sick(scene, fast=fast)
    scene.run()
    add(scene, 1, took_s=600, fast=fast)
    for _ in range(9):
        add(scene, 1, "no-space", held=True, fast=fast)
        scene.run(2)
    assert scene.said() == [OUT]
    scene.run(6, lambda: add(scene, 5, fast=fast))
    assert scene.said() == [OUT, BACK]
    out, back = map(chat_text, scene.messages())
    assert "for host `agent-1`\nTaken out, with 4 crates saved so far, since " in out
    assert "cause `no-space`" in out
    assert "It is back and builds again, with 13 crates saved." in back


def test_a_host_that_vanishes_is_not_called_back(scene):
    add(scene, 30)
    fall_sick(scene)
    scene.run(20)
    assert scene.said() == [OUT, BACK]
    assert scene.messages()[-1].incident.resolution == (
        "Nothing has built there for 15 minutes, so it may be gone; 4 crates saved"
    )


def test_crates_that_were_held_without_the_host_going_out_fire_nothing(scene):
    for _ in range(3):
        add(scene, 1, "fetch-failed")
        add(scene, 7, "fetch-failed", held=True, took_s=20)
        add(scene, STRIKES - 1, "fetch-failed", held=True)
        scene.run()
        add(scene, 50)
    assert scene.said() == []


def test_a_host_that_is_out_does_not_silence_one_with_no_guard(scene):
    fall_sick(scene)
    add(scene, 30, "no-space", host="agent-2")
    scene.run()
    assert scene.said() == [OUT, "fired host-infrastructure agent-2"]


def test_a_whole_fleet_that_is_out_gives_a_few_messages(scene):
    for number in range(30):
        fall_sick(scene, host=f"agent-{number}")
    scene.run()
    summaries = [m.incident.situation.summary for m in scene.messages() if not m.incident.value]
    assert len(scene.messages()) == 7
    assert "Taken out, with 100 crates saved so far, across 25 further hosts" in summaries


def test_an_agents_error_alerts(store, tmp_path):
    scene = Scene(store, tmp_path)
    scene.add(10, "no-space", held=True, toolchain=None, source="agent-error:agent-1")
    scene.run()
    assert scene.said() == ["fired agent-error agent-1"]


def test_the_kind_takes_no_query(tmp_path):
    (tmp_path / "rules.toml").write_text('[[rule]]\nname = "host-out"\nquery = "cause:oom"')
    with pytest.raises(UsageError, match="`query` does not apply to the kind out"):
        load_rules(tmp_path / "rules.toml")
