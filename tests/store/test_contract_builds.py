"""What every store does with builds that are put, replaced and deleted."""

import pickle
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import fields, replace

from craterlog_core.records import Build
from craterlog_store.conditions import EVERYTHING, Phrase, where
from craterlog_store.opening import open_store
from tests.support.cli import wait_until
from tests.support.logs import NOON, make_classified
from tests.support.stores import HOUR, bare_build, crates_matching, full_build, stored


def test_an_empty_store_answers_everything_with_nothing(store):
    assert store.put([]) == []
    store.refresh()
    assert (store.get("a"), store.log("a"), store.count(EVERYTHING)) == (None, None, 0)
    assert store.search(EVERYTHING, 10) == list(store.scan(EVERYTHING)) == []
    assert list(store.rows(EVERYTHING, ["id"])) == store.count_by(EVERYTHING, ["cause"]) == []
    assert store.delete(EVERYTHING) == store.delete(where(experiment="pr-1")) == 0
    assert store.revision() == store.revision()


def test_the_full_build_leaves_no_field_untried():
    build = full_build().build
    assert [f.name for f in fields(Build) if getattr(build, f.name) in (f.default, {})] == []


def test_builds_and_logs_come_back_whole_from_another_connection(store, store_address):
    noise = random.Random(1).randbytes(2 * 1024 * 1024)
    large = noise + b"\n" + b"x" * 40_000 + b"\n[INFO] again" * 250_000 + b"\nthe very end"
    odd_keys = {"": "1", "a.b": "2", "a": "3", "k=v%20": "4", "filesystem.x": "5", "é": "6"}
    builds = [
        full_build(),
        bare_build(),
        make_classified("large", log=large),
        make_classified("keys", "unknown", details=odd_keys),
        make_classified("named", experiment='../*,"Ünï" #?\\ ' + "x" * 300),
    ]
    stored(store, builds)

    with open_store(*store_address) as other:
        assert [other.get(c.build.id) for c in builds] == [c.build for c in builds]
        assert all(other.log(c.build.id) == c.log for c in builds)
        assert {c.build.id: c for c in other.scan(EVERYTHING)} == {c.build.id: c for c in builds}
        assert crates_matching(other, Phrase("the very end")) == ["large"]
        assert crates_matching(other, where(experiment=builds[-1].build.experiment)) == ["named"]
        assert [other.get(odd) for odd in ("", "*", "../_search", "x" * 40_000)] == [None] * 4


def test_the_better_result_stays_in_whichever_order_they_come(store):
    contests = {
        "whole": ({"complete": True}, {"complete": False, "live": True, "finished_at": NOON + HOUR}),
        "live": ({"live": True}, {"live": False, "finished_at": NOON + HOUR}),
        "finished": ({"finished_at": NOON + HOUR}, {"finished_at": NOON, "received_at": NOON + 2 * HOUR}),
        "received": ({"received_at": NOON + HOUR}, {}),
    }  # fmt: skip
    first, second = [], []
    for name, (better, worse) in contests.items():
        for order in (1, -1):
            for together in (True, False):
                crate = f"{name}{order}{together}"
                one, other = [
                    make_classified(crate, log=b"winner", **better),
                    make_classified(crate, log=b"loser", **worse),
                ][::order]
                first.append(one)
                (first if together else second).append(other)
    stored(store, first)
    stored(store, second)

    assert [classified.log for classified in store.scan(EVERYTHING)] == [b"winner"] * 16
    assert (store.count(Phrase("winner")), store.count(Phrase("loser"))) == (16, 0)


def test_among_equals_the_last_stays_and_repeats_are_invisible(store):
    old, middle, new = (make_classified(cause=cause) for cause in ("unknown", "oom", "ice"))
    stored(store, [old])
    stored(store, [middle, new])
    stored(store, [new])
    assert list(store.scan(EVERYTHING)) == [new]
    assert store.count_by(EVERYTHING, ["cause"]) == [(("ice",), 1)]


def test_one_id_under_two_experiments_is_one_build(store):
    stored(store, [make_classified(None, experiment="pr-1")])
    (last,) = stored(store, [make_classified(None, experiment="pr-2")])
    assert list(store.scan(EVERYTHING)) == [last]


