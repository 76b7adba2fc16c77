"""Which package failed, and whether it belongs to the crate under test."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from craterlog_classify.passages import Passage

_FAILED_PACKAGE = re.compile(
    rb"error: (?:[Cc]ould not (?:compile|document)|failed to run custom build command for) "
    rb"`([\w-]{1,100})"
)
_STARTED = re.compile(rb" (?:Compiling|Checking|Documenting) ([\w-]{1,100}) v\d")
_SPAN = re.compile(rb"\n *--> (.*)")
_FROM_CACHE = re.compile(
    rb"[/\\](?:registry[/\\]+src[/\\]+[^/\\\s]{1,200}[/\\]+(?P<name>[\w-]{1,100}?)"
    rb"-(?P<version>\d+\.\d+\.\d+[\w.+-]{0,100})[/\\]|git[/\\]+checkouts[/\\])"
)
_MANIFEST = re.compile(rb"(?:manifest at|-->) `?([^`\n]{0,500}?)Cargo\.toml")
_FOLDER = re.compile(rb"([\w-]{1,100})[/\\]$")
_VERSION_AND_SOURCE = re.compile(rb"(\d[\w.+-]{0,100})(?: \(([^)\n]{1,500})\))?")
_REMOTE = re.compile(rb"(?!file:)[a-z+]{2,20}://|registry `")
_COMPILED: tuple[str, ...] = ("diagnostic", "lint", "linker", "compiler")


class Culprit(Struct, frozen=True, gc=False):
    name: str | None
    version: str | None
    is_dependency: bool


def attribute(passages: list[Passage]) -> list[Passage]:
    """Give each passage its package: by its source file, or else by cargo's next verdict."""
    verdicts = [
        (passage.line_number(), failed[1].decode())
        for passage in passages
        if (failed := _FAILED_PACKAGE.match(passage.text))
    ]
    names = {name for _, name in verdicts}
    return [replace(passage, package=_package(passage, verdicts, names)) for passage in passages]


def _package(passage: Passage, verdicts: list[tuple[int, str]], names: set[str]) -> str | None:
    if failed := _FAILED_PACKAGE.match(passage.text):
        return failed[1].decode()
    if passage.scope not in _COMPILED:
        return None
    if len(names) == 1:
        return verdicts[0][1]
    cached = _FROM_CACHE.search(_span(passage))
    name = cached["name"].decode() if cached and cached["name"] else None
    if name in names or not names:
        return name
    line = passage.line_number()
    return next((name for number, name in verdicts if number > line), verdicts[-1][1])


def first_failed(passages: Sequence[Passage]) -> str | None:
    """The first package that cargo gave up on."""
    verdicts = (_FAILED_PACKAGE.match(passage.text) for passage in passages)
    return next((failed[1].decode() for failed in verdicts if failed), None)


def find_culprit(
    passage: Passage, named: dict[str, str], first: str | None, text: bytes, crate: str | None
) -> Culprit:
    """The package behind the deciding passage.

    `named` is what the rule captured, `first` the first package that failed, and `text` the step.
    """
    place = _span(passage) if passage.scope != "cargo" else _manifest_folder(passage)
    cached = _FROM_CACHE.search(place)
    name = named.get("package") or passage.package or first
    if name is None and passage.scope == "cargo" and "edition" in named:
        folder = cached["name"] if cached else _last_folder(place)
        name = crate if folder in (None, b"source", b"workdir") else folder and folder.decode()
    if name is None and passage.scope in ("linker", "diagnostic", "lint", "compiler"):
        # A paste that ends before cargo's verdict leaves no doubt if it names one package.
        started = set(_STARTED.findall(text))
        name = started.pop().decode() if len(started) == 1 and passage.decisive else None
    if name is None:
        return Culprit(None, None, is_dependency=cached is not None)
    if cached and cached["name"] == name.encode():
        return Culprit(name, cached["version"].decode(), is_dependency=True)
    version, local = _as_announced(name, passage.text + text)
    if place and not place.startswith(b"/rustc/") and not cached:
        local = True
    elif local is None:
        # Cargo suggests an update only for what is not the workspace's own.
        local = name == crate or not (cached or b"cargo update" in passage.text)
    return Culprit(name, named.get("package_version") or version, is_dependency=not local)


def _span(passage: Passage) -> bytes:
    span = _SPAN.search(passage.text)
    return span[1] if span else b""


def _manifest_folder(passage: Passage) -> bytes:
    folders: list[bytes] = _MANIFEST.findall(passage.text)
    return folders[-1] if folders else b""


def _last_folder(path: bytes) -> bytes | None:
    folder = _FOLDER.search(path)
    return folder[1] if folder else None


def _as_announced(name: str, text: bytes) -> tuple[str | None, bool | None]:
    """The version in `name v1.0.0 (source)`, and whether the source is a folder."""
    for before in (b"`", b"ing "):
        mention = before + name.encode() + b" v"
        found = text.find(mention) if before == b"`" else text.rfind(mention)
        if found >= 0 and (rest := _VERSION_AND_SOURCE.match(text, found + len(mention))):
            return rest[1].decode(), rest[2] is not None and not _REMOTE.match(rest[2])
    return None, None
