"""Brings stored builds up to the current rules."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from craterlog_classify.classifier import Classifier, event_of
from craterlog_core.batches import batches
from craterlog_core.records import Build
from craterlog_store.conditions import Equals, Not, Query, all_of
from craterlog_store.interface import Rejection, Store
from craterlog_triage.marks import carry_mark, read_marks

BATCH_BUILDS = 1000
BATCH_BYTES = 32 * 1024 * 1024


class Reclassified(Struct):
    rules_version: str
    builds: int = 0
    changed: int = 0
    """Those with another outcome, cause or fingerprint than before."""
    marks_carried: int = 0
    rejected: list[Rejection] = []


def stale(classifier: Classifier, within: Query) -> Query:
    """The builds that other rules have classified."""
    return all_of(within, Not(Equals("rules_version", classifier.rules.version)))


def reclassify(
    store: Store,
    classifier: Classifier,
    within: Query,
    on_progress: Callable[[int], None] = lambda builds: None,
) -> Reclassified:
    """Classify the stale builds again, and copy marks to their new fingerprints.

    Each batch is stored with the version of the rules, so a later call does only what is left.
    """
    result = Reclassified(classifier.rules.version)
    marks = read_marks(store)
    carried: set[tuple[str, str]] = set()
    outdated = store.scan(stale(classifier, within))
    for batch in batches(outdated, lambda build: len(build.log), BATCH_BYTES, BATCH_BUILDS):
        renewed = [replace(old, build=classifier.classify(event_of(old))) for old in batch]
        for old, new in zip(batch, renewed, strict=True):
            result.changed += _verdict(old.build) != _verdict(new.build)
            before, after = old.build.fingerprint, new.build.fingerprint
            if before in marks and after and before != after and (before, after) not in carried:
                carried.add((before, after))
                result.marks_carried += carry_mark(store, marks[before], after)
        replaced = store.replace(renewed)
        result.rejected += replaced.rejected
        result.builds += replaced.builds
        on_progress(len(renewed))
    store.refresh()
    return result


def _verdict(build: Build) -> tuple[str | None, ...]:
    return build.outcome, build.cause, build.fingerprint
