"""Tries draft rules on stored builds, and changes nothing."""

from collections.abc import Iterable, Sequence

from msgspec import Struct, field

from craterlog_classify.classifier import Classifier, event_of
from craterlog_classify.parse.passages import Passage
from craterlog_classify.rules import Rule, RuleSet
from craterlog_classify.rules.patterns import PatternSet, compiled
from craterlog_core.records import Build, ClassifiedBuild, Evidence
from craterlog_logtext.log import Log
from craterlog_logtext.output import Stream

EXAMPLES = 5


class Example(Struct, frozen=True):
    id: str
    crate: str | None
    line: int
    text: str


class Sampled(Struct):
    builds: int = 0
    examples: list[Example] = field(default_factory=list)

    def add(self, build: Build, evidence: Evidence) -> None:
        self.builds += 1
        if len(self.examples) < EXAMPLES:
            self.examples.append(Example(build.id, build.crate, evidence.line, evidence.text))


class RuleTrial(Struct):
    rule: str
    cause: str
    takes: dict[str, Sampled] = field(default_factory=dict)
    """The builds that the rule would decide, by the cause or outcome that they have without it."""
    groups: int = 0
    """How many fingerprints those builds would have."""
    releases: Sampled = field(default_factory=Sampled)
    """The builds that the rule of the same id decides now, and the draft would not."""
    overruled: Sampled = field(default_factory=Sampled)
    """Other failed or incomplete builds whose log holds the pattern."""
    passing: Sampled = field(default_factory=Sampled)
    """Passing builds whose log holds the pattern. They stay passed."""


def try_rules(
    draft: Sequence[Rule], current: RuleSet, builds: Iterable[ClassifiedBuild]
) -> list[RuleTrial]:
    """What each draft rule would do, put before the current rules."""
    trials = {rule.id: RuleTrial(rule.id, rule.cause) for rule in draft}
    kept = [rule for rule in current.own if rule.id not in trials]
    without, with_draft = Classifier(current), Classifier(RuleSet([*draft, *kept]))
    patterns = [(rule.id, pattern) for rule in draft for pattern in rule.pattern]
    anywhere = PatternSet([pattern for _, pattern in patterns])
    fingerprints: dict[str, set[str | None]] = {name: set() for name in trials}
    for stored in builds:
        event = event_of(stored)
        old = without.classify(event)
        new = old if old.outcome == "passed" else with_draft.classify(event)
        if new.rule in trials:
            sampled = trials[new.rule].takes.setdefault(old.cause or old.outcome, Sampled())
            sampled.add(new, _first_evidence(new))
            fingerprints[new.rule].add(new.fingerprint)
        elif old.rule in trials:
            trials[old.rule].releases.add(old, _first_evidence(old))
        text = Log.of(event.log).unframed_text
        for name, pattern in dict(patterns[index] for index in anywhere.matching(text)).items():
            if name != new.rule:
                sampled = (
                    trials[name].passing if new.outcome == "passed" else trials[name].overruled
                )
                sampled.add(new, _quote(text, pattern))
    for name, trial in trials.items():
        trial.groups = len(fingerprints[name])
    return list(trials.values())


def _first_evidence(build: Build) -> Evidence:
    return build.evidence[0] if build.evidence else Evidence(1, "")


def _quote(text: bytes, pattern: str) -> Evidence:
    position = max(compiled(pattern).search(text).start() - 1, 0)
    return Passage.whole(Stream.of(text)).quote(position)
