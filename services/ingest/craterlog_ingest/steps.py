"""What a build ran and what it depended on, read from text in today's framing."""

import re
from functools import lru_cache
from typing import NamedTuple

# Far above any real build. They keep a build event within what Kafka and the stores accept.
MAX_COMMANDS = 50
MAX_DEPENDENCIES = 2000

# These patterns start with a literal, which `re` finds far faster than `^`.
_RUNNING = re.compile(rb"\n\[INFO\] running `(.*)")
_RELEASE = rb"([\w-]{1,64}) v(\d[\w.+-]{0,55})"
_DOWNLOADED = re.compile(rb"  Download(?:ed|ing) %b(?= \(|\n|\Z)" % _RELEASE)
# A path in brackets marks the crate's own workspace; a URL marks a dependency from git.
_COMPILED = re.compile(
    rb"ing (?:(?<=  Compiling )|(?<=  Checking )|(?<= Documenting ))"
    + _RELEASE
    + rb"(?= \((?!file:)\w{2,20}[:+]|\n|\Z)"
)
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_MEMORY = re.compile(rb' "?-m"? "?(\d{1,15})([kKmMgG]?)\b')
_UNITS = {b"": 1, b"k": 1 << 10, b"m": 1 << 20, b"g": 1 << 30}
_DOCKER_SWITCHES = ("--rm", "--init", "--read-only", "--privileged", "-i", "-t", "-d")


class Commands(NamedTuple):
    cargo: tuple[str, ...]
    sandbox_image: str | None
    memory_limit_bytes: int | None


def read_commands(attempt: bytes) -> Commands:
    cargo = []
    image = memory = None
    for line in _RUNNING.findall(b"\n" + attempt):
        if command := _cargo_command(line):
            cargo.append(command)
        if image is None and _creates_container(line):
            image, memory = _image(line), _memory_limit(line)
    return Commands(tuple(cargo[:MAX_COMMANDS]), image, memory)


def dependencies(text: bytes) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The releases downloaded and the releases compiled, each once, as NAME@VERSION."""
    return _releases(_DOWNLOADED, text), _releases(_COMPILED, text)


def _releases(pattern: re.Pattern[bytes], text: bytes) -> tuple[str, ...]:
    releases = list(dict.fromkeys(pattern.findall(text)))[:MAX_DEPENDENCIES]
    return tuple(b" ".join(map(b"@".join, releases)).decode().split())


def _cargo_command(line: bytes) -> str | None:
    found = max(line.rfind(b'cargo" '), line.rfind(b'cargo.exe" '), line.rfind(b"cargo +"))
    return _spelled_out(line[found : found + 1000]) if found >= 0 else None


@lru_cache(maxsize=256)  # a run uses a dozen different commands
def _spelled_out(call: bytes) -> str:
    arguments = call.decode(errors="replace").partition(" ")[2]
    # Before 2019 nothing was quoted, and the image's name followed cargo's arguments.
    words = _QUOTED.findall(arguments) or arguments.split()[:-1]
    return " ".join(["cargo", *(w.replace('\\"', '"') for w in words if not w.startswith("+"))])


def _creates_container(line: bytes) -> bool:
    return b'"docker" "create"' in line[:48] or line.startswith(b"docker create")


def _image(line: bytes) -> str | None:
    """The first argument of `docker create` that is no option."""
    text = line[:8192].decode(errors="replace")
    if '"' not in text:
        return text.rstrip("` ").rpartition(" ")[2][:255]
    arguments = iter(text.split('"')[5::2])
    for argument in arguments:
        if not argument.startswith("-"):
            return argument[:255]
        if "=" not in argument and argument not in _DOCKER_SWITCHES:
            next(arguments, None)
    return None


def _memory_limit(line: bytes) -> int | None:
    match = _MEMORY.search(line)
    return min(int(match[1]) * _UNITS[match[2].lower()], 2**53) if match else None
