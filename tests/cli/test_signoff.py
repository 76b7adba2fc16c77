"""From a report to its sign-off, by the command and by the Python API."""

import msgspec
import pytest

import craterlog as api
from tests.support.cli import craterlog, craterlog_json
from tests.support.runs import PASSED, failed, put_run

MEANT = failed(fingerprint="v2-a", error_codes=("E0282",))
CRASH = failed("ice", fingerprint="v2-b")
TEST = failed("test-failed", "test", fingerprint="v2-c")
LIST = "https://lists.example/1"


def put_runs(store):
    put_run(store, {"a": (PASSED, MEANT), "b": (PASSED, failed("no-space")), "c": (PASSED, TEST)})
    put_run(store, {"b": (PASSED, CRASH)}, "pr-1-1")
    newer = {"toolchain": "1.96.0"}
    put_run(store, {"a": (PASSED, MEANT | newer), "b": (PASSED, newer)}, "pr-2")


def test_the_command_and_the_api_agree(store, store_address, store_options):
    put_runs(store)
    first = "--experiment", "pr-1", *store_options
    later = "--experiment", "pr-2", "--since", "pr-1", "--expect", "error_codes:E0282"
    craterlog("report", *first, "--rerun", "pr-1-1", "--remember")
    craterlog("mark", "v2-a", "v2-c", "flaky", *first)
    (report,) = craterlog_json("report", *later, *store_options)
    assert [(one["fingerprint"], one["state"]) for one in report["since"]] == [
        ("v2-a", "still"),
        ("v2-c", "not-retested"),
        ("v2-b", "gone"),
    ]
    assert (report["expected"]["matched"], report["expected"]["other"]) == (1, 0)
    assert report["groups"][0]["mark"] is None

    with api.Store(store_address[0], prefix=store_address[1]) as same:
        asked = {"since": "pr-1", "expect": "error_codes:E0282"}
        assert msgspec.json.decode(msgspec.json.encode(same.report("pr-2", **asked))) == report
        summary = craterlog("report", *later, "--summary", *store_options).out
        assert same.summary("pr-2", **asked) == summary
        assert same.retry_list("pr-1") == ["a", "b", "c"]
        assert same.skip_list("pr-1") == [
            "[crates]",
            "a = { skip = true } # flaky build",
            "c = { skip-tests = true } # flaky test",
        ]
        assert "start=1.94.0 end=beta " in same.craterbot_line("pr-1", LIST, end="beta")
        assert same.count_by("cause:ice", "crate")[0]["share_of_hits"] == 1

        same.mark("expected", query="cause:ice")
        assert same.clear_mark("v2-a", experiment="pr-1")
        assert [(mark.fingerprint, mark.only_in) for mark in same.marks()] == [
            ("v2-c", "pr-1"),
            ("v2-b", None),
        ]
        same.remember_reruns("pr-1")
        assert same.report("pr-1").reruns == []


@pytest.mark.parametrize(
    ("command", "code", "reason"),
    [
        ("report --experiment pr-1 --expect colour:red", 2, "colour"),
        ("report --experiment pr-1 --rerun pr-2 --remember", 2, "--since pr-1"),
        ("report --experiment pr-2 --since pr-1 --csv", 2, "cannot be used together"),
        ("mark v2-a v2-z expected", 1, "no group has the fingerprint v2-z"),
        ("mark v2-a v2-b expected --experiment pr-2", 1, "no group in pr-2"),
        ("mark v2-a v2-b", 2, "v2-b is no state"),
        ("mark v2-a --same-as v2-b --experiment pr-1", 2, "cannot be used together"),
        (f"retry-list --experiment pr-1 --craterbot {LIST} --end try#12", 2, "is no toolchain"),
    ],
)
def test_a_wrong_call_gets_one_line_and_changes_nothing(
    sqlite_store, tmp_path, command, code, reason
):
    put_runs(sqlite_store)
    done = craterlog(*command.split(), "--store", tmp_path / "store.db", code=code)
    assert (done.out, done.err.count("\n"), reason in done.err) == ("", 1, True)
    assert [*sqlite_store.documents.scan("mark"), *sqlite_store.documents.scan("reruns")] == []
