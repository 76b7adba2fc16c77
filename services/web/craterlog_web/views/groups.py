"""One failure: its crates in a run, its mark, and an issue that is ready to file."""

from typing import Annotated

from msgspec import Meta, Struct

from craterlog_core.errors import NotFoundError
from craterlog_core.records import Build
from craterlog_logtext.display import shorten
from craterlog_store.conditions import Query, all_of
from craterlog_triage.experiments import (
    IN_A_RUN,
    Experiment,
    find_runs,
    in_experiments,
    natural_order,
)
from craterlog_triage.issue import issue_for
from craterlog_triage.marks import get_mark
from craterlog_triage.model import Group, Mark, Verdict
from craterlog_triage.regrouping import Grouping
from craterlog_triage.summaries import abridged
from craterlog_web.group_crates import GroupCrates, ListedCrate, lists
from craterlog_web.parameters import PageNumber, Reruns, page_of, run_names
from craterlog_web.site import Site

CRATES_PER_PAGE = 50


class GroupParameters(Struct, frozen=True, kw_only=True):
    fingerprint: str
    experiment: Annotated[
        str | None,
        Meta(description="By default where it was last seen. Empty for the builds with none."),
    ] = None
    rerun: Reruns = ()
    verdict: Annotated[Verdict | None, Meta(description="By default the most urgent.")] = None
    page: PageNumber = 1


class Sighting(Struct, frozen=True):
    experiment: str | None
    builds: int


class IssueText(Struct, frozen=True):
    title: str
    body: str
    """GitHub's Markdown."""


class GroupView(Struct, frozen=True, kw_only=True):
    fingerprint: str
    experiment: Experiment
    reruns: list[str]
    example: Build
    mark: Mark | None
    siblings: list[str]
    """The other groups that the builds of a version 1 fingerprint are in now."""
    seen_in: list[Sighting]
    verdicts: dict[Verdict, int]
    """The crates with this failure, under each verdict."""
    current: bool
    """False if builds were stored or removed since the crates were counted."""
    group: Group | None = None
    """Null where the failure decided no crate's verdict."""
    members: list[ListedCrate] = []
    issue: IssueText | None = None
    page: int
    per_page: int = CRATES_PER_PAGE


def one_group(site: Site, asked: GroupParameters) -> GroupView:
    """The crates that share a fingerprint and a verdict, with their mark and issue text."""
    store, grouping = site.store, Grouping(site.store)
    key = grouping.decisions.group_key(asked.fingerprint)
    names, example = _locate(site, asked, all_of(grouping.builds_of(key), IN_A_RUN))
    fingerprint, *siblings = grouping.current_keys(key, in_experiments(names))
    runs = find_runs(store, names)
    places = page_of(asked.page, CRATES_PER_PAGE)
    listing = GroupCrates(
        site,
        runs,
        fingerprint,
        lambda groups: lists(groups, asked.verdict, lambda crates: len(crates) >= places.stop),
    )
    listing.add_the_rest_of_the_run(site)
    groups = listing.report.groups
    # An old link may name a verdict that the crates no longer have.
    chosen = max(range(len(groups)), key=lambda at: groups[at].verdict == asked.verdict, default=0)
    group, members, issue = None, [], None
    if groups:
        members = listing.members(groups[chosen], places)
        issue = IssueText(*issue_for(store, listing.report, groups[chosen], site.links))
        group = abridged(groups[chosen])
        example = store.get(group.example.build_id) or example

    buckets = store.count_by(all_of(grouping.builds_of(fingerprint), IN_A_RUN), ["experiment"])
    seen_in = [Sighting(name, builds) for (name,), builds in buckets]
    return GroupView(
        fingerprint=fingerprint,
        experiment=runs[0],
        reruns=listing.report.reruns,
        example=example,
        mark=group.mark if group else get_mark(store, fingerprint),
        siblings=siblings[:CRATES_PER_PAGE],
        seen_in=sorted(seen_in, key=lambda seen: natural_order(seen.experiment)),
        verdicts={each.verdict: each.size for each in groups},
        current=listing.current,
        group=group,
        members=members,
        issue=issue,
        page=asked.page,
    )


def _locate(site: Site, asked: GroupParameters, failures: Query) -> tuple[list[str | None], Build]:
    """The experiments to look in, and the latest build there that has the failure."""
    place = ""
    if asked.experiment is not None:
        failures = all_of(failures, in_experiments(run_names(asked.experiment, asked.rerun)))
        place = f" in {shorten(asked.experiment, 100) or 'the logs of no experiment'}"
    latest = site.store.search(failures, 1)
    if not latest:
        raise NotFoundError(
            f"no build{place} has the fingerprint {shorten(asked.fingerprint, 100)}"
        )
    name = (latest[0].experiment or "") if asked.experiment is None else asked.experiment
    return run_names(name, asked.rerun), latest[0]
