import textwrap

import pytest

from craterlog_classify.rules.patterns import compiled
from craterlog_classify.rules.rule import check_rule, load_rules
from craterlog_core.vocabulary import CAUSES
from scripts import causes_page
from tests.support.classify import classify

RULES = load_rules().rules
each_rule = pytest.mark.parametrize("rule", RULES, ids=[rule.id for rule in RULES])

HEADER = "[INFO] testing keel-0.1.0 against 1.95.0 for pr-1\n"
SCRIPT = "error: failed to run custom build command for `keel v0.1.0`\n\nCaused by:\n"


def printed(stream, text):
    return textwrap.indent(text + "\n", f"[INFO] [{stream}] ", lambda _: True)


def running(command):
    return f'[INFO] running `"docker" "create" "cargo" "+1.95.0" "{command}"`\n'


def failing_test(name, text):
    return running("test") + printed("stdout", f"---- {name} stdout ----\n{text}")


def log_with(example, rule):
    """A log in which the example stands in the first of the rule's scopes."""
    scope = rule.within[0]
    if "fetch" in rule.phases:
        start = "[INFO] cloning repository https://git.example/a/b\n"
        return start + (f"\n\n{example}" if scope == "agent" else printed("stderr", example))
    if scope == "job":
        return example
    indented = textwrap.indent(example, "  ")
    notes = (
        example
        if example.startswith("error: linking")
        else "error: linking with `cc` failed\n" + indented
    )
    return HEADER + {
        "agent": running("build") + f"\n\n{example}",
        "sandbox": '[INFO] running `"docker" "create" "image" "sleep" "infinity"`\n' + f"\n\n{example}",
        "cargo": running("fetch") + printed("stderr", example),
        "compiler": running("build") + printed("stderr", example + "\nerror: could not compile `keel`"),
        "diagnostic": running("build") + printed("stdout", example),
        "lint": running("build") + printed("stdout", example),
        "linker": running("build") + printed("stdout", notes),
        "build-script": running("build") + printed("stderr", example if example.startswith(SCRIPT[:30]) else f"{SCRIPT}  --- stderr\n{indented}"),
        "build-script-output": running("build") + printed("stderr", f"{SCRIPT}  --- stdout\n{indented}\n  --- stderr\n  it failed"),
        "test-run": running("test") + printed("stdout", "running 1 test") + printed("stderr", example),
        "test-output": failing_test("adds", example),
        "doctest": failing_test("src/lib.rs - add (line 3)", example),
    }[scope]  # fmt: skip


@each_rule
def test_a_rule_is_sound_and_each_pattern_has_an_example(rule):
    check_rule(rule)
    examples = [example.encode() for example in rule.example]
    assert [p for p in rule.pattern if not any(map(compiled(p).search, examples))] == []


@each_rule
def test_a_rule_wins_on_its_own_examples(rule):
    builds = [classify(log_with(example, rule), crater_result="error") for example in rule.example]
    assert [build.rule for build in builds] == [rule.id] * len(builds)
    assert [
        build.title for build in builds if "{" in rule.title and build.title == rule.title
    ] == []


def test_ids_are_unique_and_start_with_the_cause():
    assert len({rule.id for rule in RULES}) == len(RULES)
    assert [rule.id for rule in RULES if not rule.id.startswith(f"{rule.cause}.")] == []


def test_every_cause_has_rules_and_advice():
    assert {rule.cause for rule in RULES} == set(CAUSES)
    assert all(cause.advice for cause in CAUSES.values())


def test_the_page_of_causes_is_current():
    assert causes_page.PAGE.read_text() == causes_page.render(), "run python -m scripts.causes_page"
