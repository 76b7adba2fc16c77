"""`craterlog mark`."""

from typing import TYPE_CHECKING, Annotated

import typer

from craterlog.cli import options
from craterlog.cli.output import console, print_json, say, text
from craterlog_core.errors import NotFoundError, UsageError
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
            " Without it, all marks are listed.",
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
    as_json: options.AsJson = False,
    location: options.StoreLocation = options.DEFAULT_STORE,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
) -> None:
    """Record that a group is filed, expected, flaky or fixed. Every later report shows it."""
    from craterlog_triage import marks

    if clear and (state or not fingerprint):
        raise UsageError("--clear takes a fingerprint and no state")
    if state is None and (link, note) != (None, None):
        raise UsageError(f"--link and --note need a state: one of {', '.join(marks.STATES)}")
    with open_store(location, prefix) as store:
        if fingerprint is None:
            shown = sorted(marks.read_marks(store).values(), key=lambda one: one.marked_at)
            if not shown:
                say("No group is marked.")
            _print_marks(shown, as_json)
            return
        fingerprint = marks.find_fingerprint(store, fingerprint)
        if state is not None:
            _print_marks([marks.set_mark(store, fingerprint, state, link=link, note=note)], as_json)
        elif (found := marks.get_mark(store, fingerprint)) is None:
            raise NotFoundError(f"{fingerprint} has no mark")
        elif clear:
            marks.clear_mark(store, fingerprint)
            say(f"Removed the mark of {fingerprint}.")
        else:
            _print_marks([found], as_json)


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
