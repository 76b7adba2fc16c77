"""Rules as data, and how they are matched."""

from craterlog_classify.rules.rule import Rule, RuleSet, load_rules

__all__ = ["Rule", "RuleSet", "load_rules"]
