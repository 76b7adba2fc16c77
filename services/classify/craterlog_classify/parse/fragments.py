"""Makes sense of output that has lost its beginning, as a paste often has."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from craterlog_classify.parse.passages import CHAIN_INDENT, TEST_SCOPES, Passage, Scope
from craterlog_logtext.cargo import PROGRESS, Package
from craterlog_logtext.output import Output

_MOST_STRAYS = 8
_PROGRESS = re.compile(rb"\n" + PROGRESS)
_SCRIPT = re.compile(
    rb"--- std(?:out|err)|\bbuild\.rs|build.script.build|cargo:(?:warning=|rerun-if)|CMake Error"
    rb"|urlopen error|Traceback \(most|npm ERR|configure: error|make(?:\[\d\])?: \*\*\*"
)
# A panic on the main thread, outside the crate's own code, may be a build script's.
_MAIN_THREAD = re.compile(rb"thread 'main' ")
_OWN_CODE = re.compile(rb" (?:src|tests)/(?!lib(?:core|std)/)\S{1,200}\.rs:\d")
_TEST = re.compile(rb"thread '(?!rustc|rustdoc)|/(?:deps|out)/[\w-]{1,200}` ")
_DOCTEST = re.compile(
    rb"thread '\S{1,300} - .{0,300}\(line \d+\)'|[Tt]est executable failed"
    rb"|[Cc]ouldn't compile the test"
)
_NOT_COMPILED = re.compile(rb"error: [Cc]ould not (?:compile|document)")
_LINKER = re.compile(rb"\b(?:l?ld|collect2|LINK|mold)\b|undefined (?:reference|symbol)")
_DIAGNOSTIC_TAIL = re.compile(rb"\s*+(?:--> |= (?:note|help|warning): |note: the lint level)")
_OF_A_LINT = re.compile(rb"#!?\[(?:deny|forbid)\(|`-[DF] |lint level is defined")
_OF_A_WARNING = re.compile(rb"`#\[warn\(|`-W ")
_FATAL_IN_SCRIPT = re.compile(
    rb"\nwarning: (?P<package>[\w-]{1,100})@\d\S{0,100}: .{0,400}fatal error: .*"
)
_NO_SCRIPT_WARNING = re.compile(rb"\n(?!warning: [\w-]{1,100}@\d).")
_ERROR_COUNT = re.compile(
    rb"\nerror: (?:aborting|could not compile .{1,200}?) due to (?:\d+ )?previous error.*"
)


def without_warning_tail(passages: list[Passage]) -> list[Passage]:
    """Drop the end of a warning whose first line is missing."""
    return [one for one in passages if not (_is_tail(one) and _OF_A_WARNING.search(one.text))]


def guess_speakers(passages: Sequence[Passage], output: Output) -> list[Passage]:
    """Lines that belong to no message, copied into the scope of each program that may own them."""
    if any(passage.scope not in ("cargo", "compiler") for passage in passages):
        return []
    strays = [passage for passage in passages if passage.scope == "compiler"][:_MOST_STRAYS]
    counted = error_count(output)
    for stray in filter(_is_tail, strays):
        if _LINKER.search(stray.text):
            return [replace(stray, scope="linker")]
        if _OF_A_LINT.search(stray.text):
            return [replace(stray, scope="lint")]
        if counted or b"= help: message: " in stray.text:
            return [replace(stray, scope="diagnostic")]
    if any(passage.decisive for passage in passages):
        strays = [stray for stray in strays if not _follows_progress(stray)]
    guesses = [_said_by(scope, stray) for stray in strays for scope in _speakers(stray.text)]
    if any(_NOT_COMPILED.match(passage.text) for passage in passages):
        # No test has run if the code did not compile.
        return [guess for guess in guesses if guess.scope not in TEST_SCOPES]
    return guesses


def last_script_warnings(passages: Sequence[Passage], output: Output) -> list[Passage]:
    """A C compiler's fatal error, if the paste stops before cargo's verdict on the script."""
    text = output.stderr.text
    if passages or not (fatal := _FATAL_IN_SCRIPT.search(text)):
        return []
    if _NO_SCRIPT_WARNING.search(text, fatal.end()):
        return []
    start, package = fatal.start() + 1, Package(fatal["package"].decode())
    return [Passage("build-script", fatal[0][1:], output.stderr, start, False, package)]


def error_count(output: Output) -> list[Passage]:
    """The line in which rustc's errors are counted. It can stand in for the errors themselves."""
    for stream in (output.stderr, output.stdout):
        if count := _ERROR_COUNT.search(stream.text):
            return [Passage("diagnostic", count[0][1:], stream, count.start() + 1, decisive=False)]
    return []


def _is_tail(passage: Passage) -> bool:
    return passage.scope == "compiler" and _DIAGNOSTIC_TAIL.match(passage.text) is not None


def _follows_progress(stray: Passage) -> bool:
    """Whether cargo's progress shows that the lines were printed while compiling."""
    return _PROGRESS.search(stray.stream.text, 0, stray.offset) is not None


def _said_by(scope: Scope, stray: Passage) -> Passage:
    if scope == "agent":
        return replace(stray, scope=scope, text=CHAIN_INDENT.sub(b"", b"\n" + stray.text)[1:])
    return replace(stray, scope=scope)


def _speakers(text: bytes) -> tuple[Scope, ...]:
    if _SCRIPT.search(text):
        return ("build-script",)
    if _DOCTEST.search(text):
        return ("doctest",)
    if _MAIN_THREAD.search(text) and not _OWN_CODE.search(text):
        return ("build-script", "test-run", "test-output")
    if _TEST.search(text):
        return ("test-run", "test-output")
    return ("cargo", "agent", "linker", "build-script", "test-run", "test-output")
