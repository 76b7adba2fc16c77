"""`craterlog mark`."""

from typing import TYPE_CHECKING, Annotated

import typer

from craterlog.cli import options
from craterlog.cli.output import console, print_json, say, text
from craterlog.cli.run_options import at_most_one
from craterlog_core.errors import NotFoundError, UsageError
from craterlog_store.interface import Store
from craterlog_store.opening import open_store

if TYPE_CHECKING:
    from craterlog_triage.model import Mark

app = options.new_app()


@app.command()
def mark(
    fingerprint: Annotated[
        str | None,
        typer.Argument(
            help="A group's fingerprint, the start of it, or the id of a build in the group."
            " Without it, all marks, joins and splits are listed.",
        ),
    ] = None,
    state: Annotated[
        str | None,
        typer.Argument(help="filed, expected, flaky or fixed. Without it, the mark is shown."),
    ] = None,
    link: Annotated[
        str | None, typer.Option(metavar="URL", help="The issue or fix. `filed` needs one.")
    ] = None,
    note: Annotated[str | None, typer.Option(help="What the next person should know.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove the mark.")] = False,
    same_as: Annotated[
        str | None, typer.Option(metavar="GROUP", help="Join the group to this one.")
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(metavar="QUERY", help="Make a group of those of its builds that match."),
    ] = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Take back the group's --same-as, or else its --split.")
    ] = False,
    as_json: options.AsJson = False,
    location: options.StoreLocation = options.DEFAULT_STORE,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
) -> None:
    """Mark a group as filed, expected, flaky or fixed, or join or split it, for every report."""
    from craterlog_triage import marks

    at_most_one(clear=clear, same_as=same_as is not None, split=split is not None, undo=undo)
    if (clear or undo) and (state or not fingerprint):
        raise UsageError(f"--{'clear' if clear else 'undo'} takes a fingerprint and no state")
    regroups = (same_as, split) != (None, None)
    if regroups and (state or not fingerprint):
        raise UsageError("--same-as and --split take a fingerprint and no state")
    if state is None and (link, note) != (None, None):
        raise UsageError(f"--link and --note need a state: one of {', '.join(marks.STATES)}")
    with open_store(location, prefix) as store:
        if fingerprint is None:
            _print_all(store, as_json)
            return
        fingerprint = (marks.one_group if regroups else marks.find_fingerprint)(store, fingerprint)
        if regroups:
            _regroup(store, fingerprint, same_as, split, as_json)
        elif undo:
            say(f"{marks.undo_regrouping(store, fingerprint)}.")
        elif state is not None:
            _print_marks([marks.set_mark(store, fingerprint, state, link=link, note=note)], as_json)
        elif (found := marks.get_mark(store, fingerprint)) is None:
            raise NotFoundError(f"{fingerprint} has no mark")
        elif clear:
            marks.clear_mark(store, fingerprint)
            say(f"Removed the mark of {fingerprint}.")
        else:
            _print_marks([found], as_json)


def _regroup(store: Store, key: str, same_as: str | None, split: str | None, as_json: bool) -> None:
    """Prints the key of the group that came of it."""
    from craterlog_triage import marks, regrouping

    if same_as is not None:
        made = regrouping.join(store, key, marks.one_group(store, same_as))
        say(f"Joined {key} to {made}. `craterlog mark {key} --undo` takes it back.")
    else:
        made = marks.split_group(store, key, split or "")
        say(f"Split {made} from {key}. `craterlog mark {made} --undo` takes it back.")
    if as_json:
        print_json({"fingerprint": made})
    else:
        console().print(text(made), soft_wrap=True)


def _print_all(store: Store, as_json: bool) -> None:
    """In JSON only the marks, so that every line is of one kind."""
    from craterlog_triage.marks import marks_by_group, read_marks
    from craterlog_triage.regrouping import read_decisions

    inherited = {key: marks[0] for key, marks in marks_by_group(store).items()}
    shown = sorted((read_marks(store) | inherited).values(), key=lambda one: one.marked_at)
    if not shown:
        say("No group is marked.")
    _print_marks(shown, as_json)
    decisions = read_decisions(store)
    lines = [("joined", f"{key} to {other}") for key, other in decisions.joins.items()]
    lines += [
        ("split", f"{key} from {s.of[0]} by {s.query}") for key, s in decisions.splits.items()
    ]
    for verb, what in () if as_json else lines:
        console().print(text(f"{verb:<8}", "bold cyan"), text(what), soft_wrap=True)


def _print_marks(shown: "list[Mark]", as_json: bool) -> None:
    if as_json:
        for found in shown:
            print_json(found)
        return
    terminal = console()
    for found in shown:
        terminal.print(text(f"{found.state:<8}", "bold green"), text(found.title or ""))
        facts = found.fingerprint, f"{found.marked_at:%Y-%m-%d}", found.link, found.note
        terminal.print(" " * 8, text(" · ".join(filter(None, facts)), "dim"), soft_wrap=True)
