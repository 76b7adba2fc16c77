"""What every view draws on: the store, and what has been counted from it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from datetime import datetime
from functools import partial
from typing import Any

from msgspec.structs import replace

from craterlog_core.records import now
from craterlog_store.interface import Store
from craterlog_triage.experiments import Experiment
from craterlog_triage.markdown import LogLinks
from craterlog_triage.model import Group, Report
from craterlog_triage.report import apply_marks
from craterlog_triage.summaries import KEPT_FROM_CRATES, kept_summary, report_and_keep, revision_of
from craterlog_triage.summaries import abridged as abridged
from craterlog_web.background_counts import BackgroundCounts, Counted, StillCountingError

# What a page spends waiting for a count, out of the second that it has.
PATIENCE_S = 0.5


class Site:
    def __init__(
        self,
        store: Store,
        links: LogLinks | None = None,
        *,
        allows_marks: bool = False,
        store_options: Sequence[str] = (),
        patience_s: float = PATIENCE_S,
        clock: Callable[[], datetime] = now,
    ) -> None:
        self.store = store
        self.links = links or LogLinks()
        self.allows_marks = allows_marks
        self.store_options = store_options
        """What makes a command use this store, wherever it is typed."""
        self.clock = clock
        # A full report holds the name of every failing crate, so only a few are kept.
        self._reports: BackgroundCounts[Report] = BackgroundCounts(
            size=4, workers=2, patience_s=patience_s
        )
        # Apart, so that a few slow searches cannot keep the fleet from being counted.
        self.searches: BackgroundCounts[Any] = BackgroundCounts(
            size=256, workers=3, patience_s=patience_s
        )
        self.fleets: BackgroundCounts[Any] = BackgroundCounts(
            size=4, workers=4, patience_s=patience_s
        )

    def report(
        self, names: Sequence[str | None], suffices: Callable[[Report], bool]
    ) -> Counted[Report]:
        """The run's kept summary if that `suffices`, and else its full report.

        Other requests share it, so change only copies. Raises StillCountingError.
        """
        key = tuple(names)
        kept = None if self._reports.has(key) else kept_summary(self.store, names)
        summary = Counted(*kept) if kept and suffices(kept.summary) else None
        if summary and summary.current:
            return summary
        count = partial(report_and_keep, self.store, names)
        found = self._reports.get(key, revision_of(self.store), count, wait=not summary) or summary
        if found is None:
            raise StillCountingError
        return found

    def report_at_hand(self, runs: Sequence[Experiment]) -> Report | None:
        """A report or summary that takes no long count. It may be stale."""
        names = [run.name for run in runs]
        if sum(run.builds for run in runs) < 2 * KEPT_FROM_CRATES:
            with suppress(StillCountingError):
                return self.report(names, lambda _: True)[0]
        kept = kept_summary(self.store, names)
        return kept.summary if kept else None

    def with_groups(self, report: Report, groups: Sequence[Group]) -> Report:
        """A copy of the report that has only these groups, with their marks as they are now."""
        # `add_evidence` writes to a group's example and roots.
        copies = [
            replace(
                group,
                example=replace(group.example),
                roots=[replace(root, broken=list(map(copy, root.broken))) for root in group.roots],
                mark=None,
                other_marks=(),
                back=False,
            )
            for group in groups
        ]
        report = replace(report, groups=copies)
        apply_marks(self.store, report)
        return report
