"""What crater itself knew of a build, from its result or from an archive's folder."""

import re

from msgspec import Struct

from craterlog_core.records import BuildFacts
from craterlog_core.vocabulary import CAUSES, Outcome, Phase

_PASSED = ("test-pass", "test-skipped")
_PHASES: dict[str, Phase | None] = {
    "build-fail": "build",
    "test-fail": "test",
    "prepare-fail": "prepare",
    "broken": "prepare",
    "error": None,
}
# The side that a comparison proves to have failed. The other side may have failed later.
_FAILED_SIDE = {
    "regressed": "end",
    "spurious-regressed": "end",
    "fixed": "start",
    "spurious-fixed": "start",
}
_ERROR_CODE = re.compile(r"\bE\d{4}\b")
_DEPENDENCY = re.compile(r"depends-on\(reg/([^/]+)/([^,)]+)")


class CraterView(Struct, frozen=True, gc=False):
    outcome: Outcome | None = None
    phase: Phase | None = None
    cause: str | None = None
    error_codes: tuple[str, ...] = ()
    dependency: tuple[str | None, str | None] | None = None
    """The name and version of the dependency that failed, if one did."""


def crater_view(facts: BuildFacts) -> CraterView:
    kind, _, reason = (facts.crater_result or "").partition(":")
    if kind in _PASSED:
        return CraterView("passed")
    if kind == "skipped":
        return CraterView("skipped")
    if kind in _PHASES:
        return _failure(_PHASES[kind], reason)
    comparison = facts.comparison or ""
    if comparison in _PASSED:
        return CraterView("passed")
    if comparison in ("build-fail", "test-fail"):
        return CraterView("failed", _PHASES[comparison])
    if facts.side is not None and _FAILED_SIDE.get(comparison) == facts.side:
        return CraterView("failed")
    return CraterView()


def _failure(phase: Phase | None, reason: str) -> CraterView:
    if reason.startswith("depends-on"):
        named = _DEPENDENCY.match(reason)
        dependency = (named[1], named[2]) if named else (None, None)
        return CraterView("failed", phase, "compiler-error", dependency=dependency)
    if reason.startswith("compiler-error"):
        # Crater lists the names of denied lints among the codes.
        codes = tuple(sorted(set(_ERROR_CODE.findall(reason))))
        cause = "lint-denied" if not codes and "(" in reason else "compiler-error"
        return CraterView("failed", phase, cause, codes)
    return CraterView("failed", phase, reason if reason in CAUSES.keys() - {"unknown"} else None)
