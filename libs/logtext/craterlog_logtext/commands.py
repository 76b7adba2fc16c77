"""Crater's echo of a command: what cargo was asked to do, and in which sandbox."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

# `sandbox` only starts the container in which rustwide 0.25 and later runs the commands.
StepKind = Literal["fetch", "prepare", "sandbox", "compile", "test"]

_DOCKER_CHORE = re.compile(
    rb'.{0,40}?docker(?:\.exe)?"? "?(inspect|rm|start|kill|stop|wait|exec(?!.*cargo))\b'
)
# The subcommand follows the toolchain: `"cargo" "+beta" "test"`, or `cargo +beta test` in 2017.
_CARGO_VERB = re.compile(rb'cargo(?:\.exe)?"? (?:"?\+[^ ]{1,120} )?"?([a-z][a-z-]+)')
_PREPARING = {b"metadata", b"read-manifest", b"generate-lockfile", b"fetch", b"update"}
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_ESCAPED = re.compile(r"\\([\"'\\])")
_MAX_CALL_BYTES = 2000
_CAP_LINTS = re.compile(rb"FLAGS=--cap-lints=(allow|warn|deny|forbid)")
_MEMORY = re.compile(rb'-m(?<=[ "]-m)"? "?(\d{1,15})([kKmMgG]?)\b')
_UNITS = {b"": 1, b"k": 1 << 10, b"m": 1 << 20, b"g": 1 << 30}
# The first argument of `docker create` that is neither a switch, nor an option or its value.
_IMAGE = re.compile(
    rb'"create"(?: "(?:--rm|--init|--read-only|--privileged|-[itd]|-[^"=]*+=[^"]*+)"'
    rb'| "-[^"]*+" "[^"]*+")*+ "(?!-)([^"]*+)'
)


class Sandbox(NamedTuple):
    image: str | None = None
    memory_limit_bytes: int | None = None


def docker_chore(command: bytes) -> bytes | None:
    """Docker's verb, if the command only looks after the container of an earlier one."""
    chore = _DOCKER_CHORE.match(command)
    return chore and chore[1]


def step_kind(command: bytes) -> StepKind | None:
    verbs = _CARGO_VERB.findall(command)
    if not verbs:
        if b"docker" not in command[:40]:
            return "prepare"
        # A paste often shortens the long line that creates the container.
        return "sandbox" if b"sleep" in command else None
    if verbs[-1] in _PREPARING:
        return "prepare"
    return "test" if verbs[-1] == b"test" and b"--no-run" not in command else "compile"


def cargo_arguments(command: bytes) -> tuple[str, ...] | None:
    """The words after cargo and its toolchain, or None if the command runs no cargo."""
    call = _cargo_call(command)
    return _arguments(call) if call else None


def cargo_command(command: bytes) -> str | None:
    """As a person would type it."""
    call = _cargo_call(command)
    return _typed(call) if call else None


def _cargo_call(command: bytes) -> bytes | None:
    for program in (b'cargo" ', b'cargo.exe" ', b"cargo +"):
        if (found := command.rfind(program)) >= 0:
            return command[found : found + _MAX_CALL_BYTES]
    return None


@lru_cache(maxsize=256)  # a run uses a dozen different commands
def _typed(call: bytes) -> str:
    return " ".join(("cargo", *_arguments(call)))


@lru_cache(maxsize=256)
def _arguments(call: bytes) -> tuple[str, ...]:
    arguments = call.decode(errors="replace").partition(" ")[2]
    # Before 2019 nothing was quoted, and the image's name followed cargo's arguments.
    words = _words(arguments) or arguments.split()[:-1]
    return tuple(word for word in words if not word.startswith("+"))


def _words(echo: str) -> list[str]:
    return [_ESCAPED.sub(r"\1", word) for word in _QUOTED.findall(echo)]


def environment(command: bytes) -> dict[str, str]:
    """The variables that Docker was told to set."""
    words = _words(command.decode())
    settings = (word.partition("=") for flag, word in pairwise(words) if flag == "-e")
    return {name: value for name, _, value in settings}


def cap_lints(command: bytes) -> str | None:
    found = _CAP_LINTS.search(command)
    return found and found[1].decode()


def creates_container(command: bytes) -> bool:
    return command.find(b'"docker" "create"', 0, 48) >= 0 or command.startswith(b"docker create")


def sandbox_of(creation: bytes) -> Sandbox:
    memory = _MEMORY.search(creation)
    limit = min(int(memory[1]) * _UNITS[memory[2].lower()], 2**53) if memory else None
    return Sandbox(_image(creation), limit)


def _image(creation: bytes) -> str | None:
    if b'"' in creation:
        found = _IMAGE.search(creation)
        image = found and found[1]
    else:
        image = creation.rstrip(b"` ").rpartition(b" ")[2]
    return None if image is None else image[:255].decode(errors="ignore")
