"""A fair result against an infrastructure failure, for one crate and toolchain."""

import shutil
from itertools import permutations
from pathlib import Path

import pytest
from msgspec.structs import replace

from craterlog_core.records import in_place_of
from craterlog_store.conditions import EVERYTHING
from craterlog_store.opening import open_store
from tests.support.logs import NOON, make_classified
from tests.support.records import CLASSIFIED
from tests.support.stores import HOUR, stored


def live(crate, cause, hours, **fields):
    return make_classified(crate, cause, live=True, finished_at=NOON + hours * HOUR, **fields)


@pytest.mark.parametrize("fair", [None, "compiler-error"])
def test_a_fair_result_wins_whatever_the_clocks_and_the_order_say(store, fair):
    results = [("no-space", 1), (fair, 0), ("oom", -1)]
    for number, order in enumerate(permutations(results)):
        for cause, hours in order:
            store.put([live(f"crate-{number}", cause, hours)])
    store.refresh()
    assert store.count_by(EVERYTHING, ["cause"]) == [((fair,), 6)]


def test_new_rules_can_turn_a_fair_result_into_an_infrastructure_failure(store):
    [old] = stored(store, [live("pebble", "linker-error", 0)])
    for cause in ("no-space", "agent-fault"):
        renewed = in_place_of(store.get(old.build.id), live("pebble", cause, 0).build)
        stored(store, [replace(old, build=renewed)])
        assert store.get(old.build.id).cause == cause


def test_a_fair_result_that_the_first_release_stored_beats_a_later_failure(tmp_path):
    released = Path(__file__).parents[1] / "formats/v1/sqlite/store.db"
    later = replace(CLASSIFIED.build, blame="infrastructure", finished_at=NOON + 9000 * HOUR)
    with open_store(shutil.copy(released, tmp_path)) as store:
        store.put([replace(CLASSIFIED, build=later)])
        assert store.get(later.id) == CLASSIFIED.build
