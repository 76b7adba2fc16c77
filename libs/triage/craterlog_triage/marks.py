"""What people decided about groups. A mark belongs to a group's key, so every run shows it.

A mark also follows its builds into other groups, without being copied. Of several that reach one
group, the latest counts, and the others stay in sight until someone marks that group.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import get_args

import msgspec
from msgspec.structs import replace

from craterlog_core.errors import NotFoundError, UsageError
from craterlog_core.records import Build, now
from craterlog_store.conditions import Prefix, where
from craterlog_store.interface import Store
from craterlog_store.lookup import find_build
from craterlog_triage import regrouping
from craterlog_triage.crates import judge_crates
from craterlog_triage.experiments import find_runs, repeated_runs
from craterlog_triage.model import Mark as Mark
from craterlog_triage.model import MarkState
from craterlog_triage.regrouping import Decisions, Grouping, split_own_crate
from craterlog_triage.verdicts import EXHAUSTION

STATES: tuple[MarkState, ...] = get_args(MarkState)
MAX_NOTE_CHARS = 2000
MAX_LINK_CHARS = 2000
_KIND = "mark"


def read_marks(store: Store) -> dict[str, Mark]:
    """Every mark, by the key that it was set on."""
    return {found.key: msgspec.convert(found.value, Mark) for found in store.documents.scan(_KIND)}


def marks_by_group(store: Store) -> dict[str, list[Mark]]:
    """The marks that reach each group. The first counts, and is under the group's own key."""
    return {
        key: [_under(key, first), *others] for key, (first, *others) in _reaching(store).items()
    }


def _under(key: str, mark: Mark) -> Mark:
    return (
        mark if mark.fingerprint == key else replace(mark, fingerprint=key, set_on=mark.fingerprint)
    )


def _reaching(store: Store) -> dict[str, list[Mark]]:
    marks = read_marks(store)
    if not marks:
        return {}
    decisions = regrouping.read_decisions(store)
    successors = defaultdict(list, {key: [*new] for key, new in decisions.successors.items()})
    old = {split_own_crate(key)[0] for key in marks if key.startswith("v1-")}
    for fingerprint, v1 in regrouping.both_versions(store, "fingerprint_v1", old):
        successors[v1 or ""].append(fingerprint)

    reached: defaultdict[str, list[Mark]] = defaultdict(list)
    for key, mark in sorted(marks.items(), key=lambda item: item[1].marked_at, reverse=True):
        fingerprint, own_crate = split_own_crate(key)
        heirs, groups = [fingerprint], set()
        for heir in heirs:
            if _stamp(mark) not in decisions.overruled.get(heir + own_crate, ()):
                heirs += [later for later in dict.fromkeys(successors[heir]) if later not in heirs]
                groups.add(decisions.group_key(heir + own_crate))
        for group in groups:
            if _stamp(mark) not in decisions.overruled.get(group, ()):
                reached[group].append(mark)
    return dict(reached)


def _stamp(mark: Mark) -> str:
    return f"{mark.fingerprint} {mark.marked_at.isoformat()}"


def get_mark(store: Store, key: str) -> Mark | None:
    """The mark that counts for this key's group."""
    group = regrouping.read_decisions(store).group_key(key)
    return next(iter(marks_by_group(store).get(group, ())), None)


def fingerprints_marked(store: Store, *states: str) -> set[str]:
    """The fingerprints whose builds are all in groups with a mark in one of these states."""
    groups = {key for key, marks in marks_by_group(store).items() if marks[0].state in states}
    decisions = regrouping.read_decisions(store) if groups else Decisions()
    keys = groups | {key for key in decisions.joins if decisions.group_key(key) in groups}
    for part, split in reversed(decisions.splits.items()):
        if part not in keys:
            keys -= set(split.of)
    return keys


