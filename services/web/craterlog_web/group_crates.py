"""The groups that one key makes in a run, and the crates in them.

A verdict needs both of a crate's builds, so no query lists a group. The crates of a rare failure
are judged on the spot. Those of a common one are named by the run's report.
"""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from craterlog_core.verdicts import Result
from craterlog_store.conditions import Equals, Query, all_of, any_of
from craterlog_triage.crates import JudgedCrate, judge_crates
from craterlog_triage.experiments import Experiment, in_experiments
from craterlog_triage.groups import GroupBuilder
from craterlog_triage.model import CrateName, Group, GroupedCrate, Report
from craterlog_triage.regrouping import Grouping
from craterlog_triage.report_builder import ReportBuilder
from craterlog_triage.wording import crate_remarks
from craterlog_web.site import Site

# Each is a term of one query, and both stores limit those.
MAX_JUDGED_BUILDS = 300


class Brief(Struct, frozen=True, kw_only=True):
    """How one build ended."""

    id: str
    toolchain: str | None
    outcome: str
    cause: str | None
    blame: str | None
    title: str | None


class ListedCrate(Struct, frozen=True, kw_only=True):
    """A crate of a group."""

    crate: str | None
    version: str | None
    build_id: str
    """The build that decided the verdict."""
    start: Brief | None
    end: Brief | None
    comparison: str | None
    """What crater made of it, where known."""
    remarks: str = ""
    """Whether it is a repository, has a lock file, or drifted."""


def brief(crate: JudgedCrate, result: Result | None) -> Brief | None:
    if result is None:
        return None
    return Brief(
        id=crate.build_id(result) or "",
        toolchain=result.toolchain,
        outcome=result.outcome,
        cause=result.cause,
        blame=result.blame,
        title=result.title,
    )


class GroupCrates:
    """`suffices` says whether groups that name only their first crates will do.

    Making one raises StillCountingError while it waits for a report.
    """

    def __init__(
        self,
        site: Site,
        runs: Sequence[Experiment],
        fingerprint: str,
        suffices: Callable[[list[Group]], bool],
    ) -> None:
        self._store, self._runs, self._fingerprint = site.store, runs, fingerprint
        self._grouping = Grouping(site.store)
        self._judged: list[JudgedCrate] | None = None
        self.current = True

        names = [run.name for run in runs]
        failures = all_of(in_experiments(names), self._grouping.builds_of(fingerprint))
        if site.store.count(failures) <= MAX_JUDGED_BUILDS:
            rows = site.store.rows(failures, ["crate", "id"])
            terms = {Equals("crate", crate) if crate else Equals("id", id) for crate, id in rows}
            self._judged = list(self._judge(list(terms)))
            report = _report_of(runs, self._judged, GroupBuilder(site.store, self._grouping))
        else:
            report, self.current = site.report(names, lambda some: suffices(self._own(some)))
        self.report = site.with_groups(report, self._own(report))
        """Has only this fingerprint's groups, the most urgent first."""

    def add_the_rest_of_the_run(self, site: Site) -> None:
        """Other groups' crates can share a root or suggest a join, which judging a few misses."""
        report = site.report_at_hand(self._runs) if self._judged is not None else None
        counted = site.with_groups(report, self._own(report)).groups if report else []
        for group in self.report.groups:
            for whole in counted:
                if (whole.verdict, whole.size) == (group.verdict, group.size):
                    group.roots, group.similar = whole.roots, whole.similar

    def members(self, group: Group, places: slice) -> list[ListedCrate]:
        if self._judged is not None:
            found = [crate for crate in self._judged if crate.judgement.verdict == group.verdict]
            return list(map(_member, found[places], group.crates[places]))
        named: dict[CrateName, GroupedCrate] = {
            one: one for one in group.crates[places] if one.crate
        }
        return [
            _member(crate, named[crate.name])
            for crate in self._judge([Equals("crate", str(name.crate)) for name in named])
            if crate.name in named and crate.judgement.verdict == group.verdict
        ]

    def place(self, group: Group, crate: JudgedCrate) -> int | None:
        """Where a crate is in its group, from 0. None if it came after the report was counted."""
        if self._judged is None:
            names: list[CrateName] = [*group.crates]
            return names.index(crate.name) if crate.name.crate and crate.name in names else None
        ids = [member.build_id for member in self.members(group, slice(None))]
        own = crate.build_id(crate.judgement.failure)
        return ids.index(own) if own in ids else None

    def _own(self, report: Report) -> list[Group]:
        return [group for group in report.groups if group.fingerprint == self._fingerprint]

    def _judge(self, terms: Sequence[Query]) -> Iterator[JudgedCrate]:
        for crate in judge_crates(self._store, self._runs, any_of(*terms)) if terms else ():
            if self._grouping.key_of(crate) == self._fingerprint:
                yield crate


def lists(
    groups: list[Group], verdict: str | None, enough: Callable[[list[GroupedCrate]], bool]
) -> bool:
    """Whether the first group with this verdict, or with any, names all its crates or `enough`."""
    group = next((group for group in groups if verdict in (None, group.verdict)), None)
    return group is not None and (len(group.crates) == group.size or enough(group.crates))


def _member(crate: JudgedCrate, grouped: GroupedCrate) -> ListedCrate:
    return ListedCrate(
        crate=crate.name.crate,
        version=crate.name.version,
        build_id=crate.build_id(crate.judgement.failure) or "",
        start=brief(crate, crate.judgement.start),
        end=brief(crate, crate.judgement.end),
        comparison=crate.comparison,
        remarks=crate_remarks(grouped).strip(),
    )


def _report_of(
    runs: Sequence[Experiment], crates: list[JudgedCrate], grouped: GroupBuilder
) -> Report:
    builder = ReportBuilder(grouped)
    for crate in crates:
        builder.add(crate)
    return Report(
        experiment=runs[0].name,
        reruns=[run.name for run in runs[1:] if run.name],
        start=runs[0].start,
        end=runs[0].end,
        mode=runs[0].mode,
        crates=len(crates),
        verdicts={},
        comparisons={},
        coverage=builder.coverage(),
        disagreements=[],
        sections=[],
        groups=grouped.groups(),
    )
