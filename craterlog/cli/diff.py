"""`craterlog diff`."""

import os
from itertools import islice
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from craterlog.cli import options
from craterlog.cli.output import console, print_json, say, text
from craterlog_core.errors import InputError, NotFoundError, UsageError
from craterlog_core.records import Build
from craterlog_logtext.display import shorten
from craterlog_store.conditions import all_of, where
from craterlog_store.interface import Store
from craterlog_store.lookup import find_build
from craterlog_store.opening import open_store

if TYPE_CHECKING:
    from craterlog_triage.log_diff import DiffLine

app = options.new_app()
_LINE_CHARS = 1000


class NamedLog(NamedTuple):
    name: str
    log: bytes


@app.command()
def diff(
    first: Annotated[
        str,
        typer.Argument(
            metavar="CRATE|ID|FILE",
            help="A crate (NAME or NAME@VERSION), or the id of either of its builds."
            " With a second argument, the start build or log.",
            show_default=False,
        ),
    ],
    second: Annotated[
        str | None, typer.Argument(metavar="[ID|FILE]", help="The end build or log.")
    ] = None,
    experiment: Annotated[
        str | None, typer.Option(help="The crate's experiment, if it is in several.")
    ] = None,
    reverse: Annotated[
        bool, typer.Option("--reverse", help="Show what only the start log says.")
    ] = False,
    as_json: options.AsJson = False,
    location: options.StoreLocation = options.DEFAULT_STORE,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
) -> None:
    """Show what the end log says that the start log does not, whatever the order and hashes."""
    from craterlog_triage.log_diff import diff_logs

    def file_or_build(name: str) -> NamedLog:
        if os.path.lexists(name) or not name.isalnum():
            return _from_file(name)
        with open_store(location, prefix) as store:
            return _stored(store, find_build(store, name))

    if second is None:
        with open_store(location, prefix) as store:
            old, new = _both_sides(store, _any_build(store, first, experiment))
    else:
        old, new = file_or_build(first), file_or_build(second)
    if reverse:
        old, new = new, old

    lines = diff_logs(old.log, new.log)
    if as_json:
        for line in lines:
            print_json(line._asdict())
    elif lines:
        say(f"In {new.name}, and not in {old.name}:")
        _print_lines(lines)
    else:
        say(f"{new.name} says nothing that {old.name} does not.")


def _from_file(path: str) -> NamedLog:
    from craterlog_sources.files import Reading
    from craterlog_sources.reader import read_sources

    problems: list[Exception] = []
    logs = list(islice(read_sources([path], Reading(problems.append)), 2))
    if problems:
        raise problems[0]
    if len(logs) != 1:
        raise InputError(path, "not one build's log; import it, and name a crate instead")
    return NamedLog(path, logs[0].data)


def _stored(store: Store, build: Build) -> NamedLog:
    name = " ".join(filter(None, (build.crate or build.source, build.version)))
    where = f" on {build.toolchain}" if build.toolchain else ""
    return NamedLog(f"{name}{where} ({build.cause or build.outcome})", store.log(build.id) or b"")


def _any_build(store: Store, wanted: str, experiment: str | None) -> Build:
    name, _, version = wanted.partition("@")
    given = {"crate": name, "version": version, "experiment": experiment}
    query = all_of(*(where(**{field: value}) for field, value in given.items() if value))
    found = store.count_by(query, ["version", "experiment"], 10) if name else []
    if len(found) > 1:
        choices = (
            f"{name}{f'@{release}' if release else ''} --experiment {run}"
            for (release, run), _ in found
        )
        raise UsageError(f"{wanted} was built more than once; choose from {', '.join(choices)}")
    if found:
        return store.search(query, 1)[0]
    try:
        return find_build(store, wanted)
    except NotFoundError:
        place = f" in {experiment}" if experiment else ""
        raise NotFoundError(f"no crate or build is named {wanted}{place}") from None


def _both_sides(store: Store, build: Build) -> tuple[NamedLog, NamedLog]:
    from craterlog_triage.crates import judge_build

    crate = judge_build(store, build)
    start_id, end_id = crate.build_id(crate.judgement.start), crate.build_id(crate.judgement.end)
    if not (start_id and end_id):
        raise NotFoundError(
            f"{build.crate or build.source} has a log from one toolchain only; name two to compare"
        )
    return _stored(store, find_build(store, start_id)), _stored(store, find_build(store, end_id))


def _print_lines(lines: "list[DiffLine]") -> None:
    from rich.text import Text

    digits = len(str(lines[-1].line))
    page = Text()
    for position, line in enumerate(lines):
        if position and line.line > lines[position - 1].line + 1:
            page.append("\n")
        page.append(f"{line.line:>{digits}} {'+' if line.new else ' '} ", "dim")
        style = "bold red" if line.text.startswith("error") else "" if line.new else "dim"
        page.append_text(text(shorten(line.text, _LINE_CHARS), style)).append("\n")
    console().print(page, end="", soft_wrap=True)
