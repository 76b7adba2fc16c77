"""The verdicts that a store keeps are those that its builds would be given afresh."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from craterlog_core.errors import QueryError
from craterlog_store.conditions import EVERYTHING, where
from craterlog_store.opening import open_store
from craterlog_store.query import parse
from tests.support.logs import NOON, make_classified
from tests.support.runs import INCOMPLETE, MISSING, PASSED, SKIPPED, failed, put_run
from tests.support.stores import crates_matching, stored
from tests.support.verdicts import check_kept_verdicts

ENDINGS = [
    PASSED,
    PASSED,
    SKIPPED,
    INCOMPLETE,
    failed(),
    failed(error_codes=("E0308",)),
    failed("test-failed", "test", details={"failed_tests": "a::b"}),
    failed("no-space", host="agent-2", details={"filesystem": "docker"}),
]
TOOLCHAINS = {"start": "1.0.0", "end": "2.0.0"}


@st.composite
def builds(draw):
    side = draw(st.sampled_from(["start", "end"]))
    fields = draw(st.sampled_from(ENDINGS)) | {
        "experiment": draw(st.sampled_from(["pr-1", "pr-1", "pr-1", "pr-2", None])),
        "toolchain": TOOLCHAINS[side],
        "side": draw(st.sampled_from([side, side, None])),
        "finished_at": NOON + timedelta(minutes=draw(st.integers(0, 2))),
    }
    build = make_classified(draw(st.sampled_from(["ash", "birch", "birch", None])), **fields)
    if draw(st.integers(0, 9)) == 9:
        return replace(build, build=replace(build.build, held=True, id=build.build.id[::-1]))
    return build


BATCH = st.lists(builds(), min_size=1, max_size=4)
REMOVED = st.sampled_from(["side:start", "crate:ash", "outcome:failed", "experiment:pr-2"])
STEP = st.one_of(
    st.tuples(st.sampled_from(["put", "put", "replace"]), BATCH),
    st.tuples(st.just("put"), BATCH),
    st.tuples(st.just("delete"), REMOVED.map(parse)),
)


def test_any_order_of_arrivals_replacements_and_removals(store, store_address):
    is_local = not str(store_address[0]).startswith("http")

    # Shrinking against a server would take minutes.
    @settings(max_examples=60 if is_local else 6, phases=Phase if is_local else [Phase.generate])
    @given(st.lists(STEP, min_size=3, max_size=7))
    def check(steps):
        store.delete(EVERYTHING)
        for method, argument in steps:
            getattr(store, method)(argument)
            if is_local:
                check_kept_verdicts(store)
        store.refresh()
        check_kept_verdicts(store)

    check()


def test_a_verdict_is_searched_with_words_and_fields(store):
    broke = failed(log=b"error: the kettle boiled over\n")
    crates = {
        "ash": (PASSED, broke),
        "birch": (PASSED, failed()),
        "cedar": (broke, broke),
        "elm": (broke, PASSED),
        "fir": (PASSED, MISSING),
        "oak": (PASSED, failed("no-space")),
    }
    put_run(store, crates)

    def found(query):
        return " ".join(crates_matching(store, parse(query)))

    assert found("verdict:regressed") == "ash ash birch birch"
    assert found("verdict:regressed kettle") == "ash"
    assert found("kettle -verdict:regressed") == "cedar cedar elm"
    assert found("side:end (verdict:fixed OR crate:cedar)") == "cedar elm"
    assert found("verdict:un* side:start") == "cedar fir oak"
    assert found("verdict:untested waiting:false") == "oak oak"
    assert found("waiting:true") == "fir"
    assert found("verdict:regressed experiment:pr-2") == found("verdict:changed") == ""
    assert store.count_by(parse("kettle"), ["verdict", "side"], 3) == [
        (("fixed", "start"), 1), (("regressed", "end"), 1), (("unchanged", "end"), 1),
    ]  # fmt: skip
    assert store.count_crates(where(waiting=False), ["gap", "cause"]) == [
        ((None, "compiler-error"), 4), (("no-space", "no-space"), 1),
    ]  # fmt: skip
    with pytest.raises(QueryError, match="words of a log"):
        store.count_crates(parse("kettle"))


def test_writers_that_race_for_the_same_crates_lose_nothing(store, store_address):
    names = [f"crate{number}" for number in range(60)]
    stored(store, [make_classified("first")])

    def write(side):
        ending = failed() if side == "end" else PASSED
        with open_store(*store_address) as own:
            for first in range(0, 60, 6):
                own.put(make_classified(n, side=side, **ending) for n in names[first : first + 6])

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, ["start", "end"]))
    store.refresh()
    assert dict(kept_as_they_are(store)) == {("regressed",): 60, ("untested",): 1}


def kept_as_they_are(store):
    """With nothing mended on the way."""
    if not hasattr(store, "crates"):
        return store.count_crates(EVERYTHING, ["verdict"])
    hits = store.crates.reader.search({"size": 100}).hits.hits
    return Counter((hit["_source"]["verdict"],) for hit in hits)
