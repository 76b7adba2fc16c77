"""Reads a test run: whether it failed, which tests did, and what those tests printed."""

import re
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from craterlog_classify.passages import (
    MAX_PASSAGES,
    QUOTED_SOURCE,
    Passage,
    Scope,
    without_backtraces,
)
from craterlog_classify.streams import Output, Stream
from craterlog_logtext.normalise import without_positions

_BINARY = re.compile(rb"\n {3,5}(?:Doc-tests |Running (?:unittests |[^\s`]{1,300}(?: \(|\n|\Z)))")
_STARTED = re.compile(
    rb"\n(?:running \d+ tests?(?:\n|\Z)|test result: |test \S.{0,500} \.\.\. |---- \S.{0,500} stdout ----"
    rb"|failures:(?:\n|\Z)|error: (?:(?:doc)?test(?: run)?|\d+ targets?) failed| {3}Doc-tests "
    rb"| +Starting \d+ tests? across)"
)
_FAILURE = re.compile(
    rb"\n(?:test result: FAILED|test \S.{0,500} \.\.\. FAILED|failures:(?:\n|\Z)"
    rb"|---- \S.{0,500} stdout ----)"
)
_CARGO_VERDICT = re.compile(rb"\nerror: (?:(?:doc)?test(?: run)?|\d+ targets?) failed")
_RESULT_OK = b"\ntest result: ok"
_FAILED_NAME = re.compile(
    rb"\n(?:test (\S.{0,500}?)(?: - (?:should panic|compile(?: fail)?))? \.\.\. FAILED"
    rb"| +FAIL \[[ \d.]{1,12}s\] (?:\(.{1,20}\) )?\S{1,200} (\S{1,500}))"
)
_FAILURE_LIST = re.compile(rb"\nfailures:((?:\n    \S.*)++)")
_BLOCK = re.compile(
    rb"\n(?:---- (?P<name>\S.{0,500}) stdout ----(?:\n(?!---- \S.{0,500} stdout ----"
    rb"|failures:\n|successes:\n|test result: ).*)*+|(?P<section>failures|successes):(?=\n))"
)
_DOCTEST_NAME = re.compile(rb" - .{0,500}\(line \d+\)$")
# What a test expected is no account of what happened.
_EXPECTATION = re.compile(
    rb"(?<=\n)[ \t]*(?:(?:left|right): `?(?!Err\()|expected substring: |assertion failed: ).*"
    rb"|(?<=panicked at ')assertion failed: .*"
)
_MESSAGE = re.compile(
    rb"\n[ \t]*(?:thread '.{0,500}?' (?:\(\d+\) )?panicked at|Error: |Test executable failed)"
    rb".*(?:\n(?:\n(?=Caused by:))?(?!note: [Rr]un with|thread ').+){0,40}"
)
_COMPARED = re.compile(rb"\n *(?:left|right): (.{0,200}?)(?:', \S+)?(?=\n|\Z)")
_PANIC = re.compile(
    rb"panicked at (?:'(?P<old>.{0,500}?)(?:', (?P<old_place>\S{1,300}))?(?=\n|\Z)"
    rb"|(?P<place>\S{1,300}):\n+[ \t]*(?P<new>.{0,500}))|\nError: (?P<error>.{0,500})"
    rb"|\n(?P<diagnostic>error(?:\[E\d+\])?: .{0,500})"
)


class FailedTest(Struct, frozen=True, gc=False):
    name: str
    message: str
    place: str
    """The source file that panicked."""
    compared: tuple[str, ...]
    """The two sides of a failed comparison."""


class LibtestRun(Struct, frozen=True, gc=False):
    failed: bool
    finished: bool
    """Whether every test binary that started gave its result."""


def read_run(output: Output) -> LibtestRun | None:
    """How the run went, or None if no test was started."""
    out, err = output.stdout.text, output.stderr.text
    binaries = len(_BINARY.findall(err))
    if not (binaries or _STARTED.search(out) or _STARTED.search(err)):
        return None
    last_ok = out.rfind(_RESULT_OK)
    finished = last_ok >= 0 and out.find(b"\nrunning ", last_ok) < 0
    if _FAILURE.search(out, last_ok + 1):
        return LibtestRun(failed=True, finished=finished)
    verdict = _last(_CARGO_VERDICT, err, len(err))
    if verdict is None or _BINARY.search(err, verdict):
        return LibtestRun(failed=False, finished=finished)
    # Any test can print cargo's words, but cargo itself speaks after the last result.
    failed = out.count(_RESULT_OK) < max(binaries, 1) or (
        output.stderr.line_number(verdict + 1) > output.stdout.line_number(last_ok + 1)
    )
    return LibtestRun(failed=failed, finished=finished)


