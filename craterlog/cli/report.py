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
from craterlog_store.conditions import all_of, any_of, where
from craterlog_store.interface import Store
from craterlog_store.opening import open_store

if TYPE_CHECKING:
    from craterlog_triage.markdown import LogLinks
    from craterlog_triage.model import Group, Report

app = options.new_app()
Run = Sequence[str | None]
# The most that a section shows unless --limit says otherwise.
_USUAL_GROUPS = 10


@app.command()
def report(
    experiment: Annotated[
        str | None, typer.Option(help="The experiment. Without it, each in the store.")
    ] = None,
    reruns: Reruns = None,
    remember: Annotated[
        bool, typer.Option("--remember", help="Keep the re-runs merged, here and in the pages.")
    ] = False,
    forget: Annotated[
        bool, typer.Option("--forget", help="Take back --remember for this experiment.")
    ] = False,
    expect: Annotated[
        str | None,
        typer.Option(
            metavar="QUERY", help="Set apart the regressed crates whose end build matches."
        ),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="EARLIER", help="Say what became of the regressions of this earlier run."
        ),
    ] = None,
    summary: Annotated[
        bool, typer.Option("--summary", help="Print the comment that closes the triage.")
    ] = False,
    limit: Annotated[
        int | None,
        typer.Option(min=1, help="Groups to show in each section. JSON and CSV always hold all."),
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=10**9,
            metavar="CRATES",
            help="Remember how many crates the run will have, to show the time left. 0 forgets it.",
        ),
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
    from craterlog_triage.progress import set_size
    from craterlog_triage.reruns import with_reruns

    at_most_one(markdown=markdown, csv=as_csv, json=as_json)
    at_most_one(group=group, issue=issue, csv=as_csv)
    at_most_one(group=group, markdown=markdown)
    at_most_one(summary=summary, markdown=markdown)
    at_most_one(remember=remember, forget=forget)
    asked = {"expect": expect is not None, "since": since is not None, "summary": summary}
    for option, given in asked.items():
        at_most_one(**{option: given}, group=group, issue=issue, csv=as_csv)
    if remember and not reruns:
        raise UsageError("--remember needs --rerun")
    if root is not None and not issue:
        raise UsageError("--root needs --issue")
    links = LogLinks(base_url("--web-url", web_url), base_url("--reports-url", reports_url))
    store_options = options.store_options(location, prefix)
    with open_store(location, prefix) as store:
        if size is not None:
            set_size(store, chosen_run(store, experiment, None)[0], size)
        if remember or forget:
            _remember(store, chosen_run(store, experiment, reruns), forget)
        if any(asked.values()):
            found = _asked(store, chosen_run(store, experiment, reruns), expect, since, limit)
            if summary:
                _print_summary(found, links, as_json)
            elif as_json:
                print_json(found)
            elif markdown:
                _print_markdown([found], links, limit)
            else:
                _print_in_terminal(store, found, limit, store_options)
            return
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
            runs = [with_reruns(store, name) for name in experiment_names(store)]

        if not runs:
            command = f"craterlog triage {store_options}".rstrip()
            say(f"The store holds no builds. Add some with `{command}`.")
        elif as_csv:
            _print_csv(store, runs)
        elif markdown:
            _print_markdown((_overview(store, run, limit) for run in runs), links, limit)
        else:
            _print_runs(store, runs, as_json, store_options, limit)


def print_reports(
    store: Store, experiments: Iterable[str | None], as_json: bool = False, store_options: str = ""
) -> None:
    """Prints the report of each experiment. None stands for the builds that name none."""
    from craterlog_triage.experiments import natural_order
    from craterlog_triage.reruns import with_reruns

    names = sorted(set(experiments), key=natural_order)
    runs: list[Run] = [with_reruns(store, name) for name in names]
    _print_runs(store, runs, as_json, store_options)


def _report(store: Store, run: Run, limit: int | None = None) -> "Report":
    from craterlog_triage.report import add_evidence, build_report, leading_groups

    found = build_report(store, run)
    add_evidence(store, found, leading_groups(found, limit or 0))
    return found


def _remember(store: Store, run: Run, forget: bool) -> None:
    from craterlog_triage.reruns import remember_reruns

    reruns = [] if forget else [name for name in run[1:] if name]
    remember_reruns(store, run[0], reruns)
    say(f"From now on, {run[0]} is merged with {', '.join(reruns) or 'no re-run'}.")


def _asked(
    store: Store, run: Run, expect: str | None, since: str | None, limit: int | None
) -> "Report":
    from craterlog_triage.expect import read_expectation, with_expected, without_expected
    from craterlog_triage.report import add_evidence, leading_groups
    from craterlog_triage.since import earlier_names, with_since

    # A wrong call is refused before a large run is counted.
    if expect is not None:
        read_expectation(store, expect)
    if since is not None:
        earlier_names(store, run, since)
    found = _report(store, run)
    if expect is not None:
        found = with_expected(store, found, expect)
    add_evidence(store, found, leading_groups(without_expected(found), limit or 0))
    return found if since is None else with_since(store, found, since)


def _overview(store: Store, run: Run, limit: int | None) -> "Report":
    from craterlog_triage.report import brief_report

    found = brief_report(store, run, limit or _USUAL_GROUPS)
    # Unpaired builds are grouped across experiments, so any of their groups may be shown.
    return found if found.coverage.paired else _report(store, run, limit)


def _print_runs(
    store: Store, runs: list[Run], as_json: bool, store_options: str, limit: int | None = None
) -> None:
    if as_json:
        for run in runs:
            print_json(_report(store, run, limit))
        return

    from craterlog.cli.unpaired_view import print_unpaired

    terminal = console()
    unpaired = []
    for position, run in enumerate(runs):
        found = _overview(store, run, limit)
        if not found.coverage.paired:
            unpaired.append(found)
            continue
        _print_in_terminal(store, found, limit, store_options)
        if unpaired or position + 1 < len(runs):
            terminal.line(2)
    if unpaired:
        print_unpaired(terminal, unpaired, limit)


def _print_in_terminal(
    store: Store, found: "Report", limit: int | None, store_options: str
) -> None:
    from craterlog.cli.report_view import print_report
    from craterlog_triage.experiments import repeated_runs

    print_report(console(), found, limit, repeated_runs(store, found.experiment), store_options)


def _print_markdown(reports: "Iterable[Report]", links: "LogLinks", limit: int | None) -> None:
    from craterlog_triage.markdown import report_markdown

    sys.stdout.write("\n".join(report_markdown(found, links, limit) for found in reports))


def _print_summary(found: "Report", links: "LogLinks", as_json: bool) -> None:
    from craterlog_triage.closing import closing_comment

    comment = closing_comment(found, links)
    if as_json:
        print_json({"experiment": found.experiment, "summary": comment})
    else:
        sys.stdout.write(comment)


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
    from craterlog_triage.regrouping import Grouping
    from craterlog_triage.report import find_groups

    # A brief report has all of a group, unless some of its crates fail alike on both toolchains.
    own = any_of(*(where(fingerprint=one) for one in Grouping(store).fingerprints_of(fingerprint)))
    alike = store.count_crates(all_of(where(experiment=run[0], verdict="unchanged"), own))
    is_whole = not alike and not fingerprint.startswith("v1-")
    found = _overview(store, run, 1) if is_whole else _report(store, run)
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
