"""The built-in rules, the user's file and the options, checked and made into one configuration."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from craterlog_alert.receivers import Receiver, read_receiver
from craterlog_alert.rules import Rule, read_rule, reason_of
from craterlog_core.errors import UsageError
from craterlog_core.text import read_toml

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
Table = dict[str, Any]

# Files written for the first release keep their meaning. These were its rules, and this is what
# its crash rule looked at.
_FIRST_RULES = ("host-infrastructure", "fleet-infrastructure", "new-compiler-crash")
_CRASHES_ON_EITHER_SIDE = {
    "unit": "builds",
    "query": "cause:ice OR cause:compiler-crash",
    "window": "1h",
}


class _File(Struct, forbid_unknown_fields=True):
    builtin_rules: bool = True
    rule: tuple[Table, ...] = ()
    receiver: tuple[Table, ...] = ()


class Config(Struct, frozen=True):
    rules: tuple[Rule, ...]
    receivers: tuple[Receiver, ...]

    def receivers_of(self, rule: Rule) -> tuple[str, ...]:
        if rule.receivers is None:
            return tuple(receiver.name for receiver in self.receivers)
        return rule.receivers


def load_rules(path: Path | None = None) -> tuple[Rule, ...]:
    """The rules alone, which need no secret to be at hand. Raises UsageError."""
    return _rules_of(_read(path), path)


def load_config(
    path: Path | None, variables: Mapping[str, str], webhooks: Sequence[Receiver] = ()
) -> Config:
    """Raises UsageError, which names the file, the rule or receiver, and the reason."""
    file = _read(path)
    rules = _rules_of(file, path)
    receivers = {receiver.name: receiver for receiver in webhooks}
    for name, table in _by_name(file.receiver, path, "receiver").items():
        with _blaming(f"{path}: receiver {name}"):
            if name in receivers:
                raise ValueError("--webhook has taken this name")
            receivers[name] = read_receiver(table, variables)
    for rule in rules:
        for name in rule.receivers or ():
            if name not in receivers:
                raise UsageError(f"{path}: rule {rule.name}: there is no receiver {name!r}")
    return Config(rules, tuple(receivers.values()))


def webhook_receivers(
    urls: Sequence[str], format: str | None = None, secret: str | None = None
) -> list[Receiver]:
    """Receivers for `--webhook`, named webhook, webhook-2 and so on."""
    receivers = []
    for number, url in enumerate(urls, 1):
        name = "webhook" if number == 1 else f"webhook-{number}"
        with _blaming("--webhook" if number == 1 else f"--webhook number {number}"):
            table = {"name": name, "url": url, "format": format, "secret": secret}
            receivers.append(read_receiver(table, {}))
    return receivers


def _read(path: Path | None) -> _File:
    if path is None:
        return _File()
    try:
        return msgspec.convert(read_toml(path), _File)
    except msgspec.ValidationError as error:
        raise UsageError(
            f"{path}: {reason_of(error)}; the file holds [[rule]] and [[receiver]] tables"
        ) from None


def _rules_of(file: _File, path: Path | None) -> tuple[Rule, ...]:
    text = files(__package__).joinpath("builtin.toml").read_text("utf-8")
    builtin: list[Table] = tomllib.loads(text)["rule"] if file.builtin_rules else []
    tables = {table["name"]: table for table in builtin}
    for name, table in _by_name(file.rule, path, "rule").items():
        if "kind" in table and name not in _FIRST_RULES:
            _forget(name, tables, builtin)
        tables[name] = _changed(tables.get(name, {}), table)

    rules: dict[str, Rule] = {}
    for name, table in tables.items():
        with _blaming(f"{path}: rule {name}"):
            if not isinstance(enabled := table.pop("enabled", True), bool):
                raise ValueError("`enabled` must be true or false")
            rule = read_rule(table)
            for held in rule.holds_back:
                if held not in tables:
                    raise ValueError(f"`holds_back`: there is no rule {held!r}")
                if tables[held].get("holds_back"):
                    raise ValueError(f"`holds_back`: {held} holds back rules itself")
        if enabled:
            rules[name] = rule
    return tuple(rules.values())


def _changed(base: Table, own: Table) -> Table:
    # A rule of another kind replaces the built-in one, whose keys would not fit it.
    if own.get("kind") not in (None, base.get("kind")):
        return own
    if base.get("name") == "new-compiler-crash" and own.keys() & {"query", "per"}:
        base = base if "unit" in own else base | _CRASHES_ON_EITHER_SIDE
    return base | own


def _forget(name: str, tables: dict[str, Table], builtin: list[Table]) -> None:
    """A whole rule may be older than its built-in namesake, and has nothing to do with it."""
    tables.pop(name, None)
    for table in builtin:
        if name in table.get("holds_back", ()):
            table["holds_back"].remove(name)


def _by_name(tables: Sequence[Table], path: Path | None, noun: str) -> dict[str, Table]:
    named: dict[str, Table] = {}
    for number, table in enumerate(tables, 1):
        name = table.get("name")
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise UsageError(
                f"{path}: {noun} number {number}: it needs a `name` of up to 64 letters, digits,"
                " - and _"
            )
        if name in named:
            raise UsageError(f"{path}: {noun} {name}: the name is used twice")
        named[name] = table
    return named


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UsageError(f"{place}: {error}") from None
