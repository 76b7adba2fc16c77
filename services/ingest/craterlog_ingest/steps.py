"""What a build ran and what it depended on, read from text in today's framing."""

import re
from functools import lru_cache
from typing import NamedTuple

# Far above any real build. They keep a build event within what Kafka and the stores accept.
MAX_COMMANDS = 50
MAX_DEPENDENCIES = 2000

_CALL = rb'running `(?!Command \{ std: "docker" "(?:start|inspect|rm)")(.*+)'
_PROGRESS = (
    rb" ++(?:(Download)(?:ed|ing)|Compiling|Checking|Documenting)"
    rb" ([\w-]{1,64}+ v\d[\w.+-]{0,55}+)"
    # A path in brackets marks the crate's own workspace; a URL marks a dependency from git.
    rb"(?= \((?!file:)\w{2,20}[:+ ]|\n|\Z)"
)
# One pass finds them all. It starts with a newline, which `re` finds far faster than `^`.
_STEP = re.compile(rb"\n(?:\[INFO\] %b|(?:\[INFO\] \[stderr\]|)%b)" % (_CALL, _PROGRESS))
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_MEMORY = re.compile(rb' "?-m"? "?(\d{1,15})([kKmMgG]?)\b')
_UNITS = {b"": 1, b"k": 1 << 10, b"m": 1 << 20, b"g": 1 << 30}
_DOCKER_SWITCHES = ("--rm", "--init", "--read-only", "--privileged", "-i", "-t", "-d")


class Steps(NamedTuple):
    commands: tuple[str, ...]
    sandbox_image: str | None
    memory_limit_bytes: int | None
    downloaded: tuple[str, ...]
    compiled: tuple[str, ...]


def read_steps(text: bytes) -> Steps:
    """Cargo's commands, the sandbox, and each dependency once as NAME@VERSION."""
    found = _STEP.findall(b"\n" + text)
    calls = [call for call, _, _ in found if call]
    creation = next(filter(_creates_container, calls), None)
    return Steps(
        tuple(filter(None, map(_cargo_command, calls)))[:MAX_COMMANDS],
        _image(creation) if creation else None,
        _memory_limit(creation) if creation else None,
        _releases([release for _, download, release in found if download]),
        _releases([release for _, download, release in found if release and not download]),
    )


def _releases(found: list[bytes]) -> tuple[str, ...]:
    releases = b"\n".join(dict.fromkeys(found)).replace(b" v", b"@").decode().split()
    return tuple(releases[:MAX_DEPENDENCIES])


def _cargo_command(line: bytes) -> str | None:
    for program in (b'cargo" ', b'cargo.exe" ', b"cargo +"):
        if (found := line.rfind(program)) >= 0:
            return _spelled_out(line[found : found + 1000])
    return None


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
