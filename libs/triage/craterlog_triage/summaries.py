"""Reports cut down to what a page shows, and kept in the store so that the page opens at once.

A kept summary only saves time. Without it, or where the store cannot be written, all still works.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from craterlog_core.errors import CraterlogError
from craterlog_store.interface import Document, Store
from craterlog_triage.model import Group, Report
from craterlog_triage.regrouping import read_decisions
from craterlog_triage.report import (
    apply_marks,
    count_report,
)

NAMES_IN_SUMMARY = 50
_NAMES_A_VERSION = 5
# A smaller run is counted afresh in well under a second.
KEPT_FROM_CRATES = 5000
_KIND = "summary"
# Raise it when the same builds would give another report, so that old summaries are not used.
_EDITION = 3


class Kept(NamedTuple):
    summary: Report
    current: bool
    """False if any build was stored or removed since, or groups were joined or split."""


def summarise(report: Report) -> Report:
    """The same counts, with only the groups that have evidence, and only their first crates."""
    most = NAMES_IN_SUMMARY
    return replace(
        report,
        groups=[abridged(group) for group in report.groups if group.example.source is not None],
        disagreements=[replace(item, crates=item.crates[:most]) for item in report.disagreements],
    )


def abridged(group: Group) -> Group:
    """A copy that names only the first of its crates, culprits and roots."""
    most = NAMES_IN_SUMMARY
    roots = [
        replace(
            root, broken=[replace(one, names=one.names[:_NAMES_A_VERSION]) for one in root.broken]
        )
        for root in group.roots[:most]
    ]
    return replace(
        group,
        crates=group.crates[:most],
        culprits=group.culprits[:most],
        roots=roots,
        drift=group.drift[:most],
    )


def revision_of(store: Store) -> str:
    """Changes when a report would, other than by its marks."""
    return f"{store.revision()}-{read_decisions(store).token()}"


def report_and_keep(store: Store, experiments: Sequence[str | None]) -> Report:
    """As `build_report`, and keeps the summary of a large run."""
    revision = revision_of(store)  # first, so that builds stored meanwhile make the summary stale
    report = count_report(store, experiments)
    if report.crates >= KEPT_FROM_CRATES:
        value = {"revision": revision, "report": msgspec.json.encode(summarise(report)).decode()}
        with suppress(CraterlogError):
            store.documents.put(_KIND, _key(experiments), value)
    apply_marks(store, report)
    return report


def kept_summary(store: Store, experiments: Sequence[str | None]) -> Kept | None:
    """The summary as last counted, with today's marks. It takes milliseconds."""
    found = store.documents.get(_KIND, _key(experiments))
    if found is None or (summary := _decode(found)) is None:
        return None
    apply_marks(store, summary)
    return Kept(summary, found.value["revision"] == revision_of(store))


def current_summary(store: Store, experiments: Sequence[str | None]) -> Report:
    """The kept summary if nothing has changed since, and otherwise one counted now."""
    kept = kept_summary(store, experiments)
    return kept.summary if kept and kept.current else summarise(report_and_keep(store, experiments))


def forget_summaries(store: Store, experiments: Collection[str | None]) -> None:
    """Removes the summaries that these experiments are part of, and any that cannot be read."""
    for found in list(store.documents.scan(_KIND)):
        summary = _decode(found)
        if summary is None or {summary.experiment, *summary.reruns} & set(experiments):
            store.documents.delete(_KIND, found.key)


def _decode(found: Document) -> Report | None:
    try:
        return msgspec.json.decode(found.value["report"], type=Report)
    except msgspec.DecodeError:  # kept by another version
        return None


def _key(experiments: Sequence[str | None]) -> str:
    return blake2b(msgspec.json.encode([_EDITION, *experiments]), digest_size=10).hexdigest()
