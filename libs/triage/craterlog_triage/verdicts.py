"""From a crate's two builds to a verdict, and from several runs to one."""

from collections.abc import Sequence
from typing import NamedTuple

from craterlog_core.vocabulary import COMPILER_CRASHES, PHASES, Phase, Side
from craterlog_triage.model import Verdict

EXHAUSTION = ("oom", "timeout")
# Spurious once, but the toolchain's doing when they keep to one side.
_REAL_IF_REPEATED = (*EXHAUSTION, "network-access", "compiler-diagnostic-change")


class Result(NamedTuple):
    """What a comparison needs of a build. Many builds have equal results."""

    experiment: str | None
    side: Side | None
    toolchain: str | None
    outcome: str
    cause: str | None
    blame: str | None
    spurious: bool
    phase: Phase | None
    culprit: str | None
    error_codes: tuple[str, ...]
    fingerprint: str | None
    title: str | None
    crater_result: str | None
    comparison: str | None
    failed_tests: str | None
    filesystem: str | None

    @property
    def failed(self) -> bool:
        return self.outcome == "failed"


class Judgement(NamedTuple):
    verdict: Verdict
    start: Result | None
    end: Result | None
    failure: Result | None
    """The failed build that decided the verdict, and so the group."""
    gap: str | None = None
    """Why an untested crate had no fair test."""
    exhausted: bool = False
    """Out of memory or time on both sides, in more than one run."""


def compare(start: Result | None, end: Result | None) -> Judgement:
    """The verdict of one run."""
    if start is None or end is None or _unfair(start, end) or _unfair(end, start):
        return _untested(start, end)
    if _is_worse(end, start):
        return Judgement("regressed", start, end, end)
    if _is_worse(start, end):
        return Judgement("fixed", start, end, start)
    if not end.failed:
        return Judgement("unchanged", start, end, None)
    return Judgement("changed" if _shows_more(end, start) else "unchanged", start, end, end)


def _unfair(result: Result, other: Result | None) -> bool:
    return (
        result.outcome == "incomplete"
        or result.blame == "infrastructure"
        or (result.outcome == "skipped" and not (other and other.outcome == "skipped"))
        or (result.spurious and not (other and other.spurious))
    )


def _untested(start: Result | None, end: Result | None) -> Judgement:
    present = [result for result in (end, start) if result]
    unfair = [result for result in present if _unfair(result, start if result is end else end)]
    failure = next((result for result in unfair + present if result.failed), None)
    gap = unfair[0].outcome if unfair else "missing"
    if failure and failure in unfair:
        gap = failure.cause or "unknown"
    return Judgement("untested", start, end, failure, gap)


def _is_worse(result: Result, other: Result) -> bool:
    return result.failed and (
        not other.failed
        or _failed_earlier(result, other)
        or (result.cause in COMPILER_CRASHES and other.cause not in COMPILER_CRASHES)
    )


def _failed_earlier(result: Result, other: Result) -> bool:
    if result.phase is None or other.phase is None:
        return False
    return PHASES.index(result.phase) < PHASES.index(other.phase)


def _shows_more(end: Result, start: Result) -> bool:
    if end.cause != start.cause or end.culprit != start.culprit:
        return True
    if end.error_codes == start.error_codes and end.failed_tests == start.failed_tests:
        return False
    new_codes = set(end.error_codes) - set(start.error_codes)
    return bool(new_codes or _failed_tests(end) - _failed_tests(start))


def _failed_tests(result: Result) -> set[str]:
    return set((result.failed_tests or "").splitlines())


def merge(runs: Sequence[Judgement]) -> Judgement:
    """One verdict from a run and its re-runs, given in the order in which they ran."""
    fair = [run for run in runs if run.verdict != "untested"]
    regressed = [run for run in fair if run.verdict == "regressed"]
    if 0 < len(regressed) < len(fair):
        return regressed[-1]._replace(verdict="flaky")
    if fair:
        return fair[-1]

    for cause in _REAL_IF_REPEATED:
        repeats = [run for run in runs if _hit_only_the_end(run, cause)]
        if len(repeats) > 1 and not any(run.start and run.start.cause == cause for run in runs):
            return repeats[-1]._replace(verdict="regressed", gap=None)
    return runs[-1]._replace(exhausted=sum(map(_exhausted_both, runs)) > 1)


def _hit_only_the_end(run: Judgement, cause: str) -> bool:
    start, end = run.start, run.end
    if start is None or end is None or end.cause != cause:
        return False
    # A start that failed sooner never came to the place where the end did.
    return not _unfair(start, None) and not _failed_earlier(start, end)


def _exhausted_both(run: Judgement) -> bool:
    return all(result and result.cause in EXHAUSTION for result in (run.start, run.end))
