"""Which package failed, and whether it belongs to the crate under test."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from craterlog_classify.passages import TEST_SCOPES, Passage
from craterlog_core.vocabulary import CAUSES

_FAILED_PACKAGE = re.compile(
    rb"error: (?:[Cc]ould not (?:compile|document)|failed to run custom build command for) "
    rb"`([\w-]{1,100})|error: ([\w-]{1,100})@\d"
)
# Without its `error:`, or glued to the last words of a dying rustc.
_STRAY_VERDICT = re.compile(
    rb"(?:[Cc]ould not compile|failed to run custom build command for) `([\w-]{1,100})"
)
# What gives a package away when cargo's verdict is missing.
_TRACE = re.compile(
    rb"[/\\]build[/\\]([\w-]{1,100})-[0-9a-f]{16}[/\\]build-script"
    rb"|[/\\]([\w-]{1,100}?)-\d+\.\d+\.\d+[\w.+-]{0,100}[/\\]build\.rs"
    rb"|--crate-name (?!build_script_|___)(\w{1,100})"
)
_DEPENDENCY = re.compile(rb"for (?:a )?dependency (?:on )?`([\w-]{1,100})`")
_STARTED = re.compile(rb" (?:Compiling|Checking|Documenting) ([\w-]{1,100}) v\d\S{0,100}( \()?")
_SPAN = re.compile(rb"(?m)^ *--> (.*)")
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
    passage: Passage, name: str | None, text: bytes, crate: str | None, cause: str
) -> Culprit:
    """The package behind the deciding passage of a step's `text`, if `name` does not give it."""
    by_culprit = cause not in CAUSES or CAUSES[cause].blame is None
    in_manifest = passage.scope in ("cargo", "agent")
    place = _manifest_folder(passage) if in_manifest else _span(passage)
    cached = _FROM_CACHE.search(place)
    if name is None and by_culprit and in_manifest:
        name = _manifest_owner(passage, place, crate)
    elif (
        name is None and passage.scope not in TEST_SCOPES and (trace := _TRACE.search(passage.text))
    ):
        cached = _FROM_CACHE.search(passage.line_at(trace.start()))
        spellings = [package for package, _ in _STARTED.findall(text)]
        spellings += [cached["name"]] if cached and cached["name"] else []
        name = _as_spelled(trace[trace.lastindex or 0], spellings)
        cached = cached or _own_checkout(name, passage.text)
    elif name is None and passage.scope in _COMPILED and cause != "docker":
        name = _likely_package(text, place, crate)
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


def _likely_package(text: bytes, span: bytes, crate: str | None) -> str | None:
    """A log that ends before cargo's verdict may still leave little doubt about the package."""
    started: list[tuple[bytes, bytes]] = _STARTED.findall(text)
    in_workspace = _IN_WORKSPACE.match(span) is not None
    if not started:
        return crate if in_workspace and crate and "/" not in crate else None
    # Cargo comes to the workspace only after the dependencies.
    local = in_workspace or (bool(started[-1][1]) and not span)
    names = {name for name, source in started if source or not local}
    return names.pop().decode() if len(names) == 1 else None


def _own_checkout(name: str, text: bytes) -> re.Match[bytes] | None:
    """The package's own folder in cargo's cache. Those of its helpers say nothing about it."""
    for folder in _FROM_CACHE.finditer(text):
        if folder["name"] == name.encode() or text.startswith(f"{name}-".encode(), folder.end()):
            return folder
    return None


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
        failed = _FAILED_PACKAGE.search(passage.stream.text, passage.offset)
        return failed[failed.lastindex or 0].decode() if failed else None
    if passage.scope not in _COMPILED:
        return passage.package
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


def _as_spelled(name: bytes, packages: list[bytes]) -> str:
    """The package's own spelling of a crate name, in which each `-` has become `_`."""
    return next((one for one in packages if one.replace(b"-", b"_") == name), name).decode()


def _manifest_owner(passage: Passage, folder: bytes, crate: str | None) -> str | None:
    """The package in a folder, which is mostly named after it unless git checked it out."""
    if cached := _FROM_CACHE.search(folder):
        names: list[bytes] = _DEPENDENCY.findall(passage.text)
        name = cached["name"] or (names[-1] if names else None)
        return name.decode() if name else None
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
