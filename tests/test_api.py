import doctest
from pathlib import Path

import pytest

import craterlog
from craterlog.embedded_sink import EmbeddedSink
from craterlog_classify.classifier import Classifier
from craterlog_classify.rules import load_rules
from craterlog_core.errors import UnavailableError
from craterlog_core.records import LogChunk, Origin
from craterlog_store.conditions import EVERYTHING
from tests.support.logs import COMPILE_ERROR, crater_log

ROOT = Path(__file__).parent.parent
LOG = crater_log(output=COMPILE_ERROR)


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs/python.md").read_text().replace("```", "")
    examples = doctest.DocTestParser().get_doctest(text, {}, "python.md", None, 0)
    failed, tried = doctest.DocTestRunner().run(examples)
    assert (failed, tried > 5) == (0, True)


def test_a_bad_source_is_raised_after_the_good_ones_are_stored(tmp_path):
    (tmp_path / "a.txt").write_bytes(LOG)
    with craterlog.Store(tmp_path / "a.db") as store:
        with pytest.raises(craterlog.InputError, match=r"gone\.txt: No such file"):
            store.triage(tmp_path / "gone.txt", tmp_path / "a.txt")
        [build] = store.search("E0308")
        assert store.log(build.id) == LOG


@pytest.mark.parametrize("page", [{"limit": -1}, {"offset": -1}])
def test_a_negative_page_is_refused(tmp_path, page):
    with (
        craterlog.Store(tmp_path / "a.db") as store,
        pytest.raises(craterlog.CraterlogError, match="cannot be negative"),
    ):
        store.search("*", **page)


def test_problems_can_be_taken_one_by_one(tmp_path):
    problems = []
    assert list(craterlog.explain(tmp_path / "a", tmp_path / "b", on_problem=problems.append)) == []
    assert [Path(problem.source).name for problem in problems] == ["a", "b"]


def test_the_embedded_sink_keeps_a_build_through_a_failed_write(sqlite_store, monkeypatch):
    def refuse(packed):
        raise UnavailableError("the disk is full")

    sink = EmbeddedSink(sqlite_store, Classifier(load_rules()))
    for position, data in enumerate([LOG[:500], LOG[500:]]):
        sink.send(
            LogChunk(
                stream_id="s",
                position=position,
                data=data,
                last=position == 1,
                origin=Origin(source="a"),
            )
        )
    with monkeypatch.context() as patch:
        patch.setattr(sqlite_store, "write", refuse)
        with pytest.raises(UnavailableError):
            sink.flush()
    sink.flush()
    assert [stored.log for stored in sqlite_store.scan(EVERYTHING)] == [LOG]
