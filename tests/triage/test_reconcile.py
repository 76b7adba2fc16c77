"""A run that reaches one store by more than one route."""

import shutil

import pytest
from msgspec.structs import replace

from craterlog.embedded import import_logs
from craterlog_core.records import RawLog
from craterlog_sources.files import Reading
from craterlog_sources.reader import read_sources
from craterlog_store.conditions import EVERYTHING
from craterlog_triage.reconcile import Reported, add_to_live_builds
from tests.support.logs import make_build, make_classified
from tests.support.reports import report_files, write_files


@pytest.fixture
def report(tmp_path):
    files = report_files(report_url="https://reports.example/b/")
    files["config.json"] = files["config.json"].replace(b"beta-1.95", b"pr-1")  # as the logs say
    return write_files(tmp_path / "report", files)


def logs_of(source):
    return list(read_sources([str(source)], Reading(pytest.fail)))


def stored(store, *fields):
    return sorted(store.rows(EVERYTHING, ["id", *fields]))


def test_a_report_adds_what_it_knows_to_live_builds_and_they_keep_their_host(store, report):
    unknown = dict.fromkeys(["comparison", "log_url", "cap_lints"])
    live = [
        RawLog(log.data, replace(log.origin, live=True, host="agent-7", **unknown))
        for log in logs_of(report)
    ]
    import_logs(live, store)
    import_logs(logs_of(report), store)
    assert sorted(
        (build.crate, build.comparison, bool(build.log_url), build.cap_lints, build.host)
        for build in store.search(EVERYTHING, 10)
        if build.side == "end"
    ) == [
        ("pebble", "regressed", True, "forbid", "agent-7"),
        ("rocks/flint.rs", "prepare-fail", True, "forbid", "agent-7"),
    ]


def test_a_comparison_from_the_middle_of_a_run_is_not_added(sqlite_store):
    live = make_classified(live=True)
    sqlite_store.put([live])
    add_to_live_builds(sqlite_store, [Reported.of(make_build(comparison="unknown"))])
    assert sqlite_store.get(live.build.id) == live.build


@pytest.mark.parametrize("name", ["prepare-fail", "all"])
@pytest.mark.parametrize("archive_first", [False, True])
def test_one_of_a_reports_archives_adds_nothing_and_takes_nothing(
    store, report, tmp_path, name, archive_first
):
    alone = shutil.copy(report / f"logs-archives/{name}.tar.zst", tmp_path)
    for source in (alone, report) if archive_first else (report, alone):
        imported = import_logs(logs_of(source), store)
    assert imported.experiments == ["pr-1"]
    assert [row[1:] for row in stored(store, "experiment")] == [("pr-1",)] * 5
    assert all(all(row) for row in stored(store, "crater_result", "log_url"))


def test_another_failed_fetch_of_the_same_crate_is_no_double(sqlite_store, report, tmp_path):
    alone = shutil.copy(report / "logs-archives/prepare-fail.tar.zst", tmp_path)
    import_logs(logs_of(report), sqlite_store)
    other = [RawLog(log.data + b" again", log.origin) for log in logs_of(alone)]
    assert import_logs(other, sqlite_store).experiments == [None]
    assert sqlite_store.count(EVERYTHING) == 7
