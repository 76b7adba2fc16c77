"""From a build's log to its outcome and cause."""

from msgspec.structs import asdict

from craterlog_classify.crater_result import crater_view
from craterlog_classify.description import describe_failure
from craterlog_classify.matching import Matcher
from craterlog_classify.packages import first_failed
from craterlog_classify.passages import Passage
from craterlog_classify.reading import read_log
from craterlog_classify.reasoning import Decision, Reasoning, explain_decision
from craterlog_classify.rules import RuleSet
from craterlog_core.records import Build, BuildEvent
from craterlog_core.vocabulary import Phase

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
        failure = describe_failure(decision, event.facts) if decision.outcome == "failed" else {}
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
            passages = [
                *passages,
                *map(Passage.whole, dict.fromkeys((output.stderr, output.stdout))),
            ]
        hits = self._matcher.hits(passages, first_failed(passages))
        winner = next((hit for hit in hits if hit.objection(phase) is None), None)
        if outcome == "incomplete" and (winner is None or winner.rule.cause == "unknown"):
            return Decision(outcome, crater, reading)
        if winner and crater.cause and _crater_knows_better(crater.cause, winner.rule.cause):
            winner = None
        return Decision("failed", crater, reading, phase, hits, winner)


def _crater_knows_better(craters: str, ours: str) -> bool:
    return ours == "unknown" or (craters in _SEEN_FROM_OUTSIDE and ours in _SHALLOW)
