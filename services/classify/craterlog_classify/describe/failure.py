"""The fields of a failed build, once it is decided which rule names its cause."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from craterlog_classify.decision import Decision
from craterlog_classify.describe import fingerprint_v1, templates
from craterlog_classify.describe.culprit import Culprit
from craterlog_classify.describe.finding import Finding, from_crater, from_text
from craterlog_classify.describe.fingerprint import find_subject, fingerprint
from craterlog_classify.describe.subject import Subject
from craterlog_classify.parse.libtest import FailedTests, failed_tests
from craterlog_classify.parse.outcome import Reading
from craterlog_classify.parse.passages import RUSTC_SCOPES, Passage
from craterlog_classify.rules.matching import Hit
from craterlog_core.records import BuildFacts, Evidence, Root
from craterlog_core.vocabulary import Blame, Phase
from craterlog_logtext.display import shorten
from craterlog_logtext.normalise import template

MAX_FAILED_TESTS = 1000
MAX_ROOTS = 20
MAX_ERRORS = 20
ERROR_CHARS = 200

_ERROR_CODE = re.compile(
    rb"\nerror(?:(?:: internal compiler error)?\[|: .{0,500} \[(?=E\d{4}\]\n))(E\d{4})\]"
)
_EXPLAINED = re.compile(rb"\n(?:Some errors have detailed explanations:|For more information).*")
_CODE = re.compile(rb"\bE\d{4}\b")
_STORAGE = {
    "docker": "Docker's storage",
    "tmp": "The temporary folder",
    "workspace": "The workspace's disk",
    "unknown": "A disk",
}


class Failure(Struct, frozen=True, kw_only=True):
    """Each field is the one of that name in `Build`."""

    cause: str
    blame: Blame
    spurious: bool
    phase: Phase | None
    culprit: str | None
    culprit_version: str | None
    roots: tuple[Root, ...]
    root_fingerprints: tuple[str, ...]
    error_codes: tuple[str, ...]
    errors: tuple[str, ...]
    fingerprint: str
    fingerprint_v1: str
    title: str
    evidence: tuple[Evidence, ...]
    rule: str
    details: dict[str, str]
    advice: str | None


def describe_failure(decision: Decision, facts: BuildFacts) -> Failure:
    reading, winner = decision.reading, decision.winner
    assert reading is not None, "a failed build's log is always read"
    if winner:
        finding = from_text(winner, decision.first_failed, decision, facts)
    else:
        finding = from_crater(decision, facts)
    rule, culprit = finding.rule, finding.culprit
    tests = failed_tests(reading.output, MAX_FAILED_TESTS) if reading.ran_tests else FailedTests()
    fields, group = _grouped(finding, tests, facts)
    roots = {_root(finding): group} if culprit.name else {}
    for other in _other_findings(decision, facts, finding):
        roots.setdefault(_root(other), _grouped(other, FailedTests(), facts)[1])
    diagnostics = [passage.diagnostic for passage in reading.passages if passage.diagnostic]
    lists = {
        "failed_tests": {test.name for test in tests.listed},
        "lints": {diagnostic.lint for diagnostic in diagnostics if diagnostic.lint},
        "subject": {fields["subject"]} - {""},
    }
    title = templates.title(rule, fields)
    return Failure(
        cause=rule.cause,
        blame=rule.kind.blame or ("dependency" if culprit.is_dependency else "crate"),
        spurious=rule.kind.spurious,
        phase=decision.phase or decision.crater.phase or _phase_of_fragment(winner, culprit),
        culprit=culprit.name,
        culprit_version=_root(finding).version,
        roots=tuple(roots),
        root_fingerprints=tuple(roots.values()),
        error_codes=_error_codes(reading.passages) or _listed_codes(decision, reading),
        errors=_errors(reading.passages, tests) or (title,),
        fingerprint=group,
        fingerprint_v1=fingerprint_v1.fingerprint(finding, fields, tests.listed),
        title=title,
        evidence=finding.evidence,
        rule=rule.id,
        details=finding.details | {k: "\n".join(sorted(v)) for k, v in lists.items() if v},
        advice=templates.fill(rule.advice, fields) if rule.advice else rule.kind.advice,
    )


def _root(finding: Finding) -> Root:
    culprit = finding.culprit
    return Root(culprit.name or "", culprit.version or finding.details.get("package_version"))


def _other_findings(decision: Decision, facts: BuildFacts, first: Finding) -> Iterator[Finding]:
    """What each of the other failed packages would have given, had it failed alone."""
    for package in decision.packages[:MAX_ROOTS]:
        if package.name == first.culprit.name and package.version in (None, first.culprit.version):
            continue
        own = (hit for hit in decision.hits if hit.is_about(package))
        if hit := next((one for one in own if not one.objection(decision.phase, package)), None):
            yield from_text(hit, package, decision, facts)


def _grouped(finding: Finding, tests: FailedTests, facts: BuildFacts) -> tuple[dict[str, str], str]:
    subject = find_subject(finding, tests.listed)
    fields = _fields(finding, tests, subject)
    return fields, fingerprint(finding, fields, subject, tests.listed, facts.crate)


def _fields(finding: Finding, tests: FailedTests, subject: Subject | None) -> dict[str, str]:
    """What a rule's title, group and advice can name."""
    details, message, listed = finding.details, finding.message, tests.listed
    if listed and finding.rule.cause in ("test-failed", "doctest-failed"):
        message = next(
            (test.message for test in listed if test.message), details.get("message", "")
        )
    shape = fingerprint_v1.ice_shape(message) if finding.rule.cause == "ice" else template(message)
    primary = finding.diagnostic and finding.diagnostic.primary
    others = f" and {tests.count - 1:,} more" if tests.count > 1 else ""
    headline = ""
    if subject and subject.phrase and (diagnostic := finding.diagnostic):
        said = f"{diagnostic.code or 'An error'} {subject.phrase}"
        headline = f"{said}: {diagnostic.message}" if subject.name.startswith("#") else said
    return details | {
        "headline": headline,
        "subject": subject.name if subject else "",
        "culprit": finding.culprit.name or "",
        "message": message,
        "shape": shape,
        "storage": _STORAGE.get(details.get("filesystem", ""), ""),
        "tests": listed[0].name + others if listed else "",
        "underlined": primary.text if primary else "",
    }


