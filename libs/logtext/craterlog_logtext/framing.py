"""Brings every framing of a log to today's, keeping the line numbers."""

import re
from collections.abc import Callable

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


# What can stand before each line, outermost first. `re` compiles each on first use.
_LAYERS: tuple[tuple[bytes, Callable[[re.Match[bytes]], bytes]], ...] = (
    # A quotation in Markdown or in mail.
    (rb"> ?", _removed),
    # `gh run view --log` names the job and the step.
    (rb"[^\t\n]{1,120}\t[^\t\n]{1,120}\t(?=%b)" % _ISO, _removed),
    # A time stamp, with the journal's host and unit or GitLab's stream number.
    (
        rb"(?:(?:\[%b\]|%b)(?: [\w.-]{1,64} [\w./@-]{1,64}\[\d{1,10}\]:| \d\d[OE]\+?)?(?:[ \t]|$))+"
        % (_TIME, _TIME),
        _removed,
    ),
    # BuildKit's seconds, after the step's number except in the summary of a failure.
    (rb"(?:#\d{1,4} )?\d{1,6}\.\d{1,3}(?: |$)", _removed),
    # The agent's own standard error.
    (rb"\[%b %b {1,2}(?:crater|rustwide)[\w:]{0,80}\](?: |$)" % (_ISO, _LEVEL), _record),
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


def canonical(text: bytes) -> bytes:
    """Return readable text in today's framing: `[INFO] ...` and `[INFO] [stdout] ...`.

    Time stamps, quotation marks and Markdown fences are removed, and no line is added or lost.
    Plain cargo output gets no prefix. A log already in today's framing is returned as it is.
    """
    if text.startswith(b"[INFO] "):
        return text
    if b"```" in text or b"~~~" in text:
        text = re.sub(_FENCE, b"", text)
    sample = _sample(text)
    for prefix, replacement in _LAYERS:
        pattern = re.compile(b"^" + prefix, re.MULTILINE)
        # A few such lines are a program's own output, not the framing of the log.
        if 2 * sum(1 for line in sample if pattern.match(line)) >= max(len(sample), 1):
            text = pattern.sub(replacement, text)
            sample = _sample(text)
    return re.sub(_CLIPPED_PREFIX, b"[INFO] ", _dedented(text, sample), count=1)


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
