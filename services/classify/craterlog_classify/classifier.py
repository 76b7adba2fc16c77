"""From a build's log to its outcome and cause."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict

from craterlog_classify import grouping
from craterlog_classify.advice import ADVICE, TITLES
from craterlog_classify.crater_result import CraterView, crater_view
from craterlog_classify.evidence import choose_evidence, stated_at
from craterlog_classify.libtest import FailedTest, failed_tests
from craterlog_classify.matching import Hit, Matcher
from craterlog_classify.packages import Culprit, find_culprit, first_failed
from craterlog_classify.passages import Passage
from craterlog_classify.patterns import captures, compiled
from craterlog_classify.reading import Reading, read_log
from craterlog_classify.reasoning import Decision, Reasoning, explain_decision
from craterlog_classify.rules import Rule, RuleSet
from craterlog_classify.streams import Stream
from craterlog_core.records import Build, BuildEvent, BuildFacts, Evidence
from craterlog_core.vocabulary import CAUSES, Cause, Phase
from craterlog_logtext.normalise import template

DETAIL_CHARS = 500
MAX_FAILED_TESTS = 1000

_ERROR_CODE = re.compile(rb"\nerror(?:: internal compiler error)?\[(E\d{4})\]")
_STEP_PHASES: dict[str | None, Phase] = {
    "fetch": "fetch",
    "prepare": "prepare",
    "compile": "build",
    "test": "test",
}
# Crater learns these from Docker and from its clock, where the text may show only their effect.
_SEEN_FROM_OUTSIDE = ("oom", "timeout", "docker")
_SHALLOW = ("build-script", "linker-error", "test-failed", "doctest-failed")


class Classifier:
    """Classifies builds by one set of rules. The result depends on the event alone."""

    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        self._matcher = Matcher(rules)
        self._reads_whole_step = any("step" in rule.within for rule in rules.own)

    def classify(self, event: BuildEvent) -> Build:
        decision = self._decide(event)
        failure = _describe(decision, event.facts) if decision.outcome == "failed" else {}
        return Build(
            **asdict(event.facts),
            **failure,
            outcome=decision.outcome,
            rules_version=self.rules.version,
        )

    def why(self, event: BuildEvent) -> Reasoning:
        """Which rules matched, and why one of them won."""
        return explain_decision(self._decide(event))

    def _decide(self, event: BuildEvent) -> Decision:
        crater = crater_view(event.facts)
        if crater.outcome in ("passed", "skipped"):
            return Decision(crater.outcome, crater)
        reading = read_log(event.log)
        outcome = crater.outcome or reading.outcome
        if outcome in ("passed", "skipped"):
            return Decision(outcome, crater, reading)
        phase = _STEP_PHASES.get(reading.step.kind) or ("test" if reading.ran_tests else None)
        passages = reading.passages
        if outcome == "failed" and self._reads_whole_step:
            output = reading.output
            passages = [*passages, *map(_whole, {output.stderr: 0, output.stdout: 0})]
        hits = self._matcher.hits(passages, first_failed(passages))
        winner = next((hit for hit in hits if hit.objection(phase) is None), None)
        if outcome == "incomplete" and (winner is None or winner.rule.cause == "unknown"):
            return Decision(outcome, crater, reading)
        if winner and crater.cause and _crater_knows_better(crater.cause, winner.rule.cause):
            winner = None
        return Decision("failed", crater, reading, phase, hits, winner)


def _whole(stream: Stream) -> Passage:
    return Passage("step", stream.text[1:], stream, 1, decisive=False)


def _crater_knows_better(craters: str, ours: str) -> bool:
    return ours == "unknown" or (craters in _SEEN_FROM_OUTSIDE and ours in _SHALLOW)


def _describe(decision: Decision, facts: BuildFacts) -> dict[str, Any]:
    """The fields of a failed build."""
    reading, winner, crater = decision.reading, decision.winner, decision.crater
    assert reading is not None
    tests = failed_tests(reading.output)[:MAX_FAILED_TESTS] if reading.ran_tests else []
    if winner:
        rule = winner.rule
        details, message, evidence = _from_text(winner, decision.hits, reading.passages)
        step_text = reading.text[reading.step.start :]
        first = first_failed(reading.passages)
        culprit = find_culprit(winner.passage, details, first, step_text, facts.crate)
    else:
        rule, details, message = _rule_without_text(crater), {}, ""
        evidence = _last_words(reading)
        culprit = _culprit_without_text(crater, reading, facts)
    if rule.cause == "no-space":
        details.setdefault("filesystem", "workspace")
    fields = _fields(details, message, culprit, tests, rule)
    if tests:
        details["failed_tests"] = "\n".join(dict.fromkeys(test.name for test in tests))
    cause = CAUSES.get(rule.cause, Cause(None))
    advice = rule.advice or ADVICE.get(rule.cause)
    return {
        "cause": rule.cause,
        "blame": rule.blame or cause.blame or ("dependency" if culprit.is_dependency else "crate"),
        "spurious": cause.spurious if rule.spurious is None else rule.spurious,
        "phase": decision.phase or crater.phase or _phase_of_fragment(winner, culprit),
        "culprit": culprit.name,
        "culprit_version": culprit.version,
        "error_codes": _error_codes(reading) or (() if winner else crater.error_codes),
        "fingerprint": grouping.fingerprint(rule, fields),
        "title": grouping.title(rule, fields),
        "evidence": evidence,
        "rule": rule.id,
        "details": details,
        "advice": advice and grouping.fill(advice, fields),
    }


def _from_text(
    winner: Hit, hits: Sequence[Hit], passages: Sequence[Passage]
) -> tuple[dict[str, str], str, tuple[Evidence, ...]]:
    """The details, the message and the evidence that the winning rule found."""
    match = winner.locate()
    position = stated_at(match)
    details = captures(match)
    for pattern in winner.rule.details:
        near = [winner.passage, *passages]
        matches = (compiled(pattern).search(passage.text) for passage in near)
        if found := next(filter(None, matches), None):
            details = captures(found) | details
    details = {name: value[:DETAIL_CHARS] for name, value in details.items()}
    if winner.rule.cause == "no-space":
        details["filesystem"] = grouping.full_filesystem(winner.passage, position)
    agreeing = {
        hit.rule.id: hit
        for hit in reversed(hits)
        if hit.rule.cause == winner.rule.cause != "unknown" and hit.rule is not winner.rule
    }
    evidence = choose_evidence(winner, position, list(agreeing.values())[::-1][:2], passages)
    return details, details.get("message") or (evidence[0].text if evidence else ""), evidence


def _fields(
    details: dict[str, str], message: str, culprit: Culprit, tests: list[FailedTest], rule: Rule
) -> dict[str, str]:
    """What a rule's title, group and advice can name."""
    if tests and rule.cause in ("test-failed", "doctest-failed"):
        message = next((test.message for test in tests if test.message), details.get("message", ""))
    shape = template(message)
    by_tests = tests and rule.cause in ("test-failed", "doctest-failed")
    others = f" and {len(tests) - 1} more" if len(tests) > 1 else ""
    return details | {
        "culprit": culprit.name or "",
        "message": message,
        "shape": shape,
        "signature": grouping.tests_signature(tests)
        if by_tests
        else grouping.signature(message, shape, culprit.name),
        "storage": grouping.STORAGE.get(details.get("filesystem", ""), ""),
        "tests": tests[0].name + others if tests else "",
    }


