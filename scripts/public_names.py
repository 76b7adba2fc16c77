"""Adds today's commands, options, routes and Python names to tests/formats/public.txt.

Nothing is ever taken out of that file: a test fails when one of its lines no longer holds.
"""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import craterlog
from craterlog_web.routes import VIEWS
from scripts.command_reference import commands

PINNED = Path(__file__).parents[1] / "tests/formats/public.txt"


def public_names() -> set[str]:
    python = (
        line for name in craterlog.__all__ for line in _python(name, getattr(craterlog, name))
    )
    return {*_commands(), *_routes(), *python}


def _commands() -> Iterator[str]:
    for name, command in commands():
        yield f"command {name}"
        for parameter in command.params:
            if parameter.param_type_name == "option":
                yield from (f"command {name} {flag}" for flag in parameter.opts)
            if parameter.envvar:
                yield f"command {name} ${parameter.envvar}"


def _routes() -> Iterator[str]:
    for view in VIEWS:
        for path in (view.path, view.api_path):
            path = path.replace(":anything", "")
            yield f"route {path}"
            yield from (f"route {path} {name}" for name in view.types[0].__struct_encode_fields__)


def _python(name: str, value: Any) -> Iterator[str]:
    yield f"python {name}"
    if inspect.isfunction(value):
        for place, parameter in enumerate(inspect.signature(value).parameters.values()):
            where = "by name" if parameter.kind is parameter.KEYWORD_ONLY else f"at {place}"
            optional = ", optional" * (parameter.default is not parameter.empty)
            yield f"python {name}({parameter.name}) {where}{optional}"
    elif hasattr(value, "__struct_fields__"):
        yield from (f"python {name}.{field}" for field in value.__struct_fields__)
    else:
        for member, function in vars(value).items():
            if inspect.isfunction(function) and (member == "__init__" or member[0] != "_"):
                yield from _python(f"{name}.{member}", function)


if __name__ == "__main__":
    pinned = set(PINNED.read_text().splitlines()) if PINNED.exists() else set()
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned | public_names())))
