"""What people decided about groups. A mark belongs to a fingerprint, so every run shows it."""

from contextlib import suppress
from typing import get_args

import msgspec

from craterlog_core.errors import NotFoundError, UsageError
from craterlog_core.records import now
from craterlog_store.conditions import Prefix, where
from craterlog_store.interface import Store
from craterlog_store.lookup import find_build
from craterlog_triage.model import Mark as Mark
from craterlog_triage.model import MarkState

STATES: tuple[MarkState, ...] = get_args(MarkState)
MAX_NOTE_CHARS = 2000
MAX_LINK_CHARS = 2000
_KIND = "mark"


def read_marks(store: Store) -> dict[str, Mark]:
    """Every mark, by fingerprint."""
    return {found.key: msgspec.convert(found.value, Mark) for found in store.documents.scan(_KIND)}


def get_mark(store: Store, fingerprint: str) -> Mark | None:
    found = store.documents.get(_KIND, fingerprint)
    return found and msgspec.convert(found.value, Mark)


def set_mark(
    store: Store, fingerprint: str, state: str, *, link: str | None = None, note: str | None = None
) -> Mark:
    """Marks a group. A link or note left as None stays as it was, and an empty one is removed.

    Raises UsageError for a mark that cannot be right, and NotFoundError for an unknown group.
    """
    if state not in STATES:
        raise UsageError(f"{state} is no state of a mark; use one of {', '.join(STATES)}")
    old = get_mark(store, fingerprint)
    link = old.link if old and link is None else link
    note = old.note if old and note is None else note
    _check(state, link, note)

    failures = where(fingerprint=fingerprint)
    examples = store.search(failures, 1)
    if examples:
        title = examples[0].title
    elif old:  # a mark outlives the builds that it was made on
        title = old.title
    else:
        raise NotFoundError(f"no group has the fingerprint {fingerprint}")
    seen_in = {bucket.values[0] for bucket in store.count_by(failures, ["experiment"])}
    mark = Mark(
        fingerprint=fingerprint,
        state=state,
        link=link or None,
        note=note or None,
        title=title,
        marked_at=now(),
        experiments=tuple(sorted(filter(None, seen_in))),
    )
    store.documents.put(_KIND, fingerprint, _to_document(mark))
    return mark


def _check(state: str, link: str | None, note: str | None) -> None:
    if state == "filed" and not link:
        raise UsageError("a filed group needs the link to its issue")
    if link and not (link.startswith(("https://", "http://")) and _is_one_word(link)):
        raise UsageError(f"the link {link[:100]} is no http or https URL")
    if len(link or "") > MAX_LINK_CHARS:
        raise UsageError(f"the link is longer than {MAX_LINK_CHARS} characters")
    if len(note or "") > MAX_NOTE_CHARS:
        raise UsageError(f"the note is longer than {MAX_NOTE_CHARS} characters")


def _is_one_word(text: str) -> bool:
    return text.isprintable() and " " not in text


def _to_document(mark: Mark) -> object:
    return msgspec.json.decode(msgspec.json.encode(mark))


def clear_mark(store: Store, fingerprint: str) -> bool:
    """Removes a mark, and says whether there was one."""
    return store.documents.delete(_KIND, fingerprint)


def carry_mark(store: Store, mark: Mark, fingerprint: str) -> bool:
    """Copies a mark to the fingerprint that its builds have now, unless that one has its own.

    Call it before storing the builds, so that an interruption loses no mark. The old mark stays,
    for the builds that still have the old fingerprint.
    """
    copy = _to_document(msgspec.structs.replace(mark, fingerprint=fingerprint))
    return store.documents.swap(_KIND, fingerprint, copy, None) is not None


def find_fingerprint(store: Store, text: str) -> str:
    """The fingerprint that `text` is, or starts, or that the build with this id has."""
    known = read_marks(store)
    buckets = store.count_by(Prefix("fingerprint", text), ["fingerprint"], 3) if text else []
    found = {bucket.values[0] for bucket in buckets}
    found |= {fingerprint for fingerprint in known if text and fingerprint.startswith(text)}
    if text in found or (len(found) > 1 and store.count(where(fingerprint=text))):
        return text
    if len(found) > 1:
        raise UsageError(f"{text} starts several fingerprints: {', '.join(sorted(found)[:3])}")
    if found:
        return str(found.pop())
    with suppress(NotFoundError):
        if fingerprint := find_build(store, text).fingerprint:
            return fingerprint
    raise NotFoundError(f"no group has the fingerprint {text}, and no failed build has that id")