def _rule_without_text(crater: CraterView) -> Rule:
    if crater.cause is None:
        return Rule(id="no-message", cause="unknown", pattern=(), title=TITLES["unknown"])
    vague = CAUSES[crater.cause].blame in (None, "toolchain")
    return Rule(
        id="crater-result",
        cause=crater.cause,
        pattern=(),
        title=TITLES[crater.cause] + ("[ in {culprit}]" if vague else ""),
        group={"oom": "killed", "no-space": "workspace"}.get(crater.cause),
    )


def _culprit_without_text(crater: CraterView, reading: Reading, facts: BuildFacts) -> Culprit:
    if crater.dependency:
        return Culprit(*crater.dependency, is_dependency=True)
    if crater.cause in ("compiler-error", "lint-denied", "ice"):
        return Culprit(facts.crate, facts.version, is_dependency=False)
    return Culprit(first_failed(reading.passages), None, is_dependency=False)


def _last_words(reading: Reading) -> tuple[Evidence, ...]:
    output = reading.output
    for stream in (output.agent, output.stderr, output.stdout):
        passage = _whole(stream)
        if end := len(passage.text.rstrip()):
            return (passage.quote(end - 1),)
    return ()


def _error_codes(reading: Reading) -> tuple[str, ...]:
    """The codes of the errors that failed the build: not those that tests or scripts quote."""
    streams = {p.stream for p in reading.passages if p.scope in ("diagnostic", "lint")}
    codes = {code for stream in streams for code in _ERROR_CODE.findall(stream.text)}
    codes.update(
        code
        for passage in reading.passages
        if passage.scope == "doctest"
        for code in _ERROR_CODE.findall(passage.text)
    )
    return tuple(sorted(code.decode() for code in codes))


def _phase_of_fragment(winner: Hit | None, culprit: Culprit) -> Phase | None:
    if winner is None:
        return None
    if winner.rule.cause == "missing-git-repository":
        return "fetch"
    if culprit.name or winner.passage.scope not in ("cargo", "agent"):
        return "test" if winner.passage.scope.startswith("test") else "build"
    return None if CAUSES.get(winner.rule.cause, Cause(None)).spurious else "prepare"