def read_test_passages(output: Output, *, failed: bool) -> list[Passage]:
    """What the last test binary printed. Nothing of it is a cause unless a test failed."""
    blocks = list(islice(_failure_blocks(output.stdout), MAX_PASSAGES))
    passages = [passage for block in blocks for passage in _test_output(output.stdout, block)]
    err = output.stderr.text
    start = _last(_BINARY, err, _last(_CARGO_VERDICT, err, len(err)) or len(err)) or 0
    runs = [_uncaptured(output.stderr, start, failed)]
    if output.stdout is not output.stderr:
        start = max(output.stdout.text.rfind(_RESULT_OK), 0)
        runs.append(_uncaptured(output.stdout, start, failed))
    # With no captured output, the binary's own last words are all there is to go on.
    if failed and not blocks:
        for run in runs:
            if b"(signal: " not in runs[0].text:
                text = _EXPECTATION.sub(b"", run.text)
                passages.append(Passage("test-output", text, run.stream, run.offset))
            passages += islice(_messages(run), MAX_PASSAGES)
    return passages + runs


def failed_tests(output: Output) -> list[FailedTest]:
    """The tests that failed, sorted by name."""
    out = output.stdout.text
    bodies = {block["name"]: block[0] for block in _failure_blocks(output.stdout)}
    names = {name.strip() for part in _FAILURE_LIST.findall(out) for name in part.split(b"\n")}
    names = names - {b""} or {a or b for a, b in _FAILED_NAME.findall(out)} | bodies.keys()
    return [_failed_test(name, bodies.get(name, b"")) for name in sorted(names)]


def _failed_test(name: bytes, body: bytes) -> FailedTest:
    said = _PANIC.search(body)
    parts = (
        {key: value.decode(errors="ignore") for key, value in said.groupdict(b"").items()}
        if said
        else {}
    )
    message = next(filter(None, map(parts.get, ("old", "new", "error", "diagnostic"))), "")
    place = without_positions(parts.get("place") or parts.get("old_place") or "")
    compared = tuple(
        side.decode(errors="ignore").strip("`,") for side in _COMPARED.findall(body)[:2]
    )
    return FailedTest(without_positions(name.decode(errors="ignore")), message, place, compared)


def _last(pattern: re.Pattern[bytes], text: bytes, end: int) -> int | None:
    return max((match.start() for match in pattern.finditer(text, 0, end)), default=None)


def _failure_blocks(stream: Stream) -> Iterator[re.Match[bytes]]:
    section = b"failures"
    for match in _BLOCK.finditer(stream.text):
        section = match["section"] or section
        if match["name"] and section == b"failures":
            yield match


def _test_output(stream: Stream, block: re.Match[bytes]) -> Iterator[Passage]:
    scope: Scope = "doctest" if _DOCTEST_NAME.search(block["name"]) else "test-output"
    text = _EXPECTATION.sub(b"", QUOTED_SOURCE.sub(b"", without_backtraces(block[0])))
    passage = Passage(scope, text[1:], stream, block.start() + 1)
    yield passage
    yield from islice(_messages(passage), 8)


def _messages(passage: Passage) -> Iterator[Passage]:
    """The messages that tests ended with, as opposed to what they logged on the way."""
    text = _EXPECTATION.sub(b"", b"\n" + passage.text)
    for message in _MESSAGE.finditer(text):
        skipped = b"\n" * text.count(b"\n", 0, message.start())
        yield Passage("test-message", skipped + message[0][1:], passage.stream, passage.offset)


def _uncaptured(stream: Stream, start: int, failed: bool) -> Passage:
    text = _BLOCK.sub(lambda block: b"\n" * block[0].count(b"\n"), stream.text[start:])
    text = QUOTED_SOURCE.sub(b"", without_backtraces(text))
    return Passage("test-run", text[1:], stream, start + 1, decisive=failed)
