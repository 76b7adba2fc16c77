"""Settles who frames a log, and brings every framing to today's. Line numbers are kept.

Today's framing is `[INFO] text` for crater and `[INFO] [stdout] text` for what it runs. The frame
is read before the text inside it, so nothing that a crate prints can speak as crater.
"""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from craterlog_logtext.cargo import BUILDING
from craterlog_logtext.decode import last_drawn, without_escapes

# An agent's standard error, a log as crater stores it, or cargo's own output.
Frame = Literal["agent", "crater", "plain"]

VERBS = rb"(?:checking unstable|testing|building|checking|linting|documenting|fixing)"
FETCH = (
    rb"\[INFO\] (?:fetching crate \S+ \S+\.\.\.|crate \S+ \S+ is already in cache"
    rb"|cloning repository \S+|updating cached repository \S+)"
)
# In any framing, the rest of the line is a crate's.
OUTPUT_MARK = rb"(?:\[std(?:out|err)\]|blam!)"

_CLOCK = rb"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_ISO = rb"\d{4}[-/]\d\d[-/]\d\d[T ]" + _CLOCK + rb"(?:Z|[+-]\d\d:?\d\d| UTC| [+-]\d{4})?"
_SYSLOG = rb"(?:[A-Z][a-z]{2},? )?[A-Z][a-z]{2} [ \d]\d " + _CLOCK
_TWELVE_HOURS = rb"\d\d?:\d\d:\d\d [AP]M:?"
_TIME = rb"(?:%b|%b|%b|%b|\d{10}(?:\.\d{1,9})?)" % (_ISO, _SYSLOG, _TWELVE_HOURS, _CLOCK)
_LEVEL = rb"(?P<level>INFO|WARN|ERROR|ERRO|DEBUG|DEBG|TRACE)"

_LEVELS = {b"WARN": b"[WARN] ", b"ERROR": b"[ERROR] ", b"ERRO": b"[ERROR] "}
_VOICES = {b"boom!": b"", b"blam!": b"[stdout] ", b"kablam!": b"[stderr] "}
_SAMPLE_BYTES = 16_384
_SAMPLE_LINES = 40


def _removed(_: re.Match[bytes]) -> bytes:
    return b""


def _record(match: re.Match[bytes]) -> bytes:
    parts = match.groupdict(b"")
    level, voice = parts.get("level", b""), parts.get("voice", b"")
    return _LEVELS.get(level, b"[INFO] ") + _VOICES.get(voice, b"")


_AGENT = rb"\[%b %b {1,2}(?:crater|rustwide)[\w:]{0,80}\](?: |$)" % (_ISO, _LEVEL)
# What can stand before each line, outermost first. `re` compiles each on first use.
_LAYERS: tuple[tuple[bytes, Callable[[re.Match[bytes]], bytes]], ...] = (
    # A quotation in Markdown or in mail.
    (rb"> ?", _removed),
    # `gh run view --log` names the job and the step.
    (rb"(?:(?:(?!%b)[^\t\n]){1,120}\t){2}(?=%b)" % (OUTPUT_MARK, _ISO), _removed),
    # A time stamp, with the journal's host and unit or GitLab's stream number.
    (
        rb"(?:(?:\[%b\]|%b)(?: [\w.-]{1,64} [\w./@-]{1,64}\[\d{1,10}\]:| \d\d[OE]\+?)?(?:[ \t]|$))+"
        % (_TIME, _TIME),
        _removed,
    ),
    # `grep -r` names the file, and perhaps the line.
    (
        rb"[^\s:]{1,500}\.(?:txt|log)[:-](?:\d{1,7}[:-])?(?=\[(?:INFO|WARN|ERROR)\] |error)",
        _removed,
    ),
    (rb"\d{1,7}[:-](?=\[(?:INFO|WARN|ERROR)\] )", _removed),
    # Mock, which builds Fedora's packages, names its own source line.
    (rb"DEBUG \w{1,20}\.py:\d{1,5}:(?: {1,2}|$)", _removed),
    # Docker Compose names the service, and Nix the package.
    (rb"[a-z][\w.-]{1,60}(?:[-_]\d{1,3} +\||>)(?: |$)", _removed),
    # Time since the start, as the Open Build Service and the kernel give it.
    (rb"\[ {0,6}\+?(?:\d{1,6}(?:\.\d{1,6})?s|\d{1,6}\.\d{1,6}|\d{1,3}:\d\d)\](?: |$)", _removed),
    # BuildKit's seconds, after the step's number except in the summary of a failure.
    (rb"(?:#\d{1,4} )?\d{1,6}\.\d{1,3}(?: |$)", _removed),
    (_AGENT, _record),
    # 2017 and 2018.
    (rb"%b(?: |$)(?:(?P<voice>boom!|blam!|kablam!)(?: |$))?" % _LEVEL, _record),
    (rb"(?P<voice>boom!|blam!|kablam!)(?: |$)", _record),
    # A paste that left out the level.
    (rb"(?=\[std(?:out|err)\])", _record),
)
# A selection with the mouse often misses the first few characters.
_CLIPPED_PREFIX = rb"\A(?:I?N?F?O)?\] (?=\[std(?:out|err)\])"
_FENCE = rb"(?m)^ {0,3}(?:```|~~~)[\w`~ -]{0,40}$"
_INDENTED_START = (
    rb"(?m)^( {4,8}|\t|(?= {1,3}\[|\A {1,3}error.*\n *-->) +)"
    rb"(?:\[(?:INFO|WARN|ERROR)\] |error[:\[]|test |thread ')"
)
_FIRST_SPEAKER = re.compile(
    rb"^(?:(?P<crater>%b|\[INFO\] (?:\[std(?:out|err)\]|running(?: `|: )|extracting crate"
    rb"|validating manifest|%b \S{1,300}(?: \(local\))? against .{1,1000} for \S+ *$)"
    rb"|\[(?:ERROR|INFO)\] (?:this task or one|error running command|overridden task|caused by: ))"
    rb"| +(?:%b|Finished|Running|Doc-tests) |running \d+ tests?$|---- .* ----$"
    rb"|test (?:result: |\S+ \.\.\. ))" % (FETCH, VERBS, BUILDING),
    re.MULTILINE,
)
_FALSE_RECORD = re.compile(rb"^(?=\[(?:INFO|WARN|ERROR)\])", re.MULTILINE)


