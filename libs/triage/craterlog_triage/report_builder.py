"""Judged crates counted into the parts of a report."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from craterlog_core.vocabulary import COMPILER_CRASHES
from craterlog_triage.crater_comparison import disagreement
from craterlog_triage.crates import JudgedCrate
from craterlog_triage.model import (
    SECTIONS,
    Coverage,
    CrateName,
    Culprit,
    Disagreement,
    DisagreementKind,
    Example,
    Gap,
    Group,
    Verdict,
)
from craterlog_triage.verdicts import Result

_URGENCY = {section: rank for rank, section in enumerate(SECTIONS)}
_NAMED_WITHOUT_LOG = 100


def largest_first(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


class ReportBuilder:
    """Keeps a name for each failing crate, and only counts for the rest."""

    def __init__(self) -> None:
        self.verdicts: defaultdict[tuple[Verdict, str | None], int] = defaultdict(int)
        """Crates by verdict and crater's comparison."""
        self._passed = 0
        self._one_sided = 0
        self._without_log: list[CrateName] = []
        self._gaps: Counter[tuple[str, str | None, str | None]] = Counter()
        self._groups: dict[tuple[Verdict, str | None], Group] = {}
        self._dependants: dict[tuple[Verdict, str | None, str], Culprit] = {}
        self._disagreements: defaultdict[
            tuple[DisagreementKind, str, Verdict, str | None], list[CrateName]
        ] = defaultdict(list)

    def add(self, crate: JudgedCrate) -> None:
        _, (verdict, start, end, failure, gap, _), comparison, _ = crate
        self.verdicts[verdict, comparison] += 1
        if crate.lacks_a_log:
            self._without_log.append(crate.name)
        if verdict == "unchanged" and failure is None and comparison != "regressed":
            self._passed += 1  # most of a run, so it takes the short way
            return
        if gap:
            self._one_sided += not (start and end)
            self._add_gap(crate, gap)
        if failure:
            self._add_to_group(crate, verdict, failure)
        else:
            self._passed += 1
        if comparison and (kind := disagreement(verdict, comparison)):
            cause = gap or (failure and failure.cause)
            self._disagreements[kind, comparison, verdict, cause].append(crate.name)

    def _add_gap(self, crate: JudgedCrate, gap: str) -> None:
        for result in (crate.judgement.end, crate.judgement.start):
            if result and gap in (result.cause, result.outcome):
                self._gaps[gap, crate.host(result), result.filesystem] += 1
                return
        self._gaps[gap, None, None] += 1

    def _add_to_group(self, crate: JudgedCrate, verdict: Verdict, failure: Result) -> None:
        name, key = crate.name, (verdict, failure.fingerprint)
        group = self._groups.get(key)
        if group is None:
            group = self._groups[key] = _new_group(crate, name, failure)
        group.crates.append(name)
        group.size += 1
        if comparison := crate.comparison:
            group.comparisons[comparison] = group.comparisons.get(comparison, 0) + 1
        # The package that happened to be compiling when a disk filled up is no culprit.
        if failure.culprit is None or (verdict == "untested" and failure.blame == "infrastructure"):
            return
        culprit = self._dependants.get((*key, failure.culprit))
        if culprit is None:
            culprit = self._dependants[*key, failure.culprit] = Culprit(failure.culprit, 0)
            group.culprits.append(culprit)
        if _is_dependant(name, failure):
            culprit.dependants += 1
        elif group.blame == "dependency":
            group.blame, group.example = failure.blame, _example(crate, name, failure)

    def groups(self) -> list[Group]:
        """The most urgent first, then the largest."""
        for group in self._groups.values():
            if group.size > 1:
                group.culprits.sort(key=lambda culprit: (-culprit.dependants, culprit.name))
                group.comparisons = largest_first(group.comparisons)
        return sorted(
            self._groups.values(),
            key=lambda group: (_URGENCY[group.section], -group.size, group.fingerprint or ""),
        )

    def disagreements(self) -> list[Disagreement]:
        found = [
            Disagreement(
                kind=kind, comparison=said, verdict=verdict, cause=cause, size=len(all), crates=all
            )
            for (kind, said, verdict, cause), all in self._disagreements.items()
        ]
        return sorted(found, key=lambda item: (item.kind, -item.size, item.cause or ""))

    def coverage(self) -> Coverage:
        reasons: Counter[str] = Counter()
        hosts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        filesystems: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for (reason, host, filesystem), crates in self._gaps.items():
            reasons[reason] += crates
            if host:
                hosts[reason][host] += crates
            if filesystem:
                filesystems[reason][filesystem] += crates
        total = sum(self.verdicts.values())
        return Coverage(
            fair=total - reasons.total(),
            gaps=[
                Gap(
                    reason=reason,
                    crates=crates,
                    hosts=largest_first(hosts[reason]),
                    filesystems=largest_first(filesystems[reason]),
                )
                for reason, crates in largest_first(reasons).items()
            ],
            paired=total - self._one_sided,
            passed=self._passed,
            partial=self._why_partial(total),
            without_log=len(self._without_log),
            without_log_crates=self._without_log[:_NAMED_WITHOUT_LOG],
        )

    def _why_partial(self, total: int) -> str | None:
        """No log says how large its run was, so this goes by what a whole run always has."""
        comparisons = {comparison for _, comparison in self.verdicts}
        if self._one_sided == total:
            return "no crate has a log for both toolchains"
        if None not in comparisons and (
            len(comparisons) == 1 or not comparisons & {"test-pass", "test-skipped"}
        ):
            listed = ", ".join(sorted(filter(None, comparisons)))
            return f"it holds only the crates that crater filed under {listed}"
        if self._one_sided:
            return f"one toolchain's log is missing for {self._one_sided:,} of {total:,} crates"
        return None if self._passed else "no crate passed on both toolchains"


def _is_dependant(name: CrateName, failure: Result) -> bool:
    if failure.blame in ("crate", "dependency"):
        return failure.blame == "dependency"
    # Blame on the toolchain or the sandbox does not say whose package it was.
    return name.crate is not None and failure.culprit != name.crate.rpartition("/")[2]


def _new_group(crate: JudgedCrate, name: CrateName, failure: Result) -> Group:
    verdict = crate.judgement.verdict
    return Group(
        verdict=verdict,
        section=_regression_section(failure) if verdict == "regressed" else verdict,
        fingerprint=failure.fingerprint,
        title=failure.title or failure.cause or "unknown",
        cause=failure.cause,
        blame=failure.blame,
        size=0,
        culprits=[],
        crates=[],
        comparisons={},
        example=_example(crate, name, failure),
    )


def _regression_section(failure: Result) -> str:
    if failure.cause in COMPILER_CRASHES:
        return "compiler-crash"
    return "test-regression" if failure.phase == "test" else "compile-regression"


def _example(crate: JudgedCrate, name: CrateName, failure: Result) -> Example:
    return Example(
        crate=name.crate,
        version=name.version,
        experiment=failure.experiment,
        toolchain=failure.toolchain,
        build_id=crate.build_id(failure) or "",
        start_id=crate.build_id(crate.judgement.start),
        end_id=crate.build_id(crate.judgement.end),
    )
