"""From a log as it was saved to text that can be read, with the same line numbers."""

import codecs
import re

# Colour and cursor codes, then titles and links, then the short escapes. A browser or an editor
# that cannot show the escape character leaves U+FFFD or U+241B in its place.
_ESCAPE = re.compile(
    rb"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]"
    rb"|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)"
    rb"|[(-+]?[0-~])?"
)
_SHOWN_ESCAPES = ("\ufffd".encode(), "\u241b".encode())
_SHOWN_ESCAPE = re.compile(rb"(?:%b)\[[0-9;]{0,64}[mK]" % b"|".join(_SHOWN_ESCAPES))
_STREAM_PREFIX = re.compile(rb"[^\r]{0,80}?(\[INFO\] \[std(?:out|err)\] )")
_SNIFF_BYTES = 256


def readable(log: bytes) -> bytes:
    """Return the log as valid UTF-8 with LF endings, as a terminal would have left it.

    Byte order marks, escape sequences, NULs and overwritten progress bars are gone. Line N of the
    result is line N of the input. A log that needs no change is returned as it is.
    """
    if 0 in log:
        log = _from_wide_encoding(log).replace(b"\0", b"")
    if 0x1B in log:
        log = _ESCAPE.sub(b"", log)
    if not log.isascii():
        log = _valid_utf8(log)
        if any(shown in log for shown in _SHOWN_ESCAPES):
            log = _SHOWN_ESCAPE.sub(b"", log)
    if 0x0D in log:
        log = _without_carriage_returns(log)
    return log


def _from_wide_encoding(log: bytes) -> bytes:
    encoding = wide_encoding(log)
    return log.decode(encoding, "replace").encode() if encoding else log


def wide_encoding(log: bytes) -> str | None:
    """The codec of a log in UTF-16 or UTF-32, told by its first bytes."""
    if log.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if log.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # Without a mark, UTF-16 shows as a NUL beside nearly every character.
    head = log[:_SNIFF_BYTES]
    even, odd, most = head[::2].count(0), head[1::2].count(0), len(head) * 0.4
    if odd > most and not even:
        return "utf-16-le"
    if even > most and not odd:
        return "utf-16-be"
    return None


def _valid_utf8(log: bytes) -> bytes:
    text = log.decode("utf-8", "replace")
    # Text copied from a web page has no-break spaces for spaces.
    return text.replace("\ufeff", "").replace("\xa0", " ").encode()


def _without_carriage_returns(log: bytes) -> bytes:
    if b"\n" not in log:
        return log.replace(b"\r", b"\n")
    log = log.replace(b"\r\n", b"\n")
    if b"\r" not in log:
        return log
    return b"\n".join(_last_drawn(line) if b"\r" in line else line for line in log.split(b"\n"))


def _last_drawn(line: bytes) -> bytes:
    """What stays of a line that was drawn several times.

    Crater's prefix stays too, or a crate could speak as crater by printing a carriage return.
    """
    first, _, redrawn = line.rstrip(b"\r").partition(b"\r")
    if not redrawn:
        return first
    last = redrawn.rpartition(b"\r")[2]
    if prefix := _STREAM_PREFIX.match(first):
        return prefix[0] + last.removeprefix(prefix[1])
    return last
