"""A build and its crate are two writes, and a search by verdict is two reads."""

from unittest.mock import Mock

import pytest

from craterlog_core.errors import QueryError, StoreError, UnavailableError
from craterlog_store.opening import open_store
from craterlog_store.opensearch import by_verdict, catching_up, crates
from craterlog_store.query import parse
from tests.support.logs import make_classified
from tests.support.runs import MISSING, PASSED, failed, put_run
from tests.support.stores import crates_matching, stored
from tests.support.verdicts import check_kept_verdicts

RUN = {"ash": (PASSED, failed()), "birch": (PASSED, PASSED), "cedar": (PASSED, PASSED)}


def kept(store):
    """With nothing mended on the way."""
    store.refresh()
    hits = store.crates.reader.search({}).hits.hits
    return {hit["_source"]["crate"]: hit["_source"]["verdict"] for hit in hits}


def crash_between_the_writes(store, monkeypatch, run):
    with monkeypatch.context() as patch:
        patch.setattr(store.crates, "add", Mock(side_effect=UnavailableError("gone")))
        with pytest.raises(UnavailableError):
            put_run(store, run)


def test_after_a_crash_a_repeat_or_the_next_reader_mends_the_verdicts(cluster_store, monkeypatch):
    put_run(cluster_store, {"ash": (PASSED, MISSING)})
    crash_between_the_writes(cluster_store, monkeypatch, RUN)
    assert kept(cluster_store) == {"ash": "untested"}
    put_run(cluster_store, {"ash": (MISSING, failed())})
    assert kept(cluster_store) == {"ash": "regressed"}
    assert check_kept_verdicts(cluster_store) == {"regressed": 1, "unchanged": 2}


def test_a_large_run_that_is_being_written_is_mended_only_on_request(cluster_store, monkeypatch):
    monkeypatch.setattr(catching_up, "SMALL_RUN_CRATES", 0)
    put_run(cluster_store, {"ash": (PASSED, MISSING)})
    crash_between_the_writes(cluster_store, monkeypatch, RUN)
    cluster_store.refresh()
    assert cluster_store.count(parse("verdict:regressed")) == 0
    cluster_store.mend_verdicts()
    assert cluster_store.count(parse("verdict:regressed")) == 2


def test_an_interrupted_migration_is_finished_by_the_next_writer(
    cluster_store, opensearch, prefix, monkeypatch
):
    def send_once(actions):
        monkeypatch.setattr(cluster_store.crates, "_send", Mock(side_effect=StoreError("403")))
        return send(actions)

    put_run(cluster_store, RUN)
    cluster_store.client.call("DELETE", f"/{cluster_store.names.crates_index}")
    cluster_store.crates.create()
    send = cluster_store.crates._send
    monkeypatch.setattr(crates, "_CRATES_PER_BULK", 1)
    monkeypatch.setattr(cluster_store.crates, "_send", send_once)
    with pytest.raises(StoreError, match="run `craterlog setup`"):
        cluster_store.count(parse("verdict:regressed"))
    assert len(kept(cluster_store)) == 1
    with open_store(opensearch, prefix) as writer:
        stored(writer, [make_classified("elm")])
        assert len(kept(writer)) == 4


def test_a_common_verdict_is_found_by_leaving_out_the_others(cluster_store, monkeypatch):
    put_run(cluster_store, RUN)
    stored(cluster_store, [make_classified("held", held=True)])
    monkeypatch.setattr(by_verdict, "MANY_CRATES", 0)
    monkeypatch.setattr(by_verdict, "MAX_CRATES", 1)
    unchanged = parse("verdict:unchanged side:start")
    assert crates_matching(cluster_store, unchanged) == ["birch", "cedar"]
    monkeypatch.setattr(by_verdict, "MAX_CRATES", 0)
    with pytest.raises(QueryError, match="add experiment:NAME"):
        cluster_store.count(unchanged)
