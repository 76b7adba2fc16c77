"""Fills in the fields of a failed build, once it is decided which rule names its cause."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from craterlog_classify import grouping
from craterlog_classify.advice import ADVICE, TITLES
from craterlog_classify.crater_result import CraterView
from craterlog_classify.evidence import choose_evidence, stated_at
from craterlog_classify.libtest import FailedTest, failed_tests
from craterlog_classify.matching import Hit
from craterlog_classify.packages import Culprit, find_culprit, first_failed
from craterlog_classify.passages import Passage
from craterlog_classify.patterns import captures, compiled
from craterlog_classify.reading import Reading
from craterlog_classify.reasoning import Decision
from craterlog_classify.rules import Rule
from craterlog_core.records import BuildFacts, Evidence
from craterlog_core.vocabulary import CAUSES, Cause, Phase
from craterlog_logtext.normalise import template

DETAIL_CHARS = 500
MAX_FAILED_TESTS = 1000

_ERROR_CODE = re.compile(
    rb"\nerror(?:(?:: internal compiler error)?\[|: .{0,500} \[(?=E\d{4}\]\n))(E\d{4})\]"
)
_EXPLAINED = re.compile(rb"\n(?:Some errors have detailed explanations:|For more information).*")
_CODE = re.compile(rb"\bE\d{4}\b")
_UNDERLINED = re.compile(r"\n( *\d+ \|.*)\n( +\| +)(\^+)")
_FROM_RUSTC = ("diagnostic", "lint")
_OWN_CAUSE = Cause(None)


class _Finding(Struct, frozen=True):
    rule: Rule
    culprit: Culprit
    details: dict[str, str]
    evidence: tuple[Evidence, ...]
    message: str = ""
    underlined: str = ""


def describe_failure(decision: Decision, facts: BuildFacts) -> dict[str, Any]:
    """Keyword arguments for `Build`."""
    reading, winner, crater = decision.reading, decision.winner, decision.crater
    assert reading is not None, "a failed build's log is always read"
    if winner:
        finding = _from_text(winner, decision.hits, reading, facts)
    else:
        finding = _from_crater(crater, reading, facts)
    rule, culprit, details = finding.rule, finding.culprit, finding.details
    tests = failed_tests(reading.output, MAX_FAILED_TESTS) if reading.ran_tests else []
    fields = _fields(finding, tests)
    if tests:
        details["failed_tests"] = "\n".join(sorted({test.name for test in tests}))
    cause = CAUSES.get(rule.cause, _OWN_CAUSE)
    advice = grouping.fill(rule.advice, fields) if rule.advice else ADVICE.get(rule.cause)
    return {
        "cause": rule.cause,
        "blame": rule.blame or cause.blame or ("dependency" if culprit.is_dependency else "crate"),
        "spurious": cause.spurious if rule.spurious is None else rule.spurious,
        "phase": decision.phase or crater.phase or _phase_of_fragment(winner, culprit),
        "culprit": culprit.name,
        "culprit_version": culprit.version or details.get("package_version"),
        "error_codes": _error_codes(reading.passages) or _listed_codes(winner, crater, reading),
        "fingerprint": grouping.fingerprint(rule, fields),
        "title": grouping.title(rule, fields),
        "evidence": finding.evidence,
        "rule": rule.id,
        "details": details,
        "advice": advice,
    }


def _from_text(winner: Hit, hits: Sequence[Hit], reading: Reading, facts: BuildFacts) -> _Finding:
    rule, passage = winner.rule, winner.passage
    match = winner.locate()
    position = stated_at(match)
    printed = passage.unmasked() if passage.scope in _FROM_RUSTC else passage.text
    details = _further_details(rule, printed, reading.passages) | captures(match)
    details = {name: value[:DETAIL_CHARS] for name, value in sorted(details.items())}
    if rule.cause == "no-space":
        details["filesystem"] = grouping.full_filesystem(passage, position)
    if "lint" in details:
        details["lint"] = details["lint"].replace("-", "_")

    agreeing: dict[str, Hit] = {}
    for hit in hits:
        if hit.rule.cause == rule.cause != "unknown" and hit.rule is not rule:
            agreeing.setdefault(hit.rule.id, hit)
    evidence = choose_evidence(winner, position, list(agreeing.values())[:2], reading.passages)
    culprit = find_culprit(
        passage,
        details.get("package") or passage.package or first_failed(reading.passages),
        reading.text[reading.step.start :],
        facts.crate,
        rule.cause,
    )
    message = details.get("message") or (evidence[0].text if evidence else "")
    underlined = _underlined(printed) if passage.scope in _FROM_RUSTC else ""
    return _Finding(rule, culprit, details, evidence, grouping.bare_message(message), underlined)


def _further_details(rule: Rule, printed: bytes, passages: Sequence[Passage]) -> dict[str, str]:
    """The captures of the rule's `details`. Another diagnostic's would be about another error."""
    details: dict[str, str] = {}
    texts = [printed, *(other.text for other in passages if other.scope not in _FROM_RUSTC)]
    for pattern in rule.details:
        if found := next(filter(None, map(compiled(pattern).search, texts)), None):
            details = captures(found) | details
    return details


def _underlined(diagnostic: bytes) -> str:
    """The source text that rustc points at."""
    marked = _UNDERLINED.search(diagnostic.decode(errors="ignore"))
    return marked[1][len(marked[2]) :][: len(marked[3])] if marked else ""


def _from_crater(crater: CraterView, reading: Reading, facts: BuildFacts) -> _Finding:
    """The finding for a failure of which the text says nothing."""
    if crater.dependency:
        culprit = Culprit(*crater.dependency, is_dependency=True)
    elif crater.cause in ("compiler-error", "lint-denied", "ice"):
        culprit = Culprit(facts.crate, facts.version, is_dependency=False)
    else:
        culprit = Culprit(first_failed(reading.passages), None, is_dependency=False)
    cause = crater.cause or "unknown"
    by_culprit = CAUSES[cause].blame in (None, "toolchain")
    rule = Rule(
        id="crater-result" if crater.cause else "no-message",
        cause=cause,
        pattern=(),
        title=TITLES[cause] + "[ in {culprit}]" * by_culprit,
        # The same groups as those of the rules that would have matched the text.
        group={"oom": "killed", "no-space": "{filesystem}"}.get(cause),
    )
    details = {"filesystem": "unknown"} if cause == "no-space" else {}
    return _Finding(rule, culprit, details, _last_words(reading))


def _last_words(reading: Reading) -> tuple[Evidence, ...]:
    output = reading.output
    for stream in (output.agent, output.stderr, output.stdout):
        passage = Passage.whole(stream)
        if end := len(passage.text.rstrip()):
            return (passage.quote(end - 1),)
    return ()


def _fields(finding: _Finding, tests: list[FailedTest]) -> dict[str, str]:
    """What a rule's title, group and advice can name."""
    details, culprit, message = finding.details, finding.culprit.name, finding.message
    if tests and finding.rule.cause in ("test-failed", "doctest-failed"):
        message = next((test.message for test in tests if test.message), details.get("message", ""))
        shape, signature = template(message), grouping.tests_signature(tests)
    else:
        shape = grouping.ice_shape(message) if finding.rule.cause == "ice" else template(message)
        signature = grouping.signature(message, shape, culprit)
    others = f" and {len(tests) - 1} more" if len(tests) > 1 else ""
    return details | {
        "culprit": culprit or "",
        "message": message,
        "shape": shape,
        "signature": signature,
        "storage": grouping.STORAGE.get(details.get("filesystem", ""), ""),
        "tests": tests[0].name + others if tests else "",
        "underlined": finding.underlined,
    }


