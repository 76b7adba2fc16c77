"""The report of a run: coverage, verdicts and groups, with evidence and marks."""

import gc
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import attrgetter

from craterlog_core.errors import NotFoundError
from craterlog_store.conditions import Equals, Not, Query, Range, all_of, any_of
from craterlog_store.interface import Store
from craterlog_triage.crates import judge_crates
from craterlog_triage.experiments import find_runs, in_experiments
from craterlog_triage.marks import read_marks
from craterlog_triage.model import NEW_FAILURES, SECTIONS, VERDICTS, Group, Report, Section, Verdict
from craterlog_triage.report_builder import ReportBuilder, largest_first

# Evidence costs a look-up, and a full run has tens of thousands of groups that nobody reads.
GROUPS_WITH_EVIDENCE = 100
_VALUES_PER_QUERY = 200


def build_report(store: Store, experiments: Sequence[str | None]) -> Report:
    """The report of the first experiment, merged with any others as its re-runs, in that order.

    None stands for the builds that name no experiment. The first GROUPS_WITH_EVIDENCE groups of
    each section and all marked groups have their evidence; `add_evidence` fetches it for others.
    Raises NotFoundError for an unknown experiment, and UsageError for a re-run with other
    toolchains or another mode.
    """
    report = count_report(store, experiments)
    apply_marks(store, report)
    return report


def count_report(store: Store, experiments: Sequence[str | None]) -> Report:
    """All of a report that follows from the builds: everything but the marks."""
    runs = find_runs(store, experiments)
    builder = ReportBuilder()
    with _collector_paused():
        for crate in judge_crates(store, runs):
            builder.add(crate)
        groups = builder.groups()

    verdicts = {verdict: 0 for verdict in VERDICTS if verdict != "flaky" or len(runs) > 1}
    comparisons: dict[Verdict, dict[str, int]] = {}
    for (verdict, comparison), crates in builder.verdicts.items():
        verdicts[verdict] += crates
        if comparison:
            comparisons.setdefault(verdict, {})[comparison] = crates
    report = Report(
        experiment=runs[0].name,
        reruns=[run.name for run in runs[1:] if run.name],
        start=runs[0].start,
        end=runs[0].end,
        mode=runs[0].mode,
        crates=sum(verdicts.values()),
        verdicts=verdicts,
        comparisons={v: largest_first(comparisons[v]) for v in VERDICTS if v in comparisons},
        coverage=builder.coverage(),
        disagreements=builder.disagreements(),
        sections=list(_sections(groups)),
        groups=groups,
    )
    add_evidence(store, leading_groups(report, GROUPS_WITH_EVIDENCE, read_marks(store)))
    _flag_new(store, report)
    return report


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Counting makes millions of tuples and no cycles, so the collector only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _sections(groups: list[Group]) -> Iterator[Section]:
    for name, members in groupby(groups, attrgetter("section")):
        sizes = [group.size for group in members]
        yield Section(name=name, heading=SECTIONS[name], groups=len(sizes), crates=sum(sizes))


def leading_groups(report: Report, per_section: int, also: Container[object] = ()) -> list[Group]:
    """The first groups of each section, and those whose fingerprint is in `also`."""
    return [
        group
        for _, members in groupby(report.groups, attrgetter("section"))
        for position, group in enumerate(members)
        if position < per_section or group.fingerprint in also
    ]


def _batches(field: str, values: Sequence[str]) -> Iterator[Query]:
    for first in range(0, len(values), _VALUES_PER_QUERY):
        batch = values[first : first + _VALUES_PER_QUERY]
        yield any_of(*(Equals(field, value) for value in batch))


def add_evidence(store: Store, groups: Sequence[Group]) -> None:
    """Fills in evidence, advice and the rest of the example, for those groups that lack them."""
    groups = [group for group in groups if group.example.source is None]
    ids = [id for group in groups for id in (group.example.start_id, group.example.end_id) if id]
    builds = {
        build.id: build
        for batch in _batches("id", ids)
        for build in store.search(batch, _VALUES_PER_QUERY)
    }
    for group in groups:
        example = group.example
        if build := builds.get(example.build_id):
            group.evidence, group.advice = build.evidence, build.advice
            group.title = build.title or group.title
            example.source, example.mode = build.source, build.mode
        if start := builds.get(example.start_id or ""):
            example.start_url, example.start_title = start.log_url, start.title
        if end := builds.get(example.end_id or ""):
            example.end_url = end.log_url


def _flag_new(store: Store, report: Report) -> None:
    groups = [group for group in report.groups if group.verdict in NEW_FAILURES]
    own = in_experiments([report.experiment, *report.reruns])
    latest = store.search(own, 1) if groups else []
    if not latest:
        return
    earlier = all_of(Not(own), Range("received_at", high=latest[0].received_at))
    # With nothing to compare with, "new" would be said of every group and mean nothing.
    if not store.search(earlier, 1):
        return
    seen = {
        bucket.values[0]
        for batch in _batches("fingerprint", [group.fingerprint or "" for group in groups])
        for bucket in store.count_by(all_of(batch, earlier), ["fingerprint"])
    }
    for group in groups:
        group.new = group.fingerprint not in seen


def apply_marks(store: Store, report: Report) -> None:
    marks = read_marks(store)
    for group in report.groups if marks else ():
        if mark := marks.get(group.fingerprint or ""):
            group.mark = mark
            group.new = None if group.new is None else False
            group.back = (
                mark.state == "fixed"
                and group.verdict != "fixed"
                and group.example.build_id == group.example.end_id
                and group.example.experiment not in (None, *mark.experiments)
            )


def find_group(report: Report, fingerprint: str, verdict: str | None = None) -> Group:
    """The most urgent group with this fingerprint, and verdict if one is given."""
    for group in report.groups:
        if group.fingerprint == fingerprint and verdict in (None, group.verdict):
            return group
    raise NotFoundError(f"{report.experiment} has no group with the fingerprint {fingerprint}")
