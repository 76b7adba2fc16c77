"""Chooses the few lines that a person would quote."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from craterlog_classify.parse.passages import Passage
from craterlog_classify.rules.matching import Hit
from craterlog_core.records import Evidence

MAX_LINES = 4

_PANIC = re.compile(rb"(?m)^[ \t]*thread '.{0,500}?' (?:\(\d+\) )?panicked at.*(?:(?<=:)\n+(?=.))?")
_SIDE = re.compile(rb"(?m)^ *(?:left|right): ")
_ASSERTION_LINES = 12
_FIRST_LINE = re.compile(rb"\S")
_FAILED_TEST = re.compile(rb"(?m)^test \S.{0,500} \.\.\. FAILED")
# Lines that only announce what the next one says.
_EXPLANATION = re.compile(rb" *(?:test \S{1,300} \.\.\. error|CMake Error at .{0,300}:)\n(?=.)")
_UNEXPECTED_PANIC = re.compile(rb"note: [Pp]anic did not (?:contain|include) expected")
_MACRO_MESSAGE = re.compile(rb"= help: message: ")
_ADDS_NOTHING = re.compile(rb"query stack|process didn't exit.*\(exit status")
_GIT_VERDICT = re.compile(rb"(?m)^fatal: ")
_TOOL_ERROR = re.compile(rb"[Ee]rror\b|fatal|cannot|\*\*\* ")
_NO_MESSAGE = re.compile(rb" *(?:--- stdout|cargo:(?!:?(?:warning|error)=))")
_LAST_CAUSE = re.compile(rb"Caused by:\n(?=.)")


def choose_evidence(
    winner: Hit, position: int, agreeing: Sequence[Hit], passages: Sequence[Passage]
) -> tuple[Evidence, ...]:
    """First the line at `position`, which states the cause, then those that place it."""
    chosen: dict[int, Evidence] = {}
    for passage, offset in _candidates(winner, position, agreeing, passages):
        quote = passage.quote(offset)
        if quote.text and all(quote.text != other.text for other in chosen.values()):
            chosen.setdefault(quote.line, quote)
        if len(chosen) == MAX_LINES:
            break
    for quote in _compared(winner.passage, position):
        chosen.setdefault(quote.line, quote)
    return tuple(chosen.values())


def _compared(passage: Passage, position: int) -> list[Evidence]:
    """The two sides of a failed assertion. Rules do not see them, so they come from the stream."""
    unmasked = passage.unmasked()
    if b"assertion" not in unmasked:
        return []
    printed, first = unmasked.split(b"\n"), passage.text.count(b"\n", 0, position)
    near = range(first, min(first + _ASSERTION_LINES, len(printed)))
    if not any(b"assertion" in printed[index] for index in near[:2]):
        return []
    whole = replace(passage, text=b"\n".join(printed))
    start = sum(len(line) + 1 for line in printed[:first])
    end = start + sum(len(printed[index]) + 1 for index in near)
    return [whole.quote(side.start()) for side in _SIDE.finditer(whole.text, start, end)][:2]


def _candidates(
    winner: Hit, position: int, agreeing: Sequence[Hit], passages: Sequence[Passage]
) -> Iterator[tuple[Passage, int]]:
    passage, text = winner.passage, winner.passage.text
    yield passage, position
    line_start = text.rfind(b"\n", 0, position) + 1
    # The message of a panic stands on the lines after its place.
    place = text.rfind(b"panicked at", 0, line_start + len(passage.line_at(position)))
    panic = _PANIC.match(text, text.rfind(b"\n", 0, place) + 1) if place >= 0 else None
    if panic and text.count(b"\n", panic.end(), line_start) < 2:
        yield passage, panic.start()
        yield passage, panic.end()
    if panic and winner.rule.cause == "build-script":
        yield from _tool_error(passage, before=panic.start())
    if passage.scope == "job":  # the job names the command, whose last words stand above
        above = replace(Passage.whole(passage.stream), text=passage.stream.text[1 : passage.offset])
        yield above, max(len(above.text.rstrip()) - 1, 0)
    if unexpected := _UNEXPECTED_PANIC.search(text):
        yield passage, unexpected.start()
    if following := _EXPLANATION.match(text, line_start):
        yield passage, following.end()
    if passage.scope in ("test-output", "doctest", "test-message"):
        runs = (run for run in passages if run.scope == "test-run")
        listed = [(run, found.start()) for run in runs if (found := _FAILED_TEST.search(run.text))]
        yield from listed[:1] or _first_line(passage)
    elif winner.rule.cause == "compiler-crash" and passage.scope == "compiler":
        yield from _first_line(passage)  # LLVM's verifier gives its reason before it aborts
    elif passage.scope == "cargo" and (fatal := _GIT_VERDICT.search(text)):
        yield passage, fatal.start()
    elif passage.scope in ("cargo", "linker", "build-script") and passage.decisive:
        yield from _first_line(passage)
    if winner.rule.cause == "build-script" and (said := _last_on_stdout(text)):
        yield passage, said
    if passage.scope == "cargo" and (causes := list(_LAST_CAUSE.finditer(text))):
        yield passage, causes[-1].end()
    elif passage.scope in ("diagnostic", "lint"):
        yield from _first_line(passage)
        if reason := _MACRO_MESSAGE.search(text):
            yield passage, reason.start()
    for hit in agreeing:
        start = hit.locate().start()
        if not _ADDS_NOTHING.match(hit.passage.text, start):
            yield hit.passage, start


def _tool_error(passage: Passage, before: int) -> list[tuple[Passage, int]]:
    """What a tool said before the script panicked. The panic often says only that it failed."""
    stderr = passage.text.find(b"--- stderr")
    error = _TOOL_ERROR.search(passage.text, stderr, before) if stderr >= 0 else None
    return [(passage, error.start())] if error else []


def _last_on_stdout(text: bytes) -> int | None:
    """Where the last words are of a script that printed nothing on standard error."""
    if b"--- stdout" not in text or b"--- stderr" in text:
        return None
    start = text.rstrip().rfind(b"\n") + 1
    return None if _NO_MESSAGE.match(text, start) else start


def _first_line(passage: Passage) -> list[tuple[Passage, int]]:
    first = _FIRST_LINE.search(passage.text)
    return [(passage, first.start())] if first else []


def stated_at(match: re.Match[bytes]) -> int:
    """Where a rule's match states the cause: at its `message`, or else where it starts."""
    index = match.re.groupindex.get(b"message")  # type: ignore[call-overload]
    return match.start(index) if index and match.start(index) >= 0 else match.start()
