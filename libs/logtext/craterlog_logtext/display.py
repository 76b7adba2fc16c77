"""Untrusted text made safe to put before a person's eyes."""

import re

# Controls (they start escape sequences), line separators, the marks that reorder text, and the
# lone surrogates that an undecodable file name leaves.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0a-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(text: str) -> str:
    """One line in which every character that could steer a terminal is spelled out, as `\\x1b`."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def shorten(text: str, max_chars: int) -> str:
    return text if len(text) <= max_chars else text[: max_chars - 1] + "…"
