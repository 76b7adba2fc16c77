"""Which package failed, and whether it belongs to the crate under test."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from craterlog_classify.passages import Passage

_FAILED_PACKAGE = re.compile(
    rb"error: (?:[Cc]ould not (?:compile|document)|failed to run custom build command for) "
    rb"`([\w-]{1,100})|error: ([\w-]{1,100})@\d"
)
# Without its `error:`, or glued to the last words of a dying rustc.
_STRAY_VERDICT = re.compile(rb"[Cc]ould not compile `([\w-]{1,100})")
_STARTED = re.compile(rb" (?:Compiling|Checking|Documenting) ([\w-]{1,100}) v\d\S{0,100}( \()?")
_SPAN = re.compile(rb"\n *--> (.*)")
_FROM_CACHE = re.compile(
    rb"[/\\](?:registry[/\\]+src[/\\]+[^/\\\s]{1,200}[/\\]+(?P<name>[\w-]{1,100}?)"
    rb"-(?P<version>\d+\.\d+\.\d+[\w.+-]{0,100})[/\\]|git[/\\]+checkouts[/\\])"
)
_MANIFEST = re.compile(rb"(?:manifest at `|--> )([^`\n]{0,500}+)")
_FOLDER = re.compile(rb"([\w-]{1,100})[/\\]$")
_VERSION_AND_SOURCE = re.compile(rb"(\d[\w.+-]{0,100})(?: \(([^)\n]{1,500})\))?")
_LOCAL_SOURCE = re.compile(rb"file:|[A-Za-z]:[/\\]|[/\\.~\[]")
_UPDATE_HINT = re.compile(rb"cargo update|select compatible dependency")
_IN_WORKSPACE = re.compile(rb"(?:src|tests|examples|benches)[/\\]|build\.rs")
_COMPILED: tuple[str, ...] = ("diagnostic", "lint", "linker", "compiler")


class Culprit(Struct, frozen=True, gc=False):
    name: str | None
    version: str | None
    is_dependency: bool


def attribute(passages: list[Passage]) -> list[Passage]:
    """Give each passage its package: by its source file, or else by cargo's next verdict."""
    named = [_given_up_on(passage) for passage in passages]
    verdicts = [(passage, name) for passage, name in zip(passages, named, strict=True) if name]
    names = {name for _, name in verdicts}
    lines = [(passage.line_number(), name) for passage, name in verdicts] if len(names) > 1 else []
    return [
        replace(passage, package=name or _package(passage, lines, names))
        for passage, name in zip(passages, named, strict=True)
    ]


def first_failed(passages: Sequence[Passage]) -> str | None:
    """The first package that cargo gave up on."""
    return next(filter(None, map(_given_up_on, passages)), None)


def find_culprit(
    passage: Passage, name: str | None, text: bytes, crate: str | None, *, by_manifest: bool
) -> Culprit:
    """The package behind the deciding passage of a step's `text`, if `name` does not give it.

    With `by_manifest`, a package counts whose manifest cargo cannot read.
    """
    in_manifest = passage.scope in ("cargo", "agent")
    place = _manifest_folder(passage) if in_manifest else _span(passage)
    cached = _FROM_CACHE.search(place)
    if name is None and by_manifest and in_manifest:
        name = cached["name"].decode() if cached and cached["name"] else _owner(place, crate)
    elif name is None and passage.scope in _COMPILED and passage.decisive:
        name = _only_candidate(text, local=bool(_IN_WORKSPACE.match(place)))
    if name is None:
        return Culprit(None, None, is_dependency=cached is not None)
    if cached and cached["name"] == name.encode():
        return Culprit(name, cached["version"].decode(), is_dependency=True)
    version, local = _as_announced(name, passage.text + text)
    if _IN_WORKSPACE.match(place) and not cached and not in_manifest:
        local = True  # even if the crate also depends on a release of itself
    elif local is None:
        # A published crate has no other members, and cargo suggests updates only to dependencies.
        is_published = crate is not None and "/" not in crate
        local = name == crate or not (cached or is_published or _UPDATE_HINT.search(passage.text))
    return Culprit(name, version, is_dependency=not local)


def _only_candidate(text: bytes, *, local: bool) -> str | None:
    """A log that ends before cargo's verdict may still leave no doubt about the package."""
    started = {name for name, source in _STARTED.findall(text) if source or not local}
    return started.pop().decode() if len(started) == 1 else None


def _given_up_on(passage: Passage) -> str | None:
    if passage.scope == "compiler":
        failed = _STRAY_VERDICT.search(passage.text)
    elif passage.scope in ("cargo", "build-script"):
        failed = _FAILED_PACKAGE.match(passage.text)
    else:
        return None
    return failed[failed.lastindex or 0].decode() if failed else None


def _package(passage: Passage, verdicts: list[tuple[int, str]], names: set[str]) -> str | None:
    if passage.scope == "build-script-output":
        return _given_up_on(replace(passage, scope="cargo", text=passage.unmasked()))
    if passage.scope not in _COMPILED:
        return None
    if len(names) == 1:
        return min(names)
    cached = _FROM_CACHE.search(_span(passage))
    name = cached["name"].decode() if cached and cached["name"] else None
    if name in names or not names:
        return name
    line = passage.line_number()
    return next((name for number, name in verdicts if number > line), verdicts[-1][1])


def _span(passage: Passage) -> bytes:
    span = _SPAN.search(passage.text)
    return span[1] if span else b""


def _manifest_folder(passage: Passage) -> bytes:
    paths: list[bytes] = _MANIFEST.findall(passage.text)
    return paths[-1].rpartition(b"Cargo.toml")[0] if paths else b""


def _owner(folder: bytes, crate: str | None) -> str | None:
    """The package in a folder of the workspace, which is mostly named after it."""
    last = _FOLDER.search(folder)
    if last and last[1] not in (b"source", b"workdir"):
        return last[1].decode()
    return crate and crate.rpartition("/")[2]


def _as_announced(name: str, text: bytes) -> tuple[str | None, bool | None]:
    """The version in `name v1.0.0 (source)`, and whether the source is a folder."""
    for before, find in ((b"`", text.find), (b"ing ", text.rfind)):
        mention = before + name.encode() + b" v"
        found = find(mention)
        if found >= 0 and (rest := _VERSION_AND_SOURCE.match(text, found + len(mention))):
            return rest[1].decode(), bool(_LOCAL_SOURCE.match(rest[2] or b""))
    return None, None