class Framed(NamedTuple):
    text: bytes
    """Valid UTF-8 in today's framing. Plain cargo output gets no prefix."""
    frame: Frame | None
    """None until the text shows crater or cargo at work."""


def read_frame(log: bytes) -> Framed:
    """Whoever speaks first settles the frame, because a crate can print only after that."""
    text, from_agent = _peeled(_unpadded(without_escapes(log)))
    text = last_drawn(text)
    first = _FIRST_SPEAKER.search(text)
    if first and not first["crater"]:
        return Framed(text, "plain")
    return Framed(text, "agent" if from_agent else first and "crater")


def _unpadded(text: bytes) -> bytes:
    """A copy from a terminal has spaces after every line, the first included."""
    if not text.endswith(b" ", 0, max(text.find(b"\n"), 0)):
        return text
    return b"\n".join([line.rstrip(b" ") for line in text.split(b"\n")])


def _peeled(text: bytes) -> tuple[bytes, bool]:
    """The text without time stamps, quotation marks and fences, and whether it is an agent's."""
    if text.startswith(b"[INFO] "):
        return text, False
    if b"```" in text or b"~~~" in text:
        text = re.sub(_FENCE, b"", text)
    sample = _sample(text)
    for prefix, replacement in _LAYERS:
        pattern = re.compile(b"^" + prefix, re.MULTILINE)
        # A few such lines are a program's own output, not the framing of the log.
        is_frame = 2 * sum(1 for line in sample if pattern.match(line)) >= max(len(sample), 1)
        if prefix is _AGENT and (is_frame or pattern.match(text)):
            # Whatever lacks the agent's prefix goes on from the record above it.
            text = pattern.sub(replacement, _FALSE_RECORD.sub(b"    ", text))
            return text, True
        if is_frame:
            text = pattern.sub(replacement, text)
            sample = _sample(text)
    return re.sub(_CLIPPED_PREFIX, b"[INFO] ", _dedented(text, sample), count=1), False


def _sample(text: bytes) -> list[bytes]:
    return [line for line in text[:_SAMPLE_BYTES].split(b"\n") if line.strip()][:_SAMPLE_LINES]


def _dedented(text: bytes, sample: list[bytes]) -> bytes:
    """Undo the indentation of a log that was pasted as a Markdown code block."""
    indents: list[bytes] = re.findall(_INDENTED_START, b"\n".join(sample))
    indent = min(indents, key=len, default=None)
    # A line or two of the paste's title may stand at the margin.
    if indent is None or 5 * sum(not line.startswith(indent) for line in sample) > len(sample):
        return text
    if any(line.startswith((b"[INFO] ", b"error", b"Caused by", b"---- ")) for line in sample):
        return text
    return (b"\n" + text).replace(b"\n" + indent, b"\n")[1:]
