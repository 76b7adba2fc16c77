"""Crater's own comparison of a crate's two builds, and where a verdict contradicts it."""

from craterlog_triage.model import NEW_FAILURES, DisagreementKind, Verdict
from craterlog_triage.verdicts import Result

_SPURIOUS = {
    "oom", "no-space", "timeout", "network-access", "docker", "compiler-diagnostic-change",
}  # fmt: skip
_PROGRESS = {"build-fail": 0, "test-fail": 1, "test-skipped": 2, "test-pass": 2}


def comparison_of(start: Result | None, end: Result | None) -> str | None:
    """As a report or archive gave it, or else as crater would work it out from its two results."""
    if stated := (end and end.comparison) or (start and start.comparison):
        return stated
    if start and end and start.crater_result and end.crater_result:
        return compare_results(start.crater_result, end.crater_result)
    return None


def compare_results(start: str, end: str) -> str | None:
    """Crater's comparison of two result strings, such as `test-pass` and `build-fail:oom`."""
    start_kind, _, start_reason = start.partition(":")
    end_kind, _, end_reason = end.partition(":")
    for kind in ("skipped", "broken", "prepare-fail", "error"):
        if kind in (start_kind, end_kind):
            return kind
    if start_kind not in _PROGRESS or end_kind not in _PROGRESS:
        return None
    if start_kind == end_kind:
        return "regressed" if end == "build-fail:ice" != start else end_kind
    if _PROGRESS[end_kind] < _PROGRESS[start_kind]:
        return "spurious-regressed" if end_reason in _SPURIOUS else "regressed"
    if _PROGRESS[end_kind] > _PROGRESS[start_kind]:
        return "spurious-fixed" if start_reason in _SPURIOUS else "fixed"
    return None


def disagreement(verdict: Verdict, comparison: str | None) -> DisagreementKind | None:
    if comparison == "regressed":
        return None if verdict in NEW_FAILURES else "false-regression"
    return "hidden-failure" if comparison and verdict in NEW_FAILURES else None
