"""Cuts what cargo and the programs under it printed into passages. Warnings give none."""

import re
from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from craterlog_classify.build_scripts import read_script
from craterlog_classify.fragments import (
    error_count,
    guess_speakers,
    last_script_warnings,
    without_warning_tail,
)
from craterlog_classify.packages import attribute
from craterlog_classify.passages import (
    MAX_PASSAGES,
    Passage,
    Scope,
    without_backtraces,
    without_quoted_source,
)
from craterlog_classify.steps import Step
from craterlog_classify.streams import Output, Stream

_STATUS = (
    rb"(?:Compiling|Checking|Documenting|Finished|Running|Updating|Downloading|Downloaded|Blocking"
    rb"|Locking|Adding|Fresh|Dirty|Building|Fixed|Migrating|Generated|Installing|Executable) "
)
# Cargo aligns its verbs to column 12, and indents those of a cargo that a build script runs.
_PROGRESS = rb"(?= *+[A-Z])(?=[ A-Za-z]{11}[a-z] ) *+" + _STATUS
_ERROR = rb"error(?:\[E\d{4}\])?:"
_HEAD = re.compile(rb"\n(?:(?P<error>%b)|warning(?:\[\w{1,40}\])?:)" % _ERROR)
_ERROR_HEAD = re.compile(rb"\n(?P<error>%b)" % _ERROR)
_DIAGNOSTIC_BODY = re.compile(
    rb".*(?:\n(?!%b)(?:[ \t]|\d+ +[-+~|]|note:|help:|\.\.\.|(?=\n[ \t]|\nnote:|\nhelp:)).*)*+"
    % _PROGRESS
)
_CARGO_BODY = re.compile(rb".*(?:\n(?!%b|warning:|fatal:|thread '|%b).*)*+" % (_ERROR, _PROGRESS))
_UNINDENTED_SCRIPT_BODY = re.compile(rb".*(?:\n(?!(?:warning|error): build failed).*)*+")
_STRAY_LINE = re.compile(
    rb"\n(?! *%b|[ \t]*(?:\n|\Z)|[0-9a-f]{40,64}(?:\n|\Z)|su: |WARNING: )" % _STATUS
)

_SUMMARY = re.compile(rb"error: (?:aborting due to|build failed|Compilation failed, aborting)")
_RUSTC_SUMMARY = re.compile(rb"\nerror: (?:aborting due to|[Cc]ould not (?:compile|document))")
_RUSTC_PHRASE = re.compile(
    rb"error: (?:cannot find (?:macro|attr|derive)|couldn't read|mismatched|unresolved|proc.macro"
    rb"|custom attribute|queries overflow|reached the (?:recursion|type-length)|lifetime may not)"
)
_NO_DIAGNOSTIC = re.compile(
    rb"error: (?:[Cc]ould not (?:compile|document)|failed to run custom|rustc interrupted)"
)
_SPAN = re.compile(rb"\n *(?:--> (?P<file>[^\n:]*(?::\\[^\n:]*)?)|\||= (?:note|help):)")
_CHAIN = re.compile(rb"\n{1,2}Caused by:")
_LINKER_HEAD = re.compile(rb"error: (?:linking with|linker [`']|could not exec the linker)")
_LINKER_COMMAND = re.compile(rb'(?<== note: ) ?(?:LC_ALL=|PATH=|env |"[^"\n]{1,300}" ").*')
_LINT_NOTE = re.compile(
    rb"#\[(?:deny|forbid)\([\w:]+\)\]`|lint level (?:is )?defined here|`-[DF] ?[\w:-]+`"
    rb"|rust-clippy/.{0,40}index\.html#|#\[(?:deny|forbid)\([\w:]+\)\] (?:on by|implied)"
    rb"|= warning: this (?:was previously accepted|is accepted in the current|changes meaning)"
)
# The hard errors that have no code and are reported in the same pass as lints.
_HARD_ERROR = re.compile(
    rb"error: (?:cannot find|couldn't read|expected |environment variable|internal compiler"
    rb"|proc.macro|custom attribute|no rules expected|lifetime may not|failed to|could not|unable"
    rb"|.{0,200}(?:may not be|cannot be used|not allowed|not permitted|recursion limit))"
)
_SCRIPT_ERROR = re.compile(rb"error: [\w-]{1,100}@\d\S{0,100}: ")


def read_cargo_output(output: Output, step: Step, start: int = 0) -> list[Passage]:
    """The passages of a step that ran no tests, from offset `start` of its standard error."""
    passages = list(islice(_read_stream(output.stderr, step, start), MAX_PASSAGES))
    if output.stdout is not output.stderr and step.kind != "test":
        passages[:0] = islice(_read_diagnostics(output.stdout), MAX_PASSAGES)
        scopes = {passage.scope for passage in passages}
        if scopes == {"cargo"} or (step.kind is None and scopes <= {"cargo", "compiler"}):
            # Cargo's verdict stands alone, so anything may be the reason.
            passages += islice(_read_stream(output.stdout, step, 0), MAX_PASSAGES)
    if step.kind is None and not start:
        passages = without_warning_tail(passages)
        passages += guess_speakers(passages, output) or last_script_warnings(passages, output)
    if not start and not any(passage.scope == "diagnostic" for passage in passages):
        passages += error_count(output)
    return attribute(_with_lints(passages))


