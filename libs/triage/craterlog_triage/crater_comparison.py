"""Where a verdict contradicts crater's own comparison."""

from craterlog_triage.model import NEW_FAILURES, DisagreementKind, Verdict


def disagreement(verdict: Verdict, comparison: str | None) -> DisagreementKind | None:
    if comparison == "regressed":
        return None if verdict in NEW_FAILURES else "false-regression"
    return "hidden-failure" if comparison and verdict in NEW_FAILURES else None
