"""Phrases that the terminal, Markdown and the web pages share."""

from collections.abc import Callable, Mapping, Sequence

from craterlog_triage.model import Coverage, Gap, Group, Report

_GAPS = {
    "missing": "one side has no log",
    "side-unknown": "nothing says which side the log is from",
    "incomplete": "the log stops early",
    "skipped": "skipped on one side only",
    "unknown": "crater gave up on the build, and the log does not say why",
}
Quote = Callable[[str], str]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def share(part: int, whole: int) -> str:
    """A percentage that is 0% only for none and 100% only for all."""
    if part in (0, whole):
        return "100%" if part else "0%"
    percent = 100 * part / whole
    if percent < 0.1:
        return "<0.1%"
    return ">99.9%" if percent > 99.9 else f"{percent:.1f}%"


def some_of(names: Sequence[str], total: int) -> str:
    rest = total - len(names)
    return ", ".join(names) + (f" and {rest:,} more" if rest > 0 else "")


def tallied(counts: Mapping[str, int], most: int, quote: Quote = str) -> str:
    first = list(counts.items())[:most]
    return some_of([f"{quote(name)} ({number:,})" for name, number in first], len(counts))


def run_name(report: Report) -> str:
    return " + ".join([report.experiment or "Logs of no experiment", *report.reruns])


def coverage_text(coverage: Coverage, crates: int) -> str:
    if coverage.fair == crates:
        return "Every crate had a fair test."
    return (
        f"{coverage.fair:,} of {count(crates, 'crate')} ({share(coverage.fair, crates)})"
        f" had a fair test. {crates - coverage.fair:,} did not:"
    )


def without_log_text(coverage: Coverage, quote: Quote = str) -> str:
    names = [quote(str(name)) for name in coverage.without_log_crates[:10]]
    crates = count(coverage.without_log, "crate")
    return f"Crater lists {crates} without a log: {some_of(names, coverage.without_log)}."


def gap_text(reason: str) -> str:
    """What a reason means. It is empty for a cause that speaks for itself."""
    return _GAPS.get(reason, "")


def gap_places(gap: Gap, quote: Quote = str) -> str:
    """The file systems and hosts behind a gap, or else what its reason means."""
    disks = {name: crates for name, crates in gap.filesystems.items() if name != "unknown"}
    parts = [
        gap_text(gap.reason),
        disks and f"in {tallied(disks, 3, quote)}",
        gap.hosts and f"on {tallied(gap.hosts, 3, quote)}",
    ]
    return " ".join(part for part in parts if part)


def culprit_text(group: Group, most: int = 3, quote: Quote = str) -> str:
    """The broken dependencies of a group, or nothing if each crate broke by itself."""
    broken = [culprit for culprit in group.culprits if culprit.dependants]
    named = [f"{quote(one.name)} ({count(one.dependants, 'dependant')})" for one in broken[:most]]
    return some_of(named, len(broken))


def flag_of(group: Group) -> str | None:
    """The one word that says whether anyone has dealt with a group."""
    if group.back:
        return "back"
    if group.mark:
        return "marked fixed" if group.mark.state == "fixed" else group.mark.state
    return "new" if group.new else None
