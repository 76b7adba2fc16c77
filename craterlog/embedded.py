"""The pipeline with no server: the same stages, called directly."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple, TypeVar

from craterlog.parallel import map_logs
from craterlog_classify.classifier import Classifier
from craterlog_classify.rules import load_rules
from craterlog_core.errors import InputError
from craterlog_core.records import BuildEvent, ClassifiedBuild, RawLog, now
from craterlog_ingest.facts import describe
from craterlog_store.conditions import where
from craterlog_store.interface import Store
from craterlog_triage.reconcile import Reported, add_to_live_builds, remove_doubles

T = TypeVar("T")
Finish = Callable[[Classifier, list[BuildEvent]], list[T]]

# Larger transactions write each index page fewer times; smaller ones lose less to a crash.
COMMIT_BYTES = 64 * 1024 * 1024
COMMIT_BUILDS = 5000
COMMIT_EVERY_S = 2


@dataclass
class Imported:
    """What an import stored."""

    builds: int = 0
    experiments: list[str | None] = field(default_factory=list)
    """In the order first seen. None stands for the logs that name no experiment."""


class _Packed(NamedTuple):
    experiment: str | None
    log_bytes: int
    reported: Reported | None
    document: Any


def classify_logs(
    logs: Iterable[RawLog], rule_files: Sequence[Path], finish: Finish[T]
) -> Iterator[T]:
    """What `finish` makes of the logs' events, in order. It must pickle, to run on every core."""
    work = partial(_ingested, Classifier(load_rules(rule_files)), finish)
    return map_logs(work, logs, lambda log: len(log.data))


def _ingested(classifier: Classifier, finish: Finish[T], logs: list[RawLog]) -> list[T]:
    at = now()
    return finish(classifier, [describe(log.data, log.origin, received_at=at) for log in logs])


def import_logs(
    logs: Iterable[RawLog],
    store: Store,
    rule_files: Sequence[Path] = (),
    on_problem: Callable[[InputError], None] = lambda _: None,
) -> Imported:
    """Classifies and stores finished logs. Each commit stands, so an import can be run again."""
    imported = Imported()
    experiments: dict[str | None, None] = {}
    pending: list[_Packed] = []
    pending_bytes, due = 0, monotonic() + COMMIT_EVERY_S

    def commit() -> None:
        rejected = store.write([packed.document for packed in pending])
        add_to_live_builds(store, (packed.reported for packed in pending))
        imported.builds += len(pending) - len(rejected)
        for build_id, reason in rejected:
            on_problem(InputError(f"build {build_id}", f"the store refused it: {reason}"))
        pending.clear()

    for packed in classify_logs(logs, rule_files, partial(_packed, store.pack)):
        experiments[packed.experiment] = None
        pending.append(packed)
        pending_bytes += packed.log_bytes
        if pending_bytes >= COMMIT_BYTES or len(pending) >= COMMIT_BUILDS or monotonic() > due:
            commit()
            pending_bytes, due = 0, monotonic() + COMMIT_EVERY_S
    if pending:
        commit()
    store.refresh()
    if filed_under := remove_doubles(store):
        store.refresh()
        if None in experiments:
            experiments |= dict.fromkeys(filed_under)
        if not store.count(where(experiment=None)):
            experiments.pop(None, None)
    imported.experiments = list(experiments)
    return imported


def _packed(
    pack: Callable[[ClassifiedBuild], Any], classifier: Classifier, events: list[BuildEvent]
) -> list[_Packed]:
    return [
        _Packed(build.experiment, len(log), Reported.of(build), pack(ClassifiedBuild(build, log)))
        for build, log in zip(classifier.classify_all(events), (e.log for e in events), strict=True)
    ]