def _error_codes(passages: Sequence[Passage]) -> tuple[str, ...]:
    """The codes of the errors that failed the build: not those that tests or scripts quote."""
    # Whole streams, because a build can have more errors than are kept as passages.
    starts = {one.stream: one.offset for one in reversed(passages) if one.scope in _FROM_RUSTC}
    texts = [stream.text[start - 1 :] for stream, start in starts.items()]
    texts += [one.text for one in passages if one.scope == "doctest"]
    return tuple(sorted({code.decode() for text in texts for code in _ERROR_CODE.findall(text)}))


def _listed_codes(winner: Hit | None, crater: CraterView, reading: Reading) -> tuple[str, ...]:
    """The codes of errors that the log does not show, from crater or from rustc's closing lines."""
    if winner is None:
        return crater.error_codes
    if winner.passage.scope != "diagnostic" or winner.passage.decisive:
        return ()
    lines = b"".join(_EXPLAINED.findall(reading.output.stdout.text + reading.output.stderr.text))
    return tuple(sorted({code.decode() for code in _CODE.findall(lines)})) or crater.error_codes


def _phase_of_fragment(winner: Hit | None, culprit: Culprit) -> Phase | None:
    if winner is None:
        return None
    if winner.rule.cause == "missing-git-repository":
        return "fetch"
    if culprit.name or winner.passage.scope not in ("cargo", "agent"):
        return "test" if winner.passage.scope.startswith("test") else "build"
    return None if CAUSES.get(winner.rule.cause, _OWN_CAUSE).spurious else "prepare"
