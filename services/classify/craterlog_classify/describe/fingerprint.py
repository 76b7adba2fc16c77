"""Fingerprints: equal for the failures that one change to Rust, or one fix, would explain.

Marks and links name them, so a change that regroups failures needs a new `VERSION`.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence

from craterlog_classify.describe import wording
from craterlog_classify.describe.finding import Finding
from craterlog_classify.describe.subject import Subject, subject_of
from craterlog_classify.describe.templates import group_key
from craterlog_classify.parse.libtest import FailedTest
from craterlog_logtext.diagnostics import Diagnostic
from craterlog_logtext.normalise import template

VERSION = 2

_QUOTED = re.compile(r"`([^`]{1,200})`")
# Names that thousands of unrelated crates give a test.
_ANYONES_TEST = re.compile(
    r"(?:.*::)?(?:tests?_?)?(?:it_works|[a-z]*\d*)(?:_tests?)?|\S+\.rs(?: -)?(?: \(line \d+\))?"
)


def find_subject(finding: Finding, tests: Sequence[FailedTest]) -> Subject | None:
    if finding.rule.cause == "doctest-failed":
        diagnostics = (test.diagnostic for test in tests if test.diagnostic)
        return next(filter(None, map(subject_of, diagnostics)), None)
    if finding.diagnostic and finding.rule.cause in ("compiler-error", "lint-denied"):
        return subject_of(finding.diagnostic)
    return None


def fingerprint(
    finding: Finding,
    fields: Mapping[str, str],
    subject: Subject | None,
    tests: Sequence[FailedTest],
    crate: str | None,
) -> str:
    if subject:
        signature = subject.key
    elif tests and finding.rule.cause in ("test-failed", "doctest-failed"):
        signature = _tests_signature(tests, crate)
    else:
        owner = fields.get("macro_package") or finding.culprit.name
        signature = _signature(fields["message"], finding.diagnostic, owner)
    lint = finding.diagnostic and finding.diagnostic.lint
    shape = fields["shape"] if finding.rule.cause == "ice" else wording.shape(fields["message"])
    renewed = {"signature": signature, "shape": shape} | ({"lint": lint} if lint else {})
    key = group_key(finding.rule, {**fields, **renewed})
    return f"v{VERSION}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"


def _signature(message: str, diagnostic: Diagnostic | None, owner: str | None) -> str:
    """The message's shape, with the package where the message alone says too little."""
    is_rustcs = diagnostic is not None and message.endswith(diagnostic.message)
    if diagnostic and is_rustcs:
        shape = f"{diagnostic.code} {wording.shape(diagnostic.message)}"
        says_little = wording.is_commonplace(diagnostic)
    else:
        shape, says_little = wording.shape(message), wording.says_little(message)
    return f"{shape}\0{owner or _QUOTED.findall(message)}" if says_little else shape


def _tests_signature(tests: Sequence[FailedTest], crate: str | None) -> str:
    """A telling message from shared code, or else the tests with all that they said."""
    for test in tests:
        if test.diagnostic and not wording.is_commonplace(test.diagnostic):
            return _signature(test.message, test.diagnostic, None)
        if test.in_shared_code and not wording.says_little(test.message):
            return wording.shape(test.message)
    said = sorted((test.name, template(test.message), test.compared) for test in tests)
    is_anyones = all(_ANYONES_TEST.fullmatch(test.name) for test in tests)
    return f"{said}\0{crate if is_anyones else ''}"
