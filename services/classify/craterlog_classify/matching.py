"""Finds the rules that match a failed build's passages, the deciding one first."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from craterlog_classify.passages import Passage, Scope
from craterlog_classify.patterns import PatternSet, compiled
from craterlog_classify.rules import Rule, RuleSet
from craterlog_core.vocabulary import CAUSES, Phase

_ONLY_IF_ALONE = ("lint-denied", "unknown")


class Hit(Struct, frozen=True, gc=False):
    """A rule's pattern occurs in a passage."""

    rule: Rule
    pattern: str
    passage: Passage
    of_later_package: bool

    def locate(self) -> Any:
        return compiled(self.pattern).search(self.passage.text)

    def objection(self, phase: Phase | None) -> str | None:
        """Why the rule does not apply although its pattern is there."""
        rule, text = self.rule, self.passage.text
        if phase and rule.phases and phase not in rule.phases:
            return f"it does not apply in the {phase} phase"
        if rule.requires and not compiled(rule.requires).search(text):
            return "the passage lacks what it requires"
        if rule.unless and compiled(rule.unless).search(text):
            return "its `unless` pattern matches too"
        return None


class Matcher:
    def __init__(self, rules: RuleSet) -> None:
        self._rules = rules
        self._by_scope: dict[Scope, tuple[PatternSet, list[tuple[int, Rule, str]]]] = {}

    def hits(self, passages: Sequence[Passage], first_failed: str | None) -> list[Hit]:
        """Each matching pattern with its passage: by rule, then by position in the log.

        When several packages fail, the first one decides, unless a later one met a fault of the
        machine or the toolchain.
        """
        found = []
        for position, passage in enumerate(passages):
            is_later = first_failed is not None and passage.package not in (None, first_failed)
            for index, rank, rule, pattern in self._matching(passage):
                demoted = is_later and not _outranks_first_package(rule)
                order = (demoted or rule.cause in _ONLY_IF_ALONE, rank, position, index)
                found.append((order, Hit(rule, pattern, passage, demoted)))
        found.sort(key=lambda entry: entry[0])
        return [hit for _, hit in found]

    def _matching(self, passage: Passage) -> Iterator[tuple[int, int, Rule, str]]:
        if passage.scope not in self._by_scope:
            entries = [
                (rank, rule, pattern)
                for rank, rule in enumerate(self._rules.rules)
                if passage.scope in rule.within
                for pattern in rule.pattern
            ]
            self._by_scope[passage.scope] = PatternSet([entry[2] for entry in entries]), entries
        patterns, entries = self._by_scope[passage.scope]
        for index in patterns.matching(passage.text):
            yield index, *entries[index]


def _outranks_first_package(rule: Rule) -> bool:
    blame = rule.blame or CAUSES[rule.cause].blame
    return blame in ("infrastructure", "toolchain")
