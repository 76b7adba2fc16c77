"""What an alert rule is, and what makes one valid."""

from collections.abc import Callable, Collection
from datetime import timedelta
from typing import Any, Literal, TypeVar, get_args

import msgspec
from msgspec import Struct

from craterlog_alert.durations import parse_duration, spell
from craterlog_core.errors import QueryError
from craterlog_core.incidents import Unit
from craterlog_store.conditions import EVERYTHING, Query, all_of, where
from craterlog_store.crates import check_crate_fields
from craterlog_store.fields import DETAILS, Kind, kind_of
from craterlog_store.query import parse

T = TypeVar("T")
RuleKind = Literal["count", "share", "new", "silence", "out"]

# Keys that only some kinds read. Elsewhere they are refused, not ignored.
_KINDS_OF_KEY: dict[str, Collection[str]] = {
    "share": {"share"},
    "of": {"share"},
    "min_values": {"count", "share"},
    "unit": {"count", "share", "new"},
    "lookback": {"silence"},
    "remind_every": {"count", "share", "silence", "out"},
    "resolve_after": {"count", "share", "silence", "out"},
    **dict.fromkeys(
        ["query", "per", "min_builds"], frozenset({"count", "share", "new", "silence"})
    ),
}
# Only failed builds have these, so "the builds of this value" would always be 100% failures.
_FAILURE_FIELDS = {
    "cause", "blame", "phase", "culprit", "culprit_version", "error_codes", "fingerprint", "rule",
}  # fmt: skip


class _Table(Struct, kw_only=True, forbid_unknown_fields=True):
    """A `[[rule]]` as it is written."""

    name: str
    kind: RuleKind
    unit: Unit = "builds"
    title: str | None = None
    query: str = "*"
    per: str | None = None
    window: str = "10m"
    min_builds: int = 1
    share: float | None = None
    of: str = "*"
    min_values: int | None = None
    lookback: str = "24h"
    remind_every: str = "4h"
    resolve_after: str = "5m"
    max_incidents: int = 20
    holds_back: tuple[str, ...] = ()
    include_marked: bool = False
    severity: str = "warning"
    advice: str | None = None
    receivers: tuple[str, ...] | None = None


class Rule(Struct, frozen=True, kw_only=True):
    """docs/alerts.md describes each field."""

    name: str
    kind: RuleKind
    unit: Unit
    title: str
    query_text: str
    query: Query
    per: str | None
    window: timedelta
    min_builds: int
    share: float | None
    of: Query
    min_values: int | None
    lookback: timedelta
    remind_every: timedelta | None
    resolve_after: timedelta
    max_incidents: int
    holds_back: tuple[str, ...]
    include_marked: bool
    severity: str
    advice: str | None
    receivers: tuple[str, ...] | None
    """None for all of them."""
    run: tuple[str | None, ...] = ()
    """A rule on crates is checked for each experiment by itself. This holds the one in hand."""

    @property
    def population(self) -> Query:
        """What a share is of. A crate that still waits for its other build is no part of it."""
        if self.unit == "builds":
            return self.of
        run = where(experiment=self.run[0]) if self.run else EVERYTHING
        return all_of(self.of, where(paired=True), run)

    def for_run(self, experiment: str | None) -> "Rule":
        return msgspec.structs.replace(self, run=(experiment,)) if self.unit == "crates" else self

    @property
    def splits_total(self) -> bool:
        """Whether each value of `per` has builds of its own, passed ones too, as a host has."""
        return bool(self.per and self.per not in _FAILURE_FIELDS and DETAILS not in self.per)

    @property
    def condition(self) -> str:
        """When the rule fires, in words."""
        window, crates = spell(self.window), self.unit == "crates"
        if self.kind == "new":
            return f"a {self.per} not seen before{' in its run' * crates}"
        if self.kind == "out":
            return "the guard has taken a host out"
        if self.kind == "silence":
            words = f"no builds for {window}"
        else:
            share = "" if self.share is None else f" and over {self.share * 100:g}%"
            words = f"at least {self.min_builds:,}{' crates of a run' * crates}{share} in {window}"
        if self.min_values:
            return f"{words}, for {self.min_values} or more values of {self.per}"
        return f"{words}, per {self.per}" if self.per else words


def read_rule(written: dict[str, Any]) -> Rule:
    """Checks one `[[rule]]` table. Raises ValueError with the reason."""
    if written.get("kind") not in get_args(RuleKind):
        raise ValueError(f"`kind` must be one of {', '.join(get_args(RuleKind))}")
    try:
        table = msgspec.convert(written, _Table)
    except msgspec.ValidationError as error:
        raise ValueError(reason_of(error)) from None
    for key, kinds in _KINDS_OF_KEY.items():
        if key in written and table.kind not in kinds:
            raise ValueError(f"`{key}` does not apply to the kind {table.kind}")
    if table.kind == "new":
        table.per = table.per or "fingerprint"
        table.remind_every = "never"
    if table.kind == "out":
        table.query, table.per, table.include_marked = "held:true toolchain:*", "host", True
    _check_numbers(table)
    if table.per is not None and kind_of(table.per) not in (Kind.KEYWORD, Kind.LIST, Kind.FLAG):
        raise ValueError(
            f"`per`: {table.per!r} is no field to count by, such as host, experiment or fingerprint"
        )

    def read(key: str, reader: Callable[[str], T]) -> T:
        try:
            return reader(getattr(table, key))
        except (ValueError, QueryError) as error:
            raise ValueError(f"`{key}`: {error}") from None

    never = table.remind_every == "never"
    parsed: dict[str, Any] = {
        "title": table.title or table.name,
        "query_text": table.query,
        "query": read("query", parse),
        "of": read("of", parse),
        "window": read("window", parse_duration),
        "lookback": read("lookback", parse_duration),
        "remind_every": None if never else read("remind_every", parse_duration),
        "resolve_after": read("resolve_after", parse_duration),
    }
    rule = Rule(**msgspec.structs.asdict(table) | parsed)
    if rule.kind == "silence" and rule.lookback <= rule.window:
        raise ValueError(f"`lookback` ({spell(rule.lookback)}) must be longer than `window`")
    if rule.unit == "crates":
        try:
            check_crate_fields(all_of(rule.query, rule.of), [rule.per or "experiment"])
        except QueryError as error:
            raise ValueError(str(error)) from None
    return rule


def _check_numbers(table: _Table) -> None:
    if table.kind == "share" and (table.share is None or not 0 <= table.share < 1):
        raise ValueError("`share` must be a fraction below 1, such as 0.2 for 20%")
    for key in ("min_builds", "min_values", "max_incidents"):
        if (number := getattr(table, key)) is not None and number < 1:
            raise ValueError(f"`{key}` must be at least 1")
    if table.min_values and not table.per:
        raise ValueError("`min_values` needs `per`, the field whose values are counted")


def reason_of(error: msgspec.ValidationError) -> str:
    """msgspec's complaint in the words of a TOML file."""
    return (
        str(error)
        .replace("Object contains unknown field", "unknown key")
        .replace("Object missing required field", "missing key")
        .replace("Expected", "expected")
        .replace(" | null", "")
        .replace("- at `$.", "for `")
    )
