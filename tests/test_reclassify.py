import pytest
from msgspec.structs import replace

from craterlog import reclassify as stored
from craterlog_classify.classifier import Classifier
from craterlog_classify.rules import load_rules
from craterlog_core.records import ClassifiedBuild
from craterlog_store.conditions import EVERYTHING, where
from craterlog_triage.marks import get_mark, set_mark
from tests.support.classify import MOON_RULE, built_in, moon_error
from tests.support.logs import FINISHED, crater_log, make_classified


@pytest.fixture
def with_moon(tmp_path):
    (tmp_path / "moon.toml").write_text(MOON_RULE)
    return Classifier(load_rules([tmp_path / "moon.toml"]))


@pytest.fixture
def builds(store):
    """Two builds that the moon rule would change, and one that passed."""
    outputs = {"ash": moon_error("full"), "elm": moon_error("full"), "oak": FINISHED}
    made = [
        make_classified(name, log=crater_log(name, out), host="agent-7", live=True)
        for name, out in outputs.items()
    ]
    classified = [
        ClassifiedBuild(built_in().classify(stored.event_of(one)), one.log) for one in made
    ]
    store.put(classified)
    store.refresh()
    return classified


def test_builds_get_the_new_rules_and_keep_their_facts_logs_and_marks(store, builds, with_moon):
    ash = builds[0]
    mark = set_mark(store, ash.build.fingerprint, "expected", note="It will wane.")

    result = stored.reclassify(store, with_moon, EVERYTHING)

    assert result == stored.Reclassified(with_moon.rules.version, 3, changed=2, marks_carried=1)
    renewed = store.get(ash.build.id)
    assert (renewed.rule, renewed.host, store.log(renewed.id)) == ("moon", "agent-7", ash.log)
    assert get_mark(store, renewed.fingerprint) == replace(mark, fingerprint=renewed.fingerprint)
    assert store.count(where(cause="unknown")) == 0


def test_an_interrupted_run_is_finished_by_the_next(store, builds, with_moon, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(stored, "BATCH_BUILDS", 1)
    with pytest.raises(KeyboardInterrupt):
        stored.reclassify(store, with_moon, EVERYTHING, interrupt)
    store.refresh()

    assert [stored.reclassify(store, with_moon, EVERYTHING).builds for _ in range(2)] == [2, 0]
    assert store.count(where(rules_version=with_moon.rules.version)) == 3