def _read_diagnostics(stream: Stream) -> Iterator[Passage]:
    """Crater puts nothing but rustc's messages on standard output."""
    for head in _ERROR_HEAD.finditer(stream.text):
        start = head.start() + 1
        if not _SUMMARY.match(stream.text, start):
            yield _diagnostic(stream, start, _diagnostic_end(stream.text, start))


def _read_stream(stream: Stream, step: Step, position: int) -> Iterator[Passage]:
    text = stream.text
    is_gits = step.kind is None and b"\nfatal: " in text and b" Compiling " not in text
    stray: Scope = "cargo" if step.kind in ("fetch", "prepare") or is_gits else "compiler"
    summaries = [summary.start() for summary in _RUSTC_SUMMARY.finditer(text, position)]
    rustc_until = summaries[-1] if summaries else -1
    warnings_from = None
    while head := _HEAD.search(text, position):
        yield from _stray(stream, stray, position, head.start())
        start = head.start() + 1
        if warnings_from is None or text[position:start].strip():
            warnings_from = start
        position = _diagnostic_end(text, start)
        if not head["error"]:
            # The body of a failed request that cargo will repeat is not indented.
            if text.startswith(b"warning: spurious", start):
                position, warnings_from = _end(_CARGO_BODY, text, start), None
            elif text.find(b"\n", start, position) >= 0:
                warnings_from = None  # a script's warnings have one line each
            continue
        warned, warnings_from = warnings_from, None
        if _SUMMARY.match(text, start):
            continue
        if text.startswith(b"error: failed to run custom build command", start):
            position = _script_end(text, start)
            yield from read_script(stream, warned, start, position)
        elif _SCRIPT_ERROR.match(text, start):
            yield Passage("build-script", text[start:position], stream, start)
        elif _is_from_rustc(text, start, position, before_summary=start < rustc_until):
            yield _diagnostic(stream, start, position)
        else:
            position = _cargo_error_end(text, start)
            body = without_quoted_source(without_backtraces(text[start:position]))
            yield Passage("cargo", body, stream, start)
    yield from _stray(stream, stray, position, len(text))


def _end(body: re.Pattern[bytes], text: bytes, start: int) -> int:
    match = body.match(text, start)
    return match.end() if match else start


def _diagnostic_end(text: bytes, start: int) -> int:
    # Until 2018, only the first line of what the linker printed was indented.
    return _end(_CARGO_BODY if _LINKER_HEAD.match(text, start) else _DIAGNOSTIC_BODY, text, start)


def _cargo_error_end(text: bytes, start: int) -> int:
    end = _end(_CARGO_BODY, text, start)
    # After a mistake in a manifest, a second error says whose manifest it is.
    if text.startswith(b"\nerror: failed to", end) and text.find(b"Cargo.toml:", start, end) >= 0:
        return _end(_CARGO_BODY, text, end + 1)
    return end


def _stray(stream: Stream, scope: Scope, start: int, end: int) -> Iterator[Passage]:
    if line := _STRAY_LINE.search(stream.text, start, end):
        text = without_quoted_source(without_backtraces(stream.text[line.start() : end]))
        git_failed = scope == "cargo" and b"\nfatal: " in text
        yield Passage(scope, text[1:], stream, line.end(), decisive=git_failed)


def _is_from_rustc(text: bytes, start: int, end: int, *, before_summary: bool) -> bool:
    if text.startswith(b"error[", start) or _LINKER_HEAD.match(text, start):
        return True
    if _NO_DIAGNOSTIC.match(text, start) or _CHAIN.match(text, end):
        return False
    if span := _SPAN.search(text, start, end):
        return not (span["file"] or b"").endswith((b".toml", b".lock"))
    return before_summary or _RUSTC_PHRASE.match(text, start) is not None


def _diagnostic(stream: Stream, start: int, end: int) -> Passage:
    text = without_quoted_source(stream.text[start:end])
    if _LINKER_HEAD.match(text):
        return Passage("linker", _LINKER_COMMAND.sub(b"", text), stream, start)
    return Passage("diagnostic", text, stream, start)


def _with_lints(passages: list[Passage]) -> list[Passage]:
    """Tell denied lints from hard errors. Rustc names a lint only the first time that it fires."""
    lint_heads: set[bytes] = set()
    for index, passage in enumerate(passages):
        if passage.scope != "diagnostic":
            continue
        code, opening = passage.text.partition(b":")[0], passage.text[:30]
        if (
            _LINT_NOTE.search(passage.text)
            or opening in lint_heads
            or (code in lint_heads and not _HARD_ERROR.match(passage.text))
        ):
            lint_heads |= {code, opening}
            passages[index] = replace(passage, scope="lint")
    return passages


def _script_end(text: bytes, start: int) -> int:
    end = _end(_CARGO_BODY, text, start)
    if text.find(b"\n--- std", start, end) >= 0:
        return _end(_UNINDENTED_SCRIPT_BODY, text, start)
    return end
