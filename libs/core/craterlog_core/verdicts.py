"""The rule: from a crate's two builds to a verdict, and from several runs to one."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

from craterlog_core.comparison import compare_results
from craterlog_core.records import Root
from craterlog_core.vocabulary import COMPILER_CRASHES, PHASES, Phase, Side

Verdict = Literal["regressed", "changed", "flaky", "untested", "fixed", "unchanged"]
# What one run can say. Only a re-run shows a crate to be flaky.
KEPT_VERDICTS: tuple[Verdict, ...] = ("regressed", "changed", "untested", "fixed", "unchanged")
# Raise it when the same builds would get another verdict, so that stores judge theirs again.
EDITION = "1"

EXHAUSTION = ("oom", "timeout")
# Spurious once, but the toolchain's doing when they keep to one side.
_REAL_IF_REPEATED = (*EXHAUSTION, "network-access", "compiler-diagnostic-change")
# Crater's comparisons that say which side did worse.
_WORSE_SIDE = {
    "regressed": "end",
    "spurious-regressed": "end",
    "fixed": "start",
    "spurious-fixed": "start",
}
# Both a result and a comparison: crater could not run the build to its end.
_GAVE_UP = ("error", "prepare-fail")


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
    culprit_version: str | None
    roots: tuple[Root, ...]
    root_fingerprints: tuple[str, ...]
    locked: bool
    error_codes: tuple[str, ...]
    fingerprint: str | None
    title: str | None
    crater_result: str | None
    comparison: str | None
    truncated: bool
    failed_tests: str | None
    lints: str | None
    filesystem: str | None
    subject: str | None

    @property
    def failed(self) -> bool:
        return self.outcome == "failed"

    @property
    def unexplained(self) -> bool:
        return self.cause == "unknown"

    @property
    def failed_roots(self) -> list[tuple[Root, str | None]]:
        """Each with the fingerprint of its failure. The first release stored only the culprit."""
        if not self.roots and self.culprit:
            return [(Root(self.culprit, self.culprit_version), self.fingerprint)]
        return list(zip_longest(self.roots, self.root_fingerprints[: len(self.roots)]))

    @property
    def packages(self) -> set[str | None]:
        """Those that failed to build."""
        return {root.name for root, _ in self.failed_roots} or {None}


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

    @property
    def waiting(self) -> bool:
        """Untested only because its other build is not in."""
        return self.gap == "missing" and not (self.start and self.end)

    @property
    def at_fault(self) -> Result | None:
        """The build that shows the gap."""
        sides = filter(None, (self.end, self.start) if self.gap else ())
        return next((one for one in sides if self.gap in (one.cause, one.outcome)), None)


class Toolchains(NamedTuple):
    """Those of a run, which place the builds that do not name their side."""

    start: str | None = None
    end: str | None = None

    @classmethod
    def of(cls, counted: Iterable[tuple[str | None, Side | None, int]]) -> "Toolchains":
        """From the number of builds with each toolchain and side."""
        builds: Counter[tuple[str, str]] = Counter()
        for toolchain, named_side, count in counted:
            if toolchain:
                builds[toolchain, named_side or ""] += count
        sides: dict[str, str] = {}
        # The most builds first, so a stray log cannot outvote the run.
        for toolchain, side in sorted(builds, key=lambda pair: (-builds[pair], pair)):
            if side and toolchain not in sides.values():
                sides.setdefault(side, toolchain)
        others = {toolchain for toolchain, _ in builds} - set(sides.values())
        if len(sides) == len(others) == 1:
            sides["end" if "start" in sides else "start"] = others.pop()
        return cls(**sides)

    def side_of(self, toolchain: str | None) -> Side | None:
        if toolchain is None or toolchain not in self:
            return None
        return "end" if toolchain == self.end else "start"


def judge(results: Iterable[Result], toolchains: Toolchains) -> Judgement:
    """The verdict of all that one run has of a crate, in any order."""
    sides: dict[str | None, Result] = {}
    for result in results:
        side = result.side or toolchains.side_of(result.toolchain)
        # Logs filed under one experiment by hand can crowd a side. A failure must not get lost.
        if side not in sides or _weight(result) > _weight(sides[side]):
            sides[side] = result
    start, end, unplaced = sides.get("start"), sides.get("end"), sides.get(None)
    if unplaced is None or (start and end):
        return compare(start, end)
    shown = max(sides.values(), key=_weight)
    judgement = compare(shown, None) if shown is start else compare(None, shown)
    return judgement._replace(gap="side-unknown") if judgement.gap == "missing" else judgement


def _weight(result: Result) -> tuple[bool, str, str, str]:
    return result.failed, result.fingerprint or "", result.toolchain or "", repr(result)


def comparison_of(start: Result | None, end: Result | None) -> str | None:
    """Crater's comparison: as a report or archive gave it, or else from crater's two results."""
    if stated := (end and end.comparison) or (start and start.comparison):
        return stated
    if start and end and start.crater_result and end.crater_result:
        worked_out = compare_results(start.crater_result, end.crater_result)
        return None if worked_out == "unknown" else worked_out
    return None


def compare(start: Result | None, end: Result | None) -> Judgement:
    """The verdict of one run."""
    comparison = comparison_of(start, end)
    start_gap, end_gap = _gap(start, end, "start", comparison), _gap(end, start, "end", comparison)
    if start is None or end is None or start_gap or end_gap:
        return _untested(start, end, start_gap, end_gap)
    # A log that lost its end may not show how far its build came, but crater knew.
    is_cut = start.truncated or end.truncated or "incomplete" in (start.outcome, end.outcome)
    worse_side = _WORSE_SIDE.get(comparison or "") if is_cut else None
    if worse_side == "start" and start.failed:
        return Judgement("fixed", start, end, start)
    if end.failed and (worse_side == "end" or _is_worse(end, start)):
        return Judgement("regressed", start, end, end)
    if start.failed and _is_worse(start, end):
        return Judgement("fixed", start, end, start)
    if not end.failed:
        return Judgement("unchanged", start, end, None)
    return Judgement("changed" if _shows_more(end, start) else "unchanged", start, end, end)


def _gap(
    result: Result | None, other: Result | None, side: Side, comparison: str | None
) -> str | None:
    """Why this build was no fair test, if it was none."""
    if result is None:
        return None
    worse_side = _WORSE_SIDE.get(comparison or "")
    if result.outcome == "incomplete":
        if worse_side not in (None, side) and other and other.failed:
            return None  # However it ended, crater saw it do better than the other.
        return "missing" if comparison == "unknown" else "incomplete"
    if result.outcome == "skipped":
        return None if other and other.outcome == "skipped" else "skipped"
    if result.blame == "infrastructure" or (result.spurious and not (other and other.spurious)):
        return result.cause
    if _crater_gave_up(result, comparison):
        alike = other and other.phase == result.phase and _crater_gave_up(other, comparison)
        return None if alike else result.cause
    # An archive has no results, so only its folder tells of a silent kill for lack of memory.
    if result.unexplained and worse_side == side and str(comparison).startswith("spurious-"):
        return result.cause
    return None


def _crater_gave_up(result: Result, comparison: str | None) -> bool:
    """Whether the build ended in crater's `error` or `prepare-fail`, for no known cause."""
    if not result.unexplained:
        return False
    if result.crater_result:
        return result.crater_result.partition(":")[0] in _GAVE_UP
    # Before the build phase, crater has no other result for a failure that it cannot name.
    return comparison in _GAVE_UP or result.phase in ("fetch", "prepare")


