"""Log text made fit to leave the system: one short line, without credentials."""

import re2

from craterlog_logtext.display import printable, shorten

MASK = "[masked]"
_SECRET_NAME = (
    r"[\w.-]*(?:password|passwd|passphrase|secret|token|credentials?|[_-]key|apikey|_pat)"
)
_QUOTED = r"""\\?"[^"]*"?|'[^']*'?"""

# What the first group matches stays, and the rest of the match is masked.
_CREDENTIALS = [
    re2.compile(pattern)
    for pattern in (
        r"(?i)([a-z]://)[^\s/]+@",
        r"""(?i)(authorization\\?["']?\s*[:=]\s*\\?["']?(?:(?:bearer|basic|token) +)?)[^\s"'\\]+""",
        r"(?i)(\bbearer +)[\w.~+/=-]{12,}",
        rf"""(?i)({_SECRET_NAME}\w*\\?["']?\s*=\s*)(?:{_QUOTED}|[^\s"'`&=>][^\s"'`&]*)""",
        # After a colon, "unexpected token: `;`" is the compiler, and `token::Comma` a path.
        rf"""(?i)({_SECRET_NAME}\\?["']?: *)(?:{_QUOTED}|[^\s"'`:][^\s"'`]{{7,}})""",
        r"""(?i)((?:password|passwd): +)[^\s"'`]+""",
        r"""(?i)(--(?:password|token|api-key|secret) +|[?&](?:key|sig|\S*signature)=)[^\s"'`&]+""",
        r"(hooks\.slack\.com/|discord(?:app)?\.com/api/webhooks/)[\w/-]+",
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----).+",
        r"()\b(?:gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|whsec_|[sr]k_live_|sk-)[\w+/=-]{16,}",
        r"()\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|cio[A-Za-z0-9]{32})\b",
        r"()\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
    )
]


def mask(text: str) -> str:
    for pattern in _CREDENTIALS:
        text = pattern.sub(lambda match: match[1] + MASK + "@" * match[0].endswith("@"), text)
    return text


def clean(text: str, max_chars: int = 200) -> str:
    """Masks before it shortens, because half a credential would no longer be recognised."""
    return shorten(mask(printable(text)), max_chars)
