"""The list of experiments, and one experiment's report."""

from collections import Counter, defaultdict
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict

from craterlog_core.errors import UsageError
from craterlog_core.vocabulary import COMPILER_CRASHES
from craterlog_store.conditions import all_of, where
from craterlog_store.interface import Store
from craterlog_triage.experiments import (
    IN_A_RUN,
    Experiment,
    find_runs,
    in_experiments,
    list_experiments,
)
from craterlog_triage.model import NEW_FAILURES, SECTIONS, Group, Report
from craterlog_triage.summaries import summarise
from craterlog_web.parameters import NoParameters, PageNumber, Reruns, page_of, run_names
from craterlog_web.site import Site, abridged

GROUPS_PER_PAGE = 100
_URGENT_GROUPS, _OTHER_GROUPS = 20, 5


class ExperimentTotals(Experiment, frozen=True, kw_only=True):
    """An experiment, with its builds counted by how they ended."""

    passed: int
    failed: int
    """Not counting those blamed on infrastructure."""
    infrastructure: int
    compiler_crashes: int


class ExperimentList(Struct, frozen=True):
    experiments: list[ExperimentTotals]


def all_experiments(site: Site, _: NoParameters) -> ExperimentList:
    """Every experiment in the store."""
    counts: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    buckets = site.store.count_by(IN_A_RUN, ["experiment", "outcome", "blame", "cause"])
    for (name, outcome, blame, cause), builds in buckets:
        counts[name][blame if blame == "infrastructure" else outcome] += builds
        counts[name]["compiler_crashes"] += builds * (cause in COMPILER_CRASHES)
    return ExperimentList(
        [
            ExperimentTotals(
                **asdict(run),
                passed=counts[run.name]["passed"],
                failed=counts[run.name]["failed"],
                infrastructure=counts[run.name]["infrastructure"],
                compiler_crashes=counts[run.name]["compiler_crashes"],
            )
            for run in list_experiments(site.store)
        ]
    )


class ExperimentParameters(Struct, frozen=True, kw_only=True):
    experiment: Annotated[str, Meta(description="Its name. Empty for the builds with none.")] = ""
    rerun: Reruns = ()
    section: Annotated[
        str | None, Meta(description=f"List all groups of one of: {', '.join(SECTIONS)}.")
    ] = None
    page: PageNumber = 1


class CauseTotals(Struct, kw_only=True):
    """The builds that failed for one cause, by side."""

    cause: str
    start: int = 0
    end: int = 0
    side_unknown: int = 0


class ExperimentView(Struct, frozen=True, kw_only=True):
    report: Report
    """Its counts are whole. It lists only this page's groups, and the first crates of each."""
    current: bool
    """False if builds were stored or removed since the report was counted."""
    causes: list[CauseTotals]
    possible_reruns: list[str]
    """Other experiments with the same toolchains and mode."""
    section: str | None
    page: int
    per_page: int


def one_experiment(site: Site, asked: ExperimentParameters) -> ExperimentView:
    """An experiment's coverage, verdicts, causes and groups."""
    if asked.section not in (None, *SECTIONS):
        raise UsageError(f"section: use one of {', '.join(SECTIONS)}")
    names = run_names(asked.experiment, asked.rerun)
    run = find_runs(site.store, names)[0]
    # A summary has the first page of every section.
    report, current = site.report(names, lambda _: asked.page == 1)
    summary = summarise(report)
    if asked.section:
        groups = report.groups_in(asked.section)[page_of(asked.page, GROUPS_PER_PAGE)]
        shown = site.with_groups(summary, list(map(abridged, groups)))
    else:
        shown = site.with_groups(summary, summary.groups)
        shown.groups = [group for part in shown.sections for group in _leading(shown, part.name)]
    return ExperimentView(
        report=shown,
        current=current,
        causes=_causes(site.store, run),
        possible_reruns=[
            other.name
            for other in list_experiments(site.store)
            if other.name and other.name not in names and _may_be_rerun(other, run)
        ],
        section=asked.section,
        page=asked.page,
        per_page=GROUPS_PER_PAGE,
    )


def _leading(report: Report, section: str) -> list[Group]:
    """A group that someone has dealt with gives way to those that still wait."""
    groups = sorted(report.groups_in(section), key=lambda g: (not g.back, g.mark is not None))
    is_urgent = any(group.verdict in NEW_FAILURES for group in groups)
    return groups[: _URGENT_GROUPS if is_urgent else _OTHER_GROUPS]


def _may_be_rerun(other: Experiment, run: Experiment) -> bool:
    known = run.name and run.end and run.end == other.end
    return bool(known) and run.can_merge(other) and other.builds <= run.builds


def _causes(store: Store, run: Experiment) -> list[CauseTotals]:
    failures = all_of(in_experiments([run.name]), where(outcome="failed"))
    sides: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for (cause, side, toolchain), builds in store.count_by(
        failures, ["cause", "side", "toolchain"]
    ):
        sides[cause or "unknown"][side or run.side_of(toolchain) or "side_unknown"] += builds
    largest_first = sorted(sides, key=lambda cause: (-sides[cause].total(), cause))
    return [CauseTotals(cause=cause, **sides[cause]) for cause in largest_first]