def _untested(
    start: Result | None, end: Result | None, start_gap: str | None, end_gap: str | None
) -> Judgement:
    """The gap and the group are those of a failed build at fault, the end before the start."""
    sides = [(result, gap) for result, gap in ((end, end_gap), (start, start_gap)) if result]
    sides.sort(key=lambda side: (side[1] is None, not side[0].failed))
    failure = next((result for result, _ in sides if result.failed), None)
    return Judgement("untested", start, end, failure, sides[0][1] or "missing")


def _is_worse(result: Result, other: Result) -> bool:
    return (
        other.outcome == "passed"
        or _failed_earlier(result, other)
        or (result.cause in COMPILER_CRASHES and other.cause not in COMPILER_CRASHES)
    )


def _failed_earlier(result: Result, other: Result) -> bool:
    if result.phase is None or other.phase is None:
        return False
    return PHASES.index(result.phase) < PHASES.index(other.phase)


def _shows_more(end: Result, start: Result) -> bool:
    if any(result.truncated and result.unexplained for result in (start, end)):
        return False  # The cut hides one of the failures, so there is nothing to compare.
    return bool(
        newly_failing(end, start)
        or None in end.packages - start.packages
        or _culprit_fails_otherwise(end, start)
    )


def newly_failing(end: Result, start: Result) -> tuple[str, ...]:
    """The packages, error codes, lints and tests that fail only on the end toolchain."""
    packages, lints = end.packages - start.packages, _lines(end.lints) - _lines(start.lints)
    if start.culprit and not start.roots and end.roots:
        # The first release stored the start, with no lints and only its first failed package.
        packages, lints = set() if start.culprit in end.packages else packages, set()
    return (
        *sorted(filter(None, packages)),
        *sorted(set(end.error_codes) - set(start.error_codes)),
        *sorted(lints),
        *sorted(_lines(end.failed_tests) - _lines(start.failed_tests)),
    )


def _culprit_fails_otherwise(end: Result, start: Result) -> bool:
    if end.culprit == start.culprit:
        return end.cause != start.cause
    # Packages build in parallel, and a build's cause is that of whichever failed first. Of the
    # others, only the fingerprint is kept.
    before = {root.name: fingerprint for root, fingerprint in start.failed_roots}
    return before.get(end.culprit or "") not in (None, end.fingerprint)


def _lines(detail: str | None) -> set[str]:
    return set((detail or "").splitlines())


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
    return not _gap(start, end, "start", comparison_of(start, end)) and not (
        start.spurious or _failed_earlier(start, end)
    )


def _exhausted_both(run: Judgement) -> bool:
    return all(result and result.cause in EXHAUSTION for result in (run.start, run.end))
