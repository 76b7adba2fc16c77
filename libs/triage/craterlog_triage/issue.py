"""One group as an issue that is ready to file on GitHub."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from craterlog_core.records import Build
from craterlog_logtext.display import printable, shorten
from craterlog_store.interface import Store
from craterlog_triage import wording
from craterlog_triage.log_diff import plain_lines
from craterlog_triage.markdown import (
    LogLinks,
    code,
    fenced,
    folded,
    group_details,
    logs_of,
    toolchains_of,
)
from craterlog_triage.model import CrateName, Group, Report
from craterlog_triage.report import add_evidence

MAX_TITLE_CHARS = 256
# GitHub allows 65,536 characters. Bytes are safe however it counts.
MAX_BODY_BYTES = 64_000
_ROOTS_SHOWN = 20
_LEAD_LINES = 10
_EXCERPT_LINES = 40
_EXCERPT_BYTES = 16_000
_WHAT_HAPPENED = {
    "regressed": "regressed",
    "changed": "failed before and now in a new way",
    "flaky": "regressed in only some of the runs",
    "untested": "had no fair test",
    "fixed": "failed only or sooner on the start toolchain",
    "unchanged": "failed alike on both toolchains",
}


class Issue(NamedTuple):
    title: str
    body: str


def issue_for(store: Store, report: Report, group: Group, links: LogLinks | None = None) -> Issue:
    """Lists as many of the group's crates as fit."""
    add_evidence(store, report, [group])
    opening = "\n\n".join(_opening(store, report, group, links or LogLinks()))
    closing = f"Fingerprint: {code(group.fingerprint)}\n"
    room = MAX_BODY_BYTES - len(opening.encode()) - len(closing.encode()) - 200
    listed = _within((f"- {code(one)}{wording.crate_remarks(one)}" for one in group.crates), room)
    if rest := group.size - len(listed):
        listed.append(f"- and {rest:,} more")
    crates = folded(wording.count(group.size, "crate"), "\n".join(listed))
    return Issue(_title(report, group), f"{opening}\n\n{crates}\n\n{closing}")


def _title(report: Report, group: Group) -> str:
    prefix = "Regression" if group.verdict == "regressed" else "Failure"
    title = printable(f"{prefix} in {report.experiment or 'a crater log'}: {group.title}")
    # A title has no code spans. The zero-width space keeps `@name` and `#123` from being read.
    return shorten(re.sub(r"@|#(?=\d)", "\\g<0>\u200b", title), MAX_TITLE_CHARS)


def _opening(store: Store, report: Report, group: Group, links: LogLinks) -> Iterator[str]:
    example = group.example
    yield (
        f"In the crater run {code(wording.run_name(report))} ({toolchains_of(report)}),"
        f" {wording.count(group.size, 'crate')} {_WHAT_HAPPENED[group.verdict]}:"
        f" {code(group.title)}"
    )
    if culprits := wording.culprit_text(group, 10, code):
        yield f"The failure is in {culprits}."
    yield from group_details(group, _ROOTS_SHOWN)

    yield f"### Example: {code(CrateName(example.crate, example.version))}"
    yield logs_of(report, group, links)
    build, log = store.get(example.build_id), store.log(example.build_id)
    if build and log and build.evidence:
        yield fenced(_excerpt(build, log))
    if build and build.commands:
        yield f"The last command was {code(build.commands[-1])}."
    if example.start_title and example.build_id != example.start_id:
        yield f"On the start toolchain it failed with {code(example.start_title)}."


def _excerpt(build: Build, log: bytes) -> list[str]:
    """From the evidence of the cause to the end of that command's output."""
    stated = build.evidence[0].line
    first = min(found.line for found in build.evidence if found.line >= stated - _LEAD_LINES)
    lines = plain_lines(log)[first - 1 : first - 1 + _EXCERPT_LINES]
    for length, line in enumerate(lines):
        if length and line.startswith("running `"):
            del lines[length:]
            break
    later = [found.text for found in build.evidence if not 0 <= found.line - first < len(lines)]
    lines += ["...", *later] if later else []
    return _within((shorten(printable(line), 300) for line in lines), _EXCERPT_BYTES)


def _within(lines: Iterator[str], max_bytes: int) -> list[str]:
    kept = []
    for line in lines:
        max_bytes -= len(line.encode()) + 1
        if max_bytes < 0:
            break
        kept.append(line)
    return kept
