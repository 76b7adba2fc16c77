"""`craterlog report`."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from craterlog.cli import options
from craterlog.cli.output import console, print_json, say
from craterlog.cli.run_options import (
    Reruns,
    at_most_one,
    chosen_run,
    experiment_names,
    run_of_group,
)
from craterlog_core.errors import UsageError
from craterlog_core.urls import base_url
from craterlog_store.interface import Store
from craterlog_store.opening import open_store

if TYPE_CHECKING:
    from craterlog_triage.markdown import LogLinks
    from craterlog_triage.model import Group, Report

app = options.new_app()
Run = Sequence[str | None]
_MARKDOWN_GROUPS = 10


@app.command()
def report(
    experiment: Annotated[
        str | None, typer.Option(help="The experiment. Without it, each in the store.")
    ] = None,
    reruns: Reruns = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, help="Groups to show in each section. JSON and CSV always hold all."),
    ] = None,
    group: Annotated[
        str | None, typer.Option(metavar="FINGERPRINT", help="Show one group in full.")
    ] = None,
    issue: Annotated[
        str | None,
        typer.Option(metavar="FINGERPRINT", help="Print one group as an issue to file on GitHub."),
    ] = None,
    root: Annotated[
        str | None,
        typer.Option(metavar="PACKAGE", help="With --issue, write to this root's maintainer."),
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="Print each crate's verdict as CSV.")
    ] = False,
    as_json: options.AsJson = False,
    reports_url: options.ReportsUrl = None,
    web_url: options.WebUrl = None,
    location: options.StoreLocation = options.DEFAULT_STORE,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
) -> None:
    """Compare a run's two toolchains: coverage, verdicts and groups, the most urgent first."""
    from craterlog_triage.markdown import LogLinks
    from craterlog_triage.marks import find_fingerprint

    at_most_one(markdown=markdown, csv=as_csv, json=as_json)
    at_most_one(group=group, issue=issue, csv=as_csv)
    at_most_one(group=group, markdown=markdown)
    if root is not None and not issue:
        raise UsageError("--root needs --issue")
    links = LogLinks(base_url("--web-url", web_url), base_url("--reports-url", reports_url))
    store_options = options.store_options(location, prefix)
    with open_store(location, prefix) as store:
        if wanted := group or issue:
            fingerprint = find_fingerprint(store, wanted)
            run = run_of_group(store, fingerprint, experiment, reruns)
            if issue:
                _print_issue(store, run, fingerprint, root, links, as_json)
            else:
                _print_group(store, run, fingerprint, as_json)
            return

        runs: list[Run]
        if experiment is not None or reruns:
            runs = [chosen_run(store, experiment, reruns)]
        else:
            runs = [[name] for name in experiment_names(store)]

        if not runs:
            command = f"craterlog triage {store_options}".rstrip()
            say(f"The store holds no builds. Add some with `{command}`.")
        elif as_csv:
            _print_csv(store, runs)
        elif markdown:
            _print_markdown(store, runs, links, limit or _MARKDOWN_GROUPS)
        else:
            _print_runs(store, runs, as_json, store_options, limit)


def print_reports(
    store: Store, experiments: Iterable[str | None], as_json: bool = False, store_options: str = ""
) -> None:
    """Prints the report of each experiment. None stands for the builds that name none."""
    from craterlog_triage.experiments import natural_order

    runs: list[Run] = [[name] for name in sorted(set(experiments), key=natural_order)]
    _print_runs(store, runs, as_json, store_options)


def _report(store: Store, run: Run, limit: int | None = None) -> "Report":
    from craterlog_triage.report import add_evidence, leading_groups
    from craterlog_triage.summaries import report_and_keep

    found = report_and_keep(store, run)
    add_evidence(store, found, leading_groups(found, limit or 0))
    return found


def _overview(store: Store, run: Run, limit: int | None) -> "Report":
    """Enough of the report to show `limit` groups a section: the kept summary, if that will do."""
    from craterlog_triage.report import GROUPS_WITH_EVIDENCE
    from craterlog_triage.summaries import kept_summary

    kept = kept_summary(store, run) if (limit or 0) <= GROUPS_WITH_EVIDENCE else None
    # Unpaired builds are grouped across experiments, which takes every group.
    if kept and kept.current and kept.summary.coverage.paired:
        return kept.summary
    return _report(store, run, limit)


def _print_runs(
    store: Store, runs: list[Run], as_json: bool, store_options: str, limit: int | None = None
) -> None:
    if as_json:
        for run in runs:
            print_json(_report(store, run, limit))
        return

    from craterlog.cli.report_view import print_report
    from craterlog.cli.unpaired_view import print_unpaired
    from craterlog_triage.experiments import repeated_runs

    terminal = console()
    unpaired = []
    for position, run in enumerate(runs):
        found = _overview(store, run, limit)
        if not found.coverage.paired:
            unpaired.append(found)
            continue
        print_report(terminal, found, limit, repeated_runs(store, found.experiment), store_options)
        if unpaired or position + 1 < len(runs):
            terminal.line(2)
    if unpaired:
        print_unpaired(terminal, unpaired, limit)


def _print_markdown(store: Store, runs: list[Run], links: "LogLinks", limit: int) -> None:
    from craterlog_triage.markdown import report_markdown

    pages = (report_markdown(_overview(store, run, limit), links, limit) for run in runs)
    sys.stdout.write("\n".join(pages))


def _print_csv(store: Store, runs: list[Run]) -> None:
    from craterlog_triage.crates import judge_crates
    from craterlog_triage.experiments import find_runs
    from craterlog_triage.regrouping import Grouping
    from craterlog_triage.spreadsheet import CRATE_COLUMNS, crate_rows, write_csv

    found = [find_runs(store, run) for run in runs]
    grouping = Grouping(store)
    tables = (crate_rows(run[0].name, judge_crates(store, run), grouping) for run in found)
    write_csv(sys.stdout, CRATE_COLUMNS, (row for rows in tables for row in rows))


def _groups(store: Store, run: Run, fingerprint: str) -> "tuple[Report, list[Group]]":
    from craterlog_triage.report import find_groups

    found = _report(store, run)
    return found, find_groups(store, found, fingerprint)


def _print_group(store: Store, run: Run, fingerprint: str, as_json: bool) -> None:
    from craterlog.cli.group_view import COLOURS, full_group, print_trimmed
    from craterlog.cli.report_view import heading
    from craterlog_triage.model import SECTIONS

    terminal = console()
    for group in _groups(store, run, fingerprint)[1]:
        if as_json:
            print_json(group)
            continue
        title = heading(SECTIONS[group.section], style=COLOURS[group.verdict])
        print_trimmed(terminal, [*title, full_group(group, len(f"{group.size:,}") + 2, whole=True)])


def _print_issue(
    store: Store, run: Run, fingerprint: str, root: str | None, links: "LogLinks", as_json: bool
) -> None:
    from craterlog_triage.issue import issue_for

    found, groups = _groups(store, run, fingerprint)
    issue = issue_for(store, found, groups[0], links, root)
    if as_json:
        print_json(issue._asdict())
    else:
        from craterlog_triage.markdown import code

        sys.stdout.write(f"# {code(issue.title)}\n\n{issue.body}")
