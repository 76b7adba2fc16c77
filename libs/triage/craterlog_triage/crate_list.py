"""How a crate is named in a list for craterbot."""

import re

# Crater splits a list at white space, and one comma makes it refuse the whole list.
_ENTRY = re.compile(r"reg/([\w-]+)/[^/]+|gh/([\w.-]+/[\w.-]+)", re.ASCII)


def list_entry(crate_id: str | None) -> str | None:
    """A registry name with no version, or ORG/REPO with no sha. None for any other crate."""
    match = _ENTRY.fullmatch(crate_id or "")
    return match and (match[1] or match[2])