def set_mark(
    store: Store, fingerprint: str, state: str, *, link: str | None = None, note: str | None = None
) -> Mark:
    """Marks a group. A link or note left as None stays as it was, and an empty one is removed.

    Raises UsageError for a mark that cannot be right, and NotFoundError for an unknown group.
    """
    if state not in STATES:
        raise UsageError(f"{state} is no state of a mark; use one of {', '.join(STATES)}")
    grouping = Grouping(store)
    fingerprint = grouping.decisions.group_key(fingerprint)
    earlier = _reaching(store).get(fingerprint, [])
    old = next(iter(earlier), None)
    link = old.link if old and link is None else link
    note = old.note if old and note is None else note
    _check(state, link, note)

    failures = grouping.builds_of(fingerprint)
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
    store.documents.put(_KIND, fingerprint, msgspec.to_builtins(mark))
    _overrule(store, fingerprint, earlier)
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


def _overrule(store: Store, key: str, marks: list[Mark]) -> None:
    """Inherited marks stay where they were set, since other groups may have them too."""
    if stamps := [_stamp(mark) for mark in marks if mark.fingerprint != key]:
        regrouping.decide(store, lambda known: known.overruled.setdefault(key, []).extend(stamps))


def clear_mark(store: Store, key: str) -> bool:
    """Leaves a group with no mark, and says whether it had one."""
    key = regrouping.read_decisions(store).group_key(key)
    marks = _reaching(store).get(key, [])
    _overrule(store, key, marks)
    return store.documents.delete(_KIND, key) or bool(marks)


def follow_moves(store: Store, moves: Mapping[str, Collection[str]]) -> int:
    """As `regrouping.follow`, for the marks of this moment. It can be repeated."""
    return regrouping.follow(store, moves, read_marks(store)) if moves else 0


def split_group(store: Store, key: str, query: str) -> str:
    """As `regrouping.split`. The part starts with the group's mark, and then goes its own way."""
    mark = get_mark(store, key)
    part = regrouping.split(store, key, query, mark.marked_at if mark else None)
    if mark:
        store.documents.swap(
            _KIND, part, msgspec.to_builtins(replace(mark, fingerprint=part)), None
        )
    return part


def undo_regrouping(store: Store, key: str) -> str:
    """As `regrouping.undo`. A part brings its mark back only if it was marked by itself."""
    split = regrouping.read_decisions(store).splits.get(key)
    done = regrouping.undo(store, key)
    marks = read_marks(store)
    undone = key not in regrouping.read_decisions(store).splits
    if split and undone and key in marks and marks[key].marked_at == split.copied_mark_at:
        store.documents.delete(_KIND, key)
    return done


def find_fingerprint(store: Store, text: str) -> str:
    """The key that `text` is or starts, or that of the group of the build with this id."""
    grouping = Grouping(store)
    decisions = grouping.decisions
    known = {*read_marks(store), *decisions.splits, *decisions.joins, *decisions.joins.values()}
    if text in known or (text and store.count(grouping.builds_of(text))):
        return text
    found = {key for key in known if text and key.startswith(text)}
    for field in ("fingerprint", "fingerprint_v1") if text else ():
        buckets = store.count_by(Prefix(field, text), [field], 10)
        found |= {key for (key,), _ in buckets if key and key.startswith(text)}
    # A part's key starts with that of its whole.
    if found and all(key.startswith(min(found)) for key in found):
        return min(found)
    if found:
        raise UsageError(f"{text} starts several fingerprints: {', '.join(sorted(found)[:3])}")
    with suppress(NotFoundError):
        if key := _key_of_build(store, grouping, find_build(store, text)):
            return key
    raise NotFoundError(f"no group has the fingerprint {text}, and no failed build has that id")


def _key_of_build(store: Store, grouping: Grouping, build: Build) -> str | None:
    # Only re-runs can confirm a hang, and so make it a group of its own.
    names = repeated_runs(store, build.experiment) if build.cause in EXHAUSTION else []
    if names and build.crate_id:
        for crate in judge_crates(store, find_runs(store, names), where(crate_id=build.crate_id)):
            failure = crate.judgement.failure
            if failure and failure.fingerprint == build.fingerprint:
                return grouping.key_of(crate)
    return next(iter(grouping.keys_of_builds(where(id=build.id))), None)


def one_group(store: Store, text: str) -> str:
    """As `find_fingerprint`, for what must name a single group of today."""
    key = find_fingerprint(store, text)
    first, *others = Grouping(store).current_keys(key)
    if others and first != key:
        raise UsageError(
            f"{key} is now several groups; name one of {', '.join([first, *others][:5])}"
        )
    return first