def test_packing_needs_no_connection_and_survives_pickling(store):
    build = full_build()
    pack = pickle.loads(pickle.dumps(type(store).pack))
    assert store.write([pickle.loads(pickle.dumps(pack(build)))]) == []
    assert wait_until(lambda: store.get(build.build.id)) == build.build  # with no refresh


def test_builds_may_be_replaced_during_a_scan(store):
    stored(store, [make_classified(f"c{n}", "unknown") for n in range(1200)])
    seen = []
    for classified in store.scan(where(cause="unknown")):
        seen.append(replace(classified, build=replace(classified.build, cause="oom")))
        if len(seen) % 400 == 0:
            assert store.replace(seen[-400:]) == (400, [])
            store.refresh()
    assert len({classified.build.id for classified in seen}) == len(seen) == 1200
    assert store.count_by(EVERYTHING, ["cause"]) == [(("oom",), 1200)]


@pytest.mark.parametrize("query", [where(experiment="pr-1"), Phrase("doomed")], ids=["run", "text"])
def test_deleted_builds_are_gone_until_they_are_put_again(store, query):
    doomed = [make_classified(crate, log=b"doomed") for crate in ("a", "b", None)]
    kept = make_classified("a", experiment="pr-10")
    stored(store, [*doomed, kept])
    store.documents.put("mark", "1-ice", "filed")

    assert store.delete(query) == 3
    assert list(store.scan(EVERYTHING)) == [kept]
    assert (store.log(doomed[0].build.id), store.count(Phrase("doomed"))) == (None, 0)
    assert store.documents.get("mark", "1-ice").value == "filed"

    stored(store, doomed)
    assert store.count(EVERYTHING) == 4


@pytest.mark.parametrize("query", [where(experiment="pr-1"), Phrase("doomed")], ids=["run", "text"])
def test_replacing_brings_no_deleted_build_back(store, query):
    doomed = [make_classified(crate, log=b"doomed") for crate in ("a", "b", None)]
    read = stored(store, [*doomed, make_classified("a", experiment="pr-10")])
    store.delete(query)
    renewed = [replace(one, build=replace(one.build, cause="oom")) for one in read]
    assert (store.replace(renewed), store.replace([])) == ((1, []), (0, []))
    store.refresh()
    assert list(store.scan(EVERYTHING)) == renewed[3:]

    # Replacing leaves its precedence as it was, so an equal that comes later still wins.
    assert list(store.scan(EVERYTHING)) != stored(store, read[3:]) == list(store.scan(EVERYTHING))


def test_a_replaced_build_is_found_by_the_log_that_it_has_now(store):
    same, other = stored(store, [make_classified(crate, log=b"before") for crate in ("a", "b")])
    store.replace([same, replace(other, log=b"after")])
    store.refresh()
    found = [[one.crate for one in store.search(Phrase(word), 9)] for word in ("before", "after")]
    assert found == [["a"], ["b"]]


def test_deleting_beside_replacing_leaves_nothing(store):
    builds = stored(
        store, [make_classified(f"c{n}", experiment=None, log=b"%d" % n) for n in range(300)]
    )
    started = threading.Event()

    def replace_until_gone():
        for _ in range(10):
            started.set()
            if not store.replace(builds).builds:
                return

    with ThreadPoolExecutor(1) as thread:
        replacing = thread.submit(replace_until_gone)
        started.wait()
        store.delete(EVERYTHING)
        replacing.result()
    store.refresh()
    assert store.count(EVERYTHING) == 0


def test_the_revision_changes_with_the_builds_and_only_then(store):
    revisions = [store.revision()]
    for build in (make_classified(cause="oom"), make_classified(cause="ice"), make_classified("b")):
        stored(store, [build])
        revisions.append(store.revision())
    store.delete(where(crate="pebble"))
    revisions.append(store.revision())
    assert len(set(revisions)) == 5

    store.documents.put("mark", "1-ice", "filed")
    store.refresh()
    assert store.revision() == revisions[-1]


def test_threads_share_a_store(store):
    def write_and_read(thread):
        stored(store, [make_classified(f"c{n}", host=f"h{thread}") for n in range(20)])
        return store.count(EVERYTHING)

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(write_and_read, range(4))) == [20] * 4