def _errors(passages: Sequence[Passage], tests: FailedTests) -> tuple[str, ...]:
    lines = [f"{test.name}: {test.message}" for test in tests.listed[:MAX_ERRORS]]
    for passage in passages:
        if diagnostic := passage.diagnostic:
            code = f"[{diagnostic.code}]" if diagnostic.code else ""
            lint = f"({diagnostic.lint})" if diagnostic.lint else ""
            lines.append(f"error{code}{lint}: {diagnostic.message}")
    return tuple(shorten(line, ERROR_CHARS) for line in dict.fromkeys(lines))[:MAX_ERRORS]


def _error_codes(passages: Sequence[Passage]) -> tuple[str, ...]:
    """The codes of the errors that failed the build: not those that tests or scripts quote."""
    # Whole streams, because a build can have more errors than are kept as passages.
    starts = {one.stream: one.offset for one in reversed(passages) if one.scope in RUSTC_SCOPES}
    texts = [stream.text[start - 1 :] for stream, start in starts.items()]
    texts += [one.text for one in passages if one.scope == "doctest"]
    return tuple(sorted({code.decode() for text in texts for code in _ERROR_CODE.findall(text)}))


def _listed_codes(decision: Decision, reading: Reading) -> tuple[str, ...]:
    """The codes of errors that the log does not show, from crater or from rustc's closing lines."""
    winner, craters = decision.winner, decision.crater.error_codes
    if winner is None:
        return craters
    if winner.passage.scope != "diagnostic" or winner.passage.decisive:
        return ()
    lines = b"".join(_EXPLAINED.findall(reading.output.stdout.text + reading.output.stderr.text))
    return tuple(sorted({code.decode() for code in _CODE.findall(lines)})) or craters


def _phase_of_fragment(winner: Hit | None, culprit: Culprit) -> Phase | None:
    if winner is None or winner.passage.scope in ("job", "program"):
        return None
    if winner.rule.cause == "missing-git-repository":
        return "fetch"
    if culprit.name or winner.passage.scope not in ("cargo", "agent"):
        return "test" if winner.passage.scope.startswith("test") else "build"
    return None if winner.rule.kind.spurious else "prepare"
